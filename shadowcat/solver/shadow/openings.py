"""The first few solves of a series, which many series share."""

from __future__ import annotations

from typing import Any

from shadowcat.arrays import Floats
from shadowcat.solver.solution import Solution

_BUDGET = 4_000_000
"""How many numbers may be kept."""


class Openings:
    """Solutions, with their prices, by everything that they were worked out from.

    Examinees who have given the same answers face the same programme. Within `depth` solves of
    the start, each solve depends on its key alone, so results are the same whether it is found
    here or made again.
    """

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self._known: dict[int, tuple[Solution, Floats]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Openings, (self.depth,)

    @staticmethod
    def key(before: int, *arrays: Floats) -> int:
        """For the solve with these costs and bounds, after the one with the key `before`."""
        return hash((before, *[array.tobytes() for array in arrays]))

    def get(self, key: int) -> tuple[Solution, Floats] | None:
        return self._known.get(key)

    def keep(self, key: int, solution: Solution, prices: Floats) -> None:
        if 2 * len(prices) * len(self._known) < _BUDGET:
            self._known[key] = solution, prices
