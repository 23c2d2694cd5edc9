"""One solve: branch and bound on the warm relaxation, then HiGHS's own if that takes too long."""

import heapq
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.shadow.relaxation import Relaxation, UndecidedError
from shadowcat.solver.shadow.rounding import SwapRounding
from shadowcat.solver.shadow.soft_swaps import SoftSwaps
from shadowcat.solver.solution import ANY_GAP, NO_SOLUTION, Solution, Status

NODE_BUDGET = 300
_USUAL_SIZE = 800
"""Working columns and rows. Once there is a solution, a smaller relaxation gets more nodes."""
_EASY_NODES = 8
"""Most solves need no more than these to prove the narrow gap. The others may take the wide one."""
_BRANCH_NEAR = 0.7
"""Setting a column to 1 rules out much, so dives do that, to a column that leans that way."""
_SWAP_AT = frozenset({1, 2, 4, 8, 16, 32, 64, 128})
"""The branchings on items at which swaps are tried. With counts alone, the first two are spared."""
_WHOLE = 1e-9

CutoffRule = Callable[[Floats, float, bool], float]
"""From a solution, its value, and whether the gap may be wide: the bound at or below which
nothing better need be sought."""


class _Root(NamedTuple):
    bound: float
    reduced_costs: Floats
    prices: Floats


class _Node(NamedTuple):
    """Open nodes sort by the highest bound, and then the newest."""

    minus_bound: float
    minus_number: int
    fixings: dict[int, float]
    """The values of the slots that have been branched on."""


