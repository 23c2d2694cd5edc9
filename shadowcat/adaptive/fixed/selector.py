"""One examinee's way through a form or a panel."""

from collections import deque
from typing import Any

import numpy as np

from shadowcat.adaptive.answers import AnswerLog
from shadowcat.adaptive.exposure.eligibility import Penalties
from shadowcat.adaptive.fixed.design import FormsDesign
from shadowcat.adaptive.fixed.forms import START, Route, Swaps
from shadowcat.adaptive.selector import Choice, Gap, Selection
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.audit import audit
from shadowcat.solver.solution import Solution, Status


class FormSelector:
    """A `Selector` that shows one module at a time, and routes when all of it is answered.

    If an item to come is withdrawn and has no substitute, the test goes on without it.
    """

    timeouts = 0

    def __init__(self, design: FormsDesign, form: int) -> None:
        self._design = design
        self._number = form
        self._form = design.forms[form]
        self._route: Route = ()
        """The modules that have been begun."""
        self._queue: deque[int] = deque()
        """What is still to be shown of the last."""
        self._given: list[int] = []
        self._swaps: Swaps = {}
        self._unusable: frozenset[int] | None = frozenset()
        """What those swaps do without; None if that is not known."""
        self._enemies: set[int] = set()
        """Of the field-test items that have been shown."""
        self._plan()

    def _plan(self) -> None:
        """The test is taken to go on by its longest path."""
        paths = self._form.paths_from(self._route or START)
        self._rests = [self._form.test(path[len(self._route) :], self._swaps) for path in paths]
        self._test = [*self._given, *self._queue, *max(self._rests, key=len)]
        self.length = len(self._test)
        self.plan = Solution(Status.OPTIMAL, self._columns_of(self._test), 0.0, 0.0)

    def _columns_of(self, items: list[int]) -> Floats:
        return self._design.blueprint.columns.chosen([items])[:, 0].astype(float)

    @property
    def labels(self) -> dict[str, str]:
        route = self._form.name_of(self._route)
        key = "path" if self._form.forks else "part"
        return {"form": self._form.name} | ({key: route} if route else {})

    @property
    def missed_rules(self) -> tuple[str, ...]:
        if None not in self._swaps_made.values():
            return ()
        modules = [self._form.modules[at] for at in self._route]
        tests = [(module.blueprint, module.with_swaps(self._swaps)) for module in modules]
        whole = self._design.blueprint
        tests[:0] = [(whole, self._test), (self._form.rules.get(self._route, whole), self._test)]
        return tuple({n: None for rules, test in tests for n in audit(rules, [test]).broken[0]})

    @property
    def _swaps_made(self) -> Swaps:
        """Those in the modules that have been begun."""
        begun = self._form.test(self._route, {}) if self._swaps else ()
        return {item: self._swaps[item] for item in begun if item in self._swaps}

    def update(
        self, log: AnswerLog, penalties: Penalties | None, withdrawn: frozenset[int]
    ) -> bool:
        if withdrawn != self._unusable:
            self._unusable = withdrawn
            self._mend()
        return True

    def _mend(self) -> None:
        """Take the swaps that new examinees get, unless what has been shown stands in the way."""
        design, form, unusable = self._design, self._form, self._unusable or frozenset()
        made = self._swaps_made
        swaps = design.editions(unusable)[self._number].swaps
        begun = form.test(self._route, {})
        same_so_far = made == {item: swaps[item] for item in begun if item in swaps}
        returning = self._swaps.keys() - swaps.keys()
        if not same_so_far or not self._enemies.isdisjoint([*swaps.values(), *returning]):
            swaps = design.mended(form, self._route, made, unusable | self._enemies, {})
        self._swaps = swaps
        self._plan()

    def gap(self, log: AnswerLog, field_items_left: int) -> Gap | None:
        passages = self._design.blueprint.columns.passage_of
        inside = bool(self._queue and self._given) and (
            passages[self._queue[0]] == passages[self._given[-1]] >= 0
        )
        possible = [*self._test, *(item for rest in self._rests for item in rest)]
        return Gap(self._columns_of(possible), bool(inside))

    def select(self, log: AnswerLog, field_items_left: int) -> Selection:
        form = self._form
        while not self._queue:
            if not self._route:
                self._route = START
            elif self._route in form.forks:
                so_far = form, self._route, self._swaps, log.answers, log.belief.theta
                self._route += (self._design.next_module(*so_far),)
            else:
                return Selection([], "length")
            self._queue.extend(form.modules[self._route[-1]].with_swaps(self._swaps))
            self._plan()
        # Field-test items go between any two, so while some are left these come one by one.
        items = [self._queue[0]] if field_items_left else self._queue
        return Selection(list(map(Choice, items)))

    def continues(self, log: AnswerLog, field_items_left: int) -> bool:
        return bool(self._queue) or log.scored == len(self._given) < self.length

    def make_way(self, log: AnswerLog) -> None:
        """There is no ceiling to make way under."""

    def give(self, choice: Choice) -> None:
        self._given.append(choice.column)
        if self._queue:
            self._queue.popleft()

    def interrupt(self, enemies: Ints, leaves_passage: bool) -> None:
        self._enemies.update(np.asarray(enemies).tolist())

    def rest(self) -> None:
        """It holds no solver."""

    def state(self) -> dict[str, Any]:
        return {"route": list(self._route), "swaps": list(map(list, self._swaps.items()))}

    def restore(self, log: AnswerLog, state: dict[str, Any]) -> None:
        self._route = tuple(state["route"])
        self._swaps = dict(state["swaps"])
        self._unusable = None if self._swaps else frozenset()
        if self._form.test(self._route, self._swaps) != self._given:
            raise ValueError("the form has other items")
        self._plan()
