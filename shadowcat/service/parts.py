"""The parts of one running service."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from shadowcat.service.authentication import Roles
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.database import Database, log
from shadowcat.service.metrics import Metrics
from shadowcat.service.proctor import Proctor
from shadowcat.service.refusals import Unavailable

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
    def __init__(self, database: Database, expiry_seconds: float, cache_bytes: int) -> None:
        self.database, self._expiry = database, expiry_seconds
        self.catalogue = Catalogue(database)
        self.metrics = Metrics(database)
        self.roles = Roles(database)
        self.proctor = Proctor(database, self.catalogue, self.metrics, cache_bytes)
        self.reporter = ThreadPoolExecutor(1, "report")
        """One report at a time: they are heavy, and matplotlib's settings are global."""

    async def sweep(self) -> None:
        """Compile new versions and expire abandoned sessions, until cancelled."""
        while True:
            with _logged():
                await asyncio.to_thread(self.catalogue.prepare)
            await asyncio.sleep(min(_SWEEP, self._expiry / 2))
            with _logged():
                await self.proctor.expire(time.time() - self._expiry)

    def close(self) -> None:
        self.reporter.shutdown(cancel_futures=True)
        self.proctor.close()
