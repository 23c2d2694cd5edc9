"""Irreducible infeasible subsets (IIS): rules that conflict, of which none can be left out."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from shadowcat.blueprint.clauses import Clause
from shadowcat.diagnosis.elastic import infeasible_when_relaxed
from shadowcat.diagnosis.feasibility_checks import FeasibilityChecks
from shadowcat.diagnosis.requirements import HardRule, Requirement

Member = TypeVar("Member")


def find_conflict(
    checks: FeasibilityChecks, among: Sequence[Requirement], given: Sequence[Requirement] = ()
) -> list[Requirement] | None:
    """An irreducible subset that cannot be met beside those `given`, if one is proven."""
    suspects = infeasible_when_relaxed(checks, [*given, *among])
    if suspects is None or not checks.infeasible([*given, *suspects]):
        # The linear relaxation shows no conflict, so the likely cause is rules with narrow bounds.
        narrow_first = sorted(among, key=_room)
        count = 4
        while not checks.infeasible([*given, *narrow_first[:count]]):
            if count >= len(among):
                return None
            count *= 2
        suspects = narrow_first[:count]
    suspects = [each for each in suspects if each not in given]
    needed = irreducible(suspects, lambda some: checks.infeasible([*given, *some]))
    return [each for each in among if each in needed]


def narrowed(checks: FeasibilityChecks, conflict: Sequence[Requirement]) -> list[Requirement]:
    """The conflict with each rule cut down to the values of its attribute that take part."""
    kept = list(conflict)

    def fails(at: int, clauses: list[Clause]) -> bool:
        return checks.infeasible([*kept[:at], HardRule(tuple(clauses)), *kept[at + 1 :]])

    for at, rule in enumerate(conflict):
        if rule.clauses and rule.clauses[0].named_singly:
            kept[at] = HardRule(tuple(irreducible(list(rule.clauses), partial(fails, at))))
    return kept


def _room(requirement: Requirement) -> float:
    """What has no bounds of the user's ranks just after the exact counts."""
    clauses = requirement.clauses
    return clauses[0].room() if clauses and clauses[0].adjustable else 0.5


def irreducible(members: list[Member], fails: Callable[[list[Member]], bool]) -> list[Member]:
    """A subset of `members` that still fails, and would not without any one of its own.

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
