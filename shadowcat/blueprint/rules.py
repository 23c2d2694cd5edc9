"""The rules that users write. Each resolves into clauses; `files/rules.py` reads their table."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.bounds import LARGEST, checked_bounds, whole_bounds
from shadowcat.blueprint.clauses import (
    Clause,
    EnemyPairs,
    Mean,
    Origin,
    PassageSize,
    Together,
    Total,
)
from shadowcat.blueprint.conditions import Scope, numbers_of
from shadowcat.blueprint.curves import curve_at
from shadowcat.blueprint.enemy_lists import enemy_pairs, is_flag
from shadowcat.blueprint.grammar import shortened
from shadowcat.blueprint.ordering import Ordering, item_ranks
from shadowcat.errors import InputError, counted, listing, suggest
from shadowcat.irt.attributes import Attribute, column_key
from shadowcat.irt.pool import Pool

Unit = Literal["item", "stimulus"]

_BARE_NAME = re.compile(r"(?!\d)[\w.]+|`[^`]+`")


@dataclass(frozen=True)
class Context:
    """What a rule resolves against: the pool, and its items or passages as the rule's unit asks."""

    pool: Pool
    scope: Scope
    first_column: int

    @classmethod
    def of(cls, pool: Pool, unit: str = "item") -> Context:
        if unit not in ("item", "stimulus"):
            raise InputError(f"a rule cannot be about {unit!r}", "use 'item' or 'stimulus'")
        table = pool if unit == "item" else pool.passages
        scope = Scope(unit, len(table), table.attributes, pool.partial)
        return cls(pool, scope, 0 if unit == "item" else len(pool))

    def columns(self, where: str) -> Ints:
        return self.scope.positions(where) + self.first_column

    def groups(self, where: str) -> list[tuple[str, Ints]]:
        """The condition and its columns; for a bare attribute, those of each of its values."""
        if (attribute := self.bare_attribute(where)) is None:
            return [(where, self.columns(where))]
        return [(value, at + self.first_column) for value, at in self.scope.each_value(attribute)]

    def ids(self, columns: Ints) -> list[str]:
        ids = self.pool.passages.ids if self.scope.unit == "stimulus" else self.pool.ids
        return [ids[at] for at in columns - self.first_column]

    def values(self, attribute: str, columns: Ints) -> Floats:
        is_column = column_key(attribute) in self.scope.attributes
        curve = None if is_column else curve_at(attribute, self.pool, self.scope.unit)
        values = numbers_of(self.scope.attribute(attribute)) if curve is None else curve
        values = values[columns - self.first_column]
        unusable = ~(np.abs(values) <= LARGEST)
        if unusable.any():
            raise InputError(
                f"{attribute} is missing or extreme for {listing(self.ids(columns[unusable]))}",
                f"fill it in, or leave those out with the condition !is.na({attribute})",
            )
        return values

    def bare_attribute(self, text: str) -> Attribute | None:
        """The attribute, if the text is nothing but a name."""
        return self.scope.attribute(text.strip()) if _BARE_NAME.fullmatch(text.strip()) else None


