"""Images in one folder for each class, nested to any depth below it."""

import collections
import logging
import os
import pathlib
from collections.abc import Iterator

from PIL import Image

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.classes import class_of_folder
from vpntk_jax.data.pictures import SUFFIXES, UnreadableImage, open_picture
from vpntk_jax.errors import InputError, listed
from vpntk_jax.progress import progress

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}

_log = logging.getLogger(__name__)


def from_folder(root: pathlib.Path, skip_unreadable: bool) -> ImageSource:
    names = _image_names(root)

    def pictures(problems: list[str] | None = None) -> Iterator[Image.Image | None]:
        for name in names:
            try:
                yield open_picture(root / name)
            except UnreadableImage as error:
                if problems is not None:
                    problems.append(f"{name} ({error})")
                elif not skip_unreadable:
                    raise InputError(f"cannot read {root / name}: {error}") from error
                yield None

    def check() -> None:
        problems: list[str] = []
        collections.deque(progress(pictures(problems), "Checking files", len(names)), maxlen=0)
        if len(problems) == len(names):
            raise InputError(f"no readable images in {root}: {listed(problems)}")
        if problems and not skip_unreadable:
            raise InputError(
                f"unreadable files in {root}: {listed(problems, 50)}; "
                "mend them or pass --skip_unreadable"
            )
        if problems:
            _log.warning("Skipping unreadable files: %s", listed(problems, 50))

    labels = [class_of_folder(name.partition("/")[0]) if "/" in name else None for name in names]
    return ImageSource(names=names, labels=labels, pictures=pictures, check=check)


def _image_names(root: pathlib.Path) -> list[str]:
    names, other_suffixes = [], set()
    for path in _files(root, seen=set()):
        if path.suffix.lower() in SUFFIXES:
            names.append(path.relative_to(root).as_posix())
        else:
            other_suffixes.add(path.suffix.lower() or "no extension")
    ignored = listed(sorted(other_suffixes))
    if not names:
        found = f", only other files ({ignored})" if ignored else ""
        raise InputError(f"no images ({', '.join(SUFFIXES)}) in {root}{found}")
    if ignored:
        _log.warning("Ignoring files in %s that are not images: %s", root, ignored)
    return sorted(names)


def _files(folder: pathlib.Path, seen: set[str]) -> Iterator[pathlib.Path]:
    # An image that is counted twice is protected half as well.
    if (real := os.path.realpath(folder)) in seen:
        raise InputError(f"a link leads to {real} a second time, which would repeat its images")
    seen.add(real)
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name.lower() in _CLUTTER:
            continue
        if path.is_dir():
            yield from _files(path, seen)
        else:
            yield path
