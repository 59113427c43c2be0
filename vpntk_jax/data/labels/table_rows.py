"""Lines a table's rows up with its header, and stops where a cell may be in the wrong column."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from vpntk_jax.data.labels.labelling import Column, heading_key
from vpntk_jax.disk.tables import original_text
from vpntk_jax.errors import InputError

MAX_ROWS, MAX_CELLS = 2_000_000, 50_000_000


def too_large(name: str, limit: str) -> InputError:
    return InputError(
        f"the label table {name} passes the limit of {limit}; keep only the rows and columns that "
        "are needed"
    )


def require_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise too_large(name, f"{MAX_ROWS:,} rows")
    if rows * columns > MAX_CELLS:
        raise too_large(name, f"{MAX_CELLS:,} cells")


def from_lines(
    name: str, lines: Sequence[str], start: int, separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """The rows below line `start`, each with the number of its first line."""
    rows, last = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True), start
    try:
        for row in rows:
            line, last = last + 1, start + rows.line_num
            if last > line:
                if last == len(lines) and "".join(lines[line - 1 :]).count('"') % 2:
                    raise _never_closed(name, line)
                _require_one_row(name, line, lines[line - 1 : last], separator, width)
            yield line, row
    except csv.Error as error:
        raise _never_closed(name, last + 1) from error


def aligned(
    name: str,
    unit: str,
    header: Sequence[str],
    rows: Iterable[tuple[int, list[str]]],
    wanted: Sequence[Column],
) -> dict[int, list[str]]:
    """The rows that hold data, each as long as `header`."""
    keys, kept = list(map(heading_key, header)), {}
    used = sorted({place for column in wanted for place in column.places(header)[:1]})
    headings = {keys[place] for place in used}
    for number, row in rows:
        cells = [sys.intern(original_text(cell.strip())) for cell in row]
        if not any(cells):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{unit} {number} of {name} has more cells than the header; put text that holds "
                "the separator in quotes"
            )
        if heading_key(cells[0]) in keys and headings <= set(own := list(map(heading_key, cells))):
            if all(own[place : place + 1] == [keys[place]] for place in used):
                continue  # Tables that were joined end to end.
            raise InputError(f"{unit} {number} of {name} is a second header, in another order")
        kept[number] = cells[: len(header)]
        require_size(name, len(kept), len(header))
    if all(len(column.places(header)) < 2 for column in wanted):  # Or that is the first fault.
        _require_no_shift(name, header, kept, used, wanted[0].places(header))
    for cells in kept.values():
        cells += [""] * (len(header) - len(cells))
    return kept


def _never_closed(name: str, line: int) -> InputError:
    return InputError(f"line {line} of {name} opens a quote that is never closed")


def _require_one_row(
    name: str, line: int, lines: Sequence[str], separator: str, width: int
) -> None:
    """A note may run over several lines, but those do not look like rows."""
    first, *others = (text.replace('"', "").strip().split(separator) for text in lines)
    for cells in others:
        if len(cells) >= min(len(first), width) > 1 and any(map(_are_alike, first, cells)):
            raise InputError(
                f"line {line} of {name} opens a quote that swallows the rows down to line "
                f"{line + len(others)}; remove it"
            )


def _require_no_shift(
    name: str,
    header: Sequence[str],
    rows: Mapping[int, list[str]],
    used: Sequence[int],
    files: Sequence[int],
) -> None:
    """A short row lacks either its last cells, or one before them, which shifts the rest.

    It passes if the last cell that is used is like those of its column and of no later one.
    """
    width, last = max(at for at, heading in enumerate(header, start=1) if heading), used[-1]
    short = {n: cells for n, cells in rows.items() if len(cells) < width}
    short = {n: cells for n, cells in short.items() if not (len(cells) == 1 and 0 in files)}
    if not short:
        return
    whole = [cells for cells in rows.values() if len(cells) >= width]
    own = set(map(_shape, {cells[last] for cells in whole}))
    later = set(map(_shape, {cell for cells in whole for cell in cells[last + 1 :]}))
    for number, cells in short.items():
        if len(cells) <= last or (shape := _shape(cells[last])) not in own or shape in later:
            raise InputError(
                f"line {number} of {name} has {len(cells)} cells and the header {width}, so its "
                "values may be in the wrong columns; keep a separator for each empty cell"
            )


def _are_alike(one: str, other: str) -> bool:
    """As two ids or two files' names are, and two pieces of a sentence are not."""
    numbered = _shape(one) == _shape(other) and "9" in _shape(one)
    suffix = re.search(r"\.\w{3,5}$", one.strip())
    coded = len(one) == len(other) and all(
        re.fullmatch(r"(?=.*\d)[\w-]{6,}", c) for c in (one, other)
    )
    return numbered or coded or bool(suffix and other.strip().endswith(suffix[0]))


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", cell.strip().casefold())
