"""Best-first branch and bound on the passages alone, with a small solve for the items at each leaf.

Once its passages are chosen a form is a small problem, and the relaxation ranks the choices well.
Left to itself HiGHS branches on passages and items alike, and takes several times as long.
"""

import heapq
import itertools
import math
import time
from dataclasses import replace

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme
from shadowcat.solver.solution import Solution, Status

_INTEGRALITY = 1e-6
_PATIENCE = 60
"""Nodes without a leaf, after which the search dives for one."""
_NODE_EFFORT, _LEAF_EFFORT = 3, 60
_FREE = -1


class PassageTree:
    """Improves on a solution of a joint programme, which maximises minus the loss.

    A node is a bound on its loss, a number that puts the newest first, and its `fixings`: for each
    passage 1, 0 or `_FREE`.
    """

    def __init__(self, programme: Programme, passages: Ints, start: Floats, gap: float) -> None:
        self._programme = programme
        self._passages = passages
        self._best = start
        self._gap = max(gap, 1e-7)
        self._loss_column = int(programme.costs.argmin())
        self._relaxation = LinearRelaxation(programme)
        self._nodes: list[tuple[float, int, Ints]] = []
        self._numbers = itertools.count(0, -1)
        self._leaf_bound = math.inf
        self._since_leaf = self._effort = 0
        lower, upper = programme.lower[passages], programme.upper[passages]
        self._push(-math.inf, np.where(lower == upper, lower, _FREE).astype(np.int8))

    def solve(self, effort: int, time_limit: float) -> Solution:
        deadline = time.monotonic() + time_limit
        while self._nodes and self._nodes[0][0] < self._cutoff:
            if self._effort > effort or time.monotonic() > deadline:
                break
            fixings: Ints | None = heapq.heappop(self._nodes)[2]
            while fixings is not None:
                fixings = self._visit(fixings, effort // 6, deadline - time.monotonic())
        bound = min(self._cutoff, self._leaf_bound, *(node[0] for node in self._nodes[:1]))
        status = Status.OPTIMAL if bound >= self._cutoff - 1e-7 else Status.FEASIBLE
        return Solution(status, self._best, -self._best[self._loss_column], -bound)

    @property
    def _cutoff(self) -> float:
        return float(self._best[self._loss_column]) - self._gap

    def _push(self, bound: float, fixings: Ints) -> None:
        heapq.heappush(self._nodes, (bound, next(self._numbers), fixings.copy()))

    def _branch(self, bound: float, fixings: Ints, passages: Ints, value: int) -> None:
        """Give each of these passages the `value` in turn, and queue the branch without it."""
        for at in passages:
            fixings[at] = 1 - value
            self._push(bound, fixings)
            fixings[at] = value

    def _subproblem(self, fixings: Ints, cutoff: float = math.inf) -> Programme:
        lower, upper = self._programme.lower.copy(), self._programme.upper.copy()
        lower[self._passages[fixings == 1]] = 1
        upper[self._passages[fixings == 0]] = 0
        upper[self._loss_column] = min(upper[self._loss_column], cutoff)
        return replace(self._programme, lower=lower, upper=upper)

    def _visit(self, fixings: Ints, node_limit: int, seconds: float) -> Ints | None:
        """Prune a node, put it back, solve it or branch on it. Returns any child to dive into."""
        node = self._subproblem(fixings)
        self._effort += _NODE_EFFORT
        optimum = self._relaxation.best(node.costs, node.upper, node.lower)
        if optimum is None or -optimum.value >= self._cutoff:
            return None
        self._since_leaf += 1
        bound = -optimum.value - 1e-9
        shares = optimum.x[self._passages]
        fractional = np.where(np.abs(shares - shares.round()) > _INTEGRALITY, shares, 0)
        is_best = not self._nodes or self._nodes[0][0] >= bound - 1e-7
        dives = is_best or self._since_leaf > _PATIENCE
        if fractional.any():
            self._branch(bound, fixings, np.array([fractional.argmax()]), 1)
            if dives:
                return fixings
        elif dives:
            chosen = shares.round().astype(np.int8)
            self._solve_leaf(chosen, bound, node_limit, seconds)
            self._queue_other_choices(bound, fixings, chosen)
            return None
        self._push(bound, fixings)
        return None

    def _solve_leaf(self, chosen: Ints, bound: float, node_limit: int, seconds: float) -> None:
        """Find the best items for a choice of passages."""
        leaf = self._subproblem(chosen, self._cutoff)
        found = solve_integer(
            leaf, leaf.costs, absolute_gap=self._gap, time_limit=seconds, node_limit=node_limit
        )
        self._effort += _LEAF_EFFORT
        self._since_leaf = 0
        self._best = self._best if found.x is None else found.x
        self._leaf_bound = min(self._leaf_bound, max(-found.bound, bound))

    def _queue_other_choices(self, bound: float, fixings: Ints, chosen: Ints) -> None:
        """Those that lack a chosen passage, and then those that hold them all and more."""
        self._branch(bound, fixings, np.flatnonzero((fixings == _FREE) & (chosen == 1)), 1)
        if len(free := np.flatnonzero(fixings == _FREE)):
            node = self._subproblem(fixings)
            costs = np.zeros(node.width)
            costs[self._passages[free]] = 1
            most_added = self._relaxation.best(costs, node.upper, node.lower)
            if most_added is not None and most_added.value > 1 - _INTEGRALITY:
                self._branch(bound, fixings, free, 0)
