"""Whether a blueprint can be met, and what it forces."""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import TimeLimitError
from shadowcat.solver.conflicts import explain
from shadowcat.solver.programme import Programme
from shadowcat.solver.search import Search
from shadowcat.solver.solution import Status

_ANY = 1e9
"""A gap that every solution meets."""


def any_test(blueprint: Blueprint, programme: Programme, time_limit: float = 60.0) -> Floats:
    """A solution of the blueprint's programme, or the error that says why there is none."""
    found = Search(programme, _ANY, time_limit, strict=True).best(np.ones(programme.items))
    if found.status is Status.INFEASIBLE:
        raise explain(blueprint)
    if found.x is None:
        raise TimeLimitError(
            f"in {time_limit:g} s no test was found that meets the blueprint, nor a proof that"
            " there is none",
            "widen the narrowest Sum and Average rules",
        )
    return found.x


def forced_columns(programme: Programme, x: Floats, time_limit: float = 1.0) -> Ints:
    """The items and passages that every test holds, given one test `x`.

    Tests that share as little as possible with the candidates strike them off, until one that
    holds them all is proven the least. Past the time limit, only what a rule includes is certain.
    """
    candidates = np.flatnonzero(x[: programme.integers])
    while len(candidates):
        search, penalties = Search(programme, _ANY, time_limit), np.zeros(programme.width)
        penalties[candidates] = 1
        search.avoid(penalties)
        found = search.best(np.ones(programme.items))
        assert found.x is not None
        kept = candidates[found.x[candidates] > 0]
        if len(kept) == len(candidates):
            return kept if found.status is Status.OPTIMAL else np.flatnonzero(programme.lower)
        candidates = kept
    return candidates
