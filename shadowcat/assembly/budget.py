"""The time and effort allowed to a search that can be stopped at any moment, and its trace."""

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

    @property
    def notes(self) -> list[str]:
        """What a report must say about it."""
        if self is Stop.INTERRUPTED:
            return ["The search was interrupted. This is the best that it had found."]
        if self is Stop.TIME:
            return ["The time limit ended the search. A longer --time-limit may do better."]
        return []


class TracePoint(NamedTuple):
    """The best value at some time, and a bound that no solution passes."""

    seconds: float
    value: float
    bound: float


OnProgress = Callable[[TracePoint], None]


def checked_time_limit(seconds: float) -> float:
    if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        raise InputError(f"the time limit is {seconds!r}", "give a number of seconds above 0")
    return seconds


class Budget:
    """Times a search, reports its progress, and says when it has stalled.

    Stalling is measured in effort, nominal units of about a millisecond, and not by the clock, so
    that a seed gives the same result on a slow machine as on a fast one.
    """

    def __init__(self, time_limit: float, progress: OnProgress | None = None) -> None:
        self.time_limit = checked_time_limit(time_limit)
        self.trace: list[TracePoint] = []
        self.effort = self._effort_at_gain = 0.0
        self._value_at_gain = math.inf
        self._progress = progress
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def remaining(self) -> float:
        return max(self.time_limit - self.seconds, 0.0)

    def spend(self, effort: float) -> None:
        self.effort += effort

    def record(self, value: float, bound: float, min_gain: float) -> None:
        """Add to the trace. Only a change in value of `min_gain` or more puts off a stall."""
        point = TracePoint(self.seconds, value, bound)
        if not self.trace or self.trace[-1][1:] != point[1:]:
            self.trace.append(point)
        if abs(value - self._value_at_gain) >= min_gain:
            self._value_at_gain = value
            self.put_off_stall()
        if self._progress:
            self._progress(point)

    def put_off_stall(self) -> None:
        self._effort_at_gain = self.effort

    def stalled(self, patience: float) -> bool:
        """Whether the last gain was over `patience` ago, and in the first half of the run."""
        return self.effort - self._effort_at_gain > max(patience, self._effort_at_gain)
