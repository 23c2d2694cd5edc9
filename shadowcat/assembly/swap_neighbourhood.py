"""Swaps of items between a form and the pool, or between two forms, that keep every rule.

A whole passage or an all-or-none group is swapped as one item, under the column of its leader.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.part import Part
from shadowcat.assembly.swaps import NOTHING, SIGNS, Swaps, nearest_moves
from shadowcat.blueprint.clauses import TOLERANCE

_MOST_LEAVING, _MOST_ENTERING = 60, 200
_BREADTH = 6000
_MOST_SCORED = 400
_MOST_PAIRED = 40
"""The best single swaps, every pair of which is also tried."""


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
        rng: np.random.Generator,
    ) -> None:
        self._parts = parts = [batch.part_of(at) for at in involved]
        self._target = parts[0].objective.target
        self._rng = rng
        self._totals = [batch.part_of(at).totals(forms[[at]])[0] for at in involved]
        leaving, entering = _movable(batch, forms, involved)
        entering = rng.permutation(np.setdiff1d(entering, tabu))
        if len(entering) > _MOST_ENTERING:
            best = entering[(-reduced_costs[entering]).argsort(kind="stable")]
            entering = np.union1d(best[: _MOST_ENTERING // 2], entering[: _MOST_ENTERING // 2])
        leaving = rng.permutation(leaving)[:_MOST_LEAVING]
        items = np.concatenate([leaving, entering])
        self._items = np.append(items, NOTHING)
        self._features = {p: np.pad(p.led_features[items], ((0, 1), (0, 0))) for p in set(parts)}
        self._slack = _Slack(batch, forms, involved, items)
        sides = np.split(np.arange(len(items)), [len(leaving)])
        if all(len(set(part.blueprint.lengths)) > 1 for part in parts):
            sides = [np.append(side, NOTHING) for side in sides]
        self._swaps = self._slack.feasible_swaps(*sides)

    def improvement(self, floor: float, depth: int) -> Swaps | None:
        """The best move found of up to `depth` swaps, if it lowers the excess."""
        if not len(self._swaps.leaving):
            return None
        unchanged = self._excess(np.zeros((1, 0), dtype=int), floor)[0]
        return self._best_of(self._promising_moves(floor, depth), floor, unchanged * (1 - 1e-9))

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
        move = self._best_of([singles], floor, math.inf)
        return move, int(self._items[self._swaps.leaving[singles[0, 0]]]) if move else NOTHING

    def _best_of(self, tables: list[Ints], floor: float, to_beat: float) -> Swaps | None:
        """The items of the feasible move with the least excess, among some tables of moves."""
        best = None
        for moves in tables:
            moves = moves[self._slack.allows(self._swaps, moves) & self._swaps.distinct(moves)]
            excess = self._excess(moves, floor)
            if len(moves) and excess.min() < to_beat:
                best = Swaps(*(self._items[side[moves[excess.argmin()]]] for side in self._swaps))
                to_beat = excess.min()
        return best

    def _excess(self, moves: Ints, floor: float) -> Floats:
        shifts = {part: self._swaps.shifts(each, moves) for part, each in self._features.items()}
        margins = self._slack.penalties(self._swaps, moves) - floor
        excess = np.zeros(len(moves))
        for at, part in enumerate(self._parts):
            pieces = part.objective.pieces(self._totals[at] + SIGNS[at] * shifts[part])
            excess += ((pieces + margins[at, :, None]).clip(0) ** 2).sum(axis=1)
        return excess

    def _promising_moves(self, floor: float, depth: int) -> list[Ints]:
        singles = self._swaps.singles
        ranked = self._excess(singles, floor).argsort(kind="stable")
        pairs = ranked[np.column_stack(np.triu_indices(min(len(ranked), _MOST_PAIRED), 1))]
        tables = [singles[ranked[:_MOST_SCORED]], pairs]
        # The loss is convex, so making two forms of a part alike never hurts.
        are_alike = len(self._parts) > len(self._features)
        target = np.mean(self._totals, axis=0) if are_alike else self._target
        if target is None:
            return tables
        wanted = target - self._totals[0]
        sums, middles = self._slack.tight_sums(self._swaps, float(np.linalg.norm(wanted)))
        shifts = np.hstack([self._swaps.shifts(self._features[self._parts[0]], singles), sums])
        wanted = np.append(wanted, middles)
        for size in sorted({2, depth}):
            tables.append(nearest_moves(shifts, wanted, size, self._rng, _BREADTH, _MOST_SCORED))
        return tables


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


class _Limits(NamedTuple):
    """Some rows that a move shifts."""

    values: Floats
    """Items × rows."""
    slack: Floats
    """Lower and upper × forms involved × rows: how far each form's own sum may shift."""
    weights: Floats
    """0 for a hard row."""


def _rule_limits(batch: Batch, forms: Bools, involved: list[int], items: Ints) -> Iterator[_Limits]:
    for part in dict.fromkeys(map(batch.part_of, involved)):
        entries = part.led_coefficients[items]
        rows = np.unique(entries.indices)
        bounds = np.array([part.programme.row_lower[rows], part.programme.row_upper[rows]])
        slack = _unlimited(len(involved), len(rows))
        for at, form in enumerate(involved):
            if batch.part_of(form) is part:
                sums = part.coefficients[np.flatnonzero(forms[form])].sum(axis=0)
                slack[:, at] = bounds - sums[rows]
        yield _Limits(entries[:, rows].toarray(), slack, part.row_weights[rows])


