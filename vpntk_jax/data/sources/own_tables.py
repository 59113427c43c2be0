"""Tables that label a folder unasked: Hugging Face's metadata, and StyleGAN's dataset.json."""

import contextlib
import json
from collections.abc import Sequence

from vpntk_jax.data.base import Reading
from vpntk_jax.data.labels import label_tables
from vpntk_jax.data.labels.classes import class_of_folder, loose_key
from vpntk_jax.data.labels.labelling import USUAL_LABEL, Column, as_text, is_person_heading
from vpntk_jax.data.labels.spreadsheets import Table, read_table
from vpntk_jax.data.reading import is_multi_label
from vpntk_jax.data.sources.image_files import Catalogue
from vpntk_jax.data.sources.trees import Tree
from vpntk_jax.errors import InputError, listed

_METADATA, _STYLEGAN = ("metadata.jsonl", "metadata.csv"), "dataset.json"
NAMES = (*_METADATA, _STYLEGAN)

_BY_FOLDER = "--label_pattern='^([^/]+)/'"


def folder_label(name: str) -> str | None:
    return class_of_folder(name.partition("/")[0]) if "/" in name else None


def candidate_columns(table: Table) -> list[Column]:
    """Those that may name persons."""
    columns = (Column("person_candidate", (h,)) for h in table.header if is_person_heading(h))
    return [column for column in columns if len(column.places(table.header)) == 1]


def own_table(found: Catalogue, columns: Sequence[Column], reading: Reading) -> Table | None:
    """The one that has something to say of these `columns`."""
    if not columns:
        return None
    tree, files = found.tree, label_tables.file_column(reading)
    asked = reading.get("file_column") or any(column != USUAL_LABEL for column in columns)
    tables = {name: _metadata(tree, name, columns, reading) for name in _present(tree)}
    if _STYLEGAN in tree.children:
        content = tree.read(_STYLEGAN)
        if table := stylegan_table(str(tree.path / _STYLEGAN), content, reading):
            tables[_STYLEGAN] = table
    useful = {
        name: table
        for name, table in tables.items()
        if files.places(table.header) and any(c.places(table.header) for c in columns)
    }
    if len(useful) > 1:
        raise InputError(f"{listed(useful)} could each label {tree.path}; name one with --labels")
    if not useful:
        # Its header then serves the message that a column is missing.
        return next(iter(tables.values()), None) if asked and not found.has_dicom else None
    ((name, table),) = useful.items()
    if USUAL_LABEL not in columns or not USUAL_LABEL.places(table.header):
        return table
    rivals = name.endswith(".csv") and not asked
    return None if _folders_suffice(found, table, rivals, reading) else table


def stylegan_table(name: str, content: bytes, reading: Reading) -> Table | None:
    """From {"labels": [[file, class], ...]}. Other tools write other things under its name."""
    pairs = _stylegan(content).get("labels")
    if not isinstance(pairs, list) or not any(isinstance(pair, list) for pair in pairs):
        return None
    rows = {}
    for number, pair in enumerate(pairs, start=1):
        if not isinstance(pair, list) or len(pair) != 2 or isinstance(pair[1], list | dict):
            raise InputError(f"entry {number} of {name} is not a file and its class")
        rows[number] = [as_text(cell, reading) for cell in pair]
    return Table(name, ["file", "label"], rows)


def has_no_classes(tree: Tree) -> bool:
    """As StyleGAN's tool says of a set without labels, whose folders are shards."""
    about = _stylegan(tree.read(_STYLEGAN)) if _STYLEGAN in tree.children else {}
    return "labels" in about and about["labels"] is None


def unused_candidates(found: Catalogue, reading: Reading) -> dict[str, list[str]]:
    """A table that labels nothing may still show that persons repeat."""
    candidates = {}
    for name in _present(found.tree):
        with contextlib.suppress(InputError):  # Nobody asked for it to be read.
            table = _metadata(found.tree, name, [], reading)
            for column in candidate_columns(table):
                cells = _cells(found, table, column, reading)
                candidates[column.headings[0]] = list(cells.values())
    return candidates


def _folders_suffice(found: Catalogue, table: Table, rivals: bool, reading: Reading) -> bool:
    """Whether class folders say all that the table does. It stops if either could be meant.

    With `rivals`, the table is of a kind that also comes beside class folders as a mere extra.
    """
    folders = {name: label for name in found.entries if (label := folder_label(name))}
    if not folders or is_multi_label(reading):
        return False
    choice = f"pass --labels={table.name} for the table, or {_BY_FOLDER} for the folders"
    try:
        cells = _cells(found, table, USUAL_LABEL, reading)
    except InputError as error:
        raise InputError(f"{error}; or pass {_BY_FOLDER} to label by folders instead") from error
    differing = [n for n, cell in cells.items() if loose_key(cell) != loose_key(folders.get(n, ""))]
    if rivals and len(set(folders.values())) > 1:
        if not differing:
            return True
        raise InputError(
            f"{table.name} and the folders give different labels to {listed(differing, 3)}; "
            + choice
        )
    # A single new row, or key, must not make a table of what said nothing before.
    place = USUAL_LABEL.place(table.header, table.name)
    blank = sum(not cells[name] for name in folders)
    if 2 * blank >= len(cells) and any(row[place] for row in table.rows.values()):
        raise InputError(f"{table.name} labels only a few of the images in folders; {choice}")
    return False


def _cells(found: Catalogue, table: Table, column: Column, reading: Reading) -> dict[str, str]:
    """Of each image that is there; empty if it has no row."""
    _, files, cells = label_tables.listed_files(found, table, [column], reading, [])
    by_file = dict(zip(files, cells[column], strict=True))
    return {name: by_file.get(name, "") for name in found.entries}


def _present(tree: Tree) -> list[str]:
    return sorted(set(_METADATA).intersection(tree.children))


def _metadata(tree: Tree, name: str, columns: Sequence[Column], reading: Reading) -> Table:
    wanted = [label_tables.file_column(reading), *columns]
    return read_table(str(tree.path / name), tree.read(name), wanted, reading)


def _stylegan(content: bytes) -> dict[str, object]:
    try:
        about = json.loads(content)
    except (ValueError, RecursionError) as error:
        if b'"labels"' in content[:64]:
            raise InputError(f"{_STYLEGAN} is damaged: {error}") from error
        return {}
    return about if isinstance(about, dict) else {}
