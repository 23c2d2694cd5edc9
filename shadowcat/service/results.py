"""Stored sessions as the simulator's tables, audited, and on request scored again."""

import json
import math
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import compress
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, Select, func, select

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.arrays import Floats
from shadowcat.blueprint.audit import joined_spread
from shadowcat.files.output import to_csv
from shadowcat.report.saving import Result
from shadowcat.service.catalogue import Catalogue, require_test
from shadowcat.service.refusals import Unavailable
from shadowcat.service.store import ledgers, session_rows
from shadowcat.service.store.schema import HAS_ANSWER, answers, check_format, sessions
from shadowcat.service.versions import Version
from shadowcat.simulation import tables
from shadowcat.simulation.people import People

OPEN = "open"
SESSIONS = select(*(column for column in sessions.c if column.name != "state"))
HEADERS = {
    "examinees": (
        "examinee,theta,se,length,complete,reason,broken_rules,missed_rules,solver_timeouts"
    ),
    "steps": "examinee,position,item,score,theta,se",
    "items": "item,exposure,count",
    "field_items": "item,count",
    "rules": "rule,subject,lower,upper",
}
"""The tables, each with the header that it has when there are no sessions."""
_OLDEST_FIRST = (sessions.c.started, sessions.c.id)
SESSIONS_IN_MEMORY = 1000
"""How many sessions have their answers in memory at once."""
_TOLERANCE = 1e-6


def frame(connection: Connection, query: Select[Any]) -> pd.DataFrame:
    result = connection.execute(query)  # pandas takes tuples several times faster than rows.
    return pd.DataFrame(list(map(tuple, result.all())), columns=list(result.keys()))


def moments(seconds: Iterable[float]) -> list[str]:
    instants = (np.fromiter(seconds, float) * 1000).astype("datetime64[ms]")
    return list(np.datetime_as_string(instants, timezone="UTC").tolist())


def examinee_table(
    version: Version, rows: pd.DataFrame, estimates: Sequence[Any] = ()
) -> pd.DataFrame:
    """For rows of `sessions`, by default as they were scored."""
    design = version.design
    for number in rows["format"].unique():
        check_format(number)
    stored = list(map(json.loads, rows["estimate"]))
    fields = estimates or [session_rows.estimate_fields(score) for score in stored]
    tests = tables.estimate_columns(design.pool, fields) | {
        "length": [score["length"] for score in stored],
        "complete": rows["complete"],
        "category": [score.get("category") for score in stored],
    }
    people = People(rows["examinee"].tolist())
    return tables.examinee_table(design.pool, design.settings, people, tests).assign(
        reason=rows["reason"].fillna(OPEN).tolist(),
        missed_rules=["; ".join(score.get("missed_rules", ())) for score in stored],
        solver_timeouts=rows["timeouts"].tolist(),
        session=rows["id"].tolist(),
        site=rows["site"].tolist(),
        started=moments(rows["started"]),
        updated=moments(rows["updated"]),
    )


def item_table(version: Version, counts: Floats, examinees: Floats | float) -> pd.DataFrame:
    return tables.item_table(version.design, counts, examinees).assign(cap=version.cap or np.nan)


def total_item_table(version: Version, ledger: Ledger) -> pd.DataFrame:
    """Of all sessions of every version that holds each item, which is what the cap is about."""
    return item_table(version, ledger.given, ledger.examinees + ledger.other_examinees)


def joined(parts: Sequence[pd.DataFrame], name: str) -> pd.DataFrame:
    """The table of this name, from each version's part of it."""
    return pd.concat(parts or [pd.DataFrame(columns=HEADERS[name].split(","))], ignore_index=True)


def _breaking_rules(examinees: pd.DataFrame) -> int:
    """How many tests break a rule that no withdrawal made them miss."""
    pairs = zip(examinees["broken_rules"], examinees["missed_rules"], strict=True)
    return sum(not {*broken.split("; ")} <= {"", *missed.split("; ")} for broken, missed in pairs)


