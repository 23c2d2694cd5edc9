"""Workbooks: their cells read, and tables written as sheets."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

from shadowcat.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from python_calamine import CalamineWorkbook

Rows = list[list[object]]

_WIDEST = 40
_DAMAGED = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, SyntaxError)
_FORMULA = re.compile(
    rb'<c r="(\w+)"([^>]*)><f(?: [^>]*)?(?:/>|>[^<]*</f>)(?:<v ?/>|<v>(0?)</v>)?</c>'
)
"""A formula whose result is missing, or 0."""
_FAR_RIGHT = re.compile(rb'<c r="[A-Z]{3}\d+"[^>/]*>')
_FAR_DOWN = re.compile(rb'<c r="[A-Z]+\d{6,}"[^>/]*>')


def to_workbook(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """An xlsx file in which text is always text: never a formula, a link or a number."""
    import xlsxwriter

    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        # With the format Text, a cell stays text when someone edits it.
        text = book.add_format({"num_format": "@"})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for column, (header, cells) in enumerate(table.items()):
                sheet.write_string(0, column, str(header), bold)
                texts = [str(header), *(cell for cell in cells if isinstance(cell, str))]
                sheet.set_column(column, column, min(max(7, *map(len, texts)) + 2, _WIDEST))
                for row, (cell, filled) in enumerate(zip(cells, cells.notna(), strict=True), 1):
                    if isinstance(cell, str):
                        sheet.write_string(row, column, cell, text)
                    elif filled:
                        sheet.write_number(row, column, cell)
    return data.getvalue()


class Sheet(NamedTuple):
    rows: Rows
    uncalculated: str | None
    """A cell whose formula has no saved result, and so reads as a blank or 0."""


def read_sheets(data: bytes, name: str, path: Path, largest: int) -> tuple[list[str], list[Sheet]]:
    """The names of the visible sheets, and the sheet called `name`, or without one all visible."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        uncalculated = {}
        if is_zipfile(io.BytesIO(data)):
            _check_size(archive := ZipFile(io.BytesIO(data)), path, largest)
            uncalculated = _uncalculated(archive)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [n for n in book.sheet_names if n.casefold() == name.casefold()] if name else shown
        merges = path.suffix.lower() != ".ods"
        sheets = [Sheet(_rows(book, each, merges), uncalculated.get(each)) for each in names]
    except InputError:
        raise
    except (CalamineError, *_DAMAGED) as error:
        raise InputError(
            f"it is not a readable workbook ({error})", "save it again as .xlsx", str(path)
        ) from None
    return shown or book.sheet_names, sheets


def _rows(book: CalamineWorkbook, name: str, merges: bool) -> Rows:
    """A cell merged over several rows, such as a passage's id, counts in each."""
    from python_calamine import CellError

    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows: Rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    for (top, column), (bottom, _) in (sheet.merged_cell_ranges or ()) if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row) and any(cell != "" for cell in row):
                row[column] = rows[top][column]
    return rows


def _check_size(book: ZipFile, path: Path, largest: int) -> None:
    """Refuse what would exhaust the memory."""
    if sum(part.file_size for part in book.infolist()) > largest:
        cause = f"unpacked, the workbook holds more than {largest // 10**6} MB"
        raise InputError(cause, "save the table as CSV", str(path))
    for sheet in (book.read(n) for n in book.namelist() if n.startswith("xl/worksheets/")):
        if _FAR_DOWN.search(sheet) and _FAR_RIGHT.search(sheet):
            cause = "a sheet has cells both past column ZZ and past row 100,000"
            raise InputError(cause, "delete stray cells, or save it as CSV", str(path))


def _uncalculated(book: ZipFile) -> dict[str, str]:
    """For each sheet that has one, the first cell whose formula no spreadsheet has worked out."""
    outline = "xl/workbook.xml"
    links = "xl/_rels/workbook.xml.rels"
    if not {outline, links} <= set(book.namelist()):
        return {}
    root = ElementTree.fromstring(book.read(outline))
    # XlsxWriter stores 0 for each result, and asks that all be worked out on opening.
    asks = any(c.get("fullCalcOnLoad") in ("1", "true") for c in root.findall("{*}calcPr"))
    targets = {e.get("Id"): e.get("Target", "") for e in ElementTree.fromstring(book.read(links))}
    found = {}
    for sheet in root.findall("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        part = "xl/" + targets.get(link, "").removeprefix("/xl/")
        for formula in _FORMULA.finditer(book.read(part) if part in book.namelist() else b""):
            if asks if formula[3] else b't="str"' not in formula[2]:
                found[sheet.get("name", "")] = formula[1].decode()
                break
    return found
