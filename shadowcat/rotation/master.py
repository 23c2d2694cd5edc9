"""The master pool, as the units that go to a pool whole."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import linked, with_count
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Total
from shadowcat.diagnosis.feasibility import any_test
from shadowcat.diagnosis.forced_items import forced_columns
from shadowcat.solver.linear_relaxation import LinearRelaxation, Optimum
from shadowcat.solver.programme import Programme, compile_programme
from shadowcat.solver.reshaping import restricted


@dataclass(frozen=True, eq=False)
class Master:
    """A unit is a passage with its items, an all-or-none group, or one other item."""

    blueprint: Blueprint
    programme: Programme
    theta: Floats
    """The abilities at which pools are compared, × dimensions."""
    cap: float
    """The highest exposure rate, or 1."""
    retired: Bools
    forced: Ints
    """The columns that every test holds."""
    unit_of: Ints
    """For each item and passage."""
    common: Bools
    """The units that every pool holds."""

    @classmethod
    def of(
        cls, blueprint: Blueprint, theta: Floats, cap: float, retired: Ints, opening: Ints
    ) -> Master:
        """`opening` are items that every test starts with. A group retires as one."""
        group_of, size = linked(blueprint, passages=False), len(blueprint.pool)
        gone = np.isin(group_of, group_of[retired])
        blueprint = with_count(blueprint, "retirement", "retired items", np.flatnonzero(gone), 0)
        programme = compile_programme(blueprint)
        forced = forced_columns(programme, any_test(blueprint, programme))
        unit_of = linked(blueprint)
        common = np.isin(np.arange(unit_of.max() + 1), unit_of[np.append(forced, opening)])
        return cls(blueprint, programme, theta, cap, gone[:size], forced, unit_of, common)

    @cached_property
    def sizes(self) -> Floats:
        """How many items, not retired, each unit has."""
        return self.by_unit(~self.retired)

    @cached_property
    def information(self) -> Floats:
        """Abilities × items."""
        return self.blueprint.pool.bank.information(self.theta)

    @cached_property
    def contents(self) -> list[Total]:
        """The rules that count a kind of item, the length first."""
        return [
            clause
            for at, clause in enumerate(self.blueprint.clauses)
            if isinstance(clause, Total) and clause.is_count and not (at and _only_names(clause))
        ]

    def by_unit(self, values: Floats | Bools) -> Floats:
        """Sums of values for the items, or for the items and passages."""
        values = values[: len(self.unit_of)]
        return np.asarray(np.bincount(self.unit_of[: len(values)], values, len(self.common)))

    def items(self, units: Bools) -> Bools:
        """The items of some units, which are on the last axis."""
        return units[..., self.unit_of[: len(self.retired)]] & ~self.retired

    def part(self, units: Bools) -> tuple[Programme, Ints]:
        """The programme with only the items of these units, and the columns that are left."""
        programme = self.programme
        others = np.arange(programme.items, programme.width)
        columns = np.append(np.flatnonzero(self.items(units)), others)
        return restricted(programme, columns), columns

    def costs(self, gains: Floats) -> Floats:
        """The programme's costs, with these gains for the items."""
        return np.append(gains, self.programme.costs[len(gains) :])

    def caps(self, shares: Floats | Bools | float) -> Floats:
        """Upper bounds by which each unit, unless common, is in at most a share of the tests."""
        upper = self.programme.upper.copy()
        limits = np.where(self.common, 1.0, np.minimum(shares, 1))
        upper[: len(self.unit_of)] *= limits[self.unit_of]
        return upper

    @cached_property
    def _fractions(self) -> LinearRelaxation:
        return LinearRelaxation(self.programme)

    def mean_test(self, gains: Floats, shares: Floats | float) -> Optimum | None:
        """The best mean of many tests in which no unit passes its share."""
        return self._fractions.best(self.costs(gains), self.caps(shares))

    def allows(self, shares: Floats | float) -> bool:
        return self.mean_test(np.zeros(0), shares) is not None

    def carries(self, share: float, most: int) -> int:
        """How many pools, up to `most`, could each use an item in this share of their tests."""
        counts = range(1, most + 1)
        return bisect_left(counts, True, key=lambda count: not self.allows(share / count))


def _only_names(clause: Total) -> bool:
    """Whether a count just includes, excludes or sets apart some items."""
    return clause.lower >= len(clause.columns) or (clause.lower <= 0 and clause.upper <= 1)
