"""Starts, steps and ends stored sessions, each exactly once."""

import asyncio
import json
import math
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from sqlalchemy import select

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.session import Session
from shadowcat.irt.marks import Score, spelt
from shadowcat.service import calendar
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.executor import Executor
from shadowcat.service.messages import Answer, Key, Role, Start
from shadowcat.service.metrics import Metrics
from shadowcat.service.mismatches import answer_refusal, require_same_test
from shadowcat.service.refusals import Code, Refusal, Unavailable
from shadowcat.service.store import answer_rows, session_rows, withdrawals
from shadowcat.service.store.changes import Actor, LogEntry
from shadowcat.service.store.database import Database, log
from shadowcat.service.store.group_commit import GroupCommit, LoadedSession, SessionUpdate
from shadowcat.service.store.schema import FORMAT, canonical, digest, sessions
from shadowcat.service.store.session_rows import SessionRow

_ATTEMPTS = 50
_EXPIRED_TOGETHER = 16

Attempt = SessionRow | Future[SessionUpdate | None]
"""The row as it stands, if there is nothing to write; else an update on its way to the database."""


class News(NamedTuple):
    """What a session is to hear next: one changed score, or else any new answers."""

    answers: list[tuple[str, Score, float | None]]
    is_correction: bool
    platform_results: str
    """That column of its row, once it has heard them."""


class Report(Protocol):
    """A platform's account of all the answers so far, some of which a session may have."""

    has_more: bool
    """Whether further news may follow the last that it gave."""

    def follows(self, row: SessionRow, session: Session) -> bool:
        """Whether it goes on from the session as that stands, which so need not be read again."""

    def news(self, row: SessionRow, session: Session) -> News: ...


def _size(loaded: LoadedSession) -> int:
    """About the bytes that a session takes: its steps, arrays as long as the pool, any solver."""
    solvers = loaded.has_solver * (1 + loaded.version.design.blueprint.has_passages)
    return 100_000 + 200 * len(loaded.version.column_names) + 800_000 * solvers


