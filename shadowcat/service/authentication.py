"""Whose key a request carries, and what happens to those that carry a wrong one."""

from __future__ import annotations

import asyncio
import math
import time
from collections import deque

from shadowcat.service import keys
from shadowcat.service.database import Database, log
from shadowcat.service.messages import Role

_TRUSTED = 1.0
"""Seconds for which a key is trusted before the database is asked again."""
_DELAY, _MOST_DELAYS = 0.025, 10
"""Seconds that a wrong key waits for each one in the last `_REMEMBERED`, up to so many."""
_REMEMBERED = 60.0
_LOGGED_EVERY = 10.0


class Roles:
    """The roles of all valid keys, read in one query at a time however many wrong keys come."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._roles: dict[str, Role] = {}
        self._read_at = self._forgotten_at = -math.inf
        self._reading: asyncio.Future[None] | None = None

    async def of(self, key: str) -> Role | None:
        """Only a reading that began after a key came refuses it, so a new one works at once."""
        digest, came = keys.digest(key), time.perf_counter()
        while True:
            oldest = came - _TRUSTED if digest in self._roles else came
            if self._read_at >= max(oldest, self._forgotten_at):
                return self._roles.get(digest)
            if self._reading is None or self._reading.done():
                self._reading = asyncio.ensure_future(self._read())
            await asyncio.shield(self._reading)

    async def _read(self) -> None:
        began = time.perf_counter()
        self._roles = await asyncio.to_thread(keys.roles, self._database)
        self._read_at = began

    def forget(self) -> None:
        self._forgotten_at = time.perf_counter()


class WrongKeys:
    """Logs them and delays their replies. Valid keys never wait for this."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_MOST_DELAYS)
        self._logged_at, self._count = -math.inf, 0

    async def hold_back(self, host: str) -> None:
        now = time.perf_counter()
        self._recent.append(now)
        self._count += 1
        # A flood must not fill the disk, so a burst is logged only each time the count doubles.
        if now - self._logged_at >= _LOGGED_EVERY or self._count.bit_count() == 1:
            log.warning("A wrong key came from %s (%d since the server began).", host, self._count)
            self._logged_at = now
        await asyncio.sleep(_DELAY * sum(now - moment < _REMEMBERED for moment in self._recent))
