"""Stored sessions as the simulator's tables, audited, and on request scored again."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Select, func, select

from shadowcat.adaptive.ledger import Ledger
from shadowcat.adaptive.session import TIME_OUT
from shadowcat.arrays import Floats
from shadowcat.blueprint.audit import Audit
from shadowcat.irt.estimate import Estimate
from shadowcat.service import ledgers, records
from shadowcat.service.catalogue import Catalogue, Version, require_test
from shadowcat.service.schema import answers, sessions
from shadowcat.simulation import tables
from shadowcat.simulation.people import People

OPEN = "open"
SESSIONS = select(*(column for column in sessions.c if column.name != "state"))
_TOLERANCE = 1e-6
_HEADERS = {
    "examinees": ["examinee", "theta", "se", "length", "reason", "broken_rules"],
    "steps": ["examinee", "position", "item", "score", "theta", "se"],
    "items": ["item", "exposure", "count"],
    "rules": ["rule", "subject", "lower", "upper"],
}


def frame(connection: Connection, query: Select[Any]) -> pd.DataFrame:
    result = connection.execute(query)
    return pd.DataFrame(result.all(), columns=list(result.keys()))


def moments(seconds: Iterable[float]) -> list[str]:
    instants = (np.fromiter(seconds, float) * 1000).astype("datetime64[ms]")
    return list(np.datetime_as_string(instants, timezone="UTC").tolist())


def score_table(
    version: Version, rows: pd.DataFrame, estimates: Sequence[Estimate] | None = None
) -> pd.DataFrame:
    """The simulator's table of examinees for rows of `sessions`, by default as they were scored."""
    design = version.model.design
    stored = list(map(json.loads, rows["estimate"]))
    estimates = estimates or list(map(records.estimate_of, stored))
    lengths = [score["length"] for score in stored]
    people = People(rows["examinee"].tolist())
    table = tables.examinee_table(design.pool, people, estimates, lengths, design.weights)
    if design.settings.stop.cuts:
        table["category"] = [score["category"] for score in stored]
    return table.assign(
        reason=rows["reason"].fillna(OPEN).tolist(),
        session=rows["id"].tolist(),
        site=rows["site"].tolist(),
        started=moments(rows["started"]),
        updated=moments(rows["updated"]),
    )


def item_table(version: Version, counts: Floats, examinees: int) -> pd.DataFrame:
    design = version.model.design
    cap = design.settings.exposure.max_rate if design.exposure.active else np.nan
    return tables.exposure_table(design, counts, examinees).assign(cap=cap)


def finished(reasons: pd.Series) -> pd.Series:
    """Which tests ran to their own end."""
    return reasons.notna() & ~reasons.isin([OPEN, TIME_OUT, records.EXPIRED, records.ENDED])


