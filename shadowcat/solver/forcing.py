"""The items and passages that a blueprint puts in every test, and the rules that do it."""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Origin, Total
from shadowcat.solver.irreducible import find_conflict
from shadowcat.solver.programme import Programme
from shadowcat.solver.search import Search
from shadowcat.solver.solution import ANY_GAP, Status
from shadowcat.solver.trials import HardRule, Trials, hard_rules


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
    blueprint: Blueprint, forced: Ints, time_limit: float = 20.0
) -> dict[int, tuple[Origin, ...]]:
    """For each forced column, an irreducible set of rules that force it; none if time ran out."""
    trials, rules = Trials(blueprint, time_limit), hard_rules(blueprint)
    reasons: dict[int, tuple[Origin, ...]] = {}
    for rule in rules:
        for clause in rule.clauses:
            if (
                isinstance(clause, Total)
                and clause.is_count
                and clause.lower >= len(clause.columns)
            ):
                reasons = dict.fromkeys(clause.columns.tolist(), (rule.origin,)) | reasons
    for column in forced.tolist():
        if column not in reasons and trials.seconds:
            absent = Total(
                origin=Origin(""), subject="", upper=0, columns=np.array([column]),
                values=np.ones(1),
            )  # fmt: skip
            conflict = find_conflict(trials, rules, [HardRule((absent,))]) or []
            reasons[column] = tuple(rule.origin for rule in conflict if isinstance(rule, HardRule))
    return {column: reasons.get(column, ()) for column in forced.tolist()}
