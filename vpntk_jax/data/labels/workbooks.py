"""The cells of a workbook's sheets, as text."""

import datetime
import io
import re
import zipfile
import zlib

import python_calamine as calamine

from vpntk_jax.data.labels.table_rows import require_size, too_large
from vpntk_jax.errors import InputError

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_MOST_UNPACKED = 2**29
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
# A program wrote the formula, and no spreadsheet has calculated it. Empty text has t="str".
_UNCALCULATED = re.compile(
    rb'(<c r="\w+")(?![^>]*t="str")[^>]*><f\b[^<]*(?:</f>|(?<=/>))(?:<v ?/>|<v></v>)?</c>'
)

Rows = dict[int, list[str]]


def sheets(name: str, content: bytes) -> dict[str, Rows]:
    """The filled rows of each visible sheet, by number. A merged cell fills all its rows."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(_prepared(name, content))
        found = {
            sheet.name: _rows(name, book.get_sheet_by_name(sheet.name))
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{name} is damaged, locked or not a workbook: {error}") from error
    return {title: rows for title, rows in found.items() if rows}


def _prepared(name: str, content: bytes) -> io.BytesIO:
    """calamine allocates a sheet's whole rectangle, and reads errors such as #N/A as empty cells,
    which would mean "absent"; so too formulas without a result. So the size is checked first, and
    both are marked as text."""
    if not content.startswith(b"PK"):
        return io.BytesIO(content)
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(copy, "w") as marked:
        if sum(member.file_size for member in book.infolist()) > _MOST_UNPACKED:
            raise too_large(name, f"{_MOST_UNPACKED >> 20} MiB unpacked")
        for member in dict.fromkeys(book.namelist()):
            part = book.read(member)
            if "worksheets/" in member:
                _require_small_sheet(name, part)
                part = re.sub(rb'(<(?:\w+:)?c\b[^>]*?\bt=)"e"', rb'\1"str"', part)
                part = _UNCALCULATED.sub(rb'\1 t="str"><v>#FORMULA!</v></c>', part)
            marked.writestr(member, part)
    copy.seek(0)
    return copy


def _require_small_sheet(name: str, xml: bytes) -> None:
    columns, rows = set(), 0
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        rows = max(rows, int(cell[2]))
    widths = (sum((c - 64) * 26**at for at, c in enumerate(own[::-1])) for own in columns)
    require_size(name, rows, max(widths, default=0))


def _rows(name: str, sheet: calamine.CalamineSheet) -> Rows:
    require_size(name, *(last + 1 for last in sheet.end or (0, 0)))
    cells = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return {number: row for number, row in enumerate(cells, start=1) if any(row)}


def _text(value: object) -> str:
    if isinstance(value, float):  # Past 15 digits the number is rounded, and must look so.
        return f"{value:.15G}"
    if isinstance(value, int) and not isinstance(value, bool):
        return _text(float(value))
    return (
        value.isoformat() if isinstance(value, datetime.date) else str(value).replace("\xa0", " ")
    )
