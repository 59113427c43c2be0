"""Sensitive examples as both jobs take them: with their public classes, and their persons."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

import jax
import numpy as np
from jaxtyping import Int

from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import batches
from vpntk_jax.data.checks.spending import before_spending
from vpntk_jax.data.labels.classes import Classes, typed_classes
from vpntk_jax.data.labels.persons import persons_of
from vpntk_jax.data.sources.features import FeatureTable
from vpntk_jax.embedding.passes import Pass, by_class
from vpntk_jax.errors import InputError
from vpntk_jax.privacy.rows import Rows, rows_of
from vpntk_jax.runtime import devices
from vpntk_jax.runtime.progress import progress

Source = TypeVar("Source", bound=ImageSource | FeatureTable)

_DIGEST_BYTES = 32


@dataclasses.dataclass(frozen=True)
class PrivateData(Generic[Source]):
    source: Source
    classes: Classes
    persons: Sequence[str] | None
    share_of: "PrivateData | None" = None  # All hosts' examples, if these are one host's.

    @property
    def unit(self) -> str:
        return "image" if self.persons is None else "person"

    @property
    def size(self) -> int:
        """In units. It is public only where neighbours replace one, and none can change it."""
        if isinstance(self.source, ImageSource) and self.source.sifted:
            raise InputError(
                "this method publishes the number of examples, and here their content decides "
                "which are read; use --neighbours=add_remove, or a source with only those to read"
            )
        return len(self.source.names if self.persons is None else set(self.persons))

    @property
    def labels(self) -> Int[np.ndarray, "example"]:
        return self.classes.indices(self.source.labels)

    def rows(self, **columns: np.ndarray) -> Rows:
        return self._rows.with_columns(**columns)

    def checked(self) -> "PrivateData[Source]":
        """This host's share, read once so that a bad image stops the run before the work."""
        own = self if jax.process_count() == 1 else self._subset(self._own_rows)
        before_spending(own.source, own.classes, own.persons)
        return own

    @functools.cached_property
    def contents(self) -> list[bytes]:
        """Each example's SHA-256. Hosts read their own share and tell each other, since copies of
        one image may lie with several."""
        own, digests = self._own_rows, np.zeros((len(self.source.names), _DIGEST_BYTES), np.uint8)
        if isinstance(self.source, FeatureTable):
            found = [hashlib.sha256(self.source.features[row].tobytes()).digest() for row in own]
        else:
            found = self.source.decoder.looks(self.source.rows[own])["content"].tolist()
        digests[own] = np.frombuffer(b"".join(found), np.uint8).reshape(-1, _DIGEST_BYTES)
        return [digest.tobytes() for digest in devices.from_every_host(digests).max(axis=0)]

    @property
    def fingerprint(self) -> str:
        """Of all that a spend reads, in any order. It is sensitive."""
        persons = self.persons or [""] * len(self.contents)
        examples = zip(self.contents, self.labels.tolist(), persons, strict=True)
        return hashlib.sha256(ascii(sorted(examples)).encode()).hexdigest()

    @functools.cached_property
    def _rows(self) -> Rows:
        if self.share_of is not None:
            return self.share_of._rows.take(self.share_of._own_rows)
        return rows_of(self.labels, self.persons, self.contents)

    @functools.cached_property
    def _own_rows(self) -> np.ndarray:
        if jax.process_count() == 1:
            return np.arange(len(self.source.names))
        return devices.own_rows(self._keys())

    def _keys(self) -> Iterator[bytes]:
        """What decides a row's host: its person, its file's name or its content; never a number."""
        if self.persons is None and isinstance(self.source, FeatureTable):
            return (row.tobytes() for row in self.source.features)
        if self.persons is None and all(map(str.isdigit, self.source.names)):
            return (picture.tobytes() if picture else b"" for picture in self.source.pictures())  # type: ignore[union-attr]
        return map(os.fsencode, self.persons or self.source.names)

    def _subset(self, rows: np.ndarray) -> "PrivateData[Source]":
        persons = self.persons and [self.persons[row] for row in rows.tolist()]
        return PrivateData(self.source.subset(rows), self.classes, persons, self)  # type: ignore[arg-type]


def pixel_batches(
    data: PrivateData[ImageSource], *, size: int, channels: int, batch_size: int, title: str
) -> Iterator[Rows]:
    """One decoding pass, into the column "pixels". What cannot be read has weight 0."""
    rows = data.rows()
    wanted = np.where(rows.weights > 0, 0, -1)
    shape = {"size": size, "channels": channels, "batch_size": batch_size}
    read = batches(data.source, wanted, title=title, **shape)
    nothing = np.zeros((batch_size, size, size, channels), np.uint8), np.full(batch_size, -1)
    for part, (pixels, found) in zip(
        rows.batches(batch_size), read if len(rows) else [nothing], strict=True
    ):
        yield part.with_columns(pixels=pixels).scaled(found >= 0)


def pixel_passes(
    data: PrivateData[ImageSource], size: int, channels: int, batch_size: int, *, sort: bool = True
) -> Pass:
    """The same, as often as needed. With `sort`, the order of a person's rows depends on others'
    rows, so nothing may be made of it."""
    shape = {"size": size, "channels": channels, "batch_size": batch_size}
    read = functools.partial(pixel_batches, data, title="", **shape)
    total = -(-len(data.source.names) // batch_size)
    return lambda title: progress(by_class(read()) if sort else read(), title, total)


def private_data(
    source: Source,
    classes: Sequence[str] | Classes | None,
    person_column: str | None,
    person_pattern: str | None,
    unlabelled: bool = False,
) -> PrivateData[Source]:
    chosen = typed_classes(source, classes, unlabelled)
    return PrivateData(source, chosen, persons_of(source, person_column, person_pattern))
