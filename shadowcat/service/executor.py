"""The threads that work out steps: one while steps are quick, and another for each that is slow.

Threads that all run Python compete for the interpreter's lock, which lowers their total rate. A
long solve releases that lock, though, and must not keep the queue waiting. A pool of fixed size
fails at one or the other: `benchmarks/executor.py` measures both.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

Value = TypeVar("Value")
MOST_THREADS = 64
_STALL = 0.01
"""Seconds for which the queue may stand still before a new thread takes it over."""


class Executor:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MOST_THREADS, "solve")
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._current = 0
        """The number of the worker that takes jobs. Earlier ones finish their job and stop."""
        self._taken = 0
        """How many jobs have left the queue."""
        self._checking = self._handing_over = False
        self._threads.submit(self._work, self._current)

    def backlog(self) -> int:
        return self._jobs.qsize()

    async def run(self, job: Callable[..., Value | Future[Value]], *arguments: Any) -> Value:
        """The job's result. If the job returns a future, that is awaited with no thread blocked."""
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[Value] = loop.create_future()

        def deliver(source: Future[Value]) -> None:
            loop.call_soon_threadsafe(_copy, source, reply)

        self._jobs.put(lambda: _outcome(job, arguments).add_done_callback(deliver))
        if not self._checking:
            self._check_for_stall(loop, None)
        return await reply

    def close(self) -> None:
        self._jobs.put(None)
        self._threads.shutdown()

    def _check_for_stall(self, loop: asyncio.AbstractEventLoop, taken: int | None) -> None:
        """Start a new worker if jobs wait, and none has been taken since the last check."""
        self._checking = taken is None or not self._jobs.empty()
        if self._checking:
            if taken == self._taken and not self._handing_over:
                self._handing_over = True
                self._threads.submit(self._take_over)
            loop.call_later(_STALL, self._check_for_stall, loop, self._taken)

    def _take_over(self) -> None:
        self._current = worker = self._current + 1
        self._handing_over = False
        self._work(worker)

    def _work(self, worker: int) -> None:
        while worker == self._current:
            if (job := self._jobs.get()) is None:
                self._jobs.put(None)  # so that any other worker stops too
                return
            self._taken += 1
            job()


def _outcome(job: Callable[..., Value | Future[Value]], arguments: Any) -> Future[Value]:
    outcome: Future[Value] = Future()
    try:
        result = job(*arguments)
        if isinstance(result, Future):
            return result
        outcome.set_result(result)
    except Exception as error:
        outcome.set_exception(error)
    return outcome


def _copy(source: Future[Value], reply: asyncio.Future[Value]) -> None:
    if reply.cancelled():
        return
    if error := source.exception():
        reply.set_exception(error)
    else:
        reply.set_result(source.result())