class SessionManager:
    """Sessions are kept in memory only to save rebuilding them: the database decides every step."""

    def __init__(
        self, database: Database, catalogue: Catalogue, metrics: Metrics, cache_bytes: int
    ) -> None:
        self._database = database
        self._catalogue = catalogue
        self._metrics = metrics
        self._executor = Executor()
        self._commits = GroupCommit(database, self._executor.backlog)
        self._retrying = asyncio.Lock()
        self._cache: OrderedDict[str, LoadedSession] = OrderedDict()
        self._room = self._cache_bytes = cache_bytes

    def close(self) -> None:
        self._executor.close()
        self._commits.close()

    async def start(
        self,
        test: str,
        start: Start,
        idempotency_key: str | None,
        role: Role,
        version_id: int | None = None,
    ) -> SessionRow:
        """On the version that the test or its calendar gives now, unless one is named."""
        key = None if idempotency_key is None else digest(f"{test}/{idempotency_key}")
        return await self._retried(self._start, test, start, key, role, version_id)

    async def answer(self, session_id: str, *answers: Answer) -> SessionRow:
        # The session leaves the cache, so that a racing request works on a copy of its own.
        return await self._retried(self._answer, session_id, answers, self._take(session_id))

    async def correct(self, session_id: str, item: str, score: Score, by: Actor) -> SessionRow:
        self._take(session_id)
        return await self._retried(self._correct, session_id, item, score, by)

    async def catch_up(self, session_id: str, test: str, report: Report, key: Key) -> SessionRow:
        """Store the news for a session of this test: each correction, and then the answers."""
        while True:
            cached = self._take(session_id)
            row = await self._retried(self._catch_up, session_id, test, report, key, cached)
            if not report.has_more:
                return row

    async def end(
        self,
        session_id: str,
        reason: str,
        by: Actor | None,
        idle_since: float = math.inf,
        test: str | None = None,
    ) -> SessionRow:
        """End a session, of any test or of this one, unless it is over or has moved since then.

        It is `by` nobody, and is not logged, where it is part of delivery, as expiry is.
        """
        self._take(session_id)
        return await self._retried(self._end, session_id, reason, by, idle_since, test)

    async def look_up(self, session_id: str) -> SessionRow:
        return await self._retried(lambda: self._restart_if_withdrawn(self._load(session_id)))

    async def expire(self, idle_since: float) -> None:
        """End the sessions that have not moved since then."""
        idle = await self._executor.run(self._idle, idle_since)
        for at in range(0, len(idle), _EXPIRED_TOGETHER):
            group = idle[at : at + _EXPIRED_TOGETHER]
            ends = [self.end(each, session_rows.EXPIRED, None, idle_since) for each in group]
            for outcome in await asyncio.gather(*ends, return_exceptions=True):
                if isinstance(outcome, Unavailable):
                    raise outcome
                if isinstance(outcome, Exception):
                    log.error("A session could not be expired.", exc_info=outcome)

    async def _retried(self, attempt: Callable[..., Any], *arguments: Any) -> SessionRow:
        for tried in range(_ATTEMPTS):
            # Two failing steps can each keep planning on what the other would free, and so keep
            # failing. So those that have failed twice go one at a time.
            async with self._retrying if tried > 1 else nullcontext():
                outcome = await self._executor.run(attempt, *arguments)
            if isinstance(outcome, SessionRow):
                return outcome
            if isinstance(outcome, SessionUpdate):
                self._metrics.count(outcome)
                self._keep(outcome.loaded)
                return outcome.row
            self._metrics.retries.inc()
        raise Unavailable("other requests kept overtaking this one")

    def _take(self, session_id: str) -> list[LoadedSession]:
        """The cached session, if any. The first attempt empties the list, so a retry reloads it."""
        cached = self._cache.pop(session_id, None)
        self._room += _size(cached) if cached else 0
        return [cached] if cached else []

    def _keep(self, loaded: LoadedSession) -> None:
        self._take(loaded.row.id)
        if loaded.row.reason is None:
            self._cache[loaded.row.id] = loaded
            self._room -= _size(loaded)
        while self._room < 0:
            self._take(next(iter(self._cache)))

    # What follows runs in the executor's threads.

    def _load(self, session_id: str, test: str | None = None) -> SessionRow:
        with self._database.reading() as connection:
            return session_rows.load(connection, session_id, test)

    def _idle(self, since: float) -> list[str]:
        query = select(sessions.c.id).where(sessions.c.reason.is_(None), sessions.c.updated < since)
        with self._database.reading() as connection:
            return list(connection.scalars(query.where(sessions.c.format <= FORMAT)))

    def _start(
        self, test: str, start: Start, key: str | None, role: Role, version_id: int | None
    ) -> Attempt:
        now = time.time()
        request_digest = digest(canonical(start.model_dump(exclude_none=True)))
        if earlier := self._earlier(test, start, key, request_digest):
            return self._restart_if_withdrawn(earlier)
        with self._database.reading() as connection:
            version_id = version_id or calendar.version_for(connection, test, start.site, now, role)
            seen = session_rows.seen_before(connection, start.examinee, test, version_id)
        version = self._catalogue.version(version_id)
        before = self._commits.ledger(version, test)
        session = version.start(before.copy(), start, seen)
        row = SessionRow(
            id=secrets.token_hex(16),
            test=test,
            version_id=version_id,
            examinee=start.examinee,
            site=start.site,
            covariates=None if start.covariates is None else json.dumps(start.covariates),
            idempotency_key=key,
            request_digest=request_digest,
            started=now,
        )
        return self._submit(LoadedSession(row, version, session), before)

    def _earlier(self, test: str, start: Start, key: str | None, request: str) -> SessionRow | None:
        """The session that the key has given before, or else the examinee's open one."""
        examinee = start.examinee
        with self._database.reading() as connection:
            if key and (earlier := session_rows.started_with(connection, key, request)):
                return earlier
            session_id = session_rows.open_sessions(connection, [examinee]).get((test, examinee))
            row = session_rows.load(connection, session_id) if session_id else None
        if row:
            require_same_test(row, start)
        if row and key:
            with self._database.writing() as connection:
                return session_rows.rejoin(connection, row, key, request)
        return row

    def _restart_if_withdrawn(self, row: SessionRow) -> Attempt:
        """A session that was opened in advance begins afresh if a first item is withdrawn."""
        if not row.is_waiting:
            return row
        version = self._catalogue.version(row.version_id)
        if version.design.counts_from_start:  # its examinee may be far into the test
            return row
        with self._database.reading() as connection:
            withdrawn = version.withdrawn_columns(withdrawals.in_force(connection), row.test)
        if withdrawn.isdisjoint(version.column_of[item] for item in row.items):
            return row
        session = self._resume(row).session
        before = replace(self._commits.ledger(version, row.test), withdrawn=withdrawn)
        session.move_to(before.copy())
        return self._submit(LoadedSession(row, version, session.restarted()), before)

    def _answer(
        self, session_id: str, answers: Sequence[Answer], cached: list[LoadedSession]
    ) -> Attempt:
        loaded = cached.pop() if cached else None
        if loaded is None or not {answer.item for answer in answers}.issubset(loaded.row.items):
            row = self._load(session_id)
            if not (answers := self._without_repeats(row, answers)):
                return row
            loaded = self._resume(row)
        return self._add(loaded, [(each.item, each.score, each.seconds) for each in answers])

    def _catch_up(
        self, session_id: str, test: str, report: Report, key: Key, cached: list[LoadedSession]
    ) -> Attempt:
        loaded = cached.pop() if cached else None
        if not (loaded and loaded.row.test == test and report.follows(loaded.row, loaded.session)):
            loaded = self._resume(self._load(session_id, test))
        news = report.news(loaded.row, loaded.session)
        if not news.answers:
            return loaded.row
        loaded = loaded._replace(row=loaded.row._replace(platform_results=news.platform_results))
        if not news.is_correction:
            return self._add(loaded, news.answers)
        [(item, score, _)] = news.answers
        return self._change_score(loaded, item, score, Actor("request", key))

    def _add(self, loaded: LoadedSession, given: list[tuple[str, Score, float | None]]) -> Attempt:
        before = self._move_to_latest_counts(loaded)
        session = loaded.session
        stored = len(session.steps)
        if len(given) > 1:
            session.answer_all(given)
        else:
            session.answer(*given[0])
        return self._submit(loaded, before, answered=len(session.steps) - stored)

    def _without_repeats(self, row: SessionRow, answers: Sequence[Answer]) -> list[Answer]:
        """An answer to an item that is not pending is in order only if it is already stored."""
        pending = set(row.items)
        if others := [answer for answer in answers if answer.item not in pending]:
            with self._database.reading() as connection:
                scores = answer_rows.scores_given(connection, row.id)
            for answer in others:
                if answer.score not in (stored := scores.get(answer.item, [])):
                    raise answer_refusal(row, answer.item, stored)
        return [answer for answer in answers if answer.item in pending]

    def _correct(self, session_id: str, item: str, score: Score, by: Actor) -> Attempt:
        key = by.key
        assert key, "a correction names its key"
        loaded = self._resume(self._load(session_id))
        scores = {step.item: step.score for step in loaded.session.steps}
        if item not in scores:
            raise session_rows.no_such_answer(item)
        if scores[item] == score:
            return loaded.row
        if scores[item] != "pending" and key.role != "operator":
            cause = f"{item!r} already has the score {json.dumps(scores[item])}"
            raise Refusal(Code.FORBIDDEN, cause, "correct it with an operator key")
        return self._change_score(loaded, item, score, by)

    def _change_score(self, loaded: LoadedSession, item: str, score: Score, by: Actor) -> Attempt:
        assert by.key
        before = self._move_to_latest_counts(loaded)
        loaded.session.correct(item, score, by.key.name)
        old = loaded.session.corrections[-1].old
        what = f"Changed the score of {item} from {spelt(old)} to {spelt(score)}"
        entry = LogEntry(
            by, "correct_score", f"{what}, in {loaded.row.described}.", loaded.row.test
        )
        # What a platform sends are answers, and would drown the log.
        logged = entry if by.key.role == "operator" else None
        return self._submit(loaded, before, corrected_by=by.key.id, logged=logged)

    def _end(
        self, session_id: str, reason: str, by: Actor | None, idle_since: float, test: str | None
    ) -> Attempt:
        row = self._load(session_id, test)
        if row.reason or row.updated >= idle_since:
            return row
        loaded = self._resume(row)
        before = self._move_to_latest_counts(loaded)
        loaded.session.end(reason)
        logged = LogEntry(by, "end_session", f"Ended {row.described}.", row.test) if by else None
        return self._submit(loaded, before, logged=logged)

    def _resume(self, row: SessionRow) -> LoadedSession:
        version = self._catalogue.version(row.version_id)
        self._metrics.resumes.inc()
        return LoadedSession(row, version, version.resume(row.state))

    def _move_to_latest_counts(self, loaded: LoadedSession) -> Ledger:
        """Give a session a copy of the latest counts to change. Returns them as they were."""
        before = self._commits.ledger(loaded.version, loaded.row.test)
        loaded.session.move_to(before.copy())
        return before

    def _submit(
        self,
        loaded: LoadedSession,
        before: Ledger,
        answered: int = 0,
        corrected_by: int | None = None,
        logged: LogEntry | None = None,
    ) -> Attempt:
        # A solver that is kept saves a tenth of a step, so it is kept while there is room.
        loaded = loaded._replace(has_solver=self._room > self._cache_bytes / 10)
        if not loaded.has_solver:
            loaded.session.rest()
        return self._commits.submit(SessionUpdate(loaded, before, answered, corrected_by, logged))
