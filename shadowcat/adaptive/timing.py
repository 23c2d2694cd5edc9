"""Response times: van der Linden's (2006) lognormal model, and pacing a test to its time limit.

The logarithm of the seconds spent is normal, with mean intensity − speed and deviation
1 ÷ discrimination.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import ndtri

from shadowcat.adaptive.settings import TimeSettings
from shadowcat.arrays import Floats
from shadowcat.errors import InputError, listing
from shadowcat.irt.pool import Pool

_LEEWAY = 0.04
"""A new budget leaves this share of the time unused, so that it lasts for several steps."""
_ROUNDING = 1e-12
"""Times that add up to the limit exactly may do so only within this share of it."""
_COLUMNS = {"TIME_INTENSITY": (-10, 12), "TIME_DISCRIMINATION": (0.3, 1000)}


class Timing:
    """The pool's time parameters. A last entry, an average item, stands for field-test items."""

    def __init__(self, pool: Pool, settings: TimeSettings) -> None:
        self.settings = settings
        self.intensity, self.discrimination = (_column(pool, key) for key in _COLUMNS)
        self.expected = np.exp(self.intensity + 0.5 / self.discrimination**2)
        """The mean seconds at speed 0."""
        self.of_pool = self.expected[:-1]
        self.variation = float(np.expm1(self.discrimination**-2).mean())
        self.margin = float(-ndtri(settings.risk))

    @classmethod
    def of(cls, pool: Pool, settings: TimeSettings) -> Timing | None:
        """The timing, if there is a limit and the pool has the parameters."""
        known = any(key.replace("_", mark) in pool.attributes for key in _COLUMNS for mark in "_.")
        if settings.limit and not known and settings.pace:
            raise InputError(
                "time.limit is set, but the items have no response-time parameters to pace by",
                "add the columns time_intensity and time_discrimination, or set time.pace = false",
            )
        return cls(pool, settings) if settings.limit and known else None

    def check_limit(self, length: int) -> None:
        """Refuse a limit that hardly anyone could meet: most likely it was given in minutes."""
        quickest = float(np.sort(self.of_pool)[:length].sum())
        if quickest > 2 * (self.settings.limit or math.inf):
            raise InputError(
                f"time.limit is {self.settings.limit:g} seconds, and the quickest {length} items"
                f" take {quickest:.0f} on average",
                "give the limit in seconds, and time_intensity as the mean of log seconds",
            )

    def draw_seconds(self, speed: float, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal(len(self.intensity)) / self.discrimination
        seconds: Floats = np.exp(self.intensity - speed + noise)
        return seconds


def _column(pool: Pool, key: str) -> Floats:
    attribute = pool.attributes.get(key) or pool.attributes.get(key.replace("_", "."))
    values = attribute.numbers if attribute else None
    values = np.full(len(pool), np.nan) if values is None else values
    low, high = _COLUMNS[key]
    if len(wrong := np.flatnonzero(~((values >= low) & (values <= high)))):
        raise InputError(
            f"{key.lower()} is not a number from {low} to {high} for"
            f" {listing(pool.ids[at] for at in wrong)}",
            "give every item the mean of its log seconds as time_intensity, and 1 ÷ their"
            " deviation as time_discrimination",
        )
    return np.append(values, values.mean())


class Clock:
    """One examinee's time used, and the posterior of their speed."""

    def __init__(
        self, timing: Timing | None, settings: TimeSettings, factor: float = 1, adapts: bool = True
    ) -> None:
        """`factor` multiplies the limit. Unless the pace `adapts`, it ignores the seconds spent."""
        self._timing = timing
        self._adapts = adapts
        self._speed_variance = settings.speed_sd**2
        self._answered = 0
        self._field_answered = 0
        self._limit = factor * (settings.limit or math.inf)
        self._end = self._limit
        self._precision = settings.speed_sd**-2
        self._weighted_speed = 0.0
        self._booked = 0.0
        """The expected seconds, at speed 0, of the pool's items that have been answered."""
        self.budget: float | None = None
        """The last that was allotted."""
        self.elapsed = 0.0

    @property
    def speed(self) -> float:
        return self._weighted_speed / self._precision

    @property
    def expired(self) -> bool:
        return self.elapsed >= self._end

    @property
    def overrun(self) -> bool:
        """Whether the last answer ended past the limit."""
        return self.elapsed > self._end * (1 + _ROUNDING)

    @property
    def needs_seconds(self) -> bool:
        """Whether the limit would never apply without them."""
        return self._timing is None and self._limit < math.inf

    def record(self, item: int | None, seconds: float | None) -> None:
        """An answer to an item of the pool, or None for a field-test item.

        Without `seconds` the expected time is charged, and nothing is learned of the speed.
        """
        timing = self._timing
        if timing is None:
            self.elapsed += seconds or 0.0
            return
        expected = timing.expected.item(-1 if item is None else item)
        self.elapsed += expected * math.exp(-self.speed) if seconds is None else seconds
        self._answered += 1
        self._field_answered += item is None
        self._booked += 0.0 if item is None else expected
        if seconds and item is not None:
            weight = timing.discrimination.item(item) ** 2
            self._precision += weight
            self._weighted_speed += weight * (timing.intensity.item(item) - math.log(seconds))

    def lift_limit(self) -> None:
        """Let the time run out no more, though the test is still paced to it."""
        self._end = math.inf

    def resume(self, budget: float | None) -> None:
        self.budget = budget

    def allot(self, items_left: int, field_items_left: int, items_beyond: int) -> float:
        """The most that a shadow test's expected seconds at speed 0 may add up to.

        The rest of the test must fit the time left at this examinee's speed, with a margin for
        the chance in the times and the doubt about the speed. If the pace does not adapt, the whole
        test must fit the limit at a speed that stays unknown. Time is kept for any `items_beyond`
        the shadow test that may have to follow it.
        """
        assert self._timing is not None
        timing = self._timing
        to_come = max(items_left + items_beyond + field_items_left, 1)
        field_item = timing.expected.item(-1)
        if self._adapts:
            spread = math.sqrt(1 / self._precision + timing.variation / to_come)
            room = (self._limit - self.elapsed) * math.exp(self.speed - timing.margin * spread)
        else:
            spread = math.sqrt(self._speed_variance + timing.variation / (self._answered + to_come))
            room = self._limit * math.exp(-timing.margin * spread)
            room -= self._booked + self._field_answered * field_item
        room = max(room - field_items_left * field_item, 0.0)
        room *= items_left / (items_left + items_beyond)
        # The last budget is kept while it is safe and nearly as large, which spares a new solve.
        least = (1 - 2 * _LEEWAY) * room
        if self.budget is None or not least <= self.budget - self._booked <= room:
            self.budget = self._booked + (1 - _LEEWAY) * room
        return self.budget
