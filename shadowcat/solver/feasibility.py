"""Whether a blueprint can be met, and what it forces."""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import TimeLimitError
from shadowcat.solver.conflicts import explain
from shadowcat.solver.forcing import forced_columns
from shadowcat.solver.programme import Programme
from shadowcat.solver.search import Search
from shadowcat.solver.solution import Status
from shadowcat.solver.trials import ANY_GAP

__all__ = ["any_test", "forced_columns"]


def any_test(blueprint: Blueprint, programme: Programme, time_limit: float = 60.0) -> Floats:
    """A solution of the blueprint's programme, or the error that says why there is none."""
    found = Search(programme, ANY_GAP, time_limit, strict=True).best(np.ones(programme.items))
    if found.status is Status.INFEASIBLE:
        raise explain(blueprint)
    if found.x is None:
        raise TimeLimitError(
            f"in {time_limit:g} s no test was found that meets the blueprint, nor a proof that"
            " there is none",
            "widen the narrowest Sum and Average rules",
        )
    return found.x
