"""A blueprint as the programme of its shadow tests, whose length and time can be changed."""

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import TOLERANCE, Row
from shadowcat.solver.programme import LENGTH, Programme, compile_programme
from shadowcat.solver.reshaping import with_row_bounds

TIME = "time"
"""The name of the row that adds up a paced test's expected seconds."""
_LATENESS = 1.3
"""What it costs to be over the time budget by the time of an average item."""


class Formulation:
    """`seconds` are the items' expected times, if tests are paced."""

    def __init__(self, blueprint: Blueprint, seconds: Floats | None) -> None:
        self.blueprint = blueprint
        self.seconds = seconds
        self._means = {f"total {at}": mean for at, mean in enumerate(blueprint.whole_means())}
        extra = {} if seconds is None else {TIME: _time_row(seconds)}
        extra |= {name: (Row(m.columns, m.values), None) for name, m in self._means.items()}
        self.programme = compile_programme(blueprint, extra=extra)

    def length_bounds(self, shortest: int, longest: int) -> dict[str, tuple[float, float]]:
        """The bounds that these lengths give the named rows; none if a share rules them out.

        Rounding a share to whole items at a known length spares the solver finding that out.
        """
        bounds = {LENGTH: (float(shortest), float(longest))}
        lengths = np.array([shortest, longest])
        for name, mean in self._means.items():
            low = np.ceil((max(mean.lower, mean.values.min()) * lengths).min() - TOLERANCE)
            high = np.floor((min(mean.upper, mean.values.max()) * lengths).max() + TOLERANCE)
            bounds[name] = float(low), float(high)
        return bounds if all(low <= high for low, high in bounds.values()) else {}

    def at_length(self, programme: Programme, length: int) -> Programme:
        """This programme, which may have other bounds on its columns, for tests of one length."""
        return with_row_bounds(programme, self.length_bounds(length, length))


def _time_row(seconds: Floats) -> tuple[Row, float | None]:
    """A soft row, so that a shadow test exists however late it is."""
    row = Row(np.arange(len(seconds)), seconds, upper=float(seconds.sum()))
    return row, _LATENESS / float(seconds.mean())
