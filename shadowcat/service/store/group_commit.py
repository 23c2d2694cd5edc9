"""Group commit: many sessions' steps to a transaction, each checked optimistically.

A step is worked out with no lock held, from a copy of the counts. Under the database's write lock
it is then checked: no other request has moved the session or started one for its examinee, nothing
has been withdrawn meanwhile, and what it newly reserves still has room. A step that fails the check
is worked out again.
"""

import math
import operator
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, exc, select

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.session import Session
from shadowcat.service.refusals import Unavailable
from shadowcat.service.store import answer_rows, ledgers, session_rows, totals, withdrawals
from shadowcat.service.store.changes import LogEntry, record
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import FORMAT, answers, sessions
from shadowcat.service.store.session_rows import SessionRow
from shadowcat.service.versions import Version, Withdrawals

LARGEST_BATCH = 256
"""The most updates in one transaction."""
_LINGER = 0.0005
"""Seconds that a commit waits for each step in the executor's queue."""
_LONGEST_LINGER = 0.025
_FRESH = 2.0
"""Seconds for which the counts of the last commit are good enough to plan from."""
_CHANGING = SessionRow._fields[SessionRow._fields.index("updated") :]
# A row that a later release has rewritten must not be updated.
_UPDATABLE = select(sessions.c.id, sessions.c.revision).where(sessions.c.format <= FORMAT)
_REVISION = _UPDATABLE.where(sessions.c.id == bindparam("wanted"))
_REVISIONS = _UPDATABLE.where(sessions.c.id.in_(bindparam("wanted", expanding=True)))
_INSERT = sessions.insert()
_UPDATE = sessions.update().where(sessions.c.id == bindparam("wanted"))
_ANSWER = answers.insert()


class LoadedSession(NamedTuple):
    """A session in memory, with the row that it matches."""

    row: SessionRow
    version: Version
    session: Session
    has_solver: bool = False


class SessionUpdate:
    """A session's next revision, any new answers, and what it did to the counts."""

    def __init__(
        self,
        loaded: LoadedSession,
        before: Ledger,
        answered: int,
        corrected_by: int | None,
        logged: LogEntry | None,
    ) -> None:
        """The session has moved on from `loaded.row`, planning from the counts `before`.

        It has `answered` so many items, or had a score corrected by the key with that id. What an
        operator did is `logged` in the same transaction.
        """
        last, self.version, session, _ = loaded
        self.row = last.after(session, time.time())
        self.loaded = loaded._replace(row=self.row)
        steps = session.steps[len(session.steps) - answered :]
        self.answers = [answer_rows.answer_row(self.row, step) for step in steps]
        self.logged = logged
        self.correction = None
        if corrected_by is not None:
            change = session.corrections[-1]
            self.correction = answer_rows.correction_row(self.row, change, corrected_by)
        self.ends = self.row.reason is not None and last.reason is None
        self.new_timeouts = max(self.row.timeouts - last.timeouts, 0)
        self.tally = self.version.exposure.tally(before, session.ledger)
        self._before = before
        self._waiting = session.reservation.waiting
        self._taken = (self.tally.counts.sum(axis=0) > 0).nonzero()[0]

    def fits(self, ledger: Ledger, withdrawn: Withdrawals) -> bool:
        """Whether the plan still stands at these counts and withdrawals.

        It may take a full item if it knew that to be full, since it then had no other.
        """
        exposure = self.version.exposure
        if self.version.withdrawn_columns(withdrawn, self.row.test) - self._before.withdrawn:
            return False
        if not exposure.has_ceiling:
            return True
        if exposure.has_stages and self.tally.learned:
            passed = exposure.stages_passed(ledger, self.tally)
            if (passed & ~exposure.stages_passed(self._before, self.tally)).any():
                return False
        if not len(self._taken):
            return True
        levels = self._levels(ledger)
        return not any(levels) or all(map(operator.le, levels, self._levels(self._before)))

    def _levels(self, ledger: Ledger) -> list[int]:
        """How full the columns that this step newly takes are, at these counts."""
        if self.tally.examinees:
            ledger = replace(ledger, examinees=ledger.examinees + self.tally.examinees)
        return self.version.exposure.ceiling.levels(ledger, self._waiting, self._taken)