@dataclass(frozen=True)
class Rule(ABC):
    """A rule of the blueprint. A `weight` makes it soft: each unit of shortfall costs that much."""

    _: KW_ONLY
    name: str = ""
    unit: Unit = "item"
    weight: float | None = None
    applies_to: str = field(default="", repr=False)
    """Names of parts of an assembly, or "each part". Blank means each whole test."""
    file: str | None = field(default=None, repr=False, compare=False)
    row: int | None = field(default=None, repr=False, compare=False)
    note: str = field(default="", repr=False, compare=False)
    """What looked odd where the rule was read."""

    sets_passage_sizes: ClassVar[bool] = False
    """Whether it takes the place of the columns LB and UB of the passage table."""

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            if key in ("where", "attribute") and not isinstance(value, str):
                fix = """give text such as 'WORDS' or 'ID %in% c("A1", "A2")'"""
            elif key == "applies_to" and not isinstance(value, str):
                fix = "give text such as 'easy, hard' or 'each part'"
            elif key in ("lower", "upper", "weight") and not isinstance(value, Real | None):
                fix = "give a number, or None"
            else:
                continue
            raise InputError(f"the rule's {key} is {shortened(repr(value))}", fix)

    @abstractmethod
    def clauses(self, context: Context) -> Iterator[Clause]:
        """What the rule asks of this pool."""

    def ordering(self, context: Context) -> Ordering | None:
        """The order of delivery that the rule asks for, if any."""
        return None

    def within(self, items: Container[str], passages: Container[str]) -> Rule:
        """The rule for a part of the pool, which has only these ids."""
        return self

    def conditions(self) -> list[str]:
        """The conditions and attribute names by which the rule picks what a test holds."""
        return [text for key, text in vars(self).items() if key in ("where", "attribute")]

    def is_length(self) -> bool:
        """Whether the rule is a hard count of all the items, or of all the passages."""
        return False

    def covers_field_items(self) -> bool:
        """Whether the rule may name field-test items, as enemies."""
        return False

    @property
    def origin(self) -> Origin:
        return Origin(self.name, self.file, self.row)

    @property
    def about_passages(self) -> bool:
        """Whether the rule makes items come in passages."""
        return self.unit == "stimulus"

    def _common(self, subject: str) -> dict[str, Any]:
        if self.weight is not None and not 0 < self.weight <= 1e6:
            raise InputError(
                f"the weight is {self.weight:g}",
                "give a weight above 0 and up to a million, or none for a hard rule",
            )
        return {"origin": self.origin, "subject": subject, "weight": self.weight}

    def _units(self, where: str = "") -> str:
        units = "items" if self.unit == "item" else "stimuli"
        return f"{units} with {shortened(where.strip())}" if where.strip() else units

    def _count(self, subject: str, columns: Ints, **bounds: Any) -> Total:
        return Total(columns, np.ones(len(columns)), **self._common(subject), **bounds)

    def _require_condition(self, where: str) -> None:
        if not where.strip():
            raise InputError(
                f"the rule does not say which {self._units()} it is about",
                'give a condition such as ID %in% c("A1", "A2")',
            )

    def _group(self, context: Context, where: str, least: int) -> Ints:
        """The columns that a rule without bounds is about."""
        self._require_condition(where)
        columns = context.columns(where)
        if len(columns) < least and not context.scope.partial:
            raise InputError(
                f"{shortened(where)} matches {counted(len(columns), self.unit)}",
                f"write a condition that matches at least {least}, or switch the rule off",
            )
        return columns


@dataclass(frozen=True)
class Count(Rule):
    """How many match. With no condition, the test's length; with a bare attribute, each value."""

    where: str = ""
    lower: float | None = None
    upper: float | None = None

    def is_length(self) -> bool:
        return not self.where.strip() and not self.weight

    def clauses(self, context: Context) -> Iterator[Clause]:
        bounds = checked_bounds(self.lower, self.upper)
        if not self.where.strip():
            bounds = whole_bounds(self.lower, self.upper)
        elif 0 < bounds["upper"] < 1:
            raise InputError(
                f"a count cannot be at most {bounds['upper']:g}",
                "give whole numbers, or use the type Share for a fraction of the test",
            )
        for where, columns in context.groups(self.where):
            yield self._count(self._units(where), columns, **bounds)


@dataclass(frozen=True)
class Share(Rule):
    """The fraction of the test that matches, at any length. A bare attribute bounds each value."""

    where: str
    lower: float | None = None
    upper: float | None = None

    def clauses(self, context: Context) -> Iterator[Clause]:
        bounds = checked_bounds(self.lower, self.upper)
        if any(bound is not None and not 0 <= bound <= 1 for bound in (self.lower, self.upper)):
            raise InputError("a share lies between 0 and 1", "write 25% as 0.25")
        self._require_condition(self.where)
        everything = context.columns("")
        for where, columns in context.groups(self.where):
            values = np.isin(everything, columns).astype(float)
            common = self._common(f"share of {self._units(where)}")
            yield Mean(columns=everything, values=values, **common, **bounds)


@dataclass(frozen=True)
class Sum(Rule):
    """The total of an attribute over the chosen that match."""

    attribute: str
    lower: float | None = None
    upper: float | None = None
    where: str = ""

    def _parts(self, context: Context, word: str) -> dict[str, Any]:
        columns = context.columns(self.where)
        subject = f"{word} {self.attribute} of {self._units(self.where)}"
        values = context.values(self.attribute, columns)
        bounds = checked_bounds(self.lower, self.upper)
        return {"columns": columns, "values": values, **self._common(subject), **bounds}

    def clauses(self, context: Context) -> Iterator[Clause]:
        yield Total(**self._parts(context, "total"))


@dataclass(frozen=True)
class Average(Sum):
    """The mean of an attribute over the chosen that match. It holds if none is chosen."""

    def clauses(self, context: Context) -> Iterator[Clause]:
        averages_passages = self.unit == "stimulus" and not self.where
        yield Mean(**self._parts(context, "mean"), averages_passages=averages_passages)


