"""PuLP variables for a pool, and rules from the constraints that users write over them."""

import re
from functools import cache
from typing import Any

from shadowcat.blueprint.rules import Linear
from shadowcat.errors import InputError, listing
from shadowcat.irt.pool import Pool


def _name(unit: str, id: str) -> str:
    """A name that PuLP keeps as it is. No two ids share one, whatever pool they are in."""
    return f"{unit}_" + re.sub(r"\W", lambda mark: f".{ord(mark[0]):x}.", id, flags=re.ASCII)


@cache
def _problem() -> Any:
    """One for all models: PuLP 4's variables die with their problem, and mix with no other's."""
    import pulp

    return pulp.LpProblem("test")


@cache
def _variable(unit: str, id: str) -> Any:
    """The variable that is 1 if the test holds this item or passage."""
    return _problem().add_variable(_name(unit, id), cat="Binary")


def rule_of(constraint: Any, pool: Pool, name: str, weight: float | None) -> Linear:
    """The rule that says what the PuLP constraint says."""
    sense = getattr(constraint, "sense", None)
    if sense not in (-1, 0, 1):
        raise InputError(
            f"the constraint is a {type(constraint).__name__}, and not a PuLP comparison",
            'write it like x["A"] + x["B"] <= 1 or x["A"] - x["B"] == 0, with'
            " x = model.variables()",
        )
    terms = {term.name: float(value) for term, value in constraint.items()}
    items, passages = (
        {id: terms.pop(key) for id in ids if (key := _name(unit, id)) in terms}
        for unit, ids in [("item", pool.ids), ("stimulus", pool.passages.ids)]
    )
    if terms:
        raise InputError(
            f"the constraint holds {listing(terms)}, which is no item or stimulus of this model",
            "use only the variables of model.variables()",
        )
    bound = 0.0 - float(constraint.constant)
    lower, upper = bound if sense >= 0 else None, bound if sense <= 0 else None
    return Linear(items, lower, upper, passages, name=name, weight=weight)


def variables(pool: Pool, unit: str) -> dict[str, Any]:
    """A variable for each "item", or each "stimulus", by its id."""
    if unit not in ("item", "stimulus"):
        raise InputError(f"there are no variables for {unit!r}", "use 'item' or 'stimulus'")
    return {id: _variable(unit, id) for id in (pool.ids if unit == "item" else pool.passages.ids)}
