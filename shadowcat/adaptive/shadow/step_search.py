"""The solves behind one examinee's shadow tests. Those of one step share one time limit."""

import math
import time
from functools import partial

import numpy as np

from shadowcat.adaptive.exposure.eligibility import Penalties
from shadowcat.adaptive.shadow.design import ShadowDesign
from shadowcat.adaptive.shadow.formulation import TIME, Formulation
from shadowcat.arrays import Floats, Ints
from shadowcat.solver.shadow.search import NO_SHORTCUTS, Search, Shortcuts
from shadowcat.solver.solution import Solution, Status


class StepSearch:
    """A `Search` under exposure control's penalties. Running out of time never costs the cap."""

    def __init__(self, design: ShadowDesign, shared_start: bool) -> None:
        self._settings = design.settings.solver
        self.formulation = design.formulation
        openings = design.openings if shared_start else None
        gap = self._settings.narrow_gap
        self._new_search = partial(Search, gap=gap, enough_nodes=design.enough_nodes)
        self._search = self._new_search(design.programme, openings=openings)
        self.penalties: Penalties | None = None
        self._budget: float | None = None
        self._deadline = math.inf
        self._wide_gap = self._settings.wide_gap(to_come=1.0)
        self._timed_out = False
        self.timeouts = 0
        """How many steps have reached the time limit."""

    def start_over(self, formulation: Formulation) -> None:
        """Search another programme, under the same penalties and pace."""
        self.formulation = formulation
        self._search = self._new_search(formulation.programme)
        if self._budget is not None:
            self.pace(self._budget)
        self.reset_penalty_limit()

    def resume(self, timeouts: int) -> None:
        self.timeouts = timeouts

    def begin_step(self, to_come: float) -> None:
        """`to_come` is the share of the test that has yet to be given."""
        self._wide_gap = self._settings.wide_gap(to_come)
        self._deadline = time.monotonic() + self._settings.time_limit
        self._timed_out = False

    def has_time(self) -> bool:
        """Whether the step may make a solve that it could do without."""
        self.count_timeout(time.monotonic() > self._deadline)
        return not self._timed_out

    def count_timeout(self, late: bool) -> None:
        self.timeouts += late and not self._timed_out
        self._timed_out |= late

    def require(self, columns: list[int]) -> None:
        for column in columns:
            self._search.require(column)
            if self.penalties and self.penalties.weights.item(column):  # it has been paid
                weights = self.penalties.weights.copy()
                weights[column] = 0
                self.penalties = self.penalties._replace(weights=weights)

    def forbid(self, columns: Ints) -> None:
        self._search.forbid(columns)

    def suggest(self, x: Floats) -> None:
        self._search.suggest(x)

    def has_settled(self, items: Ints) -> bool:
        return self._search.has_settled(items)

    def rest(self) -> None:
        self._search.rest()

    def pace(self, budget: float) -> None:
        """Hold shadow tests to this many expected seconds, as far as the rules allow."""
        self._budget = budget
        self._search.bound_row(TIME, -1.0, budget)

    def bound_length(self, shortest: int, longest: int) -> None:
        for name, bounds in self.formulation.length_bounds(shortest, longest).items():
            self._search.bound_row(name, *bounds)

    def avoid(self, penalties: Penalties) -> bool:
        """Returns whether the weights differ from the last."""
        last = self.penalties
        if last is None and not penalties.weights.any():
            return False
        self.penalties = penalties
        if last is not None and np.array_equal(penalties.weights, last.weights):
            return False
        self._search.avoid(penalties.weights)
        return True

    def reset_penalty_limit(self) -> None:
        """Try for no penalty again. The search had accepted some for a test that was not taken."""
        if self.penalties is not None:
            self._search.avoid(self.penalties.weights)

    def worst_penalty(self, x: Floats) -> float:
        """The highest penalty on what a test has yet to show."""
        if self.penalties is None:
            return 0.0
        weights = self.penalties.weights
        return float((weights * x[: len(weights)]).max())

    def passes_ceiling(self, x: Floats) -> bool:
        return self.penalties is not None and self.worst_penalty(x) >= self.penalties.ceiling

    def best(self, gains: Floats, strict: bool, shortcuts: Shortcuts = NO_SHORTCUTS) -> Solution:
        """Unless it is `strict`, the search goes on past the time limit until it has a test."""
        search = self._search
        penalties = self.penalties
        search.set_deadline(self._deadline, strict)
        search.widen_gap(self._wide_gap)
        found = search.best(gains, shortcuts)
        if found.status in (Status.OPTIMAL, Status.INFEASIBLE):
            return found
        self.count_timeout(True)
        if not strict and penalties and found.x is not None and self.passes_ceiling(found.x):
            # Any test under the ceiling is better, whatever lesser penalties it has.
            search.avoid(penalties.weights * (penalties.weights >= penalties.ceiling))
            found = search.best(gains)._replace(status=Status.FEASIBLE)
            self.reset_penalty_limit()
        return found

    def best_or(self, last: Floats, gains: Floats, shortcuts: Shortcuts) -> Solution:
        """At the time limit the `last` test will do, if none has been found that avoids as much."""
        found = self.best(gains, strict=True, shortcuts=shortcuts)
        if found.status in (Status.OPTIMAL, Status.INFEASIBLE):
            return found
        if found.x is not None and self.worst_penalty(found.x) <= self.worst_penalty(last):
            return found
        self.reset_penalty_limit()
        self._search.suggest(last)
        return Solution(Status.FEASIBLE, last, float(gains @ last[: len(gains)]))
