"""A series of solves of one programme, between which costs change and bounds tighten."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import InputError
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import with_rows
from shadowcat.solver.shadow.branching import Branching
from shadowcat.solver.shadow.openings import Openings
from shadowcat.solver.shadow.relaxation import Relaxation
from shadowcat.solver.shadow.structure import Structure
from shadowcat.solver.solution import Solution, Status

_EXACT = 1e-9
"""The relative gap that stands for 0, being what floating point can prove."""
_TIE_BREAK = 0.05
"""All that the gains can add up to, in units of penalty, while penalties are being minimised."""


class Search:
    """Finds the best test, within `gap`, again and again: an examinee's shadow tests, say.

    The gap is a share of the test's gains. A solve that reaches `time_limit` returns its best
    test. If it has none yet, it goes on to its first, unless `strict`.
    """

    def __init__(
        self,
        programme: Programme,
        gap: float = 0.0,
        time_limit: float = math.inf,
        strict: bool = False,
        openings: Openings | None = None,
    ) -> None:
        self.programme, self._structure = programme, Structure.of(programme)
        self._gap, self._time_limit, self._strict = max(gap, _EXACT), time_limit, strict
        self._relaxation = Relaxation(programme, self._structure)
        self._allowed, self._room = programme.upper.copy(), self._structure.room.copy()
        self._required = self._structure.required
        self._penalties: Floats | None = None
        self._x: Floats | None = None
        self._gained = 0.0
        self._deadline = self._shared_deadline = math.inf
        self._conflict = self._structure.conflict
        self._openings, self._key, self._solves = openings, 0, 0

    def require(self, column: int) -> None:
        """Put an item or a passage in every later test."""
        relaxation, room = self._relaxation, self._room
        lower, upper = relaxation.lower, relaxation.upper
        if lower.item(column):
            return
        self._conflict |= not self._allowed.item(column)
        lower[column] = upper[column] = 1.0
        self._required += column < self.programme.items
        relaxation.loaded = relaxation.has(column)
        if self._x is not None and not self._x.item(column):
            self._x = None
        for row in self._structure.counts_of(column):
            room[row] -= 1
            if not room[row]:  # a full count shuts out the rest, which tightens every bound
                others = self._structure.columns_of(row)
                upper[others] = self._allowed[others] = lower[others]

    def forbid(self, columns: Ints) -> None:
        """Keep items or passages out of every later test."""
        if len(columns):
            self._conflict |= bool(np.count_nonzero(self._relaxation.lower[columns]))
            self._relaxation.upper[columns] = self._allowed[columns] = 0
            if self._x is not None and np.count_nonzero(self._x[columns]):
                self._x = None

    def bound_row(self, name: str, lower: float, upper: float) -> None:
        """Give finite bounds to one of the programme's named rows."""
        self._relaxation.bound_row(self.programme.named_rows[name], lower, upper)
        last, self._x = self._x, None
        if last is not None:
            self.suggest(last)

    def suggest(self, x: Floats) -> None:
        """Start from this solution, if it is feasible."""
        relaxation, width = self._relaxation, len(x)
        x = relaxation.with_shortfalls(x)
        inside = ((relaxation.lower[:width] <= x) & (x <= relaxation.upper[:width])).all()
        self._openings = None
        if inside and not len(relaxation.broken_rows(x)):
            self._x = x

    def avoid(self, penalties: Floats) -> None:
        """From now on take only tests with the least total of these whole-number penalties.

        The penalty outranks every gain and is no part of the gap. Most often it can be 0, so
        that is tried first, by leaving the penalised columns out.
        """
        width = self.programme.width
        self._penalties = np.zeros(width)
        self._penalties[: len(penalties)] = penalties
        self._penalties[self._relaxation.lower[:width] > 0] = 0
        self._limit_penalty(self._penalties, 0.0)

    def rest(self) -> None:
        """Free most of the memory, at some cost to the next solve."""
        self._relaxation.unload()

    def set_deadline(self, deadline: float, strict: bool) -> None:
        """Have all later solves share this moment of `time.monotonic` in place of a time limit."""
        self._shared_deadline, self._strict = deadline, strict

    def best(self, gains: Floats) -> Solution:
        """The test with the highest total of these gains, one an item, less any soft shortfalls."""
        if self._conflict:
            return Solution(Status.INFEASIBLE, bound=-math.inf)
        self._deadline = min(time.monotonic() + self._time_limit, self._shared_deadline)
        self._solves += 1
        opening = self._openings and self._solves <= self._openings.depth
        found = self._open(gains) if opening else self._maximise(gains)
        if found.x is None and found.status is Status.INFEASIBLE and self._penalties is not None:
            least = self._minimise_penalties(gains, self._penalties)
            found = least if least.x is None else self._maximise(gains)
            if least.status is Status.FEASIBLE:
                found = found._replace(status=Status.FEASIBLE)
        return found

    def _open(self, gains: Floats) -> Solution:
        """A solve near the start, which other searches may have made or may want."""
        relaxation, openings = self._relaxation, self._openings
        assert openings
        if self._penalties is not None:  # ours alone, but the shared one's prices are a good guess
            self._openings = None
            if self._solves == 1:
                plain = Search(self.programme, self._gap, openings=openings)
                plain.set_deadline(self._deadline, strict=True)
                plain.best(gains)
                relaxation.prices = plain._relaxation.prices
            return self._maximise(gains)
        self._key = openings.key(self._key, gains, relaxation.lower, relaxation.upper)
        if known := openings.get(self._key):
            found, relaxation.prices = known
            self._x, self._gained = found.x, found.value
            return found
        found, relaxation.loaded = self._maximise(gains), False
        if found.status is Status.OPTIMAL:
            openings.keep(self._key, found, relaxation.prices)
        return found

    def _limit_penalty(self, penalties: Floats, most: float) -> None:
        """Hold tests to this total: by bounds if it is 0 or infinite, else by one more row."""
        programme, structure, old = self.programme, self._structure, self._relaxation
        if 0 < most < math.inf:
            programme = with_rows(programme, [penalties * (penalties <= most)], (-1.0, most))
            structure = Structure(programme, like=structure)
        if programme is not old.programme:
            new, shared = Relaxation(programme, structure), slice(len(self._structure.lower))
            new.lower[shared], new.upper[shared] = old.lower[shared], old.upper[shared]
            self._relaxation = new
        upper = self._allowed * (penalties <= most)
        self._relaxation.upper[: programme.width] = np.maximum(upper, old.lower[: programme.width])
        if self._x is not None and self._x.dot(penalties) > most:
            self._x = None

    def _within_gap(self, x: Floats, value: float) -> float:
        gained, programme = value, self.programme
        if len(x) > programme.integers:
            gained -= float(programme.costs.dot(x))
        return value + self._gap * abs(gained)

    def _maximise(self, gains: Floats) -> Solution:
        relaxation, x, width = self._relaxation, self._x, self._relaxation.width
        costs = relaxation.costs
        costs[: len(gains)] = gains
        if width > len(gains):
            costs[len(gains) : width] = self.programme.costs[len(gains) :]
        if x is None:
            relaxation.bound()
            return self._solve(self._within_gap, gains, -math.inf)
        # The last prices, grown with the test's value, often prove it still good enough.
        value = float(costs[:width].dot(x))
        if value > 0 < self._gained:
            relaxation.prices = relaxation.prices * (value / self._gained)
        self._gained, bound, cutoff = value, relaxation.bound(), self._within_gap(x, value)
        # Failing that narrowly, the prices that the last basis gives for the new costs may.
        if cutoff < bound < cutoff + 2 * (cutoff - value) and relaxation.rebase():
            bound = relaxation.bound()
        if bound <= cutoff:
            return Solution(Status.OPTIMAL, x, value, bound)
        return self._solve(self._within_gap, gains, value)

    def _solve(
        self, enough: Callable[[Floats, float], float], gains: Floats, value: float
    ) -> Solution:
        relaxation, x = self._relaxation, self._x
        sizes = np.abs(gains)
        unit = sizes.item(sizes.argmax()) or 1.0
        if not math.isfinite(unit):
            raise InputError("a gain is not a finite number", "return one finite number an item")
        branching = Branching(relaxation, enough, unit, self._deadline, self._strict)
        if x is not None:
            branching.offer(x, value)
        relaxation.prepare(unit, x, int(relaxation.upper.item(relaxation.width)) - self._required)
        found = branching.run()
        self._x, self._gained = found.x, found.value
        return found

    def _minimise_penalties(self, gains: Floats, penalties: Floats) -> Solution:
        """Find the least penalty that a test can have, and hold later tests to it."""
        self._limit_penalty(penalties, math.inf)
        relaxation, spread = self._relaxation, gains - gains.min()
        reach = float(spread.max()) * relaxation.upper[relaxation.width] or 1.0
        relaxation.costs[: relaxation.width] = -penalties
        relaxation.costs[: len(gains)] += spread * (_TIE_BREAK / reach)
        relaxation.prices = np.zeros(len(relaxation.costs))
        relaxation.bound()

        def enough(x: Floats, value: float) -> float:
            penalty = float(penalties @ x)
            return 1 - penalty - 1e-5 if penalty else math.inf

        found = self._solve(enough, np.ones(1), -math.inf)
        self._limit_penalty(penalties, 0.0 if found.x is None else float(penalties @ found.x))
        self._relaxation.prices = np.zeros(len(self._relaxation.costs))
        if found.x is not None:
            self._x = self._relaxation.with_shortfalls(found.x)
        return found
