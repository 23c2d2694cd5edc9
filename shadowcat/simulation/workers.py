"""Running one function over many arguments, in this process or in several."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from shadowcat.errors import InputError

Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Called with how much is done and how much there is."""


def worker_count(workers: int | None) -> int:
    """The number asked for, or else the machine's cores."""
    if workers is None:
        import joblib

        return int(joblib.cpu_count())
    if not 1 <= workers <= 1024:
        raise InputError(f"there cannot be {workers} workers", "ask for 1 to 1024")
    return workers


def spread(
    function: Callable[..., Result], shared: Any, tasks: Iterable[tuple[Any, ...]], workers: int
) -> Iterator[Result]:
    """`function(shared, *task)` for each task, in order.

    A worker unpacks `shared` once and keeps it, with whatever tables it has built up since.
    """
    if workers == 1:
        with threadpool_limits(1):
            yield from (function(shared, *task) for task in tasks)
        return
    import cloudpickle
    import joblib

    packed = cloudpickle.dumps(shared)
    run = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    yield from run(joblib.delayed(_call)(function, packed, task) for task in tasks)


def _call(function: Callable[..., Result], packed: bytes, task: tuple[Any, ...]) -> Result:
    with threadpool_limits(1):
        return function(_unpacked(packed), *task)


@lru_cache(2)
def _unpacked(packed: bytes) -> Any:
    return pickle.loads(packed)
