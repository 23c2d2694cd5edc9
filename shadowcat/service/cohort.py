"""The stored sessions of one version as tables, audited, and on request scored again."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, Select, func, select

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.scoring import OPEN, SessionResult
from shadowcat.arrays import Floats
from shadowcat.blueprint.audit import joined_spread
from shadowcat.irt.marks import STATUSES, Score, decoded
from shadowcat.service.store import ledgers, session_rows
from shadowcat.service.store.answer_rows import CORRECTIONS
from shadowcat.service.store.schema import HAS_ANSWER, answers, check_format, corrections, sessions
from shadowcat.service.versions import Version
from shadowcat.simulation import tables
from shadowcat.simulation.people import People

SESSIONS = select(*(column for column in sessions.c if column.name != "state"))
_OLDEST_FIRST = (sessions.c.started, sessions.c.id)
SESSIONS_IN_MEMORY = 1000
"""How many sessions have their answers in memory at once."""
_TOLERANCE = 1e-6
_LISTED = ("missed_rules", "unrated", "accommodations", "excluded_given")
"""The lists in a stored result that are columns of `examinees`."""


def frame(connection: Connection, query: Select[Any]) -> pd.DataFrame:
    result = connection.execute(query)  # pandas takes tuples several times faster than rows.
    return pd.DataFrame(list(map(tuple, result.all())), columns=list(result.keys()))


def moments(seconds: Iterable[float]) -> list[str]:
    instants = (np.fromiter(seconds, float) * 1000).astype("datetime64[ms]")
    return list(np.datetime_as_string(instants, timezone="UTC").tolist())


def _as_stored(version: Version, rows: pd.DataFrame, stored: list[Any]) -> tables.Columns:
    fields = list(map(session_rows.estimate_fields, stored))
    reasons = [reason or None for reason in rows["reason"].fillna("")]
    return tables.estimate_columns(version.design.pool, fields) | {
        "length": [score["length"] for score in stored],
        "complete": rows["complete"],
        "result": list(map(session_rows.result_of, stored, reasons, rows["complete"])),
        "category": [score.get("category") for score in stored],
        "reported": stored,
    }


def examinee_table(
    version: Version, rows: pd.DataFrame, outcomes: Sequence[SessionResult] = ()
) -> pd.DataFrame:
    """For rows of `sessions`, by default as they were scored."""
    for number in rows["format"].unique():
        check_format(number)
    stored = list(map(json.loads, rows["estimate"]))
    if outcomes:
        tests = tables.as_columns(list(map(tables.outcome_row, outcomes)))
    else:
        tests = _as_stored(version, rows, stored)
    people = People(rows["examinee"].tolist())
    table = tables.examinee_table(version.design.scoring, people, tests)
    return tables.with_forms(table, stored).assign(
        reason=rows["reason"].fillna(OPEN).tolist(),
        **{name: ["; ".join(score.get(name, ())) for score in stored] for name in _LISTED},
        solver_timeouts=rows["timeouts"].tolist(),
        session=rows["id"].tolist(),
        site=rows["site"].tolist(),
        started=moments(rows["started"]),
        updated=moments(rows["updated"]),
    )


def item_table(version: Version, counts: Floats, examinees: Floats | float) -> pd.DataFrame:
    table = tables.item_table(version.design, counts, examinees)
    if version.cap is None:
        return table.assign(cap=np.nan)
    own = version.exposure.caps[version.design.columns.items]
    return table.assign(cap=np.where(table["forced"], version.cap, own))


def total_item_table(version: Version, ledger: Ledger) -> pd.DataFrame:
    """Of all sessions of every version that holds each item, which is what the cap is about."""
    return item_table(version, ledger.given, ledger.examinees + ledger.other_examinees)


class _StoredTest(NamedTuple):
    """A session's scored items with their scores, and the seconds of every timed answer."""

    scores: dict[str, Score]
    seconds: list[float]


