"""The column that names each row. Rows are numbered only where no column could be that one."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from shadowcat.files.doubts import Doubts, choices_of
from shadowcat.files.layout import PARAMETERS, Layout, is_whole
from shadowcat.files.names import ID_SPELLINGS, is_row_names, squeezed, words_of
from shadowcat.files.pool_settings import ID_KEYS, PASSAGE_KEYS
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key

_CERTAIN = ID_SPELLINGS[:3]
_GENERAL = ("items", "name", "code", "label")
_NAMING = {"id", "name", "code", "label", "no", "nr", "num", "number", "entry", "identifier", "uid"}
_SOME, _MANY = 5, 30
"""Among so many rows, text and whole numbers are rarely all different by chance."""


def id_header(table: Table, stated: Sequence[str] = (), others: Collection[str] = ()) -> str | None:
    """The column of item ids, by its name. `others` are known to be something else."""
    if key := next((key for key in map(column_key, stated) if key in table), None):
        return table.header(key)
    barred = set(map(column_key, others))
    headers = {squeezed(h): h for h in reversed(table.headers) if column_key(h) not in barred}
    named = [headers[spelling] for spelling in ID_SPELLINGS if spelling in headers]
    named = [h for h in named if squeezed(h) not in _GENERAL or _is_distinct(_cells(table, h))]
    first = row_names(table)
    if first in headers.values() and first is not None:
        certain = sum(squeezed(header) in _CERTAIN for header in named)
        named.insert(len(named) if _counts(_cells(table, first)) else certain, first)
    return named[0] if named else None


def attribute_ids(table: Table, pool_headers: Sequence[str], ids: Sequence[str]) -> str:
    """The key of the ids in a table of attributes: a usual name, or that of the item table's."""
    headers = filter(None, [*pool_headers, id_header(table), row_names(table)])
    keys = [
        key for key in [table.find(*ID_KEYS), *map(column_key, headers)] if key and key in table
    ]
    fitting = (key for key in keys if not set(ids).isdisjoint(table.text(key)))
    return next(fitting, keys[0]) if keys else table.require("ID")


def row_names(table: Table) -> str | None:
    """A first column that had no header of its own when R or pandas wrote it."""
    first = table.headers[0]
    if not is_row_names(first):
        return None
    cells, numbers = _cells(table, first), table.attribute(column_key(first)).numbers
    fits = _is_distinct(cells) and (numbers is None or is_whole(numbers))
    return first if fits or squeezed(first) == "rownames" else None


def _cells(table: Table, header: str) -> Sequence[str]:
    return table.text(column_key(header))


def _is_distinct(cells: Sequence[str]) -> bool:
    return len(set(cells) - MISSING) == len(cells)


def _counts(cells: Sequence[str]) -> bool:
    """Whether the cells only count the rows."""
    return any(all(c == str(n) for n, c in enumerate(cells, start)) for start in (0, 1))


def likely_ids(table: Table, headers: Sequence[str], rows: Sequence[object] = ()) -> list[str]:
    """Those of `headers` that could name the rows, the likeliest first.

    An id may be repeated where what `rows` holds for it is the same.
    """
    found = []
    for at, header in enumerate(headers):
        cells, numbers = _cells(table, header), table.attribute(column_key(header)).numbers
        count = len(set(cells))
        repeats = bool(rows) and len(set(zip(cells, rows, strict=True))) == count < 2 * len(
            set(rows)
        )
        is_key = count == len(cells) or (repeats and 8 * count > len(cells))
        if (
            not is_key
            or not MISSING.isdisjoint(cells)
            or not (numbers is None or is_whole(numbers))
        ):
            continue
        named = not _NAMING.isdisjoint(words_of(header)) or squeezed(header).endswith("id")
        place = table.headers.index(header)
        leading = at == 0 and place <= (row_names(table) is not None)
        leading |= place == 1 and count >= _SOME and _counts(_cells(table, table.headers[0]))
        # Answers under such ids would be taken for those of other rows, with no sign of it.
        shuffled = numbers is not None and numbers.max(initial=0) <= count
        enough = count >= (
            2 if named or leading else _SOME if numbers is None or shuffled else _MANY
        )
        if enough and not (_counts(cells) and cells[0] == "1"):
            found.append((not named, not leading, max(map(len, cells)), header))
    return [header for *_, header in sorted(found)]


def _is_codes(table: Table, header: str) -> bool:
    """Whether a leading column holds codes, by which no answer can reach the wrong item."""
    if header != table.headers[0] and not is_row_names(header):
        return False
    cells = _cells(table, header)
    return len(set(cells)) > 2 and not any(" " in c or table.number(c) is not None for c in cells)


def settle_ids(layout: Layout, doubts: Doubts) -> None:
    """Ask before numbering items that a column may name, unless the first is plainly of ids."""
    table, own = layout.table, layout.headers("id")
    if "id" in layout.stated or (own and not (is_row_names(own[0]) and _counts(layout.text("id")))):
        return
    columns = [_cells(table, header) for header in layout.headers(*PARAMETERS)]
    passage = table.find(*PASSAGE_KEYS)
    others = [header for header in layout.free if column_key(header) != passage]
    likely = likely_ids(table, others, list(zip(*columns, strict=True)))
    # TestDesign's tables, and those without parameters, begin with their ids.
    first = table.headers[0]
    leads = (layout.has("parameters") or not columns) and not own and first in layout.free
    if leads and (not likely or _is_distinct(_cells(table, first))):
        layout.roles["id"] = [first]
        return
    if own:  # the file numbers its own rows, so only a column that leads or says so is in doubt
        likely = [h for h in likely if h == table.headers[1] or _NAMING & set(words_of(h))]
    elif likely and _is_codes(table, likely[0]):
        layout.roles["id"] = likely[:1]
        return
    if likely:
        choices = [choices_of([header], {"id": ""})[0] for header in likely[:3]]
        choices += choices_of(likely, {"attributes": "to number the items by their rows"})
        doubts.column(table.name, f"no column is called id, and {likely[0]} may be it", *choices)
