"""Runs the checks of the items in a process of their own, which shares no lock with requests."""

import asyncio
import json
import os
import sys
import threading
from pathlib import Path
from subprocess import PIPE, Popen

import shadowcat
from shadowcat.service.store import item_checks
from shadowcat.service.store.database import Database, log

_LOWEST_PRIORITY = 19
_FIRST_WAIT = 600.0
"""The most seconds before the first check, so that frequent restarts do not put it off for ever."""


class Checker:
    """Checks every so many `seconds`, or never if that is 0."""

    def __init__(self, database: Database, seconds: float) -> None:
        self._database = database
        self._seconds = seconds
        self._process: Popen[bytes] | None = None
        self._closed = False
        self._starting = threading.Lock()

    async def run(self) -> None:
        """Until cancelled."""
        wait = min(self._seconds, _FIRST_WAIT)
        try:
            while wait:
                await asyncio.sleep(wait)
                try:
                    await asyncio.to_thread(self._check)
                except Exception as error:  # whatever it is, it must not end the checks for good
                    log.error("The check of the items failed, and will be tried again: %s", error)
                wait = self._seconds
        finally:
            self.close()

    def _check(self) -> None:
        home = str(Path(shadowcat.__file__).parents[1])
        paths = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-P", "-m", "shadowcat.service.monitoring"]
        # The address may hold a password, so it is kept off the command line.
        order = json.dumps([self._database.address, self._seconds]).encode()
        environment = os.environ | {"PYTHONPATH": paths}
        with self._starting:
            if self._closed:
                return
            process = self._process = Popen(command, stdin=PIPE, stdout=PIPE, env=environment)
            if hasattr(os, "setpriority"):  # from here, so that its imports give way too
                os.setpriority(os.PRIO_PROCESS, process.pid, _LOWEST_PRIORITY)
        printed, _ = process.communicate(order)
        if self._closed:
            return
        for line in printed.splitlines():
            item_checks.store(self._database, *json.loads(line))
        if process.returncode:
            log.error("The check of the items ended with status %s.", process.returncode)

    def close(self) -> None:
        with self._starting:
            self._closed = True
            if self._process:
                self._process.kill()
