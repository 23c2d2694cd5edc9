"""Running one function over many arguments: in this process, in several, or on a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController

from shadowcat.errors import InputError, ShadowcatError, require_extra

Workers = int | str | None
"""A number of processes, the address of a Dask scheduler, or None for a process a core."""
Progress = Callable[[int, int], None]
"""Called with how much is done and how much there is."""
Task = tuple[Any, ...]
Run = Callable[[list[Task]], Iterator[Any]]
SCHEDULER_TIMEOUT = 10
"""Seconds to wait for a Dask scheduler."""
MOST_ATTEMPTS = 3
"""How often worker processes are started before their loss ends the run."""


def worker_count(workers: int | None) -> int:
    """The number asked for, or else the machine's cores."""
    if workers is None:
        import joblib

        return int(joblib.cpu_count())
    if not 1 <= workers <= 1024:
        raise InputError(f"there cannot be {workers} workers", "ask for 1 to 1024")
    return workers


@contextmanager
def parallel_map(function: Callable[..., Any], shared: Any, workers: int | str) -> Iterator[Run]:
    """Yields a function that maps a list of tasks to `function(shared, *task)`, in order.

    A worker unpacks `shared` once and keeps it, with whatever tables it has built up since.
    """
    if workers == 1:
        yield lambda tasks: (_single_threaded(function, shared, task) for task in tasks)
        return
    import cloudpickle

    call = partial(_call, function, cloudpickle.dumps(shared))
    if isinstance(workers, str):
        with _client(workers) as client:
            yield partial(_on_cluster, client, call)
        return
    yield partial(_in_processes, workers, call)


def _in_processes(workers: int, call: Callable[..., Any], tasks: list[Task]) -> Iterator[Any]:
    """If a process is killed, new ones take up the tasks that are left."""
    import joblib
    from joblib.externals.loky import BrokenProcessPool

    done = 0
    for _ in range(MOST_ATTEMPTS):
        run = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
        with suppress(BrokenProcessPool):
            for result in run(joblib.delayed(call)(task) for task in tasks[done:]):
                done += 1
                yield result
            return
    raise ShadowcatError(
        f"worker processes were lost {MOST_ATTEMPTS} times, most likely for want of memory",
        "run with fewer --workers, or with 1",
    )


def _client(address: str) -> Any:
    require_extra("cluster", "running on a cluster", "distributed")
    from distributed import Client

    try:
        return Client(address, timeout=SCHEDULER_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address!r} ({error})",
            "start one with dask scheduler, and give its address, such as tcp://127.0.0.1:8786",
        ) from None


def _on_cluster(client: Any, call: Callable[..., Any], tasks: list[Task]) -> Iterator[Any]:
    """The scheduler gives a lost worker's tasks to another, and they come out the same."""
    from distributed import KilledWorker

    try:
        for future in [client.submit(partial(call, task), pure=False) for task in tasks]:
            yield future.result()
    except (KilledWorker, OSError, CancelledError) as error:
        raise ShadowcatError(
            f"the cluster could not finish ({error})", "look at its log, and run again"
        ) from None


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()


def _single_threaded(function: Callable[..., Any], shared: Any, task: Task) -> Any:
    """The arrays are small, and more threads would only get in each other's way."""
    with _threads().limit(limits=1):
        return function(shared, *task)


def _call(function: Callable[..., Any], packed: bytes, task: Task) -> Any:
    return _single_threaded(function, _unpacked(packed), task)


@lru_cache(2)
def _unpacked(packed: bytes) -> Any:
    return pickle.loads(packed)
