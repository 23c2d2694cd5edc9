"""The scale on which a programme reports, and the [scale] section of the model file."""

from __future__ import annotations

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from shadowcat.arrays import Bools, Floats
from shadowcat.errors import InputError, counted, listing
from shadowcat.irt.bank import Bank
from shadowcat.section import Listed, Names, Numbers, Section

_Size = Annotated[float, Field(ge=1e-6, le=1e9)]
_Sizes = Annotated[tuple[_Size, ...], Listed]
_NOISE = 1e-9
"""A score this many steps short of halfway owes that to floating point, and is rounded up."""


def _nested(values: Any) -> Any:
    """Lets one list stand for the same list in every dimension."""
    values = values.tolist() if hasattr(values, "tolist") else values
    several = isinstance(values, list | tuple) and any(isinstance(v, list | tuple) for v in values)
    return values if several else [values]


class CompositeScaleSettings(Section):
    slope: _Size = 1.0
    intercept: float = 0.0
    step: _Size | None = None
    lowest: float | None = None
    highest: float | None = None
    cuts: Numbers = ()
    levels: Names = ()

    def scale(self) -> Scale | None:
        given = {key: getattr(self, key) for key in self.model_fields_set}
        return Scale(**given).checked("scale.composite") if given else None


class ScaleSettings(Section):
    slope: _Sizes = ()
    intercept: Numbers = ()
    step: _Sizes = ()
    lowest: Numbers = ()
    highest: Numbers = ()
    cuts: Annotated[tuple[Numbers, ...], BeforeValidator(_nested)] = ()
    levels: Annotated[tuple[Names, ...], BeforeValidator(_nested)] = ()
    composite: CompositeScaleSettings = CompositeScaleSettings()

    def scales(self, dimensions: int) -> list[Scale]:
        """One for each dimension, or none if the section says nothing of them."""
        given = {key: values for key, values in self if key != "composite" and values}
        for key, values in given.items():
            if len(values) not in (1, dimensions):
                raise InputError(
                    f"scale.{key} has {len(values)} entries, and the pool"
                    f" {counted(dimensions, 'dimension')}",
                    "give one for all the dimensions, or one a dimension",
                )
        return [
            Scale(**{key: each[at % len(each)] for key, each in given.items()}).checked("scale")
            for at in range(dimensions if given else 0)
        ]


class Reported(NamedTuple):
    """An ability and its error, with what they are on the reporting scale if there is one."""

    theta: float
    se: float
    scale_score: float | None = None
    scale_se: float | None = None
    level: str | None = None


@dataclass(frozen=True)
class Scale:
    """intercept + slope × ability, rounded to a multiple of `step` and then kept within bounds."""

    slope: float = 1.0
    intercept: float = 0.0
    step: float | None = None
    lowest: float | None = None
    highest: float | None = None
    cuts: tuple[float, ...] = ()
    """On the rounded score. Reaching a cut passes it."""
    levels: tuple[str, ...] = ()

    def checked(self, section: str) -> Scale:
        """This scale, with a name for each level."""
        low, high = self._bounds
        cuts, levels = self.cuts, self.levels
        if low >= high:
            raise InputError(f"{section}.lowest is not below {section}.highest", "swap the two")
        if cuts and not (all(a < b for a, b in pairwise([low, *cuts])) and cuts[-1] <= high):
            raise InputError(
                f"{section}.cuts is [{listing(f'{cut:g}' for cut in cuts)}]",
                "give scores on the scale in rising order, above its lowest and up to its highest",
            )
        if levels and not (cuts and len(levels) == len(set(levels) - {""}) == len(cuts) + 1):
            raise InputError(
                f"{section}.levels has {counted(len(levels), 'name')} for"
                f" {counted(len(cuts), 'cut')}",
                "give cuts, and different names for the level below them and the level from each",
            )
        if cuts and not levels:
            levels = (f"below {cuts[0]:g}", *(f"from {cut:g}" for cut in cuts))
        return replace(self, levels=levels)

    def __str__(self) -> str:
        parts = [f"{self.intercept:g} + {self.slope:g} × ability"]
        parts += [f"in steps of {self.step:g}"] if self.step else []
        parts += [f"from {self.lowest:g}"] if self.lowest is not None else []
        parts += [f"up to {self.highest:g}"] if self.highest is not None else []
        reached = zip(self.levels[1:], self.ability_cuts.tolist(), strict=False)
        levels = [f"{level!r} takes ability {theta:.4g}" for level, theta in reached]
        return "; ".join([", ".join(parts), *levels])

    @property
    def _bounds(self) -> tuple[float, float]:
        low = -math.inf if self.lowest is None else self.lowest
        return low, math.inf if self.highest is None else self.highest

    @property
    def _slack(self) -> float:
        """How far short of a cut a score can be that is on it, for want of digits as in 1/3."""
        return _NOISE * max(self.step, 1) if self.step else 0.0

    @property
    def is_whole(self) -> bool:
        """Whether every score is a whole number."""
        numbers = (self.step or 0.5, self.lowest or 0, self.highest or 0)
        return all(number % 1 == 0 for number in numbers)

    def score(self, theta: float) -> float:
        """Halves are rounded up."""
        score = self.intercept + self.slope * theta
        if self.step:
            score = round(math.floor(score / self.step + 0.5 + _NOISE) * self.step, 9)
        low, high = self._bounds
        score = min(max(score, low), high)
        return int(score) if self.is_whole else score

    def category(self, theta: float) -> int:
        """How many cuts the score of this ability reaches."""
        return bisect_right(self.cuts, self.score(theta) + self._slack)

    def report(self, theta: float, se: float) -> Reported:
        level = self.levels[self.category(theta)] if self.levels else None
        return Reported(theta, se, self.score(theta), self.slope * se, level)

    @property
    def ability_cuts(self) -> Floats:
        """The least ability that reaches each cut. Rounding lets it lie half a step below."""
        cuts: Floats = np.array(self.cuts)
        if self.step:
            cuts = (np.ceil((cuts - self._slack) / self.step) - 0.5) * self.step
        return (cuts - self.intercept) / self.slope


def from_scale(bank: Bank, scales: list[Scale], slopeless: Bools) -> Bank:
    """Items whose parameters are in the units of these scales, in units of ability.

    Those that are `slopeless`, as Rasch items are, rise by one logit in a unit of ability.
    """
    origin = np.array([scale.intercept for scale in scales])
    points = np.array([scale.slope for scale in scales])
    divisors = np.where(slopeless, points[np.abs(bank.slopes).argmax(axis=1)], 1.0)[:, None]
    size = bank.dimensions

    def converted(rows: Floats) -> Floats:
        per_point = rows / divisors
        given = replace(bank, slopes=per_point[:, :size], intercepts=per_point[:, size:-2])
        moved = given.rescaled(origin, np.diag(points))
        return np.column_stack([moved.slopes, moved.intercepts, rows[:, -2:]])

    rows = converted(bank.parameter_rows)
    # The conversion is linear, so errors go through it as the parameters do.
    errors = bank.errors
    if errors is not None:
        errors = np.where(np.isnan(rows), 0, list(map(converted, errors)))
    return replace(bank, slopes=rows[:, :size], intercepts=rows[:, size:-2], errors=errors)
