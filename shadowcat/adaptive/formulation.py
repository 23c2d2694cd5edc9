"""A blueprint as the programme of its shadow tests, whose length and time can be changed."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import TOLERANCE, Clause, Mean, Row
from shadowcat.solver.programme import Programme, compile_programme

_LATENESS = 1.3
"""What it costs to be over the time budget by the time of an average item."""


class Formulation:
    """`seconds` are the items' expected times, if tests are paced."""

    def __init__(self, blueprint: Blueprint, seconds: Floats | None) -> None:
        self._means = [clause for clause in blueprint.clauses if _is_whole_mean(clause, blueprint)]
        timed = [] if seconds is None else [_time_row(seconds)]
        totals = [(Row(mean.columns, mean.values), None) for mean in self._means]
        self.programme = compile_programme(blueprint, extra=[*timed, *totals])
        self._mean_rows = self.programme.placed[len(timed) :]

    def length_bounds(self, shortest: int, longest: int) -> list[tuple[int, float, float]]:
        """Rows, each with the bounds that these lengths give it; none if a share rules them out.

        Rounding a share to whole items at a known length spares the solver finding that out.
        """
        bounds, lengths = [(0, float(shortest), float(longest))], np.array([shortest, longest])
        for row, mean in zip(self._mean_rows, self._means, strict=True):
            low = np.ceil((max(mean.lower, mean.values.min()) * lengths).min() - TOLERANCE)
            high = np.floor((min(mean.upper, mean.values.max()) * lengths).max() + TOLERANCE)
            bounds.append((row, float(low), float(high)))
        return bounds if all(low <= high for _, low, high in bounds) else []

    def at_length(self, programme: Programme, length: int) -> Programme:
        """This programme, which may have other bounds on its columns, for tests of one length."""
        lower, upper = programme.row_lower.copy(), programme.row_upper.copy()
        for row, least, most in self.length_bounds(length, length):
            lower[row], upper[row] = least, most
        return replace(programme, row_lower=lower, row_upper=upper)


def _time_row(seconds: Floats) -> tuple[Row, float | None]:
    """A soft row, so that a shadow test exists however late it is."""
    row = Row(np.arange(len(seconds)), seconds, upper=float(seconds.sum()))
    return row, _LATENESS / float(seconds.mean())


def _is_whole_mean(clause: Clause, blueprint: Blueprint) -> TypeGuard[Mean]:
    """Whether a clause is a hard mean of whole numbers over the whole test, as a share is."""
    return (
        isinstance(clause, Mean)
        and clause.weight is None
        and np.array_equal(clause.columns, np.arange(len(blueprint.pool)))
        and bool((clause.values % 1 == 0).all())
    )
