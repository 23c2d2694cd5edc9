"""PuLP variables for a pool, and rules from the constraints that users write over them."""

from __future__ import annotations

import re
from typing import Any

from shadowcat.blueprint.rules import Linear
from shadowcat.errors import InputError, listing
from shadowcat.irt.pool import Pool


def _name(unit: str, id: str) -> str:
    """A name that PuLP keeps as it is. No two ids share one, whatever pool they are in."""
    return f"{unit}_" + re.sub(r"\W", lambda mark: f".{ord(mark[0]):x}.", id, flags=re.ASCII)


class Variables:
    """The variables of a pool's items and stimuli, by id."""

    def __init__(self, pool: Pool) -> None:
        import pulp

        self._problem = problem = pulp.LpProblem("test")
        self.items, self.stimuli = (
            {id: problem.add_variable(_name(unit, id), cat="Binary") for id in ids}
            for unit, ids in [("item", pool.ids), ("stimulus", pool.stimuli.ids)]
        )


def rule_of(constraint: Any, pool: Pool, name: str, weight: float | None) -> Linear:
    """The rule that says what the PuLP constraint says."""
    sense = getattr(constraint, "sense", None)
    if sense not in (-1, 0, 1):
        raise InputError(
            f"the constraint is a {type(constraint).__name__}, and not a PuLP comparison",
            'compare with <=, >= or ==, as in x["A1"] + x["A2"] <= 1 where x = model.variables()',
        )
    terms = {variable.name: float(value) for variable, value in constraint.items()}
    items, stimuli = (
        {id: terms.pop(key) for id in ids if (key := _name(unit, id)) in terms}
        for unit, ids in [("item", pool.ids), ("stimulus", pool.stimuli.ids)]
    )
    if terms:
        raise InputError(
            f"the constraint holds {listing(terms)}, which is no item or stimulus of this model",
            "use only the variables of model.variables()",
        )
    bound = 0.0 - float(constraint.constant)
    lower, upper = bound if sense >= 0 else None, bound if sense <= 0 else None
    return Linear(items, lower, upper, stimuli, name=name, weight=weight)
