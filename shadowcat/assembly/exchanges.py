"""Swaps of items between a form and the pool, or between two forms, that keep every rule."""

from __future__ import annotations

import math

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.swaps import combinations_near, distinct
from shadowcat.blueprint.clauses import TOLERANCE

_LEAVING, _ENTERING = 60, 200
"""How many items are looked at on each side."""
_BREADTH, _SCORED = 6000, 400
_PAIRED = 40
_NOTHING = -1
"""Stands on one side of a swap that changes the length."""


class Exchange:
    """The swaps open to the first of `parties`, with the second or else with the pool.

    Swaps are judged by the strain: the sum of squares of how far the pieces of the loss lie above
    a `floor`. Unlike the loss itself, that rewards progress on pieces that are not yet the worst.
    """

    def __init__(
        self, batch: Batch, forms: Bools, parties: list[int], merits: Floats,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self._batch, self._forms, self._parties, self._rng = batch, forms, parties, rng
        self._signs = np.array([1.0, -1.0])[: len(parties)]
        self._totals = batch.totals(forms[parties])
        leaving, entering = self._candidates(merits)
        self._items = np.concatenate([leaving, entering, [_NOTHING]])
        self._features = np.pad(batch.features[self._items[:-1]], ((0, 1), (0, 0)))
        self._find_rows()
        sides = np.arange(len(leaving)), np.arange(len(leaving), len(self._items) - 1)
        if len(set(batch.blueprint.lengths)) > 1:
            sides = np.append(sides[0], _NOTHING), np.append(sides[1], _NOTHING)
        self._out, self._in = self._single_swaps(*sides)

    def improve(self, floor: float, depth: int, forced: bool = False) -> bool:
        """Make the best combination found of up to `depth` swaps, if it helps or is `forced`."""
        if not len(self._out):
            return False
        least = self._strain(np.zeros((1, 0), dtype=int), floor)[0] * (1 - 1e-9)
        best, least = None, math.inf if forced else least
        for moves in self._proposals(floor, depth):
            moves = moves[self._allowed(moves)]
            strain = self._strain(moves, floor)
            if len(moves) and strain.min() < least:
                best, least = moves[strain.argmin()], strain.min()
        if best is None:
            return False
        for side, enters in [(self._out[best], False), (self._in[best], True)]:
            items = self._items[side[side != _NOTHING]]
            for party, sign in zip(self._parties, self._signs, strict=True):
                self._forms[party, items] = enters == (sign > 0)
        return True

    def _candidates(self, merits: Floats) -> tuple[Ints, Ints]:
        """Items that may leave and enter. Passages stay where they are."""
        batch, own = self._batch, self._forms[self._parties[0]]
        units, alone = batch.units, batch.units == np.arange(len(own))
        leaving = own & batch.is_item & (batch.programme.lower[: len(own)] == 0)
        entering = ~own & batch.is_item & (alone | own[units])
        if len(self._parties) == 1:
            use = self._forms.sum(axis=0)
            leaving &= use > batch.least_use
            entering &= use < batch.most_use
        else:
            other = self._forms[self._parties[1]]
            leaving &= ~other & (alone | other[units])
            entering &= other
        chosen = self._rng.permutation(np.flatnonzero(entering))
        if len(chosen) > _ENTERING:
            promising = chosen[(-merits[chosen]).argsort(kind="stable")[: _ENTERING // 2]]
            chosen = np.union1d(promising, chosen[: _ENTERING // 2])
        return self._rng.permutation(np.flatnonzero(leaving))[:_LEAVING], chosen

    def _find_rows(self) -> None:
        """The rows that these items are in, and how far each may shift for the first party."""
        batch, programme, items = self._batch, self._batch.programme, self._items[:-1]
        entries = batch.rows[items]
        rows = np.unique(entries.indices)
        values = entries[:, rows].toarray()
        activity = np.array(
            [batch.rows[np.flatnonzero(self._forms[at])].sum(axis=0)[rows] for at in self._parties]
        )
        rooms = np.array([programme.row_lower[rows], programme.row_upper[rows]])[:, None] - activity
        weights = batch.row_weights[rows]
        if batch.max_overlap is not None:
            others = np.delete(self._forms, self._parties, axis=0) & batch.counted
            shared = self._forms[self._parties].astype(float) @ others.T
            rooms = np.dstack([rooms, [shared - math.inf, batch.max_overlap - shared]])
            values = np.hstack([values, others[:, items].T])
            weights = np.append(weights, np.zeros(len(others)))
        values, soft = np.pad(values, ((0, 1), (0, 0))), weights > 0
        self._soft, self._soft_rooms, self._weights = (
            values[:, soft],
            rooms[..., soft],
            weights[soft],
        )
        self._penalties = batch.penalties(self._forms[self._parties])
        self._penalties -= np.abs(np.clip(0, *self._soft_rooms)) @ self._weights
        signed = np.sort(rooms * self._signs[:, None], axis=0)[..., ~soft]
        self._hard = values[:, ~soft]
        self._low, self._high = signed[0].max(axis=0) - TOLERANCE, signed[1].min(axis=0) + TOLERANCE

    def _single_swaps(self, leaving: Ints, entering: Ints) -> tuple[Ints, Ints]:
        """Those that keep every count. Sums are left open, since one swap can undo another."""
        hard = self._hard
        self._sums = (np.abs(hard) * (1 - np.abs(hard)) != 0).any(axis=0)
        if not (len(leaving) and len(entering)):
            return leaving[:0], entering[:0]
        least = hard[entering].min(axis=0) - hard[leaving].max(axis=0)
        most = hard[entering].max(axis=0) - hard[leaving].min(axis=0)
        rows = ~self._sums & ((least < self._low) | (most > self._high))
        counts = hard[:, rows].astype(np.int8)
        shifts = counts[entering][None] - counts[leaving][:, None]
        low, high = np.ceil(self._low[rows]).clip(-2), np.floor(self._high[rows]).clip(max=2)
        kept = ((shifts >= low.astype(np.int8)) & (shifts <= high.astype(np.int8))).all(axis=-1)
        out, into = kept.nonzero()
        return leaving[out], entering[into]

    def _shifted(self, values: Floats, moves: Ints) -> Floats:
        shifts: Floats = values[self._in[moves]].sum(axis=1) - values[self._out[moves]].sum(axis=1)
        return shifts

    def _allowed(self, moves: Ints) -> Bools:
        shifts = self._shifted(self._hard, moves)
        inside: Bools = ((shifts >= self._low) & (shifts <= self._high)).all(axis=1)
        return inside & distinct(np.hstack([self._out[moves], self._in[moves]]), _NOTHING)

    def _strain(self, moves: Ints, floor: float) -> Floats:
        signs = self._signs[:, None, None]
        pieces = self._batch.objective.pieces(
            self._totals[:, None] + signs * self._shifted(self._features, moves)
        )
        soft = signs * self._shifted(self._soft, moves)
        outside = np.abs(soft.clip(*self._soft_rooms[:, :, None]) - soft)
        pieces += (outside @ self._weights + self._penalties[:, None] - floor)[..., None]
        strain: Floats = (pieces.clip(0) ** 2).sum(axis=(0, 2))
        return strain

    def _proposals(self, floor: float, depth: int) -> list[Ints]:
        singles = np.arange(len(self._out))[:, None]
        ranked = self._strain(singles, floor).argsort(kind="stable")
        pairs = ranked[:_PAIRED][np.column_stack(np.triu_indices(len(ranked[:_PAIRED]), 1))]
        target = self._batch.objective.target
        # The loss is convex, so making two forms alike never hurts, whatever the objective.
        goal = self._totals.mean(axis=0) if len(self._parties) > 1 else target
        if goal is None:
            return [singles[ranked[:_SCORED]], pairs]
        shifts, wanted = self._with_sums(self._shifted(self._features, singles), goal)
        near = [
            combinations_near(shifts, wanted, size, self._rng, _BREADTH, _SCORED)
            for size in range(2, depth + 1)
            if size in (2, depth)
        ]
        return [singles[ranked[:_SCORED]], pairs, *near]

    def _with_sums(self, shifts: Floats, goal: Floats) -> tuple[Floats, Floats]:
        """The swaps' shifts and the one wanted, with an axis for each sum that has little room.

        On such an axis, leaving the range counts as much as the whole of the present miss.
        """
        wanted = goal - self._totals[0]
        sums = self._hard[self._in][:, self._sums] - self._hard[self._out][:, self._sums]
        low, high = self._low[self._sums], self._high[self._sums]
        narrow = high - low < 2 * sums.std(axis=0)
        stretch = np.linalg.norm(wanted) / np.maximum(high - low, 1e-3 * sums.std(axis=0))[narrow]
        middle = (low[narrow] + high[narrow]) / 2
        return np.hstack([shifts, sums[:, narrow] * stretch]), np.append(wanted, middle * stretch)
