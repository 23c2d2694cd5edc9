"""One programme for several forms at once: all of a batch, or the part being solved again."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.objectives import Variance
from shadowcat.errors import InputError
from shadowcat.solver import bridge
from shadowcat.solver.programme import Programme

MOST_VARIABLES = 600_000
_CHORDS = 8


class Rows(NamedTuple):
    """lower ≤ the sum of each matrix times the variables from its offset on ≤ upper."""

    name: str
    labels: Ints
    """What each row is about: a row of the blueprint's programme, a column, or a number."""
    parts: list[tuple[int, sparse.coo_array]]
    lower: Floats
    upper: Floats


class Joint:
    """Maximises minus the loss of the worst of `count` forms, beside those that are `held`.

    Only the `columns` of the blueprint's programme that are given may be used, and each form
    keeps those that its row of `kept` marks. So many forms as `rest` says are still to be built:
    their mean is one more form, of fractions, which stops the others from taking all the best.

    The variables are each form's columns, each form's shortfalls, the mean of the rest, what
    pairs of forms share, and last the loss.
    """

    def __init__(
        self, batch: Batch, count: int, held: Bools, columns: Ints | None = None,
        kept: Bools | None = None, rest: int = 0,
    ) -> None:  # fmt: skip
        programme = batch.programme
        self.batch, self.count, self._held, self._rest = batch, count, held, rest
        self.columns = np.arange(programme.integers) if columns is None else columns
        self._shortfalls = np.arange(programme.integers, programme.width)
        self._room = (batch.most_use - held.sum(axis=0))[self.columns]
        self._shared = np.flatnonzero(batch.counted[self.columns] & (self._room > 1))
        limited = batch.max_overlap is not None
        self.pairs = list(combinations(range(count), 2)) if limited else []
        size, soft = len(self.columns), len(self._shortfalls)
        self._blocks = [(at * size, count * size + at * soft) for at in range(count)]
        self._blocks += [(count * (size + soft), count * (size + soft) + size)] * bool(rest)
        self._sharing = len(self._blocks) * (size + soft)
        sharers = len(self.pairs) if count else limited and rest > 1
        self._loss = self._sharing + sharers * len(self._shared)
        self.rows = [*self._form_rows(), *self._use_rows(), *self._overlap_rows()]
        self.programme = self._programme(kept)

    def forms(self, x: Floats) -> Bools:
        """The forms of a solution."""
        forms = np.zeros((self.count, self.batch.programme.integers), dtype=bool)
        forms[:, self.columns] = x[: self.programme.integers].reshape(self.count, -1) > 0.5
        return forms

    def solution(self, forms: Bools) -> Floats:
        """The reverse of `forms`, where there is no rest."""
        inside = forms[:, self.columns]
        shortfalls = [self.batch.solution(form)[self._shortfalls] for form in forms]
        shared = [(inside[one] & inside[other])[self._shared] for one, other in self.pairs]
        loss = [self.batch.losses(forms).max()]
        return np.concatenate([inside.ravel(), *shortfalls, *shared, loss])

    @property
    def passages(self) -> Ints:
        """The variables that choose passages."""
        return np.flatnonzero(np.tile(~self.batch.is_item[self.columns], self.count))

    def column_names(self) -> list[str]:
        """For a whole batch."""
        ids, forms = self.batch.blueprint.ids, range(1, self.count + 1)
        kinds = np.where(self.batch.is_item, "item", "passage")
        names = [f"form{form}_{kinds[at]}_{ids[at]}" for form in forms for at in self.columns]
        soft = range(1, len(self._shortfalls) + 1)
        names += [f"form{form}_shortfall_{at}" for form in forms for at in soft]
        names += [
            f"forms{a + 1}_{b + 1}_share_{ids[at]}" for a, b in self.pairs for at in self._shared
        ]
        return [*names, "loss"]

    def row_names(self, rule_names: Sequence[str]) -> list[str]:
        """For a whole batch, given the names of the rows of its blueprint's programme."""
        ids = self.batch.blueprint.ids
        return [
            rows.name.format(
                rule=rule_names[at] if "{rule}" in rows.name else "",
                id=ids[at] if "{id}" in rows.name else "",
                number=at + 1,
            )
            for rows in self.rows
            for at in rows.labels.tolist()
        ]

    def _form_rows(self) -> Iterator[Rows]:
        batch, programme = self.batch, self.batch.programme
        own, soft = (programme.by_column[at].T.tocsr() for at in (self.columns, self._shortfalls))
        least = own.minimum(0).sum(axis=1) + soft.minimum(0).sum(axis=1)
        most = own.maximum(0).sum(axis=1) + soft.maximum(0).sum(axis=1)
        live = (least < programme.row_lower) | (most > programme.row_upper)
        live = np.flatnonzero(live | (batch.row_weights > 0))
        matrices = own[live].tocoo(), soft[live].tocoo()
        slopes, offsets = batch.objective.planes()
        planes = sparse.coo_array(slopes @ batch.features[self.columns].T)
        weights = sparse.coo_array(np.tile(-programme.costs[self._shortfalls], (len(offsets), 1)))
        loss = sparse.coo_array(-np.ones((len(offsets), 1)))
        for at, block in enumerate(self._blocks, 1):
            parts = list(zip(block, matrices, strict=True))
            bounds = programme.row_lower[live], programme.row_upper[live]
            yield Rows(f"form{at}_{{rule}}", live, parts, *bounds)
            parts = [(block[0], planes), (block[1], weights), (self._loss, loss)]
            free = np.full(len(offsets), -math.inf)
            yield Rows(f"form{at}_loss_{{number}}", np.arange(len(free)), parts, free, -offsets)

    def _use_rows(self) -> Iterator[Rows]:
        needed = (self.batch.least_use - self._held.sum(axis=0))[self.columns]
        binding = (self._room > 0) & (self._room < self.count + self._rest)
        # With one block, the bounds of its variables say all of this.
        tight = np.flatnonzero((binding | (needed > 0)) & (len(self._blocks) > 1))
        picked = self._picking(tight)
        parts = [
            (start, picked * (1 if at < self.count else self._rest))
            for at, (start, _) in enumerate(self._blocks)
        ]
        lower = np.where(needed[tight] > 0, needed[tight], -math.inf)
        yield Rows("use_{id}", self.columns[tight], parts, lower, self._room[tight])

    def _overlap_rows(self) -> Iterator[Rows]:
        if self.batch.max_overlap is None:
            return
        limit = float(self.batch.max_overlap)

        def at_most(name: str, labels: Ints, bound: float, *parts: tuple[int, object]) -> Rows:
            matrices = [(start, sparse.coo_array(part)) for start, part in parts]  # type: ignore[call-overload]
            ones = np.ones(len(labels))
            return Rows(name, labels, matrices, ones * -math.inf, ones * bound)

        held = (self._held & self.batch.counted)[:, self.columns].astype(float)
        for start, _ in self._blocks[: self.count]:
            yield at_most("held_{number}", np.arange(len(held)), limit, (start, held))
        size, picked = len(self._shared), self._picking(self._shared)
        for at, (one, other) in enumerate(self.pairs):
            name, start = f"forms{one + 1}_{other + 1}", self._sharing + at * size
            yield at_most(
                name + "_both_{id}", self.columns[self._shared], 1, (self._blocks[one][0], picked),
                (self._blocks[other][0], picked), (start, -sparse.eye_array(size)),
            )  # fmt: skip
            yield at_most(f"{name}_overlap", np.zeros(1, int), limit, (start, np.ones((1, size))))
        if not self.count and self._rest > 1:
            # An item in u forms is shared by u(u − 1)/2 pairs, which these chords lie under.
            rest, pairs = self._rest, math.comb(self._rest, 2)
            for use in np.unique(np.geomspace(1, rest - 1, _CHORDS).round()):
                yield at_most(
                    "chord_{id}", self.columns[self._shared], use * (use + 1) / 2,
                    (0, picked * use * rest), (self._sharing, -pairs * sparse.eye_array(size)),
                )  # fmt: skip
            yield at_most("overlap", np.zeros(1, int), limit, (self._sharing, np.ones((1, size))))

    def _picking(self, places: Ints) -> sparse.coo_array:
        """A row for each of these places among the columns, with a 1 there."""
        entries = np.ones(len(places)), (np.arange(len(places)), places)
        return sparse.coo_array(entries, shape=(len(places), len(self.columns)))

    def _bounds(self, kept: Bools | None) -> tuple[Floats, Floats]:
        batch, programme = self.batch, self.batch.programme
        lower, upper = np.zeros(self._loss + 1), np.ones(self._loss + 1)
        needed = (batch.least_use - self._held.sum(axis=0))[self.columns] * (len(self._blocks) == 1)
        for at, (start, soft) in enumerate(self._blocks):
            own, forms = slice(start, start + len(self.columns)), self._rest
            if at < self.count:
                forms, lower[own] = 1, False if kept is None else kept[at, self.columns]
            lower[own] = np.max([lower[own], programme.lower[self.columns], needed / forms], axis=0)
            upper[own] = (self._room / forms).clip(0, 1)
            upper[soft : soft + len(self._shortfalls)] = programme.upper[self._shortfalls]
        slopes, offsets = batch.objective.planes()
        reach = np.abs(slopes) @ np.abs(batch.features[self.columns]).sum(axis=0) + np.abs(offsets)
        lower[-1], upper[-1] = -reach.max() - 1, reach.max() + 1 - programme.costs @ programme.upper
        return lower, upper

    def _programme(self, kept: Bools | None) -> Programme:
        firsts = np.cumsum([0] + [len(rows.labels) for rows in self.rows])
        placed = [
            (part.data, part.row + first, part.col + start)
            for rows, first in zip(self.rows, firsts[:-1], strict=True)
            for start, part in rows.parts
        ]
        values, *places = map(np.concatenate, zip(*placed, strict=True))
        row, column = (place.astype(np.int32) for place in places)
        matrix = sparse.csr_array((values, (row, column)), shape=(firsts[-1], self._loss + 1))
        costs, integers = np.append(np.zeros(self._loss), -1.0), self.count * len(self.columns)
        return Programme(
            matrix,
            np.concatenate([rows.lower for rows in self.rows]),
            np.concatenate([rows.upper for rows in self.rows]),
            *self._bounds(kept), costs, integers, integers, np.zeros(firsts[-1], dtype=bool),
        )  # fmt: skip


def whole(batch: Batch) -> Joint:
    """The joint model of all the forms."""
    return Joint(batch, batch.forms, np.zeros((0, batch.programme.integers), dtype=bool))


def variable_count(batch: Batch) -> int:
    pairs = 0 if batch.max_overlap is None else math.comb(batch.forms, 2)
    return (batch.forms + pairs) * batch.programme.width


def check_size(batch: Batch) -> None:
    if (count := variable_count(batch)) > MOST_VARIABLES:
        raise InputError(
            f"one programme for all the forms would have {count:,} variables, and the limit is"
            f" {MOST_VARIABLES:,}",
            "ask for fewer forms, or leave out --export and --solver",
        )


def export_batch(batch: Batch, path: str | os.PathLike[str]) -> None:
    if isinstance(batch.objective, Variance):
        raise InputError(
            "the A, D and c criteria are not linear, so no .lp or .mps file can hold them",
            "leave out --export, or use --solver, which adds tangents until they are enough",
        )
    joint = whole(batch)
    rows = joint.row_names(bridge.row_names(batch.blueprint, batch.programme))
    bridge.export(joint.programme, joint.programme.costs, joint.column_names(), rows, path)
