"""Whose key a request carries, and what happens to those that carry a wrong one."""

import asyncio
import base64
import binascii
import math
import time
from collections import deque

from starlette.types import Scope

from shadowcat.service.messages import Key
from shadowcat.service.metrics import Metrics
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store import keys
from shadowcat.service.store.database import Database, log
from shadowcat.service.store.schema import digest

PAGE = "/operations"
DELIVERY_PATHS = ("/v1/sessions/", "/v1/tests/", "/openapi.json")
"""All that a delivery key may reach."""
_TRUSTED = 1.0
"""Seconds for which a key is trusted before the database is asked again."""
_DELAY = 0.025
"""Seconds that a wrong key waits, times the number of them in the last `_REMEMBERED` seconds."""
_MOST_DELAYS = 10
_REMEMBERED = 60.0
_LOGGED_EVERY = 10.0


class Authentication:
    """Valid keys are read in one query at a time, however many wrong keys come."""

    def __init__(self, database: Database, metrics: Metrics) -> None:
        self._database = database
        self._metrics = metrics
        self._keys: dict[str, Key] = {}
        self._read_at = self._forgotten_at = self._logged_at = -math.inf
        self._reading: asyncio.Future[None] | None = None
        self._wrong_at: deque[float] = deque(maxlen=_MOST_DELAYS)
        self._wrong_keys = 0

    async def key(self, scope: Scope) -> Key:
        """That of the request. Refuses a key that does not reach the request's path."""
        key = _presented(scope)
        known = await self.holder(key and digest(key), scope)
        if known is None:
            raise Refusal(
                Code.UNAUTHORIZED,
                "the key is missing, unknown or revoked",
                "send the header Authorization: Bearer KEY",
            )
        if known.role != "operator" and not scope["path"].startswith(DELIVERY_PATHS):
            raise Refusal(
                Code.FORBIDDEN,
                "a delivery key reaches only /v1/tests/ and /v1/sessions/",
                "check the path, or use an operator key",
            )
        return known

    async def holder(self, key_digest: str, scope: Scope) -> Key | None:
        """The valid key with this digest, which is blank if the request carries none."""
        known = await self._look_up(key_digest) if key_digest else None
        if key_digest and known is None:
            await self._delay_wrong_key((scope.get("client") or ["an unknown host"])[0])
        return known

    def forget(self) -> None:
        """Read the keys again before the next is trusted."""
        self._forgotten_at = time.perf_counter()

    async def _look_up(self, key_digest: str) -> Key | None:
        """A key is refused only by a query that began after it came, so a new one works at once."""
        came = time.perf_counter()
        while True:
            oldest = came - _TRUSTED if key_digest in self._keys else came
            if self._read_at >= max(oldest, self._forgotten_at):
                return self._keys.get(key_digest)
            if self._reading is None or self._reading.done():
                self._reading = asyncio.ensure_future(self._read())
            await asyncio.shield(self._reading)

    async def _read(self) -> None:
        began = time.perf_counter()
        self._keys = await asyncio.to_thread(keys.valid, self._database)
        self._read_at = began

    async def _delay_wrong_key(self, host: str) -> None:
        now = time.perf_counter()
        self._metrics.wrong_keys.inc()
        self._wrong_at.append(now)
        self._wrong_keys = count = self._wrong_keys + 1
        # A flood must not fill the disk, so a burst is logged only each time the count doubles.
        if now - self._logged_at >= _LOGGED_EVERY or count.bit_count() == 1:
            log.warning("A wrong key came from %s (%d since the server began).", host, count)
            self._logged_at = now
        await asyncio.sleep(_DELAY * sum(now - moment < _REMEMBERED for moment in self._wrong_at))


def header(scope: Scope, name: bytes) -> str:
    return next((value for key, value in scope["headers"] if key == name), b"").decode("latin-1")


def _presented(scope: Scope) -> str:
    """The key. Any site can make a browser resend a Basic password, so that opens only the page."""
    scheme, _, value = header(scope, b"authorization").partition(" ")
    if scheme.lower() == "basic" and scope["path"] == PAGE:
        try:
            return base64.b64decode(value.encode()).decode("latin-1").partition(":")[2]
        except binascii.Error:
            return ""
    return value.strip() if scheme.lower() == "bearer" else ""
