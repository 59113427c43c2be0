"""Finds named columns in a table as a spreadsheet saves it."""

import csv
import io
import itertools
import pathlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from vpntk_jax.errors import InputError, listed
from vpntk_jax.tables import original_text

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50


class Record(NamedTuple):
    line: int
    cells: dict[str, str]


def read_columns(path: pathlib.Path, wanted: Mapping[str, Sequence[str]]) -> list[Record]:
    """The rows below the header. `wanted` maps a flag to the headings that its column may have."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig").replace("\xa0", " ")).readlines()
    except FileNotFoundError as error:
        raise InputError(f"no such label table: {path}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    try:
        return list(_records(path, lines, wanted))
    except csv.Error as error:
        raise InputError(f"{path} is not a valid table; check its quotes: {error}") from error


def _records(
    path: pathlib.Path, lines: list[str], wanted: Mapping[str, Sequence[str]]
) -> Iterator[Record]:
    start, separator, header = _find_header(path, lines, wanted)
    places = _places(header, wanted)
    for flag, found in places.items():
        if len(found) > 1:
            raise InputError(
                f"{path} has several columns that could be the {flag} "
                f"({listed([header[place] for place in found])}); name one with --{flag}"
            )
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    last = start
    for row in rows:
        line, last, cells = last + 1, start + rows.line_num, [cell.strip() for cell in row]
        if not any(cells) or list(map(_heading, cells)) == list(map(_heading, header)):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"line {line} of {path} has more cells than the header; put text that holds "
                f"{separator!r} in quotes"
            )
        if last == len(lines) > line and "".join(lines[line - 1 :]).count('"') % 2:
            raise InputError(f"line {line} of {path} opens a quote that is never closed")
        cells += [""] * len(header)
        yield Record(line, {flag: original_text(cells[at]) for flag, (at,) in places.items()})


def _find_header(
    path: pathlib.Path, lines: list[str], wanted: Mapping[str, Sequence[str]]
) -> tuple[int, str, list[str]]:
    """The first line that has all the columns, with any separator."""
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for (number, line), separator in itertools.product(
            enumerate(lines[:_TITLE_LINES], start=1), _SEPARATORS
        )
    ]
    if not candidates:
        raise InputError(f"the label table {path} is empty")

    def missing(candidate: tuple[int, str, list[str]]) -> list[str]:
        return [flag for flag, found in _places(candidate[2], wanted).items() if not found]

    best = min(
        candidates, key=lambda c: (len(missing(c)), -sum(map(bool, c[2])) * bool(missing(c)))
    )
    if missing(best):
        flag = missing(best)[0]
        raise InputError(
            f"{path} has no column named {' or '.join(wanted[flag][:3])}; its header seems to be "
            f"{listed([cell for cell in best[2] if cell])}; name the column with --{flag}"
        )
    return best


def _places(header: Sequence[str], wanted: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    return {
        flag: [i for i, cell in enumerate(header) if _heading(cell) in map(_heading, headings)]
        for flag, headings in wanted.items()
    }


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]", "", cell).casefold()
