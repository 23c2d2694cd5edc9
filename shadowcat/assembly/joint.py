"""One programme for several forms at once: all of a batch, or the few being solved again."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.part import Part
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import picking, restricted, stacked, with_columns, with_rows

MOST_VARIABLES = 600_000
_MOST_SECANTS = 8


class _Rows(NamedTuple):
    """Rows over the forms' items and passages, and their bounds."""

    matrix: Any
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class JointModel:
    """Maximises minus the loss of the worst of the `free` forms, beside those that are `fixed`.

    The variables are each form's items and passages, each form's shortfalls, the loss, each
    path's shortfalls, and last what pairs of tests share.
    """

    batch: Batch
    free: Sequence[int]
    """The forms to solve for, by their numbers."""
    fixed: Bools
    """The first sets of the batch, or all, with the rows of any free forms empty."""
    unbuilt: int = 0
    """How many sets are left for later. One fractional set stands for them all, so that the
    others leave them a fair share of the pool."""
    offered: Ints | None = None
    """The items and passages that may be used, if not all."""
    kept: Bools | None = None
    """Free forms × columns: what each must hold."""
    allowed: Bools | None = None
    """Likewise, all that each may hold."""

    @classmethod
    def whole(cls, batch: Batch) -> JointModel:
        """The joint model of all the forms."""
        return cls(batch, range(batch.forms), batch.no_forms)

    @cached_property
    def programme(self) -> Programme:
        count = len(self.free)
        weights = self._weights
        owed = self._uses_owed
        use = np.where(owed > 0, owed, -math.inf)[self.limited], self._uses_left[self.limited]
        joint = stacked(self._each_form, weights, self.limited, use, shared=1)
        most = (self._uses_left / weights[:, None]).clip(0, 1)
        least = np.outer((len(weights) == 1) / weights, owed)
        if self.kept is not None:
            least[:count] = np.maximum(least[:count], self.kept[:, self._columns])
        if self.allowed is not None:
            most[:count] *= self.allowed[:, self._columns]
        lower = np.maximum(joint.lower, np.append(least, joint.lower[least.size :]))
        upper = np.minimum(joint.upper, np.append(most, joint.upper[most.size :]))
        integers = count * len(self._columns)
        joint = replace(joint, lower=lower, upper=upper, items=integers, integers=integers)
        first_path_row = joint.height
        if added := [*self._path_rows(), *self._panel_rows(), *self._overlap_rows()]:
            matrices, lowers, uppers = zip(*added, strict=True)
            rows = _widened(sparse.vstack(matrices), joint.width)
            joint = with_rows(joint, rows, (np.concatenate(lowers), np.concatenate(uppers)))
        if self.batch.has_soft_paths:
            joint = self._with_path_costs(joint, first_path_row)
        if self.pairs:
            return self._with_pairs(joint)
        only_mean = self.batch.max_overlap is not None and not count and self.batch.tests > 1
        return self._with_mean_pair(joint) if only_mean else joint

    def forms(self, x: Floats) -> Bools:
        """The free forms of a solution."""
        forms = np.zeros((len(self.free), len(self.batch.columns)), dtype=bool)
        forms[:, self._columns] = x[self.programme.columns.integers].reshape(len(forms), -1) > 0.5
        return forms

    def solution(self, forms: Bools) -> Floats:
        """The reverse of `forms`, where no set is left unbuilt."""
        inside = forms[:, self._columns]
        loss, path_shortfalls = self._loss_with_paths(forms)
        parts = map(self.batch.part_of, self.free)
        shortfalls = [
            part.shortfalls(form[None])[0] for part, form in zip(parts, forms, strict=True)
        ]
        held = {test: inside[self._tests == test].any(axis=0) for test in set(self._tests.tolist())}
        shared = [(held[one] & held[other])[self.shareable] for one, other in self.pairs]
        return np.concatenate([*inside, *shortfalls, [loss], path_shortfalls, *shared])

    def _loss_with_paths(self, free: Bools) -> tuple[float, Floats]:
        """The loss that these free forms give, and the shortfalls of the paths through them."""
        batch = self.batch
        loss = batch.own_losses(free, self.free).max()
        if not batch.has_soft_paths:
            return loss, np.zeros(0)
        forms = np.zeros((batch.forms, len(batch.columns)), dtype=bool)
        forms[: len(self.fixed)] = self.fixed
        forms[self.free] = free
        violations = []
        for rules, modules in batch.paths_through(self.free):
            violations.append(rules.violations(forms[modules])[rules.weights > 0])
            costs = rules.penalty(forms[modules]) / np.array(
                [batch.part_of(m).unit for m in modules]
            )
            loss = max(loss, (batch.own_losses(forms[modules], modules.tolist()) + costs).max())
        under = np.concatenate(violations)
        return loss, np.append(under, -under).clip(0)

    @property
    def passages(self) -> Ints:
        """The variables that choose passages."""
        return np.flatnonzero(np.tile(~self.batch.is_item[self._columns], len(self.free)))

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of tests with free forms whose overlap is limited."""
        tests = dict.fromkeys(self._tests[: len(self.free)].tolist())
        return [] if self.batch.max_overlap is None else list(combinations(tests, 2))

    @cached_property
    def shareable(self) -> Ints:
        """Among the columns offered, the items that two of these forms could share."""
        return np.flatnonzero(self.batch.counts_as_overlap[self._columns] & (self._uses_left > 1))

    @cached_property
    def limited(self) -> Ints:
        """Among the columns offered, those whose use needs a row. A lone form needs only bounds."""
        binding = (self._uses_left > 0) & (self._uses_left < self._weights.sum())
        return np.flatnonzero((binding | (self._uses_owed > 0)) & (len(self._weights) > 1))

    def use_prices(self, prices: Floats) -> Floats:
        """From the prices of the rows: what each column's limit on use charges a fractional set."""
        first = sum(one.height for one in self._each_form)
        charged = np.zeros(len(self._columns))
        charged[self.limited] = prices[first : first + len(self.limited)] * self.unbuilt
        return charged

    @cached_property
    def reusable(self) -> Ints:
        """Among the columns offered, those that the limit on use would let into a panel twice."""
        return np.flatnonzero(self.batch.max_use[self._columns] > 1)

    @cached_property
    def _numbers(self) -> list[int]:
        """The free forms, and then those of the fractional set, numbered as if it came last."""
        count = len(self.batch.parts) * bool(self.unbuilt)
        return [*self.free, *range(self.batch.forms, self.batch.forms + count)]

    @cached_property
    def _weights(self) -> Floats:
        """For how many forms each of those stands."""
        return np.where(np.array(self._numbers) < self.batch.forms, 1.0, self.unbuilt)

    @cached_property
    def _tests(self) -> Ints:
        """The test that each of those belongs to."""
        return np.array([number // self.batch.forms_in_a_test for number in self._numbers])

    @cached_property
    def _fixed_tests(self) -> Bools:
        return self.batch.by_test(self.fixed)

    def _fixed_in(self, test: int) -> Bools:
        return np.asarray(self._fixed_tests[test : test + 1].any(axis=0))

    @cached_property
    def _columns(self) -> Ints:
        return self.batch.columns if self.offered is None else self.offered

    @cached_property
    def _uses_left(self) -> Floats:
        return np.asarray(self.batch.max_use - self.fixed.sum(axis=0))[self._columns]

    @cached_property
    def _uses_owed(self) -> Floats:
        return np.asarray(self.batch.min_use - self.fixed.sum(axis=0))[self._columns]

    @cached_property
    def _each_form(self) -> list[Programme]:
        """Their own programmes, with bounds on the loss that suit them all."""
        parts = [self.batch.part_of(number) for number in self._numbers]
        each = {part: self._one_form(part) for part in dict.fromkeys(parts)}
        limit = max(one.upper[-1] for one in each.values())
        for part, one in each.items():
            lower = np.append(one.lower[:-1], -limit)
            each[part] = replace(one, lower=lower, upper=np.append(one.upper[:-1], limit))
        return [each[part] for part in parts]

    def _one_form(self, part: Part) -> Programme:
        """The blueprint's rows, and the cuts under the loss."""
        one = part.programme
        columns = np.append(self._columns, np.arange(one.width)[one.columns.shortfalls])
        if self.offered is not None:
            one = restricted(one, columns)
        slopes, offsets = part.objective.cuts()
        cuts = slopes @ part.features[columns].T - one.costs
        limit = float((np.abs(cuts) @ one.upper + np.abs(offsets)).max()) + 1
        one = with_columns(replace(one, costs=np.zeros(one.width)), -np.ones(1), (-limit, limit))
        return with_rows(one, np.column_stack([cuts, -np.ones(len(cuts))]), (-math.inf, -offsets))

    def _summed(self, weights: Bools | Floats, rows: Any) -> sparse.csr_array:
        """Rows over the columns offered, applied to a weighted sum of the forms."""
        return sparse.csr_array(sparse.kron(weights[None].astype(float), rows, "csr"))

    def _path_rows(self) -> Iterator[_Rows]:
        for rules, modules in self.batch.paths_through(self._numbers):
            held = self.fixed[modules[modules < len(self.fixed)]].sum(axis=0) @ rules.coefficients
            rows = self._summed(
                np.isin(self._numbers, modules), rules.coefficients[self._columns].T
            )
            yield _Rows(rows, rules.lower - held, rules.upper - held)

    def _with_path_costs(self, joint: Programme, first_row: int) -> Programme:
        """Add two shortfalls for each soft row of a path. The rows that keep the loss above that of
        each module on the path are then repeated, with what those shortfalls cost.
        """
        paths = list(self.batch.paths_through(self._numbers))
        weights = sparse.csr_array(sparse.block_diag([rules.weights[None] for rules, _ in paths]))
        soft = np.flatnonzero(weights.sum(axis=0))
        costs = sparse.hstack([weights[:, soft]] * 2, format="csr")
        most = np.tile(np.concatenate([rules.largest_violations for rules, _ in paths]), 2)
        blocks = []
        limits = []
        for at, (_, modules) in enumerate(paths):
            for module in modules.tolist():
                rows, limit = self._loss_rows(joint, module)
                per_row = np.full((len(limit), 1), 1 / self.batch.part_of(module).unit)
                blocks.append([rows, sparse.kron(per_row, costs[[at]])])
                limits.append(limit)
        least_unit = min(part.unit for part in self.batch.parts)
        headroom = (costs @ most).max() / least_unit + np.abs(np.concatenate(limits)).max()
        joint = replace(joint, upper=joint.upper + headroom * (joint.costs < 0))
        signs = picking(first_row + soft, joint.height).T
        joint = with_columns(joint, np.zeros(len(most)), (0, most), sparse.hstack([signs, -signs]))
        return with_rows(joint, sparse.block_array(blocks), (-math.inf, np.concatenate(limits)))

    def _loss_rows(self, joint: Programme, form: int) -> tuple[sparse.csr_array, Floats]:
        """Rows, and their upper bounds, which say that the loss is at least this form's own."""
        if form not in self._numbers:
            own = self.batch.own_losses(self.fixed[[form]], [form])
            return sparse.csr_array(joint.costs[None]), -own
        end = sum(one.height for one in self._each_form[: self._numbers.index(form) + 1])
        cuts = slice(end - len(self.batch.part_of(form).objective.cuts()[1]), end)
        return joint.matrix[cuts], joint.row_upper[cuts]

    def _panel_rows(self) -> Iterator[_Rows]:
        """No column is in two modules of a panel."""
        for panel in np.unique(self._tests) if self.batch.paths else ():
            rows = self._summed(self._tests == panel, picking(self.reusable, len(self._columns)))
            yield _at_most(rows, 1.0 - self._fixed_in(panel)[self._columns[self.reusable]])

    def _overlap_rows(self) -> Iterator[_Rows]:
        """The overlap with each test that has no free form."""
        if self.batch.max_overlap is None or not len(self.fixed):
            return
        others = np.delete(self._fixed_tests, self._tests[self._tests < len(self._fixed_tests)], 0)
        others &= self.batch.counts_as_overlap
        for test in dict.fromkeys(self._tests.tolist()):
            rows = self._summed(self._tests == test, sparse.csr_array(others[:, self._columns]))
            shared = (others & self._fixed_in(test)).sum(axis=1)
            yield _at_most(rows, self.batch.max_overlap - shared)

    def _with_pairs(self, joint: Programme) -> Programme:
        """A variable for each item and pair of tests, which is 1 if free forms of both hold it."""
        items = picking(self.shareable, len(self._columns))
        both = sparse.kron(np.array([np.isin(self._tests, p) for p in self.pairs], float), items)
        rows = sparse.hstack([_widened(both, joint.width), -sparse.eye_array(both.shape[0])])
        with_fixed = []
        room = np.full(len(self.pairs), self.batch.max_overlap, dtype=float)
        for at, pair in enumerate(self.pairs):
            one, other = (self._fixed_in(test) & self.batch.counts_as_overlap for test in pair)
            room[at] -= (one & other).sum()
            first = self._summed(self._tests == pair[0], other[None, self._columns])
            with_fixed.append(
                first + self._summed(self._tests == pair[1], one[None, self._columns])
            )
        return self._with_sharing(joint, rows, 1.0, sparse.vstack(with_fixed), room)

    def _with_mean_pair(self, joint: Programme) -> Programme:
        """A variable for each item: the share of the pairs of tests that hold it.

        An item in u tests is shared by u(u − 1)/2 pairs. That is convex, so the secant through its
        values at any two neighbouring u bounds it from below at every whole number.
        """
        uses = np.unique(np.geomspace(1, self.batch.tests - 1, _MOST_SECANTS).round())
        items = self._summed(self._weights, picking(self.shareable, len(self._columns)))
        items = _widened(items, joint.width)
        pairs = -math.comb(self.batch.tests, 2) * sparse.eye_array(len(self.shareable))
        rows = sparse.vstack([sparse.hstack([use * items, pairs]) for use in uses])
        most = np.repeat(uses * (uses + 1) / 2, len(self.shareable))
        room = np.full(1, self.batch.max_overlap, dtype=float)
        return self._with_sharing(joint, rows, most, sparse.csr_array((1, 1)), room)

    def _with_sharing(
        self, joint: Programme, rows: Any, most: Floats | float, with_fixed: Any, room: Floats
    ) -> Programme:
        """Add the sharing variables, the `rows` that bound them below, and each pair's limit.

        A pair's overlap also counts what one's free forms share `with_fixed` ones of the other.
        """
        totals = sparse.kron(sparse.eye_array(len(room)), np.ones((1, len(self.shareable))), "csr")
        overlaps = sparse.hstack([_widened(with_fixed, joint.width), totals])
        joint = with_columns(joint, np.zeros(totals.shape[1]), (0, 1))
        joint = with_rows(joint, rows, (-math.inf, most))
        return with_rows(joint, overlaps, (-math.inf, room))


def _at_most(matrix: Any, upper: Any) -> _Rows:
    return _Rows(matrix, np.full(len(upper), -math.inf), upper)


def _widened(matrix: Any, width: int) -> sparse.csr_array:
    rows = sparse.csr_array(matrix, dtype=float)
    rows.eliminate_zeros()
    return sparse.csr_array((rows.data, rows.indices, rows.indptr), (rows.shape[0], width))


def variable_count(batch: Batch) -> int:
    """About how many the joint model of all the forms has."""
    pairs = 0 if batch.max_overlap is None else math.comb(batch.tests, 2)
    return (batch.forms + pairs) * max(part.programme.width for part in batch.parts)
