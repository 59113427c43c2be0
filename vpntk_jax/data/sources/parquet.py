"""Parquet files as Hugging Face's `datasets` writes them, read a few rows at a time."""

import contextlib
import functools
import io
import itertools
import json
import pathlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from vpntk_jax.data.base import ImageSource, Indices, Reading, image_source
from vpntk_jax.data.decoding import Decode
from vpntk_jax.data.formats.faults import UnreadableImage
from vpntk_jax.data.formats.kinds import is_scan
from vpntk_jax.data.formats.pictures import open_picture
from vpntk_jax.data.labels import labelling
from vpntk_jax.data.labels.labelling import Column
from vpntk_jax.data.labels.patterns import matches
from vpntk_jax.data.preparation import preparation_of
from vpntk_jax.data.sources import shards, slices
from vpntk_jax.data.sources.trees import Tree
from vpntk_jax.errors import InputError, listed

_ROWS_AT_A_TIME = 32


def holds_images(tree: Tree, name: str) -> bool:
    """A file that is a mere table keeps images company."""
    with _opened(tree.path / name, tree.content(name)) as file:
        return bool(_encoded_columns(file.schema_arrow))


def from_parquet(
    root: pathlib.Path,
    paths: Sequence[pathlib.Path],
    person_column: str | None,
    person_pattern: str | None,
    usual_split: str,
    reading: Reading,
) -> ImageSource:
    """`paths` are the parquet files in the folder `root`, or `root` alone."""
    chosen = _chosen_rows(root, paths, person_column, person_pattern, usual_split, reading)
    schema = _schema(chosen)
    image, preparation = _image_column(root, schema, reading), preparation_of(reading)
    offsets = np.cumsum([0, *map(len, chosen.values())])

    def values(name: str) -> list[Any]:
        columns = (_column(path, name).take(rows).to_pylist() for path, rows in chosen.items())
        return list(itertools.chain.from_iterable(columns))

    def texts(heading: str, class_names: Sequence[str] | None = None) -> list[str]:
        own = (labelling.named(value, class_names) for value in values(heading))
        return [labelling.as_text(value, reading) for value in own]

    def decode(content: bytes, least: int | None) -> Image.Image:
        if not content:
            raise UnreadableImage("the row holds no image, at most a path to one")
        if is_scan(content):
            raise UnreadableImage(
                "scans in parquet are not read; save them as DICOM or NIfTI files"
            )
        return open_picture(io.BytesIO(content), preparation, least)

    def fetch(wanted: Indices) -> Iterator[Decode]:
        for (path, rows), start, end in zip(chosen.items(), offsets, offsets[1:], strict=False):
            if len(own := rows[wanted[(start <= wanted) & (wanted < end)] - start]):
                taken = np.isin(np.arange(own[-1] + 1), own)
                for content in itertools.compress(_contents(path, image), taken):
                    yield functools.partial(decode, content)

    names = [str(row) for row in range(offsets[-1])]
    named = values(f"{image}.path") if _has_paths(schema, image) else [None]
    files = list(map(str, named)) if all(named) else None
    if files is None and reading.get("label_pattern"):
        raise InputError(f"label_pattern needs file names, and {root} has only row numbers")
    cells, classes = {}, None
    wanted = labelling.wanted_columns(reading, person_column)
    for column in labelling.without_absent_label(wanted, schema.names):
        heading = schema.names[column.place(schema.names, root)]
        class_names = None if column.flag == "person_column" else _class_names(schema, heading)
        classes = class_names if column.flag == "label_column" else classes
        cells[column] = texts(heading, class_names)
    fields = {"classes": classes} | labelling.from_cells(cells, files or names, reading)
    fields["person_candidates"] = {heading: texts(heading) for heading in _person_headings(schema)}
    fields["sifted"] = slices.by_hash(reading.get("split"))
    return image_source(
        root, files or names, fetch, reading, files=files, headings=schema.names, **fields
    )