def _path_limits(batch: Batch, forms: Bools, involved: list[int], items: Ints) -> Iterator[_Limits]:
    """The tightest of the paths through each module. One through both is not shifted."""
    if not batch.paths:
        return
    rules = batch.paths[0].rules
    entries = batch.part_of(involved[0]).followers[items] @ rules.coefficients
    rows = np.unique(entries.indices)
    slack = _unlimited(len(involved), len(rows))
    for at, form in enumerate(involved):
        through = [modules for _, modules in batch.paths_through([form])]
        apart = [modules for modules in through if len(set(involved) & set(modules)) == 1]
        if apart:
            sums = (forms[np.array(apart)].sum(axis=1) @ rules.coefficients)[:, rows]
            slack[0, at] = rules.lower[rows] - sums.min(axis=0)
            slack[1, at] = rules.upper[rows] - sums.max(axis=0)
    yield _Limits(entries[:, rows].toarray(), slack, np.zeros(len(rows)))


def _overlap_limits(
    batch: Batch, forms: Bools, involved: list[int], items: Ints
) -> Iterator[_Limits]:
    """With each other test. A swap changes neither that of two tests, nor any from within one."""
    tests = [form // batch.forms_in_a_test for form in involved]
    if batch.max_overlap is None or len(set(tests)) < len(tests):
        return
    held = batch.by_test(forms)
    others = (np.delete(held, tests, axis=0) & batch.counts_as_overlap).T.astype(float)
    shared = held[tests] @ others
    slack = np.array([shared - math.inf, batch.max_overlap - shared])
    values = batch.part_of(involved[0]).followers[items] @ others
    yield _Limits(values, slack, np.zeros(others.shape[1]))


def _unlimited(forms: int, rows: int) -> Floats:
    return np.array([np.full((forms, rows), side) for side in (-math.inf, math.inf)])


class _Slack:
    """How far a move may shift each rule, and each limit on overlap, that some items come under."""

    def __init__(self, batch: Batch, forms: Bools, involved: list[int], items: Ints) -> None:
        kinds = _rule_limits, _path_limits, _overlap_limits
        limits = [each for kind in kinds for each in kind(batch, forms, involved, items)]
        values, slack, weights = (np.concatenate(x, axis=-1) for x in zip(*limits, strict=True))
        values = np.pad(values, ((0, 1), (0, 0)))
        soft = weights > 0
        # The second form's slack is mirrored, so that both limit the shift of the first.
        slack = np.sort(slack * SIGNS[: len(involved), None], axis=0)
        self._hard, self._soft = values[:, ~soft], values[:, soft]
        self._low = slack[0].max(axis=0)[~soft] - TOLERANCE
        self._high = slack[1].min(axis=0)[~soft] + TOLERANCE
        self._is_sum = ((self._hard != 0) & (np.abs(self._hard) != 1)).any(axis=0)
        self._soft_slack = slack[..., soft]
        self._weights = weights[soft]
        in_these_rows = np.abs(np.clip(0, *self._soft_slack)) @ self._weights
        penalties = [batch.part_of(at).penalties(forms[[at]])[0] for at in involved]
        self._other_penalties = penalties - in_these_rows

    def feasible_swaps(self, leaving: Ints, entering: Ints) -> Swaps:
        """Those that keep every count. Sums are left to `allows`, as one swap can undo another."""
        if not (len(leaving) and len(entering)):
            return Swaps(leaving[:0], entering[:0])
        least = self._hard[entering].min(axis=0) - self._hard[leaving].max(axis=0)
        most = self._hard[entering].max(axis=0) - self._hard[leaving].min(axis=0)
        rows = ~self._is_sum & ((least < self._low) | (most > self._high))
        counts = self._hard[:, rows].astype(np.int8)
        shifts = counts[entering][None] - counts[leaving][:, None]
        low = np.ceil(self._low[rows]).clip(-2).astype(np.int8)
        high = np.floor(self._high[rows]).clip(max=2).astype(np.int8)
        out, into = ((shifts >= low) & (shifts <= high)).all(axis=-1).nonzero()
        return Swaps(leaving[out], entering[into])

    def allows(self, swaps: Swaps, moves: Ints) -> Bools:
        shifts = swaps.shifts(self._hard, moves)
        return np.asarray(((shifts >= self._low) & (shifts <= self._high)).all(axis=1))

    def penalties(self, swaps: Swaps, moves: Ints) -> Floats:
        """Forms involved × moves: what the shortfalls on soft rules would cost."""
        shifts = swaps.shifts(self._soft, moves)
        violations = np.abs(shifts.clip(*self._soft_slack[:, :, None]) - shifts)
        return np.asarray(violations @ self._weights + self._other_penalties[:, None])

    def tight_sums(self, swaps: Swaps, miss: float) -> tuple[Floats, Floats]:
        """Each swap's shift of the sums that have little slack, and the middle of that slack.

        Few moves keep such a sum by chance, so it is aimed at like a feature. It is scaled so that
        breaking its bounds counts as much as the `miss` of the target.
        """
        sums = swaps.shifts(self._hard[:, self._is_sum], swaps.singles)
        low, high = self._low[self._is_sum], self._high[self._is_sum]
        tight = high - low < 2 * sums.std(axis=0)
        scale = miss / np.maximum(high - low, 1e-3 * sums.std(axis=0))[tight]
        return sums[:, tight] * scale, (low[tight] + high[tight]) / 2 * scale
