"""Reading an .npz file's arrays row by row, without pickle."""

import contextlib
import math
import pathlib
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from vpntk_jax.data.labels.classes import label_names
from vpntk_jax.data.labels.labelling import from_array, is_person_heading
from vpntk_jax.data.reading import Reading
from vpntk_jax.errors import InputError, listed


class Npz:
    def __init__(self, path: pathlib.Path):
        self.path = path
        with self._archive() as archive:
            names = archive.namelist()
        self._members = {name.removesuffix(".npy").lower(): name for name in names}
        if len(self._members) < len(names):
            raise InputError(
                f"{path} has two arrays of one name, letter case aside: {listed(names)}"
            )

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def columns(
        self,
        count: int,
        label_key: str | None,
        person_key: str | None,
        reading: Reading,
        prefix: str = "",
    ) -> dict[str, Any]:
        """A source's labels and persons. A split's own arrays start with `prefix`."""

        def array(key: str) -> np.ndarray:
            return self.whole(prefix + key if prefix + key in self else key)

        group_key = reading.get("group_column")
        labelled = label_key or f"{prefix}labels" in self
        labels = array(label_key or "labels") if labelled else None
        is_table = labels is not None and labels.ndim == 2
        names = self.whole("classes") if "classes" in self and is_table else None
        headings = [key.removeprefix(prefix) for key in self]
        candidates = {}
        for heading in filter(is_person_heading, headings):
            with contextlib.suppress(InputError):  # It is no column of these rows.
                candidates[heading] = [who or "" for who in label_names(array(heading), count)]
        return from_array(labels, count, reading, names) | {
            "persons": label_names(array(person_key), count) if person_key else None,
            "groups": label_names(array(group_key), count) if group_key else None,
            "person_candidates": candidates,
            "headings": headings,
        }

    def whole(self, key: str) -> np.ndarray:
        self.layout(key)
        with self._member(key) as file:
            return np.lib.format.read_array(file)

    def layout(self, key: str) -> tuple[tuple[int, ...], np.dtype]:
        with self._member(key) as file:
            shape, _, dtype = _header(file)
        if dtype.hasobject:
            raise InputError(
                f"'{key}' in {self.path} holds pickled objects; save it as numbers, or as text "
                "with .astype(str)"
            )
        with self._archive() as archive:
            size = archive.getinfo(self._members[key.lower()]).file_size
        if size < math.prod(shape) * dtype.itemsize:  # Before memory is taken for it.
            raise InputError(f"'{key}' in {self.path} is cut short of its shape {shape}")
        return shape, dtype

    def rows(self, key: str) -> Iterator[np.ndarray]:
        with self._member(key) as file:
            shape, column_major, dtype = _header(file)
            if column_major:
                raise InputError(
                    f"'{key}' in {self.path} is in Fortran order, which cannot be read in "
                    "batches; save np.ascontiguousarray of it"
                )
            row_bytes = math.prod(shape[1:]) * dtype.itemsize
            for _ in range(shape[0]):
                yield np.frombuffer(file.read(row_bytes), dtype).reshape(shape[1:])

    @contextlib.contextmanager
    def _member(self, key: str) -> Iterator[IO[bytes]]:
        if key not in self:
            raise InputError(f"{self.path} has no '{key}' array, only: {listed(self._members)}")
        with self._archive() as archive, archive.open(self._members[key.lower()]) as file:
            yield file

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise InputError(f"{self.path} is damaged, or not an .npz file: {error}") from error


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)
