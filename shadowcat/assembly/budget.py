"""The clock and the record of a search that can be stopped at any time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from shadowcat.errors import InputError

DEFAULT_TIME_LIMIT = 60.0


class Stop(StrEnum):
    """Why a search ended."""

    PROVEN = "within the gap"
    STALLED = "no more progress"
    TIME = "time limit"
    INTERRUPTED = "interrupted"


class TracePoint(NamedTuple):
    """The best value at some time, and a bound that no solution passes."""

    seconds: float
    value: float
    bound: float


def checked_time_limit(seconds: float) -> float:
    if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        raise InputError(f"the time limit is {seconds!r}", "give a number of seconds above 0")
    return seconds


class Budget:
    """Times a search, tells the user how it goes, and says when it no longer gets anywhere.

    Progress is judged by effort, in nominal units that are about a millisecond, and not by the
    clock, so that a seed gives the same result on a slow machine as on a fast one.
    """

    def __init__(
        self, time_limit: float, progress: Callable[[TracePoint], None] | None = None
    ) -> None:
        self.time_limit, self._progress = checked_time_limit(time_limit), progress
        self._started = time.monotonic()
        self.trace: list[TracePoint] = []
        self.effort = self._effort_at_gain = 0.0
        self._value_at_gain = math.inf

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def left(self) -> float:
        return max(self.time_limit - self.seconds, 0.0)

    def note(self, value: float, bound: float, matters: float) -> None:
        """Record the state of the search. A change of `matters` or more counts as progress."""
        point = TracePoint(self.seconds, value, bound)
        if not self.trace or self.trace[-1][1:] != point[1:]:
            self.trace.append(point)
        if abs(value - self._value_at_gain) >= matters:
            self._value_at_gain, self._effort_at_gain = value, self.effort
        if self._progress:
            self._progress(point)

    def stalled(self, patience: float) -> bool:
        """Whether nothing that matters was gained in `patience`, nor in the run's last half."""
        return self.effort - self._effort_at_gain > max(patience, self._effort_at_gain)
