"""The shape that every source of images takes."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from PIL import Image


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageSource:
    """Images that are read one at a time, as often as needed. All of it is private."""

    names: Sequence[str]  # A file's path within the source, or a row's number.
    labels: Sequence[str | None]
    # Yields None for an image that must add nothing.
    pictures: Callable[[], Iterator[Image.Image | None]]
    # Reads everything once, so that a bad image stops the run before any budget is spent.
    check: Callable[[], None]
