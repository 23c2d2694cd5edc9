"""CSV, TSV, workbooks and DataFrames, as people save them, read into a Table."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from shadowcat.errors import InputError, Problems, listing, nearest
from shadowcat.files.table import NUMBER, Table, unguarded
from shadowcat.files.workbooks import read_sheets
from shadowcat.irt.attributes import column_key

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Table"

LARGEST_FILE = 500_000_000
MOST_CELLS = 100_000_000
ROW_NAMES = "row.names"
"""The header given to an unnamed first column, such as R writes."""
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_PREAMBLE = 30
"""How many rows may stand above the header."""
_LONGEST_CELL = 1_000_000
_UNSEEN = re.compile("[\u200b\u2060\ufeff]")

csv.field_size_limit(_LONGEST_CELL)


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
    path, sheet = (Path(book), sheet) if _is_workbook(Path(book)) else (Path(name), "")
    if _is_workbook(path):
        rows = _sheet_rows(path, sheet, expected)
        return _tidied(name, rows, _header(rows, expected)[1], ",")
    return parse_table(read_text(path), expected, name)


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _WORKBOOKS


def parse_table(text: str, expected: Collection[str], name: str) -> Table:
    """Read delimited text. The delimiter is the one that makes the best header."""
    text = _normal(text)
    start = text[:_LONGEST_CELL]
    previews = {mark: list(islice(_split(start, mark), _PREAMBLE)) for mark in ",;\t|"}
    delimiter = max(previews, key=lambda mark: _header(previews[mark], expected)[0])
    _check_cells(name, text.count(delimiter) + text.count("\n"))
    rows = _rows(text, delimiter, name)
    if re.search("'[-+=@]", text):
        rows = [[unguarded(cell) for cell in row] for row in rows]
    return _tidied(name, rows, _header(rows, expected)[1], delimiter)


def _rows(text: str, delimiter: str, name: str, strict: bool = False) -> list[list[str]]:
    reader, rows = _split(text, delimiter, strict), []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
    except csv.Error:
        raise InputError(
            "a quoted cell is not closed properly, or runs past a million characters",
            'close the quote, and write a quote inside a quoted cell twice ("")',
            name,
            len(rows) + 1,
        ) from None
    # A cell may span lines, but so does a stray quote, which would swallow the rows below it.
    spans_lines = reader.line_num > len(rows)
    return _rows(text, delimiter, name, strict=True) if spans_lines and not strict else rows


def _normal(text: str) -> str:
    """Without the differences that cannot be seen: split accents, and marks of no width."""
    return text if text.isascii() else unicodedata.normalize("NFC", _UNSEEN.sub("", text))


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
            data = file.read(LARGEST_FILE + 1) if path.stat().st_size <= LARGEST_FILE else None
    except FileNotFoundError:
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        near = nearest(path.name, beside)
        fix = f"write {near!r} if you meant that" if near else "check the path"
        raise InputError("there is no such file", fix, str(path)) from None
    except (OSError, ValueError) as error:
        raise InputError(f"it cannot be read ({error})", "check the path", str(path)) from None
    if data is None or len(data) > LARGEST_FILE:
        raise InputError(
            f"the file holds more than {LARGEST_FILE // 10**6} MB", "split it up", str(path)
        )
    return data


def _check_cells(name: str, count: int) -> None:
    if count > MOST_CELLS:
        raise InputError(f"the table has more than {MOST_CELLS:,} cells", "split it up", name)


def _split(text: str, delimiter: str, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _header(
    rows: Sequence[Sequence[str]], expected: Collection[str]
) -> tuple[tuple[int, bool, int], int]:
    """The likeliest header among the first rows: its score, and its position."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows[:_PREAMBLE]] or [[]]
    widest = max(map(len, filled))
    wordy = [len(cells) > 1 and not any(map(NUMBER.fullmatch, cells)) for cells in filled]
    for at, cells in enumerate(filled):
        known = sum(column_key(cell) in expected for cell in cells)
        wide = (len(cells) > 1 or widest == 1) and (known > 1 or 2 * len(cells) > widest)
        # Under a header of unknown names, the item called A is no column a.
        data = not wordy[at] and any(wordy[up] and len(filled[up]) == widest for up in range(at))
        if known and wide and (known > 1 or not data):
            return (known, wordy[at], len(cells)), at
    at = next(at for at, cells in enumerate(filled) if len(cells) >= min(widest, 3))
    return (0, wordy[at], len(filled[at])), at


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
    return _normal(str(value)).strip()


def _frame_rows(frame: pd.DataFrame, what: str) -> list[list[str]]:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"the {what} is a {type(frame).__name__}", "give a path or a DataFrame")
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError(f"the {what} DataFrame has several levels of columns", "give it one")
    if isinstance(frame.index, pd.MultiIndex):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.name or not pd.api.types.is_integer_dtype(frame.index):
        label = str(frame.index.name or ROW_NAMES)
        frame = frame if label in frame.columns else frame.rename_axis(label).reset_index()
    cells = frame.astype(object).where(frame.notna(), "NA").to_numpy().tolist()
    return [[_cell(value) for value in row] for row in [list(frame.columns), *cells]]


def _sheet_rows(path: Path, sheet: str, expected: Collection[str]) -> list[list[str]]:
    names, cells = read_sheets(_read_bytes(path), sheet, path, LARGEST_FILE)
    sheets = [[[_cell(value) for value in row] for row in rows] for rows in cells if rows]
    fitting = [rows for rows in sheets if _header(rows, expected)[0][0]] or sheets
    if len(fitting) > 1 or (sheet and not cells):
        cause = "several sheets could hold the table" if cells else f"it has no sheet {sheet!r}"
        raise InputError(
            f"{cause}; there are {listing(names, 20)}",
            f"name one after the file, as in {path.name}#{nearest(sheet, names) or names[0]}",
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
    _check_cells(name, len(numbered) * max(map(len, rows)))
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
