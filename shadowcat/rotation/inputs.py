"""The tables of a rotation: its windows, the items' history, and an earlier plan."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.specification import abilities, line_through_mean, named_items
from shadowcat.blueprint.rules import Rule
from shadowcat.errors import InputError, Problems, counted, listing
from shadowcat.files.dates import date_columns, readings
from shadowcat.files.pool_settings import ID_KEYS
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import Prior
from shadowcat.rotation.calendar import Slots
from shadowcat.rotation.settings import MOST_POOLS, RotationSettings

MOST_SLOTS = 2000
_COUNTS = (0, 1e12)
_POOLS = (1, MOST_POOLS)
_ROW_NUMBER = re.compile(r"""(?<![\w."'])(STIMULUS\.)?(ST)?INDEX(?![\w."'])""", re.IGNORECASE)
_MONTH = re.compile(r"\d{4}-\d\d")


class RotationInputs(NamedTuple):
    settings: RotationSettings
    prior: Prior
    theta: Floats
    slots: Slots | None
    previous: Bools | None
    """Pools × items, of the earlier plan."""
    past: Floats
    """Each item's exposures so far."""
    retired: Ints

    @property
    def resting(self) -> Bools:
        """The items that were seen in a pool that now rests. With no history, any may have been."""
        if self.slots is None or self.previous is None:
            return np.zeros(len(self.past), dtype=bool)
        is_resting = np.isin(np.arange(len(self.previous)), self.slots.resting_pools)
        seen = self.past > 0 if self.past.any() else True
        return np.asarray(self.previous[is_resting].any(axis=0) & seen)


def read_inputs(
    pool: Pool,
    rules: tuple[Rule, ...],
    prior: Prior,
    settings: RotationSettings,
    tables: Mapping[str, Table],
    notes: list[str],
) -> RotationInputs:
    """Reports the faults of all the inputs at once."""
    problems = _row_number_problems(rules)
    theta = line_through_mean(prior, np.arange(-2.0, 3))
    slots = previous = None
    past = np.zeros(len(pool))
    retired = np.zeros(len(pool), dtype=bool)
    with problems.gather():
        theta = abilities(pool, settings.theta, "rotation.theta") if settings.theta else theta
    with problems.gather():
        if "rotation.windows" in tables:
            slots = read_windows(tables["rotation.windows"], settings)
    with problems.gather():
        if "rotation.previous" in tables:
            previous = _read_plan(tables["rotation.previous"], pool, notes)
    with problems.gather():
        if "rotation.history" in tables:
            past, retired = read_history(tables["rotation.history"], pool, notes)
    with problems.gather():
        retired[named_items(pool, settings.retired, "rotation.retired")] = True
    problems.raise_any()
    retired |= past >= (settings.retire_after or np.inf)
    return RotationInputs(settings, prior, theta, slots, previous, past, np.flatnonzero(retired))


def read_windows(table: Table, settings: RotationSettings) -> Slots:
    """A row for each site in each window."""
    if not 0 < len(table) <= MOST_SLOTS:
        fix = f"give from 1 to {MOST_SLOTS:,}"
        raise InputError(f"the table has {counted(len(table), 'row')}", fix, table.name)
    labels = table.names(table.require("WINDOW"))
    sites = table.names("SITE")
    problems = Problems()
    seen: dict[tuple[str, str], int] = {}
    for window, site, line in zip(labels, sites, table.lines, strict=True):
        if not window:
            problems.add("the window is missing", "name it in every row", table.name, line)
        elif window.casefold().rstrip(":") in ("total", "totals", "grand total"):
            problems.add("the row seems to add up the others", "delete it", table.name, line)
        elif seen.setdefault((window, site), line) != line:
            cause = f"row {seen[window, site]} has the same window and site"
            fix = "add the two up, or name each site in a column site"
            problems.add(cause, fix, table.name, line)
    examinees = _integers(table, table.require("EXAMINEES"), _COUNTS, problems, required=True)
    fixed = _integers(table, table.find("POOL"), _POOLS, problems, required=False)
    dates = date_columns(table, ("START", "END"), problems)
    problems.raise_any()
    windows = _in_order(table, list(dict.fromkeys(labels)))
    position = {window: at for at, window in enumerate(windows)}
    return Slots(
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


def read_history(table: Table, pool: Pool, notes: list[str]) -> tuple[Floats, Bools]:
    """How often each item has been seen, and whether it is retired."""
    problems = Problems()
    key = table.require("ITEM", *ID_KEYS)
    table.require("EXPOSURES", "COUNT", "RETIRED")
    table.ids(key, problems, "item")
    counts = _integers(table, table.find("EXPOSURES", "COUNT"), _COUNTS, problems, required=False)
    flags = table.flags("RETIRED", False, problems)
    problems.raise_any()
    items = _positions(table, key, pool, notes)
    history = np.zeros((2, len(pool) + 1))  # a last column for the items that are gone
    history[:, items] = counts, flags
    return history[0, :-1], history[1, :-1] > 0


def _read_plan(table: Table, pool: Pool, notes: list[str]) -> Bools:
    """Pools × items, from a `pools.csv`."""
    problems = Problems()
    pools = _integers(table, table.require("POOL"), _POOLS, problems, required=True)
    problems.raise_any()
    items = _positions(table, table.require("ITEM", *ID_KEYS), pool, notes)
    if not len(items):
        raise InputError("the table has no rows", "name an earlier run's pools.csv", table.name)
    membership = np.zeros((int(pools.max()), len(pool) + 1), dtype=bool)
    membership[pools.astype(np.intp) - 1, items] = True
    return membership[:, :-1]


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


def _integers(
    table: Table, key: str | None, bounds: tuple[int, float], problems: Problems, required: bool
) -> Floats:
    """A column of whole numbers, 0 where blank. 1.000 may mean a thousand, so it is refused."""
    least, most = bounds
    numbers = table.numbers(key, problems)
    for number, cell, line in zip(numbers.tolist(), table.text(key), table.lines, strict=True):
        whole = least <= number <= most and number % 1 == 0 and not re.search(r"[.,]\d{3}$", cell)
        if required if cell in MISSING else not (whole or np.isnan(number)):
            problems.add(
                f"{table.header(str(key))} is {repr(cell[:40]) if cell else 'missing'}",
                f"give a whole number from {least:g}, with no thousands separators"
                + (f", up to {most:g}" if bounds != _COUNTS else ""),
                table.name,
                line,
            )
    return np.nan_to_num(numbers)


def _row_number_problems(rules: tuple[Rule, ...]) -> Problems:
    """The rules that would mean something else in a part of the pool."""
    problems = Problems()
    for rule in rules:
        if any(map(_ROW_NUMBER.search, rule.conditions())):
            problems.add(
                "the rule picks by row number, and each pool will number its rows anew",
                "name the items or stimuli by their ids",
                rule.file or f"rule {rule.name}".strip(),
                rule.row,
            )
    return problems
