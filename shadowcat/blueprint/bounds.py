"""The bounds of a rule, checked."""

import math
from typing import Any

import numpy as np

from shadowcat.errors import InputError

LARGEST = 1e9
"""No bound, attribute or coefficient in a rule may be larger."""


def checked_bounds(lower: float | None, upper: float | None) -> dict[str, Any]:
    if lower is None and upper is None:
        raise InputError("the rule has neither bound", "give LB, UB or both")
    low = -math.inf if lower is None else lower
    high = math.inf if upper is None else upper
    if not low <= high or low > LARGEST or high < -LARGEST:
        raise InputError(
            f"no value lies between the lower bound {low:g} and the upper bound {high:g}",
            "give a lower bound that is no more than the upper one",
        )
    return {"lower": float(low), "upper": float(high)}


def whole_bounds(lower: float | None, upper: float | None) -> dict[str, float]:
    """Bounds on a size, which are rounded."""
    return {side: float(np.round(bound)) for side, bound in checked_bounds(lower, upper).items()}
