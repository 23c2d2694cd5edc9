"""The answers that are monitored, from every version of a test, in order of time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from shadowcat.adaptive.scoring import Scoring
from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.errors import InputError
from shadowcat.irt.bank import Bank
from shadowcat.irt.marks import NOT_REACHED, SKIPPED

Unreached = Callable[[int], Sequence[int] | None]
"""For a test's row: the pool's items that count as wrong in its result because they were not
reached, or None if it has no final result."""


class VersionAnswers(NamedTuple):
    """The tests that were given under one model. The arrays have an entry for each answer."""

    scoring: Scoring
    people: pd.DataFrame
    """A row a test: `examinee`, and any of `session`, `time`, `group` and `prior`.

    In the service's export, `published` tells the pools and their versions apart."""
    person: Ints
    item: Ints
    """Positions in the model's pool."""
    code: Ints
    """A score from 0, or the code of what stands in its place."""
    seconds: Floats
    unreached: Unreached


@dataclass(frozen=True, eq=False)
class PoolLog:
    """An item whose parameters changed between versions has a column for each set of them.

    The arrays have an entry for each answer that counts toward a score, person by person.
    """

    ids: tuple[str, ...]
    """Of each column."""
    bank: Bank
    latest: Ints
    """Each item's column in the last version that holds it."""
    scorings: Sequence[Scoring]
    unreached: Sequence[Unreached]
    people: pd.DataFrame
    """Those of the versions, with `version`, a position in `scorings`, and the `row` there."""
    person: Ints
    item: Ints
    score: Ints
    seconds: Floats
    """NaN where there is no time, or the item was skipped."""
    shown: pd.Series
    """How often each item was given, whatever came of it."""
    earlier: int = 0
    """How many answers came before these and are left out."""
    adaptive: bool = False
    """Whether answers may have chosen the items that followed them. It matters only in retakes."""

    def matrix(
        self, kept: Bools, item: Ints | None = None, width: int | None = None
    ) -> sparse.csr_array:
        """Examinees × columns, holding 1 + the score. The answers may be put in other columns."""
        cells = (self.score + 1) * kept, self.item if item is None else item, self.starts
        matrix = sparse.csr_array(cells, (len(self.people), width or len(self.bank)), copy=True)
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def starts(self) -> Ints:
        """Where each person's answers begin, and where the last one's end."""
        return np.searchsorted(self.person, np.arange(len(self.people) + 1))

    @cached_property
    def repeated(self) -> Bools:
        """Which answers are to an item that the same examinee had in an earlier test."""
        examinees = self.people["examinee"].factorize()[0]
        names = pd.factorize(np.array(self.ids, object))[0]
        pairs = examinees[self.person] * len(self.ids) + names[self.item]
        repeated: Bools = pd.Index(pairs).duplicated()
        return repeated

    @cached_property
    def telling(self) -> Bools:
        """Which answers are evidence on the items.

        What a person remembers says nothing of the item, nor of the ability by which the others
        are judged. In an adaptive test the later answers go too: an answer that is left out
        would have chosen their items, and hard items would seem easy.
        """
        if not self.adaptive:
            return ~self.repeated
        so_far = np.append(0, self.repeated.cumsum())
        return np.asarray(so_far[1:] == so_far[self.starts[self.person]])

    @cached_property
    def by_item(self) -> list[Ints]:
        """Each column's `telling` answers."""
        kept = np.flatnonzero(self.telling)
        order = kept[np.argsort(self.item[kept], kind="stable")]
        return np.split(order, np.searchsorted(self.item[order], np.arange(1, len(self.bank))))

    @cached_property
    def answered(self) -> list[int]:
        """The columns that have any."""
        return [column for column, answers in enumerate(self.by_item) if len(answers)]

    def moved_since(self, column: int) -> float:
        """By how many logits the item's latest curve differs from this, at usual abilities."""
        latest = next(at for at in self.latest.tolist() if self.ids[at] == self.ids[column])
        both = self.bank.take([column, latest])
        prior = self.scorings[-1].scorer.prior
        abilities = prior.mean + prior.deviations * np.array([[-1.0], [0], [1]])
        shares = (both.expected_scores(abilities) / both.top_scores).clip(1e-9, 1 - 1e-9)
        return float(np.abs(np.diff(logit(shares))).max())


def require_one_dimension(dimensions: int) -> None:
    if dimensions > 1:
        raise InputError(
            f"monitoring needs a pool of one dimension, and this has {dimensions}",
            "where the dimensions are tested apart, give each a model of its own",
        )


def joined(versions: Sequence[VersionAnswers], earlier: int = 0) -> PoolLog:
    """The `versions` are in the order in which they were published."""
    ids, bank, columns = _distinct_items([each.scoring for each in versions])
    tables = [
        each.people.assign(version=at, row=range(len(each.people)))
        for at, each in enumerate(versions)
    ]
    people = pd.concat([table for table in tables if len(table)], ignore_index=True)
    people = _in_order_of_time(people) if "time" in people else people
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
        [each.unreached for each in versions],
        people.reset_index(drop=True),
        person[kept],
        item[kept],
        code[kept].clip(0),
        seconds[kept],
        counts.groupby(level=0, sort=False).sum(),
        earlier,
    )


def _in_order_of_time(people: pd.DataFrame) -> pd.DataFrame:
    """Tests of one time, such as a day, are shuffled: their rows may be sorted by anything."""
    names = people[people.columns.intersection(["examinee", "session"])]
    shuffled = people.iloc[pd.util.hash_pandas_object(names, index=False).argsort(kind="stable")]
    return shuffled.sort_values("time", kind="stable")


def _distinct_items(scorings: Sequence[Scoring]) -> tuple[tuple[str, ...], Bank, list[Ints]]:
    """Each item once for each set of parameters, and the columns of every version's pool."""
    bank = Bank.joined([scoring.pool.bank for scoring in scorings])
    ids = [item for scoring in scorings for item in scoring.pool.ids]
    rows = np.column_stack([bank.kinds, np.nan_to_num(bank.parameter_rows).round(9)])
    columns = pd.factorize(pd.Series(zip(ids, map(tuple, rows.tolist()), strict=True)))[0]
    firsts = np.unique(columns, return_index=True)[1]
    ends = np.cumsum([len(scoring.pool) for scoring in scorings])
    return tuple(ids[at] for at in firsts), bank.take(firsts), np.split(columns, ends[:-1])
