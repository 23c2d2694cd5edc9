"""One solve: branch and bound on the warm relaxation, then HiGHS's own if that drags on."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.relaxation import Relaxation, UndecidedError
from shadowcat.solver.solution import Solution, Status

NODE_BUDGET = 400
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
        self._root: tuple[float, Floats] | None = None
        self._nodes = 0

    def offer(self, x: Floats) -> None:
        """Take a feasible solution if it is the best so far."""
        value = float(np.dot(self._relaxation.costs[: len(x)], x))
        if value > self._value:
            self._x, self._value, self._cutoff = x, value, self._enough(x, value)

    def run(self) -> Solution:
        try:
            self._explore()
        except UndecidedError:
            return self._hand_over()
        if self._x is None:
            return Solution(Status.INFEASIBLE, bound=-math.inf)
        return Solution(Status.OPTIMAL, self._x, self._value, max(self._bound, self._value))

    def _explore(self) -> None:
        relaxation = self._relaxation
        self._nodes += 1
        if self._nodes > NODE_BUDGET or (self._nodes > 1 and time.monotonic() > self._deadline):
            raise UndecidedError
        bound, slot = self._settle()
        if slot < 0:
            self._bound = max(self._bound, bound)
            return
        self._root = self._root or (bound, relaxation.reduced)
        column = relaxation.columns.item(slot)
        try:
            for side in (1.0, 0.0) if relaxation.values[slot] > 0.3 else (0.0, 1.0):
                if bound <= self._cutoff:
                    self._bound = max(self._bound, bound)
                    break
                relaxation.restrict(column, side, side)
                self._explore()
        finally:
            relaxation.restrict(column, 0.0, 1.0)

    def _settle(self) -> tuple[float, int]:
        """The bound of this node, and the working column to branch on, or -1 if it is done."""
        relaxation = self._relaxation
        while relaxation.solve():
            bound = relaxation.bound()
            if bound <= self._cutoff:
                return bound, -1
            slot, x = self._fractional()
            broken = relaxation.broken_rows(x)
            if len(broken):
                relaxation.enforce(broken)
            elif slot < 0:
                self.offer(x)
                if bound <= self._cutoff:
                    return bound, -1
            if not relaxation.price(1e-9 * self._unit, 0.03 * self._unit) and not len(broken):
                return bound, slot
        return -math.inf, -1

    def _fractional(self) -> tuple[int, Floats]:
        """The slot to branch on, passages first, and the relaxation's solution."""
        relaxation, programme = self._relaxation, self._relaxation.programme
        values, columns = relaxation.values, relaxation.columns
        whole = values.round()
        if programme.width > programme.integers:
            whole = np.where(columns < programme.integers, whole, values)
        distance = np.abs(values - whole)
        if programme.integers > programme.items:
            distance[(columns >= programme.items) & (distance > _WHOLE)] += 1
        slot = int(distance.argmax())
        if distance[slot] > _WHOLE:
            return slot, relaxation.spread(values)
        return -1, relaxation.spread(whole)

    def _hand_over(self) -> Solution:
        """Give HiGHS what reduced costs at the root leave open."""
        relaxation, width = self._relaxation, self._relaxation.width
        lower, upper = relaxation.lower.copy(), relaxation.upper.copy()
        root_bound, reduced = self._root or (math.inf, relaxation.costs)
        if self._x is not None:
            hopeless = np.flatnonzero(
                root_bound + reduced[: relaxation.programme.integers] <= self._cutoff
            )
            upper[hopeless] = np.maximum(self._x[hopeless], lower[hopeless])
        core = replace(
            relaxation.programme,
            lower=lower[:width],
            upper=upper[:width],
            row_lower=lower[width:],
            row_upper=upper[width:],
        )
        costs, left = relaxation.costs[:width], max(self._deadline - time.monotonic(), 0.0)
        while True:
            margin = 0.0 if self._x is None else max(self._cutoff - self._value, 0.0)
            if self._x is None:
                found = solve_integer(
                    core, costs, gap=1e9, time_limit=left if self._strict else math.inf
                )
                if found.x is None:
                    return found
                self.offer(found.x)
                left = max(self._deadline - time.monotonic(), 0.0)
                continue
            found = Solution(Status.UNKNOWN)
            if left:
                found = solve_integer(
                    core, costs, absolute_gap=margin, time_limit=left, start=self._x
                )
            cut = self._cutoff
            if found.x is not None:
                self.offer(found.x)
            bound = min(root_bound, max(found.bound, cut))
            proven = found.status is Status.OPTIMAL or bound <= self._cutoff
            return Solution(
                Status.OPTIMAL if proven else Status.FEASIBLE, self._x, self._value, bound
            )
