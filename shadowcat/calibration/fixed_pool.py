"""The pool whose items anchor a calibration, and the units in which its tables are written."""

from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.errors import InputError
from shadowcat.files.item_models import MODELS
from shadowcat.files.pool_settings import PoolSettings
from shadowcat.files.table import Table
from shadowcat.irt.pool import Pool
from shadowcat.irt.scale import Scale
from shadowcat.irt.settings import AbilitySettings

_STEEPEST_RASCH = 10
"""In logits for a deviation of ability. Beyond it, ability is plainly not measured in logits."""


class FixedPool(NamedTuple):
    """The items that keep their parameters and set the scale, with their model's settings."""

    pool: Pool
    ability: AbilitySettings
    settings: PoolSettings
    units: Scale
    """From ability to the units of the pool's tables, which differ under `pool.on_scale`."""
    field_test: tuple[Table, Pool] | None

    def scale(self) -> tuple[float, float]:
        """The origin and unit on which ability is roughly standard normal."""
        if self.pool.bank.dimensions > 1:
            raise InputError(
                f"the pool has {self.pool.bank.dimensions} dimensions, and calibration has one",
                "fix a pool of the items that measure the same ability as the new ones",
            )
        prior = self.ability.prior(1)
        return prior.mean.item(), prior.deviations.item()

    @property
    def scaling(self) -> float:
        """The scaling constant for new logistic items: the model's, or that of most rows."""
        if self.settings.has_scaling:
            return self.settings.scaling
        counts = {d: n for d, n in self.pool.reading.scalings.items() if d and is_usual_scaling(d)}
        return max(counts, key=counts.__getitem__, default=1.0)

    @property
    def has_slope(self) -> Bools:
        return np.array([MODELS[name].has_slope for name in self.pool.reading.item_models])

    @property
    def rasch_slope(self) -> float:
        """In logits for a deviation of the prior: that of the pool's Rasch items, if it has any."""
        _, unit = self.scale()
        if (is_rasch := ~self.has_slope).any():
            return float(np.median(np.abs(self.pool.bank.slopes[is_rasch]))) * unit
        return self.scaling * unit if self.scaling * unit <= _STEEPEST_RASCH else 1.0

    @property
    def stated_errors(self) -> Floats:
        """The pool's standard errors, or 0: of the items' mean difficulties, and of their slopes
        as shares of themselves."""
        bank = self.pool.bank
        if bank.errors is None:
            return np.zeros((2, len(bank)))
        nudged = bank.perturbed(1e-6)
        locations = np.nanmean(nudged.step_locations, axis=1) / nudged.slopes[:, 0]
        both = np.array([locations, np.log(np.abs(nudged.slopes[:, 0]))])
        above, below = both.reshape(2, 2, -1, len(bank)).swapaxes(0, 1)
        return np.asarray(np.linalg.norm(above - below, axis=1) / 2e-6)


def is_usual_scaling(scaling: float) -> bool:
    """Whether a column of an item table can hold this constant without being asked about."""
    return 1 <= scaling <= 1.75
