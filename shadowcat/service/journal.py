"""Commits sessions' steps, many to a transaction, each only if what it assumed still holds.

A step is worked out with no lock held, from a copy of the counts. Under the database's write lock
it is then checked against the truth: nobody else has moved the session or seated its examinee,
nothing has been withdrawn meanwhile, and what it newly reserves still has room. A step that fails
is worked out again.
"""

from __future__ import annotations

import math
import operator
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, exc, select

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.session import Session
from shadowcat.service import ledgers, records, withdrawals
from shadowcat.service.database import Database
from shadowcat.service.records import Record
from shadowcat.service.refusals import Unavailable
from shadowcat.service.schema import FORMAT, answers, sessions
from shadowcat.service.versions import Version

_LARGEST_BATCH = 256
_LINGER, _LONGEST_LINGER = 0.0005, 0.025
"""Seconds that a commit waits for each step in the queue, and for all of them."""
_FRESH = 2.0
"""Seconds for which the counts of the last commit are good enough to plan from."""
_MOVING = Record._fields[Record._fields.index("updated") :]
_REVISIONS = select(sessions.c.id, sessions.c.revision, sessions.c.format).where(
    sessions.c.id.in_(bindparam("ids", expanding=True))
)
_INSERT, _ANSWER = sessions.insert(), answers.insert()
_UPDATE = sessions.update().where(sessions.c.id == bindparam("wanted"))


class Live(NamedTuple):
    """A session in memory, with the record that it matches."""

    record: Record
    version: Version
    session: Session
    has_solver: bool = False


class Change:
    """A session's next revision, its new answer if any, and what it did to the counts."""

    def __init__(
        self, live: Live, answer: dict[str, Any] | None, before: Ledger, now: float
    ) -> None:
        """`live` has the record that the session had before it moved."""
        session = live.session
        self.record = live.record.after(session, now)
        self.live = live._replace(record=self.record)
        self.version, self.answer = live.version, answer
        self.timeouts = max(self.record.timeouts - live.record.timeouts, 0)
        self._exposure, self._before = session.design.exposure, before
        self.tally = self._exposure.tally(before, session.ledger)
        self._claims = (self.tally.counts.sum(axis=0) > 0).nonzero()[0]

    def _pressure(self, ledger: Ledger) -> list[int]:
        """What stands against the columns that this step has newly taken, at these counts."""
        if self.tally.examinees:
            ledger = replace(ledger, examinees=ledger.examinees + self.tally.examinees)
        return self._exposure.ceiling.levels(ledger, self.record.is_waiting, self._claims)

    def fits(self, ledger: Ledger, withdrawn: withdrawals.Withdrawals) -> bool:
        """A session that knew an item to be full, and took it, had no other."""
        now = withdrawals.positions(withdrawn, self.version, self.record.test)
        if now - self._before.withdrawn:
            return False
        exposure, tally = self._exposure, self.tally
        if not exposure.has_ceiling:
            return True
        if exposure.has_stages and tally.learned:
            passed = exposure.stages_passed(ledger, tally)
            if (passed & ~exposure.stages_passed(self._before, tally)).any():
                return False
        if not len(self._claims):
            return True
        pressure = self._pressure(ledger)
        return not any(pressure) or all(map(operator.le, pressure, self._pressure(self._before)))


