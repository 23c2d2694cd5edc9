"""Rules resolved against a pool. A clause owns its rows, and a measure that does not use them.

A new kind of clause needs only `rows` and `measure`. The rest of `Clause` has defaults that are
always sound, and a kind overrides them to give quicker solves or more telling messages.

Columns are those of the `ColumnMap`. `chosen` is a table of columns × tests.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.errors import listing

TOLERANCE = 1e-7


class Row(NamedTuple):
    """lower ≤ values · x[columns] ≤ upper."""

    columns: Ints
    values: Floats
    lower: float = -math.inf
    upper: float = math.inf


class Origin(NamedTuple):
    """The user's rule that a clause comes from."""

    name: str
    file: str | None = None
    row: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Clause(ABC):
    """A quantity of a test that must lie between bounds."""

    origin: Origin
    subject: str
    """The quantity in plain words, such as "items with LEVEL == 3"."""
    lower: float = -math.inf
    upper: float = math.inf
    weight: float | None = None
    """What each unit of shortfall costs; None for a hard rule."""
    adjustable: bool = True
    """Whether the user wrote the bounds. Those of Include or Enemy, say, come with the type."""
    bound_factors: tuple[float, float] = (1.0, 1.0)
    """What the lower and the upper bound that the user wrote were multiplied by."""
    passage: int | None = None
    """The column of the passage whose number of items this is, if it is that."""

    named_singly: ClassVar[bool] = False
    """Whether a conflict names only those of a rule's clauses that take part in it."""
    digits: ClassVar[int] = 8
    """The significant digits of a bound that a repair suggests."""

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """The clause as rows of the 0-1 programme."""

    @abstractmethod
    def measure(self, chosen: Bools) -> Floats:
        """The quantity in each test; NaN where the clause does not apply."""

    def shortfall(self, measured: Floats) -> Floats:
        """How far each measured value lies outside the bounds."""
        outside = np.fmax(np.fmax(self.lower - measured, measured - self.upper), 0)
        return np.where(outside > 10 * TOLERANCE * np.fmax(np.abs(measured), 1), outside, 0.0)

    def is_broken_by(self, columns: Bools) -> bool:
        """Whether the clause is hard, and the one test of these columns lies outside its bounds."""
        return self.is_hard and bool(self.shortfall(self.measure(columns[:, None])).any())

    @property
    def is_hard(self) -> bool:
        return self.weight is None

    @property
    def bounds(self) -> str:
        if self.lower == self.upper:
            return f"exactly {self.lower:.10g}"
        if math.isinf(self.lower):
            return f"at most {self.upper:.10g}"
        if math.isinf(self.upper):
            return f"at least {self.lower:.10g}"
        return f"{self.lower:.10g} to {self.upper:.10g}"

    def __str__(self) -> str:
        return f"{self.origin.name} ({self.subject}: {self.bounds})"

    def as_count(self) -> Total | None:
        """The clause itself, if it just counts the chosen among some columns."""
        return None

    def as_test_mean(self, pool_size: int) -> Row | None:
        """The values and bounds, if this is a mean over all of a test's items."""
        return None

    def for_passage_range(self, fewest: float, most: float) -> Clause:
        """What stands in the clause's place if the number of passages varies over this range."""
        return self

    def all_or_none(self) -> list[int]:
        """The columns that come together or not at all, if any."""
        return []

    def enemy_sets(self) -> Ints:
        """A table with a set of mutual enemies in each row."""
        return np.zeros((0, 2), dtype=np.intp)

    def before(self, edge: int) -> Clause:
        """The clause without its columns from `edge` on. Only enemies reach past the pool's."""
        return self

    def is_whole(self) -> bool:
        """Whether the quantity is known to move in steps of 1."""
        return False

    def item_size(self) -> float:
        """What a typical item adds to a row, so that a change in seconds compares with a count."""
        return 1.0

    def room(self) -> float:
        """How far apart the bounds lie, in items."""
        return self.upper - self.lower

    def quota(self, pool_size: int, shortest: int) -> Row | None:
        """The least total that the `shortest` test must have of some values, if it is known."""
        mean = self.as_test_mean(pool_size)
        return mean and Row(mean.columns, mean.values, mean.lower * shortest)

    def pool_total(self) -> float:
        """What the quantity cannot exceed even with the whole pool."""
        return math.inf

    def exception(self, ids: Sequence[str], chosen: Bools) -> str:
        """How to make a rule without `adjustable` bounds allow the `chosen` tests, in words."""
        return f"switch {self.origin.name} off"


