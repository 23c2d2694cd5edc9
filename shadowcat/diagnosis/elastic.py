"""Elastic programmes, whose slacks let rules give way: to see which must, and by how little."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.clauses import Clause, Row
from shadowcat.diagnosis.feasibility_checks import (
    LARGEST_JOINT,
    FeasibilityChecks,
    joint,
    sum_of_forms,
)
from shadowcat.diagnosis.requirements import Requirement
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import with_columns, with_rows
from shadowcat.solver.solution import Solution, Status

_LEAST_PRICE = 1e-7
_NEAR_ENOUGH = 0.02
"""How far a change may lie from the least, in items."""


class Side(NamedTuple):
    """One bound of one row, as values · x ≥ bound in units of about one item."""

    rule: Requirement
    clause: Clause
    sign: int
    """1 for the lower bound, -1 for the upper."""
    row: Row

    @property
    def slack_key(self) -> Hashable:
        """The same for sides that share one written bound, as an attribute's values may."""
        clause = self.clause
        return (self.rule, self.sign, clause.lower, clause.upper) if clause.adjustable else id(self)


def sides_of(rules: Sequence[Requirement]) -> Iterator[Side]:
    for rule in rules:
        for clause in rule.clauses:
            size = clause.item_size()
            for row in clause.rows():
                for sign, bound in [(1, row.lower), (-1, row.upper)]:
                    if math.isfinite(bound):
                        scaled = Row(row.columns, row.values * sign / size, bound * sign / size)
                        yield Side(rule, clause, sign, scaled)


def elastic(base: Programme, sides: Sequence[Side], slacks: Ints, costs: Floats) -> Programme:
    """The programme with a slack column for each cost, and each side as a row with its slack."""
    columns = [
        np.append(side.row.columns, base.width + at) for side, at in zip(sides, slacks, strict=True)
    ]
    values = np.concatenate([[], *(np.append(side.row.values, 1.0) for side in sides)])
    entries = values, np.concatenate([[], *columns]).astype(int), np.cumsum([0, *map(len, columns)])
    rows = sparse.csr_array(entries, shape=(len(sides), base.width + len(costs)))
    with_slacks = with_columns(base, costs, (0, np.inf))
    return with_rows(with_slacks, rows, ([side.row.lower for side in sides], np.inf))


def infeasible_when_relaxed(
    checks: FeasibilityChecks, requirements: Sequence[Requirement]
) -> list[Requirement] | None:
    """Some requirements whose linear relaxation is infeasible, the highest dual prices first.

    One slack serves all rules. At its least value few rows have a price, and those conflict.
    """
    sides = list(sides_of(requirements))
    one = elastic(checks.programme([]), sides, np.zeros(len(sides), dtype=int), -np.ones(1))
    total = sum_of_forms(one, checks.forms, checks.uses(requirements))
    least = LinearRelaxation(total).best(total.costs)
    if least is None or least.x[total.columns.shortfalls].sum() < 1e-6:
        return None
    # Limits on use have no rows to price. The length goes first even without a price, since it
    # often does the work of many counts.
    length = checks.blueprint.length
    blame = {r: 0.0 if r.clauses and length not in r.clauses else math.inf for r in requirements}
    for side, price in zip(sides, np.abs(least.prices[-len(sides) :]), strict=True):
        blame[side.rule] += price
    return sorted((r for r in blame if blame[r] > _LEAST_PRICE), key=lambda r: -blame[r])


def nearest_forms(
    checks: FeasibilityChecks, requirements: Sequence[Requirement], movable: Sequence[Requirement]
) -> tuple[list[Ints], Status] | None:
    """Forms that meet the requirements if the `movable` ones' bounds move, by the least in all."""
    if not checks.seconds:
        return None
    uses = checks.uses(requirements)
    base = checks.programme([each for each in requirements if each not in movable])
    programme, whole_slacks = _with_movable_bounds(base, movable, checks.blueprint.length)
    forms = checks.forms if (uses < checks.forms).any() else 1
    if forms > 1:
        total = _least(_elastic_sum(programme, forms, uses, whole_slacks), checks.seconds)
        if total.status is Status.INFEASIBLE:
            return None
        if total.x is not None and (split := _split_elastic_sum(checks, programme, total.x)):
            return split, total.status
        if forms * base.width > LARGEST_JOINT:
            return None
        programme = joint(programme, forms, uses)
    found = _least(programme, min(checks.seconds, checks.solve_limit / (3 if forms == 1 else 1)))
    if found.x is None:
        return None
    chosen = found.x[: forms * base.width].reshape(forms, -1)[:, base.columns.items]
    return [np.flatnonzero(form) for form in chosen], found.status


def _with_movable_bounds(
    base: Programme, rules: Sequence[Requirement], length: Clause
) -> tuple[Programme, int]:
    """The programme with a slack for each bound, the whole ones first, and how many those are."""
    sides = sorted(sides_of(rules), key=lambda side: not _has_whole_slack(side.clause))
    clause_of: dict[Hashable, Clause] = {}
    for side in sides:
        clause_of.setdefault(side.slack_key, side.clause)
    slack_of = {key: at for at, key in enumerate(clause_of)}
    # Of equal changes, prefer a written bound to an exception or to the length.
    costs = [-1.0 if c.adjustable and c is not length else -1.01 for c in clause_of.values()]
    slacks = np.array([slack_of[side.slack_key] for side in sides], dtype=int)
    whole_slacks = sum(map(_has_whole_slack, clause_of.values()))
    return elastic(base, sides, slacks, np.array(costs)), whole_slacks


def _has_whole_slack(clause: Clause) -> bool:
    bounds = clause.lower, clause.upper
    return clause.is_whole() and all(math.isinf(bound) or bound % 1 == 0 for bound in bounds)


def _least(programme: Programme, seconds: float) -> Solution:
    return solve_integer(programme, programme.costs, absolute_gap=_NEAR_ENOUGH, time_limit=seconds)


def _elastic_sum(programme: Programme, forms: int, uses: Floats, whole_slacks: int) -> Programme:
    """The sum of forms that all have the same slacks."""
    scale = np.ones(programme.width)
    scale[programme.columns.shortfalls] = forms
    return replace(
        sum_of_forms(programme, forms, uses),
        matrix=sparse.csr_array(programme.matrix @ sparse.diags_array(scale)),
        integers=programme.integers + whole_slacks,
    )


def _split_elastic_sum(checks: FeasibilityChecks, programme: Programme, x: Floats) -> list[Ints]:
    """The items of forms that make up a solution of `_elastic_sum`; none if that fails."""
    is_slack = np.arange(programme.width) >= programme.integers
    lower, upper = (np.where(is_slack, x, end) for end in (programme.lower, programme.upper))
    total = np.where(is_slack, x * checks.forms, x)
    forms = checks.split_into_forms(replace(programme, lower=lower, upper=upper), total)
    return [np.flatnonzero(form[programme.columns.items]) for form in forms or ()]
