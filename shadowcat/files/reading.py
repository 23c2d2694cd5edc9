"""CSV, TSV, workbooks and DataFrames, as people save them, read into a Table."""

from __future__ import annotations

import csv
import io
import os
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from shadowcat.errors import InputError, Problems, nearest
from shadowcat.files.table import Table, unguarded
from shadowcat.irt.attributes import column_key

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Table"

LARGEST_FILE = 500_000_000
ROW_NAMES = "row.names"
"""The header given to an unnamed first column, such as R writes."""
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_PREAMBLE = 30
"""How many rows may stand above the header."""

csv.field_size_limit(1_000_000)


def read_table(source: Source, expected: Collection[str], what: str = "table") -> Table:
    """Read a table whose header probably holds one of the `expected` column keys.

    `book.xlsx#Sheet` names a sheet. `what` names a DataFrame in messages.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        return _tidied(f"the {what} DataFrame", _frame_rows(source, what), 0, ",")
    name = os.fspath(source)
    book, _, sheet = name.rpartition("#")
    path, sheet = (Path(book), sheet) if Path(book).suffix in _WORKBOOKS else (Path(name), "")
    if path.suffix.lower() in _WORKBOOKS:
        rows = _sheet_rows(path, sheet, expected)
        return _tidied(name, rows, _header(rows, expected)[1], ",")
    return parse_table(read_text(path), expected, name)


def parse_table(text: str, expected: Collection[str], name: str) -> Table:
    """Read delimited text. The delimiter is the one that makes the best header."""
    try:
        previews = {mark: list(islice(_split(text, mark), _PREAMBLE)) for mark in ",;\t|"}
        delimiter = max(previews, key=lambda mark: _header(previews[mark], expected)[0])
        reader = _split(text, delimiter)
        rows = [[cell.strip() for cell in row] for row in reader]
        if re.search("'[-+=@]", text):
            rows = [[unguarded(cell) for cell in row] for row in rows]
    except csv.Error as error:
        raise InputError(
            f"it is not a readable table ({error})", "look for a quote that is never closed", name
        ) from None
    return _tidied(name, rows, _header(rows, expected)[1], delimiter)


def read_text(path: Path) -> str:
    try:
        text = _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            "the file is not UTF-8 text",
            "save it as UTF-8 (in Excel: 'CSV UTF-8'), or as a workbook ending in .xlsx",
            str(path),
            error.object.count(b"\n", 0, error.start) + 1,
        ) from None
    if "\0" in text:
        raise InputError("the file is not UTF-8 text", "save it as UTF-8", str(path))
    return text


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            _check_size(path, path.stat().st_size)
            return file.read(LARGEST_FILE)
    except FileNotFoundError:
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        near = nearest(path.name, beside)
        fix = f"write {near!r} if you meant that" if near else "check the path"
        raise InputError("there is no such file", fix, str(path)) from None
    except (OSError, ValueError) as error:
        raise InputError(f"it cannot be read ({error})", "check the path", str(path)) from None


def _check_size(path: Path, size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError(
            f"the file holds more than {LARGEST_FILE // 10**6} MB", "split it up", str(path)
        )


def _split(text: str, delimiter: str) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _header(
    rows: Sequence[Sequence[str]], expected: Collection[str]
) -> tuple[tuple[int, int], int]:
    """The likeliest header among the first rows: its score, and its position."""
    filled = [[cell for cell in row if cell.strip()] for row in rows[:_PREAMBLE]]
    widest = max(map(len, filled), default=0)
    for at, cells in enumerate(filled):
        known = sum(column_key(cell) in expected for cell in cells)
        if known and (len(cells) > 1 or widest == 1) and (known > 1 or 2 * len(cells) > widest):
            return (known, len(cells)), at
    at = next((at for at, cells in enumerate(filled) if len(cells) >= min(widest, 3)), 0)
    return (0, len(filled[at]) if filled else 0), at


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
    return str(value).strip()


def _frame_rows(frame: pd.DataFrame, what: str) -> list[list[str]]:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"the {what} is a {type(frame).__name__}", "give a path or a DataFrame")
    if frame.index.name or not pd.api.types.is_integer_dtype(frame.index):
        label = str(frame.index.name or ROW_NAMES)
        frame = frame if label in frame.columns else frame.rename_axis(label).reset_index()
    cells = frame.astype(object).where(frame.notna(), "NA").to_numpy().tolist()
    return [[_cell(value) for value in row] for row in [list(frame.columns), *cells]]


def _sheet_rows(path: Path, sheet: str, expected: Collection[str]) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    data = io.BytesIO(_read_bytes(path))
    try:
        if zipfile.is_zipfile(data):
            _check_size(path, sum(part.file_size for part in zipfile.ZipFile(data).infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data.getvalue()))
        names = [name for name in book.sheet_names if sheet.casefold() in ("", name.casefold())]
        cells = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"it is not a readable workbook ({error})", "save it again as .xlsx", str(path)
        ) from None
    sheets = [[[_cell(value) for value in row] for row in rows] for rows in cells.values() if rows]
    fitting = [rows for rows in sheets if _header(rows, expected)[0][0]] or sheets
    if len(fitting) != 1 and (sheet or fitting):
        raise InputError(
            f"which sheet holds the table is unclear; there are {', '.join(book.sheet_names)}",
            f"name one after the file, as in {path.name}#{book.sheet_names[0]}",
            str(path),
        )
    return fitting[0] if fitting else []


def _tidied(name: str, rows: list[list[str]], start: int, delimiter: str) -> Table:
    """The table under the header in row `start`, less empty rows, empty columns and repeats."""
    headers = rows[start] if rows else []
    numbered = [
        (line, row)
        for line, row in enumerate(rows[start + 1 :], start + 2)
        if any(row) and row != headers and set(row) != {"NA"}
    ]
    if not any(headers):
        raise InputError("the table is empty", "give it a header and rows", name)
    if _lacks_first_header(headers, [row for _, row in numbered]):
        headers = ["", *headers]
    columns = list(zip_longest(*(row for _, row in numbered), fillvalue=""))
    lines, problems, kept = [line for line, _ in numbered], Problems(), []
    for at, (header, cells) in enumerate(zip_longest(headers, columns, fillvalue=None)):
        cells = cells or ("",) * len(lines)
        if header or (at == 0 and any(cells)):
            kept.append((header or ROW_NAMES, cells))
        elif any(cells):
            first = next(at for at, cell in enumerate(cells) if cell)
            problems.add(
                f"the cell {cells[first][:40]!r} stands in column {at + 1}, which has no header",
                f"name the column, or put double quotes around a cell that holds {delimiter!r}",
                name,
                lines[first],
            )
    for header, count in Counter(header for header, _ in kept).items():
        if count > 1:
            problems.add(f"{count} columns are called {header}", "rename one", name, start + 1)
    problems.raise_any()
    return Table(name, [header for header, _ in kept], [c for _, c in kept], lines, delimiter)


def _lacks_first_header(headers: list[str], rows: list[list[str]]) -> bool:
    """R's write.table numbers the rows in a column that the header does not mention."""
    numbered = (len(row) == len(headers) + 1 and row[0] == str(n) for n, row in enumerate(rows, 1))
    return all(numbered) and any(row[-1] for row in rows)
