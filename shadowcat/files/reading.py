"""CSV, TSV, workbooks and DataFrames, as people save them, read into a Table."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import charset_normalizer

from shadowcat.errors import InputError, Problems, listing, nearest
from shadowcat.files.names import ItemHeaders
from shadowcat.files.programs import program_table
from shadowcat.files.table import MISSING, NUMBER, Table, unescaped
from shadowcat.files.workbook import read_sheets
from shadowcat.irt.attributes import column_key

if TYPE_CHECKING:
    from _csv import Reader

    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Table"
Rows: TypeAlias = list[tuple[str, ...]]
Load: TypeAlias = Callable[[Path], bytes]

LARGEST_FILE = 500_000_000
MOST_CELLS = 100_000_000
ROW_NAMES = "row.names"
"""The header given to an unnamed first column, such as R writes."""
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PREAMBLE = 30
"""How many rows may stand above the header."""
_LONGEST_CELL = 1_000_000
_FENCE = ("```",)
"""The last row of a table that was copied from a README."""
_UNSEEN = re.compile("[\u200b\u2060\ufeff]")

csv.field_size_limit(_LONGEST_CELL)


class PathError(InputError):
    """A file cannot be opened, and no file beside it has a name that is nearly the same."""


def read_table(
    source: Source,
    expected: Container[str],
    what: str = "table",
    implied: Sequence[str] = (),
    unused: Container[str] = (),
    load: Load | None = None,
) -> Table:
    """Read a table whose header probably holds one of the `expected` column keys.

    `book.xlsx#Sheet` names a sheet. `what` names the table in messages. A file of bare scores, or
    one headed V1, V2, ..., has the `implied` header, if that is as wide. To save memory, the
    `unused` columns may be left blank. `load` gives a file's bytes in place of the disk.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        return _tidied(f"the {what} DataFrame", _frame_rows(source, what, unused), 0, ",")
    name = os.fspath(source)
    book, _, sheet = name.rpartition("#")
    if _is_workbook(book):
        rows = _sheet_rows(Path(book), sheet, expected, what, load)
    elif _is_workbook(name):
        rows = _sheet_rows(Path(name), "", expected, what, load)
    else:
        return parse_table(read_text(Path(name), load), expected, name, implied, unused)
    return _tidied(name, rows, _header(rows, expected).row, ",", implied)


def _is_workbook(name: str) -> bool:
    return Path(name).suffix.lower() in _WORKBOOKS


def parse_table(
    text: str,
    expected: Container[str],
    name: str,
    implied: Sequence[str] = (),
    unused: Container[str] = (),
) -> Table:
    """Read delimited text. The delimiter is the one that makes the best header."""
    if "\0" in text:
        raise InputError("the table holds null characters", "save it as UTF-8 text", name)
    text = _normal(text)
    if isinstance(expected, ItemHeaders) and (own := program_table(text, name)) is not None:
        return own
    start = text[:_LONGEST_CELL]
    previews = {mark: list(islice(_split(start, mark), _PREAMBLE)) for mark in ",;\t|"}
    delimiter = max(previews, key=lambda mark: _header(previews[mark], expected).rank)
    _check_cells(name, text.count(delimiter) + text.count("\n"))
    header = (previews[delimiter] or [[]])[_header(previews[delimiter], expected).row]
    rows = _rows(text, delimiter, name, header, unused)
    return _tidied(name, rows, _header(rows, expected).row, delimiter, implied)


def _rows(
    text: str,
    delimiter: str,
    name: str,
    header: list[str],
    unused: Container[str],
    strict: bool = False,
) -> Rows:
    reader = _split(text, delimiter, strict)
    blanked = [at for at, cell in enumerate(header) if column_key(cell) in unused]
    rows = []
    # Ids repeat, and one copy of each saves most of a long table's memory.
    tidy = cache(lambda cell: unescaped(cell.strip()))
    try:
        for row in reader:
            if blanked and len(row) == len(header) and row != header:
                for at in blanked:
                    row[at] = ""
            rows.append(tuple(map(tidy, row)))
    except csv.Error:
        raise InputError(
            "a quoted cell is not closed properly, or runs past a million characters",
            'close the quote, and write a quote inside a quoted cell twice ("")',
            name,
            len(rows) + 1,
        ) from None
    # A cell may span lines, but so does a stray quote, which would swallow the rows below it.
    if reader.line_num > len(rows) and not strict:
        return _rows(text, delimiter, name, header, unused, strict=True)
    return rows


def _normal(text: str) -> str:
    """Without the differences that cannot be seen: split accents, and marks of no width."""
    return text if text.isascii() else unicodedata.normalize("NFC", _UNSEEN.sub("", text))


