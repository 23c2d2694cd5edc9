"""The items and passages that a blueprint puts in every test, and the rules that do it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause, Origin
from shadowcat.diagnosis.feasibility_checks import (
    FeasibilityChecks,
    HardRule,
    clauses_of,
    exactly,
    hard_rules,
)
from shadowcat.diagnosis.irreducible import find_conflict
from shadowcat.solver.programme import Programme
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP, Status


def forced_columns(programme: Programme, x: Floats, time_limit: float = 1.0) -> Ints:
    """The items and passages that every test holds, given one test `x`.

    Tests that share as little as possible with the candidates strike them off, until one that
    holds them all is proven the least. Past the time limit, only what a rule includes is certain.
    """
    candidates = np.flatnonzero(x[: programme.integers])
    while len(candidates):
        search, penalties = Search(programme, ANY_GAP, time_limit), np.zeros(programme.width)
        penalties[candidates] = 1
        search.avoid(penalties)
        found = search.best(np.ones(programme.items))
        assert found.x is not None
        kept = candidates[found.x[candidates] > 0]
        if len(kept) == len(candidates):
            return kept if found.status is Status.OPTIMAL else np.flatnonzero(programme.lower)
        candidates = kept
    return candidates


def forcing_rules(
    blueprint: Blueprint, forced: Ints, given: Sequence[Clause] = (), time_limit: float = 20.0
) -> dict[int, tuple[Origin, ...]]:
    """For each forced column, an irreducible set of rules that force it; none if time ran out.

    The `given` clauses count as rules beside the blueprint's.
    """
    checks = FeasibilityChecks(blueprint, time_limit)
    rules = hard_rules(blueprint) + [HardRule((clause,)) for clause in given]
    reasons: dict[int, tuple[Origin, ...]] = {}
    for clause in clauses_of(rules):
        if (count := clause.as_count()) and count.lower >= len(count.columns):
            reasons = dict.fromkeys(count.columns.tolist(), (clause.origin,)) | reasons
    for column in forced.tolist():
        if column not in reasons and checks.seconds:
            absent = HardRule((exactly(0, np.array([column])),))
            conflict = find_conflict(checks, rules, [absent]) or []
            reasons[column] = tuple(rule.origin for rule in conflict if isinstance(rule, HardRule))
    return {column: reasons.get(column, ()) for column in forced.tolist()}
