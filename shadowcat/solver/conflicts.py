"""Why a blueprint cannot be met."""

from __future__ import annotations

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Total
from shadowcat.errors import InfeasibleError, Problem, counted


def explain(blueprint: Blueprint) -> InfeasibleError:
    """Why no test meets the blueprint."""
    problems = [
        Problem(
            f"{clause} cannot be met: the pool has only {counted(len(clause.columns), 'match')}",
            f"set the minimum to {len(clause.columns)} or less, or add to the pool",
            *clause.origin[1:],
        )
        for clause in blueprint.clauses
        if isinstance(clause, Total)
        and not clause.weight
        and clause.lower > clause.values.clip(0).sum()
    ]
    together = Problem("no test can meet all the rules together", "loosen or switch off some")
    error: InfeasibleError = InfeasibleError.of(problems or [together])
    return error
