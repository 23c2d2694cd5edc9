"""How thinly a blueprint stretches its pool."""

from __future__ import annotations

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
    """What a rule needs in each test besides the forced, and what the pool has for it."""

    clause: Clause
    needed: int
    available: int

    @property
    def exposure(self) -> float:
        """The mean exposure of the available, at the least."""
        return self.needed / self.available

    def lacking(self, cap: float) -> int:
        """How many more it takes for that mean to meet the cap."""
        return max(math.ceil(self.needed / cap - TOLERANCE) - self.available, 0)


def supplies(blueprint: Blueprint, programme: Programme, forced: Ints) -> list[Supply]:
    """The supply for each hard rule that asks for some of a kind, the scarcest first."""
    is_forced, usable, found = np.zeros(programme.width, dtype=bool), programme.upper > 0, []
    is_forced[forced] = True
    for clause, columns, lower in _minimums(blueprint):
        needed = math.ceil(lower - TOLERANCE) - int(is_forced[columns].sum())
        if needed > 0:
            found.append(Supply(clause, needed, int((usable & ~is_forced)[columns].sum())))
    return sorted(found, key=lambda supply: -supply.exposure)


def _minimums(blueprint: Blueprint) -> Iterator[tuple[Clause, Ints, float]]:
    for clause in blueprint.clauses:
        quota = clause.quota(len(blueprint.pool), blueprint.lengths[0])
        if quota and clause.is_hard and clause.lower > 0 and np.isin(quota.values, (0, 1)).all():
            yield clause, quota.columns[quota.values == 1], quota.lower


def lowest_cap(
    blueprint: Blueprint, programme: Programme, forced: Ints
) -> tuple[float, list[Clause]]:
    """A rate that some item or passage besides the `forced` must reach, and the clauses at work.

    Exposure rates are the mean of many tests, so they meet the programme's rows. With s = 1 / cap,
    s times the rates lie between 0 and 1, and the largest such s is one linear programme.
    """
    matrix, whole = programme.matrix, programme.integers
    fixed = matrix[:, forced].sum(axis=1)
    ends = [programme.row_lower - fixed, programme.row_upper - fixed]
    blocks = [[matrix, sparse.csr_array(-end[:, None])] for end in ends]
    upper = np.append(programme.upper, _MOST_TESTS)
    upper[forced], upper[whole:-1] = 0, np.inf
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
