"""The swaps of units that are likeliest to even out a split, by sums of each unit's worth."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.swaps import NOTHING, Swaps, combinations_near, move
from shadowcat.rotation.evaluation import Judge, Stage, State
from shadowcat.rotation.initial_partition import Split

_SIDE, _BREADTH, _SCORED = 48, 2500, 100


class Proposer:
    """Until real tests are the judge, each pool keeps its core, so that it always holds one."""

    def __init__(self, split: Split, judge: Judge, cores: Bools, rng: np.random.Generator) -> None:
        self._split, self._judge, self._cores, self._rng = split, judge, cores, rng
        self._sizes = np.append(split.master.sizes, 0)
        self._seen: set[tuple[Stage, int]] = set()

    def parties(self, state: State) -> list[int]:
        """A pool that is out of line, and one that leans the other way, or else the reserve."""
        apart, rng = self._judge.apart(state), self._rng
        squares = apart**2
        odd = squares[:, self._judge.abilities].sum(axis=1) + 0.1 * squares.sum(axis=1) + 1e-15
        one = int(rng.choice(len(odd), p=odd / odd.sum()))
        opposite = [at for at in (apart @ apart[one]).argsort().tolist() if at != one]
        other = opposite[min(rng.geometric(0.5), len(opposite)) - 1]
        return [one] if self._split.size and rng.random() < 0.4 else [one, other]

    def proposals(self, state: State, parties: list[int]) -> Iterator[tuple[Ints, Ints]]:
        """Units to leave the first party and to enter it: untried, and the likeliest first."""
        features, gains = self._predictors(state, parties)
        out, into = (side.ravel() for side in np.meshgrid(*self._sides(state, parties, features)))
        swaps = Swaps(out[out != into], into[out != into])
        if not len(swaps.out):
            return
        shifts = swaps.shifts(features, swaps.singles) * self._judge.weights
        wanted = self._wanted(state, parties)
        found: list[tuple[float, list[int]]] = []
        for depth in self._depths(state):
            most = _SCORED * (20 if depth == 1 else 1)
            moves = combinations_near(shifts, wanted, depth, self._rng, _BREADTH, most)
            fits = self._split.fits(state.held, parties, swaps.shifts(self._sizes, moves))
            moves = moves[fits & swaps.distinct(moves)]
            misses = ((shifts[moves].sum(axis=1) - wanted) ** 2).sum(axis=1)
            misses -= swaps.shifts(gains, moves)
            found += zip(misses.tolist(), moves.tolist(), strict=True)
        for _, chosen in sorted(found)[:_SCORED]:
            held, leaving, entering = state.held.copy(), swaps.out[chosen], swaps.into[chosen]
            move(held, parties, leaving, entering)
            if (key := (state.stage, hash(np.packbits(held).tobytes()))) not in self._seen:
                self._seen.add(key)
                yield leaving, entering

    def _depths(self, state: State) -> list[int]:
        """A prediction is surest for a single swap, and a re-plan should move few items."""
        if self._split.previous is not None:
            return [1]
        return [1, 2, 4] if state.stage is Stage.SUMS else [1, 2]

    def _wanted(self, state: State, parties: list[int]) -> Floats:
        """The shift that makes the first party like the second, or else like the mean pool."""
        totals, pools = state.totals * self._judge.weights, self._split.pools
        other, share = (parties[1:], 0.5) if parties[1:] else (slice(None), pools / (pools - 1))
        return np.asarray((totals[other].mean(axis=0) - totals[parties[0]]) * share)

    def _predictors(self, state: State, parties: list[int]) -> tuple[Floats, Floats]:
        """Each unit's features, and what is gained if the first party has it and not the second.

        Most often they are at the parties' own prices, which tell more near the margin.
        """
        judge, previous = self._judge, self._split.previous
        features, gains = judge.features.copy(), np.zeros(len(judge.features))
        priced = state.stage > Stage.SUMS and not self._split.master.blueprint.has_passages
        if priced and self._rng.random() >= 0.25:
            surpluses = [judge.quick.surpluses(state.relaxed[at]) / judge.bounds for at in parties]
            features[:-1, judge.abilities] = np.mean(surpluses, axis=0)
            gains[:-1] = judge.level / 2 * (surpluses[0] - surpluses[-1]).sum(axis=1)
        if previous is not None:
            gains[:-1] += (
                judge.toll / 2 * (previous[parties[0]] - previous[parties[1:]].sum(axis=0))
            )
        return features, gains

    def _sides(self, state: State, parties: list[int], features: Floats) -> list[Ints]:
        """Some units that may leave the first party, and some that may enter. Most are weighty."""
        master, held, own = self._split.master, state.held, state.held[parties[0]]
        free = held & ~master.common & (master.sizes > 0)
        if state.stage < Stage.TESTS:
            free &= ~self._cores
        leaving = free[parties[0]]
        if parties[1:]:
            leaving, entering = leaving & ~held[parties[1]], free[parties[1]] & ~own
        else:
            entering = ~own & (master.sizes > 0) & (held.sum(axis=0) < self._split.use)
        sides = []
        for side in (leaving, entering):
            units = self._rng.permutation(np.flatnonzero(side))
            weighty = features[units, self._judge.abilities].any(axis=1)
            units = np.union1d(units[weighty][:_SIDE], units[~weighty][: _SIDE // 2])
            sides.append(np.append(units, NOTHING))
        return sides
