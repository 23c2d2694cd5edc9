"""Swaps between pools, until an examinee gets an equally good test from each.

Sums of each unit's worth propose the swaps. Three ever dearer judges then take over in turn: those
sums, the relaxation of each pool's best tests, and the best tests themselves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.rotation.dealing import Split, cores_of, deal
from shadowcat.assembly.rotation.measuring import QuickMeasure, TrueMeasure, spread
from shadowcat.assembly.rotation.worth import worth_of
from shadowcat.assembly.swaps import combinations_near, distinct
from shadowcat.assembly.watch import Stop, Watch

_SIDE, _BREADTH, _SCORED, _TRIED = 48, 2500, 100, 8
_LEVEL = 0.02
"""What the pools' information counts for at first, so that they are not levelled down."""
_PATIENCE, _STUCK = 20_000, 3
_NOTHING = -1


class Balance(NamedTuple):
    held: Bools
    """Pools × units."""
    values: Floats
    """Pools × abilities: the information of the best test."""
    bounds: Floats
    stop: Stop
    unproven: int


class _State(NamedTuple):
    """A split and its measures, as fractions of the bounds. It is replaced, never changed."""

    held: Bools
    totals: Floats
    """Pools × features. Once measured, the best tests' information stands in for its prediction."""
    quick: Floats | None = None
    """Each pool's `QuickMeasure`."""


