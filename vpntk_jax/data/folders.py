"""Images in one folder for each class, nested to any depth below it."""

import logging
import os
import pathlib
from collections.abc import Iterator, Sequence

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.classes import class_of_folder
from vpntk_jax.data.encoded import from_encoded
from vpntk_jax.data.pictures import SUFFIXES, open_picture
from vpntk_jax.errors import InputError, listed

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}
_TABLES = (".csv", ".tsv")  # Labels often lie among their images.

_log = logging.getLogger(__name__)


def from_folder(root: pathlib.Path, skip_unreadable: bool) -> ImageSource:
    names = image_names(root)
    labels = [class_of_folder(name.partition("/")[0]) if "/" in name else None for name in names]
    return from_files(root, names, labels, None, skip_unreadable)


def from_files(
    root: pathlib.Path,
    names: Sequence[str],
    labels: Sequence[str | None],
    persons: Sequence[str | None] | None,
    skip_unreadable: bool,
) -> ImageSource:
    return from_encoded(
        root,
        names,
        labels,
        lambda row: open_picture(root / names[row]),
        skip_unreadable=skip_unreadable,
        persons=persons,
    )


def split_folder(root: pathlib.Path, split: str) -> pathlib.Path:
    folders = sorted(path.name for path in root.iterdir() if path.is_dir())
    matches = [name for name in folders if name.casefold() == split.casefold()]
    if len(matches) != 1:
        raise InputError(f"split must name one folder in {root} ({listed(folders)}), not {split!r}")
    return root / matches[0]


def image_names(root: pathlib.Path) -> list[str]:
    names, other_suffixes = [], set()
    for path in _files(root, seen=set()):
        if path.suffix.lower() in SUFFIXES:
            names.append(path.relative_to(root).as_posix())
        elif path.suffix.lower() not in _TABLES:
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
