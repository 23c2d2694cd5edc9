"""Starts, steps and ends stored sessions, each exactly once."""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any

from sqlalchemy import select

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.session import Session
from shadowcat.service import calendar, records, withdrawals
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.database import Database, log
from shadowcat.service.journal import Change, Journal, Live
from shadowcat.service.keys import digest
from shadowcat.service.lanes import Lanes
from shadowcat.service.messages import Answer, Role, Start
from shadowcat.service.metrics import Metrics
from shadowcat.service.records import Record
from shadowcat.service.refusals import Code, Refusal, Unavailable
from shadowcat.service.schema import FORMAT, sessions

_ATTEMPTS = 50
_EXPIRED_TOGETHER = 16

Outcome = Record | Future[Change | None]
"""The record as it stands, if there is nothing to write; else a change on its way."""


def _size(live: Live) -> int:
    """About the bytes that a session takes: its steps, arrays as long as the pool, any solver."""
    return 100_000 + 200 * len(live.version.model.design.columns) + 800_000 * live.has_solver


class Proctor:
    """Sessions are kept in memory only to save rebuilding them: the database decides every step."""

    def __init__(
        self, database: Database, catalogue: Catalogue, metrics: Metrics, cache_bytes: int
    ) -> None:
        self._database, self._catalogue, self._metrics = database, catalogue, metrics
        self._lanes = Lanes()
        self._journal = Journal(database, self._lanes.backlog)
        self._retrying = asyncio.Lock()
        self._cache: OrderedDict[str, Live] = OrderedDict()
        self._room = self._cache_bytes = cache_bytes

    def close(self) -> None:
        self._lanes.close()
        self._journal.close()

    async def start(
        self, test: str, start: Start, idempotency_key: str | None, role: Role
    ) -> Record:
        key = None if idempotency_key is None else digest(f"{test}/{idempotency_key}")
        return await self._settled(self._start, test, start, key, role)

    async def answer(self, session_id: str, answer: Answer) -> Record:
        # The session leaves the cache, so that a racing request works on a copy of its own.
        return await self._settled(self._answer, session_id, answer, self._take(session_id))

    async def end(self, session_id: str, reason: str, idle_since: float | None = None) -> Record:
        """End a session, unless it is over or has moved after `idle_since`."""
        self._take(session_id)
        return await self._settled(self._end, session_id, reason, idle_since)

    async def record(self, session_id: str) -> Record:
        return await self._settled(self._look_up, session_id)

    async def expire(self, idle_since: float) -> None:
        """End the sessions that have not moved since then."""
        idle = await self._lanes.run(self._idle, idle_since)
        for at in range(0, len(idle), _EXPIRED_TOGETHER):
            group = idle[at : at + _EXPIRED_TOGETHER]
            ends = [self.end(session_id, records.EXPIRED, idle_since) for session_id in group]
            for outcome in await asyncio.gather(*ends, return_exceptions=True):
                if isinstance(outcome, Unavailable):
                    raise outcome
                if isinstance(outcome, Exception):
                    log.error("A session could not be expired.", exc_info=outcome)

    async def _settled(self, attempt: Callable[..., Any], *arguments: Any) -> Record:
        for tried in range(_ATTEMPTS):
            # Two failing steps can each keep planning on what the other would free, and so keep
            # failing. So those that have failed twice go one at a time.
            async with self._retrying if tried > 1 else nullcontext():
                outcome: Record | Change | None = await self._lanes.run(attempt, *arguments)
            if isinstance(outcome, Record):
                return outcome
            if outcome:
                self._metrics.count(outcome.record, outcome.answer is not None, outcome.timeouts)
                self._keep(outcome.live)
                return outcome.record
            self._metrics.retries.inc()
        raise Unavailable("other requests kept overtaking this one")

    def _take(self, session_id: str) -> list[Live]:
        """The cached session, if any, in a list from which its one use pops it."""
        live = self._cache.pop(session_id, None)
        self._room += _size(live) if live else 0
        return [live] if live else []

    def _keep(self, live: Live) -> None:
        self._take(live.record.id)
        if live.record.reason is None:
            self._cache[live.record.id] = live
            self._room -= _size(live)
        while self._room < 0:
            self._take(next(iter(self._cache)))

    # What follows runs in the lanes' threads.

    def _load(self, session_id: str) -> Record:
        with self._database.reading() as connection:
            return records.load(connection, session_id)

    def _idle(self, since: float) -> list[str]:
        query = select(sessions.c.id).where(sessions.c.reason.is_(None), sessions.c.updated < since)
        query = query.where(sessions.c.format <= FORMAT)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def _start(self, test: str, start: Start, key: str | None, role: Role) -> Outcome:
        now = time.time()
        asked = digest(json.dumps(start.model_dump(exclude_none=True), sort_keys=True))
        if earlier := self._earlier(test, start.examinee, key, asked):
            return self._shown(earlier)
        with self._database.reading() as connection:
            version_id = calendar.version_for(connection, test, start.site, now, role)
            seen = records.seen_before(connection, start.examinee, test, version_id)
        version = self._catalogue.version(version_id)
        model = version.model
        prior = model.prior_for(start.covariates)
        exclude = sorted(seen.union(start.exclude or ()) & version.positions.keys())
        before = self._journal.ledger(version, test)
        session = Session(model.fitted_design(), before.copy(), None, prior, exclude)
        blank = Record(
            id=secrets.token_hex(16),
            test=test,
            version_id=version_id,
            examinee=start.examinee,
            site=start.site,
            covariates=None if start.covariates is None else json.dumps(start.covariates),
            idempotency_key=key,
            request_digest=asked,
            started=now,
        )
        return self._submit(Live(blank, version, session), before)

    def _earlier(self, test: str, examinee: str, key: str | None, asked: str) -> Record | None:
        """The session that the key has given before, or else the examinee's open one."""
        with self._database.reading() as connection:
            if key and (earlier := records.started_with(connection, key, asked)):
                return earlier
            session_id = records.open_sessions(connection, [examinee]).get((test, examinee))
            record = records.load(connection, session_id) if session_id else None
        if record and key:
            with self._database.writing() as connection:
                return records.rejoin(connection, record, key, asked)
        return record

    def _look_up(self, session_id: str) -> Outcome:
        return self._shown(self._load(session_id))

    def _shown(self, record: Record) -> Outcome:
        """A session that was opened in advance begins afresh if its first item is withdrawn."""
        if not record.is_waiting:
            return record
        version = self._catalogue.version(record.version_id)
        with self._database.reading() as connection:
            withdrawn = withdrawals.positions(
                withdrawals.in_force(connection), version, record.test
            )
        if version.positions[record.item or ""] not in withdrawn:
            return record
        live = self._resumed(record)
        before = self._counts_for(live)
        live.session.ledger.withdrawn = before.withdrawn = withdrawn
        return self._submit(live._replace(session=live.session.restarted()), before)

    def _answer(self, session_id: str, answer: Answer, cached: list[Live]) -> Outcome:
        live = cached.pop() if cached else None
        if live is None or live.record.item != answer.item:
            record = self._load(session_id)
            if record.reason or record.item != answer.item:
                return self._repeated(record, answer)
            live = self._resumed(record)
        before = self._counts_for(live)
        live.session.answer(answer.item, answer.score, answer.seconds)
        return self._submit(live, before, records.answer_row(session_id, live.session, time.time()))

    def _repeated(self, record: Record, answer: Answer) -> Record:
        """An answer to an item that is not pending is in order only if it is already stored."""
        with self._database.reading() as connection:
            score = records.score_given(connection, record.id, answer.item)
        if score == answer.score:
            return record
        if score is None and record.reason:
            raise Refusal(
                Code.SESSION_OVER, f"the session is over ({record.reason})", "send no more answers"
            )
        what = "is not the pending item" if score is None else f"already has the score {score}"
        raise Refusal(
            Code.STALE_ANSWER, f"{answer.item!r} {what}", "get the session, and go on from there"
        )

    def _end(self, session_id: str, reason: str, idle_since: float | None) -> Outcome:
        record = self._load(session_id)
        if record.reason or (idle_since is not None and record.updated >= idle_since):
            return record
        live = self._resumed(record)
        before = self._counts_for(live)
        live.session.end(reason)
        return self._submit(live, before)

    def _resumed(self, record: Record) -> Live:
        version = self._catalogue.version(record.version_id)
        design = version.model.design
        self._metrics.resumes.inc()
        session = Session.resume(design, design.exposure.new_ledger(), json.loads(record.state))
        return Live(record, version, session)

    def _counts_for(self, live: Live) -> Ledger:
        """Give a session a copy of the latest counts to change. Returns them as they were."""
        before = self._journal.ledger(live.version, live.record.test)
        live.session.move_to(before.copy())
        return before

    def _submit(self, live: Live, before: Ledger, answer: dict[str, Any] | None = None) -> Outcome:
        # A solver that is kept saves a tenth of a step, so it is kept while there is room.
        live = live._replace(has_solver=self._room > self._cache_bytes / 10)
        if not live.has_solver:
            live.session.rest()
        return self._journal.submit(Change(live, answer, before, time.time()))
