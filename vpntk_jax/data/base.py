"""The shape that every source of images takes."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from vpntk_jax.data.checks.concerns import Concern, settle
from vpntk_jax.data.checks.survey import reading_concerns
from vpntk_jax.data.decoding import Decoder, Fetch, Indices, Shape
from vpntk_jax.data.preparation import Preparation, preparation_of
from vpntk_jax.data.reading import Reading, is_multi_label

__all__ = ["ImageSource", "Indices", "Label", "Reading", "image_source", "picked_columns"]

# A class; or any number of findings, by name or by their column in a multi-hot array; or unknown.
Label = str | tuple[str | int, ...] | None

# The fields of a source that hold one value for each row.
_ROW_COLUMNS = ("names", "labels", "persons", "groups", "files", "patients")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageSource:
    """Images that are read one at a time, as often as needed. All of it is sensitive."""

    names: Sequence[str]  # A file's path within the source, with #N for a slice; or a row's number.
    labels: Sequence[Label]
    decoder: Decoder
    rows: Indices  # The decoder's, which subsets share.
    reading: Reading
    persons: Sequence[str | None] | None = None  # From the person column.
    groups: Sequence[str | None] | None = None  # From the group column.
    # The unused columns whose headings suggest persons, by heading.
    person_candidates: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    classes: Sequence[str] | None = None  # Where the format or a flag fixes a list.
    files: Sequence[str] | None = None  # Each row's file, where rows come from named files.
    patients: Sequence[str | None] | None = None  # As DICOM tags tell them.
    headings: Sequence[str] = ()  # Of all columns, used or not.
    # Whether content chose the rows, so that replacing one record could change their number.
    sifted: bool = False
    # Why a class of such a name, in lower case, may have lost its examples.
    unread: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notes: Sequence[Concern] = ()  # What was noticed on opening it.

    @property
    def preparation(self) -> Preparation:
        return self.decoder.preparation

    @property
    def multi_label(self) -> bool:
        return is_multi_label(self.reading)

    @property
    def classes_typed(self) -> bool:
        """Whether the user named `classes`. A list that came with the data is as sensitive."""
        return bool(
            self.classes and (self.reading.get("label_columns") or self.reading.get("task"))
        )

    def keep(self, *shapes: Shape) -> None:
        """Names the (size, channels) that will be read, so that one decode serves them all."""
        self.decoder.keep(shapes)

    def squares(self, size: int, channels: int) -> Iterator[np.ndarray | None]:
        """What the models get; None for an image that must add nothing."""
        return self.decoder.squares(self.rows, (size, channels))

    def pictures(self) -> Iterator[Image.Image | None]:
        """At their full size."""
        return self.decoder.pictures(self.rows)

    def concerns(self) -> list[Concern]:
        """Reads every image, once however often it is asked."""
        return [*self.notes, *reading_concerns(self.decoder, self.rows, self.reading)]

    def check(self) -> None:
        """So that a bad image stops a run before its long part."""
        settle(self.concerns(), self.reading, self.decoder.said)

    def subset(self, rows: Indices) -> "ImageSource":
        return dataclasses.replace(self, rows=self.rows[rows], **picked_columns(vars(self), rows))

    def sample(self, count: int, seed: int) -> "ImageSource":
        """At most `count` images, at random. By position, so never for a mechanism."""
        order = np.random.default_rng(seed).permutation(len(self.names))
        return self.subset(np.flatnonzero(order < count))


def image_source(
    origin: object, names: Sequence[str], fetch: Fetch, reading: Reading, **columns: Any
) -> ImageSource:
    """`origin` names the data in messages; `columns` are further fields of the source."""
    preparation, skip = preparation_of(reading), reading.get("skip_unreadable")
    decoder = Decoder(str(origin), names, fetch, preparation, bool(skip))
    if reading.get("unlabelled"):
        columns |= {"labels": [None] * len(names), "classes": None}
    rows = np.arange(len(names))
    return ImageSource(names=names, decoder=decoder, rows=rows, reading=reading, **columns)


def picked_columns(fields: Mapping[str, Any], rows: Indices | Sequence[int]) -> dict[str, Any]:
    """Those of a source's `fields` that hold a value for each row, at `rows`."""
    places = np.asarray(rows).tolist()

    def picked(columns: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        return {name: [column[at] for at in places] for name, column in columns.items()}

    filled = {name: fields[name] for name in _ROW_COLUMNS if fields.get(name) is not None}
    return picked(filled) | {"person_candidates": picked(fields.get("person_candidates", {}))}
