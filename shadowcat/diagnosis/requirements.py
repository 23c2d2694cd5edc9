"""What can take part in a conflict: a hard rule, or a limit on the use of items across forms."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause, Origin, count_of
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.errors import counted, listing


@dataclass(frozen=True, eq=False)
class HardRule:
    """The clauses of one of the user's hard rules."""

    clauses: tuple[Clause, ...]

    @classmethod
    def exactly(cls, count: int, columns: Ints, name: str = "") -> HardRule:
        """A rule that the user did not write: a test holds so many of these columns."""
        return cls((count_of(columns, Origin(name), "", count, count),))

    @property
    def origin(self) -> Origin:
        return self.clauses[0].origin

    def limit(self, uses: Floats, columns: ColumnMap) -> None:
        """A rule leaves every item free for every form."""

    def __str__(self) -> str:
        first = self.clauses[0]
        if len(self.clauses) == 1:
            subject = "the test's length" if first.subject == "items" else first.subject
            return f"{self.origin.name} ({subject}: {first.bounds})"
        if first.passage is not None:
            bounds = listing(sorted({clause.bounds for clause in self.clauses}), 3)
            return f"{self.origin.name} (items from each chosen stimulus: {bounds})"
        subjects = listing([clause.subject for clause in self.clauses], 3)
        return f"{self.origin.name} ({subjects}: {first.bounds} each)"


@dataclass(frozen=True)
class UseLimit:
    """In how many forms each item, or each passage, may stand."""

    unit: str
    most: int
    clauses: ClassVar[tuple[Clause, ...]] = ()

    @property
    def origin(self) -> Origin:
        return Origin(f"max_{self.unit}_use")

    def limit(self, uses: Floats, columns: ColumnMap) -> None:
        """Lower each column's number of `uses` to the limit."""
        part = columns.items if self.unit == "item" else columns.passages
        uses[part] = uses[part].clip(max=self.most)

    def __str__(self) -> str:
        return f"{self.origin.name} (each {self.unit} in at most {counted(self.most, 'form')})"


Requirement = HardRule | UseLimit


def hard_rules(blueprint: Blueprint) -> list[HardRule]:
    """The blueprint's hard rules, the length first."""
    return [HardRule((blueprint.length,)), *by_rule(blueprint.besides_length)]


def by_rule(clauses: Iterable[Clause]) -> list[HardRule]:
    groups: dict[Origin, list[Clause]] = {}
    for clause in clauses:
        if clause.is_hard:
            groups.setdefault(clause.origin, []).append(clause)
    return [HardRule(tuple(group)) for group in groups.values()]


def rules_among(requirements: Iterable[Requirement]) -> list[Requirement]:
    return [each for each in requirements if each.clauses]


def clauses_of(requirements: Iterable[Requirement]) -> list[Clause]:
    return [clause for each in requirements for clause in each.clauses]
