"""The lowest overlap between examinees that a blueprint allows."""

from typing import NamedTuple

import numpy as np

from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme

_MOST_ROUNDS = 500
_NEAR = 0.01


class LowestOverlap(NamedTuple):
    bound: float
    """No tests have less."""
    found: float
    """That of some exposure rates which meet the rules on average."""


def lowest_overlap(programme: Programme, enough: float = 0.0) -> LowestOverlap:
    """For a feasible programme of one length. The search ends once it has found `enough`.

    Exposure rates are the mean of many tests, so they meet the programme's rows, and the overlap
    is their sum of squares over the length. That is minimised by Frank and Wolfe's method.
    """
    relaxation = LinearRelaxation(programme)
    items = programme.columns.items
    costs = np.zeros(programme.width)
    rates = np.zeros(programme.items)
    bound = found = 0.0
    for _ in range(_MOST_ROUNDS):
        costs[items] = -rates
        least_used = relaxation.best(costs)
        assert least_used is not None
        direction = least_used.x[items] - rates
        length = float(least_used.x[items].sum())
        slope = float(rates @ direction)
        bound = max(bound, length / len(rates), found + 2 * slope / length)
        best_step = -slope / max(float(direction @ direction), 1e-12)
        rates += direction * (min(best_step, 1) if found else 1)
        found = float(rates @ rates) / length
        if found <= max(enough, bound * (1 + _NEAR)):
            break
    return LowestOverlap(bound, found)
