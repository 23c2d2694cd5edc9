"""Selection criteria."""

from __future__ import annotations

from typing import Protocol

from shadowcat.adaptive.settings import SelectionSettings
from shadowcat.arrays import Floats
from shadowcat.errors import InputError, suggest
from shadowcat.irt.belief import Belief
from shadowcat.irt.pool import Pool


class Criterion(Protocol):
    """Scores the whole pool, higher being better. The solver chooses."""

    def __call__(self, pool: Pool, belief: Belief, /) -> Floats: ...


def fisher(pool: Pool, belief: Belief) -> Floats:
    return belief.tables.information(belief.theta)


def make_criterion(pool: Pool, settings: SelectionSettings) -> Criterion:
    if settings.criterion not in (None, "fisher"):
        raise InputError("unknown criterion", suggest(str(settings.criterion), ["fisher"]))
    return fisher
