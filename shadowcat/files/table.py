"""A table of text that remembers where each row came from, and how its numbers are written."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.booleans import TRUE_OR_FALSE, YES_OR_NO
from shadowcat.errors import MOST_ALIKE, InputError, Problems, listing, nearest
from shadowcat.irt.attributes import Attribute, column_key, plain_spaces

MISSING = frozenset({"", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NULL", "null", "."})
_FLAGS = YES_OR_NO | {"x": True, "retired": True}
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_DECIMAL = re.compile(r"[-+−]?\d*([.,])\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_WORDS = {word.upper(): float(truth) for word, truth in TRUE_OR_FALSE.items()}
_WORDS |= {"INF": np.inf, "-INF": -np.inf}
_FORMULA = re.compile(r"'*(=|@|[-+](?!([\d.,]*([eE][-+]?\d+)?|inf)\Z))")
"""What a spreadsheet would work out: anything but a number that begins with one of = + - @."""


def escaped(cell: str) -> str:
    """Text for a CSV file, with an apostrophe in front if a spreadsheet would run it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


class UnknownScaling(NamedTuple):
    """For a program's file that does not record its scaling constant."""

    cause: str
    constants: Mapping[float, str]
    """The likely ones, each with when it applies."""


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of trimmed text. `lines` gives each row's number as a spreadsheet shows it."""

    name: str
    headers: Sequence[str]
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]
    delimiter: str = ","
    gaps: Mapping[int, bool] = field(default_factory=dict)
    """The lines of rows that were left out as empty, each with whether it was blank and not NA."""
    program: str = ""
    """The calibration program from whose file the table was made, if any."""
    unknown_scaling: UnknownScaling | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, key: str | None) -> bool:
        return key in self.keys

    @cached_property
    def keys(self) -> dict[str, int]:
        """The position of each column, by its name as conditions write it."""
        return {column_key(header): at for at, header in enumerate(self.headers)}

    def find(self, *keys: str) -> str | None:
        """The first of these columns that the table has. Spaces may stand for underscores."""
        spellings = (form for key in keys for form in (key, key.replace("_", ".")))
        return next((key for key in spellings if key in self.keys), None)

    def require(self, *keys: str) -> str:
        key = self.find(*keys)
        if key is None:
            near = nearest(keys[0], self.headers, cutoff=0.7 if len(keys[0]) <= 2 else 0.6)
            raise InputError(
                f"there is no column {keys[0].lower()}; the header has {listing(self.headers)}",
                f"rename {near!r} if you meant that" if near else "add the column",
                self.name,
            )
        return key

    def refuse_twins(self) -> None:
        """Two headers with one key, such as Area and AREA, would hide one of the columns."""
        if twins := [h for at, h in enumerate(self.headers) if self.keys[column_key(h)] != at]:
            raise InputError(
                f"the name of the column {twins[0]} differs from another only in case or"
                " punctuation",
                "rename one",
                self.name,
            )

    def header(self, key: str) -> str:
        return self.headers[self.keys[key]]

    def text(self, key: str | None) -> Sequence[str]:
        """A column's cells; all blank if the table lacks it."""
        return self.columns[self.keys[key]] if key in self.keys else [""] * len(self)

    def cells(self, header: str) -> Sequence[str]:
        return self.text(column_key(header))

    def names(self, key: str | None) -> Sequence[str]:
        """A column of names, in which a no-break space is a space."""
        cells = self.text(key)
        changed = {c: plain for c in set(cells) if (plain := plain_spaces(c)) != c}
        return [changed.get(cell, cell) for cell in cells] if changed else cells

    def with_gaps(self) -> Table:
        """With its empty rows, for a table whose rows are known only by their numbers."""
        row_of = {line: at for at, line in enumerate(self.lines)} | dict.fromkeys(self.gaps, -1)
        lines = sorted(row_of)
        padded = [[*column, ""] for column in self.columns]
        columns = [[column[row_of[line]] for line in lines] for column in padded]
        return replace(self, columns=columns, lines=lines, gaps={})

    def take(self, rows: Sequence[int]) -> Table:
        columns = [[column[at] for at in rows] for column in self.columns]
        return replace(self, columns=columns, lines=[self.lines[at] for at in rows])

    def rows_for(self, own: Sequence[str], wanted: Sequence[str], fix: str) -> Table:
        """The rows with the `wanted` ids, in that order, where `own` is each row's id."""
        row_of = {name: at for at, name in enumerate(own)}
        if lacking := [name for name in wanted if name not in row_of]:
            raise InputError(f"there is no row for {listing(lacking)}", fix, self.name)
        return self.take([row_of[name] for name in wanted])

    def to_csv(self) -> str:
        """Text that reads back as this table."""
        text = io.StringIO()
        rows = [self.headers, *zip(*self.columns, strict=True)]
        writer = csv.writer(text, delimiter=self.delimiter, lineterminator="\n")
        writer.writerows([escaped(cell) for cell in row] for row in rows)
        return text.getvalue()

    @cached_property
    def _decimal_comma(self) -> bool:
        """Whether a comma is the decimal mark, which it never is in a comma-separated file.

        A list such as 12,45 or a code such as 1.2 looks like a decimal, so the majority decides.
        """
        if self.delimiter == ",":
            return False
        cells = [cell for column in self.columns for cell in column if "," in cell or "." in cell]
        marks = Counter(
            mark[1]
            for cell in cells
            if (mark := _DECIMAL.fullmatch(cell))
            and (not _GROUPED.fullmatch(cell) or (self.delimiter, mark[1]) == (";", ","))
        )
        return marks[","] > marks["."]

    def number(self, cell: str) -> float | None:
        """The number in a cell: NaN if it is missing, None if it is text or ambiguous."""
        if cell in MISSING:
            return np.nan
        if self._decimal_comma and "." in cell and _GROUPED.fullmatch(cell):
            return None
        plain = cell.replace("−", "-").replace(",", "." if self._decimal_comma else ",")
        return float(plain) if NUMBER.fullmatch(plain) else _WORDS.get(cell.upper())

    def cells_for(self, key: str | None, other: Table | None = None) -> Sequence[str]:
        """A column whose numbers have the decimal mark of the `other` table, or else a point."""
        if key is None or self.attribute(key).numbers is None:
            return self.text(key)
        old, new = (".", ",") if other is not None and other._decimal_comma else (",", ".")
        return [cell if cell in MISSING else cell.replace(old, new) for cell in self.text(key)]

    def numbers(self, key: str | None, problems: Problems) -> Floats:
        """A column that must hold numbers, with NaN where it is blank or absent."""
        if key not in self.keys:
            return np.full(len(self), np.nan)
        return self.numbers_at(self.keys[key], problems)

    def numbers_at(self, position: int, problems: Problems) -> Floats:
        cells = self.columns[position]
        parsed = {cell: self.number(cell) for cell in set(cells)}
        if None in parsed.values():
            mark = "comma" if self._decimal_comma else "point"
            self.complain(
                [parsed[cell] is None for cell in cells],
                lambda at: f"{self.headers[position]} is {cells[at][:40]!r}, which is not a number",
                f"write a plain number with a decimal {mark}, and no units or thousands separators",
                problems,
            )
        return np.fromiter(map(parsed.__getitem__, cells), float, len(cells))

    def numbers_within(
        self, key: str, least: float, most: float, problems: Problems, required: bool = False
    ) -> Floats:
        """A column of numbers between these bounds. Unless `required`, blanks are allowed."""
        values = self.numbers(key, problems)
        cells = self.text(key)
        lacking = np.array([required and cell in MISSING for cell in cells], dtype=bool)
        self.complain(
            lacking | (values < least) | (values > most),
            lambda at: f"{self.header(key)} is {cells[at][:40] or 'blank'}",
            f"give a number from {least:g} to {most:g}" + ("" if required else ", or a blank"),
            problems,
        )
        return values

    def flags(self, key: str, blank: bool, problems: Problems) -> Bools:
        """A column of true and false, in which a missing cell stands for `blank`."""
        cells = self.text(key)
        meanings = {c: blank if c in MISSING else _FLAGS.get(c.casefold()) for c in set(cells)}
        self.complain(
            [meanings[cell] is None for cell in cells],
            lambda at: f"{key.lower()} is {cells[at][:40]!r}",
            "write TRUE, FALSE or nothing",
            problems,
        )
        return np.array([meanings[cell] for cell in cells], dtype=bool)

    def complain(
        self,
        faulty: Bools | Sequence[bool],
        cause: str | Callable[[int], str],
        fix: str,
        problems: Problems,
    ) -> None:
        """Add a problem for each faulty row, whose cause may depend on the row's position."""
        for at in np.flatnonzero(faulty)[:MOST_ALIKE].tolist():
            problems.add(cause(at) if callable(cause) else cause, fix, self.name, self.lines[at])

    @cached_property
    def _attributes(self) -> dict[str, Attribute]:
        return {}

    def attribute(self, key: str) -> Attribute:
        """A column as rules see it: numeric if every cell is a number or missing."""
        if key not in self._attributes:
            cells = self.text(key)
            numbers = self._all_numbers(cells)
            missing = {"NA"} if numbers is None else MISSING
            kept = tuple(None if cell in missing else cell for cell in cells)
            self._attributes[key] = Attribute(key, kept, numbers)
        return self._attributes[key]

    def _all_numbers(self, cells: Sequence[str]) -> Floats | None:
        parsed = {}
        for cell in set(cells):
            parsed[cell] = self.number(cell)
            if parsed[cell] is None:
                return None
        return np.array([parsed[cell] for cell in cells], dtype=float)

    def attributes(self) -> dict[str, Attribute]:
        return {key: self.attribute(key) for key in self.keys}

    def values(self, key: str | None) -> Floats:
        """The numbers of a column, with NaN for any cell that is not a number."""
        numbers = self.attribute(key).numbers if key else None
        if numbers is not None:
            return numbers
        parsed = {cell: self.number(cell) for cell in set(self.text(key))}
        return np.array([parsed[cell] for cell in self.text(key)], dtype=float)

    def ids(
        self, key: str | None, problems: Problems, what: str = "id", repeats: bool = False
    ) -> tuple[str, ...]:
        """A column that must name each row, and once unless it `repeats`.

        Without one, the rows are numbered from 1.
        """
        if key is None:
            return tuple(map(str, range(1, len(self) + 1)))
        ids = tuple(self.names(key) if what == "examinee" else self.text(key))
        first: dict[str, int] = {}
        for name, line in zip(ids, self.lines, strict=True):
            if name in ("", "NA", "N/A"):
                fix = f"give every row its {what}"
                problems.add(f"the {what} is missing", fix, self.name, line)
            elif first.setdefault(name, line) != line and not repeats:
                problems.add(
                    f"the {what} {name!r} is already used in row {first[name]}",
                    f"give each row its own {what}, or join the two rows into one",
                    self.name,
                    line,
                )
        if ids and ids[-1].casefold().rstrip(":") in ("total", "totals", "grand total"):
            cause = f"the last row, {ids[-1]}, seems to add up the others"
            problems.add(cause, f"delete it, or give it another {what}", self.name, self.lines[-1])
        return ids