@dataclass(frozen=True, eq=False)
class _OfValues(Clause):
    """A clause in which each of some columns has a value."""

    columns: Ints
    values: Floats

    def totals(self, chosen: Bools) -> Floats:
        """Each test's sum of the values. A test holds few of a pool, so only those are added."""
        count = chosen.shape[1]
        held, tests = np.divmod(np.flatnonzero(chosen[self.columns]), max(count, 1))
        return np.bincount(tests, self.values[held], count).astype(float)

    def item_size(self) -> float:
        return float(np.abs(self.values[self.values != 0]).mean()) if self.values.any() else 1.0


@dataclass(frozen=True, eq=False)
class Total(_OfValues):
    """A count, or the sum of an attribute."""

    named_singly = True

    def rows(self) -> Iterator[Row]:
        yield Row(self.columns, self.values, self.lower, self.upper)

    def measure(self, chosen: Bools) -> Floats:
        return self.totals(chosen)

    def is_whole(self) -> bool:
        return bool((self.values == 1).all())

    def as_count(self) -> Total | None:
        return self if self.is_whole() else None

    def enemy_sets(self) -> Ints:
        at_most_one = not self.adjustable and self.lower < self.upper == 1
        return self.columns[None] if at_most_one else super().enemy_sets()

    def before(self, edge: int) -> Clause:
        kept = self.columns < edge
        return replace(self, columns=self.columns[kept], values=self.values[kept])

    def room(self) -> float:
        return super().room() / (float(np.abs(self.values).max(initial=0)) or 1.0)

    def quota(self, pool_size: int, shortest: int) -> Row | None:
        return Row(self.columns, self.values, self.lower)

    def pool_total(self) -> float:
        return float(self.values.clip(0).sum())

    def exception(self, ids: Sequence[str], chosen: Bools) -> str:
        held = chosen[self.columns][:, self.shortfall(self.measure(chosen)) > 0]
        surplus = held & (held.cumsum(axis=0) > self.upper)
        odd = ~held.all(axis=1) if self.lower > 0 else surplus.any(axis=1)
        if self.upper == 1 > self.lower and (~odd).sum() < 2:  # too few are left to be enemies
            return super().exception(ids, chosen)
        return f"take {listing(ids[at] for at in self.columns[odd])} out of {self.origin.name}"


