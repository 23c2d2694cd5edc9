"""The answers that are monitored, from every version of a test, in order of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shadowcat.adaptive.scoring import Scoring
from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.errors import InputError
from shadowcat.irt.bank import Bank
from shadowcat.irt.marks import NOT_REACHED, SKIPPED


class VersionAnswers(NamedTuple):
    """The tests that were given under one model. The arrays have an entry for each answer."""

    scoring: Scoring
    people: pd.DataFrame
    """A row a test: `examinee`, `finished`, and any of `session`, `time`, `group` and `prior`."""
    person: Ints
    item: Ints
    """Positions in the model's pool."""
    code: Ints
    """A score from 0, or the code of what stands in its place."""
    seconds: Floats


@dataclass(frozen=True, eq=False)
class PoolLog:
    """An item whose parameters changed between versions has a column for each set of them.

    The arrays have an entry for each answer that counts toward a score, person by person.
    """

    ids: tuple[str, ...]
    """Of each column."""
    bank: Bank
    latest: Ints
    """Each item's column in the last version that holds it. Only these are judged."""
    scorings: Sequence[Scoring]
    people: pd.DataFrame
    """Those of the versions, with `version`, a position in `scorings`."""
    person: Ints
    item: Ints
    score: Ints
    seconds: Floats
    """NaN where there is no time, or the item was skipped."""
    shown: pd.Series
    """How often each item was given, whatever came of it."""
    earlier: int = 0
    """How many answers came before these and are left out."""

    def matrix(self, item: Ints | None = None, width: int | None = None) -> sparse.csr_array:
        """Examinees × columns, holding 1 + the score. The answers may be put in other columns."""
        columns = self.item if item is None else item
        shape = (len(self.people), width or len(self.bank))
        return sparse.csr_array((self.score + 1, columns, self.starts), shape=shape, copy=True)

    @cached_property
    def starts(self) -> Ints:
        """Where each person's answers begin, and where the last one's end."""
        return np.searchsorted(self.person, np.arange(len(self.people) + 1))

    @cached_property
    def first_sight(self) -> Bools:
        """Which answers are not to an item that the same examinee had in an earlier test."""
        examinees = self.people["examinee"].factorize()[0]
        names = pd.factorize(np.array(self.ids, object))[0]
        pairs = examinees[self.person] * len(self.ids) + names[self.item]
        repeated: Bools = pd.Index(pairs).duplicated()
        return ~repeated

    @cached_property
    def by_item(self) -> list[Ints]:
        """Each column's answers at first sight. What a person remembers says nothing of an item."""
        kept = np.flatnonzero(self.first_sight)
        order = kept[np.argsort(self.item[kept], kind="stable")]
        return np.split(order, np.searchsorted(self.item[order], np.arange(1, len(self.bank))))


def require_one_dimension(dimensions: int) -> None:
    if dimensions > 1:
        raise InputError(
            f"monitoring needs a pool of one dimension, and this has {dimensions}",
            "where the dimensions are tested apart, give each a model of its own",
        )


def joined(versions: Sequence[VersionAnswers], earlier: int = 0) -> PoolLog:
    """The `versions` are in the order in which they were published."""
    ids, bank, columns = _distinct_items([each.scoring for each in versions])
    tables = [each.people.assign(version=at) for at, each in enumerate(versions)]
    people = pd.concat([table for table in tables if len(table)], ignore_index=True)
    people = people.sort_values("time", kind="stable") if "time" in people else people
    rank = people.index.to_numpy().argsort()
    offsets = np.cumsum([0, *map(len, tables)])
    person = np.concatenate([rank[each.person + offsets[at]] for at, each in enumerate(versions)])
    item = np.concatenate([columns[at][each.item] for at, each in enumerate(versions)])
    code = np.concatenate([each.code for each in versions])
    seconds = np.concatenate([each.seconds for each in versions])
    seconds[(code < 0) | ~(seconds > 0)] = np.nan
    skip_counts = np.array([each.scoring.value(SKIPPED) is not None for each in versions])
    is_wrong = (code == SKIPPED) & skip_counts[people["version"].to_numpy()[person]]
    kept = np.flatnonzero((code >= 0) | is_wrong)
    kept = kept[person[kept].argsort(kind="stable")]
    counts = pd.Series(np.bincount(item[code != NOT_REACHED], minlength=len(ids)), ids)
    latest = {ids[column]: column for each in columns for column in each.tolist()}
    return PoolLog(
        ids,
        bank,
        np.array(list(latest.values())),
        [each.scoring for each in versions],
        people.reset_index(drop=True),
        person[kept],
        item[kept],
        code[kept].clip(0),
        seconds[kept],
        counts.groupby(level=0, sort=False).sum(),
        earlier,
    )


def _distinct_items(scorings: Sequence[Scoring]) -> tuple[tuple[str, ...], Bank, list[Ints]]:
    """Each item once for each set of parameters, and the columns of every version's pool."""
    bank = Bank.joined([scoring.pool.bank for scoring in scorings])
    ids = [item for scoring in scorings for item in scoring.pool.ids]
    rows = np.column_stack([bank.kinds, np.nan_to_num(bank.parameter_rows).round(9)])
    columns = pd.factorize(pd.Series(zip(ids, map(tuple, rows.tolist()), strict=True)))[0]
    firsts = np.unique(columns, return_index=True)[1]
    ends = np.cumsum([len(scoring.pool) for scoring in scorings])
    return tuple(ids[at] for at in firsts), bank.take(firsts), np.split(columns, ends[:-1])
