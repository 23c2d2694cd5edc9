"""Rules resolved against a pool. A clause owns its rows, and a measure that does not use them.

Columns number the items first and then the stimuli. `chosen` is a table of columns × tests.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints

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
        return self.weight is None and bool(self.shortfall(self.measure(columns[:, None])).any())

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


@dataclass(frozen=True, eq=False)
class Total(Clause):
    """A count, or the sum of an attribute."""

    columns: Ints
    values: Floats
    factors: tuple[float, float] = (1.0, 1.0)
    """What the bounds that the user wrote were multiplied by, if they were those of a mean."""

    @property
    def is_count(self) -> bool:
        return bool((self.values == 1).all())

    def rows(self) -> Iterator[Row]:
        yield Row(self.columns, self.values, self.lower, self.upper)

    def measure(self, chosen: Bools) -> Floats:
        return self.values @ chosen[self.columns]


@dataclass(frozen=True, eq=False, kw_only=True)
class Mean(Clause):
    """The mean of some values over the chosen among `columns`; a share is a mean of 0s and 1s."""

    columns: Ints
    values: Floats

    def rows(self) -> Iterator[Row]:
        if math.isfinite(self.lower):
            yield Row(self.columns, self.values - self.lower, lower=0)
        if math.isfinite(self.upper):
            yield Row(self.columns, self.values - self.upper, upper=0)

    def measure(self, chosen: Bools) -> Floats:
        among = chosen[self.columns]
        counts = among.sum(axis=0)
        return self.values @ among / np.where(counts, counts, np.nan)


@dataclass(frozen=True, eq=False, kw_only=True)
class Together(Clause):
    """All of `columns` or none. Measures how many are missing from a group that was begun."""

    columns: Ints
    upper: float = 0
    adjustable: bool = False

    def rows(self) -> Iterator[Row]:
        for other in self.columns[1:]:
            yield Row(np.array([self.columns[0], other]), np.array([1.0, -1.0]), 0, 0)

    def measure(self, chosen: Bools) -> Floats:
        counts = chosen[self.columns].sum(axis=0)
        return np.where(counts, len(self.columns) - counts, 0.0)

    @property
    def bounds(self) -> str:
        return "all or none"


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs(Clause):
    """Pairs of enemies. Measures how many pairs a test holds."""

    pairs: Ints
    upper: float = 0
    adjustable: bool = False

    def rows(self) -> Iterator[Row]:
        for pair in self.pairs:
            yield Row(pair, np.ones(2), upper=1)

    def measure(self, chosen: Bools) -> Floats:
        counts: Floats = (chosen[self.pairs[:, 0]] & chosen[self.pairs[:, 1]]).sum(0, dtype=float)
        return counts


@dataclass(frozen=True, eq=False, kw_only=True)
class Size(Clause):
    """The number of items taken from one stimulus, if it is chosen."""

    stimulus: int
    """The stimulus's column."""
    items: Ints

    def rows(self) -> Iterator[Row]:
        columns, ones = np.append(self.items, self.stimulus), np.ones(len(self.items))
        if self.lower > 1:
            yield Row(columns, np.append(ones, -self.lower), lower=0)
        if self.upper < len(self.items):
            yield Row(columns, np.append(ones, -self.upper), upper=0)

    def measure(self, chosen: Bools) -> Floats:
        counts = chosen[self.items].sum(axis=0)
        return np.where(counts, counts, np.nan)
