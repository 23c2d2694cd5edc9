"""Threads for solving: few while steps are quick, and more once one is slow."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")
_LANES = 2
_THREADS = 64
_PATIENCE = 0.02
"""Seconds after which a job gives up its lane to the next, and goes on beside it."""


class Lanes:
    """Many threads at once would only fight over the interpreter, and few could all be stuck."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "solve")
        self._lanes = asyncio.Semaphore(_LANES)

    async def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        async with self._lanes:
            future = asyncio.get_running_loop().run_in_executor(self._threads, job, *arguments)
            await asyncio.wait([future], timeout=_PATIENCE)
        return await future

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
