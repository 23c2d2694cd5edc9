"""One programme for several forms at once: all of a batch, or the part being solved again."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import picking, restricted, stacked, with_columns, with_rows

MOST_VARIABLES = 600_000
_MOST_SECANTS = 8


@dataclass(frozen=True, eq=False)
class JointModel:
    """Maximises minus the loss of the worst of `count` forms, beside those that are `fixed`.

    The variables are each form's items and passages, each form's shortfalls, the loss, and last
    what pairs of forms share.
    """

    batch: Batch
    count: int
    fixed: Bools
    unbuilt: int = 0
    """How many forms are left for later. One fractional form stands for them all, so that the
    others leave them a fair share of the pool."""
    offered: Ints | None = None
    """The items and passages that may be used, if not all."""
    kept: Bools | None = None
    """Forms × columns: what each form must hold."""

    @classmethod
    def whole(cls, batch: Batch) -> JointModel:
        """The joint model of all the forms."""
        return cls(batch, batch.forms, batch.no_forms)

    @cached_property
    def programme(self) -> Programme:
        weights = np.array([1.0] * self.count + [self.unbuilt] * bool(self.unbuilt))
        owed = self._uses_owed
        use = np.where(owed > 0, owed, -math.inf)[self.limited], self._uses_left[self.limited]
        joint = stacked(self._one_form(), weights, self.limited, use, shared=1)
        most = (self._uses_left / weights[:, None]).clip(0, 1)
        least = np.outer((len(weights) == 1) / weights, owed)
        if self.kept is not None:
            least[: self.count] = np.maximum(least[: self.count], self.kept[:, self._columns])
        lower = np.maximum(joint.lower, np.append(least, joint.lower[least.size :]))
        upper = np.append(most, joint.upper[most.size :])
        integers = self.count * len(self._columns)
        joint = replace(joint, lower=lower, upper=upper, items=integers, integers=integers)
        if self.pairs:
            return self._with_pairs(joint)
        only_mean = self.batch.max_overlap is not None and not self.count and self.unbuilt > 1
        return self._with_mean_pair(joint) if only_mean else joint

    def forms(self, x: Floats) -> Bools:
        """The forms of a solution."""
        forms = np.zeros((self.count, len(self.batch.columns)), dtype=bool)
        forms[:, self._columns] = x[self.programme.columns.integers].reshape(self.count, -1) > 0.5
        return forms

    def solution(self, forms: Bools) -> Floats:
        """The reverse of `forms`, where no form is left unbuilt."""
        inside = forms[:, self._columns]
        loss = self.batch.losses(forms).max()
        shared = [(inside[one] & inside[other])[self.shareable] for one, other in self.pairs]
        return np.concatenate([*inside, *self.batch.shortfalls(forms), [loss], *shared])

    @property
    def passages(self) -> Ints:
        """The variables that choose passages."""
        return np.flatnonzero(np.tile(~self.batch.is_item[self._columns], self.count))

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of forms whose overlap is limited."""
        return [] if self.batch.max_overlap is None else list(combinations(range(self.count), 2))

    @cached_property
    def shareable(self) -> Ints:
        """Among the columns offered, the items that two of these forms could share."""
        return np.flatnonzero(self.batch.counts_as_overlap[self._columns] & (self._uses_left > 1))

    @cached_property
    def limited(self) -> Ints:
        """Among the columns offered, those whose use needs a row. A lone form needs only bounds."""
        binding = (self._uses_left > 0) & (self._uses_left < self.count + self.unbuilt)
        several = self.count + bool(self.unbuilt) > 1
        return np.flatnonzero((binding | (self._uses_owed > 0)) & several)

    @cached_property
    def _columns(self) -> Ints:
        return self.batch.columns if self.offered is None else self.offered

    @cached_property
    def _uses_left(self) -> Floats:
        return np.asarray(self.batch.max_use - self.fixed.sum(axis=0))[self._columns]

    @cached_property
    def _uses_owed(self) -> Floats:
        return np.asarray(self.batch.min_use - self.fixed.sum(axis=0))[self._columns]

    def _one_form(self) -> Programme:
        """The blueprint's rows, the cuts under the loss, and the overlap with each fixed form."""
        one = self.batch.programme
        columns = np.append(self._columns, np.arange(one.width)[one.columns.shortfalls])
        if self.offered is not None:
            one = restricted(one, columns)
        slopes, offsets = self.batch.objective.cuts()
        cuts = slopes @ self.batch.features[columns].T - one.costs
        limit = float((np.abs(cuts) @ one.upper + np.abs(offsets)).max()) + 1
        one = with_columns(replace(one, costs=np.zeros(one.width)), -np.ones(1), (-limit, limit))
        one = with_rows(one, np.column_stack([cuts, -np.ones(len(cuts))]), (-math.inf, -offsets))
        if self.batch.max_overlap is None:
            return one
        overlaps = np.zeros((len(self.fixed), one.width))
        counted = self.fixed & self.batch.counts_as_overlap
        overlaps[:, one.columns.integers] = counted[:, self._columns]
        return with_rows(one, overlaps, (-math.inf, self.batch.max_overlap))

    def _with_pairs(self, joint: Programme) -> Programme:
        """A variable for each item and pair of forms, which is 1 if both hold the item."""
        ends = np.array(self.pairs).T[:, :, None] * len(self._columns) + self.shareable
        both = picking(ends[0].ravel(), joint.width) + picking(ends[1].ravel(), joint.width)
        shared = -sparse.eye_array(both.shape[0])
        return self._with_sharing(joint, sparse.hstack([both, shared]), 1.0, len(self.pairs))

    def _with_mean_pair(self, joint: Programme) -> Programme:
        """A variable for each item: the share of the pairs of forms that hold it.

        An item in u forms is shared by u(u − 1)/2 pairs. That is convex, so the secant through its
        values at any two neighbouring u bounds it from below at every whole number.
        """
        uses = np.unique(np.geomspace(1, self.unbuilt - 1, _MOST_SECANTS).round())
        items = picking(self.shareable, joint.width)
        pairs = -math.comb(self.unbuilt, 2) * sparse.eye_array(len(self.shareable))
        rows = sparse.vstack([sparse.hstack([use * self.unbuilt * items, pairs]) for use in uses])
        most = np.repeat(uses * (uses + 1) / 2, len(self.shareable))
        return self._with_sharing(joint, rows, most, 1)

    def _with_sharing(
        self, joint: Programme, rows: sparse.sparray, most: Floats | float, pairs: int
    ) -> Programme:
        """Add the sharing variables, the `rows` that bound them below, and each pair's limit."""
        assert self.batch.max_overlap is not None
        totals = sparse.kron(sparse.eye_array(pairs), np.ones((1, len(self.shareable))), "csr")
        overlaps = sparse.hstack([sparse.csr_array((pairs, joint.width)), totals])
        joint = with_columns(joint, np.zeros(totals.shape[1]), (0, 1))
        joint = with_rows(joint, rows, (-math.inf, most))
        return with_rows(joint, overlaps, (-math.inf, self.batch.max_overlap))


def variable_count(batch: Batch) -> int:
    """About how many the joint model of all the forms has."""
    pairs = 0 if batch.max_overlap is None else math.comb(batch.forms, 2)
    return (batch.forms + pairs) * batch.programme.width
