"""The parts of one running service."""

from __future__ import annotations

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from shadowcat.service.catalogue import Catalogue
from shadowcat.service.database import Database
from shadowcat.service.gate import Roles
from shadowcat.service.metrics import Metrics
from shadowcat.service.proctor import Proctor
from shadowcat.service.refusals import Unavailable

_SWEEP = 60.0
"""The most seconds between looks for abandoned sessions."""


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
        """Expire abandoned sessions until cancelled."""
        while True:
            await asyncio.sleep(min(_SWEEP, self._expiry / 2))
            with suppress(Unavailable):
                await self.proctor.expire(time.time() - self._expiry)

    def close(self) -> None:
        self.reporter.shutdown(cancel_futures=True)
        self.proctor.close()
