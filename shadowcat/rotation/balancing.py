"""Local search by swaps between pools, until an examinee gets an equally good test from each."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.budget import Budget, Stop
from shadowcat.assembly.swaps import Swaps
from shadowcat.rotation.evaluation import Evaluator, Fidelity, ScoredPartition
from shadowcat.rotation.initial_partition import find_cores, initial_partition
from shadowcat.rotation.moves import MoveGenerator
from shadowcat.rotation.problem import PartitionProblem

_MOVES_A_STEP = 8
"""How many are tried once they are measured, and so may turn out worse than predicted."""
_STEP_EFFORT = 15
_PATIENCE, _PATIENCE_A_UNIT = 20_000, 400
_FAILURES_TO_KICK = 3
"""Failed steps for each pool, after which a worse partition is accepted."""


class BalancedPools(NamedTuple):
    partition: Bools
    information: Floats
    """Pools × abilities: that of the best test."""
    bounds: Floats
    stop: Stop
    unproven: int


class Balancer:
    """Brings the spread down to the `goal`, measuring the pools ever more exactly as it goes."""

    def __init__(
        self, problem: PartitionProblem, goal: float, budget: Budget, rng: np.random.Generator
    ) -> None:
        self._problem = problem
        self._goal = goal
        self._budget = budget
        cores = find_cores(problem, budget, rng)
        self._evaluator = Evaluator(problem, cores, goal, budget)
        self._generator = MoveGenerator(problem, self._evaluator, cores, rng)
        partition = initial_partition(problem, cores, self._evaluator.features[:-1], rng)
        self._current = self._evaluator.score(partition, Fidelity.SURROGATE)
        self._best: ScoredPartition | None = None
        """Of the partitions that real tests have measured."""

    def run(self) -> BalancedPools:
        evaluator = self._evaluator
        try:
            if self._problem.previous is None and self._problem.pools > 1:
                self._balance_roughly()
            stop = self._balance_exactly()
            if self._problem.previous is not None and stop is Stop.PROVEN:
                self._undo_needless_moves(self._problem.previous)
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        best = self._best or evaluator.score(self._current.partition, Fidelity.EXACT)
        stop = Stop.PROVEN if evaluator.spread(best) <= self._goal else stop
        information = best.totals[:, evaluator.best_tests] * evaluator.bounds
        unproven = evaluator.exact.unproven(best.partition)
        return BalancedPools(best.partition, information, evaluator.bounds, stop, unproven)

    def _balance_roughly(self) -> None:
        """Even out the surrogate; raise the pools' relaxed best tests; then even those out."""
        pools = self._problem.pools
        self._descend(0.0, share_of_time=0.15, patience=4 + pools)
        self._current = self._evaluator.score(self._current.partition, Fidelity.RELAXED)
        self._descend(0.0, share_of_time=0.15, patience=2 + 2 * pools)
        self._evaluator.lower_reward()
        self._descend(self._goal / 2, share_of_time=0.25, patience=4 + 3 * pools)

    def _descend(self, goal: float, share_of_time: float, patience: int) -> None:
        """Swap until the spread reaches the goal, or `patience` steps in a row gain little."""
        measured = self._current.fidelity > Fidelity.SURROGATE
        slight = max(self._goal, 0.0025) / 5
        min_gain = slight**2 + slight * self._evaluator.reward * measured
        end = (1 - share_of_time) * self._budget.remaining
        failures = 0
        while failures < patience and self._budget.remaining > end:
            if measured:
                self._budget.record(spread := self._evaluator.spread(self._current), 0.0, 0.0)
                if spread <= goal:
                    return
            before = self._evaluator.cost(self._current)
            self._step()
            gain = before - self._evaluator.cost(self._current)
            failures = 0 if gain > min_gain else failures + 1

    def _balance_exactly(self) -> Stop:
        """Swap until the real tests are close enough."""
        self._current = self._evaluator.score(self._current.partition, Fidelity.EXACT)
        patience = min(_PATIENCE, _PATIENCE_A_UNIT * len(self._problem.master.sizes))
        failures = 0
        while self._record() > self._goal:
            if not self._budget.remaining:
                return Stop.TIME
            if self._budget.stalled(patience):
                return Stop.STALLED
            if failures < _FAILURES_TO_KICK * self._problem.pools:
                failures = 0 if self._step() else failures + 1
            else:
                self._evaluator.favour_best_tests()
                self._step(accept_worse=self._problem.previous is None)
                failures = 0
        return Stop.PROVEN

    def _record(self) -> float:
        """Keep the partition if it is the best so far. Returns the spread of the best."""
        self._best = min(self._best or self._current, self._current, key=self._evaluator.spread)
        spread = self._evaluator.spread(self._best)
        self._budget.record(spread, 0.0, max(self._goal / 10, 1e-5))
        return spread

    def _step(self, accept_worse: bool = False) -> bool:
        """Make the first move that helps. A re-plan, which should make few, makes the best."""
        start = self._current
        replan = self._problem.previous is not None
        involved = self._generator.pick_pools(start)
        self._budget.spend(_STEP_EFFORT)
        to_beat = math.inf if accept_worse else self._evaluator.cost(start) - 1e-12
        count = 1 if start.fidelity is Fidelity.SURROGATE else _MOVES_A_STEP * (2 if replan else 1)
        for move in islice(self._generator.moves(start, involved), count):
            if better := self._evaluator.after_move(start, involved, move, to_beat):
                self._current = better
                to_beat = self._evaluator.cost(better)
            if (better and not replan) or not self._budget.remaining:
                break
        return self._current is not start

    def _undo_needless_moves(self, previous: Bools) -> None:
        """Return each unit that has moved, if the pools stay close enough without that move."""
        sizes = self._problem.master.sizes
        for unit in np.flatnonzero((previous & ~self._current.partition).any(axis=0) & (sizes > 0)):
            partition = self._current.partition
            change = partition[:, unit].astype(int) - previous[:, unit]
            involved = [int(change.argmin()), int(change.argmax())]  # the pools left and joined
            fits = change.max() > 0 and self._problem.fits(partition, involved, sizes[[unit]])[0]
            if fits and self._budget.remaining:
                back = Swaps(leaving=np.zeros(0, dtype=np.intp), entering=np.array([unit]))
                undone = self._evaluator.after_move(self._current, involved, back, math.inf)
                if undone and self._evaluator.spread(undone) <= self._goal:
                    self._current = self._best = undone
