"""One running service, and its periodic work."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from shadowcat.service.catalogue import Catalogue
from shadowcat.service.checker import Checker
from shadowcat.service.metrics import Metrics
from shadowcat.service.refusals import Unavailable
from shadowcat.service.sessions import SessionManager
from shadowcat.service.store.database import Database, log

Made = TypeVar("Made")
_SWEEP = 60.0
"""The most seconds between looks for abandoned sessions."""


@contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except Unavailable:
        pass  # The database has logged it.
    except Exception:
        log.exception("The sweep failed, and will be tried again.")


class Service:
    def __init__(
        self, database: Database, expiry_seconds: float, cache_bytes: int, check_seconds: float = 0
    ) -> None:
        self.database = database
        self._expiry = expiry_seconds
        self.catalogue = Catalogue(database)
        self.metrics = Metrics(database)
        self.sessions = SessionManager(database, self.catalogue, self.metrics, cache_bytes)
        self.checker = Checker(database, check_seconds)
        self._reporter = ThreadPoolExecutor(1, "report")

    async def report(self, make: Callable[..., Made], *arguments: Any) -> Made:
        """`make(catalogue, *arguments)`, one at a time, since it is heavy."""
        return await asyncio.wrap_future(self._reporter.submit(make, self.catalogue, *arguments))

    async def sweep(self) -> None:
        """Compile new versions and expire abandoned sessions, until cancelled."""
        while True:
            with _logged():
                await asyncio.to_thread(self.catalogue.prepare)
            await asyncio.sleep(min(_SWEEP, self._expiry / 2))
            with _logged():
                await self.sessions.expire(time.time() - self._expiry)

    def close(self) -> None:
        self.checker.close()
        self._reporter.shutdown(cancel_futures=True)
        self.sessions.close()
