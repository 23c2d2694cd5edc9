"""Which column holds the items' ids. They are numbered only if no column could."""

from collections.abc import Sequence

from shadowcat.files import ids
from shadowcat.files.items.ambiguities import Offer
from shadowcat.files.items.layout import Layout
from shadowcat.files.names import is_row_names, words_of
from shadowcat.files.pool_settings import ID_KEYS, PARAMETERS, PASSAGE_KEYS
from shadowcat.files.table import Table
from shadowcat.irt.attributes import column_key


def attribute_ids(table: Table, pool_headers: Sequence[str], items: Sequence[str]) -> str:
    """The key of the ids in a table of attributes: a usual name, or that of the item table's."""
    headers = filter(None, [*pool_headers, ids.id_header(table), ids.row_names(table)])
    keys = [k for k in [table.find(*ID_KEYS), *map(column_key, headers)] if k and k in table]
    fitting = (key for key in keys if not set(items).isdisjoint(table.text(key)))
    return next(fitting, keys[0]) if keys else table.require("ID")


def _is_codes(table: Table, header: str) -> bool:
    """Whether a leading column holds codes such as Q17, which cannot be taken for row numbers."""
    if header != table.headers[0] and not is_row_names(header):
        return False
    cells = table.cells(header)
    return len(set(cells)) > 2 and not any(" " in c or table.number(c) is not None for c in cells)


def resolve_ids(layout: Layout) -> None:
    """Before items are numbered, ask about any column that may hold their ids."""
    table = layout.table
    own = layout.headers("id")
    is_row_number = own and is_row_names(own[0]) and ids.counts_rows(layout.text("id"))
    if "id" in layout.stated or (own and not is_row_number):
        return
    columns = [table.cells(header) for header in layout.headers(*PARAMETERS)]
    passage = table.find(*PASSAGE_KEYS)
    others = [header for header in layout.unassigned if column_key(header) != passage]
    likely = ids.likely_ids(table, others, list(zip(*columns, strict=True)))
    # TestDesign's tables, and those without parameters, begin with their ids.
    first = table.headers[0]
    leads = (layout.has("parameters") or not columns) and not own and first in layout.unassigned
    if leads and (not likely or ids.is_distinct(table.cells(first))):
        layout.roles["id"] = [first]
        return
    if own:  # the file numbers its own rows, so only a column that leads or says so is in doubt
        likely = [h for h in likely if h == table.headers[1] or ids.NAMING_WORDS & set(words_of(h))]
    elif likely and _is_codes(table, likely[0]):
        layout.roles["id"] = likely[:1]
        return
    if likely:
        offers = [Offer("id", [header]) for header in likely[:3]]
        offers.append(Offer("attributes", likely, "to number the items by their rows"))
        layout.offer(f"no column is called id, and {likely[0]} may be it", *offers)
