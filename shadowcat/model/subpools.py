"""A model with only some of its items."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from shadowcat.arrays import Bools
from shadowcat.blueprint.rules import Linear, Order, Rule
from shadowcat.errors import Problems
from shadowcat.files.items import ID_KEYS
from shadowcat.files.reading import ROW_NAMES
from shadowcat.files.table import Table
from shadowcat.irt.pool import Pool
from shadowcat.model.sources import Sources

_ROW_NUMBER = re.compile(r"""(?<![\w."'])(STIMULUS\.)?(ST)?INDEX(?![\w."'])""", re.IGNORECASE)


def check_rules(rules: tuple[Rule, ...]) -> None:
    """Refuse rules that would mean something else in a part of the pool."""
    problems = Problems()
    for rule in rules:
        text = f"{getattr(rule, 'where', '')} {getattr(rule, 'attribute', '')}"
        if not isinstance(rule, Order) and _ROW_NUMBER.search(text):
            problems.add(
                "the rule picks by row number, and each pool will number its rows anew",
                "name the items or stimuli by their ids",
                rule.file or f"rule {rule.name}".strip(),
                rule.row,
            )
    problems.raise_any()


def subpool(sources: Sources, pool: Pool, items: Bools, name: str) -> Sources:
    """The sources with these items and their stimuli, and without the plan of the rotation."""
    # Sympson-Hetter parameters belong to the pool that they were fitted on.
    given = {
        key: value
        for key, value in {**sources.given, **sources.tables}.items()
        if not key.startswith(("rotation.", "assembly.")) and key != "exposure.parameters"
    }
    rows = np.flatnonzero(items).tolist()
    ids, tables = {pool.ids[at] for at in rows}, sources.tables
    for key in ("pool.items", "pool.attributes", "pool.standard_errors"):
        if key in tables:
            given[key] = _rows_of(tables[key], pool, rows)
    table = given["pool.items"]
    if not any(set(column) == ids for column in _id_columns(table)):
        given["pool.items"] = _with_ids(table, [pool.ids[at] for at in rows])
    used = sorted(set(pool.stimuli.of_item[rows].tolist()) - {-1})
    if "pool.stimuli" in tables:
        given["pool.stimuli"] = tables["pool.stimuli"].take(used) if used else None
    stimuli = {pool.stimuli.ids[at] for at in used}
    rules = tuple(_within(rule, ids, stimuli) for rule in sources.rules)
    given |= {"name": name, "pool.partial": True}
    return replace(Sources.of(given, sources.folder), rules=rules)


def _id_columns(table: Table) -> list[list[str]]:
    """The column of ids. A table laid out by position has them first, under any header."""
    key = table.find(*ID_KEYS, ROW_NAMES.upper())
    return [list(table.text(key))] if key else [list(table.columns[0])] * ("MODEL" in table)


def _rows_of(table: Table, pool: Pool, rows: list[int]) -> Table:
    """By id if the table has the pool's ids, and else by position."""
    for column in _id_columns(table):
        if set(column) == set(pool.ids):
            row_of = {name: at for at, name in enumerate(column)}
            return table.take([row_of[pool.ids[at]] for at in rows])
    return table.take(rows)


def _with_ids(table: Table, ids: list[str]) -> Table:
    """Items that the master knows by their row numbers keep those as ids."""
    return replace(table, headers=["id", *table.headers], columns=[ids, *table.columns])


def _within(rule: Rule, items: set[str], stimuli: set[str]) -> Rule:
    if not isinstance(rule, Linear):
        return rule
    return replace(
        rule,
        items={name: value for name, value in rule.items.items() if name in items},
        stimuli={name: value for name, value in rule.stimuli.items() if name in stimuli},
    )
