"""What a solve returns."""

import math
from enum import StrEnum
from typing import NamedTuple

from shadowcat.arrays import Floats

ANY_GAP = 1e9
"""A gap that every solution meets."""


class Status(StrEnum):
    OPTIMAL = "optimal"
    """Proven to lie within the gap asked for."""
    FEASIBLE = "feasible"
    """The time limit came before the proof."""
    INFEASIBLE = "infeasible"
    UNKNOWN = "unknown"
    """The time limit came before any solution."""


class Solution(NamedTuple):
    """The best columns found, if any, their value, and a bound that no solution exceeds."""

    status: Status
    x: Floats | None = None
    value: float = -math.inf
    bound: float = math.inf
    shortfall_cost: float = 0.0
    """What soft rules have taken off the value."""

    @property
    def gap(self) -> float:
        """The distance to the bound, as a share of the gains alone."""
        return max(self.bound - self.value, 0.0) / max(abs(self.value + self.shortfall_cost), 1e-12)


NO_SOLUTION = Solution(Status.INFEASIBLE, bound=-math.inf)
