"""The stored sessions of a test as the simulator's tables, over all its versions."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import IO, Any

import pandas as pd
from sqlalchemy import ColumnElement, select, true

from shadowcat.files.output import to_csv
from shadowcat.report.saving import Result
from shadowcat.service.catalogue import Catalogue, require_test
from shadowcat.service.cohort import Cohort
from shadowcat.service.refusals import Unavailable
from shadowcat.service.store.schema import sessions
from shadowcat.simulation import tables

HEADERS = {
    "examinees": (
        "examinee,theta,se,length,complete,result,reason,broken_rules,missed_rules,solver_timeouts"
    ),
    "steps": "examinee,position,item,score,theta,se",
    "items": "item,exposure,count",
    "field_items": "item,count",
    "rules": "rule,subject,lower,upper",
    "corrections": "examinee,session,item,old,new,key_id,key_name,corrected",
}
"""The tables, each with the header that it has when there are no sessions."""


def joined(parts: Sequence[pd.DataFrame], name: str) -> pd.DataFrame:
    """The table of this name, from each version's part of it."""
    return pd.concat(parts or [pd.DataFrame(columns=HEADERS[name].split(","))], ignore_index=True)


def breaks_rule(examinees: pd.DataFrame) -> list[bool]:
    """Whether each test breaks a rule that no withdrawal made it miss."""
    pairs = zip(examinees["broken_rules"], examinees["missed_rules"], strict=True)
    return [not {*broken.split("; ")} <= {"", *missed.split("; ")} for broken, missed in pairs]


@dataclass(frozen=True, eq=False)
class Results(Result):
    """A test's sessions. Every table says which `pool` and `version` each row is from."""

    name: str
    cohorts: list[Cohort]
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

    @cached_property
    def corrections(self) -> pd.DataFrame:
        return self._joined("corrections")

    @property
    def tables(self) -> dict[str, pd.DataFrame | Iterable[pd.DataFrame]]:
        optional = ("field_items", "corrections")
        names = [name for name in HEADERS if name not in optional or len(getattr(self, name))]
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
            "tests_breaking_rules": sum(breaks_rule(self.finished)),
            "tests_missing_rules": int((self.finished["missed_rules"] != "").sum()),
            "tests_not_audited": len(examinees) - len(self.finished),
            "solver_timeouts": int(examinees["solver_timeouts"].sum()),
            "stop_reasons": dict(Counter(examinees["reason"])),
            "results": dict(Counter(examinees["result"])),
            "corrections": len(self.corrections),
        }
        if self.replayed:
            for name, table in [("scores", examinees), ("counts", self.items)]:
                summary[f"{name}_that_differ"] = int((~table["matches"]).sum()) if len(table) else 0
        return summary

    @property
    def sound(self) -> bool:
        failures = ("tests_breaking_rules", "scores_that_differ", "counts_that_differ")
        return not any(map(self.summary.get, failures))


def begun_in(since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    wanted: ColumnElement[bool] = true()
    if since:
        wanted &= sessions.c.started >= since.timestamp()
    if until:
        wanted &= sessions.c.started < until.timestamp()
    return wanted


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
    wanted = (sessions.c.test == test) & begun_in(since, until)
    with catalogue.database.snapshot() as connection:
        require_test(connection, test)
        ids = connection.scalars(select(sessions.c.version_id).where(wanted).distinct())
        cohorts = [
            Cohort(connection, version, wanted & (sessions.c.version_id == version.id), replayed)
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
