"""How uneven a split is, by three ever dearer measures of its pools' best tests."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.parallel import spread
from shadowcat.assembly.swaps import move
from shadowcat.rotation.best_tests import QuickMeasure, Relaxed, TrueMeasure
from shadowcat.rotation.initial_partition import Split
from shadowcat.rotation.surrogate import Surrogate

_LEVEL = 0.02
_QUICK_EFFORT, _TRUE_EFFORT = 10, 50


class Stage(IntEnum):
    """What stands for a pool's best tests."""

    SUMS = 0
    RELAXATIONS = 1
    TESTS = 2


class State(NamedTuple):
    """A split and its measures, as fractions of the bounds. It is replaced, never changed."""

    held: Bools
    totals: Floats
    """Pools × features. Once measured, the best tests' information stands in for its prediction."""
    stage: Stage = Stage.SUMS
    relaxed: Sequence[Relaxed] = ()
    """For each pool, from the second stage on."""


class Judge:
    """The strain of a split is the sum of squares of how far each pool lies from their mean."""

    def __init__(
        self, split: Split, worth: Surrogate, cores: Bools, goal: float, watch: Budget
    ) -> None:
        self._split, self._watch, master = split, watch, split.master
        self.bounds, self.abilities = worth.bounds, slice(len(worth.bounds))
        self.features = np.pad(worth.features, ((0, 1), (0, 0)))
        share = split.mean_size / master.sizes.sum()
        self.quick = QuickMeasure(master, worth.merits, cores.sum(axis=0) > 0, share)
        seconds = min(watch.time_limit / (2 * split.pools * len(master.theta)), 2.0)
        self.true = TrueMeasure(master, min(goal / 5, 0.001), seconds)
        self.weights = np.ones(worth.features.shape[1])
        self.level = _LEVEL
        """What the pools' information counts for, so that they are not levelled down."""
        self.toll = 0.0
        """What moving a unit from its earlier pool costs."""
        if split.previous is not None:
            self.weights[len(self.bounds) :] = 0.1
            self.level, self.toll = _LEVEL / 50, (goal / 2) ** 2

    def relent(self) -> None:
        """Equal best tests come first, so let all else give way."""
        self.weights[len(self.bounds) :] *= 0.6
        self.level, self.toll = 0.7 * self.level, 0.5 * self.toll

    def spread(self, state: State) -> float:
        return float(spread(state.totals[:, self.abilities]).max())

    def apart(self, state: State) -> Floats:
        return np.asarray((state.totals - state.totals.mean(axis=0)) * self.weights)

    def strain(self, state: State) -> float:
        previous = self._split.previous
        moves = 0 if previous is None else (previous & ~state.held).sum()
        level = 0.0 if state.stage is Stage.SUMS else state.totals[:, self.abilities].sum()
        return float((self.apart(state) ** 2).sum() - self.level * level + self.toll * moves)

    def measured(self, held: Bools, stage: Stage) -> State:
        """Every pool must hold a test."""
        state = State(held, held @ self.features[:-1])
        if stage >= Stage.RELAXATIONS:
            relaxed = [found for pool in enumerate(held) if (found := self.quick(*pool))]
            state = state._replace(stage=stage, relaxed=relaxed)
            state.totals[:, self.abilities] = [pool.information / self.bounds for pool in relaxed]
        if stage is Stage.TESTS:
            true = np.array([self.true(*pool) for pool in enumerate(held)])
            state.totals[:, self.abilities] = true / self.bounds
        return state

    def tried(
        self, state: State, parties: list[int], leaving: Ints, entering: Ints, strain: float
    ) -> State | None:
        """The state after a swap. None if a pool then has no test, or `strain` is not bettered."""
        held, totals, relaxed = state.held.copy(), state.totals.copy(), list(state.relaxed)
        after = State(held, totals, state.stage, relaxed)
        move(held, parties, leaving, entering)
        shift = self.features[entering].sum(axis=0) - self.features[leaving].sum(axis=0)
        totals[parties] += np.array([shift, -shift])[: len(parties)]
        if state.stage >= Stage.RELAXATIONS:
            self._watch.effort += _QUICK_EFFORT
            for party in parties:
                if (found := self.quick(party, held[party], relaxed[party])) is None:
                    return None
                change = (found.information - relaxed[party].information) / self.bounds
                totals[party, self.abilities] = state.totals[party, self.abilities] + change
                relaxed[party] = found
        if state.stage is Stage.TESTS and self.strain(after) < strain:
            for party in parties:
                self._watch.effort += _TRUE_EFFORT
                if (values := self.true(party, held[party])) is None:
                    return None
                totals[party, self.abilities] = values / self.bounds
        return after if self.strain(after) < strain else None
