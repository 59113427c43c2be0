"""Sources whose images are encoded files, any of which may turn out to be unreadable."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence

from PIL import Image

from vpntk_jax.data.base import ImageSource, Rows
from vpntk_jax.data.pictures import UnreadableImage
from vpntk_jax.errors import InputError, listed
from vpntk_jax.progress import progress

_log = logging.getLogger(__name__)


def from_encoded(
    origin: object,
    names: Sequence[str],
    labels: Sequence[str | None],
    decode: Callable[[int], Image.Image],
    *,
    skip_unreadable: bool,
    persons: Sequence[str | None] | None = None,
) -> ImageSource:
    """`decode` takes a row, and may raise `UnreadableImage`."""

    def read(rows: Rows) -> Iterator[Image.Image | None]:
        for row in rows.tolist():
            try:
                yield decode(row)
            except UnreadableImage as error:
                if not skip_unreadable:
                    raise InputError(f"cannot read {names[row]} in {origin}: {error}") from error
                yield None

    @functools.cache
    def check() -> None:
        problems = []
        for row in progress(range(len(names)), "Checking files", len(names)):
            try:
                decode(row)
            except UnreadableImage as error:
                problems.append(f"{names[row]} ({error})")
        if len(problems) == len(names):
            raise InputError(f"no readable images in {origin}: {listed(problems)}")
        if problems and not skip_unreadable:
            raise InputError(
                f"unreadable files in {origin}: {listed(problems, 50)}; "
                "mend them or pass --skip_unreadable"
            )
        if problems:
            _log.warning("Skipping unreadable files: %s", listed(problems, 50))

    return ImageSource(names=names, labels=labels, persons=persons, read=read, check=check)
