"""`shadowcat.calibrate`. It is no method of Model, since it needs a model only for fixed items."""

from __future__ import annotations

import os
from collections.abc import Sequence

from shadowcat.calibration import calibrate as job
from shadowcat.calibration.inputs import FixedPool
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.calibration.result import Calibration
from shadowcat.calibration.sampler import SamplerSettings
from shadowcat.files.reading import Source
from shadowcat.model.core import Model, load
from shadowcat.section import checked_seed
from shadowcat.simulation.workers import Progress


def calibrate(
    responses: Source,
    *,
    model: str = "2PNO",
    fixed: Model | str | os.PathLike[str] | None = None,
    priors: Source | ItemPriors | None = None,
    group: str | None = None,
    ignore: Sequence[str] = (),
    chains: int = 4,
    draws: int | None = None,
    warmup: int = 300,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Estimate right-or-wrong items under the normal ogive `model`, 2PNO or 3PNO.

    The items of the model `fixed` keep their parameters and set the scale. `priors` is an item
    table with standard errors. `group` names a column whose groups may differ in ability.
    """
    sampler = SamplerSettings(chains, draws, warmup)
    seed = checked_seed(seed)
    anchor = None
    if fixed is not None:
        fixed = fixed if isinstance(fixed, Model) else load(fixed)
        fixed.warn_if_on_scale()
        settings = fixed.settings
        lowest = settings.scoring.stated_lowest
        anchor = FixedPool(fixed.pool, settings.ability, settings.pool.scaling, lowest)
    return job.calibrate(
        responses, model, anchor, priors, group, ignore, sampler, seed, workers, progress
    )
