"""Swaps of items between a form and the pool, or between two forms, that keep every rule.

A whole passage or an all-or-none group is swapped as one item, under the column of its leader.
"""

import math
from functools import cache

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.guide import PartGuide
from shadowcat.assembly.part import Part
from shadowcat.assembly.slack import Slack
from shadowcat.assembly.soft_paths import PathCosts
from shadowcat.assembly.swaps import (
    MOST_EXCHANGED,
    NOTHING,
    SIGNS,
    Swaps,
    nearest_exchanges,
    nearest_moves,
    with_nothing,
)

_MOST_LEAVING, _MOST_ENTERING = 60, 200
_BREADTH = 6000
_MOST_SCORED = 400
_MOST_PAIRED = 40
"""The best single swaps, every pair of which is also tried."""
_NO_MOVE = np.zeros((1, 0), dtype=int)

_Moves = tuple[Swaps, Ints]
"""A table of moves, and the swaps that its numbers stand for."""


class SwapNeighbourhood:
    """The swaps open to the first form `involved`, with the second or else with the pool.

    A move is scored by its excess: the sum of squares of how far the pieces of the loss lie above
    a `floor`. Unlike the loss itself, that rewards progress on pieces that are not yet the worst.
    Items with high reduced costs are the first to be offered, and those that are `tabu` never are.
    """

    def __init__(
        self,
        batch: Batch,
        forms: Bools,
        involved: list[int],
        reduced_costs: Floats,
        tabu: Ints,
        guide: PartGuide | None,
        rng: np.random.Generator,
    ) -> None:
        self._parts = parts = [batch.part_of(at) for at in involved]
        self._target = parts[0].objective.target
        self._rng = rng
        self._totals = [batch.part_of(at).totals(forms[[at]])[0] for at in involved]
        leaving, entering = _movable(batch, forms, involved)
        entering = rng.permutation(entering[~np.isin(entering, tabu)])
        if len(entering) > _MOST_ENTERING:
            best = entering[(-reduced_costs[entering]).argsort(kind="stable")]
            entering = np.union1d(best[: _MOST_ENTERING // 2], entering[: _MOST_ENTERING // 2])
        leaving = rng.permutation(leaving)[:_MOST_LEAVING]
        items = np.concatenate([leaving, entering])
        self._items = np.append(items, NOTHING)
        self._features = {p: with_nothing(p.led_features[items]) for p in set(parts)}
        self._slack = Slack(batch, forms, involved, items)
        self._charge = guide.charge(forms, involved, items) if guide else None
        self._path_costs = (
            PathCosts(batch, forms, involved, items) if batch.has_soft_paths else None
        )
        self._sides = np.split(np.arange(len(items)), [len(leaving)])
        self._may_resize = all(len(set(part.blueprint.lengths)) > 1 for part in parts)
        sides = [np.append(side, NOTHING) if self._may_resize else side for side in self._sides]
        self._swaps = self._slack.feasible_swaps(*sides)

    def improvement(self, floor: float, depth: int) -> Swaps | None:
        """The best move found of up to `depth` swaps, if it lowers the excess."""
        if not len(self._swaps.leaving):
            return None
        unchanged = self._excess(self._swaps, _NO_MOVE, floor)[0]
        return self._best_of(self._promising_moves(floor, depth), floor, unchanged * (1 - 1e-9))

    def room(self, floor: float, ceiling: float) -> Swaps | None:
        """A swap that takes the paths further from their bounds, or the form nearer the `floor`.

        It may not raise the excess over the `ceiling`.
        """
        swaps = self._swaps
        if not len(swaps.leaving):
            return None
        moves = swaps.singles[self._slack.allows(swaps, swaps.singles)]
        moves = moves[self._excess(swaps, moves, ceiling) <= self._excess(swaps, _NO_MOVE, ceiling)]
        before, after = (
            self._excess(swaps, each, floor) / (ceiling - floor) ** 2
            + self._slack.crowding(swaps, each)
            for each in (_NO_MOVE, moves)
        )
        return self._items_of(swaps, moves[after.argmin()]) if (after < before).any() else None

    def eviction(self, floor: float) -> tuple[Swaps | None, int]:
        """The best swap, even for the worse, of the item most to blame for a miss, and the item.

        Such an item, with a spike in its curve say, takes more swaps to replace than a move has.
        Blame is measured along the axes on which the other items vary least, and so help least.
        """
        assert self._target is not None
        features = self._features[self._parts[0]]
        miss = self._totals[0] - self._target
        ridge = (miss @ miss) / 100 * np.eye(len(miss))
        moments = features.T @ features / len(features) + ridge
        blame = (features @ np.linalg.lstsq(moments, miss)[0])[self._swaps.leaving]
        singles = self._swaps.singles[blame >= blame.max(initial=-math.inf)]
        move = self._best_of([(self._swaps, singles)], floor, math.inf)
        return move, int(self._items[self._swaps.leaving[singles[0, 0]]]) if move else NOTHING

    def _items_of(self, swaps: Swaps, move: Ints) -> Swaps:
        return Swaps(*(self._items[side[move]] for side in swaps))

    def _best_of(self, tables: list[_Moves], floor: float, to_beat: float) -> Swaps | None:
        """The items of the feasible move with the least excess, among some tables of moves."""
        best = None
        for swaps, moves in tables:
            moves = moves[self._slack.allows(swaps, moves)]
            moves = moves[swaps.distinct(moves)]
            excess = self._excess(swaps, moves, floor)
            if len(moves) and excess.min() < to_beat:
                best = self._items_of(swaps, moves[excess.argmin()])
                to_beat = excess.min()
        return best

    def _excess(self, swaps: Swaps, moves: Ints, floor: float) -> Floats:
        shifts = {part: swaps.shifts(each, moves) for part, each in self._features.items()}
        margins = self._slack.penalties(swaps, moves) - floor
        excess = self._charge(swaps, moves) if self._charge else np.zeros(len(moves))
        if self._path_costs:
            own, losses_of_others = self._path_costs.after(swaps, moves)
            margins += own
            excess += ((losses_of_others - floor).clip(0) ** 2).sum(axis=0)
        for at, part in enumerate(self._parts):
            pieces = part.objective.pieces(self._totals[at] + SIGNS[at] * shifts[part])
            excess += ((pieces + margins[at, :, None]).clip(0) ** 2).sum(axis=1)
        return excess

    def _promising_moves(self, floor: float, depth: int) -> list[_Moves]:
        swaps = self._swaps
        singles = swaps.singles
        ranked = self._excess(swaps, singles, floor).argsort(kind="stable")
        pairs = ranked[_pairs(min(len(ranked), _MOST_PAIRED))]
        tables = [(swaps, singles[ranked[:_MOST_SCORED]]), (swaps, pairs)]
        # The loss is convex, so making two forms of a part alike never hurts.
        are_alike = len(self._parts) > len(self._features)
        target = np.mean(self._totals, axis=0) if are_alike else self._target
        if target is None:
            return tables
        values, wanted = self._aim(target)
        if are_alike and not self._may_resize and max(map(len, self._sides)) <= MOST_EXCHANGED:
            leaving, entering = self._sides
            return [*tables, nearest_exchanges(values, leaving, entering, wanted, 2 * _MOST_SCORED)]
        shifts = swaps.shifts(values, singles)
        for size in sorted({2, depth}):
            moves = nearest_moves(shifts, wanted, size, self._rng, _BREADTH, _MOST_SCORED)
            tables.append((swaps, moves))
        return tables

    def _aim(self, target: Floats) -> tuple[Floats, Floats]:
        """Items × the quantities that a move should shift, and by how much."""
        wanted = target - self._totals[0]
        weights = self._parts[0].objective.relevance(target, wanted)
        sums, middles = self._slack.tight_sums(self._swaps, float(np.linalg.norm(wanted * weights)))
        values = np.hstack([self._features[self._parts[0]] * weights, sums])
        return values, np.append(wanted * weights, middles)


@cache
def _pairs(count: int) -> Ints:
    return np.column_stack(np.triu_indices(count, 1))


def _movable(batch: Batch, forms: Bools, involved: list[int]) -> tuple[Ints, Ints]:
    """The leaders that may leave the first form, and enter it. Partial passages stay in place."""
    part = batch.part_of(involved[0])
    own = forms[involved[0]]
    stands_alone = part.leader_of == part.leader_of[batch.unit_of]
    leaving = own & ~part.is_required
    entering = ~own & (stands_alone | own[batch.unit_of]) & part.is_allowed
    tests = [form // batch.forms_in_a_test for form in involved]
    held = batch.by_test(forms)[tests]
    if len(involved) == 1:
        use = forms.sum(axis=0)
        leaving &= use > batch.min_use
        entering &= (use < batch.max_use) & ~held[0]
    else:
        other, others_part = forms[involved[1]], batch.part_of(involved[1])
        leaving &= ~other & (stands_alone | other[batch.unit_of]) & others_part.is_allowed
        entering &= other & ~others_part.is_required
        if tests[0] != tests[1]:
            leaving &= ~held[1]
            entering &= ~held[0]
        if others_part is not part:  # Only what both parts group alike can pass between them.
            differs = part.leader_of != others_part.leader_of
            unlike = np.isin(
                batch.unit_of, batch.unit_of[differs | _lead_unlike(part, others_part)]
            )
            leaving &= ~unlike
            entering &= ~unlike
    leads = batch.is_item & (part.leader_of == batch.columns)
    stuck = part.followers @ np.column_stack([~leaving, ~entering]).astype(float)
    may_leave, may_enter = leads & (stuck.T == 0)
    return np.flatnonzero(may_leave), np.flatnonzero(may_enter)


def _lead_unlike(part: Part, other: Part) -> Bools:
    """The columns that lead more followers in one of these parts than in the other."""
    return np.asarray(np.diff(part.followers.indptr) != np.diff(other.followers.indptr))
