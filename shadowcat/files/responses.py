"""Responses from a wide table (a column an item) or a long one (examinee, item, score)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import InputError, Problems, counted, nearest, suggest
from shadowcat.files.item_models import HIGHEST_SCORE
from shadowcat.files.reading import ROW_NAMES
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool

EXAMINEE_KEYS = ("EXAMINEE", "EXAMINEE_ID", "PERSON", "ID", ROW_NAMES.upper())
RESPONSE_KEYS = frozenset({*EXAMINEE_KEYS, "ITEM", "SCORE", "TRUE_THETA"})
_ABOUT_PEOPLE = re.compile(r"(TRUE[._](THETA|SPEED)|PRIOR[._](MEAN|SD))([._].*)?")


@dataclass(frozen=True, eq=False)
class Responses:
    examinees: tuple[str, ...]
    items: tuple[str, ...]
    scores: sparse.csr_array
    """Examinees × items, holding 1 + the score where an item was answered."""
    about: Table
    """One row for each examinee, for the table's other columns."""


def read_responses(table: Table, pool: Pool | None = None, ignore: Sequence[str] = ()) -> Responses:
    """Without a `pool`, the items are those that the table names. A blank is not answered.

    `ignore` names columns, or items, that are not to be scored.
    """
    if not len(table):
        raise InputError("there are no responses", "give a row for each examinee", table.name)
    problems = Problems()
    items = _Items(table, pool, ignore, problems)
    long = "ITEM" in table and table.find("SCORE", "RESPONSE")
    examinees, about, rows, columns, scores, sources = (_long if long else _wide)(table, items)
    tops = pool.bank.top_scores[columns] if pool else np.full(len(columns), HIGHEST_SCORE)
    wrong = np.flatnonzero((scores < 0) | (scores > tops) | (scores != scores.round()))
    shifted = (scores >= 1).all() and (scores <= tops + 1).all()
    names = tuple(items.position)
    _, firsts, counts = np.unique(columns[wrong], return_index=True, return_counts=True)
    for at, count in zip(wrong[firsts], counts, strict=True):
        more = f" (and {counted(count - 1, 'other score')} of it)" if count > 1 else ""
        problems.add(
            f"the score {scores[at]:g} on {names[columns[at]]}{more} is not one of 0 to {tops[at]}",
            "scores count from 0, and these seem to count from 1: subtract 1 from each"
            if shifted
            else "give a whole number in that range, or a blank for no answer",
            table.name,
            table.lines[sources[at]],
        )
    problems.raise_any()
    shape = (len(examinees), len(names))
    matrix = sparse.csr_array(((scores + 1).astype(np.int8), (rows, columns)), shape=shape)
    return Responses(examinees, names, matrix, about)


class _Items:
    """Finds the item that a header or a cell names."""

    def __init__(
        self, table: Table, pool: Pool | None, ignore: Sequence[str], problems: Problems
    ) -> None:
        self.table, self.pool, self.problems = table, pool, problems
        self.position = dict(pool.position) if pool else {}
        self._ignored = {column_key(name) for name in ignore}
        # R turns the header 12 into X12 and a-1 into a.1.
        keys = [column_key(name) for name in self.position]
        self._by_key = {key: at for at, key in enumerate(keys)}
        if len(self._by_key) < len(keys):
            self._by_key = {}

    def is_remark(self, header: str, cells: Sequence[str]) -> bool:
        """Whether a column is no item of the pool and holds no number: names, say."""
        if self.pool is None or header in self.position or column_key(header) in self._by_key:
            return False
        return all(cell in MISSING or self.table.number(cell) is None for cell in set(cells))

    def find(self, name: str, line: int | None) -> int:
        """The item's position, or -1 if it is not to be scored."""
        key = column_key(name)
        if name not in self.position and key in self._ignored:
            return -1
        if self.pool is None and name:
            return self.position.setdefault(name, len(self.position))
        found = self.position.get(name, self._by_key.get(key, -1))
        if found < 0 and len(self.problems.found) < 50:
            fix = suggest(name, self.position)
            if line is None and not nearest(name, self.position):
                fix = "delete the column, or name it after an item; if it names people, examinee"
            self.problems.add(f"the pool has no item {name!r}", fix, self.table.name, line)
        return found


_Parsed = tuple[tuple[str, ...], Table, Ints, Ints, Floats, Ints]


def _wide(table: Table, items: _Items) -> _Parsed:
    keys = [
        key for key in EXAMINEE_KEYS if key in table and table.header(key) not in items.position
    ]
    numbered = tuple(str(at + 1) for at in range(len(table)))
    examinees = table.ids(keys[0], items.problems, "examinee") if keys else numbered
    rows, columns, scores = [], [], []
    for header, cells in zip(table.headers, table.columns, strict=True):
        key = column_key(header)
        if key in keys or _ABOUT_PEOPLE.fullmatch(key) or (keys and items.is_remark(header, cells)):
            continue
        if (item := items.find(header, None)) < 0:
            continue
        values = table.numbers_in(header, cells, items.problems)
        rows.append(np.flatnonzero(~np.isnan(values)))
        columns.append(np.full(len(rows[-1]), item))
        scores.append(values[rows[-1]])
    if not rows:
        items.problems.add("no column is an item", "head each column with an item's id", table.name)
        items.problems.raise_any()
    answered = np.concatenate(rows)
    parsed = examinees, table, answered, np.concatenate(columns), np.concatenate(scores), answered
    _refuse_repeats(table, items, parsed)
    return parsed


def _long(table: Table, items: _Items) -> _Parsed:
    people, names = table.text(table.require(*EXAMINEE_KEYS)), table.text("ITEM")
    # An examinee who sat twice, as in the service's export, has a row for each session.
    sittings = (
        list(zip(people, table.text("SESSION"), strict=True)) if "SESSION" in table else people
    )
    first_rows: dict[object, int] = {}
    found: dict[str, int] = {}
    for at, (sitting, name) in enumerate(zip(sittings, names, strict=True)):
        first_rows.setdefault(sitting, at)
        if name not in found:
            found[name] = items.find(name, table.lines[at])
    if "" in people:
        line = table.lines[people.index("")]
        items.problems.add("the examinee is missing", "name one in every row", table.name, line)
    number = {sitting: at for at, sitting in enumerate(first_rows)}
    rows = np.fromiter(map(number.__getitem__, sittings), np.intp)
    columns = np.fromiter(map(found.__getitem__, names), np.intp)
    scores = table.numbers(table.find("SCORE", "RESPONSE"), items.problems)
    kept = np.flatnonzero(~np.isnan(scores) & (columns >= 0))
    about = table.take(list(first_rows.values()))
    examinees = tuple(people[at] for at in first_rows.values())
    parsed = examinees, about, rows[kept], columns[kept], scores[kept], kept
    _refuse_repeats(table, items, parsed)
    return parsed


def _refuse_repeats(table: Table, items: _Items, parsed: _Parsed) -> None:
    examinees, _, rows, columns, _, sources = parsed
    names = list(items.position)
    cells = rows * len(names) + columns
    order = cells.argsort(kind="stable")
    for at in order[1:][np.diff(cells[order]) == 0][:50]:
        items.problems.add(
            f"examinee {examinees[rows[at]]} answers {names[columns[at]]} twice",
            "keep one of the answers",
            table.name,
            table.lines[sources[at]],
        )
