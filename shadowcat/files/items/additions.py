"""Item tables that were added to a pool's first one, as those of `shadowcat calibrate` are.

They may give an item new parameters, and bring the standard errors and attributes of their items
where the first table keeps those in tables of their own.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shadowcat.arrays import Bools
from shadowcat.booleans import ON_OR_OFF
from shadowcat.files.ids import id_header
from shadowcat.files.items.identifiers import attribute_ids
from shadowcat.files.pool_settings import RECALIBRATED, PoolSettings
from shadowcat.files.table import Table
from shadowcat.irt.attributes import column_key


def recalibrated_rows(tables: Sequence[Table]) -> Bools:
    """The rows, through all the tables, whose parameters replace their item's other ones."""
    cells = [cell for table in tables for cell in table.text(RECALIBRATED)]
    return np.array([bool(cell and ON_OR_OFF.get(cell.lower())) for cell in cells], bool)


def with_recalibrations(kept: Bools, names: Sequence[str], tables: Sequence[Table]) -> Bools:
    """An item's new parameters go with it, though their row lacks what `pool.where` asks for."""
    recalibrated = recalibrated_rows(tables)
    ids = np.array(names)
    follows = recalibrated & np.isin(ids, ids[~recalibrated])
    return np.where(follows, np.isin(ids, ids[kept & ~recalibrated]), kept)


def with_added_items(attributes: Table, tables: Sequence[Table], settings: PoolSettings) -> Table:
    """The table of attributes, with rows for the items of later tables that have its columns."""
    if len(tables) < 2:
        return attributes
    headers = [id_header(table, settings.columns.id) for table in tables]
    first_ids = tables[0].cells(headers[0]) if headers[0] else ()
    id_key = attribute_ids(attributes, list(filter(None, headers)), first_ids)
    keys = list(map(column_key, attributes.headers))
    for table, header in zip(tables[1:], headers[1:], strict=True):
        own = {key: _same_column(table, key, settings) for key in keys if key != id_key}
        if header and any(own.values()):
            present = set(attributes.text(id_key))
            rows = {name: at for at, name in enumerate(table.cells(header)) if name not in present}
            added = table.take(list(rows.values()))
            cells = [added.cells_for(own[key], attributes) if key in own else rows for key in keys]
            columns = [[*old, *new] for old, new in zip(attributes.columns, cells, strict=True)]
            last = max(attributes.lines, default=1)
            lines = [*attributes.lines, *range(last + 1, last + 1 + len(rows))]
            attributes = replace(attributes, columns=columns, lines=lines)
    return attributes


def _same_column(table: Table, key: str, settings: PoolSettings) -> str | None:
    """The table's column for an attribute. That of the passages may have any of its names."""
    passages = settings.columns.passage_keys
    return table.find(key, *(passages if key in passages else ()))