@dataclass(frozen=True)
class Linear(Rule):
    """A weighted count of the items and passages with these ids, as `Model.constrain` makes."""

    items: Mapping[str, float]
    lower: float | None = None
    upper: float | None = None
    stimuli: Mapping[str, float] = field(default_factory=dict)

    @property
    def about_passages(self) -> bool:
        return bool(self.stimuli)

    def within(self, items: Container[str], passages: Container[str]) -> Rule:
        return replace(
            self,
            items={name: value for name, value in self.items.items() if name in items},
            stimuli={name: value for name, value in self.stimuli.items() if name in passages},
        )

    def clauses(self, context: Context) -> Iterator[Clause]:
        pool = context.pool
        if unknown := [name for name in self.stimuli if name not in pool.passages.ids]:
            cause = f"the pool has no stimulus {unknown[0]!r}"
            raise InputError(cause, suggest(str(unknown[0]), pool.passages.ids))
        passages = [len(pool) + pool.passages.ids.index(name) for name in self.stimuli]
        columns = np.append(pool.positions(self.items), passages).astype(np.intp)
        terms = [*self.items.items(), *self.stimuli.items()]
        values = np.array([value for _, value in terms], dtype=float)
        if not (np.abs(values) <= LARGEST).all():
            raise InputError("a coefficient is missing or extreme", "give each a finite number")
        text = " ".join(f"{value:+g} {name}" for name, value in terms[:20]).removeprefix("+")
        common = self._common(shortened(text) or "0") | checked_bounds(self.lower, self.upper)
        yield Total(columns=columns, values=values, **common)


@dataclass(frozen=True)
class PerStimulus(Rule):
    """How many items each chosen passage gives."""

    lower: float | None = None
    upper: float | None = None

    sets_passage_sizes = True

    @property
    def about_passages(self) -> bool:
        return True

    def clauses(self, context: Context) -> Iterator[Clause]:
        for number in range(len(context.pool.passages)):
            yield self.clause(context.pool, number)

    def clause(self, pool: Pool, number: int) -> PassageSize:
        """For the passage with this number, from 0."""
        common = self._common(f"items from {pool.passages.ids[number]}, if chosen")
        common |= whole_bounds(self.lower, self.upper)
        return PassageSize(
            passage=len(pool) + number, items=pool.passages.members[number], **common
        )


@dataclass(frozen=True)
class Include(Rule):
    """All that match are in every test."""

    where: str

    def clauses(self, context: Context) -> Iterator[Clause]:
        columns = self._group(context, self.where, 1)
        subject = f"included {self._units(self.where)}"
        yield self._count(subject, columns, lower=len(columns), adjustable=False)


@dataclass(frozen=True)
class Exclude(Rule):
    """None that match is in any test."""

    where: str

    def clauses(self, context: Context) -> Iterator[Clause]:
        columns = self._group(context, self.where, 0)
        yield self._count(f"excluded {self._units(self.where)}", columns, upper=0, adjustable=False)


@dataclass(frozen=True)
class AllOrNone(Rule):
    """Those that match come together or not at all."""

    where: str

    def clauses(self, context: Context) -> Iterator[Clause]:
        columns = self._group(context, self.where, 2)
        yield Together(columns=columns, **self._common(self._units(self.where)))


@dataclass(frozen=True)
class Enemies(Rule):
    """At most one of those that match. A bare attribute lists each one's enemies by id."""

    where: str

    def covers_field_items(self) -> bool:
        return self.unit == "item"

    def clauses(self, context: Context) -> Iterator[Clause]:
        lists = context.bare_attribute(self.where)
        if lists is None or is_flag(lists):
            columns = self._group(context, self.where, 2)
            subject = f"enemy {self._units(self.where)}"
            yield self._count(subject, columns, upper=1, adjustable=False)
            return
        subject = f"pairs of enemies listed in {lists.name}"
        pairs = enemy_pairs(lists, context.ids(context.columns("")), context.pool)
        yield EnemyPairs(pairs=pairs + context.first_column, **self._common(subject))


@dataclass(frozen=True)
class Order(Rule):
    """Delivery in ascending order of an attribute. It adds no clause to the programme."""

    attribute: str

    def clauses(self, context: Context) -> Iterator[Clause]:
        if self.weight is not None:
            raise InputError("an Order rule cannot be soft", "leave its WEIGHT blank")
        return iter(())

    def ordering(self, context: Context) -> Ordering:
        return Ordering(self.name, item_ranks(self.attribute, context.pool, context.scope))

    def conditions(self) -> list[str]:
        return []