class _StoredTest(NamedTuple):
    """A session's scored items with their scores, and the seconds of every timed answer."""

    items: list[str]
    scores: list[int]
    seconds: list[float]


class _Usage(NamedTuple):
    counts: Floats
    answers: int
    examinees: int


def _usage(connection: Connection, version: Version, wanted: ColumnElement[bool]) -> _Usage:
    """An item counts once it is shown, answered or not, in a session that has an answer."""
    query = select(answers.c.item, func.count()).join(sessions).where(wanted)
    answered = Counter(dict(connection.execute(query.group_by(answers.c.item)).all()))
    pending = Counter(connection.scalars(select(sessions.c.item).where(wanted, HAS_ANSWER)))
    counts = np.zeros(len(version.column_names))
    for item, column in version.column_of.items():
        counts[column] = answered[item] + pending[item]
    return _Usage(counts, answered.total(), pending.total())


@dataclass(frozen=True, eq=False)
class _Cohort:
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
        audit = self.version.audit(test.items for test in compress(tests, complete))
        broken = tables.broken_rules(audit, complete)
        table.insert(list(table).index("reason") + 1, "broken_rules", broken)
        seconds = [math.fsum(test.seconds) if test.seconds else np.nan for test in tests]
        return table.assign(seconds=seconds), audit.spread

    def _tests(self, ids: Sequence[str]) -> list[_StoredTest]:
        tests = {session: _StoredTest([], [], []) for session in ids}
        column = answers.c
        query = select(column.session_id, column.item, column.score, column.scored, column.seconds)
        query = query.where(column.session_id.in_(ids)).order_by(*answers.primary_key)
        for session, item, score, scored, seconds in self.connection.execute(query).all():
            if scored:
                tests[session].items.append(item)
                tests[session].scores.append(score)
            if seconds is not None:
                tests[session].seconds.append(seconds)
        return list(tests.values())

    def _rescored(
        self, rows: pd.DataFrame, tests: Sequence[_StoredTest], stored: pd.DataFrame
    ) -> pd.DataFrame:
        estimates = [
            self.version.score(test.items, test.scores, json.loads(covariates))
            for test, covariates in zip(tests, rows["covariates"].fillna("null"), strict=True)
        ]
        table = examinee_table(self.version, rows, estimates)
        names = [f"{name}{scale}" for scale in tables.scales(table) for name in ("theta", "se")]
        same = np.isclose(table[names], stored[names], 0, _TOLERANCE, equal_nan=True)
        matches = (table["length"] == [len(test.items) for test in tests]) & np.all(same, axis=1)
        return table.join(stored[names].add_prefix("stored_")).assign(matches=matches)

    @property
    def examinees(self) -> pd.DataFrame:
        return pd.concat([table for table, _ in self._checked], ignore_index=True)

    @property
    def rules(self) -> pd.DataFrame:
        spread = joined_spread([spread for _, spread in self._checked])
        return tables.whole_audit(self.version.design, self.examinees, spread).table()

    def steps(self, ids: Sequence[str]) -> pd.DataFrame:
        query = select(answers, sessions.c.examinee, sessions.c.complete).join(sessions)
        query = query.where(sessions.c.id.in_(ids))
        rows = frame(self.connection, query.order_by(*_OLDEST_FIRST, answers.c.position))
        stored = json.loads(f"[{','.join(rows['estimate'])}]")
        design = self.version.design
        steps = tables.estimate_columns(design.pool, [*map(session_rows.estimate_fields, stored)])
        steps |= {name: rows[name] for name in rows.columns}
        return tables.step_table(design, steps, ["seconds", "scored", "complete"]).assign(
            session=rows["session_id"], answered=moments(rows["answered"]), **self.version.labels
        )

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


