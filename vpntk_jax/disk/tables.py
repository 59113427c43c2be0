"""CSV files in which a user's text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence

from vpntk_jax.disk import storage

# What a spreadsheet would run as a formula. A plain signed number is left as it is.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def write_csv(
    path: storage.PathLike,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    sensitive: bool = False,
) -> None:
    with (
        storage.replacing(path, sensitive=sensitive) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def original_text(cell: str) -> str:
    """Undoes what `write_csv` did to a cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
