"""Matches the rows of a table to DICOM files by a tag, as for one diagnosis a patient."""

from collections.abc import Sequence

from vpntk_jax.data.checks.concerns import loss
from vpntk_jax.data.labels.joining import merged, without_rows
from vpntk_jax.data.labels.labelling import Column, heading_key
from vpntk_jax.data.labels.spelling import identifier_key
from vpntk_jax.data.labels.spreadsheets import Table
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources.image_files import Catalogue, tag_cells
from vpntk_jax.errors import InputError

_KEYS = ("PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


def key_tags(reading: Reading) -> list[str]:
    """The tag that --file_column names, if a table can be keyed by it."""
    heading = heading_key(reading.get("file_column") or "")
    return [tag for tag in _KEYS if heading_key(tag) == heading]


def keyed_files(
    found: Catalogue,
    table: Table,
    columns: Sequence[Column],
    tag: str,
    reading: Reading,
) -> tuple[Catalogue, list[str], dict[Column, Sequence[str]]]:
    """The files whose `tag` has a row, and their cells. A file without a header stays, to be
    reported as unreadable."""
    rows, names = _rows_by_key(table, columns, tag, reading), list(found.entries)
    values = tag_cells(found.entries, names, tag)
    keys = dict(zip(names, map(identifier_key, values), strict=True))
    if rows.keys().isdisjoint(keys.values()):
        raise InputError(f"no {tag} in {table.name} is that of a file in {found.tree.path}")
    spellings: dict[str, tuple[str, str]] = {}
    for (name, key), value in zip(keys.items(), values, strict=True):
        other, spelled = spellings.setdefault(key, (name, value))
        if key in rows and spelled != value:
            raise InputError(
                f"the {tag}s of {other} and {name} differ only in spelling, and fit one row of "
                f"{table.name}; spell them alike, or apart"
            )
    kept = {name: keys[name] in rows or bool(found.entries[name].problem) for name in names}
    files, unlisted = [n for n in names if kept[n]], [n for n in names if not kept[n]]
    notes = without_rows(unlisted, len(names), f"have a {tag} with no row in {table.name}", reading)
    if unused := len(rows.keys() - keys.values()):
        cause = f"are rows of {table.name} whose {tag} is that of no file"
        notes.append(loss(unused, len(rows), cause, "take those rows out")._replace(lost=0))
    own = [rows.get(keys[name], [""] * len(columns)) for name in files]
    cells = {column: [row[at] for row in own] for at, column in enumerate(columns)}
    return found._replace(notes=[*found.notes, *notes]), files, dict(cells)


def _rows_by_key(
    table: Table, columns: Sequence[Column], tag: str, reading: Reading
) -> dict[str, list[str]]:
    place = Column("file_column", (tag,)).place(table.header, table.name)
    places = {column: column.place(table.header, table.name) for column in columns}
    lines: dict[str, list[int]] = {}
    for line, row in table.rows.items():
        if not row[place]:
            raise InputError(f"{table.unit} {line} of {table.name} has no {tag}")
        lines.setdefault(identifier_key(row[place]), []).append(line)
    return {key: merged(table, own, places, f"one {tag}", reading) for key, own in lines.items()}
