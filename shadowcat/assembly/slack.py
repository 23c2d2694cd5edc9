"""How far swaps may shift the rules of forms and of paths, and the overlap between tests."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.part import PathRules
from shadowcat.assembly.swaps import SIGNS, Swaps, with_nothing
from shadowcat.blueprint.clauses import TOLERANCE

_ROOM = 2.0
"""The slack, in typical swaps, with which a rule is hardly in the way."""


class _Limits(NamedTuple):
    """Some rows that a move shifts."""

    values: Floats
    """Items × rows."""
    slack: Floats
    """Lower and upper × forms involved × rows: how far each form's own sum may shift."""
    weights: Floats
    """0 for a hard row."""
    is_shared: bool = False
    """Whether the rows bind other forms too, as those of a path do."""


def _entries(matrix: sparse.csr_array, columns: Ints) -> tuple[Ints, Ints, Floats]:
    """Of a table of columns × rows, the entries of some columns: which one, the row, the value.

    Slicing the matrix would cost more than all the rest of a swap.
    """
    starts = matrix.indptr[columns]
    counts = matrix.indptr[columns + 1] - starts
    owners = np.repeat(np.arange(len(columns)), counts)
    places = np.arange(len(owners)) + (starts + counts - counts.cumsum())[owners]
    return owners, matrix.indices[places], matrix.data[places]


def touched_rows(matrix: sparse.csr_array, items: Ints) -> tuple[Ints, Floats]:
    """The rows that some items come under, and items × those rows."""
    owners, rows, values = _entries(matrix, items)
    is_touched = np.bincount(rows, minlength=matrix.shape[1]) > 0
    table = np.zeros((len(items), is_touched.sum()))
    table[owners, is_touched.cumsum()[rows] - 1] = values
    return np.flatnonzero(is_touched), table


def _sums(matrix: sparse.csr_array, forms: Bools) -> Floats:
    """Forms × rows."""
    holders, columns = np.divmod(np.flatnonzero(forms), forms.shape[1])
    owners, rows, values = _entries(matrix, columns)
    shape = len(forms), matrix.shape[1]
    sums = np.bincount(holders[owners] * shape[1] + rows, values, math.prod(shape))
    return sums.astype(float, copy=False).reshape(shape)


def _rule_limits(batch: Batch, forms: Bools, involved: list[int], items: Ints) -> Iterator[_Limits]:
    for part in dict.fromkeys(map(batch.part_of, involved)):
        rows, values = touched_rows(part.led_coefficients, items)
        bounds = np.array([part.programme.row_lower[rows], part.programme.row_upper[rows]])
        slack = _unlimited(len(involved), len(rows))
        sums = _sums(part.coefficients, forms[involved])[:, rows]
        for at, form in enumerate(involved):
            if batch.part_of(form) is part:
                slack[:, at] = bounds - sums[at]
        yield _Limits(values, slack, part.row_weights[rows])


def _path_limits(batch: Batch, forms: Bools, involved: list[int], items: Ints) -> Iterator[_Limits]:
    """The hard rules of the tightest paths through each module. One through both is not shifted."""
    by_rules: dict[PathRules, list[Ints]] = {}
    for rules, modules in batch.paths_through(involved):
        by_rules.setdefault(rules, []).append(modules)
    for rules, paths in by_rules.items():
        rows, values = touched_rows(rules.led_by(batch.part_of(involved[0])), items)
        hard = rules.weights[rows] == 0
        rows = rows[hard]
        modules, places = np.unique(paths, return_inverse=True)
        sums = _sums(rules.coefficients, forms[modules])[:, rows]
        sums = sums[places.reshape(len(paths), -1)].sum(axis=1)
        holds = (np.array(paths) == np.reshape(involved, (-1, 1, 1))).any(axis=2)
        slack = _unlimited(len(involved), len(rows))
        for at, apart in enumerate(holds & (holds.sum(axis=0) == 1)):
            slack[0, at] = rules.lower[rows] - sums[apart].min(axis=0, initial=math.inf)
            slack[1, at] = rules.upper[rows] - sums[apart].max(axis=0, initial=-math.inf)
        yield _Limits(values[:, hard], slack, np.zeros(len(rows)), is_shared=True)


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


class Slack:
    """How far a move may shift each rule, and each limit on overlap, that some items come under."""

    def __init__(self, batch: Batch, forms: Bools, involved: list[int], items: Ints) -> None:
        kinds = _rule_limits, _path_limits, _overlap_limits
        limits = [each for kind in kinds for each in kind(batch, forms, involved, items)]
        values = with_nothing(np.hstack([each.values for each in limits]))
        slack = np.concatenate([each.slack for each in limits], axis=-1)
        weights = np.concatenate([each.weights for each in limits])
        is_shared = np.concatenate([np.full(len(each.weights), each.is_shared) for each in limits])
        soft = weights > 0
        # The second form's slack is mirrored, so that both limit the shift of the first.
        slack = np.sort(slack * SIGNS[: len(involved), None], axis=0)
        self._hard, self._soft = values[:, ~soft], values[:, soft]
        self._low = slack[0].max(axis=0)[~soft] - TOLERANCE
        self._high = slack[1].min(axis=0)[~soft] + TOLERANCE
        self._is_sum = ((self._hard != 0) & (np.abs(self._hard) != 1)).any(axis=0)
        self._is_shared = is_shared[~soft]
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

    def crowding(self, swaps: Swaps, moves: Ints) -> Floats:
        """How near each move leaves the paths to their bounds, as a sum of squares."""
        sizes = np.sqrt(2) * self._hard[:-1].std(axis=0)
        # A row of enemies is in the way of few swaps, however near its bound.
        rows = self._is_shared & (sizes > 0) & ((self._hard != 0).mean(axis=0) > 0.05)
        sizes = np.where(self._is_sum, sizes, 1.0)[rows]
        shifts = swaps.shifts(self._hard[:, rows], moves)
        slack = np.array([shifts - self._low[rows], self._high[rows] - shifts]) / sizes
        return np.asarray(((_ROOM - slack).clip(0) ** 2).sum(axis=(0, 2)))

    def tight_sums(self, swaps: Swaps, miss: float) -> tuple[Floats, Floats]:
        """Items × the sums that have little slack, and the middle of that slack.

        Few moves keep such a sum by chance, so it is aimed at like a feature. It is scaled so that
        breaking its bounds counts as much as the `miss` of the target.
        """
        sums = swaps.shifts(self._hard[:, self._is_sum], swaps.singles)
        low, high = self._low[self._is_sum], self._high[self._is_sum]
        tight = high - low < 2 * sums.std(axis=0)
        scale = miss / np.maximum(high - low, 1e-3 * sums.std(axis=0))[tight]
        return self._hard[:, self._is_sum][:, tight] * scale, (low[tight] + high[tight]) / 2 * scale
