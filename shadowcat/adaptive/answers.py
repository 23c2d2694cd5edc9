"""An answer as a session keeps it, and what is refused as one."""

from __future__ import annotations

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from shadowcat.errors import InputError
from shadowcat.irt.estimate import Estimate

_NUMBER = (int, float, Real, np.bool_)


class Step(NamedTuple):
    """An answered item, and the estimate that steered selection after it."""

    item: str
    score: int
    """As it was given: from `scoring.lowest_score`."""
    estimate: Estimate
    seconds: float | None = None
    scored: bool = True
    """False for a field-test item, and for an answer that ended past the time limit."""


def check_score(score: object, item: str, top: int, lowest: int) -> None:
    """`top` counts from 0, and `score` from the `lowest`."""
    if not (isinstance(score, _NUMBER) and score in range(lowest, lowest + top + 1)):
        raise InputError(
            f"the score {score!r} on {item} is not one of {lowest} to {lowest + top}",
            f"give a whole number in that range; scores count from {lowest}",
        )


def check_seconds(seconds: object, needed: bool) -> None:
    if seconds is None and needed:
        raise InputError(
            "the answer has no seconds and the items have no expected times, so time.limit could"
            " never apply",
            "give the seconds spent with every answer, or use a model without time.limit",
        )
    if seconds is not None and not (
        isinstance(seconds, _NUMBER) and 0 <= float(seconds) < math.inf
    ):
        raise InputError(f"seconds is {seconds!r}", "give a number from 0, or leave it out")
