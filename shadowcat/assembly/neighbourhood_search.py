"""The search that takes valid forms and makes the worst of them better, for as long as it pays."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget, Stop
from shadowcat.assembly.exchanges import Exchange
from shadowcat.assembly.initial_forms import first_forms
from shadowcat.assembly.joint import MOST_VARIABLES, Joint, variable_count
from shadowcat.assembly.passages import PassageTree
from shadowcat.assembly.swaps import NOTHING
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import Programme
from shadowcat.solver.solution import Solution, Status

_PATIENCE = 8000
_STUCK = 6
"""Swaps with the pool that bring a form no nearer its target, after which it evicts an item."""
_TINY, _SMALL = 150, 3000
"""Variables of the joint model: solved exactly at once, and worth trying now and then."""
_PART_EFFORT, _LONGEST_WAIT = 300, 4.0
"""The second is how many seconds someone who presses Ctrl-C may have to wait."""


class Solver(Protocol):
    """Another solver than ours."""

    def __call__(
        self,
        programme: Programme,
        costs: Floats,
        *,
        gap: float,
        time_limit: float,
        start: Floats | None,
    ) -> Solution: ...


class Outcome(NamedTuple):
    forms: Bools
    loss: float
    bound: float
    gap: float
    stop: Stop


@dataclass
class _Step:
    """A way to improve, which gets more turns while it succeeds."""

    attempt: Callable[[], bool]
    effort: float
    favour: float = 1.0
    success: float = 1.0
    """The share of its recent turns that helped."""
    due: float = 0.0
    """The step that is due first goes next."""


class NeighbourhoodSearch:
    """Swaps items, solves a few forms at a time again, and tries the whole of a small batch.

    Another `solver` is given the whole joint model, and nothing else is tried.
    """

    def __init__(
        self,
        batch: Batch,
        gap: float,
        watch: Budget,
        rng: np.random.Generator,
        solver: Solver | None = None,
    ) -> None:
        self._solver = solver
        self._batch, self._gap, self._watch, self._rng = batch, gap, watch, rng
        self._forms, guide = first_forms(batch, watch, rng)
        self._bound, self._merits = guide.bound, guide.merits
        self._losses = batch.losses(self._forms)
        self._best, self._loss = self._forms.copy(), float(self._losses.max())
        """The best forms so far, and the loss of their worst."""
        self._reach = 8.0
        """How many items or passages are freed when part is solved again."""
        self._whole_effort = 1500
        self._failures, self._records = np.zeros(batch.forms, dtype=int), self._losses.copy()
        """Each form's swaps with the pool since it set its record, and that least loss."""
        self._evicted = np.full(batch.forms, NOTHING)
        """The item that each form evicted last, which may not come back meanwhile."""

    def run(self) -> Outcome:
        """Search until the gap is proven."""
        try:
            self._record()
            stop = self._delegate() if self._solver else self._search()
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        forms, loss = self._best, self._loss
        bound = min(self._bound, loss)
        gap = (loss - bound) / self._scale if loss - bound > 1e-6 * self._scale else 0.0
        return Outcome(forms, loss, bound, gap, Stop.PROVEN if self._within(self._gap) else stop)

    @property
    def _scale(self) -> float:
        return max(abs(self._loss), self._batch.objective.scale) or 1.0

    def _within(self, gap: float) -> bool:
        return self._loss - self._bound <= max(gap, 1e-6) * self._scale

    def _record(self) -> None:
        if self._losses.max() < self._loss:
            self._best, self._loss = self._forms.copy(), float(self._losses.max())
        shown, loss = self._batch.objective.shown, self._loss
        matters = max(self._gap, 1e-6) * self._scale / 2
        self._watch.note(shown(loss), shown(min(self._bound, loss)), matters)

    def _search(self) -> Stop:
        batch, watch = self._batch, self._watch
        linear = batch.forms == 1 and len(batch.objective.planes()[1]) == 1
        if linear or variable_count(batch) <= _TINY:
            self._solve_whole(0.0, 3000, _LONGEST_WAIT)
        steps = self._steps()
        while watch.left and not self._within(self._gap):
            if self._gap and watch.stalled(_PATIENCE):
                return Stop.STALLED
            step, before = min(steps, key=lambda step: step.due), watch.effort
            step.success += 0.2 * (step.attempt() - step.success)
            watch.effort += step.effort
            step.due += (watch.effort - before) / (step.favour * (0.1 + step.success))
            self._record()
        return Stop.TIME

    def _steps(self) -> list[_Step]:
        batch, size = self._batch, variable_count(self._batch)
        passages = batch.blueprint.has_passages
        # A solver is poor at hitting a target to the last decimal, and swaps cannot move passages.
        favour, due = (1.0, 150) if passages or batch.objective.target is None else (0.3, 1500)
        steps = [
            _Step(self._swap_with_pool, 12),
            _Step(self._solve_part, _PART_EFFORT, favour, due=due),
        ]
        if batch.forms > 1:
            steps.append(_Step(self._swap_between, 8))
        if size <= _SMALL or batch.forms == 1 or (not self._gap and size <= MOST_VARIABLES):
            early = size <= _TINY or (passages and batch.forms == 1)
            steps.append(_Step(self._try_whole, 0, success=0, due=60 if early else 3000))
        return steps

    def _delegate(self) -> Stop:
        self._solve_whole(self._gap, 0, math.inf)
        return Stop.STALLED if self._watch.left > 1 else Stop.TIME

    def _parties(self, count: int) -> list[int]:
        """One of the worst forms, and others at random."""
        worst_first = (-self._losses).argsort(kind="stable")
        first = worst_first[min(self._rng.geometric(0.6) - 1, len(worst_first) - 1)]
        others = self._rng.permutation(worst_first[worst_first != first])
        if count == 2 and self._rng.random() < 0.5 and worst_first[-1] != first:
            others = worst_first[-1:]
        return [int(first), *others[: count - 1].tolist()]

    def _swap_with_pool(self) -> bool:
        parties = self._parties(1)
        form = parties[0]
        self._failures[form] += 1
        if self._failures[form] < _STUCK or not self._near_target(form):
            return self._swap(parties)
        self._evicted[form] = self._exchange(parties).evict(self._bound)
        self._losses[parties] = self._batch.losses(self._forms[parties])
        self._failures[form], self._records[form] = 0, self._losses[form]
        return True

    def _near_target(self, form: int) -> bool:
        """Whether this is the worst form, and close to a target that it could reach."""
        loss = self._losses[form]
        reachable = self._batch.objective.target is not None and self._bound < loss / 2
        return bool(reachable and loss >= self._loss and not self._far(loss))

    def _far(self, loss: float) -> bool:
        return loss - self._bound > 0.05 * self._scale

    def _swap_between(self) -> bool:
        return self._swap(self._parties(2))

    def _exchange(self, parties: list[int]) -> Exchange:
        return Exchange(self._batch, self._forms, parties, self._merits, self._rng, self._evicted)

    def _swap(self, parties: list[int]) -> bool:
        rng, before = self._rng, self._losses[parties].max()
        floor = before - (before - self._bound) * rng.choice([1.0, 1.0, 0.3])
        depth = 2 if self._far(before) and rng.random() < 0.8 else 4
        if not self._exchange(parties).improve(floor, depth):
            return False
        self._losses[parties] = self._batch.losses(self._forms[parties])
        gained = self._losses < 0.95 * self._records
        self._failures[gained], self._records[gained] = 0, self._losses[gained]
        return bool(self._losses[parties].max() < before)

    def _solve_part(self) -> bool:
        """Free some of a few forms' items and passages, and offer them some from the pool."""
        batch = self._batch
        parties = self._parties(self._rng.choice([1, 2, 2, 3]))
        own, held = self._forms[parties], np.delete(self._forms, parties, axis=0)
        batch.objective.refine(batch.totals(own))
        offered, kept = self._neighbourhood(own, held)
        joint = Joint(batch, len(own), held, offered=offered, kept=kept)
        found = self._solve(joint, own, 0.2 * self._gap, _PART_EFFORT, min(1.0, self._watch.left))
        self._reach *= 1.15 if found.status is Status.OPTIMAL else 0.7
        self._reach = min(max(self._reach, 3.0), 500.0)
        return self._take(joint, found, parties)

    def _neighbourhood(self, own: Bools, held: Bools) -> tuple[Ints, Bools]:
        """The columns on offer, and those that each form keeps."""
        batch, rng, units = self._batch, self._rng, self._batch.units
        heads, kept, count = batch.heads, own.copy(), round(self._reach / len(own)) + 1
        for form in kept:
            freed = rng.permutation(np.flatnonzero(form & heads))[:count]
            form &= heads & ~np.isin(units, freed)
        room = held.sum(axis=0) < batch.most_use
        spare = np.flatnonzero(heads & room & ~own.any(axis=0))
        merits = np.bincount(units, np.where(batch.is_item, self._merits, 0))[spare]
        # Those of most merit are the likeliest to be offered.
        ranks = (-merits).argsort(kind="stable").argsort() if np.ptp(self._merits) > 1e-9 else 0
        offered = spare[((ranks + 20) * rng.random(len(spare))).argsort()[: round(4 * self._reach)]]
        return np.flatnonzero(room & (own[:, units].any(axis=0) | np.isin(units, offered))), kept

    def _try_whole(self) -> bool:
        """Each try may take twice as long as the last."""
        effort, before = self._whole_effort, self._loss
        self._whole_effort = min(2 * effort, 6000 if self._gap else 10**9)
        self._watch.effort += effort
        self._solve_whole(self._gap, effort, _LONGEST_WAIT if self._gap else effort / 500)
        return self._loss < before

    def _solve_whole(self, gap: float, effort: int, seconds: float) -> None:
        """Solve the joint model, again with more tangents for as long as those are wanting."""
        batch, watch = self._batch, self._watch
        end = max(watch.left - seconds, 0.0)
        batch.objective.refine(batch.totals(self._forms))
        while watch.left > end:
            joint = Joint.whole(batch)
            found = self._solve(joint, self._best, 0.9 * gap, effort, watch.left - end)
            if found.x is None:
                return
            self._bound = max(self._bound, -found.bound)
            refined = batch.objective.refine(batch.totals(joint.forms(found.x)))
            self._take(joint, found, list(range(batch.forms)))
            self._record()
            if not refined or self._within(gap):
                return

    def _solve(
        self, joint: Joint, forms: Bools, gap: float, effort: int, seconds: float
    ) -> Solution:
        programme, start, margin = joint.programme, joint.solution(forms), gap * self._scale
        if self._solver:
            return self._solver(
                programme, programme.costs, gap=gap, time_limit=seconds, start=start
            )
        if len(joint.passages):
            return PassageTree(programme, joint.passages, start, margin).solve(effort, seconds)
        return solve_integer(
            programme,
            programme.costs,
            absolute_gap=margin,
            time_limit=seconds,
            start=start,
            node_limit=effort // 3,
        )

    def _take(self, joint: Joint, found: Solution, parties: list[int]) -> bool:
        if found.x is None:
            return False
        forms, before = joint.forms(found.x), self._losses[parties].max()
        self._batch.objective.refine(self._batch.totals(forms))
        losses = self._batch.losses(forms)
        if losses.max() >= before - 1e-9 * self._scale:
            return False
        self._forms[parties], self._losses[parties] = forms, losses
        return True
