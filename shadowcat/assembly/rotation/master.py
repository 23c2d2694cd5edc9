"""The master pool, as the units that go to a pool whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import with_count
from shadowcat.assembly.fractions import Fractions, Mixture
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Together, Total
from shadowcat.solver.feasibility import any_test
from shadowcat.solver.forcing import forced_columns
from shadowcat.solver.programme import Programme, compile_programme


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
        groups = [c.columns for c in blueprint.clauses if isinstance(c, Together) and not c.weight]
        size, width = len(blueprint.pool), len(blueprint.ids)
        together = _components(width, groups)
        gone = np.isin(together, together[retired])
        blueprint = with_count(
            blueprint, "retirement", "retired items", np.flatnonzero(gone), False
        )
        programme = compile_programme(blueprint)
        forced = forced_columns(programme, any_test(blueprint, programme))
        passages = [np.append(blueprint.members(at), at) for at in range(size, width)]
        unit_of = _components(width, groups + passages)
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
            if isinstance(clause, Total)
            and (clause.values == 1).all()
            and not (at and _only_names(clause))
        ]

    def by_unit(self, values: Floats | Bools) -> Floats:
        """Sums of values for the items, or for the items and passages."""
        values = values[: len(self.unit_of)]
        return np.asarray(np.bincount(self.unit_of[: len(values)], values, len(self.common)))

    def items(self, units: Bools) -> Bools:
        """The items of some units, which are on the last axis."""
        return units[..., self.unit_of[: len(self.retired)]] & ~self.retired

    def costs(self, gains: Floats) -> Floats:
        """The programme's costs, with these gains for the items."""
        return np.append(gains, self.programme.costs[len(gains) :])

    def caps(self, shares: Floats | Bools | float) -> Floats:
        """Upper bounds by which each unit, unless common, is in at most a share of the tests."""
        upper = self.programme.upper.copy()
        upper[: len(self.unit_of)] *= np.where(self.common, 1.0, np.minimum(shares, 1))[
            self.unit_of
        ]
        return upper

    @cached_property
    def _fractions(self) -> Fractions:
        return Fractions(self.programme)

    def mean_test(self, gains: Floats, shares: Floats | float) -> Mixture | None:
        """The best mean of many tests in which no unit passes its share."""
        return self._fractions.best(self.costs(gains), self.caps(shares))

    def allows(self, shares: Floats | float) -> bool:
        return self.mean_test(np.zeros(0), shares) is not None

    def carries(self, share: float, most: int) -> int:
        """How many pools, up to `most`, could each use an item in this share of their tests."""
        low, high = 0, most
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.allows(share / middle) else (low, middle - 1)
        return low


def _only_names(clause: Total) -> bool:
    """Whether a count just includes, excludes or sets apart some items."""
    return clause.lower >= len(clause.columns) or (clause.lower <= 0 and clause.upper <= 1)


def _components(width: int, groups: Sequence[Ints]) -> Ints:
    """A label for each column, shared by those that some chain of groups links."""
    links = [(group[0], other) for group in groups for other in group[1:]]
    one, other = np.array(links, dtype=np.intp).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(one)), (one, other)), shape=(width, width))
    return connected_components(graph.tocsr(), directed=False)[1]