def _chosen_rows(
    root: pathlib.Path,
    paths: Sequence[pathlib.Path],
    person_column: str | None,
    person_pattern: str | None,
    usual_split: str,
    reading: Reading,
) -> dict[pathlib.Path, Indices]:
    by_split = shards.by_split(root, paths, split := reading.get("split"))
    counts = {}
    for path in paths:
        with _opened(path) as file:
            counts[path] = file.metadata.num_rows
    sizes = {name: sum(map(counts.__getitem__, own)) for name, own in by_split.items()}
    if not split:
        split = f"{min(sizes)}/" if root.is_file() or set(sizes) == {"train"} else usual_split

    def keys(name: str) -> Iterator[bytes]:
        schema = _schema(by_split[name])
        image = _image_column(root, schema, reading)
        for path in by_split[name]:
            persons = persons_in(path, schema, image) or [""] * counts[path]
            keys = [(person or "").strip().encode() for person in persons]
            contents = keys if all(keys) else _contents(path, image)
            yield from (key or content for key, content in zip(keys, contents, strict=True))

    def persons_in(path: pathlib.Path, schema: pa.Schema, image: str) -> Sequence[str | None]:
        def cells(name: str) -> list[str]:
            return [labelling.as_text(cell, reading) for cell in _column(path, name).to_pylist()]

        if person_column:
            place = Column("person_column", (person_column,)).place(schema.names, root)
            return cells(schema.names[place])
        if person_pattern and _has_paths(schema, image):
            return matches(cells(f"{image}.path"), person_pattern, "person_pattern")
        headings = _person_headings(schema)
        rows = zip(*map(cells, headings), strict=True)
        return [slices.likeliest_id(dict(zip(headings, row, strict=True))) for row in rows]

    chosen = {}
    for name, rows in slices.chosen_rows(split, sizes, keys, root).items():
        if root.is_dir():
            shards.require_whole(name, by_split[name], bool(reading.get("skip_unreadable")))
        for path in by_split[name]:
            if len(own := rows[(rows >= 0) & (rows < counts[path])]):
                chosen[path] = own
            rows = rows - counts[path]
    return chosen


@contextlib.contextmanager
def _opened(path: pathlib.Path, content: Any = None) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(content or path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged, or is not a parquet file: {error}") from error


def _schema(paths: Collection[pathlib.Path]) -> pa.Schema:
    """That of all shards. Otherwise the first would decide how the others are read."""
    schemas = {}
    for path in paths:
        with _opened(path) as file:
            schemas[path] = file.schema_arrow

    def meaning(schema: pa.Schema) -> list[Any]:
        columns = [(f.name, getattr(f.type, "names", None)) for f in schema]
        classes = {name: _class_names(schema, name) for name in schema.names}
        return [dict(columns), classes, _encoded_columns(schema)]

    first, schema = next(iter(schemas.items()))
    for path, other in schemas.items():
        if meaning(other) != meaning(schema):
            raise InputError(
                f"{first} and {path} differ in their columns or their classes' names; move one "
                "away, or write them alike"
            )
    return schema


def _column(path: pathlib.Path, name: str) -> pa.ChunkedArray:
    with _opened(path) as file:
        return file.read([name]).flatten().column(0)


def _contents(path: pathlib.Path, column: str) -> Iterator[bytes]:
    with _opened(path) as file:
        for batch in file.iter_batches(_ROWS_AT_A_TIME, columns=[column], use_threads=False):
            for cell in batch.column(0).to_pylist():
                yield (cell.get("bytes") if isinstance(cell, dict) else cell) or b""


def _encoded_columns(schema: pa.Schema) -> list[str]:
    def holds_bytes(kind: pa.DataType) -> bool:
        struct = pa.types.is_struct(kind) and "bytes" in kind.names
        return struct or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)

    return sorted(field.name for field in schema if holds_bytes(field.type))


def _image_column(root: pathlib.Path, schema: pa.Schema, reading: Reading) -> str:
    if not (found := _encoded_columns(schema)):
        raise InputError(f"{root} has no column of encoded images, only: {listed(schema.names)}")
    name = reading.get("file_column")
    headings = (name,) if name else ("image", "img") if len(found) > 1 else (found[0],)
    return found[Column("file_column", headings).place(found, root)]


def _has_paths(schema: pa.Schema, image: str) -> bool:
    return "path" in getattr(schema.field(image).type, "names", ())


def _person_headings(schema: pa.Schema) -> list[str]:
    plain = (field.name for field in schema if not pa.types.is_nested(field.type))
    return sorted(filter(labelling.is_person_heading, plain))


def _class_names(schema: pa.Schema, heading: str) -> list[str] | None:
    """Those of a `ClassLabel`, or of a list of them."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    feature = about.get("info", {}).get("features", {}).get(heading, {})
    feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    return feature.get("names")
