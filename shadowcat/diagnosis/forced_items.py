"""The items and passages that a blueprint puts in every test, and the rules that do it."""

from collections.abc import Sequence

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.diagnosis.feasibility_checks import FeasibilityChecks
from shadowcat.diagnosis.irreducible import find_conflict
from shadowcat.diagnosis.requirements import HardRule, clauses_of, hard_rules
from shadowcat.solver.programme import Programme
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP, Status


def forced_columns(programme: Programme, x: Floats, time_limit: float = 1.0) -> Ints:
    """The items and passages that every test holds, given one test `x`.

    The candidates start as the columns of `x`. Each solve avoids them as far as it can, and those
    that it does without are struck off. Past the time limit, only included columns are certain.
    """
    candidates = np.flatnonzero(x[programme.columns.integers])
    while len(candidates):
        search = Search(programme, ANY_GAP, time_limit)
        search.avoid(np.bincount(candidates).astype(float))
        found = search.best(np.ones(programme.items))
        assert found.x is not None
        kept = candidates[found.x[candidates] > 0]
        if len(kept) == len(candidates):
            return kept if found.status is Status.OPTIMAL else np.flatnonzero(programme.lower)
        candidates = kept
    return candidates


def rules_that_force(
    blueprint: Blueprint, forced: Ints, extra: Sequence[HardRule] = (), time_limit: float = 20.0
) -> dict[int, tuple[str, ...]]:
    """For each forced column, the names of an irreducible set of rules; none if time ran out."""
    checks = FeasibilityChecks(blueprint, time_limit)
    rules = [*hard_rules(blueprint), *extra]
    reasons: dict[int, tuple[str, ...]] = {}
    for clause in clauses_of(rules):
        if (count := clause.as_count()) and count.lower >= len(count.columns):
            reasons = dict.fromkeys(count.columns.tolist(), (clause.origin.name,)) | reasons
    for column in forced.tolist():
        if column not in reasons and checks.seconds:
            conflict = find_conflict(checks, rules, [HardRule.exactly(0, np.array([column]))])
            reasons[column] = tuple(dict.fromkeys(rule.origin.name for rule in conflict or ()))
    return {column: reasons.get(column, ()) for column in forced.tolist()}
