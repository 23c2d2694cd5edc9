"""Whether a blueprint can be met, and what it forces."""

from __future__ import annotations

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import TimeLimitError
from shadowcat.solver.conflicts import diagnose, explain
from shadowcat.solver.forcing import forced_columns
from shadowcat.solver.programme import Programme
from shadowcat.solver.solution import Status
from shadowcat.solver.trials import Trials

__all__ = ["any_test", "forced_columns"]

_AT_ONCE = 1.0


def any_test(blueprint: Blueprint, programme: Programme, time_limit: float = 60.0) -> Floats:
    """A solution of the blueprint's programme, or the error that says why there is none."""
    trials = Trials(blueprint, time_limit)
    trials.patience = _AT_ONCE
    found = trials.one(programme)
    if found.status is Status.UNKNOWN:
        # A conflict can be far quicker to prove among a few rules than among all.
        if error := diagnose(blueprint, time_limit=time_limit / 4):
            raise error
        trials.patience = time_limit
        found = trials.one(programme)
    if found.status is Status.INFEASIBLE:
        raise explain(blueprint)
    if found.x is None:
        raise TimeLimitError(
            f"in {time_limit:g} s no test was found that meets the blueprint, nor a proof that"
            " there is none",
            "widen the narrowest Sum and Average rules",
        )
    return found.x
