"""A cache of the first few shadow tests, which many examinees have in common."""

from typing import Any

from shadowcat.arrays import Floats
from shadowcat.solver.solution import Solution

_MOST_NUMBERS_KEPT = 4_000_000


class Openings:
    """Solutions and their dual prices, by a hash of everything that they were worked out from.

    Examinees who have given the same answers face the same programme. Each of the first `depth`
    solves depends on its key alone, so results are the same whether it is cached or not.
    """

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self._known: dict[int, tuple[Solution, Floats]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Openings, (self.depth,)  # a worker process starts with an empty cache

    @staticmethod
    def key(before: int, *arrays: Floats) -> int:
        """For the solve with these costs and bounds, after the one with the key `before`."""
        return hash((before, *[array.tobytes() for array in arrays]))

    def get(self, key: int) -> tuple[Solution, Floats] | None:
        return self._known.get(key)

    def keep(self, key: int, solution: Solution, prices: Floats) -> None:
        if 2 * len(prices) * len(self._known) < _MOST_NUMBERS_KEPT:
            self._known[key] = solution, prices
