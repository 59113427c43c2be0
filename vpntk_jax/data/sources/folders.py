"""Images in a folder or an archive, labelled by their folders, names, tags or a table."""

import pathlib
from collections.abc import Sequence

from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.labels import label_tables, labelling, tag_tables
from vpntk_jax.data.labels.classes import class_of_folder
from vpntk_jax.data.labels.labelling import USUAL_LABEL, Column
from vpntk_jax.data.labels.spreadsheets import Table, read_table
from vpntk_jax.data.sources import image_files
from vpntk_jax.data.sources.image_files import Catalogue
from vpntk_jax.data.sources.trees import Tree
from vpntk_jax.errors import InputError


def from_tree(tree: Tree, person_column: str | None, reading: Reading) -> ImageSource:
    columns, split = labelling.wanted_columns(reading, person_column), reading.get("split")
    given = _given_table(tree, columns, reading)
    whole = tree
    tree = tree.split(split) if split else tree
    keys = tag_tables.key_tags(reading)
    found = image_files.catalogue(tree, reading, [*(c.headings[0] for c in columns), *keys])
    table = given or _own_table(found, columns, reading)
    if table is None and reading.get("file_column"):
        raise InputError("--file_column does not apply to images without a table; see --labels")
    tags = _tag_columns(found, columns, table)
    cells: dict[Column, Sequence[str]] = {}
    if table is None:
        files = list(found.entries)
        for column in columns:
            if column not in (*tags, USUAL_LABEL):
                raise InputError(
                    f"{column.headings[0]!r} is no DICOM tag, and there is no table"
                    if found.has_dicom
                    else f"--{column.flag} needs a label table (--labels), or DICOM files"
                )
    else:
        own = [column for column in columns if column not in tags]
        own = own if given else labelling.without_absent_label(own, table.header)
        if keys and found.has_dicom:
            found, files, cells = tag_tables.keyed_files(found, table, own, *keys)
        else:
            others = [name for name in whole.folders if split and name not in tree.path.parts[-1:]]
            found, files, cells = label_tables.listed_files(found, table, own, reading, others)
    cells |= {tag: image_files.tag_cells(found.entries, files, tag.headings[0]) for tag in tags}
    fields = labelling.from_cells({c: cells[c] for c in columns if c in cells}, files, reading)
    if USUAL_LABEL in columns and USUAL_LABEL not in cells:
        fields["labels"] = list(map(_folder_label, files))
        if table is None and not any(fields["labels"]):
            found.notes.extend(_unused_tables(tree))
    headings = table.header if table else ()
    return image_files.from_files(found, files, reading, headings=headings, **fields)


def _folder_label(name: str) -> str | None:
    return class_of_folder(name.partition("/")[0]) if "/" in name else None


def _given_table(tree: Tree, columns: Sequence[Column], reading: Reading) -> Table | None:
    if not (name := reading.get("labels")):
        return None
    path = pathlib.Path(name)
    if path.exists():
        content = path.read_bytes()
    elif tree.listing and path.as_posix() in tree.listing:
        content = tree.read(path.as_posix())
    else:
        raise InputError(f"no such label table: {path}")
    return read_table(str(path), content, [label_tables.file_column(reading), *columns], reading)


def _own_table(found: Catalogue, columns: Sequence[Column], reading: Reading) -> Table | None:
    """The table of a Hugging Face image folder, where it has something to say."""
    names = [n for n in ("metadata.jsonl", "metadata.csv") if n in found.tree.children]
    asked = reading.get("file_column") or any(column != USUAL_LABEL for column in columns)
    in_classes = len(set(map(_folder_label, found.entries)) - {None}) > 1
    if not names or not columns or (in_classes and not asked and names[0].endswith(".csv")):
        return None
    files = label_tables.file_column(reading)
    name, content = str(found.tree.path / names[0]), found.tree.read(names[0])
    table = read_table(name, content, [files, *columns], reading)
    useful = files.places(table.header) and any(c.places(table.header) for c in columns)
    return table if useful or (asked and not found.has_dicom) else None


def _tag_columns(found: Catalogue, columns: Sequence[Column], table: Table | None) -> list[Column]:
    """Those that the table lacks and DICOM has."""
    if not found.has_dicom:
        return []
    dicom, tags = image_files.reader("dicom"), []
    for column in columns:
        keyword = column != USUAL_LABEL and dicom.keyword_of(column.headings[0])
        if keyword and not (table and column.places(table.header)):
            if column.flag != "person_column" and dicom.identifies(keyword):
                raise InputError(f"{keyword} identifies patients, and class names are published")
            tags.append(column)
    return tags


def _unused_tables(tree: Tree) -> list[Concern]:
    tables = [name for name in tree.children if name.lower().endswith(image_files.TABLES)]
    return [
        Concern(f"{name} is not used; to label the images, pass --labels") for name in tables[:1]
    ]
