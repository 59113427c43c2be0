"""Opens a label table in any of its forms, and finds the header that has the wanted columns."""

import csv
import io
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vpntk_jax.data.labels import json_tables, table_rows, workbooks
from vpntk_jax.data.labels.labelling import Column
from vpntk_jax.data.reading import Reading
from vpntk_jax.errors import InputError, listed

MAX_BYTES = 2**28  # A table takes about ten times its size in memory.

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_JSON = (".json", ".jsonl", ".ndjson")
_UNREAD = (".gz", ".zip", ".parquet", ".numbers", ".xlsb", ".pkl", ".mat", ".npy", ".pdf", ".docx")


class Table(NamedTuple):
    name: str
    header: list[str]
    rows: dict[int, list[str]]  # By their number in the file.
    unit: str = "line"  # What those numbers count.


def read_table(name: str, content: bytes, wanted: Sequence[Column], reading: Reading) -> Table:
    """The header is the first line that has the `wanted` columns, or else the most of them.

    The first of `wanted` names the files.
    """
    if len(content) > MAX_BYTES:
        raise table_rows.too_large(name, f"{MAX_BYTES >> 20} MiB")
    if name.lower().endswith(workbooks.SUFFIXES):
        return _from_workbook(name, content, wanted)
    if name.lower().endswith(_UNREAD):
        raise InputError(f"{name} cannot be a label table; unpack it, or save it as CSV or .xlsx")
    text = _text(name, content, reading.get("encoding"))
    if name.lower().endswith(_JSON):
        return Table(name, *json_tables.read(name, text, wanted, reading))
    try:
        return _from_text(name, text, wanted)
    except csv.Error as error:
        raise InputError(f"{name} is not a valid table; check its quotes: {error}") from error


def _text(name: str, content: bytes, encoding: str | None) -> str:
    refusal = (
        f"{name} is not {encoding or 'UTF-8'} text; name its encoding, as with --encoding=cp1252 "
        "or --encoding=utf-16, or save it as CSV UTF-8"
    )
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(refusal) from error
    except (LookupError, ValueError) as error:
        raise InputError(f"--encoding must be one such as cp1252, not {encoding!r}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"line {line} holds a NUL character, so {refusal}")
    if not text or text.isspace():
        raise InputError(f"the label table {name} is empty")
    if max(text.count("\n"), text.count("\r")) > table_rows.MAX_ROWS:
        raise table_rows.too_large(name, f"{table_rows.MAX_ROWS:,} lines")
    return text.replace("\xa0", " ")


def _from_text(name: str, text: str, wanted: Sequence[Column]) -> Table:
    lines = io.StringIO(text, newline=None).readlines()
    candidates = [
        (next(csv.reader([line], delimiter=separator, skipinitialspace=True)), number, separator)
        for (number, line), separator in itertools.product(
            enumerate(lines[:_TITLE_LINES], start=1), _SEPARATORS
        )
        if len(line) < csv.field_size_limit() or number == 1
    ]
    header, start, separator = min(candidates, key=lambda found: _rank(found[0], wanted))
    rows = table_rows.from_lines(name, lines, start, separator, len(header))
    return _table(name, header, rows, wanted, "line")


def _from_workbook(name: str, content: bytes, wanted: Sequence[Column]) -> Table:
    sheets = workbooks.sheets(name, content)
    if not sheets:
        raise InputError(f"the label table {name} is empty")
    starts = {
        title: min(list(rows)[:_TITLE_LINES], key=lambda number: _rank(rows[number], wanted))
        for title, rows in sheets.items()
    }
    missing = {title: _rank(sheets[title][start], wanted)[0] for title, start in starts.items()}
    best = [title for title in sheets if missing[title] == min(missing.values())]
    if len(best) > 1 and missing[best[0]] < len(wanted):
        raise InputError(
            f"the sheets {listed(best)} of {name} could each be the label table; save the right "
            "one as a file of its own, or hide the others"
        )
    rows, start = sheets[best[0]], starts[best[0]]
    below = ((number, row) for number, row in rows.items() if number > start)
    return _table(name, rows[start], below, wanted, "row")


def _rank(header: Sequence[str], wanted: Sequence[Column]) -> tuple[int, int]:
    missing = sum(not column.places(header) for column in wanted)
    return missing, -sum(map(bool, header)) * bool(missing)


def _table(
    name: str,
    header: Sequence[str],
    rows: Iterable[tuple[int, list[str]]],
    wanted: Sequence[Column],
    unit: str,
) -> Table:
    header = [cell.strip() for cell in header]
    if not any(column.places(header) for column in wanted):
        return Table(name, header, {}, unit)
    return Table(name, header, table_rows.aligned(name, unit, header, rows, wanted), unit)