@dataclass(frozen=True, eq=False)
class _Cohort:
    """The sessions of one version, oldest first, and their answers in the same order."""

    version: Version
    sessions: pd.DataFrame
    answers: pd.DataFrame
    ledger: Ledger | None
    """The stored counts, if these are all the sessions that they count."""
    replayed: bool

    @cached_property
    def _tests(self) -> list[tuple[list[str], list[int]]]:
        """Each session's scored items, and their scores."""
        tests: dict[str, tuple[list[str], list[int]]] = {at: ([], []) for at in self.sessions["id"]}
        scored = self.answers[self.answers["scored"].astype(bool)]
        for session, item, score in scored[["session_id", "item", "score"]].to_numpy().tolist():
            tests[session][0].append(item)
            tests[session][1].append(score)
        return list(tests.values())

    @cached_property
    def _audit(self) -> Audit:
        whole = np.flatnonzero(finished(self.sessions["reason"]))
        return self.version.model.audit([self._tests[at][0] for at in whole])

    @property
    def examinees(self) -> pd.DataFrame:
        table = stored = score_table(self.version, self.sessions)
        if self.replayed:
            table = score_table(self.version, self.sessions, self._rescored())
            scores = [f"{name}{at}" for at in tables.scales(table) for name in ("theta", "se")]
            lengths = [len(items) for items, _ in self._tests]
            same = np.isclose(table[scores], stored[scores], 0, _TOLERANCE, equal_nan=True)
            table = table.join(stored[scores].add_prefix("stored_"))
            table["matches"] = (table["length"] == lengths) & np.all(same, axis=1)
        totals = self.answers["seconds"].astype(float).groupby(self.answers["session_id"])
        table["seconds"] = table["session"].map(totals.sum(min_count=1))
        broken = np.full(len(table), "", dtype=object)
        broken[finished(table["reason"])] = list(map("; ".join, self._audit.broken))
        table.insert(list(table).index("reason") + 1, "broken_rules", broken)
        return table

    def _rescored(self) -> list[Estimate]:
        model = self.version.model
        priors = (
            model.prior_for(json.loads(text)) for text in self.sessions["covariates"].fillna("null")
        )
        return [
            model.design.scorer.score(model.pool.positions(items).tolist(), scores, prior)
            for (items, scores), prior in zip(self._tests, priors, strict=True)
        ]

    @property
    def steps(self) -> pd.DataFrame:
        rows, design = self.answers, self.version.model.design
        size, data = len(design.pool.dimensions), json.loads(f"[{','.join(rows['estimate'])}]")
        thetas = np.array([each["theta"] for each in data]).reshape(-1, size)
        covariances = np.array([each["covariance"] for each in data]).reshape(-1, size, size)
        return rows[["examinee", "position", "item", "score"]].assign(
            **tables.ability_columns(design.pool, thetas, covariances, design.weights),
            seconds=rows["seconds"],
            scored=rows["scored"],
            session=rows["session_id"],
            answered=moments(rows["answered"]),
        )

    @property
    def items(self) -> pd.DataFrame:
        """An item counts once it is shown, answered or not."""
        shown = Counter(self.answers["item"]) + Counter(self.sessions["item"].dropna())
        counts = np.array([shown[item] for item in self.version.model.pool.ids], dtype=float)
        table = item_table(self.version, counts, len(self.sessions))
        if self.replayed:
            table["matches"] = self.ledger.given[: len(counts)] == counts if self.ledger else True
        return table

    @property
    def rules(self) -> pd.DataFrame:
        return self._audit.table()


@dataclass(frozen=True, eq=False)
class Results:
    """A test's sessions. Every table says which `pool` and `version` each row is from."""

    name: str
    cohorts: list[_Cohort]
    replayed: bool

    report = "operations"

    def _joined(self, name: str) -> pd.DataFrame:
        parts = [
            getattr(cohort, name).assign(pool=cohort.version.test, version=cohort.version.number)
            for cohort in self.cohorts
        ]
        return (
            pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_HEADERS[name])
        )

    @cached_property
    def examinees(self) -> pd.DataFrame:
        return self._joined("examinees")

    @cached_property
    def steps(self) -> pd.DataFrame:
        return self._joined("steps")

    @cached_property
    def items(self) -> pd.DataFrame:
        return self._joined("items")

    @cached_property
    def rules(self) -> pd.DataFrame:
        return self._joined("rules")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in _HEADERS}

    @property
    def finished(self) -> pd.DataFrame:
        return self.examinees[finished(self.examinees["reason"])]

    @cached_property
    def summary(self) -> dict[str, Any]:
        examinees = self.examinees
        summary = {
            "model": self.name,
            "examinees": len(examinees),
            "answers": len(self.steps),
            "finished": len(self.finished),
            "mean_length": float(self.finished["length"].astype(float).mean()),
            **tables.precision(self.finished),
            "tests_breaking_rules": int((examinees["broken_rules"] != "").sum()),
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


def read_results(
    catalogue: Catalogue, test: str, since: datetime | None = None, until: datetime | None = None,
    replayed: bool = False,
) -> Results:  # fmt: skip
    """The sessions that began under this name, from `since` and before `until`."""
    wanted = [sessions.c.test == test]
    wanted += [sessions.c.started >= since.timestamp()] if since else []
    wanted += [sessions.c.started < until.timestamp()] if until else []
    order, cohorts = (sessions.c.started, sessions.c.id), []
    steps = select(answers, sessions.c.examinee).join(sessions).order_by(*order, answers.c.position)
    with catalogue.database.snapshot() as connection:
        require_test(connection, test)
        every = frame(connection, SESSIONS.where(*wanted).order_by(*order))
        for version_id in sorted(set(every["version_id"].tolist())):
            version, rows = catalogue.version(version_id), every[every["version_id"] == version_id]
            given = frame(connection, steps.where(*wanted, sessions.c.version_id == version_id))
            ledger = ledgers.read(connection, version_id, version.model.design)
            counted = select(func.count()).where(sessions.c.version_id == version_id)
            whole = replayed and connection.scalar(counted) == len(rows)
            cohorts.append(_Cohort(version, rows, given, ledger if whole else None, replayed))
    return Results(test, cohorts, replayed)
