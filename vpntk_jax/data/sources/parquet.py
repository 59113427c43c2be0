"""Parquet files as Hugging Face's `datasets` writes them, read a few rows at a time."""

import collections
import contextlib
import functools
import io
import itertools
import json
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from vpntk_jax.data.base import ImageSource, Indices, Reading, image_source
from vpntk_jax.data.decoding import Decode
from vpntk_jax.data.formats.pictures import UnreadableImage, open_picture
from vpntk_jax.data.labels import labelling
from vpntk_jax.data.labels.labelling import Column
from vpntk_jax.data.preparation import preparation_of
from vpntk_jax.data.sources.splits import sliced, split_kind
from vpntk_jax.errors import InputError, listed

_ROWS_AT_A_TIME = 32


def from_parquet(
    root: pathlib.Path,
    shards: Sequence[pathlib.Path],
    person_column: str | None,
    usual_split: str,
    reading: Reading,
) -> ImageSource:
    """`shards` are the parquet files in the folder `root`, or `root` alone."""
    chosen = _chosen_rows(root, shards, usual_split, reading.get("split"))
    with _opened(next(iter(chosen))) as first:
        schema = first.schema_arrow
    image, preparation = _image_column(root, schema, reading), preparation_of(reading)
    offsets = np.cumsum([0, *map(len, chosen.values())])

    def values(name: str) -> list[Any]:
        parts = []
        for path, rows in chosen.items():
            with _opened(path) as file:
                parts += file.read([name]).flatten().column(0).take(rows).to_pylist()
        return parts

    def decode(cell: Any, least: int | None) -> Image.Image:
        if not (content := cell.get("bytes") if isinstance(cell, dict) else cell):
            raise UnreadableImage("the row holds no image, at most a path to one")
        return open_picture(io.BytesIO(content), preparation, least)

    def fetch(wanted: Indices) -> Iterator[Decode]:
        for (path, rows), start, end in zip(chosen.items(), offsets, offsets[1:], strict=False):
            if len(own := rows[wanted[(start <= wanted) & (wanted < end)] - start]):
                with _opened(path) as file:
                    batches = file.iter_batches(_ROWS_AT_A_TIME, columns=[image], use_threads=False)
                    cells = (cell for batch in batches for cell in batch.column(0).to_pylist())
                    for cell in itertools.compress(cells, np.isin(np.arange(own[-1] + 1), own)):
                        yield functools.partial(decode, cell)

    names, kind = [str(row) for row in range(offsets[-1])], schema.field(image).type
    paths = values(f"{image}.path") if pa.types.is_struct(kind) and "path" in kind.names else [None]
    files = list(map(str, paths)) if all(paths) else None
    if files is None and reading.get("label_pattern"):
        raise InputError(f"label_pattern needs file names, and {root} has only row numbers")
    cells, classes = {}, None
    wanted = labelling.wanted_columns(reading, person_column)
    for column in labelling.without_absent_label(wanted, schema.names):
        heading = schema.names[column.place(schema.names, root)]
        own = values(heading)
        if column.flag == "label_column" and (classes := _class_names(schema, heading)):
            own = [labelling.named(value, classes) for value in own]
        cells[column] = [labelling.as_text(value, reading) for value in own]
    fields = {"classes": classes} | labelling.from_cells(cells, files or names, reading)
    return image_source(
        root, files or names, fetch, reading, files=files, headings=schema.names, **fields
    )


@contextlib.contextmanager
def _opened(path: pathlib.Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (pa.ArrowException, OSError, IndexError) as error:
        raise InputError(f"{path} is damaged, or is not like the other shards: {error}") from error


def _chosen_rows(
    root: pathlib.Path, shards: Sequence[pathlib.Path], usual_split: str, split: str | None
) -> dict[pathlib.Path, Indices]:
    by_split: dict[str, dict[pathlib.Path, int]] = collections.defaultdict(dict)
    for path in shards:
        with _opened(path) as file:
            by_split[_split_of(path, root)][path] = file.metadata.num_rows
    sizes = {name: sum(own.values()) for name, own in by_split.items()}
    split = split or (
        next(iter(sizes)) if root.is_file() or set(sizes) == {"train"} else usual_split
    )
    chosen = {}
    for name, rows in sliced(split, sizes, root).items():
        # Hub repositories keep each configuration, often of the same images, in its own folder.
        if len(folders := {str(path.parent) for path in by_split[name]}) > 1:
            raise InputError(
                f"{name} lies in several folders ({listed(sorted(folders))}); name one"
            )
        for path, count in by_split[name].items():
            if len(own := rows[(rows >= 0) & (rows < count)]):
                chosen[path] = own
            rows = rows - count
    return chosen


def _split_of(path: pathlib.Path, root: pathlib.Path) -> str:
    """From train-00000-of-00002.parquet, test.parquet or test/0000.parquet."""
    if match := re.match(r"(\w+)-\d+-of-\d+", path.stem):
        return match[1]
    parts = (path.stem, *path.relative_to(root).parts[:-1])
    return next(filter(None, map(split_kind, parts)), "train")


def _image_column(root: pathlib.Path, schema: pa.Schema, reading: Reading) -> str:
    def holds_bytes(kind: pa.DataType) -> bool:
        struct = pa.types.is_struct(kind) and "bytes" in kind.names
        return struct or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)

    found = [field.name for field in schema if holds_bytes(field.type)]
    if not found:
        raise InputError(f"{root} has no column of encoded images, only: {listed(schema.names)}")
    name = reading.get("file_column")
    headings = (name,) if name else ("image", "img") if len(found) > 1 else (found[0],)
    return found[Column("file_column", headings).place(found, root)]


def _class_names(schema: pa.Schema, heading: str) -> list[str] | None:
    """Those of a `ClassLabel`, or of a list of them."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    feature = about.get("info", {}).get("features", {}).get(heading, {})
    feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    return feature.get("names")
