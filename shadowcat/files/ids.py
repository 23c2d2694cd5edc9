"""Finding the column that names each row, in a table of items or of examinees."""

from collections.abc import Collection, Sequence

from shadowcat.arrays import is_whole
from shadowcat.files.names import ID_SPELLINGS, alphanumeric, is_row_names, words_of
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key

_CERTAIN = ID_SPELLINGS[:3]
_GENERAL = ("items", "name", "code", "label")
NAMING_WORDS = {"id", "uid", "identifier", "name", "code", "label", "entry"}
NAMING_WORDS |= {"no", "nr", "num", "number"}
_SOME, _MANY = 5, 30
"""Among so many rows, text (some) or whole numbers (many) rarely all differ by chance."""


def id_header(table: Table, stated: Sequence[str] = (), others: Collection[str] = ()) -> str | None:
    """The column of item ids, by its name. `others` are known to be something else."""
    if key := next((key for key in map(column_key, stated) if key in table), None):
        return table.header(key)
    barred = set(map(column_key, others))
    headers = {alphanumeric(h): h for h in reversed(table.headers) if column_key(h) not in barred}
    named = [headers[spelling] for spelling in ID_SPELLINGS if spelling in headers]
    named = [h for h in named if alphanumeric(h) not in _GENERAL or is_distinct(table.cells(h))]
    if (first := row_names(table)) and first in headers.values():
        certain = sum(alphanumeric(header) in _CERTAIN for header in named)
        named.insert(len(named) if counts_rows(table.cells(first)) else certain, first)
    return named[0] if named else None


def row_names(table: Table) -> str | None:
    """A first column that had no header of its own when R or pandas wrote it."""
    first = table.headers[0]
    if not is_row_names(first):
        return None
    numbers = table.attribute(column_key(first)).numbers
    fits = is_distinct(table.cells(first)) and (numbers is None or is_whole(numbers))
    return first if fits or alphanumeric(first) == "rownames" else None


def is_distinct(cells: Sequence[str]) -> bool:
    return len(set(cells) - MISSING) == len(cells)


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether the cells only count the rows."""
    return any(all(c == str(n) for n, c in enumerate(cells, start)) for start in (0, 1))


def likely_ids(table: Table, headers: Sequence[str], rows: Sequence[object] = ()) -> list[str]:
    """Those of `headers` that could name the rows, the likeliest first.

    An id may be repeated if its entries in `rows`, such as its parameters, are the same.
    """
    found = []
    for at, header in enumerate(headers):
        cells = table.cells(header)
        numbers = table.attribute(column_key(header)).numbers
        count = len(set(cells))
        consistent = bool(rows) and len(set(zip(cells, rows, strict=True))) == count
        is_key = count == len(cells) or (consistent and len(cells) / 8 < count < 2 * len(set(rows)))
        is_code = MISSING.isdisjoint(cells) and (numbers is None or is_whole(numbers))
        if not (is_key and is_code):
            continue
        named = not NAMING_WORDS.isdisjoint(words_of(header)) or alphanumeric(header).endswith("id")
        place = table.headers.index(header)
        leading = at == 0 and place <= (row_names(table) is not None)
        leading |= place == 1 and count >= _SOME and counts_rows(table.cells(table.headers[0]))
        # If the ids are the row numbers in another order, ignoring them silently mixes up answers.
        shuffled = numbers is not None and numbers.max(initial=0) <= count
        fewest = 2 if named or leading else _SOME if numbers is None or shuffled else _MANY
        if count >= fewest and not (counts_rows(cells) and cells[0] == "1"):
            found.append((not named, not leading, max(map(len, cells)), header))
    return [header for *_, header in sorted(found)]
