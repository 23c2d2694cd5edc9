"""A model with only some of its items."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from shadowcat.arrays import Bools
from shadowcat.files.items.identifiers import attribute_ids
from shadowcat.files.items.standard_errors import aligned
from shadowcat.files.pool_settings import PARAMETERS, Columns
from shadowcat.files.table import Table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool
from shadowcat.irt.reading import TableReading
from shadowcat.model.resolved import ResolvedModel
from shadowcat.model.sources import Sources


def subpool(model: ResolvedModel, items: Bools, name: str) -> Sources:
    """The sources with these items and their passages, and without the plan of the rotation."""
    sources, pool = model.sources, model.blueprint.pool
    # Sympson-Hetter parameters belong to the pool that they were fitted on.
    given = {
        key: value
        for key, value in sources.resolved.items()
        if not key.startswith(("rotation.", "assembly.", "pool.columns."))
        and key not in ("exposure.parameters", "pool.where", "delivery.forms", "delivery.routing")
    }
    if sources.settings.assembly.part:  # which the blueprint may name
        given["assembly.part"] = sources.given["assembly.part"]
    rows = np.flatnonzero(items).tolist()
    ids = [pool.ids[at] for at in rows]
    given |= _item_tables(sources, pool, set(ids)) | _beside(sources, pool, ids)
    used = sorted(set(pool.passages.of_item[rows].tolist()) - {-1})
    if "pool.stimuli" in sources.tables:
        given["pool.stimuli"] = sources.tables["pool.stimuli"].take(used) if used else None
    passages = {pool.passages.ids[at] for at in used}
    given = _with_field_test(given, model, set(pool.passages.ids) - passages)
    rules = tuple(rule.within(set(ids), passages) for rule in sources.rules)
    given |= _as_read(sources, pool) | {"name": name, "pool.partial": True}
    return replace(Sources.of(given, sources.folder), rules=rules)


def _with_field_test(
    given: dict[str, Any], model: ResolvedModel, absent: set[str]
) -> dict[str, Any]:
    """Less the field-test items of `absent` passages, which would otherwise be taken for new."""
    if model.field_test_table is None:
        return given
    table, items = model.field_test_table
    homes = [*items.passages.ids, ""]
    of_item = zip(items.ids, items.passages.of_item.tolist(), strict=True)
    ids = {item for item, passage in of_item if homes[passage] not in absent}
    if len(ids) == len(items):
        return given
    if not ids:
        return {key: value for key, value in given.items() if not key.startswith("field_test.")}
    settings = model.settings.field_test
    count = min(settings.count, len(ids))
    table, _ = _rows_of(table, items.reading.tables[0], ids)
    changed = {"field_test.items": table, "field_test.count": count}
    if settings.positions:
        first, last = settings.positions
        changed["field_test.positions"] = [first, min(last, model.blueprint.lengths[0] + count)]
    return given | changed


def _rows_of(table: Table, read: TableReading, ids: set[str]) -> tuple[Table, list[str]]:
    """With the header of their ids. Items that the master knows by their row numbers keep those."""
    rows = {row: name for row, name in read.rows.items() if name in ids}
    table = table.take(list(rows))
    if "id" in read.roles:
        return table, read.roles["id"]
    header = "item id" if "ID" in table else "id"
    cells = [list(rows.values()), *table.columns]
    return replace(table, headers=[header, *table.headers], columns=cells), [header]


def _item_tables(sources: Sources, pool: Pool, ids: set[str]) -> dict[str, object]:
    """Their rows, and the roles of their columns, which fewer rows might not show as clearly."""
    tables = []
    columns = defaultdict[str, dict[str, None]](dict)
    for table, read in zip(sources.item_tables, pool.reading.tables, strict=True):
        if ids.isdisjoint(read.rows.values()):
            continue
        marks = [header for header in table.headers if column_key(header).startswith("COR")]
        used = {*read.errors, *marks, *(h for headers in read.roles.values() for h in headers)}
        roles = {**read.roles, "attributes": [h for h in table.headers if h not in used]}
        table, roles["id"] = _rows_of(table, read, ids)
        tables.append(table)
        for role in roles.keys() & Columns.model_fields:
            columns[role] |= dict.fromkeys(roles[role])
    holders = [*tables, sources.tables.get("pool.attributes") or ()]
    named = sources.settings.pool.columns.stimulus
    columns["stimulus"] = {h: None for h in named if any(column_key(h) in t for t in holders)}
    # A header such as d may have another role in each table. It is then left to be inferred again.
    counts = Counter(h for role, headers in columns.items() if role in PARAMETERS for h in headers)
    stated = {role: [h for h in columns[role] if counts[h] < 2] for role in Columns.model_fields}
    settings = {f"pool.columns.{role}": headers for role, headers in stated.items() if headers}
    return {"pool.items": tables if len(tables) > 1 else tables[0], **settings}


def _beside(sources: Sources, pool: Pool, ids: list[str]) -> dict[str, Table | None]:
    """The rows of these items in the tables of attributes and of standard errors."""
    reads = pool.reading.tables
    tables: dict[str, Table | None] = {}
    if (table := sources.attribute_table) is not None:
        key = attribute_ids(table, [h for read in reads for h in read.roles.get("id", ())], ids)
        tables["pool.attributes"] = table.rows_for(table.text(key), ids, "")
    if (table := sources.tables.get("pool.standard_errors")) is not None:
        wanted = set(ids)
        served = [
            read._replace(rows={row: name for row, name in read.rows.items() if name in wanted})
            for read in reads
            if not read.own_errors
        ]
        errors = aligned(table, served, sources.settings.pool.columns.id)
        tables["pool.standard_errors"] = errors if len(errors) else None
    return tables


def _as_read(sources: Sources, pool: Pool) -> dict[str, object]:
    """Settings for what was inferred from the whole pool, and might not be from a part of it."""
    tags = [column.name for column in pool.attributes.values() if column.has_tags]
    settings: dict[str, object] = {"pool.passages": sources.settings.pool.passages}
    settings |= {"pool.tags": list(dict.fromkeys(tags))} if tags else {}
    return settings | ({"pool.dimensions": pool.dimensions} if len(pool.dimensions) > 1 else {})
