"""Finds named columns in a table as a spreadsheet saves it, or in lines of JSON."""

import csv
import io
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vpntk_jax.data.labels.labelling import Column, as_text, heading_key
from vpntk_jax.data.reading import Reading
from vpntk_jax.disk.tables import original_text
from vpntk_jax.errors import InputError

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50


class Table(NamedTuple):
    name: str
    header: list[str]
    rows: dict[int, list[str]]  # By line.


def read_table(name: str, content: bytes, wanted: Sequence[Column], reading: Reading) -> Table:
    """The header is the first line that has the `wanted` columns, or else the most of them."""
    if name.lower().endswith((".xlsx", ".xls", ".ods")):
        raise InputError(f"{name} is a workbook; save its sheet as CSV UTF-8")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text; save it as CSV UTF-8") from error
    if not text.strip():
        raise InputError(f"the label table {name} is empty")
    lines = io.StringIO(text.replace("\xa0", " "), newline=None).readlines()
    if name.lower().endswith(".jsonl"):
        return _json_table(name, lines, reading)
    try:
        start, separator, header = _find_header(lines, wanted)
        if not any(column.places(header) for column in wanted):
            return Table(name, header, {})
        return Table(name, header, dict(_rows(name, lines, start, separator, header)))
    except csv.Error as error:
        raise InputError(f"{name} is not a valid table; check its quotes: {error}") from error


def _rows(
    name: str, lines: list[str], start: int, separator: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    last, keys = start, list(map(heading_key, header))
    for row in rows:
        line, last, cells = last + 1, start + rows.line_num, [cell.strip() for cell in row]
        if not any(cells):
            continue
        if heading_key(cells[0]) == keys[0] and list(map(heading_key, cells)) == keys:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"line {line} of {name} has more cells than the header; put text that holds "
                f"{separator!r} in quotes"
            )
        if last == len(lines) > line and "".join(lines[line - 1 :]).count('"') % 2:
            raise InputError(f"line {line} of {name} opens a quote that is never closed")
        yield line, [*map(original_text, cells), *[""] * (len(header) - len(cells))]


def _find_header(lines: list[str], wanted: Sequence[Column]) -> tuple[int, str, list[str]]:
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for (number, line), separator in itertools.product(
            enumerate(lines[:_TITLE_LINES], start=1), _SEPARATORS
        )
    ]

    def rank(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        missing = sum(not column.places(candidate[2]) for column in wanted)
        return missing, -sum(map(bool, candidate[2])) * bool(missing)

    number, separator, header = min(candidates, key=rank)
    return number, separator, [cell.strip() for cell in header]


def _json_table(name: str, lines: list[str], reading: Reading) -> Table:
    records = {}
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                records[number] = {k: as_text(v, reading) for k, v in json.loads(line).items()}
            except (ValueError, AttributeError) as error:
                raise InputError(f"line {number} of {name} is not one JSON object") from error
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = {line: [record.get(key, "") for key in header] for line, record in records.items()}
    return Table(name, header, rows)