class Journal:
    """One thread that commits, and this process's best knowledge of the counts."""

    def __init__(self, database: Database, backlog: Callable[[], int]) -> None:
        """`backlog` tells how many more steps are about to be worked out."""
        self._database, self._backlog = database, backlog
        self._waiting: dict[Change, Future[Change | None]] = {}
        self._expected: dict[int, Ledger] = {}
        """By version, the last counts read plus those of the changes waiting."""
        self._read_at: dict[int, float] = {}
        self._withdrawn: withdrawals.Withdrawals = {}
        self._turn = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="journal", daemon=True)
        self._thread.start()

    def ledger(self, version: Version, test: str) -> Ledger:
        """A copy of the counts to plan from, for a session that started under the name `test`."""
        if time.monotonic() - self._read_at.get(version.id, -math.inf) > _FRESH:
            with self._database.reading() as connection:
                counts = {version.id: ledgers.read(connection, version).ledger}
                self._learn(counts, withdrawals.in_force(connection))
        with self._turn:
            ledger = self._expected[version.id].copy()
        ledger.withdrawn = withdrawals.positions(self._withdrawn, version, test)
        return ledger

    def submit(self, change: Change) -> Future[Change | None]:
        """Gives the change once it is committed, or None if it must be worked out again."""
        settled: Future[Change | None] = Future()
        with self._turn:
            if self._closing:
                raise Unavailable("the server is stopping")
            self._expected[change.version.id].add(change.tally)
            self._waiting[change] = settled
            self._turn.notify()
        return settled

    def close(self) -> None:
        """Commit what is waiting, and stop."""
        with self._turn:
            self._closing = True
            self._turn.notify()
        self._thread.join()

    def _learn(self, counts: dict[int, Ledger], withdrawn: withdrawals.Withdrawals) -> None:
        with self._turn:
            for change in self._waiting:
                if change.version.id in counts:
                    counts[change.version.id].add(change.tally)
            self._expected |= counts
            self._read_at |= dict.fromkeys(counts, time.monotonic())
            self._withdrawn = withdrawn

    def _run(self) -> None:
        while True:
            with self._turn:
                self._turn.wait_for(lambda: self._waiting or self._closing)
            if not self._waiting:
                return
            # A commit costs as much as several steps. While those queue, gather a few more.
            time.sleep(min(self._backlog() * _LINGER, _LONGEST_LINGER))
            with self._turn:
                batch = list(islice(self._waiting, _LARGEST_BATCH))
            self._settle(batch)

    def _settle(self, batch: list[Change]) -> None:
        try:
            with self._database.writing() as connection:
                counts, withdrawn, accepted = _write(connection, batch)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Unavailable):
                for change in batch:  # One bad change must not fail the rest.
                    self._settle([change])
                return
            self._fail(batch, error)
        else:
            with self._turn:
                futures = [self._waiting.pop(change) for change in batch]
                self._learn(counts, withdrawn)
            for change, settled in zip(batch, futures, strict=True):
                settled.set_result(change if change in accepted else None)

    def _fail(self, batch: list[Change], error: Exception) -> None:
        with self._turn:
            futures = [self._waiting.pop(change) for change in batch]
            self._read_at.clear()
        for change, settled in zip(batch, futures, strict=True):
            # Another start has taken the same Idempotency-Key.
            if isinstance(error, exc.IntegrityError) and change.record.revision == 1:
                settled.set_result(None)
            else:
                settled.set_exception(error)


def _write(
    connection: Connection, batch: Sequence[Change]
) -> tuple[dict[int, Ledger], withdrawals.Withdrawals, set[Change]]:
    withdrawn, turns = withdrawals.in_force(connection), _Turns(connection, batch)
    by_version: dict[int, list[Change]] = {}
    for change in batch:
        by_version.setdefault(change.version.id, []).append(change)
    accepted: list[Change] = []
    counted = {}
    # One version after another, since versions of a test count each other's items.
    for version_id, changes in by_version.items():
        version, fitting = changes[0].version, []
        counts = ledgers.read(connection, version)
        for change in changes:
            if turns.is_due(change.record) and change.fits(counts.ledger, withdrawn):
                turns.take(change.record)
                counts.ledger.add(change.tally)
                fitting.append(change)
        if fitting:
            learned = any(change.tally.learned for change in fitting)
            ledgers.write(connection, version, counts, learned)
        accepted += fitting
        counted[version_id] = counts.ledger
    _store(connection, accepted)
    return counted, withdrawn, set(accepted)


class _Turns:
    """Which revision of each session comes next, and who has a test open."""

    def __init__(self, connection: Connection, batch: Sequence[Change]) -> None:
        found = connection.execute(_REVISIONS, {"ids": [change.record.id for change in batch]})
        self._revisions = {}
        for row in found.all():
            # A row that a later release has rewritten is never due.
            self._revisions[row.id] = row.revision if row.format <= FORMAT else -1
        starting = [change.record.examinee for change in batch if change.record.revision == 1]
        self._seated = set(records.open_sessions(connection, starting) if starting else ())

    def is_due(self, record: Record) -> bool:
        if record.revision == 1:
            return (record.test, record.examinee) not in self._seated
        return self._revisions.get(record.id) == record.revision - 1

    def take(self, record: Record) -> None:
        self._revisions[record.id] = record.revision
        if record.revision == 1:
            self._seated.add((record.test, record.examinee))


def _store(connection: Connection, changes: Sequence[Change]) -> None:
    rows = [change.record for change in changes]
    moved = [
        {name: getattr(record, name) for name in _MOVING} | {"wanted": record.id}
        for record in rows
        if record.revision > 1
    ]
    for statement, values in [
        (_INSERT, [record._asdict() for record in rows if record.revision == 1]),
        (_UPDATE, moved),
        (_ANSWER, [change.answer for change in changes if change.answer]),
    ]:
        if values:
            connection.execute(statement, values)
