"""The columns that make the table of items a `rotation.history`."""

import hashlib
from collections.abc import Collection

import numpy as np
import pandas as pd

from shadowcat.errors import Problems
from shadowcat.files.pool_settings import ID_KEYS
from shadowcat.files.table import Table
from shadowcat.irt.pool import Pool
from shadowcat.monitoring.pool_log import PoolLog
from shadowcat.rotation.inputs import read_history


def earlier_history(table: Table, pool: Pool, log: PoolLog, notes: list[str]) -> pd.DataFrame:
    """The `exposures` and `retired` of a model's history, without what the log counts again.

    That is what was `shown` in an earlier run on the same series of answers, which has since grown.
    """
    exposures, retired = read_history(table, pool, notes)
    history = pd.DataFrame({"exposures": exposures, "retired": retired}, pool.ids)
    is_same = np.array(table.text("SERIES")) == series_name(log)
    if "SHOWN" in table and is_same.any():
        table = table.take(np.flatnonzero(is_same).tolist())
        problems = Problems()
        shown = table.numbers_within("SHOWN", 0, np.inf, problems, required=True)
        problems.raise_any()
        counted = pd.Series(shown, list(table.text(table.require("ITEM", *ID_KEYS))))
        history["exposures"] -= counted.reindex(history.index, fill_value=0)
    return history.assign(exposures=history["exposures"].clip(0))


def series_name(log: PoolLog) -> str:
    """A series of answers is known by its first test."""
    people = log.people
    earliest = people[people["time"] == people["time"].min()] if "time" in people else people
    at = int(earliest.sort_values("row").index[0])
    first = people.iloc[at]
    marks = [first["examinee"], first.get("session")]
    if "session" not in first or "time" not in first:
        own = slice(*log.starts[at : at + 2])
        pairs = zip(log.item[own].tolist(), log.score[own].tolist(), strict=True)
        marks += sorted((log.ids[column], score) for column, score in pairs)
    return "s" + hashlib.sha256(repr(marks).encode()).hexdigest()[:10]


def with_history(
    items: pd.DataFrame, log: PoolLog, earlier: pd.DataFrame | None, withdrawn: Collection[str]
) -> pd.DataFrame:
    """`items` is indexed by id. It gains a row for any item that only the history knows."""
    if earlier is None:
        earlier = pd.DataFrame({"exposures": 0, "retired": False}, items.index)
    items = items.reindex(items.index.union(earlier.index, sort=False))
    shown = log.shown.reindex(items.index, fill_value=0)
    flags = items["flag"].fillna("")
    retired = earlier["retired"].reindex(items.index, fill_value=False)
    return items.assign(
        answers=items["answers"].fillna(0).astype(int),
        flag=flags,
        exposures=shown + earlier["exposures"].reindex(items.index, fill_value=0).astype(int),
        retired=retired | (flags != "") | items.index.isin(withdrawn),
        shown=shown,
        series=series_name(log),
    )
