"""The information of the best test that a pool can give at each ability."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.diagnosis.scarce_content import lowest_cap
from shadowcat.rotation.master import MasterPool
from shadowcat.solver.linear_relaxation import LinearRelaxation, Optimum
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import Status

_CANDIDATES = 6
"""Items that the relaxations consider, for each place in each pool's test."""


class RelaxedPool(NamedTuple):
    """The linear relaxation of a pool's best test at each ability."""

    optima: list[Optimum]
    information: Floats


class RelaxedBestTests:
    """By warm-started linear relaxations, over the `cores` and the items of high reduced cost."""

    def __init__(
        self, master: MasterPool, reduced_costs: Floats, cores: Bools, share: float
    ) -> None:
        self._master = master
        self._relaxations: dict[tuple[int, int], LinearRelaxation] = {}
        self._parts = []
        count = int(_CANDIDATES * master.blueprint.lengths[1] / share)
        for gains, costs in zip(master.information, reduced_costs, strict=True):
            best = np.argsort(-np.where(master.retired, -np.inf, costs))[:count]
            units = np.max(cores, axis=0)
            units[master.unit_of[best]] = True
            programme, columns = master.restricted_to(units)
            self._parts.append((programme, columns, master.costs(gains)[columns]))

    def __call__(
        self, pool: int, units: Bools, old: RelaxedPool | None = None
    ) -> RelaxedPool | None:
        """None if there is no test. Most of the `old` optima, from before a swap, still stand."""
        upper = self._master.upper_bounds(units)
        optima = []
        information = []
        for at, (programme, columns, costs) in enumerate(self._parts):
            if (pool, at) not in self._relaxations:
                self._relaxations[pool, at] = LinearRelaxation(programme)
            optimum = old.optima[at] if old else None
            if not (optimum and optimum.stands(upper[columns])):
                optimum = self._relaxations[pool, at].best(costs, upper[columns])
            if optimum is None:
                return None
            optima.append(optimum)
            information.append(optimum.x[programme.columns.items] @ costs[programme.columns.items])
        return RelaxedPool(optima, np.array(information))

    def reduced_costs(self, pool: RelaxedPool) -> Floats:
        """Units × abilities: the sum of its items' positive reduced costs, at one pool's prices."""
        master = self._master
        items = master.blueprint.columns.items
        parts = zip(pool.optima, self._parts, strict=True)
        prices = np.column_stack([optimum.prices[~part.local] for optimum, (part, _, _) in parts])
        costs = (master.information - (master.rule_matrix @ prices)[items].T).clip(0)
        return np.array([master.by_unit(row) for row in costs * master.programme.upper[items]]).T


@dataclass
class ExactBestTests:
    """By real tests, each proven within `gap` of the best unless that takes over `time_limit`."""

    master: MasterPool
    gap: float
    time_limit: float
    _warm_starts: dict[tuple[int, int], Floats] = field(default_factory=dict)
    _unproven: set[tuple[int, int]] = field(default_factory=set)

    def __call__(self, pool: int, units: Bools) -> Floats | None:
        """None if these units make no test."""
        tests = [self.test(pool, units, at) for at in range(len(self.master.theta))]
        if any(test is None for test in tests):
            return None
        return np.asarray((np.array(tests) * self.master.information).sum(axis=1))

    def test(self, pool: int, units: Bools, at: int) -> Floats | None:
        """1 for each item of the best test at one ability."""
        search = Search(self.master.programme, self.gap, self.time_limit)
        search.forbid(np.flatnonzero(~units[self.master.unit_of]))
        if (pool, at) in self._warm_starts:
            search.suggest(self._warm_starts[pool, at])
        found = search.best(self.master.information[at])
        if found.x is None:
            return None
        if found.status is not Status.OPTIMAL:
            self._unproven.add((hash(units.tobytes()), at))
        self._warm_starts[pool, at] = found.x
        return found.x[self.master.blueprint.columns.items]

    def unproven(self, partition: Bools) -> int:
        """How many of these pools' best tests were cut short by the time limit."""
        keys = {hash(units.tobytes()) for units in partition}
        return sum(key in keys for key, _ in self._unproven)


class Depth(NamedTuple):
    rate: float
    """The exposure cap, or the lowest rate that every pool can keep if that is higher."""
    information: Floats
    """Pools × abilities: the mean of the best tests in which no item passes that rate."""


def depth_of(master: MasterPool, partition: Bools) -> Depth:
    rate = master.cap
    for units in partition:
        if not master.is_feasible(master.cap * units):
            pool = replace(master.programme, upper=master.upper_bounds(units))
            rate = max(rate, lowest_cap(master.blueprint, pool, master.forced)[0] + 1e-6)
    information = np.full((len(partition), len(master.theta)), np.nan)
    for row, units in zip(information, partition, strict=True):
        programme, columns = master.restricted_to(units)
        relaxation = LinearRelaxation(programme)
        upper = master.upper_bounds(rate * units)[columns]
        items = programme.columns.items
        for at, gains in enumerate(master.information):
            if optimum := relaxation.best(master.costs(gains)[columns], upper):
                row[at] = optimum.x[items] @ gains[columns[items]]
    return Depth(rate, information)
