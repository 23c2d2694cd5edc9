"""Branching on passages alone, most promising first.

Once its passages are chosen a form is a small problem, and the relaxation ranks the choices well.
Left to itself HiGHS mixes passages with items, and takes several times as long.
"""

from __future__ import annotations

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

_WHOLE = 1e-6
_PATIENCE = 60
"""Nodes without a choice of passages, after which the search heads straight for one."""
_NODE_EFFORT, _CHOICE_EFFORT = 3, 60
"""About how many milliseconds a node takes, and the search for the items of some passages."""


class PassageTree:
    """Improves on a solution of a joint programme, which maximises minus the loss.

    A node is the least loss that it can hold, its age, and for each passage 1, 0 or -1 if open.
    """

    def __init__(self, programme: Programme, passages: Ints, start: Floats, gap: float) -> None:
        self._programme, self._passages, self._best = programme, passages, start
        self._loss = int(programme.costs.argmin())
        self._gap, self._fractions = max(gap, 1e-7), LinearRelaxation(programme)
        lower, upper = programme.lower[passages], programme.upper[passages]
        self._nodes: list[tuple[float, int, Ints]] = []
        self._ages = itertools.count(0, -1)
        self._push(-math.inf, np.where(lower == upper, lower, -1).astype(np.int8))
        self._unsettled = math.inf
        self._dry = self._effort = 0

    def solve(self, effort: int, time_limit: float) -> Solution:
        deadline = time.monotonic() + time_limit
        while self._nodes and self._nodes[0][0] < self._cutoff:
            if self._effort > effort or time.monotonic() > deadline:
                break
            fixed: Ints | None = heapq.heappop(self._nodes)[2]
            while fixed is not None:
                fixed = self._visit(fixed, effort // 6, deadline - time.monotonic())
        bound = min(self._cutoff, self._unsettled, *(node[0] for node in self._nodes[:1]))
        status = Status.OPTIMAL if bound >= self._cutoff - 1e-7 else Status.FEASIBLE
        return Solution(status, self._best, -self._best[self._loss], -bound)

    @property
    def _cutoff(self) -> float:
        return float(self._best[self._loss]) - self._gap

    def _push(self, least: float, fixed: Ints) -> None:
        heapq.heappush(self._nodes, (least, next(self._ages), fixed.copy()))

    def _restricted(self, fixed: Ints, cutoff: float = math.inf) -> Programme:
        lower, upper = self._programme.lower.copy(), self._programme.upper.copy()
        lower[self._passages[fixed == 1]], upper[self._passages[fixed == 0]] = 1, 0
        upper[self._loss] = min(upper[self._loss], cutoff)
        return replace(self._programme, lower=lower, upper=upper)

    def _visit(self, fixed: Ints, nodes: int, seconds: float) -> Ints | None:
        """Settle a node or branch on it. Returns the child to go straight on to, if any."""
        part = self._restricted(fixed)
        self._effort += _NODE_EFFORT
        mean = self._fractions.best(part.costs, part.upper, part.lower)
        if mean is None or -mean.value >= self._cutoff:
            return None
        least, shares = -mean.value - 1e-9, mean.x[self._passages]
        self._dry += 1
        split = np.where(np.abs(shares - shares.round()) > _WHOLE, shares, 0)
        waits = bool(self._nodes) and self._nodes[0][0] < least - 1e-7 and self._dry <= _PATIENCE
        if waits and not split.any():
            self._push(least, fixed)
        elif not split.any():
            self._settle(fixed, shares.round().astype(np.int8), least, nodes, seconds)
        else:
            fixed[split.argmax()] = 0
            self._push(least, fixed)
            fixed[split.argmax()] = 1
            if not waits:
                return fixed
            self._push(least, fixed)
        return None

    def _settle(self, fixed: Ints, chosen: Ints, least: float, nodes: int, seconds: float) -> None:
        """Find the best items for a choice of passages, and keep the node's other choices open."""
        part = self._restricted(chosen, self._cutoff)
        found = solve_integer(
            part, part.costs, absolute_gap=self._gap, time_limit=seconds, node_limit=nodes
        )
        self._effort += _CHOICE_EFFORT
        self._best, self._dry = self._best if found.x is None else found.x, 0
        self._unsettled = min(self._unsettled, max(-found.bound, least))
        for at in np.flatnonzero((fixed < 0) & (chosen == 1)):
            fixed[at] = 0
            self._push(least, fixed)
            fixed[at] = 1
        # What is left holds these passages, alone or with more.
        if (fixed < 0).any() and self._takes_more(fixed):
            for at in np.flatnonzero(fixed < 0):
                fixed[at] = 1
                self._push(least, fixed)
                fixed[at] = 0

    def _takes_more(self, fixed: Ints) -> bool:
        part, costs = self._restricted(fixed), np.zeros(self._programme.width)
        costs[self._passages[fixed < 0]] = 1
        mean = self._fractions.best(costs, part.upper, part.lower)
        return mean is not None and mean.value > 1 - _WHOLE