class Balancer:
    def __init__(self, split: Split, goal: float, watch: Watch, rng: np.random.Generator) -> None:
        self._split, self._master, self._goal = split, split.master, goal
        self._watch, self._rng, master = watch, rng, split.master
        self._pinned = cores_of(split, watch, rng)
        worth = worth_of(master, split.pools, split.use, split.mean_size)
        self._bounds, self._abilities = worth.bounds, slice(len(worth.bounds))
        self._features = np.pad(worth.features, ((0, 1), (0, 0)))
        self._sizes = np.append(master.sizes, 0)
        held = deal(split, self._pinned, worth.features, rng)
        self._state = _State(held, held @ worth.features)
        share = split.mean_size / master.sizes.sum()
        self._quick = QuickMeasure(master, worth.merits, self._pinned.sum(axis=0) > 0, share)
        seconds = min(watch.time_limit / (2 * split.pools * len(master.theta)), 2.0)
        self._true = TrueMeasure(master, min(goal / 5, 0.001), seconds)
        self._best: _State | None = None
        self._stage, self._level = 0, _LEVEL
        self._weights = np.ones(worth.features.shape[1])
        self._seen: set[int] = set()
        self._toll = 0.0
        """What moving a unit from its earlier pool costs."""
        if split.previous is not None:
            self._weights[len(self._bounds) :], self._level = 0.1, _LEVEL / 50
            self._toll = (goal / 2) ** 2

    def run(self) -> Balance:
        try:
            stop = self._search()
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        best = self._best or self._measured(self._state.held, 2)
        values = best.totals[:, self._abilities]
        reached = spread(values).max() <= self._goal
        return Balance(
            best.held,
            values * self._bounds,
            self._bounds,
            Stop.PROVEN if reached else stop,
            self._true.unproven(best.held),
        )

    def _search(self) -> Stop:
        split, watch = self._split, self._watch
        if split.previous is None and split.pools > 1:
            self._settle(0.0, 0.15, 4 + split.pools)
            self._state, self._stage = self._measured(self._state.held, 1), 1
            self._settle(0.0, 0.15, 2 + 2 * split.pools)
            self._level /= 5
            self._settle(self._goal / 2, 0.25, 4 + 3 * split.pools)
        self._state, self._stage = self._measured(self._state.held, 2), 2
        self._seen.clear()
        self._pinned = np.zeros_like(self._pinned)
        self._record()
        failures = 0
        while self._best and self._spread(self._best) > self._goal:
            if not watch.left or watch.stalled(min(_PATIENCE, 400 * len(self._sizes))):
                return Stop.STALLED if watch.left else Stop.TIME
            stuck = failures >= _STUCK * split.pools
            if stuck:  # The best tests come first, so depth and content give way.
                self._weights[len(self._bounds) :] *= 0.6
                self._level, self._toll = 0.7 * self._level, 0.5 * self._toll
            failures = 0 if self._step(stuck and split.previous is None) or stuck else failures + 1
            self._record()
        if split.previous is not None:
            self._take_back(split.previous)
        return Stop.PROVEN

    def _settle(self, goal: float, share_of_time: float, patience: int) -> None:
        """Swap until the present judge is content, or so many tries in a row gain little."""
        failures, watch = 0, self._watch
        end = (1 - share_of_time) * watch.left
        while failures < patience and watch.left > end:
            if self._stage:
                watch.note(self._spread(self._state), 0.0, 0.0)
                if self._spread(self._state) <= goal:
                    return
            before = self._strain(self._state)
            self._step()
            gain = before - self._strain(self._state)
            failures = (
                0
                if gain > (self._goal / 5) ** 2 + 1e-3 * self._level * self._stage + 1e-9
                else failures + 1
            )

    def _spread(self, state: _State) -> float:
        return float(spread(state.totals[:, self._abilities]).max())

    def _apart(self, totals: Floats) -> Floats:
        return np.asarray((totals - totals.mean(axis=0)) * self._weights)

    def _strain(self, state: _State) -> float:
        totals, previous = state.totals, self._split.previous
        moves = 0 if previous is None else (previous & ~state.held).sum()
        level = totals[:, self._abilities].sum() if self._stage else 0.0
        return float((self._apart(totals) ** 2).sum() - self._level * level + self._toll * moves)

    def _record(self) -> None:
        if self._best is None or self._spread(self._state) < self._spread(self._best):
            self._best = self._state
        self._watch.note(self._spread(self._best), 0.0, max(self._goal / 10, 1e-5))

    def _measured(self, held: Bools, stage: int) -> _State:
        """Every pool holds its core, so every measure exists."""
        totals = held @ self._features[:-1]
        quick = np.array([self._quick(*pool) for pool in enumerate(held)])
        totals[:, self._abilities] = quick[..., 0] / self._bounds
        if stage == 2:
            true = np.array([self._true(*pool) for pool in enumerate(held)])
            totals[:, self._abilities] = true / self._bounds
        return _State(held, totals, quick)

    def _step(self, forced: bool = False) -> bool:
        """Swap between a pool that is out of line and another, or the reserve."""
        state, rng = self._state, self._rng
        apart = self._apart(state.totals)
        odd = (apart[:, self._abilities] ** 2).sum(axis=1) + 0.1 * (apart**2).sum(axis=1) + 1e-15
        one = int(rng.choice(len(odd), p=odd / odd.sum()))
        opposite = [at for at in (apart @ apart[one]).argsort().tolist() if at != one]
        parties = [one, opposite[min(rng.geometric(0.5), len(opposite)) - 1]]
        if self._split.size and rng.random() < 0.4:
            parties = [one]
        self._watch.effort += 15
        strain = math.inf if forced else self._strain(state) - 1e-12
        # A re-plan takes the best of the swaps that it tries, and not the first that helps.
        best, choosy = state, self._split.previous is not None
        count = 2 * _TRIED if choosy else _TRIED if self._stage else 1
        for leaving, entering in islice(self._proposals(parties), count):
            tried = self._tried(parties, leaving, entering, strain)
            if tried is not None and self._strain(tried) < strain:
                best, strain = tried, self._strain(tried)
            if (best is not state and not choosy) or not self._watch.left:
                break
        self._state = best
        return best is not state

    def _proposals(self, parties: list[int]) -> Iterator[tuple[Ints, Ints]]:
        """Units to leave the first party and to enter it: untried, and the likeliest first."""
        state, pools = self._state, self._split.pools
        features, gains = self._predictors(parties)
        gains *= self._level / 2
        if self._split.previous is not None:
            homes = self._split.previous[parties]
            gains[:-1] += self._toll / 2 * (homes[0] - homes[1:].sum(axis=0))
        out, into = (side.ravel() for side in np.meshgrid(*self._sides(parties, features)))
        out, into = out[out != into], into[out != into]
        if not len(out):
            return
        others = state.totals[parties[1]] if parties[1:] else state.totals.mean(axis=0)
        wanted = (others - state.totals[parties[0]]) * (0.5 if parties[1:] else pools / (pools - 1))
        shifts = (features[into] - features[out]) * self._weights
        found: list[tuple[float, list[int]]] = []
        wanted *= self._weights
        # A prediction is surest for a single swap, and a re-plan should move few items.
        depths = [1, 2] if self._stage else [1, 2, 4]
        for depth in [1] if self._split.previous is not None else depths:
            moves = combinations_near(
                shifts, wanted, depth, self._rng, _BREADTH, _SCORED * (20 if depth == 1 else 1)
            )
            moves = moves[distinct(np.hstack([out[moves], into[moves]]), _NOTHING)]
            growth = (self._sizes[into[moves]] - self._sizes[out[moves]]).sum(axis=1)
            moves = moves[self._fits(parties, growth)]
            misses = ((shifts[moves].sum(axis=1) - wanted) ** 2).sum(axis=1)
            misses -= (gains[into[moves]] - gains[out[moves]]).sum(axis=1)
            found += zip(misses.tolist(), moves.tolist(), strict=True)
        for _, move in sorted(found)[:_SCORED]:
            held = self._moved(parties, out[move], into[move])
            if (key := hash(np.packbits(held).tobytes())) not in self._seen:
                self._seen.add(key)
                yield out[move], into[move]

    def _predictors(self, parties: list[int]) -> tuple[Floats, Floats]:
        """Each unit's features, and how much more the first party makes of it than the second.

        Most often they are at the parties' own prices, which tell more near the margin.
        """
        quick = self._state.quick
        if quick is None or self._master.blueprint.has_passages or self._rng.random() < 0.25:
            return self._features, np.zeros(len(self._features))
        features = self._features.copy()
        surpluses = [self._quick.surpluses(quick[party]) for party in parties]
        features[:-1, self._abilities] = np.mean(surpluses, axis=0) / self._bounds
        return features, np.append((surpluses[0] - surpluses[-1]) @ (1 / self._bounds), 0)

    def _moved(self, parties: list[int], leaving: Ints, entering: Ints) -> Bools:
        held = self._state.held.copy()
        for party, gives in zip(parties, (True, False), strict=False):
            held[party, leaving[leaving != _NOTHING]] = not gives
            held[party, entering[entering != _NOTHING]] = gives
        return held

    def _sides(self, parties: list[int], features: Floats) -> tuple[Ints, Ints]:
        """Some units that may leave the first party, and some that may enter. Half are weighty."""
        held, movable = self._state.held, ~self._master.common & (self._master.sizes > 0)
        own = held[parties[0]]
        leaving, entering = own & movable & ~self._pinned[parties[0]], ~own & movable
        if parties[1:]:
            leaving &= ~held[parties[1]]
            entering &= held[parties[1]] & ~self._pinned[parties[1]]
        else:
            entering &= held.sum(axis=0) < self._split.use
        sides = []
        for side in (leaving, entering):
            units = self._rng.permutation(np.flatnonzero(side))
            weighty = features[units, self._abilities].any(axis=1)
            units = np.union1d(units[weighty][:_SIDE], units[~weighty][: _SIDE // 2])
            sides.append(np.append(units, _NOTHING))
        return sides[0], sides[1]

    def _fits(self, parties: list[int], growth: Floats) -> Bools:
        """Whether so many more items in the first party take no pool further out of its size."""
        split = self._split
        excess = self._state.held[parties] @ self._master.sizes - split.mean_size
        after = excess + growth[:, None] * np.array([1, -1])[: len(parties)]
        return np.asarray((np.abs(after) <= np.maximum(np.abs(excess), split.slack)).all(axis=1))

    def _tried(
        self, parties: list[int], leaving: Ints, entering: Ints, strain: float
    ) -> _State | None:
        """The state after a swap. None if a pool then has no test, or it is plainly no better."""
        state, abilities = self._state, self._abilities
        held, totals = self._moved(parties, leaving, entering), state.totals.copy()
        shift = self._features[entering].sum(axis=0) - self._features[leaving].sum(axis=0)
        totals[parties] += np.array([shift, -shift])[: len(parties)]
        if state.quick is None:
            return _State(held, totals)
        quick = state.quick.copy()
        self._watch.effort += 10
        for party in parties:
            if (values := self._quick(party, held[party])) is None:
                return None
            quick[party] = values
        totals[:, abilities] = (
            state.totals[:, abilities] + (quick - state.quick)[..., 0] / self._bounds
        )
        if self._stage == 2 and self._strain(_State(held, totals)) >= strain:
            return None
        for party in parties if self._stage == 2 else ():
            self._watch.effort += 50
            if (values := self._true(party, held[party])) is None:
                return None
            totals[party, abilities] = values / self._bounds
        return _State(held, totals, quick)

    def _take_back(self, previous: Bools) -> None:
        """Return each unit that has moved, if the pools stay close enough without that move."""
        moved = np.flatnonzero(
            (previous & ~self._state.held).any(axis=0) & (self._master.sizes > 0)
        )
        for unit in moved.tolist():
            now = self._state.held[:, unit]
            home, away = (
                np.flatnonzero(previous[:, unit] & ~now),
                np.flatnonzero(now & ~previous[:, unit]),
            )
            parties = [int(home[0]), *away[:1].tolist()]
            if (
                not (self._watch.left and len(away))
                or not self._fits(parties, self._sizes[[unit]])[0]
            ):
                continue
            tried = self._tried(parties, np.zeros(0, dtype=int), np.array([unit]), math.inf)
            if tried is not None and self._spread(tried) <= self._goal:
                self._state = self._best = tried
