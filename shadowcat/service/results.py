"""Stored sessions as the simulator's tables, audited, and on request scored again."""

from __future__ import annotations

import json
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import IO, Any

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, Select, func, select

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.arrays import Floats
from shadowcat.blueprint.audit import Audit, joined_spread
from shadowcat.files.output import to_csv
from shadowcat.irt.estimate import Estimate
from shadowcat.service import ledgers, records
from shadowcat.service.catalogue import Catalogue, require_test
from shadowcat.service.refusals import Unavailable
from shadowcat.service.schema import SAT, answers, check_format, sessions
from shadowcat.service.versions import Version
from shadowcat.simulation import tables
from shadowcat.simulation.people import People

OPEN = "open"
SESSIONS = select(*(column for column in sessions.c if column.name != "state"))
HEADERS = {
    "examinees": [
        "examinee",
        "theta",
        "se",
        "length",
        "complete",
        "reason",
        "broken_rules",
        "missed_rules",
        "solver_timeouts",
    ],
    "steps": ["examinee", "position", "item", "score", "theta", "se"],
    "items": ["item", "exposure", "count"],
    "field_items": ["item", "count"],
    "rules": ["rule", "subject", "lower", "upper"],
}
"""The tables, each with the columns that it has when there are no sessions."""
_OLDEST_FIRST = (sessions.c.started, sessions.c.id)
_BATCH = 1000
"""How many sessions have their answers in memory at once."""
_TOLERANCE = 1e-6

_Test = tuple[list[str], list[int]]
"""A session's scored items, and their scores from 0."""


def frame(connection: Connection, query: Select[Any]) -> pd.DataFrame:
    result = connection.execute(query)  # pandas takes tuples several times faster than rows.
    return pd.DataFrame(list(map(tuple, result.all())), columns=list(result.keys()))


def moments(seconds: Iterable[float]) -> list[str]:
    instants = (np.fromiter(seconds, float) * 1000).astype("datetime64[ms]")
    return list(np.datetime_as_string(instants, timezone="UTC").tolist())


def score_table(
    version: Version, rows: pd.DataFrame, estimates: Sequence[Estimate] | None = None
) -> pd.DataFrame:
    """The simulator's table of examinees for rows of `sessions`, by default as they were scored."""
    design = version.model.design
    for number in rows["format"].unique():
        check_format(number)
    stored = list(map(json.loads, rows["estimate"]))
    estimates = estimates or list(map(records.estimate_of, stored))
    lengths = [score["length"] for score in stored]
    people = People(rows["examinee"].tolist())
    table = tables.examinee_table(design.pool, people, estimates, lengths, design.weights)
    categories = [score["category"] for score in stored] if design.settings.stop.cuts else None
    return table.assign(
        **tables.outcome_columns(rows["complete"], categories),
        reason=rows["reason"].fillna(OPEN).tolist(),
        missed_rules=["; ".join(score.get("missed_rules", ())) for score in stored],
        solver_timeouts=rows["timeouts"].tolist(),
        session=rows["id"].tolist(),
        site=rows["site"].tolist(),
        started=moments(rows["started"]),
        updated=moments(rows["updated"]),
    )


def item_table(version: Version, counts: Floats, examinees: Floats | float) -> pd.DataFrame:
    design = version.model.design
    cap = design.settings.exposure.cap or np.nan
    return tables.exposure_table(design, counts, examinees).assign(cap=cap)


def whole_item_table(version: Version, ledger: Ledger) -> pd.DataFrame:
    """Of all sessions of every version that holds each item, which is what the cap is about."""
    return item_table(version, ledger.given, ledger.examinees + ledger.other_examinees)


def field_table(version: Version, counts: Floats) -> pd.DataFrame:
    ids, first = version.model.design.columns.ids, len(version.model.blueprint.columns)
    return pd.DataFrame({"item": ids[first:], "count": counts[first:].astype(int)})


def joined(parts: Sequence[pd.DataFrame], name: str) -> pd.DataFrame:
    """The table of this name, from each version's part of it."""
    return pd.concat(parts or [pd.DataFrame(columns=HEADERS[name])], ignore_index=True)


