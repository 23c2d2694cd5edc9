"""A test that meets the blueprint, or the reason why there is none."""

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.diagnosis.conflicts import explain
from shadowcat.diagnosis.feasibility_checks import any_solution
from shadowcat.errors import TimeLimitError
from shadowcat.solver.programme import Programme
from shadowcat.solver.solution import Status

_FIRST_TRY_SECONDS = 1.0


def any_test(blueprint: Blueprint, programme: Programme, time_limit: float = 60.0) -> Floats:
    """A solution of the blueprint's programme, or the error that says why there is none."""
    found = any_solution(programme, min(_FIRST_TRY_SECONDS, time_limit))
    if found.status is Status.UNKNOWN:
        # A conflict can be far quicker to prove among a few rules than among all.
        if (error := explain(blueprint, time_limit=time_limit / 4)).conflicts:
            raise error
        found = any_solution(programme, time_limit * 3 / 4)
    if found.status is Status.INFEASIBLE:
        raise explain(blueprint)
    if found.x is None:
        raise TimeLimitError(
            f"in {time_limit:g} s no test was found that meets the blueprint, nor a proof that"
            " there is none",
            "widen the narrowest Sum and Average rules",
        )
    return found.x
