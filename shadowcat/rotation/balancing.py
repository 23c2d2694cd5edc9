"""Swaps between pools, until an examinee gets an equally good test from each."""

from __future__ import annotations

import math
from itertools import islice
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.budget import Budget, Stop
from shadowcat.rotation.evaluation import Judge, Stage, State
from shadowcat.rotation.initial_partition import Split, cores_of, deal
from shadowcat.rotation.moves import Proposer
from shadowcat.rotation.surrogate import worth_of

_TRIED = 8
"""Proposals that a step measures, once sums no longer judge them."""
_STEP_EFFORT, _PATIENCE, _PATIENCE_A_UNIT = 15, 20_000, 400
_STUCK = 3
"""Failed steps for each pool, after which a worse split is accepted."""


class Balance(NamedTuple):
    held: Bools
    """Pools × units."""
    values: Floats
    """Pools × abilities: the information of the best test."""
    bounds: Floats
    stop: Stop
    unproven: int


class Balancer:
    """Deals the units, and then swaps them under each stage's judge in turn."""

    def __init__(self, split: Split, goal: float, watch: Budget, rng: np.random.Generator) -> None:
        self._split, self._goal, self._watch = split, goal, watch
        cores = cores_of(split, watch, rng)
        worth = worth_of(split.master, split.pools, split.use, split.mean_size)
        self._judge = Judge(split, worth, cores, goal, watch)
        self._proposer = Proposer(split, self._judge, cores, rng)
        self._state = self._judge.measured(deal(split, cores, worth.features, rng), Stage.SUMS)
        self._best: State | None = None
        """Of the splits that real tests have measured."""

    def run(self) -> Balance:
        judge, previous = self._judge, self._split.previous
        try:
            if previous is None and self._split.pools > 1:
                self._rough_out()
            stop = self._finish()
            if previous is not None and stop is Stop.PROVEN:
                self._take_back(previous)
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        best = self._best or judge.measured(self._state.held, Stage.TESTS)
        stop = Stop.PROVEN if judge.spread(best) <= self._goal else stop
        values = best.totals[:, judge.abilities] * judge.bounds
        return Balance(best.held, values, judge.bounds, stop, judge.true.unproven(best.held))

    def _rough_out(self) -> None:
        """Even out the sums; raise the relaxations together; then bring those close."""
        pools = self._split.pools
        self._settle(0.0, share_of_time=0.15, patience=4 + pools)
        self._state = self._judge.measured(self._state.held, Stage.RELAXATIONS)
        self._settle(0.0, share_of_time=0.15, patience=2 + 2 * pools)
        self._judge.level /= 5
        self._settle(self._goal / 2, share_of_time=0.25, patience=4 + 3 * pools)

    def _settle(self, goal: float, share_of_time: float, patience: int) -> None:
        """Swap until the spread reaches the goal, or so many tries in a row gain little."""
        judge, watch, measured = self._judge, self._watch, self._state.stage > Stage.SUMS
        slight = max(self._goal, 0.0025) / 5
        little = slight**2 + slight * judge.level * measured
        failures, end = 0, (1 - share_of_time) * watch.left
        while failures < patience and watch.left > end:
            if measured:
                watch.note(judge.spread(self._state), 0.0, 0.0)
                if judge.spread(self._state) <= goal:
                    return
            before = judge.strain(self._state)
            self._step()
            failures = 0 if before - judge.strain(self._state) > little else failures + 1

    def _finish(self) -> Stop:
        """Swap until the real tests are close enough."""
        split, watch, failures = self._split, self._watch, 0
        self._state = self._judge.measured(self._state.held, Stage.TESTS)
        while self._record() > self._goal:
            if not watch.left:
                return Stop.TIME
            if watch.stalled(min(_PATIENCE, _PATIENCE_A_UNIT * len(split.master.sizes))):
                return Stop.STALLED
            if failures < _STUCK * split.pools:
                failures = 0 if self._step() else failures + 1
            else:
                self._judge.relent()
                self._step(forced=split.previous is None)
                failures = 0
        return Stop.PROVEN

    def _record(self) -> float:
        """Keep the split if it is the best so far. Returns the spread of the best."""
        self._best = min(self._best or self._state, self._state, key=self._judge.spread)
        spread = self._judge.spread(self._best)
        self._watch.note(spread, 0.0, max(self._goal / 10, 1e-5))
        return spread

    def _step(self, forced: bool = False) -> bool:
        """Make the first swap proposed that helps. A re-plan makes the best of more."""
        judge, start, choosy = self._judge, self._state, self._split.previous is not None
        parties = self._proposer.parties(start)
        self._watch.effort += _STEP_EFFORT
        strain = math.inf if forced else judge.strain(start) - 1e-12
        count = 1 if start.stage is Stage.SUMS else _TRIED * (2 if choosy else 1)
        for leaving, entering in islice(self._proposer.proposals(start, parties), count):
            if tried := judge.tried(start, parties, leaving, entering, strain):
                self._state, strain = tried, judge.strain(tried)
            if (tried and not choosy) or not self._watch.left:
                break
        return self._state is not start

    def _take_back(self, previous: Bools) -> None:
        """Return each unit that has moved, if the pools stay close enough without that move."""
        sizes = self._split.master.sizes
        moved = (previous & ~self._state.held).any(axis=0) & (sizes > 0)
        for unit in np.flatnonzero(moved)[:, None]:
            state, was = self._state, previous[:, unit[0]]
            now = state.held[:, unit[0]]
            parties = [int((was & ~now).argmax()), int((now & ~was).argmax())]
            fits = (now & ~was).any() and self._split.fits(state.held, parties, sizes[unit])[0]
            if fits and self._watch.left:
                tried = self._judge.tried(state, parties, unit[:0], unit, math.inf)
                if tried and self._judge.spread(tried) <= self._goal:
                    self._state = self._best = tried
