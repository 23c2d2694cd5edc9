"""Adaptive large neighbourhood search: from valid forms, improve the worst while that pays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget, Stop
from shadowcat.assembly.guide import PartGuide
from shadowcat.assembly.initial_forms import initial_forms
from shadowcat.assembly.joint import MOST_VARIABLES, JointModel, variable_count
from shadowcat.assembly.passage_tree import PassageTree
from shadowcat.assembly.swap_neighbourhood import SwapNeighbourhood
from shadowcat.assembly.swaps import NOTHING, Swaps, swapped
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.pulp_solvers import solve_with
from shadowcat.solver.solution import Solution, Status

_PATIENCE = 8000
_FAILURES_TO_EVICT = 6
"""Swaps with the pool that bring a form no nearer its target, after which it evicts an item."""
_TINY, _SMALL = 150, 3000
"""Variables of the joint model: solved exactly at once, and worth trying now and then."""
_PART_EFFORT = 300
_OF_ONE_PART = 0.8
"""How often the forms picked are all of one part, and so can be evened out."""
_LONGEST_WAIT = 4.0
"""Seconds for one solve, which someone who presses Ctrl-C may have to sit through."""


class Outcome(NamedTuple):
    forms: Bools
    loss: float
    bound: float
    gap: float
    stop: Stop


@dataclass
class _Operator:
    """A way to improve the forms. Its share of the effort grows with its priority and success."""

    attempt: Callable[[], bool]
    effort: float
    priority: float = 1.0
    success: float = 1.0
    """The share of its recent turns that helped."""
    due: float = 0.0
    """The operator that is due first goes next."""


class NeighbourhoodSearch:
    """Swaps items, solves part of a few forms again, and tries the whole of a small batch.

    A `solver`, by PuLP's name, is given the whole joint model, and nothing else is tried.
    """

    def __init__(
        self, batch: Batch, gap: float, budget: Budget, rng: np.random.Generator, solver: str | None
    ) -> None:
        self._batch = batch
        self._gap = gap
        self._budget = budget
        self._rng = rng
        self._solver = solver
        self.forms, self._mean = initial_forms(batch, budget, rng)
        self.losses = batch.losses(self.forms)
        self._best = self.forms.copy()
        self._best_loss = float(self.losses.max())
        self._bound = self._mean.bound
        self._part_size = 8.0
        """How many items or passages are freed when part is solved again."""
        self._whole_effort = 1500
        self._marks = self.losses.copy()
        """Each form's loss when it last gained 5%, or evicted an item."""
        self._failures = np.zeros(batch.forms, dtype=int)
        """Its swaps with the pool since then."""
        self._tabu = np.full(batch.forms, NOTHING)
        """The item that each form evicted last, which no swap may bring in."""
        self._guide = None
        if PartGuide.suits(batch):
            scale = max(abs(self._bound), batch.objective.scale) or 1.0
            self._guide = PartGuide(batch, self._mean, self._bound + 0.1 * gap * scale, scale)

    def run(self) -> Outcome:
        """Search until the gap is proven, progress stalls, or time runs out."""
        try:
            self._record()
            stop = self._delegate() if self._solver else self._search()
            if len(self._batch.parts) > 1:
                self._improve_the_rest()
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        loss = self._best_loss
        bound = min(self._bound, loss)
        gap = (loss - bound) / self._scale if loss - bound > 1e-6 * self._scale else 0.0
        stop = Stop.PROVEN if self._within(self._gap) else stop
        return Outcome(self._best, loss, bound, gap, stop)

    @property
    def _scale(self) -> float:
        return max(abs(self._best_loss), self._batch.objective.scale) or 1.0

    def _within(self, gap: float) -> bool:
        return self._best_loss - self._bound <= max(gap, 1e-6) * self._scale

    def _record(self) -> None:
        if (loss := float(self.losses.max())) < self._best_loss:
            self._best = self.forms.copy()
            self._best_loss = loss
        value = self._batch.objective.value
        bound = min(self._bound, self._best_loss)
        # Close to the gap, less progress is reason enough to go on.
        to_go = (self._best_loss - bound) / self._scale - self._gap
        min_gain = max(min(self._gap, to_go), self._gap / 10, 1e-6) * self._scale / 2
        self._budget.record(value(self._best_loss), value(bound), min_gain)

    def _search(self) -> Stop:
        budget = self._budget
        plain = self._batch.forms == 1 and len(self._batch.objective.cuts()[1]) == 1
        if plain or variable_count(self._batch) <= _TINY:
            self._solve_whole(0.0, 3000, _LONGEST_WAIT)
        operators = self._operators()
        while budget.remaining and not self._within(self._gap):
            if self._gap and budget.stalled(_PATIENCE):
                if not self._guide:
                    return Stop.STALLED
                self._guide = None  # it may be what is in the way
                operators = self._operators()
                budget.put_off_stall()
            operator = min(operators, key=lambda operator: operator.due)
            before = budget.effort
            operator.success += 0.2 * (operator.attempt() - operator.success)
            budget.spend(operator.effort)
            weight = operator.priority * (0.1 + operator.success)
            operator.due += (budget.effort - before) / weight
            self._record()
        return Stop.TIME

    def _operators(self) -> list[_Operator]:
        batch = self._batch
        passages = batch.blueprint.has_passages
        # A solver is poor at hitting a target to the last decimal, and swaps cannot move passages.
        has_targets = all(part.objective.target is not None for part in batch.parts)
        priority, due = (0.3, 1500.0) if has_targets and not passages else (1.0, 150.0)
        if self._guide and not passages:  # A solve helps only a few forms, and ignores the guide.
            priority = min(5 / batch.forms, 1.0)
            due = 150 / priority
        operators = [
            _Operator(self._swap_with_pool, 12, 0.5 if self._guide else 1.0),
            _Operator(self._solve_part, _PART_EFFORT, priority, due=due),
        ]
        if batch.forms > 1:
            # Parts start from their mean forms' items, and so gain most by trading those.
            priority = 1.0 if len(batch.parts) == 1 or passages else 4.0
            operators.append(_Operator(lambda: self._swap(self._pick_forms(2)), 8, priority))
        if self._guide:
            operators.append(_Operator(self._help_a_part, 8))
        if self._guide and batch.paths:
            operators.append(_Operator(self._make_room, 8))
        size = variable_count(batch)
        if size <= _SMALL or batch.forms == 1 or (not self._gap and size <= MOST_VARIABLES):
            early = size <= _TINY or (passages and batch.forms == 1)
            operators.append(_Operator(self._try_whole, 0, success=0, due=60 if early else 3000))
        return operators

    def _improve_the_rest(self) -> None:
        """Where one part holds the objective back, give the others what the pool still has."""
        self.forms = self._best.copy()
        self.losses = self._batch.losses(self.forms)
        self._tabu[:] = NOTHING
        self._guide = None
        hopeful = list(range(self._batch.forms))
        while hopeful and self._budget.remaining:
            form = max(hopeful, key=self.losses.item)
            before = self.losses[form]
            floor = before - 0.1 * self._scale
            if self._batch.part_of(form).objective.target is not None:
                floor = max(floor, min(self._bound, before / 2))
            move = self._swaps_open_to([form]).improvement(floor, depth=2)
            if move and self._accept_if_better(self._after(move, [form]), [form]):
                self._best = self.forms.copy()
                self._record()
            if before - self.losses[form] <= max(self._gap, 1e-4) * self._scale:
                hopeful.remove(form)

    def _delegate(self) -> Stop:
        self._solve_whole(self._gap, 0, math.inf)
        return Stop.STALLED if self._budget.remaining > 1 else Stop.TIME

    def _pick_forms(self, count: int) -> list[int]:
        """One of the worst forms, and others at random. Half the time a lone other is the best."""
        worst_first = (-self.losses).argsort(kind="stable")
        rank = self._rng.geometric(0.3 if self._guide else 0.6) - 1
        first = worst_first[min(rank, len(worst_first) - 1)]
        size = len(self._batch.parts)
        if size > 1 and self._batch.sets > 1 and self._rng.random() < _OF_ONE_PART:
            worst_first = worst_first[worst_first % size == first % size]
        others = self._rng.permutation(worst_first[worst_first != first])
        if count == 2 and self._rng.random() < 0.5 and worst_first[-1] != first:
            others = worst_first[-1:]
        return [int(first), *others[: count - 1].tolist()]

    def _swap_with_pool(self) -> bool:
        [form] = involved = self._pick_forms(1)
        self._failures[form] += 1
        if self._failures[form] < _FAILURES_TO_EVICT or not self._near_target(form):
            return self._swap(involved)
        move, self._tabu[form] = self._swaps_open_to(involved).eviction(self._bound)
        if move:
            self._make(move, involved)
        self._marks[involved] = self.losses[involved]
        self._failures[form] = 0
        return True

    def _near_target(self, form: int) -> bool:
        """Whether a form is the worst, and close to a target that it could reach."""
        loss = self.losses[form]
        reachable = (
            self._batch.part_of(form).objective.target is not None and self._bound < loss / 2
        )
        return bool(reachable and loss >= self._best_loss and not self._far_from_bound(loss))

    def _far_from_bound(self, loss: float) -> bool:
        return loss - self._bound > 0.05 * self._scale

    def _swaps_open_to(self, involved: list[int], barred: Ints | None = None) -> SwapNeighbourhood:
        costs = self._mean.reduced_costs[involved[0] % len(self._batch.parts)]
        tabu = self._tabu if barred is None else np.append(self._tabu, barred)
        asked = involved, costs, tabu, self._guide
        return SwapNeighbourhood(self._batch, self.forms, *asked, self._rng)

    def _help_a_part(self) -> bool:
        """Swap for the sake of a part's average form, in whichever of its forms."""
        assert self._guide
        self._guide.adapt(self.forms, self._best_loss)
        involved = self._guide.pick_forms(self.forms, self._rng)
        move = self._swaps_open_to(involved).improvement(self._bound, 2) if involved else None
        if move:
            self._make(move, involved)
        return bool(move)

    def _make_room(self) -> bool:
        """Have a module beside one of the worst take up less of what their paths allow."""
        assert self._guide
        size = len(self._batch.parts)
        form = self._pick_forms(1)[0] // size * size + int(self._rng.integers(size))
        swaps = self._swaps_open_to([form], self._guide.wanted_elsewhere(form))
        if move := swaps.room(self._bound - 0.1 * self._scale, self._bound):
            self._make(move, [form])
        return bool(move)

    def _swap(self, involved: list[int]) -> bool:
        before = self.losses[involved].max()
        floor = before - (before - self._bound) * self._rng.choice([1.0, 1.0, 0.3])
        depth = 2 if self._far_from_bound(before) and self._rng.random() < 0.8 else 4
        if not (move := self._swaps_open_to(involved).improvement(floor, depth)):
            return False
        self._make(move, involved)
        gained = self.losses < 0.95 * self._marks
        self._marks[gained] = self.losses[gained]
        self._failures[gained] = 0
        return bool(self.losses[involved].max() < before)

    def _after(self, move: Swaps, involved: list[int]) -> Bools:
        """The forms involved, as a move leaves them."""
        forms = swapped(self.forms[involved], list(range(len(involved))), move)
        leaders = np.array([self._batch.part_of(form).leader_of for form in involved])
        return np.take_along_axis(forms, leaders, axis=1)

    def _make(self, move: Swaps, involved: list[int]) -> None:
        self._put(self._after(move, involved), involved)

    def _put(self, forms: Bools, involved: list[int]) -> None:
        self.forms[involved] = forms
        affected = self._batch.affected_by(involved)
        self.losses[affected] = self._batch.losses(self.forms, affected)

    def _solve_part(self) -> bool:
        """Free some of a few forms' items and passages, and offer them some from the pool."""
        involved = self._pick_forms(self._rng.choice([1, 2, 2, 3]))
        own = self.forms[involved]
        fixed = self.forms.copy()
        fixed[involved] = False
        self._batch.add_cuts(own, involved)
        offered, kept = self._random_part(involved, fixed)
        joint = JointModel(self._batch, involved, fixed, offered=offered, kept=kept)
        seconds = min(1.0, self._budget.remaining)
        found = self._solve(joint, own, 0.2 * self._gap, _PART_EFFORT, seconds)
        growth = 1.15 if found.status is Status.OPTIMAL else 0.7
        self._part_size = min(max(self._part_size * growth, 3.0), 500.0)
        return found.x is not None and self._accept_if_better(joint.forms(found.x), involved)

    def _random_part(self, involved: list[int], fixed: Bools) -> tuple[Ints, Bools]:
        """The columns on offer to the forms `involved`, and those that each must keep."""
        batch = self._batch
        own = self.forms[involved]
        kept = own & batch.is_unit
        for form in kept:
            shuffled = self._rng.permutation(np.flatnonzero(form))
            form[shuffled[: round(self._part_size / len(own)) + 1]] = False
        available = fixed.sum(axis=0) < batch.max_use
        spare = np.flatnonzero(batch.is_unit & available & ~own.any(axis=0))
        costs = self._mean.reduced_costs[np.mod(involved, len(batch.parts))].max(axis=0)
        by_unit = np.bincount(batch.unit_of, np.where(batch.is_item, costs, 0))[spare]
        # The higher a unit's reduced cost, the likelier it is to be offered.
        ranks = (-by_unit).argsort(kind="stable").argsort() if np.ptp(costs) > 1e-9 else 0
        order = ((ranks + 20) * self._rng.random(len(spare))).argsort()
        drawn = np.isin(batch.unit_of, spare[order[: round(4 * self._part_size)]])
        return np.flatnonzero(available & (own[:, batch.unit_of].any(axis=0) | drawn)), kept

    def _try_whole(self) -> bool:
        """Each try may take twice as long as the last."""
        effort = self._whole_effort
        before = self._best_loss
        self._whole_effort = min(2 * effort, 6000 if self._gap else 10**9)
        self._budget.spend(effort)
        self._solve_whole(self._gap, effort, _LONGEST_WAIT if self._gap else effort / 500)
        return self._best_loss < before

    def _solve_whole(self, gap: float, effort: int, seconds: float) -> None:
        """Solve the joint model, and again with more cuts for as long as it yields new ones."""
        batch = self._batch
        end = max(self._budget.remaining - seconds, 0.0)
        batch.add_cuts(self.forms)
        while self._budget.remaining > end:
            joint = JointModel.whole(batch)
            found = self._solve(joint, self._best, 0.9 * gap, effort, self._budget.remaining - end)
            if found.x is None:
                return
            self._bound = max(self._bound, -found.bound)
            has_new_cuts = batch.add_cuts(joint.forms(found.x))
            self._accept_if_better(joint.forms(found.x), list(range(batch.forms)))
            self._record()
            if not has_new_cuts or self._within(gap):
                return

    def _solve(
        self, joint: JointModel, forms: Bools, gap: float, effort: int, seconds: float
    ) -> Solution:
        programme = joint.programme
        costs = programme.costs
        start = joint.solution(forms)
        margin = gap * self._scale
        if solver := self._solver:
            return solve_with(solver, programme, costs, gap=gap, time_limit=seconds, start=start)
        if self._batch.has_partial_passages and len(joint.passages):
            return PassageTree(programme, joint.passages, start, margin).solve(effort, seconds)
        nodes = effort // 3
        return solve_integer(
            programme, costs, absolute_gap=margin, time_limit=seconds, start=start, node_limit=nodes
        )

    def _accept_if_better(self, forms: Bools, involved: list[int]) -> bool:
        self._batch.add_cuts(forms, involved)
        former = self.forms[involved]
        before = self.losses.copy()
        self._put(forms, involved)
        changed = self.losses != before
        changed[involved] = True
        if self.losses[changed].max() < before[changed].max() - 1e-9 * self._scale:
            return True
        self._put(former, involved)
        return False
