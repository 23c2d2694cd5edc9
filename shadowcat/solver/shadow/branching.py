"""One solve: branch and bound on the warm relaxation, then HiGHS's own if that drags on."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.shadow.relaxation import Relaxation, UndecidedError
from shadowcat.solver.shadow.rounding import SwapRounding
from shadowcat.solver.solution import ANY_GAP, Solution, Status

NODE_BUDGET = 300
_SWAP_AT = frozenset({1, 2, 4, 8, 16, 32, 64, 128})
"""The branchings on items at which swaps are tried. Under counts alone the first few suffice."""
_WHOLE = 1e-9


class Branching:
    """Looks for a solution until none can be worth more than `enough(the best so far)`.

    The time limit never ends a search that has no solution yet unless it is `strict`.
    """

    def __init__(
        self,
        relaxation: Relaxation,
        enough: Callable[[Floats, float], float],
        unit: float,
        deadline: float,
        strict: bool,
    ) -> None:
        self._relaxation, self._enough, self._unit = relaxation, enough, unit
        self._deadline, self._strict = deadline, strict
        self._x: Floats | None = None
        self._value = self._cutoff = self._bound = -math.inf
        self._root: tuple[float, Floats, Floats] | None = None
        self._nodes = self._forks = 0

    def offer(self, x: Floats, value: float) -> None:
        """Take a feasible solution if it is the best so far."""
        if value > self._value:
            self._x, self._value, self._cutoff = x, value, self._enough(x, value)

    def _worth(self, x: Floats) -> float:
        return float(self._relaxation.costs[: len(x)].dot(x))

    def run(self) -> Solution:
        try:
            self._explore()
        except UndecidedError:
            self._relaxation.loaded = False
            return self._hand_over()
        finally:
            if self._root:
                self._relaxation.prices = self._root[2]
        if self._x is None:
            return Solution(Status.INFEASIBLE, bound=-math.inf)
        return Solution(Status.OPTIMAL, self._x, self._value, max(self._bound, self._value))

    def _explore(self) -> None:
        relaxation = self._relaxation
        self._nodes += 1
        if self._nodes > 1 and (self._nodes > NODE_BUDGET or time.monotonic() > self._deadline):
            raise UndecidedError
        bound, slot = self._settle()
        if slot < 0:
            self._bound = max(self._bound, bound)
            return
        self._root = self._root or (bound, relaxation.reduced_costs, relaxation.prices)
        sides = (1.0, 0.0) if relaxation.values[slot] > 0.55 else (0.0, 1.0)
        if relaxation.columns[slot] < relaxation.programme.items:
            self._forks += 1
            if self._forks in _SWAP_AT and (self._forks > 2 or relaxation.structure.has_sums):
                self._try_swaps(bound)
        try:
            for side in sides:
                if bound <= self._cutoff:
                    self._bound = max(self._bound, bound)
                    break
                relaxation.restrict(slot, side, side)
                self._explore()
        finally:
            relaxation.restrict(slot, 0.0, 1.0)

    def _try_swaps(self, bound: float) -> None:
        """From the relaxation's solution rounded, and on from whatever that finds."""
        relaxation = self._relaxation
        start, items = (
            relaxation.values.copy(),
            relaxation.columns < relaxation.programme.items,
        )
        fractions = start[items]
        rounded = np.zeros(len(fractions))
        rounded[(-fractions).argsort()[: round(fractions.sum())]] = 1
        start[items] = rounded
        swaps = SwapRounding(relaxation, 50 if self._forks == 1 else 110)
        while bound > self._cutoff and (x := swaps.best_near(start, self._value)) is not None:
            if (value := self._worth(x)) <= self._value + _WHOLE * self._unit:
                break
            self.offer(x, value)
            start = x[relaxation.columns]

    def _settle(self) -> tuple[float, int]:
        """The bound of this node, and the working column to branch on, or -1 if it is done."""
        relaxation = self._relaxation
        while relaxation.solve():
            bound = relaxation.bound()
            if bound <= self._cutoff:
                return bound, -1
            slot, x = self._fractional()
            value, broken = self._worth(x), relaxation.broken_rows(x)
            if len(broken):
                relaxation.enforce(broken)
            elif slot < 0:
                self.offer(x, value)
                if bound <= self._cutoff:
                    return bound, -1
            # What the columns outside add to the bound matters once it is all that blocks a proof.
            excess, allowed = bound - value, _WHOLE * self._unit
            if slot >= 0 and self._x is not None and value > self._cutoff:
                allowed = max(allowed, 0.1 * (self._cutoff - self._value))
            priced = excess > allowed and relaxation.price(0.03 * self._unit)
            if not (priced or len(broken)):
                if slot < 0 and excess > 1e-5 * self._unit:
                    raise UndecidedError
                return bound, slot
        return -math.inf, -1

    def _fractional(self) -> tuple[int, Floats]:
        """The slot to branch on, passages first, and the relaxation's solution."""
        relaxation, programme = self._relaxation, self._relaxation.programme
        values, columns = relaxation.values, relaxation.columns
        whole = np.rint(values)
        if relaxation.width > programme.integers:
            whole = np.where(columns < programme.integers, whole, values)
        distance = np.abs(values - whole)
        if not len(values) or distance.item(slot := int(distance.argmax())) <= _WHOLE:
            return -1, relaxation.spread(whole)
        if programme.integers > programme.items:
            slot = int((distance + ((columns >= programme.items) & (distance > _WHOLE))).argmax())
        return slot, relaxation.spread(values)

    def _hand_over(self) -> Solution:
        """Give HiGHS what the merits at the root leave open."""
        relaxation, width = self._relaxation, self._relaxation.width
        lower, upper = relaxation.lower.copy(), relaxation.upper.copy()
        core = replace(
            relaxation.programme, lower=lower[:width], upper=upper[:width],
            row_lower=lower[width:], row_upper=upper[width:],
        )  # fmt: skip
        costs = relaxation.costs[:width]
        if self._x is None:
            limit = self._deadline - time.monotonic() if self._strict else math.inf
            found = solve_integer(core, costs, gap=ANY_GAP, time_limit=limit)
            if found.x is None:
                return found
            self.offer(found.x, found.value)
        assert self._x is not None
        bound, reduced_costs, _ = self._root or (relaxation.bound(), relaxation.reduced_costs, None)
        cutoff, left = self._cutoff, self._deadline - time.monotonic()
        proven = bound <= cutoff
        if left > 0 and not proven:
            hopeless = np.flatnonzero(
                bound + np.minimum(reduced_costs[: core.integers], 0) <= cutoff
            )
            upper[hopeless] = self._x[hopeless]
            margin = cutoff - self._value
            found = solve_integer(core, costs, absolute_gap=margin, time_limit=left, start=self._x)
            if found.x is not None:
                self.offer(found.x, found.value)
                bound, proven = min(bound, max(found.bound, cutoff)), found.status is Status.OPTIMAL
        return Solution(Status.OPTIMAL if proven else Status.FEASIBLE, self._x, self._value, bound)