def count_of(columns: Ints, origin: Origin, subject: str, lower: float, upper: float) -> Total:
    """A count that the user did not write, so that its bounds are not `adjustable`."""
    total = Total(columns, np.ones(len(columns)), origin=origin, subject=subject)
    return replace(total, lower=lower, upper=upper, adjustable=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class Mean(_OfValues):
    """The mean of some values over the chosen among `columns`; a share is a mean of 0s and 1s."""

    averages_passages: bool = False
    """Whether it is that of an Average rule over all the passages."""

    digits = 4  # a mean's decimals seldom end

    def rows(self) -> Iterator[Row]:
        if math.isfinite(self.lower):
            yield Row(self.columns, self.values - self.lower, lower=0)
        if math.isfinite(self.upper):
            yield Row(self.columns, self.values - self.upper, upper=0)

    def measure(self, chosen: Bools) -> Floats:
        among = chosen[self.columns]
        counts = among.sum(axis=0)
        return self.values @ among / np.where(counts, counts, np.nan)

    def as_test_mean(self, pool_size: int) -> Row | None:
        of_test = np.array_equal(self.columns, np.arange(pool_size))
        return Row(self.columns, self.values, self.lower, self.upper) if of_test else None

    def for_passage_range(self, fewest: float, most: float) -> Clause:
        """As in TestDesign, a total that keeps the mean in bounds at both ends, if one can."""
        lower, upper = self.lower * most, self.upper * fewest
        if not (self.averages_passages and 0 <= lower <= upper < math.inf):
            return self
        subject = self.subject.replace("mean", "total", 1)
        total = Total(self.columns, self.values, origin=self.origin, subject=subject)
        return replace(
            total, lower=lower, upper=upper, weight=self.weight, bound_factors=(most, fewest)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _NoFaults(Clause):
    """A count of faults, of which a test may have none."""

    upper: float = 0
    adjustable: bool = False

    def is_whole(self) -> bool:
        return True


@dataclass(frozen=True, eq=False, kw_only=True)
class Together(_NoFaults):
    """All of `columns` or none. Measures how many are missing from a group that was begun."""

    columns: Ints

    def rows(self) -> Iterator[Row]:
        for other in self.columns[1:]:
            yield Row(np.array([self.columns[0], other]), np.array([1.0, -1.0]), 0, 0)

    def measure(self, chosen: Bools) -> Floats:
        counts = chosen[self.columns].sum(axis=0)
        return np.where(counts, len(self.columns) - counts, 0.0)

    @property
    def bounds(self) -> str:
        return "all or none"

    def all_or_none(self) -> list[int]:
        return list(self.columns.tolist())

    def exception(self, ids: Sequence[str], chosen: Bools) -> str:
        held = chosen[self.columns][:, self.measure(chosen) > 0]
        odd = min(held.any(axis=1), ~held.all(axis=1), key=np.sum)
        if (~odd).sum() < 2:  # too few are left to be a group
            return super().exception(ids, chosen)
        return f"take {listing(ids[at] for at in self.columns[odd])} out of {self.origin.name}"


@dataclass(frozen=True, eq=False, kw_only=True)
class EnemyPairs(_NoFaults):
    """Pairs of enemies. Measures how many pairs a test holds."""

    pairs: Ints

    def rows(self) -> Iterator[Row]:
        for pair in self.pairs:
            yield Row(pair, np.ones(2), upper=1)

    def measure(self, chosen: Bools) -> Floats:
        return np.asarray((chosen[self.pairs[:, 0]] & chosen[self.pairs[:, 1]]).sum(0, dtype=float))

    def enemy_sets(self) -> Ints:
        return self.pairs

    def before(self, edge: int) -> Clause:
        return replace(self, pairs=self.pairs[self.pairs.max(axis=1) < edge])

    def exception(self, ids: Sequence[str], chosen: Bools) -> str:
        met = self.pairs[(chosen[self.pairs[:, 0]] & chosen[self.pairs[:, 1]]).any(axis=1)]
        return f"let {self.origin.name} allow " + listing(f"{ids[a]} with {ids[b]}" for a, b in met)


@dataclass(frozen=True, eq=False, kw_only=True)
class PassageSize(Clause):
    """The number of items taken from one passage, if it is chosen."""

    passage: int
    items: Ints

    def rows(self) -> Iterator[Row]:
        columns = np.append(self.items, self.passage)
        if self.lower > 1:
            yield Row(columns, np.append(np.ones(len(self.items)), -self.lower), lower=0)
        if self.upper < len(self.items):
            yield Row(columns, np.append(np.ones(len(self.items)), -self.upper), upper=0)

    def measure(self, chosen: Bools) -> Floats:
        counts = chosen[self.items].sum(axis=0)
        return np.where(counts, counts, np.nan)

    def is_whole(self) -> bool:
        return True