@dataclass(eq=False)
class Branching:
    """Looks for solutions until none can be worth more than the incumbent's cutoff."""

    relaxation: Relaxation
    cutoff_of: CutoffRule
    unit: float
    """The size of the largest cost, to which tolerances are relative."""
    deadline: float
    strict: bool
    """Whether the deadline also ends a search that has no solution yet."""
    enough_nodes: float = math.inf
    """After so many, any solution will do. With such a limit, swaps improve each one found."""

    def __post_init__(self) -> None:
        self._incumbent: Floats | None = None
        self._value = self._cutoff = self._bound = -math.inf
        self._root: _Root | None = None
        self._open = [_Node(-math.inf, 0, {})]
        self._fixings: dict[int, float] = {}
        self._nodes = self._item_branchings = 0
        self._soft_swaps = SoftSwaps(self.relaxation) if self.enough_nodes < math.inf else None

    def offer(self, x: Floats, value: float) -> None:
        """Take a feasible solution if it is the best so far."""
        if self._soft_swaps:
            x = self._soft_swaps.improved(x)
            value = self.relaxation.value_of(x)
        if value > self._value:
            self._incumbent = x
            self._value = value
            self._cutoff = self.cutoff_of(x, value, self._nodes >= _EASY_NODES)

    def run(self) -> Solution:
        try:
            self._explore()
        except UndecidedError:
            self.relaxation.drop_working_set()
            return self._finish_with_highs()
        finally:
            if self._root:  # its prices are the best start for the next solve
                self.relaxation.use_prices(self._root.prices)
        if self._incumbent is None:
            return NO_SOLUTION
        return Solution(Status.OPTIMAL, self._incumbent, self._value, max(self._bound, self._value))

    def _explore(self) -> None:
        """Dive from the open node with the highest bound, until none is above the cutoff."""
        try:
            while self._open and -self._open[0].minus_bound > self._cutoff:
                self._move_to(heapq.heappop(self._open).fixings)
                while self._visit():
                    pass
        finally:
            self._move_to({})
        if self._open:
            self._bound = max(self._bound, -self._open[0].minus_bound)

    def _move_to(self, fixings: dict[int, float]) -> None:
        for slot in self._fixings:
            if slot not in fixings:
                self.relaxation.bound_slot(slot, 0.0, 1.0)
        for slot, side in fixings.items():
            if self._fixings.get(slot) != side:
                self.relaxation.bound_slot(slot, side, side)
        self._fixings = fixings

    def _visit(self) -> bool:
        """Solve the present node, and branch. Returns whether the dive goes on, to a child."""
        relaxation = self.relaxation
        if self._nodes and self._is_spent():
            raise UndecidedError
        bound, slot = self._solve_node()
        self._nodes += 1
        if self._nodes == _EASY_NODES and self._incumbent is not None:
            self._cutoff = self.cutoff_of(self._incumbent, self._value, True)
        if self._nodes >= self.enough_nodes and self._incumbent is not None:
            self._cutoff = math.inf
        if slot >= 0 and bound > self._cutoff:
            self._root = self._root or _Root(bound, relaxation.reduced_costs, relaxation.prices)
            if relaxation.columns[slot] < relaxation.programme.items:
                self._item_branchings = count = self._item_branchings + 1
                if count in _SWAP_AT and (count > 2 or relaxation.structure.has_sums):
                    self._try_swaps(bound)
        if slot < 0 or bound <= self._cutoff:
            self._bound = max(self._bound, bound)
            return False
        heapq.heappush(self._open, _Node(-bound, -self._nodes, self._fixings | {slot: 0.0}))
        self._move_to(self._fixings | {slot: 1.0})
        return True

    def _is_spent(self) -> bool:
        """Whether it is time to leave the rest to HiGHS, which has cuts and heuristics."""
        size = len(self.relaxation.columns) + len(self.relaxation.rows) + 1
        factor = 1 if self._incumbent is None else max(_USUAL_SIZE / size, 1)
        return self._nodes >= NODE_BUDGET * factor or time.monotonic() > self.deadline

    def _try_swaps(self, bound: float) -> None:
        """Start from the relaxation's solution rounded, and go on from each improvement."""
        relaxation = self.relaxation
        start = relaxation.values.copy()
        items = relaxation.columns < relaxation.programme.items
        values = start[items]
        rounded = np.zeros(len(values))
        rounded[(-values).argsort()[: round(values.sum())]] = 1
        start[items] = rounded
        swaps = SwapRounding(relaxation, 50 if self._item_branchings == 1 else 110)
        while bound > self._cutoff and (x := swaps.best_near(start, self._value)) is not None:
            if (value := relaxation.value_of(x)) <= self._value + _WHOLE * self.unit:
                break
            self.offer(x, value)
            start = x[relaxation.columns]

    def _solve_node(self) -> tuple[float, int]:
        """The bound of this node, and the slot to branch on, or -1 if it is done."""
        relaxation = self.relaxation
        while relaxation.solve():
            bound = relaxation.bound()
            if bound <= self._cutoff:
                return bound, -1
            slot, x = self._choose_slot()
            value = relaxation.value_of(x)
            if len(broken := relaxation.broken_rows(x)):
                relaxation.add_rows(broken)
            elif slot < 0:
                self.offer(x, value)
                if bound <= self._cutoff:
                    return bound, -1
            # The columns outside the working set add this much to the bound. A little is let pass
            # where the node has to be branched on anyway.
            excess = bound - value
            allowed = _WHOLE * self.unit
            if slot >= 0 and self._incumbent is not None and value > self._cutoff:
                allowed = max(allowed, 0.1 * (self._cutoff - self._value))
            priced = excess > allowed and relaxation.price_in(0.03 * self.unit)
            if not (priced or len(broken)):
                if slot < 0 and excess > 1e-5 * self.unit:
                    raise UndecidedError
                return bound, slot
        return -math.inf, -1

    def _choose_slot(self) -> tuple[int, Floats]:
        """The slot to branch on, passages first, or -1; and the relaxation's solution."""
        relaxation = self.relaxation
        programme = relaxation.programme
        columns, values = relaxation.columns, relaxation.values
        whole = np.rint(values)
        if relaxation.width > programme.integers:
            whole = np.where(columns < programme.integers, whole, values)
        fractional = (np.abs(values - whole) > _WHOLE).nonzero()[0]
        if not len(fractional):
            return -1, relaxation.expanded(whole)
        ranks = np.abs(values[fractional] - _BRANCH_NEAR) + (columns[fractional] < programme.items)
        return fractional.item(ranks.argmin()), relaxation.expanded(values)

    def _finish_with_highs(self) -> Solution:
        """Give HiGHS what is left after fixing columns by the reduced costs at the root."""
        relaxation = self.relaxation
        programme = relaxation.bounded_programme()
        costs = relaxation.costs[: relaxation.width]
        if self._incumbent is None:
            limit = self.deadline - time.monotonic() if self.strict else math.inf
            found = solve_integer(programme, costs, gap=ANY_GAP, time_limit=limit)
            if found.x is None:
                return found
            self.offer(found.x, found.value)
        x = self._incumbent
        assert x is not None
        root = self._root or _Root(relaxation.bound(), relaxation.reduced_costs, relaxation.prices)
        bound = root.bound
        cutoff = self._cutoff
        left = self.deadline - time.monotonic()
        proven = bound <= cutoff
        if left > 0 and not proven:
            losses = np.minimum(root.reduced_costs[programme.columns.integers], 0)
            hopeless = np.flatnonzero(bound + losses <= cutoff)
            upper = programme.upper.copy()
            upper[hopeless] = x[hopeless]
            core = replace(programme, upper=upper)
            margin = cutoff - self._value
            found = solve_integer(core, costs, absolute_gap=margin, time_limit=left, start=x)
            if found.x is not None:
                self.offer(found.x, found.value)
                bound = min(bound, max(found.bound, cutoff))
                proven = found.status is Status.OPTIMAL
        status = Status.OPTIMAL if proven else Status.FEASIBLE
        return Solution(status, self._incumbent, self._value, bound)