def read_text(path: Path, load: Load | None = None) -> str:
    data = (load or _read_bytes)(path)
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    )
    # UTF-8 comes first: given a minus sign or ≥, the library may rank Windows-1252 above it.
    text = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if text is None:
        fix = "save it as UTF-8"
        if path.suffix != ".toml":
            fix += " (in Excel: 'CSV UTF-8'), or as a workbook ending in .xlsx"
        raise InputError("the file is not text in UTF-8, UTF-16 or Windows-1252", fix, str(path))
    return str(text)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1) if path.stat().st_size <= LARGEST_FILE else None
    except FileNotFoundError:
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        if near := nearest(path.name, beside):
            fix = f"write {near!r} if you meant that"
            raise InputError("there is no such file", fix, str(path)) from None
        raise PathError("there is no such file", "check the path", str(path)) from None
    except (OSError, ValueError) as error:
        raise PathError(f"it cannot be read ({error})", "check the path", str(path)) from None
    if data is None or len(data) > LARGEST_FILE:
        cause = f"the file holds more than {LARGEST_FILE // 10**6} MB"
        raise InputError(cause, "split it up", str(path))
    return data


def _check_cells(name: str, count: int) -> None:
    if count > MOST_CELLS:
        raise InputError(f"the table has more than {MOST_CELLS:,} cells", "split it up", name)


