"""The shape that every source of images takes, and the options for reading one."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

import numpy as np
from jaxtyping import Int
from PIL import Image

Rows = Int[np.ndarray, "row"]  # Ascending.


class Reading(TypedDict, total=False):
    """How to read data. Every function that reads it takes these as keyword arguments.

    value_range: of an array's values; by default (0, 255) for integers and (0, 1) for floats.
    skip_unreadable: leave out files that cannot be decoded, instead of refusing them.
    labels: a CSV file that labels a folder's images, in place of class folders.
    file_column: its column of file names, if that has no usual name such as "file".
    label_column: its column of labels, if that is not "label" or "class".
    split: a TFDS or CelebA split, or a subfolder such as "train" above the class folders.
    label_key: the TFDS feature or .npz array that holds the labels, such as "attributes/Male".
    tfds_dir: where TFDS data sets were prepared; by default TFDS's own folder.
    task: "gender" or "hair", for a CelebA folder.
    """

    value_range: tuple[float, float] | None
    skip_unreadable: bool
    labels: str | os.PathLike[str] | None
    file_column: str | None
    label_column: str | None
    split: str | None
    label_key: str | None
    tfds_dir: str | os.PathLike[str] | None
    task: str | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageSource:
    """Images that are read one at a time, as often as needed. All of it is private."""

    names: Sequence[str]  # A file's path within the source, or a row's number.
    labels: Sequence[str | None]
    # Yields None for an image that must add nothing.
    read: Callable[[Rows], Iterator[Image.Image | None]]
    # Reads everything once, so that a bad image stops the run before any budget is spent.
    check: Callable[[], None]
    persons: Sequence[str | None] | None = None
    classes: Sequence[str] | None = None  # Where the format itself fixes a public list.

    def pictures(self) -> Iterator[Image.Image | None]:
        return self.read(np.arange(len(self.names)))

    def subset(self, rows: Rows) -> "ImageSource":
        return dataclasses.replace(
            self,
            names=[self.names[row] for row in rows],
            labels=[self.labels[row] for row in rows],
            persons=self.persons and [self.persons[row] for row in rows],
            read=lambda wanted: self.read(rows[wanted]),
        )

    def sample(self, count: int, seed: int) -> "ImageSource":
        """At most `count` images, at random. By position, so never for a private mechanism."""
        order = np.random.default_rng(seed).permutation(len(self.names))
        return self.subset(np.flatnonzero(order < count))
