"""Images in a folder or an archive, labelled by their folders, names, tags or a table."""

import pathlib
from collections.abc import Sequence

from vpntk_jax.data.base import ImageSource, Reading
from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.labels import label_tables, labelling, tag_tables
from vpntk_jax.data.labels.labelling import USUAL_LABEL, Column
from vpntk_jax.data.labels.spreadsheets import Table, read_table
from vpntk_jax.data.sources import image_files, layouts, own_tables
from vpntk_jax.data.sources.image_files import Catalogue
from vpntk_jax.data.sources.trees import Tree, folder_tree
from vpntk_jax.errors import InputError


def from_tree(tree: Tree, person_column: str | None, reading: Reading) -> ImageSource:
    columns, split = labelling.wanted_columns(reading, person_column), reading.get("split")
    given = _given_table(tree, columns, reading)
    whole = tree
    tree = layouts.split_tree(tree, split) if split else tree
    keys = tag_tables.key_tags(reading)
    found = image_files.catalogue(tree, reading, [*(c.headings[0] for c in columns), *keys])
    table = given or own_tables.own_table(found, columns, reading)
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
        own += own_tables.candidate_columns(table)
        own = own if given else labelling.without_absent_label(own, table.header)
        if keys and found.has_dicom:
            found, files, cells = tag_tables.keyed_files(found, table, own, keys[0], reading)
        else:
            others = _other_splits(whole, tree)
            found, files, cells = label_tables.listed_files(found, table, own, reading, others)
    cells |= {tag: image_files.tag_cells(found.entries, files, tag.headings[0]) for tag in tags}
    fields = labelling.from_cells({c: cells[c] for c in columns if c in cells}, files, reading)
    fields["person_candidates"] = (
        {c.headings[0]: own for c, own in cells.items() if c.flag == "person_candidate"}
        if table
        else own_tables.unused_candidates(found, reading)
    )
    if USUAL_LABEL in columns and USUAL_LABEL not in cells and not own_tables.has_no_classes(tree):
        fields["labels"] = list(map(own_tables.folder_label, files))
        if table is None and not any(fields["labels"]):
            found.notes.extend(_unused_tables(tree))
    headings = table.header if table else ()
    fields["sifted"] = bool(found.left_out or (keys and len(files) < len(found.entries)))
    return image_files.from_files(found, files, reading, headings=headings, **fields)


def _other_splits(whole: Tree, own: Tree) -> list[str]:
    """A folder's name that also occurs within the split says nothing of where a row belongs."""
    within = {part for name in own.names for part in name.split("/")[:-1]} | {own.path.name}
    return [] if own is whole else [name for name in whole.folders if name not in within]


def _given_table(tree: Tree, columns: Sequence[Column], reading: Reading) -> Table | None:
    if not (name := reading.get("labels")):
        return None
    path = pathlib.Path(name)
    within = (path.relative_to(tree.path) if path.is_relative_to(tree.path) else path).as_posix()
    if path.is_file():
        content = folder_tree(path.parent).read(path.name)
    elif tree.listing and within in tree.listing:
        content = tree.read(within)
    else:
        raise InputError(f"no such label table: {path}")
    if path.name == "dataset.json" and (
        table := own_tables.stylegan_table(str(path), content, reading)
    ):
        return table
    return read_table(str(path), content, [label_tables.file_column(reading), *columns], reading)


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