def _split(text: str, delimiter: str, strict: bool = False) -> Reader:
    # A StringIO would take four bytes for each character.
    data = io.BytesIO(text.encode(errors="surrogatepass"))
    lines = io.TextIOWrapper(data, "utf-8", "surrogatepass", newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


class _Header(NamedTuple):
    known: int
    """How many of its cells are expected names."""
    is_text: bool
    """Whether it has several cells, and no number among them."""
    width: int
    row: int

    @property
    def rank(self) -> tuple[int, bool, int]:
        return self.known, self.is_text, self.width


def _header(rows: Sequence[Sequence[str]], expected: Container[str]) -> _Header:
    """The likeliest header among the first rows."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows[:_PREAMBLE]] or [[]]
    widest = max(map(len, filled))
    if rows and _is_r_default(rows[0]):
        return _Header(len(filled[0]), True, len(filled[0]), row=0)
    is_text = [len(cells) > 1 and not any(map(NUMBER.fullmatch, cells)) for cells in filled]
    for at, cells in enumerate(filled):
        known = [cell for cell in cells if column_key(cell) in expected]
        wide = (len(cells) > 1 or widest == 1) and (len(known) > 1 or 2 * len(cells) > widest)
        headed = any(is_text[up] and len(filled[up]) == widest for up in range(at))
        if known and wide and not (headed and _is_data(cells, known, filled[at + 1 :])):
            return _Header(len(known), is_text[at], len(cells), at)
    at = next(at for at, cells in enumerate(filled) if len(cells) >= min(widest, 3))
    return _Header(0, is_text[at], len(filled[at]), at)


def _is_data(cells: list[str], known: list[str], below: list[list[str]]) -> bool:
    """Whether a row holds `known` names only as data, such as the items called A and B."""
    if numbers := set(filter(NUMBER.fullmatch, cells)):
        return len(known) < 2 or not numbers.issubset(known)
    following = next(filter(None, below), [])
    return max(map(len, known)) == 1 and not any(map(NUMBER.fullmatch, following))


def _is_r_default(row: Sequence[str]) -> bool:
    """Whether a header is what R writes for a vector, or for a matrix without column names."""
    names = [cell for cell in row if cell]
    numbered = len(names) > 1 and all(name == f"V{at}" for at, name in enumerate(names, 1))
    return numbered or list(row) == ["", "x"]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
    return _normal(str(value)).strip()


def _frame_rows(frame: pd.DataFrame, what: str, unused: Container[str]) -> Rows:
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
    columns = [
        [""] * len(frame) if column_key(str(name)) in unused else _column_cells(column)
        for name, column in frame.items()
    ]
    return [tuple(map(_cell, frame.columns)), *zip(*columns, strict=True)]


def _column_cells(column: pd.Series[Any]) -> list[str]:
    if column.dtype.kind not in "iuf":
        return list(map(_cell, column.astype(object).where(column.notna(), "NA").tolist()))
    # Each number is written once, since a column of scores has only a few. A blank's code is −1.
    codes, numbers = column.factorize()
    cells = [*map(_cell, numbers.tolist()), "NA"]
    return [cells[code] for code in codes.tolist()]


def _sheet_rows(
    path: Path, sheet: str, expected: Container[str], what: str, load: Load | None
) -> Rows:
    names, found = read_sheets((load or _read_bytes)(path), sheet, path, LARGEST_FILE)
    sheets = [(each, [tuple(map(_cell, r)) for r in each.rows]) for each in found if each.rows]
    known = [_header(rows, expected).known for _, rows in sheets]
    # Beside a sheet with several expected columns, one that has only an id is not a candidate.
    least = 2 if max(known, default=0) > 2 else 1
    fitting = [each for each, count in zip(sheets, known, strict=True) if count >= least] or sheets
    if len(fitting) > 1 or (sheet and not found):
        cause = f"several sheets could hold the {what}" if found else f"it has no sheet {sheet!r}"
        likely = nearest(sheet or what, names, cutoff=0.4) or names[0]
        raise InputError(
            f"{cause}; there are {listing(names, 20)}",
            f"name one after the file, as in {path.name}#{likely}",
            str(path),
        )
    if fitting and (cell := fitting[0][0].uncalculated):
        raise InputError(
            f"the formula in cell {cell} has no saved result",
            "open the workbook in a spreadsheet program, recalculate it, and save it",
            str(path),
        )
    return fitting[0][1] if fitting else []


def _tidied(
    name: str, rows: Rows, start: int, delimiter: str, implied: Sequence[str] = ()
) -> Table:
    """The table under the header in row `start`, without what is empty or repeats the header."""
    headers = rows[start] if rows else ()
    if not any(headers):
        raise InputError("the table is empty", "give it a header and rows", name)
    if _is_scores(headers):
        if start or len(headers) != len(implied):
            fix = "add a first row that names each column; in responses, by its item's id"
            raise InputError("the table has no header", fix, name)
        headers = tuple(implied)
        start = -1
    elif _is_r_default(headers) and sum(map(bool, headers)) == len(implied) and "V1" not in implied:
        headers = (*headers[: -len(implied)], *implied)
    lines = [
        line
        for line, row in enumerate(rows[start + 1 :], start + 2)
        if any(row) and row not in (headers, _FENCE) and row.count("NA") < len(row)
    ]
    gaps = _gaps(rows, start, lines, len(headers))
    rows = [rows[line - 1] for line in lines]
    if _lacks_first_header(headers, rows):
        headers = ("", *headers)
    width = max(len(headers), max(map(len, rows), default=0))
    _check_cells(name, len(rows) * width)
    rows = [row + ("",) * (width - len(row)) for row in rows]
    columns = [tuple(map(itemgetter(at), rows)) for at in range(width)]
    return _named(Table(name, headers, columns, lines, delimiter, gaps), start + 1)


def _gaps(rows: Rows, start: int, kept: list[int], width: int) -> dict[int, bool]:
    """The lines that have all their cells and nothing in them, each with whether none is NA."""
    if len(kept) == len(rows) - start - 1:
        return {}
    others = sorted(set(range(start + 2, len(rows) + 1)).difference(kept))
    whole = [(line, row) for line in others if len(row := rows[line - 1]) >= width]
    return {line: "NA" not in row for line, row in whole if {"", "NA"}.issuperset(row)}


def _named(table: Table, header_line: int) -> Table:
    """Without the empty columns. Every other one needs a name of its own, except row names."""
    problems = Problems()
    headers, columns = [], []
    for at, (header, column) in enumerate(zip_longest(table.headers, table.columns)):
        if header or (at == 0 and any(column)):
            headers.append(header or ROW_NAMES)
            columns.append(column)
        elif stray := next(filter(None, column), ""):
            problems.add(
                f"the cell {stray[:40]!r} stands in column {at + 1}, which has no header",
                f"name the column, or put double quotes around a cell with {table.delimiter!r}",
                table.name,
                table.lines[column.index(stray)],
            )
    for header, count in Counter(headers).items():
        if count > 1:
            cause = f"{count} columns are called {header}"
            problems.add(cause, "rename one", table.name, header_line)
    problems.raise_any()
    return replace(table, headers=headers, columns=columns)


def _is_scores(row: Sequence[str]) -> bool:
    """Whether a first row holds scores. A header may be 1, 2, 3, but it repeats no number."""
    cells = [cell for cell in row if cell]
    return len(set(cells)) < len(cells) and all(c.isdigit() or c in MISSING for c in cells)


def _lacks_first_header(headers: Sequence[str], rows: Rows) -> bool:
    """R's write.table numbers the rows in a column that the header does not mention."""
    numbered = (len(row) == len(headers) + 1 and row[0] == str(n) for n, row in enumerate(rows, 1))
    return all(numbered) and any(row[-1] for row in rows)
