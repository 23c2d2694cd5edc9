"""Content that the pool is short of, and the lowest exposure cap that can hold."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import TOLERANCE, Clause
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import of_blocks

_MOST_TESTS = 1e6


class Supply(NamedTuple):
    """What a rule needs in each test besides forced items, and what the pool has for it."""

    clause: Clause
    needed: int
    available: int

    @property
    def rule(self) -> str:
        return self.clause.origin.name

    @property
    def exposure(self) -> float:
        """The least that the mean exposure of the available items can be."""
        return self.needed / self.available

    def lacking(self, cap: float) -> int:
        """How many more it takes for that mean to meet the cap."""
        return max(math.ceil(self.needed / cap - TOLERANCE) - self.available, 0)

    def __str__(self) -> str:
        subject = self.clause.subject.removeprefix("share of ")
        words = f"{self.rule} needs {self.needed:,} of the {self.available:,} {subject}"
        return words + ", besides what every test holds" * (self.needed < self.clause.lower)


def quotas(blueprint: Blueprint) -> Iterator[tuple[Clause, Ints, int]]:
    """Each hard rule that asks for some of a kind, the columns of that kind, and how many."""
    for clause in blueprint.clauses:
        quota = clause.quota(len(blueprint.pool), blueprint.lengths[0])
        if quota and clause.is_hard and clause.lower > 0 and np.isin(quota.values, (0, 1)).all():
            yield clause, quota.columns[quota.values == 1], math.ceil(quota.lower - TOLERANCE)


def supplies(blueprint: Blueprint, programme: Programme, forced: Ints) -> list[Supply]:
    """The supply for each hard rule that asks for some of a kind, the scarcest first."""
    is_forced = np.isin(np.arange(programme.width), forced)
    is_free = (programme.upper > 0) & ~is_forced
    found = []
    for clause, columns, least in quotas(blueprint):
        if (needed := least - int(is_forced[columns].sum())) > 0:
            found.append(Supply(clause, needed, int(is_free[columns].sum())))
    return sorted(found, key=lambda supply: -supply.exposure)


def lowest_cap(
    blueprint: Blueprint, programme: Programme, forced: Ints
) -> tuple[float, list[Clause]]:
    """A rate that some item or passage besides the `forced` must reach, and the clauses to blame.

    Exposure rates are the mean of many tests, so they meet the programme's rows. With s = 1 / cap,
    s times the rates lie between 0 and 1, and the largest such s is one linear programme.
    """
    matrix = programme.matrix
    fixed = matrix[:, forced].sum(axis=1)
    ends = [programme.row_lower - fixed, programme.row_upper - fixed]
    blocks = [[matrix, sparse.csr_array(-end[:, None])] for end in ends]
    upper = np.append(programme.upper, _MOST_TESTS)  # the last column is s
    upper[forced] = 0
    upper[programme.columns.shortfalls] = np.inf
    rows = np.repeat([0, -np.inf], len(fixed)), np.repeat([np.inf, 0], len(fixed))
    costs = np.append(np.zeros(programme.width), 1.0)
    largest = LinearRelaxation(of_blocks(blocks, rows, (0, upper), costs)).best(costs)
    if largest is None or largest.value >= _MOST_TESTS:
        return 0.0, []
    priced = np.flatnonzero(np.abs(largest.prices).reshape(2, -1).max(axis=0) > 1e-9)
    return 1 / max(largest.value, 1.0), _clauses_behind(blueprint, programme, priced)


def _clauses_behind(blueprint: Blueprint, programme: Programme, rows: Ints) -> list[Clause]:
    """A row of merged enemies has no one origin, so it stands for the clauses that lie in it."""
    named = {programme.origins[row] for row in rows}
    merged = [row for row in rows if not programme.origins[row] and programme.row_upper[row] == 1]
    cliques = programme.matrix[merged].tocsc()

    def lies_in_one(clause: Clause) -> bool:
        enemies = (row.columns for row in clause.rows() if row.upper == 1 < len(row.columns))
        return any((cliques[:, some].sum(axis=1) == len(some)).any() for some in enemies)

    return [c for c in blueprint.clauses if c in named or (merged and lies_in_one(c))]