def _agree(replayed: pd.Series, stored: pd.Series) -> Any:
    if pd.api.types.is_numeric_dtype(stored):
        one, other = (column.astype(float) for column in (replayed, stored))
        return np.isclose(one, other, _TOLERANCE, _TOLERANCE, equal_nan=True)
    return (replayed.fillna("") == stored.fillna("")).to_numpy(bool)


class _Usage(NamedTuple):
    counts: Floats
    answers: int
    examinees: int


def _usage(connection: Connection, version: Version, wanted: ColumnElement[bool]) -> _Usage:
    """An item counts once it is shown, answered or not, in a session that counts as an examinee."""
    query = select(answers.c.item, func.count()).join(sessions).where(wanted)
    answered = Counter(dict(connection.execute(query.group_by(answers.c.item)).all()))
    shown = select(sessions.c.item, sessions.c.other_items).where(wanted)
    shown = shown if version.design.counts_from_start else shown.where(HAS_ANSWER)
    sat = connection.execute(shown).all()
    pending = Counter(item for row in sat for item in session_rows.unanswered(*row))
    counts = np.zeros(len(version.column_names))
    for item, column in version.column_of.items():
        counts[column] = answered[item] + pending[item]
    return _Usage(counts, answered.total(), len(sat))


@dataclass(frozen=True, eq=False)
class Cohort:
    """The `wanted` sessions of one version, oldest first."""

    connection: Connection
    version: Version
    wanted: ColumnElement[bool]
    replayed: bool

    @cached_property
    def batches(self) -> list[Sequence[str]]:
        query = select(sessions.c.id).where(self.wanted).order_by(*_OLDEST_FIRST)
        return list(self.connection.scalars(query).partitions(SESSIONS_IN_MEMORY))

    @cached_property
    def _checked(self) -> list[tuple[pd.DataFrame, Floats]]:
        return list(map(self._check, self.batches))

    def _check(self, ids: Sequence[str]) -> tuple[pd.DataFrame, Floats]:
        """Some sessions' rows of `examinees`, and the spread of their audit."""
        query = SESSIONS.where(sessions.c.id.in_(ids)).order_by(*_OLDEST_FIRST)
        rows = frame(self.connection, query)
        tests = self._tests(ids)
        table = examinee_table(self.version, rows)
        if self.replayed:
            table = self._rescored(rows, tests, table)
        complete = table["complete"].to_numpy()
        audit = self.version.audit(test.scores for test in compress(tests, complete))
        broken = tables.broken_rules(audit, complete)
        table.insert(list(table).index("reason") + 1, "broken_rules", broken)
        seconds = [math.fsum(test.seconds) if test.seconds else np.nan for test in tests]
        return table.assign(seconds=seconds), audit.spread

    def _tests(self, ids: Sequence[str]) -> list[_StoredTest]:
        tests = {session: _StoredTest({}, []) for session in ids}
        column = answers.c
        query = select(column.session_id, column.item, column.score, column.scored, column.seconds)
        query = query.where(column.session_id.in_(ids)).order_by(*answers.primary_key)
        for session, item, score, scored, seconds in self.connection.execute(query).all():
            if scored:
                tests[session].scores[item] = decoded(score)
            if seconds is not None:
                tests[session].seconds.append(seconds)
        return list(tests.values())

    def _rescored(
        self, rows: pd.DataFrame, tests: Sequence[_StoredTest], stored: pd.DataFrame
    ) -> pd.DataFrame:
        outcomes = list(map(self._outcome, rows.to_dict("records"), tests))
        table = examinee_table(self.version, rows, outcomes)
        names = [f"{name}{scale}" for scale in tables.scales(table) for name in ("theta", "se")]
        same: Any = np.isclose(table[names], stored[names], 0, _TOLERANCE, equal_nan=True).all(
            axis=1
        )
        # Until an open test has a score to count, it shows only the ability that it started from.
        same |= ((table["result"] == OPEN) & table[names].isna().all(axis=1)).to_numpy()
        reported = self.version.design.scoring.columns([])
        for name in table.columns.intersection(["length", "result", "category", *reported]):
            same &= _agree(table[name], stored[name])
        return table.join(stored[names].add_prefix("stored_")).assign(matches=same)

    def _outcome(self, row: Mapping[Any, Any], test: _StoredTest) -> SessionResult:
        stored = json.loads(row["estimate"])
        covariates = None if pd.isna(row["covariates"]) else json.loads(row["covariates"])
        unreached = stored.get("unreached", [])
        outcome = self.version.outcome(test.scores, covariates, bool(row["complete"]), unreached)
        if pd.isna(row["reason"]):
            return SessionResult(OPEN, outcome.estimate, outcome.length)
        # Release 0.1 could give a category by the ratio test, and its tests keep that.
        return outcome if "result" in stored else replace(outcome, category=stored.get("category"))

    @property
    def examinees(self) -> pd.DataFrame:
        return pd.concat([table for table, _ in self._checked], ignore_index=True)

    @property
    def rules(self) -> pd.DataFrame:
        spread = joined_spread([spread for _, spread in self._checked])
        return tables.whole_audit(self.version.design, self.examinees, spread).table()

    def steps(self, ids: Sequence[str]) -> pd.DataFrame:
        query = select(answers, sessions.c.examinee, sessions.c.complete, sessions.c.reason)
        query = query.join(sessions).where(sessions.c.id.in_(ids))
        rows = frame(self.connection, query.order_by(*_OLDEST_FIRST, answers.c.position))
        stored = json.loads(f"[{','.join(rows['estimate'])}]")
        design = self.version.design
        steps = tables.estimate_columns(design.pool, [*map(session_rows.estimate_fields, stored)])
        steps |= {name: rows[name] for name in rows.columns}
        table = tables.step_table(
            design, steps, ["seconds", "scored", "complete", "status"]
        ).assign(
            reason=rows["reason"].fillna(OPEN),
            session=rows["session_id"],
            answered=moments(rows["answered"]),
            **self.version.labels,
        )
        if design.settings.scoring.incomplete != "wrong":
            return table
        query = select(sessions.c.id, sessions.c.estimate).where(sessions.c.id.in_(ids))
        results: dict[str, str] = dict(self.connection.execute(query).all())
        tests, owners = rows["session_id"].factorize()
        unreached = [json.loads(results[session]).get("unreached", ()) for session in owners]
        return tables.with_unreached(table, tests, unreached)

    @property
    def corrections(self) -> pd.DataFrame:
        query = CORRECTIONS.add_columns(sessions.c.examinee).join(sessions).where(self.wanted)
        rows = frame(self.connection, query.order_by(*_OLDEST_FIRST, corrections.c.revision))
        scores = {name: [STATUSES.get(c, str(c)) for c in rows[name]] for name in ("old", "new")}
        rows = rows.assign(
            session=rows["session_id"], corrected=moments(rows["corrected"]), **scores
        )
        return rows[
            ["examinee", "session", "item", "old", "new", "key_id", "key_name", "corrected"]
        ]

    @cached_property
    def usage(self) -> _Usage:
        return _usage(self.connection, self.version, self.wanted)

    @property
    def items(self) -> pd.DataFrame:
        stored = ledgers.read(self.connection, self.version)
        total = total_item_table(self.version, stored.ledger)
        table = item_table(self.version, self.usage.counts, self.usage.examinees).assign(
            over_cap=total["over_cap"], total_count=total["count"], total_exposure=total["exposure"]
        )
        return table.assign(matches=self._recount(stored)[: len(table)]) if self.replayed else table

    def _recount(self, stored: ledgers.StoredCounts) -> Any:
        """Whether each column's stored counts are those of all the version's sessions."""
        ours = sessions.c.version_id == self.version.id
        total = self.connection.scalar(select(func.count()).where(ours))
        has_all = total == sum(map(len, self.batches))
        usage = self.usage if has_all else _usage(self.connection, self.version, ours)
        counts = np.vstack([usage.counts, ledgers.reservations(self.connection, self.version)])
        return (stored.own == counts).all(axis=0) & (stored.ledger.examinees == usage.examinees)

    @property
    def field_items(self) -> pd.DataFrame:
        return tables.field_item_table(self.version.design, self.usage.counts)
