"""The columns that describe items and passages."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.booleans import YES_OR_NO

_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u3000]")
_SEPARATOR = re.compile(r"[;|]")


def plain_spaces(text: str) -> str:
    """With an ordinary space for each no-break space and the like."""
    return text if text.isascii() else _SPACES.sub(" ", text)


def column_key(header: str) -> str:
    """A header as conditions write it: upper case, with dots for spaces and punctuation."""
    key = re.sub(r"[^\w.]", ".", header.strip()).upper()
    return f"X{key}" if key[:1].isdigit() else key


def number_text(number: float) -> str:
    """A number as people write it: 3 and not 3.0."""
    return f"{number:.15g}"


@dataclass(frozen=True, eq=False)
class Attribute:
    """One column. A missing cell is None; a blank cell of a text column is the empty text."""

    name: str
    cells: tuple[str | None, ...]
    numbers: Floats | None = None
    """Present when every cell is a number or missing (NaN)."""
    is_id: bool = False
    tagged: bool | None = None
    """Whether a cell may hold several values. If the model does not say, the cells must show it."""
    exact: bool = False
    """Whether values that differ only in letter case are different values."""
    conflicts: tuple[str, ...] = ()
    """The items whose repeats disagree in this column, and whose cells are therefore missing."""

    @classmethod
    def of_numbers(cls, name: str, numbers: Floats) -> Attribute:
        cells = tuple(None if math.isnan(x) else number_text(x) for x in numbers.tolist())
        return cls(name, cells, numbers)

    def take(self, positions: Ints) -> Attribute:
        """The cells at these positions; position -1 gives a missing cell."""
        cells = tuple(None if at < 0 else self.cells[at] for at in positions.tolist())
        numbers = None if self.numbers is None else np.append(self.numbers, np.nan)[positions]
        return replace(self, cells=cells, numbers=numbers)

    @cached_property
    def missing(self) -> Bools:
        return np.array([cell is None for cell in self.cells], dtype=bool)

    @cached_property
    def by_cell(self) -> dict[str, list[int]]:
        """Where each distinct cell stands."""
        cells = self.cells
        if self.numbers is not None and not self.is_id:
            cells = Attribute.of_numbers(self.name, self.numbers).cells
        positions = defaultdict(list)
        for at, cell in enumerate(cells):
            if cell is not None:
                positions[cell].append(at)
        return dict(positions)

    @cached_property
    def truths(self) -> Floats | None:
        """A column of T and F, or of yes and no, as 1 and 0."""
        words = [(cell or "").casefold() for cell in self.cells]
        if self.exact or self.is_id or not set(words) <= {"", *YES_OR_NO} or not any(words):
            return None
        return np.array([YES_OR_NO.get(word, np.nan) for word in words], dtype=float)

    def spelling(self, text: str) -> str:
        """A key that is the same for all the ways in which one value is written."""
        return (text if self.exact else plain_spaces(text)).casefold()

    @cached_property
    def has_tags(self) -> bool:
        """Whether `a;b` is two tags and not one code.

        A tag also occurs alone in a cell, or at another position. A part of a code does neither.
        """
        if self.is_id or self.numbers is not None or self.tagged is not None:
            return bool(self.tagged) and self.numbers is None
        whole = set(map(self.spelling, self.by_cell))
        places = defaultdict(set)
        for cell in filter(_SEPARATOR.search, whole):
            for at, part in enumerate(_SEPARATOR.split(cell)):
                places[part.strip()].add(at)
        places.pop("", None)
        return any(
            part in whole or (len(seen) > 1 and not part.isdigit()) for part, seen in places.items()
        )

    @cached_property
    def as_written(self) -> dict[str, list[int]]:
        """Where each spelling of a value stands, a cell with several tags counting under each."""
        if self.is_id or self.numbers is not None or self.tagged is False:
            return self.by_cell
        positions: dict[str, list[int]] = defaultdict(list)
        for cell, places in self.by_cell.items():
            for tag in self._tags(cell):
                positions[tag] += places
        return dict(positions)

    @cached_property
    def by_tag(self) -> dict[str, list[int]]:
        """Where each value stands, under one of its spellings."""
        if self.is_id or self.exact or self.numbers is not None:
            return self.as_written
        names = {self.spelling(tag): tag for tag in sorted(self.as_written, reverse=True)}
        return {names[spelling]: places for spelling, places in self.by_spelling.items()}

    @cached_property
    def by_spelling(self) -> dict[str, list[int]]:
        """Where each tag stands whatever its letter case, or each number as it was written."""
        return self._folded(
            self.as_written if self.numbers is None else Attribute("", self.cells).by_cell
        )

    @cached_property
    def _by_whole_spelling(self) -> dict[str, list[int]]:
        return self._folded(self.by_cell)

    def _folded(self, written: Mapping[str, list[int]]) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for text, places in written.items():
            earlier = positions.get(spelling := self.spelling(text))
            positions[spelling] = sorted({*earlier, *places}) if earlier else places
        return positions

    def places(self, text: str) -> list[int]:
        """Where a value stands, as a tag or as a whole cell."""
        folded = self.by_spelling.get(self.spelling(text))
        if self.is_id or self.exact or self.numbers is not None:
            return self.by_tag.get(text) or self.by_cell.get(text) or folded or []
        return folded or self._by_whole_spelling.get(self.spelling(text), [])

    @cached_property
    def as_tags(self) -> Attribute:
        """The column once a rule has shown it to hold tags, by naming a part of a cell."""
        return replace(self, tagged=True) if self.tagged is None and not self.has_tags else self

    def _tags(self, cell: str) -> set[str]:
        if not self.has_tags and _SEPARATOR.search(cell):
            return {cell}
        tags = {tag.strip() for tag in _SEPARATOR.split(cell)}
        # Commas also occur inside names, so they separate only where a part is a value by itself.
        parts = {part.strip() for part in re.split(r"[,;|]", cell)}
        if any(part and part in self.by_cell for part in parts - tags):
            tags = parts
        return tags - {""} or {""}


def stacked(parts: Sequence[Mapping[str, Attribute]], sizes: Sequence[int]) -> dict[str, Attribute]:
    """The attributes of several tables one below another, missing where a table lacks one."""
    if len(parts) == 1:
        return dict(parts[0])
    columns = {}
    for key in dict.fromkeys(key for part in parts for key in part):
        each = [
            part.get(key) or Attribute.of_numbers(key, np.full(size, np.nan))
            for part, size in zip(parts, sizes, strict=True)
        ]
        numbers = [column.numbers for column in each if column.numbers is not None]
        columns[key] = replace(
            next(part[key] for part in parts if key in part),
            cells=tuple(cell for column in each for cell in column.cells),
            numbers=np.concatenate(numbers) if len(numbers) == len(each) else None,
        )
    return columns
