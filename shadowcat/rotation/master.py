"""The master pool, as the units that go to a pool whole."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import linked_groups, with_count
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Total
from shadowcat.diagnosis.feasibility import any_test
from shadowcat.diagnosis.forced_items import forced_columns
from shadowcat.solver.linear_relaxation import LinearRelaxation, Optimum
from shadowcat.solver.programme import Programme, compile_programme
from shadowcat.solver.reshaping import restricted


@dataclass(frozen=True, eq=False)
class MasterPool:
    """A unit is a passage with its items, an all-or-none group, or one other item."""

    blueprint: Blueprint
    programme: Programme
    theta: Floats
    """Abilities × dimensions: where the pools are compared."""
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
        cls, blueprint: Blueprint, theta: Floats, cap: float, retired: Ints, first_items: Ints
    ) -> MasterPool:
        """An item that is `retired` takes the rest of its all-or-none group with it."""
        group_of = linked_groups(blueprint, passages=False)
        gone = np.isin(group_of, group_of[retired])[blueprint.columns.items]
        blueprint = with_count(blueprint, "retirement", "retired items", np.flatnonzero(gone), 0)
        programme = compile_programme(blueprint)
        forced = forced_columns(programme, any_test(blueprint, programme))
        unit_of = linked_groups(blueprint)
        common = np.isin(np.arange(unit_of.max() + 1), unit_of[np.append(forced, first_items)])
        return cls(blueprint, programme, theta, cap, gone, forced, unit_of, common)

    @cached_property
    def sizes(self) -> Floats:
        """How many items, not retired, each unit has."""
        return self.by_unit(~self.retired)

    @cached_property
    def information(self) -> Floats:
        """Abilities × items."""
        return self.blueprint.pool.bank.information(self.theta)

    @cached_property
    def content_rules(self) -> list[Total]:
        """The rules, besides the length, that count a kind of item or passage."""
        length = self.blueprint.length
        return [c for c in self.blueprint.counts() if c is not length and not _only_names(c)]

    @cached_property
    def rule_matrix(self) -> sparse.csr_array:
        """Columns × the rows that are not local, which any part of the master also has."""
        return self.programme.by_column[:, np.flatnonzero(~self.programme.local)]

    def by_unit(self, values: Floats | Bools) -> Floats:
        """Sums of values for the items, or for the items and passages."""
        values = values[self.blueprint.columns.operational]
        return np.asarray(np.bincount(self.unit_of[: len(values)], values, len(self.common)))

    def items(self, units: Bools) -> Bools:
        """The items of some units, which are on the last axis."""
        return units[..., self.unit_of[self.blueprint.columns.items]] & ~self.retired

    def restricted_to(self, units: Bools) -> tuple[Programme, Ints]:
        """The programme with only the items of these units, and the columns that are left."""
        kept = np.ones(self.programme.width, dtype=bool)
        kept[self.blueprint.columns.items] = self.items(units)
        return restricted(self.programme, np.flatnonzero(kept)), np.flatnonzero(kept)

    def costs(self, gains: Floats) -> Floats:
        """The programme's costs, with these gains for the items."""
        return np.append(gains, self.programme.costs[len(gains) :])

    def upper_bounds(self, shares: Floats | Bools | float) -> Floats:
        """Those by which each unit, unless common, is in at most its share of the tests."""
        upper = self.programme.upper.copy()
        limits = np.where(self.common, 1.0, np.minimum(shares, 1))
        upper[self.blueprint.columns.operational] *= limits[self.unit_of]
        return upper

    @cached_property
    def _relaxation(self) -> LinearRelaxation:
        return LinearRelaxation(self.programme)

    def mean_test(self, gains: Floats, shares: Floats | float) -> Optimum | None:
        """The best mean of many tests in which no unit passes its share: a linear relaxation."""
        return self._relaxation.best(self.costs(gains), self.upper_bounds(shares))

    def is_feasible(self, shares: Floats | float) -> bool:
        return self.mean_test(np.zeros(0), shares) is not None

    def most_pools(self, use: float, limit: int) -> int:
        """How many pools, up to `limit`, it can fill if no item's rates add up to over `use`."""
        return bisect_left(range(1, limit + 1), True, key=lambda n: not self.is_feasible(use / n))


def _only_names(clause: Total) -> bool:
    """Whether a count just includes, excludes or sets apart some items."""
    return clause.lower >= len(clause.columns) or (clause.lower <= 0 and clause.upper <= 1)
