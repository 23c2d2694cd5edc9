"""A series of solves of one programme, between which costs change and bounds tighten."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import InputError
from shadowcat.solver.branching import Branching
from shadowcat.solver.programme import Programme
from shadowcat.solver.relaxation import Relaxation
from shadowcat.solver.solution import Solution, Status

_EXACT = 1e-9
"""The relative gap that stands for 0, being what floating point can prove."""
_TIE_BREAK = 0.05
"""All that the gains can add up to, in units of penalty, while penalties are being minimised."""


class Search:
    """Finds the best test, within `gap`, again and again: an examinee's shadow tests, say.

    A solve that reaches `time_limit` returns its best test. If it has none yet, it goes on to
    its first, unless `strict`.
    """

    def __init__(
        self,
        programme: Programme,
        gap: float = 0.0,
        time_limit: float = math.inf,
        strict: bool = False,
    ) -> None:
        self.programme = programme
        self._gap, self._time_limit, self._strict = max(gap, _EXACT), time_limit, strict
        self._relaxation = Relaxation(programme)
        self._allowed = programme.upper.copy()
        self._penalties: Floats | None = None
        self._x: Floats | None = None
        self._value = 0.0
        self._deadline = math.inf
        self._conflict = False

    def require(self, column: int) -> None:
        """Put an item or a passage in every later test."""
        self._conflict |= not self._allowed[column]
        self._relaxation.restrict(column, 1.0, 1.0)
        if self._x is not None and not self._x[column]:
            self._x = None

    def forbid(self, columns: Ints) -> None:
        """Keep items or passages out of every later test."""
        if len(columns):
            self._conflict |= bool(self._relaxation.lower[columns].any())
            self._allowed[columns] = 0
            self._cap(columns, 0.0)

    def bound_row(self, row: int, lower: float, upper: float) -> None:
        """Give a row other bounds, both finite. Row 0 is the test's length."""
        self._relaxation.restrict(self.programme.width + row, lower, upper)
        last, self._x = self._x, None
        if last is not None:
            self.suggest(last)

    def suggest(self, x: Floats) -> None:
        """Start from this solution, if it is feasible."""
        relaxation, width = self._relaxation, len(x)
        x = relaxation.with_shortfalls(x)
        inside = (relaxation.lower[:width] <= x).all() and (x <= relaxation.upper[:width]).all()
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
        self._rebuild(self.programme)
        self._cap(slice(width), self._allowed * (self._penalties == 0))

    def best(self, gains: Floats) -> Solution:
        """The test with the highest total of these gains, one an item, less any soft shortfalls."""
        if self._conflict:
            return Solution(Status.INFEASIBLE, bound=-math.inf)
        self._deadline = time.monotonic() + self._time_limit
        found = self._maximise(gains)
        if found.status is Status.INFEASIBLE and self._penalties is not None:
            least = self._minimise_penalties(gains, self._penalties)
            found = least if least.x is None else self._maximise(gains)
            if least.x is None:
                self.avoid(self._penalties)
            if least.status is Status.FEASIBLE:
                found = found._replace(status=Status.FEASIBLE)
        return found

    @property
    def reduced_costs(self) -> Floats:
        """What each column is worth beyond its share of the rows, by the last prices."""
        return self._relaxation.reduced[: self.programme.width]

    @property
    def row_prices(self) -> Floats:
        """What a unit more room in each row is worth, by the last prices."""
        width = self.programme.width
        return self._relaxation.reduced[width : width + len(self.programme.local)]

    def _cap(self, columns: Ints | slice, upper: Floats | float) -> None:
        self._relaxation.cap(columns, upper)
        if self._x is not None and (self._x[columns] > upper).any():
            self._x = None

    def _rebuild(self, programme: Programme) -> None:
        """Move to a programme that differs in its last row, the limit on penalties."""
        old = self._relaxation
        if programme is not old.programme:
            new = self._relaxation = Relaxation(programme)
            shared = self.programme.width + len(self.programme.local)
            new.lower[: programme.width] = old.lower[: programme.width]
            new.add_columns(np.flatnonzero(new.lower[: programme.width]))
            new.prices[:shared] = old.prices[:shared]
            for row in (np.flatnonzero(~self.programme.local) + programme.width).tolist():
                new.restrict(row, old.lower[row], old.upper[row])

    def _within_gap(self, x: Floats, value: float) -> float:
        return value + self._gap * abs(value)

    def _maximise(self, gains: Floats) -> Solution:
        relaxation, programme = self._relaxation, self.programme
        relaxation.costs[: programme.items] = gains
        if programme.width > programme.items:
            relaxation.costs[programme.items : programme.width] = programme.costs[programme.items :]
        if self._x is not None:
            # The last prices, grown with the test's value, often prove it still good enough.
            value = float(np.dot(relaxation.costs[: programme.width], self._x))
            if value > 0 < self._value:
                relaxation.prices *= value / self._value
            self._value, bound = value, relaxation.bound()
            if bound <= value + self._gap * abs(value):
                return Solution(Status.OPTIMAL, self._x, value, bound)
        return self._solve(self._within_gap, gains)

    def _solve(self, enough: Callable[[Floats, float], float], gains: Floats) -> Solution:
        relaxation = self._relaxation
        unit = float(np.abs(gains).max()) or 1.0
        if not math.isfinite(unit):
            raise InputError("a gain is not a finite number", "return one finite number an item")
        branching = Branching(relaxation, enough, unit, self._deadline, self._strict)
        if self._x is not None:
            branching.offer(self._x)
        if not len(relaxation.columns) or self._x is None:
            self._fill_working_set()
        else:
            relaxation.price(0.0)
        relaxation.send_costs(unit)
        found = branching.run()
        self._x, self._value = found.x, found.value
        return found

    def _fill_working_set(self) -> None:
        relaxation, programme = self._relaxation, self.programme
        needed = relaxation.lower[: programme.width] > 0
        needed[programme.items :] = True
        relaxation.add_columns(
            np.flatnonzero(needed if self._x is None else needed | (self._x > 0))
        )
        relaxation.bound()
        relaxation.price(-math.inf, most=int(3 * relaxation.upper[programme.width]) + 20)

    def _minimise_penalties(self, gains: Floats, penalties: Floats) -> Solution:
        """Find the least penalty that a test can have, and hold later tests to it."""
        programme, width = self.programme, self.programme.width
        self._rebuild(programme)
        self._cap(slice(width), self._allowed)
        relaxation, spread = self._relaxation, gains - gains.min()
        reach = float(spread.max()) * relaxation.upper[width] or 1.0
        relaxation.costs[:width] = -penalties
        relaxation.costs[: programme.items] += spread * (_TIE_BREAK / reach)
        relaxation.prices[:] = 0

        def enough(x: Floats, value: float) -> float:
            penalty = float(penalties @ x)
            return 1 - penalty - 1e-5 if penalty else math.inf

        found = self._solve(enough, np.ones(1))
        if found.x is not None:
            least = float(penalties @ found.x)
            self._rebuild(programme.with_row(penalties, -1.0, least) if least else programme)
            self._relaxation.prices[:] = 0
            self._cap(slice(width), self._allowed * (penalties <= least))
        return found
