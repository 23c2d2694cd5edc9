"""How uneven a partition is, by three ever more costly measures of its pools' best tests."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.parallel import spread
from shadowcat.assembly.swaps import SIGNS, Swaps, swapped
from shadowcat.rotation.best_tests import ExactBestTests, RelaxedBestTests, RelaxedPool
from shadowcat.rotation.problem import PartitionProblem
from shadowcat.rotation.surrogate import surrogate_of

_RELAXED_EFFORT, _EXACT_EFFORT = 10, 50


class Fidelity(IntEnum):
    """How a pool's best tests are measured."""

    SURROGATE = 0
    RELAXED = 1
    EXACT = 2


class ScoredPartition(NamedTuple):
    partition: Bools
    totals: Floats
    """Pools × the surrogate's features. Measured best tests take the place of predicted ones."""
    fidelity: Fidelity
    relaxed: Sequence[RelaxedPool]
    """For each pool, unless only the surrogate is used."""


class Evaluator:
    """The cost of a partition is the sum of squares of how far each pool lies from their mean,
    less a reward for their information, plus a charge for each unit that has left its earlier pool.
    """

    def __init__(
        self, problem: PartitionProblem, cores: Bools, goal: float, budget: Budget
    ) -> None:
        self._previous = problem.previous
        self._budget = budget
        features, self.bounds, reduced_costs = surrogate_of(problem)
        self.features = np.pad(features, ((0, 1), (0, 0)))
        self.best_tests = slice(len(self.bounds))
        """The features that stand for the best test at each ability, as a share of its bound."""
        self.relaxed = RelaxedBestTests(problem.master, reduced_costs, cores, problem.share)
        seconds = min(budget.time_limit / (2 * problem.pools * len(self.bounds)), 2.0)
        self.exact = ExactBestTests(problem.master, min(goal / 5, 0.001), seconds)
        self.weights = np.ones(features.shape[1])
        self.reward = 0.02
        """For information, so that the pools are not made equal by wasting good items."""
        self.move_charge = 0.0
        if problem.previous is not None:
            self.weights[len(self.bounds) :] = 0.1
            self.reward /= 50
            self.move_charge = (goal / 2) ** 2

    def lower_reward(self) -> None:
        self.reward /= 5

    def favour_best_tests(self) -> None:
        """Equal best tests come first, so let all the other terms of the cost count for less."""
        self.weights[len(self.bounds) :] *= 0.6
        self.reward *= 0.7
        self.move_charge *= 0.5

    def spread(self, scored: ScoredPartition) -> float:
        return float(spread(scored.totals[:, self.best_tests]).max())

    def deviations(self, scored: ScoredPartition) -> Floats:
        return np.asarray((scored.totals - scored.totals.mean(axis=0)) * self.weights)

    def cost(self, scored: ScoredPartition) -> float:
        moved = 0 if self._previous is None else (self._previous & ~scored.partition).sum()
        measured = scored.fidelity > Fidelity.SURROGATE
        reward = self.reward * scored.totals[:, self.best_tests].sum() if measured else 0.0
        return float((self.deviations(scored) ** 2).sum() - reward + self.move_charge * moved)

    def score(self, partition: Bools, fidelity: Fidelity) -> ScoredPartition:
        """Every pool must hold a test."""
        totals = partition @ self.features[:-1]
        relaxed = []
        if fidelity >= Fidelity.RELAXED:
            relaxed = [found for pool in enumerate(partition) if (found := self.relaxed(*pool))]
            totals[:, self.best_tests] = [pool.information / self.bounds for pool in relaxed]
        if fidelity is Fidelity.EXACT:
            exact = np.array([self.exact(*pool) for pool in enumerate(partition)])
            totals[:, self.best_tests] = exact / self.bounds
        return ScoredPartition(partition, totals, fidelity, relaxed)

    def after_move(
        self, before: ScoredPartition, involved: list[int], move: Swaps, to_beat: float
    ) -> ScoredPartition | None:
        """None if a pool is left with no test, or the cost is not under `to_beat`."""
        partition = swapped(before.partition, involved, move)
        totals = before.totals.copy()
        relaxed = list(before.relaxed)
        after = ScoredPartition(partition, totals, before.fidelity, relaxed)  # filled in below
        shift = self.features[move.entering].sum(axis=0) - self.features[move.leaving].sum(axis=0)
        totals[involved] += SIGNS[: len(involved), None] * shift
        if before.fidelity >= Fidelity.RELAXED:
            self._budget.spend(_RELAXED_EFFORT)
            for pool in involved:
                if (found := self.relaxed(pool, partition[pool], relaxed[pool])) is None:
                    return None
                change = (found.information - relaxed[pool].information) / self.bounds
                totals[pool, self.best_tests] = before.totals[pool, self.best_tests] + change
                relaxed[pool] = found
        # Real tests are slow, so only a move that the relaxations favour gets them.
        if before.fidelity is Fidelity.EXACT and self.cost(after) < to_beat:
            for pool in involved:
                self._budget.spend(_EXACT_EFFORT)
                if (information := self.exact(pool, partition[pool])) is None:
                    return None
                totals[pool, self.best_tests] = information / self.bounds
        return after if self.cost(after) < to_beat else None