class GroupCommit:
    """One thread that commits, and this process's best knowledge of the counts."""

    def __init__(self, database: Database, backlog: Callable[[], int]) -> None:
        """`backlog` tells how many more steps are about to be worked out."""
        self._database = database
        self._backlog = backlog
        self._waiting: dict[SessionUpdate, Future[SessionUpdate | None]] = {}
        self._expected: dict[int, Ledger] = {}
        """By version, the last counts read plus those of the updates waiting."""
        self._read_at: dict[int, float] = {}
        self._withdrawn: Withdrawals = {}
        self._lock = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="commit", daemon=True)
        self._thread.start()

    def ledger(self, version: Version, test: str) -> Ledger:
        """A copy of the counts to plan from, for a session that started under the name `test`."""
        if time.monotonic() - self._read_at.get(version.id, -math.inf) > _FRESH:
            with self._database.reading() as connection:
                counts = {version.id: ledgers.read(connection, version).ledger}
                self._refresh(counts, withdrawals.in_force(connection))
        with self._lock:
            ledger = self._expected[version.id].copy()
        return replace(ledger, withdrawn=version.withdrawn_columns(self._withdrawn, test))

    def submit(self, update: SessionUpdate) -> Future[SessionUpdate | None]:
        """Gives the update once it is committed, or None if it must be worked out again."""
        committed: Future[SessionUpdate | None] = Future()
        with self._lock:
            if self._closing:
                raise Unavailable("the server is stopping")
            self._expected[update.version.id].add(update.tally)
            self._waiting[update] = committed
            self._lock.notify()
        return committed

    def close(self) -> None:
        """Commit what is waiting, and stop."""
        with self._lock:
            self._closing = True
            self._lock.notify()
        self._thread.join()

    def _refresh(self, counts: dict[int, Ledger], withdrawn: Withdrawals) -> None:
        with self._lock:
            for update in self._waiting:
                if update.version.id in counts:
                    counts[update.version.id].add(update.tally)
            self._expected |= counts
            self._read_at |= dict.fromkeys(counts, time.monotonic())
            self._withdrawn = withdrawn

    def _run(self) -> None:
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._waiting or self._closing)
            if not self._waiting:
                return
            # A commit costs as much as several steps. While those queue, gather a few more.
            if backlog := self._backlog():
                time.sleep(min(backlog * _LINGER, _LONGEST_LINGER))
            with self._lock:
                batch = list(islice(self._waiting, LARGEST_BATCH))
            self._commit(batch)

    def _commit(self, batch: list[SessionUpdate]) -> None:
        try:
            with self._database.writing() as connection:
                withdrawn = withdrawals.in_force(connection)
                counts, accepted = _write(connection, batch, withdrawn)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Unavailable):
                for update in batch:  # One bad update must not fail the rest.
                    self._commit([update])
                return
            self._fail(batch, error)
        else:
            with self._lock:
                futures = [self._waiting.pop(update) for update in batch]
                self._refresh(counts, withdrawn)
            for update, committed in zip(batch, futures, strict=True):
                committed.set_result(update if update in accepted else None)

    def _fail(self, batch: list[SessionUpdate], error: Exception) -> None:
        with self._lock:
            futures = [self._waiting.pop(update) for update in batch]
            self._read_at.clear()
        for update, committed in zip(batch, futures, strict=True):
            # Another start has taken the same Idempotency-Key.
            if isinstance(error, exc.IntegrityError) and update.row.is_new:
                committed.set_result(None)
            else:
                committed.set_exception(error)


def _write(
    connection: Connection, batch: Sequence[SessionUpdate], withdrawn: Withdrawals
) -> tuple[dict[int, Ledger], set[SessionUpdate]]:
    """Store the updates that pass the checks. Returns each version's new counts, and those."""
    revisions = _Revisions(connection, [update.row for update in batch])
    accepted: list[SessionUpdate] = []
    counted = {}
    # One version after another, since versions of a test count each other's items.
    for version in {update.version.id: update.version for update in batch}.values():
        counts = ledgers.read(connection, version)
        fitting = []
        for update in (each for each in batch if each.version.id == version.id):
            if revisions.is_next(update.row) and update.fits(counts.ledger, withdrawn):
                revisions.take(update.row)
                counts.ledger.add(update.tally)
                fitting.append(update)
        if fitting:
            learned = any(update.tally.learned for update in fitting)
            ledgers.write(connection, version, counts, learned)
        accepted += fitting
        counted[version.id] = counts.ledger
    _store(connection, accepted, withdrawn)
    return counted, set(accepted)


class _Revisions:
    """The stored revision of each session in a batch, and who already has a test open."""

    def __init__(self, connection: Connection, rows: Sequence[SessionRow]) -> None:
        ids = [row.id for row in rows]
        # SQLAlchemy writes a query with a list anew each time, which costs more than running it.
        query, wanted = (_REVISIONS, ids) if len(ids) > 1 else (_REVISION, ids[0])
        self._stored = dict(connection.execute(query, {"wanted": wanted}).all())
        starting = [row.examinee for row in rows if row.is_new]
        self._open = set(session_rows.open_sessions(connection, starting) if starting else ())

    def is_next(self, row: SessionRow) -> bool:
        if row.is_new:
            return (row.test, row.examinee) not in self._open
        return self._stored.get(row.id) == row.revision - 1

    def take(self, row: SessionRow) -> None:
        self._stored[row.id] = row.revision
        if row.is_new:
            self._open.add((row.test, row.examinee))


def _store(
    connection: Connection, updates: Sequence[SessionUpdate], withdrawn: Withdrawals
) -> None:
    rows = [update.row for update in updates]
    changed = [
        {name: getattr(row, name) for name in _CHANGING} | {"wanted": row.id}
        for row in rows
        if not row.is_new
    ]
    for statement, values in [
        (_INSERT, [row._asdict() for row in rows if row.is_new]),
        (_UPDATE, changed),
        (_ANSWER, [answer for update in updates for answer in update.answers]),
    ]:
        if values:
            connection.execute(statement, values)
    totals.count_ended(connection, [update.row for update in updates if update.ends])
    for update in updates:
        for answer in update.answers:
            if answer["item"] in withdrawn.get(update.row.test, ()):
                withdrawals.count_answer(connection, update.row.test, answer["item"])
        if update.logged:
            record(connection, update.logged)
        if update.correction:
            answer_rows.store_correction(connection, update.correction)
