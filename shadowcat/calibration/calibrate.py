"""Item parameters from responses, on their own scale or on that of a pool."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from shadowcat.calibration.anchors import check_anchors
from shadowcat.calibration.inputs import Pretest
from shadowcat.calibration.item_list import ItemList
from shadowcat.calibration.mode import Mode, find_item_mode
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.result import Calibration
from shadowcat.calibration.sampler import SamplerSettings, sample_items
from shadowcat.simulation.workers import Progress, worker_count

_PLAINLY_NEGATIVE = -3
"""In standard errors of the slope."""


def calibrate(
    name: str,
    pretest: Pretest,
    listed: ItemList,
    keep_anchors: bool,
    sampler: SamplerSettings | None,
    seed: int,
    workers: int | None,
    progress: Progress | None,
) -> Calibration:
    """The mode comes first in any case. Without a `sampler`, it is the result."""
    threads = worker_count(workers)
    if sampler:
        sampler.rounds(*pretest.items.estimated.shape)  # refuses a run too large, before any work
    with threadpool_limits(1):
        check = None
        if pretest.fixed:
            check, pretest, mode = check_anchors(pretest, keep_anchors)
        else:
            mode = find_item_mode(pretest.sample, pretest.items)
        if sampler is None:
            found = mode.estimates
            return Calibration(name, pretest, listed.attributes, check, found, None, seed)
        items = _with_signs(pretest.items, mode)
    draws = sample_items(pretest.sample, items, sampler, seed, threads, progress, mode.groups)
    return Calibration(name, pretest, listed.attributes, check, draws.estimates(), draws, seed)


def _with_signs(items: NewItems, mode: Mode) -> NewItems:
    """The sampler keeps each slope on one side of 0, lest the whole scale turn round."""
    negative = items.estimated[:, 0] & (mode.values[:, 0] < 0)
    if not negative.any():
        return items
    errors = np.sqrt(mode.estimates.covariance[:, 0, 0])
    negative &= mode.values[:, 0] < _PLAINLY_NEGATIVE * errors
    return replace(items, slopes=np.where(negative, -1.0, items.slopes))
