"""A pool from its tables of items, attributes and passages."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shadowcat.errors import MOST_ALIKE, InputError, Problems, listing, suggest
from shadowcat.files.items.identifiers import attribute_ids
from shadowcat.files.items.tables import ItemTables, id_attribute, with_settings
from shadowcat.files.pool_settings import PASSAGE_KEYS, PoolSettings
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import Attribute, column_key
from shadowcat.irt.pool import Passages, Pool

_FEW = 5
"""More ids than this that do not match are one mistake, and not so many misspellings."""


class PoolTables(NamedTuple):
    items: Sequence[Table]
    attributes: Table | None = None
    passages: Table | None = None
    standard_errors: Table | None = None


def build_pool(
    tables: PoolTables, settings: PoolSettings, problems: Problems, section: str | None = "pool"
) -> Pool:
    """The pool, as far as it can be read; whatever is wrong with it is added to `problems`.

    `section` is that of the model file which describes the item tables, if any does.
    """
    items = ItemTables(tables.items, tables.attributes, settings, section, problems)
    columns = items.attributes()
    joined = None
    if tables.attributes is not None:
        joined = _joined(tables.attributes, items, settings.partial, problems)
        columns |= joined.attributes()
    columns = with_settings(columns, settings) | _ids_and_indices("ID", "INDEX", items.ids)
    passages = _passages(_membership(items, joined, settings), tables.passages, settings, problems)
    for key, column in passages.attributes.items():
        seen = columns[f"STIMULUS.{key}"] = column.take(passages.of_item)
        if key == "STID" or key not in columns:
            columns[key] = seen
    bank = items.bank(tables.standard_errors)
    reading = items.reading(tables.standard_errors)
    return Pool(items.ids, bank, columns, passages, items.dimensions, settings.partial, reading)


def _ids_and_indices(id_key: str, index_key: str, ids: Sequence[str]) -> dict[str, Attribute]:
    """The ids and the row numbers, as attributes."""
    numbers = Attribute.of_numbers(index_key, np.arange(1.0, len(ids) + 1))
    return {id_key: id_attribute(id_key, ids), index_key: numbers}


def _joined(table: Table, items: ItemTables, partial: bool, problems: Problems) -> Table:
    """The table's rows in the pool's order."""
    table.refuse_twins()
    headers = [header for layout in items.layouts for header in layout.headers("id")]
    own = table.ids(attribute_ids(table, headers, items.ids), problems)
    known = {"", *items.ids, *items.left_out}
    present = set(own)
    lacking = [name for name in items.ids if name not in present]
    unknown = [at for at, name in enumerate(own) if name not in known]
    if len(lacking) > _FEW and len(unknown) > _FEW:
        raise InputError(
            f"its ids, such as {listing([own[at] for at in unknown], _FEW)}, are not the pool's,"
            f" such as {listing(lacking, _FEW)}",
            "write the ids as the item table has them, with any leading zeros",
            table.name,
        )
    if lacking:
        for at in unknown[:MOST_ALIKE]:
            fix = suggest(own[at], lacking)
            problems.add(f"the pool has no item {own[at]!r}", fix, table.name, table.lines[at])
    elif unknown and not partial:
        problems.add(
            f"the pool has no item {listing(repr(own[at]) for at in unknown)}",
            "add what is missing to the pool's own table; or, if this table describes a larger"
            " bank, set pool.partial = true",
            table.name,
            table.lines[unknown[0]],
        )
    return table.rows_for(own, items.ids, "give every item a row")


class _Membership(NamedTuple):
    """The id of each item's passage, with the file and row that give it."""

    names: list[str]
    places: list[tuple[str, int]]


def _passage_ids(table: Table, key: str | None, settings: PoolSettings) -> Sequence[str]:
    is_exact = "STID" in map(column_key, settings.exact)
    return table.text(key) if is_exact else table.names(key)


def _membership(items: ItemTables, joined: Table | None, settings: PoolSettings) -> _Membership:
    keys = settings.columns.passage_keys
    tables = [layout.table for layout in items.layouts]
    tables = [joined] if joined is not None and joined.find(*keys) else tables
    cells = [cell for t in tables for cell in _passage_ids(t, t.find(*keys), settings)]
    places = [(table.name, line) for table in tables for line in table.lines]
    if tables[0] is joined:
        return _Membership(cells, places)
    for layout in items.layouts if settings.passages else ():
        if key := layout.table.find(*keys):
            layout.roles["stimulus"] = [layout.table.header(key)]
    column = items.per_item(Attribute("", tuple(None if c in MISSING else c for c in cells)))
    if column.conflicts:
        cause = f"the repeats of {listing(column.conflicts)} belong to different passages"
        raise InputError(cause, "choose one row of each with pool.where", tables[0].name)
    names = [cell or "" for cell in column.cells]
    return _Membership(names, [places[at] for at in items.first_rows])


def _passage_attributes(table: Table, problems: Problems) -> dict[str, Attribute]:
    """Faulty sizes are left out, so that no rule complains of them again."""
    table.refuse_twins()
    known = len(problems.found)
    lower, upper = (table.numbers(key, problems) for key in ("LB", "UB"))
    fix = "give an LB that is no more than UB"
    table.complain(
        lower > upper, lambda at: f"LB is {lower[at]:g} and UB is {upper[at]:g}", fix, problems
    )
    faulty = ("LB", "UB") if len(problems.found) > known else ()
    return {key: column for key, column in table.attributes().items() if key not in faulty}


def _passages(
    membership: _Membership, table: Table | None, settings: PoolSettings, problems: Problems
) -> Passages:
    named = ids = tuple(name for name in dict.fromkeys(membership.names) if name not in MISSING)
    attributes = {}
    if table is not None:
        if not (ids or settings.where):
            raise InputError(
                "there is a table of stimuli, but no item belongs to one",
                "give the items a STID column that names their stimulus",
                membership.places[0][0],
            )
        stated = table.find(*map(column_key, settings.columns.stimulus))
        key = stated or table.require(*PASSAGE_KEYS, "ID")
        table.ids(key, problems)
        ids = tuple(_passage_ids(table, key, settings))
        if not ids:
            raise InputError("the table has no stimuli", "give each a row", table.name)
        attributes = with_settings(_passage_attributes(table, problems), settings)
    position = {name: at for at, name in enumerate(ids)}
    for name in [name for name in named if name not in position][:MOST_ALIKE]:
        cause = f"the table of stimuli has no {name!r}"
        fix = f"add it there, or {suggest(name, ids)}"
        problems.add(cause, fix, *membership.places[membership.names.index(name)])
    of_item = np.array([position.get(name, -1) for name in membership.names])
    attributes |= _ids_and_indices("STID", "STINDEX", ids) if ids else {}
    return Passages(ids, of_item, attributes, declared=table is not None)