def _unexcused(examinees: pd.DataFrame) -> int:
    """How many tests break a rule that no withdrawal made them miss."""
    pairs = zip(examinees["broken_rules"], examinees["missed_rules"], strict=True)
    return sum(not {*broken.split("; ")} <= {"", *missed.split("; ")} for broken, missed in pairs)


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
        return list(self.connection.scalars(query).partitions(_BATCH))

    @cached_property
    def _checked(self) -> list[tuple[pd.DataFrame, Audit]]:
        return list(map(self._check, self.batches))

    def _check(self, ids: Sequence[str]) -> tuple[pd.DataFrame, Audit]:
        """Some sessions' rows of `examinees`, and the audit of those that are complete."""
        query = SESSIONS.where(sessions.c.id.in_(ids)).order_by(*_OLDEST_FIRST)
        rows, (tests, seconds) = frame(self.connection, query), self._answers(ids)
        table = self._rescored(rows, tests) if self.replayed else score_table(self.version, rows)
        whole = np.flatnonzero(table["complete"])
        audit = self.version.model.audit(tests[at][0] for at in whole)
        broken = np.full(len(table), "", dtype=object)
        broken[whole] = list(map("; ".join, audit.broken))
        table.insert(list(table).index("reason") + 1, "broken_rules", broken)
        return table.assign(seconds=[seconds.get(session, np.nan) for session in ids]), audit

    def _answers(self, ids: Sequence[str]) -> tuple[list[_Test], dict[str, float]]:
        """Each session's test, and the total seconds of those that have any."""
        tests: dict[str, _Test] = {session: ([], []) for session in ids}
        times = defaultdict(list)
        lowest = self.version.model.settings.scoring.lowest_score
        column = answers.c
        query = select(column.session_id, column.item, column.score, column.scored, column.seconds)
        query = query.where(column.session_id.in_(ids)).order_by(*answers.primary_key)
        for session, item, score, scored, seconds in self.connection.execute(query).all():
            if scored:
                tests[session][0].append(item)
                tests[session][1].append(score - lowest)
            if seconds is not None:
                times[session].append(seconds)
        return list(tests.values()), {session: math.fsum(each) for session, each in times.items()}

    def _rescored(self, rows: pd.DataFrame, tests: Sequence[_Test]) -> pd.DataFrame:
        model, stored = self.version.model, score_table(self.version, rows)
        priors = (model.prior_for(json.loads(text)) for text in rows["covariates"].fillna("null"))
        estimates = [
            model.design.scorer.score(model.pool.positions(items).tolist(), scores, prior)
            for (items, scores), prior in zip(tests, priors, strict=True)
        ]
        table = score_table(self.version, rows, estimates)
        names = [f"{name}{scale}" for scale in tables.scales(table) for name in ("theta", "se")]
        same = np.isclose(table[names], stored[names], 0, _TOLERANCE, equal_nan=True)
        matches = (table["length"] == [len(items) for items, _ in tests]) & np.all(same, axis=1)
        return table.join(stored[names].add_prefix("stored_")).assign(matches=matches)

    @property
    def examinees(self) -> pd.DataFrame:
        return pd.concat([table for table, _ in self._checked])

    @property
    def rules(self) -> pd.DataFrame:
        broken = tuple(names for _, audit in self._checked for names in audit.broken)
        spread = joined_spread([audit.spread for _, audit in self._checked])
        return Audit(self.version.model.blueprint, broken, spread).table()

    def steps(self, ids: Sequence[str]) -> pd.DataFrame:
        query = select(answers, sessions.c.examinee, sessions.c.complete).join(sessions)
        query = query.where(sessions.c.id.in_(ids))
        rows = frame(self.connection, query.order_by(*_OLDEST_FIRST, answers.c.position))
        design, data = self.version.model.design, json.loads(f"[{','.join(rows['estimate'])}]")
        size = len(design.pool.dimensions)
        thetas = np.array([each["theta"] for each in data]).reshape(-1, size)
        covariances = np.array([each["covariance"] for each in data]).reshape(-1, size, size)
        return rows[["examinee", "position", "item", "score"]].assign(
            **tables.ability_columns(design.pool, thetas, covariances, design.weights),
            seconds=rows["seconds"],
            scored=rows["scored"],
            complete=rows["complete"],
            session=rows["session_id"],
            answered=moments(rows["answered"]),
            **self.version.columns,
        )

    @cached_property
    def answered(self) -> Counter[str]:
        query = select(answers.c.item, func.count()).join(sessions).where(self.wanted)
        return Counter(dict(self.connection.execute(query.group_by(answers.c.item)).all()))

    @cached_property
    def _counts(self) -> Floats:
        """An item counts once it is shown, answered or not, in a session that has an answer."""
        pending = self.connection.scalars(select(sessions.c.item).where(self.wanted, SAT))
        shown = self.answered + Counter(pending)
        counts = np.zeros(len(self.version.model.design.columns))
        for item, at in self.version.positions.items():
            counts[at] = shown[item]
        return counts

    @property
    def items(self) -> pd.DataFrame:
        version, connection = self.version, self.connection
        examinees = connection.scalars(select(func.count()).where(self.wanted, SAT)).one()
        counts = ledgers.read(connection, version)
        whole = whole_item_table(version, counts.ledger)
        table = item_table(version, self._counts, examinees).assign(
            over_cap=whole["over_cap"], total_count=whole["count"], total_exposure=whole["exposure"]
        )
        if self.replayed:
            ours = sessions.c.version_id == version.id
            every = replace(self, wanted=ours)
            recounted = np.vstack([every._counts, ledgers.reservations(connection, version)])
            matches = (counts.own == recounted).all(axis=0)[: len(table)]
            sat = connection.scalar(select(func.count()).where(ours, SAT))
            table["matches"] = matches & (counts.ledger.examinees == sat)
        return table

    @property
    def field_items(self) -> pd.DataFrame:
        return field_table(self.version, self._counts)


@dataclass(frozen=True, eq=False)
class Results:
    """A test's sessions. Every table says which `pool` and `version` each row is from."""

    name: str
    cohorts: list[_Cohort]
    replayed: bool

    kind = "operations"
    report = "shadowcat.service.report"
    private = True

    def _joined(self, name: str) -> pd.DataFrame:
        parts = [getattr(each, name).assign(**each.version.columns) for each in self.cohorts]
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
            "answers": sum(cohort.answered.total() for cohort in self.cohorts),
            "finished": len(self.finished),
            "mean_length": float(self.finished["length"].astype(float).mean()),
            **tables.precision(self.finished),
            "tests_breaking_rules": _unexcused(self.finished),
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
        faults = ("tests_breaking_rules", "scores_that_differ", "counts_that_differ")
        return not any(map(self.summary.get, faults))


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
            file, table = tempfile.TemporaryFile(), getattr(results, name)  # noqa: SIM115
            for at, piece in enumerate([table] if isinstance(table, pd.DataFrame) else table):
                file.write(to_csv(piece, header=not at).encode())
            file.seek(0)
    except OSError as error:
        raise Unavailable(
            f"the table could not be written to the server's temporary folder ({error.strerror})",
            "free some space there, or select a shorter period",
        ) from None
    return file