@dataclass(frozen=True, eq=False)
class Results(Result):
    """A test's sessions. Every table says which `pool` and `version` each row is from."""

    name: str
    cohorts: list[_Cohort]
    replayed: bool

    kind = "operations"
    report = "shadowcat.service.console.report"
    private = True

    def _joined(self, name: str) -> pd.DataFrame:
        parts = [getattr(each, name).assign(**each.version.labels) for each in self.cohorts]
        return joined(parts, name)

    @cached_property
    def examinees(self) -> pd.DataFrame:
        return self._joined("examinees")

    @property
    def steps(self) -> Iterator[pd.DataFrame]:
        """A batch of sessions at a time, each with the columns of every version."""
        yield (header := joined([cohort.steps([]) for cohort in self.cohorts], "steps"))
        for cohort in self.cohorts:
            yield from (cohort.steps(ids).reindex(columns=header.columns) for ids in cohort.batches)

    @cached_property
    def items(self) -> pd.DataFrame:
        return self._joined("items")

    @cached_property
    def field_items(self) -> pd.DataFrame:
        return self._joined("field_items")

    @cached_property
    def rules(self) -> pd.DataFrame:
        return self._joined("rules")

    @property
    def tables(self) -> dict[str, pd.DataFrame | Iterable[pd.DataFrame]]:
        names = [name for name in HEADERS if name != "field_items" or len(self.field_items)]
        return {name: getattr(self, name) for name in names}

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.examinees[self.examinees["complete"].astype(bool)]

    @cached_property
    def summary(self) -> dict[str, Any]:
        examinees = self.examinees
        summary = {
            "model": self.name,
            "examinees": len(examinees),
            "answers": sum(cohort.usage.answers for cohort in self.cohorts),
            "finished": len(self.finished),
            "mean_length": float(self.finished["length"].astype(float).mean()),
            **tables.precision(self.finished),
            "tests_breaking_rules": _breaking_rules(self.finished),
            "tests_missing_rules": int((self.finished["missed_rules"] != "").sum()),
            "tests_not_audited": len(examinees) - len(self.finished),
            "solver_timeouts": int(examinees["solver_timeouts"].sum()),
            "stop_reasons": dict(Counter(examinees["reason"])),
        }
        if self.replayed:
            for name, table in [("scores", examinees), ("counts", self.items)]:
                summary[f"{name}_that_differ"] = int((~table["matches"]).sum()) if len(table) else 0
        return summary

    @property
    def sound(self) -> bool:
        failures = ("tests_breaking_rules", "scores_that_differ", "counts_that_differ")
        return not any(map(self.summary.get, failures))


@contextmanager
def reading_results(
    catalogue: Catalogue,
    test: str,
    since: datetime | None = None,
    until: datetime | None = None,
    replayed: bool = False,
) -> Iterator[Results]:
    """The sessions that began under this name, from `since` and before `until`.

    Tables are read when they are asked for, all from one snapshot, which ends with the block.
    """
    wanted = sessions.c.test == test
    if since:
        wanted &= sessions.c.started >= since.timestamp()
    if until:
        wanted &= sessions.c.started < until.timestamp()
    with catalogue.database.snapshot() as connection:
        require_test(connection, test)
        ids = connection.scalars(select(sessions.c.version_id).where(wanted).distinct())
        cohorts = [
            _Cohort(connection, version, wanted & (sessions.c.version_id == version.id), replayed)
            for version in map(catalogue.version, sorted(ids))
        ]
        yield Results(test, cohorts, replayed)


def csv_file(
    catalogue: Catalogue, test: str, name: str, since: datetime | None, until: datetime | None
) -> IO[bytes]:
    """One table in a temporary file, so that a slow download holds no snapshot open."""
    try:
        with reading_results(catalogue, test, since, until) as results:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            table = getattr(results, name)
            for at, piece in enumerate([table] if isinstance(table, pd.DataFrame) else table):
                file.write(to_csv(piece, header=not at).encode())
            file.seek(0)
    except OSError as error:
        raise Unavailable(
            f"the table could not be written to the server's temporary folder ({error.strerror})",
            "free some space there, or select a shorter period",
        ) from None
    return file
