"""Sets of rules that conflict, from which none can be left out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from shadowcat.blueprint.clauses import Clause
from shadowcat.diagnosis.elastic import strained
from shadowcat.diagnosis.feasibility_checks import Demand, FeasibilityChecks, HardRule

Member = TypeVar("Member")


def find_conflict(
    checks: FeasibilityChecks, demands: Sequence[Demand], given: Sequence[Demand] = ()
) -> list[Demand] | None:
    """An irreducible set of demands that cannot be met beside those `given`, if one is proven."""
    suspects = strained(checks, [*given, *demands])
    if suspects is None or not checks.impossible([*given, *suspects]):
        # Whole items are the trouble, and then narrow rules are the likely cause.
        narrow_first, count = sorted(demands, key=_room), 4
        while not checks.impossible([*given, *narrow_first[:count]]):
            if count >= len(demands):
                return None
            count *= 2
        suspects = narrow_first[:count]
    suspects = [demand for demand in suspects if demand not in given]
    needed = _irreducible(suspects, lambda some: checks.impossible([*given, *some]))
    return [demand for demand in demands if demand in needed]


def narrowed(checks: FeasibilityChecks, conflict: Sequence[Demand]) -> list[Demand]:
    """The conflict with each rule cut down to the values of its attribute that take part."""
    kept = list(conflict)

    def fails(at: int, clauses: list[Clause]) -> bool:
        return checks.impossible([*kept[:at], HardRule(tuple(clauses)), *kept[at + 1 :]])

    for at, rule in enumerate(conflict):
        if isinstance(rule, HardRule) and rule.clauses[0].named_singly:
            kept[at] = HardRule(tuple(_irreducible(list(rule.clauses), partial(fails, at))))
    return kept


def _room(demand: Demand) -> float:
    """How far apart a rule's bounds lie, in items."""
    if not isinstance(demand, HardRule) or not demand.clauses[0].adjustable:
        return 0.5
    return demand.clauses[0].room()


def _irreducible(members: list[Member], fails: Callable[[list[Member]], bool]) -> list[Member]:
    """A part of `members`, which fail together, that needs all of its own to fail.

    This is QuickXplain (Junker, 2004). It prefers early members.
    """

    def within(base: list[Member], grown: bool, some: list[Member]) -> list[Member]:
        if grown and fails(base):
            return []
        if len(some) <= 1:
            return some
        first, second = some[: len(some) // 2], some[len(some) // 2 :]
        late = within(base + first, True, second)
        return within(base + late, bool(late), first) + late

    return within([], False, members)
