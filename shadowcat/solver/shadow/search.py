"""A series of solves of one programme, between which costs change and bounds tighten."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.errors import InputError
from shadowcat.solver.programme import LENGTH, Programme
from shadowcat.solver.reduction import Reduction
from shadowcat.solver.reshaping import with_rows
from shadowcat.solver.shadow.branching import Branching, CutoffRule
from shadowcat.solver.shadow.held_passages import HeldPassages
from shadowcat.solver.shadow.openings import Openings
from shadowcat.solver.shadow.relaxation import Relaxation
from shadowcat.solver.shadow.structure import Structure
from shadowcat.solver.solution import ANY_GAP, NO_SOLUTION, Solution, Status

_EXACT = 1e-9
"""The relative gap that stands for 0, being what floating point can prove."""
_TIE_BREAK = 0.05
"""All that the gains can add up to, in units of penalty, while penalties are being minimised."""

Suffices = Callable[[Bools], bool]
"""Whether the last test will do at the wide gap, given the columns that the prices favour."""


class Shortcuts(NamedTuple):
    """What a solve may leave open, if the last test is still feasible."""

    same_passages: bool = False
    """Whether to find, and to bound, only the tests with the passages of the last."""
    suffices: Suffices | None = None


NO_SHORTCUTS = Shortcuts()


class Search:
    """Finds the best test, within `gap`, again and again: an examinee's shadow tests, say.

    The gap is a share of the test's gains. A solve that reaches `time_limit` returns its best
    test. If it has none yet, it goes on to its first, unless `strict`. After `enough_nodes` of
    branching for gains, it settles for its best test at any gap.
    """

    def __init__(
        self,
        programme: Programme,
        gap: float = 0.0,
        time_limit: float = math.inf,
        strict: bool = False,
        openings: Openings | None = None,
        enough_nodes: float = math.inf,
    ) -> None:
        self._enough_nodes = enough_nodes
        self._original = programme
        self._reduction = Reduction.of(programme)
        programme = self._reduction.programme if self._reduction else programme
        self._programme = programme
        self._gap = self._wide_gap = max(gap, _EXACT)
        self._time_limit = time_limit
        self._strict = strict
        self._deadline = self._shared_deadline = math.inf
        self._structure = Structure.of(programme)
        self._relaxation = Relaxation(programme, self._structure)
        self._allowed = programme.upper.copy()
        """The columns' upper bounds, before any are left out for their penalties."""
        self._room = self._structure.room.copy()
        self._required_items = self._structure.required_items
        self._infeasible = self._structure.bounds_cross
        self._penalties: Floats | None = None
        self._incumbent: Floats | None = None
        """The last test, for as long as it stays feasible."""
        self._held: HeldPassages | None = None
        self._openings = openings
        self._opening_key = self._solves = 0

    def require(self, column: int) -> None:
        """Put an item or a passage in every later test."""
        relaxation = self._relaxation
        if self._reduction:
            column = self._reduction.column_of.item(column)
        if relaxation.lower.item(column):
            return
        self._infeasible |= not self._allowed.item(column)
        self._required_items += column < self._programme.items
        relaxation.require(column)
        if self._incumbent is not None and not self._incumbent.item(column):
            self._incumbent = None
        for row in self._structure.counts_of(column):
            self._room[row] -= 1
            if not self._room[row]:  # a full count shuts out the rest, which tightens every bound
                others = self._structure.columns_of(row)
                self._allowed[others] = required = relaxation.lower[others]
                relaxation.set_upper(others, required)

    def forbid(self, columns: Ints) -> None:
        """Keep items or passages out of every later test."""
        if len(columns):
            columns = self._reduction.column_of[columns] if self._reduction else columns
            self._infeasible |= bool(np.count_nonzero(self._relaxation.lower[columns]))
            self._allowed[columns] = 0
            self._relaxation.set_upper(columns, 0)
            if self._incumbent is not None and np.count_nonzero(self._incumbent[columns]):
                self._incumbent = None

    def bound_row(self, name: str, lower: float, upper: float) -> None:
        """Give finite bounds to one of the programme's named rows."""
        self._relaxation.bound_row(self._programme.named_rows[name], lower, upper)
        last, self._incumbent = self._incumbent, None
        if last is not None:
            self._offer(last)

    def suggest(self, x: Floats) -> None:
        """Start from this solution, if it is feasible."""
        self._held = None
        self._offer(x[self._reduction.kept] if self._reduction else x)

    def _offer(self, x: Floats) -> None:
        self._openings = None
        x = self._relaxation.with_shortfalls(x)
        if self._relaxation.is_feasible(x):
            self._incumbent = x

    def avoid(self, penalties: Floats) -> None:
        """From now on take only tests with the least total of these whole-number penalties.

        The penalty outranks every gain and is no part of the gap. Most often it can be 0, so
        that is tried first, by leaving the penalised columns out.
        """
        width = self._programme.width
        penalties = self._reduction.totals(penalties) if self._reduction else penalties
        self._penalties = np.zeros(width)
        self._penalties[: len(penalties)] = penalties
        self._penalties[self._relaxation.lower[:width] > 0] = 0
        self._limit_penalty(self._penalties, 0.0)

    def rest(self) -> None:
        """Free most of the memory, at some cost to the next solve."""
        self._relaxation.release_highs()
        self._held = None

    def set_deadline(self, deadline: float, strict: bool) -> None:
        """Have all later solves share this moment of `time.monotonic` in place of a time limit."""
        self._shared_deadline = deadline
        self._strict = strict

    def widen_gap(self, gap: float) -> None:
        """Let later solves settle for this gap, where the narrower one is hard to prove."""
        self._wide_gap = max(gap, self._gap)

    def best(self, gains: Floats, shortcuts: Shortcuts = NO_SHORTCUTS) -> Solution:
        """The test with the highest total of these gains, one an item, less any soft shortfalls."""
        if self._infeasible:
            return NO_SOLUTION
        self._deadline = min(time.monotonic() + self._time_limit, self._shared_deadline)
        self._solves += 1
        gains = self._reduction.totals(gains) if self._reduction else gains
        if shortcuts.same_passages and self._incumbent is not None and self._structure.passages:
            self._openings = None
            self._held = self._held or HeldPassages(self._relaxation, self._incumbent)
            self._held.follow()
            found = self._maximise(self._held, gains)
        else:
            self._held = None
            found = self._maximise_with_least_penalty(gains, shortcuts.suffices)
        if found.x is not None and len(found.x) > self._programme.integers:
            found = found._replace(shortfall_cost=self._shortfall_cost(found.x))
        return self._reduction.expanded(found) if self._reduction else found

    def has_settled(self, columns: Ints) -> bool:
        """Whether the last test is still feasible, and all later ones agree with it on these."""
        if self._reduction is None or self._incumbent is None:
            return False
        merged = self._reduction.column_of[columns]
        return not np.count_nonzero(self._allowed[merged] > self._relaxation.lower[merged])

    def _maximise_with_least_penalty(self, gains: Floats, suffices: Suffices | None) -> Solution:
        if self._openings and self._solves <= self._openings.depth:
            found = self._solve_opening(gains, self._openings)
        else:
            found = self._maximise(self._relaxation, gains, suffices)
        if found.x is None and found.status is Status.INFEASIBLE and self._penalties is not None:
            least = self._minimise_penalties(gains, self._penalties)
            found = least if least.x is None else self._maximise(self._relaxation, gains)
            if least.status is Status.FEASIBLE:
                found = found._replace(status=Status.FEASIBLE)
        return found

    def _solve_opening(self, gains: Floats, openings: Openings) -> Solution:
        """One of the first solves, which is looked up in `openings` or else stored there."""
        relaxation = self._relaxation
        if self._penalties is not None:
            # No other search has these penalties, but the prices without them are a good start.
            self._openings = None
            if self._solves == 1:
                relaxation.use_prices(self._plain_prices(gains, openings))
            return self._maximise(self._relaxation, gains)
        key = openings.key(self._opening_key, gains, relaxation.lower, relaxation.upper)
        self._opening_key = key
        if known := openings.get(key):
            found, prices = known
            relaxation.use_prices(prices)
            return self._keep(relaxation, found)
        found = self._maximise(self._relaxation, gains)
        relaxation.drop_working_set()  # a search that looks this solve up has none either
        if found.status is Status.OPTIMAL:
            openings.keep(key, found, relaxation.prices)
        return found

    def _plain_prices(self, gains: Floats, openings: Openings) -> Floats:
        key = openings.key(0, gains)
        if known := openings.get(key):
            return known[1]
        plain = Search(self._original, ANY_GAP, strict=True)
        plain._deadline = self._deadline
        found = plain._maximise(plain._relaxation, gains)
        openings.keep(key, found, plain._relaxation.prices)
        return plain._relaxation.prices

    def _keep(self, relaxation: Relaxation, found: Solution) -> Solution:
        self._incumbent = found.x
        relaxation.note_value(found.value)
        return found

    def _limit_penalty(self, penalties: Floats, most: float) -> None:
        """Hold tests to this total: by bounds if it is 0 or infinite, else by one more row."""
        programme = self._programme
        structure = self._structure
        if 0 < most < math.inf:
            programme = with_rows(programme, [penalties * (penalties <= most)], (-1.0, most))
            structure = Structure(programme, like=structure)
        if programme is not self._relaxation.programme:
            old, self._relaxation = self._relaxation, Relaxation(programme, structure)
            self._held = None
            self._relaxation.copy_bounds(old, len(self._structure.lower))
        columns = slice(programme.width)
        upper = np.maximum(self._allowed * (penalties <= most), self._relaxation.lower[columns])
        self._relaxation.set_upper(columns, upper)
        if self._incumbent is not None and self._incumbent.dot(penalties) > most:
            self._incumbent = None

    def _shortfall_cost(self, x: Floats) -> float:
        return -float(self._programme.costs.dot(x)) if len(x) > self._programme.integers else 0.0

    def _gap_cutoff(self, x: Floats, value: float, wide: bool) -> float:
        """The bound that puts `x` within the gap, which is a share of its gains alone."""
        gap = self._wide_gap if wide else self._gap
        return value + gap * abs(value + self._shortfall_cost(x))

    def _maximise(
        self, relaxation: Relaxation, gains: Floats, suffices: Suffices | None = None
    ) -> Solution:
        relaxation.set_gains(gains)
        if (x := self._incumbent) is None:
            relaxation.bound()
            return self._branch(relaxation, self._gap_cutoff, gains, -math.inf)
        # The last prices, scaled with the test's value, often prove it still within the gap.
        value = relaxation.value_of(x)
        relaxation.scale_prices(value)
        bound = relaxation.bound()
        cutoff = self._gap_cutoff(x, value, wide=False)
        if suffices and cutoff < bound <= self._gap_cutoff(x, value, wide=True):
            favoured = relaxation.favoured()
            if suffices(favoured[self._reduction.column_of] if self._reduction else favoured):
                cutoff = bound
        # If they only just fail, the prices that the last basis gives for the new costs may do it.
        if cutoff < bound < cutoff + 2 * (cutoff - value) and relaxation.use_basis_prices():
            bound = relaxation.bound()
        if bound <= cutoff:
            return Solution(Status.OPTIMAL, x, value, bound)
        return self._branch(relaxation, self._gap_cutoff, gains, value)

    def _branch(
        self, relaxation: Relaxation, cutoff_of: CutoffRule, gains: Floats, incumbent_value: float
    ) -> Solution:
        sizes = np.abs(gains)
        unit = sizes.item(sizes.argmax()) or 1.0
        if not math.isfinite(unit):
            raise InputError("a gain is not a finite number", "return one finite number an item")
        # The least penalty is always proven, since the exposure cap rests on it.
        enough = self._enough_nodes if cutoff_of == self._gap_cutoff else math.inf
        branching = Branching(relaxation, cutoff_of, unit, self._deadline, self._strict, enough)
        if self._incumbent is not None:
            branching.offer(self._incumbent, incumbent_value)
        items_left = int(relaxation.row_upper(LENGTH)) - self._required_items
        relaxation.prepare(unit, self._incumbent, items_left)
        return self._keep(relaxation, branching.run())

    def _minimise_penalties(self, gains: Floats, penalties: Floats) -> Solution:
        """Find the least penalty that a test can have, and hold later tests to it."""
        self._limit_penalty(penalties, math.inf)
        spread = gains - gains.min()
        most_gained = float(spread.max()) * self._relaxation.row_upper(LENGTH) or 1.0
        costs = -penalties
        costs[: len(gains)] += spread * (_TIE_BREAK / most_gained)
        self._relaxation.set_gains(costs)
        self._relaxation.clear_prices()
        self._relaxation.bound()

        def cutoff_of(x: Floats, value: float, wide: bool) -> float:
            """Penalties are whole, so only a test with a penalty lower by 1 is of interest."""
            penalty = float(penalties @ x)
            return 1 - penalty - 1e-5 if penalty else math.inf

        found = self._branch(self._relaxation, cutoff_of, np.ones(1), -math.inf)
        self._limit_penalty(penalties, 0.0 if found.x is None else float(penalties @ found.x))
        self._relaxation.clear_prices()
        if found.x is not None:
            self._incumbent = self._relaxation.with_shortfalls(found.x)
        return found
