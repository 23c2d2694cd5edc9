"""The information of the best test that a pool can give at each ability."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.diagnosis.scarce_content import lowest_cap
from shadowcat.rotation.master import Master
from shadowcat.solver.linear_relaxation import LinearRelaxation, Optimum
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import Status

_CANDIDATES = 6
"""Items that a quick measure looks at, for each place in each pool's test."""


class Relaxed(NamedTuple):
    """The relaxation of a pool's best test at each ability."""

    means: list[Optimum]
    information: Floats


class QuickMeasure:
    """By the warm relaxation, over the units that could be in a best test and those `needed`."""

    def __init__(self, master: Master, merits: Floats, needed: Bools, share: float) -> None:
        self._master, self._parts = master, []
        count = int(_CANDIDATES * master.blueprint.lengths[1] / share)
        for gains, merit in zip(master.information, merits, strict=True):
            units, best = needed.copy(), np.argsort(-np.where(master.retired, -np.inf, merit))
            units[master.unit_of[best[:count]]] = True
            programme, columns = master.part(units)
            self._parts.append((programme, columns, master.costs(gains)[columns]))
        self._relaxations: dict[tuple[int, int], LinearRelaxation] = {}
        self._rules = master.programme.by_column[:, np.flatnonzero(~master.programme.local)]

    def __call__(self, pool: int, units: Bools, before: Relaxed | None = None) -> Relaxed | None:
        """None if there is no test. Most optima of the pool `before` a swap outlast that swap."""
        upper, means, information = self._master.caps(units), [], []
        for at, (programme, columns, costs) in enumerate(self._parts):
            if (pool, at) not in self._relaxations:
                self._relaxations[pool, at] = LinearRelaxation(programme)
            mean = before.means[at] if before else None
            if not (mean and mean.stands(upper[columns])):
                mean = self._relaxations[pool, at].best(costs, upper[columns])
            if mean is None:
                return None
            means.append(mean)
            information.append(mean.x[: programme.items] @ costs[: programme.items])
        return Relaxed(means, np.array(information))

    def surpluses(self, pool: Relaxed) -> Floats:
        """Units × abilities: what each gives beyond the prices of one pool."""
        master, items = self._master, self._master.programme.items
        parts = zip(pool.means, self._parts, strict=True)
        prices = np.column_stack([mean.prices[~part[0].local] for mean, part in parts])
        merits = master.information - (self._rules @ prices)[:items].T
        usable = master.programme.upper[:items]
        return np.array([master.by_unit(row.clip(0) * usable) for row in merits]).T


class TrueMeasure:
    """By real tests, each proven within `gap` of the best unless that takes over `time_limit`."""

    def __init__(self, master: Master, gap: float, time_limit: float) -> None:
        self._master, self._gap, self._time_limit = master, gap, time_limit
        self._last: dict[tuple[int, int], Floats] = {}
        self._unproven: set[tuple[int, int]] = set()

    def __call__(self, pool: int, units: Bools) -> Floats | None:
        """None if these units make no test."""
        tests = [self.test(pool, units, at) for at in range(len(self._master.theta))]
        if any(test is None for test in tests):
            return None
        return np.asarray((np.array(tests) * self._master.information).sum(axis=1))

    def test(self, pool: int, units: Bools, at: int) -> Floats | None:
        """1 for each item of the best test at one ability."""
        master = self._master
        search = Search(master.programme, self._gap, self._time_limit)
        search.forbid(np.flatnonzero(~units[master.unit_of]))
        if (pool, at) in self._last:
            search.suggest(self._last[pool, at])
        found = search.best(master.information[at])
        if found.x is None:
            return None
        if found.status is not Status.OPTIMAL:
            self._unproven.add((hash(units.tobytes()), at))
        self._last[pool, at] = found.x
        return found.x[: master.programme.items]

    def unproven(self, held: Bools) -> int:
        """How many of these pools' best tests were cut short by the time limit."""
        keys = {hash(units.tobytes()) for units in held}
        return sum(key in keys for key, _ in self._unproven)


def depths(master: Master, held: Bools) -> tuple[float, Floats]:
    """The mean information of a pool's best tests, at each ability, if none overuses an item.

    Returns the exposure rate, which is the cap unless some pool cannot keep that, and the values.
    """
    thin = [
        replace(master.programme, upper=master.caps(units))
        for units in held
        if not master.allows(master.cap * units)
    ]
    lowest = [lowest_cap(master.blueprint, pool, master.forced)[0] + 1e-6 for pool in thin]
    rate = max([master.cap, *lowest])
    values = np.full((len(held), len(master.theta)), np.nan)
    for row, units in zip(values, held, strict=True):
        programme, columns = master.part(units)
        fractions, upper = LinearRelaxation(programme), master.caps(rate * units)[columns]
        for at, gains in enumerate(master.information):
            if mean := fractions.best(master.costs(gains)[columns], upper):
                row[at] = mean.x[: programme.items] @ gains[columns[: programme.items]]
    return rate, values
