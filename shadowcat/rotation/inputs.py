"""The tables of a rotation: its windows, the items' history, and an earlier plan."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.rules import Order, Rule
from shadowcat.errors import InputError, Problems, counted, listing
from shadowcat.files.dates import date_columns, readings
from shadowcat.files.pool_settings import ID_KEYS
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.pool import Pool
from shadowcat.rotation.calendar import Calendar
from shadowcat.rotation.settings import MOST_POOLS, RotationSettings

MOST_SLOTS = 2000
_LARGEST = 1e12
_MONTH = re.compile(r"\d{4}-\d\d")


class History(NamedTuple):
    exposures: Floats
    retired: Bools


def read_windows(table: Table, settings: RotationSettings) -> Calendar:
    """A row for each site in each window."""
    if not 0 < len(table) <= MOST_SLOTS:
        fix = f"give from 1 to {MOST_SLOTS:,}"
        raise InputError(f"the table has {counted(len(table), 'row')}", fix, table.name)
    problems, labels = Problems(), table.names(table.require("WINDOW"))
    sites, seen = table.names("SITE"), dict[tuple[str, str], int]()
    for window, site, line in zip(labels, sites, table.lines, strict=True):
        if not window:
            problems.add("the window is missing", "name it in every row", table.name, line)
        elif window.casefold().rstrip(":") in ("total", "totals", "grand total"):
            problems.add("the row seems to add up the others", "delete it", table.name, line)
        elif seen.setdefault((window, site), line) != line:
            cause = f"row {seen[window, site]} has the same window and site"
            problems.add(
                cause, "add the two up, or name each site in a column site", table.name, line
            )
    examinees = _whole(table, table.require("EXAMINEES"), 0, _LARGEST, problems, required=True)
    fixed = _whole(table, table.find("POOL"), 1, MOST_POOLS, problems)
    dates = date_columns(table, ("START", "END"), problems)
    problems.raise_any()
    windows = _in_order(table, list(dict.fromkeys(labels)))
    position = {window: at for at, window in enumerate(windows)}
    return Calendar(
        tuple(windows),
        np.array([position[label] for label in labels]),
        tuple(sites),
        examinees,
        fixed.astype(np.intp) - 1,
        settings.rest,
        settings.share_across_sites,
        {key.lower(): cells for key, cells in dates.items()},
    )


def _in_order(table: Table, windows: list[str]) -> list[str]:
    """Numbers and dates rise. Other names, and dates whose order is in doubt, stay as they come."""
    if all(table.number(window) is not None and window not in MISSING for window in windows):
        return sorted(windows, key=lambda window: table.number(window) or 0.0)
    if all(map(_MONTH.match, windows)):
        return sorted(windows)
    orders = [sorted(windows, key=way.__getitem__) for way in readings(windows, months=True)]
    return orders[0] if orders and all(order == orders[0] for order in orders) else windows


def read_history(table: Table, pool: Pool, notes: list[str]) -> History:
    """How often each item has been seen, and whether it is retired."""
    problems, key = Problems(), table.require("ITEM", *ID_KEYS)
    table.require("EXPOSURES", "COUNT", "RETIRED")
    table.ids(key, problems, "item")
    counts = _whole(table, table.find("EXPOSURES", "COUNT"), 0, _LARGEST, problems)
    flags = table.flags("RETIRED", False, problems)
    problems.raise_any()
    items = _positions(table, key, pool, notes)
    exposures, retired = np.zeros(len(pool) + 1), np.zeros(len(pool) + 1, dtype=bool)
    exposures[items], retired[items] = counts, flags
    return History(exposures[:-1], retired[:-1])


def read_plan(table: Table, pool: Pool, notes: list[str]) -> Bools:
    """Pools × items, from a `pools.csv`."""
    problems = Problems()
    pools = _whole(table, table.require("POOL"), 1, MOST_POOLS, problems, required=True)
    problems.raise_any()
    items = _positions(table, table.require("ITEM", *ID_KEYS), pool, notes)
    if not len(items):
        raise InputError("the table has no rows", "name an earlier run's pools.csv", table.name)
    held = np.zeros((int(pools.max()), len(pool) + 1), dtype=bool)
    held[pools.astype(np.intp) - 1, items] = True
    return held[:, :-1]


def _positions(table: Table, key: str, pool: Pool, notes: list[str]) -> Ints:
    """Each row's item, or -1 for one that has since been taken out of the master."""
    names = table.text(key)
    unknown = list(dict.fromkeys(name for name in names if name not in pool.position))
    if unknown and len(unknown) == len(set(names)):
        raise InputError(
            f"the pool has none of the items {listing(unknown)}",
            "write the ids as the item table does",
            table.name,
        )
    if unknown:
        notes.append(f"{table.name} names {listing(unknown)}, which the master does not have.")
    return np.array([pool.position.get(name, -1) for name in names], dtype=np.intp)


def _whole(
    table: Table,
    key: str | None,
    least: float,
    most: float,
    problems: Problems,
    required: bool = False,
) -> Floats:
    """A column of whole numbers, 0 where blank. 1.000 may mean a thousand, so it is refused."""
    numbers, cells = table.numbers(key, problems), table.text(key)
    for number, cell, line in zip(numbers.tolist(), cells, table.lines, strict=True):
        whole = least <= number <= most and number % 1 == 0 and not re.search(r"[.,]\d{3}$", cell)
        if required if cell in MISSING else not (whole or np.isnan(number)):
            problems.add(
                f"{table.header(str(key))} is {repr(cell[:40]) if cell else 'missing'}",
                f"give a whole number from {least:g}, with no thousands separators"
                + (f", up to {most:g}" if most < _LARGEST else ""),
                table.name,
                line,
            )
    return np.nan_to_num(numbers)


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
