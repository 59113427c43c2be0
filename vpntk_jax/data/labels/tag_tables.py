"""Matches the rows of a table to DICOM files by a tag, as for one diagnosis a patient."""

from collections.abc import Sequence

from vpntk_jax.data.checks.concerns import Concern
from vpntk_jax.data.labels.classes import identifier_key, loose_key
from vpntk_jax.data.labels.labelling import Column, heading_key
from vpntk_jax.data.labels.spreadsheets import Table
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources.image_files import Catalogue, tag_cells
from vpntk_jax.errors import InputError, listed

_KEYS = ("PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


def key_tags(reading: Reading) -> list[str]:
    """The tag that --file_column names, if a table can be keyed by it."""
    heading = heading_key(reading.get("file_column") or "")
    return [tag for tag in _KEYS if heading_key(tag) == heading]


def keyed_files(
    found: Catalogue, table: Table, columns: Sequence[Column], tag: str
) -> tuple[Catalogue, list[str], dict[Column, Sequence[str]]]:
    """The files whose `tag` has a row, and their cells. A file without a header stays, to be
    reported as unreadable."""
    rows = _rows_by_key(table, columns, tag)
    names = list(found.entries)
    keys = dict(zip(names, map(identifier_key, tag_cells(found.entries, names, tag)), strict=True))
    if rows.keys().isdisjoint(keys.values()):
        raise InputError(f"no {tag} in {table.name} is that of a file in {found.tree.path}")
    kept = {name: keys[name] in rows or bool(found.entries[name].problem) for name in names}
    files, notes = [name for name in names if kept[name]], list(found.notes)
    if unlisted := [name for name in names if not kept[name]]:
        notes.append(Concern(f"Leaving out files whose {tag} has no row: {listed(unlisted)}"))
    if unused := len(rows.keys() - keys.values()):
        notes.append(Concern(f"{unused:,} of the {tag}s in {table.name} are those of no file"))
    own = [rows.get(keys[name], [""] * len(columns)) for name in files]
    cells = {column: [row[at] for row in own] for at, column in enumerate(columns)}
    return found._replace(notes=notes), files, dict(cells)


def _rows_by_key(table: Table, columns: Sequence[Column], tag: str) -> dict[str, list[str]]:
    places = [c.place(table.header, table.name) for c in (Column("file_column", (tag,)), *columns)]
    firsts: dict[str, tuple[int, list[str]]] = {}
    for line, row in table.rows.items():
        typed, *values = (row[place] for place in places)
        if not typed:
            raise InputError(f"line {line} of {table.name} has no {tag}")
        first, known = firsts.setdefault(identifier_key(typed), (line, values))
        if list(map(loose_key, known)) != list(map(loose_key, values)):
            raise InputError(f"lines {first} and {line} of {table.name} disagree about one {tag}")
    return {key: values for key, (_, values) in firsts.items()}
