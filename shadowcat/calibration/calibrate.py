"""Item parameters from responses, on their own scale or on that of a pool."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from shadowcat.calibration.anchors import check_anchors
from shadowcat.calibration.inputs import Pretest
from shadowcat.calibration.item_list import ItemList
from shadowcat.calibration.mode import ItemMode, find_item_mode
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.populations import scale_setting
from shadowcat.calibration.result import Calibration
from shadowcat.calibration.sample import Sample
from shadowcat.calibration.sampler import SamplerSettings, sample_items
from shadowcat.simulation.workers import Progress, worker_count

_PLAINLY_NEGATIVE = -3
"""In standard errors of the slope."""
_PRIOR_ANSWERS = 10
"""About how many answers a vague prior of the slope is worth."""
_FLATTEST = 0.2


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
        items = _without_pull(pretest.sample, _with_signs(pretest.items, mode), mode)
    draws = sample_items(pretest.sample, items, sampler, seed, threads, progress, mode.groups)
    return Calibration(name, pretest, listed.attributes, check, draws.estimates(), draws, seed)


def _with_signs(items: NewItems, mode: ItemMode) -> NewItems:
    """The sampler keeps each slope on one side of 0, lest the whole scale turn round."""
    along = mode.values[:, 0] * items.slopes  # a freed anchor may be expected to be negative
    turned = items.estimated[:, 0] & (along < 0)
    if not turned.any():
        return items
    turned &= along < _PLAINLY_NEGATIVE * np.sqrt(mode.estimates.covariance[:, 0, 0])
    return replace(items, slopes=np.where(turned, -items.slopes, items.slopes))


def _without_pull(sample: Sample, items: NewItems, mode: ItemMode) -> NewItems:
    """With vague priors that leave the unit of the scale to the items that should set it.

    A prior that is flat in the slopes favours making them all steeper, where they have more room,
    and the abilities closer together. Many new items would outweigh a few anchors. So each such
    prior is multiplied by exp(−slope ÷ the mean slope), which cancels that pull.
    """
    vague = items.priors.vague_slopes & items.estimated[:, 0]
    if scale_setting(sample, items)[1] or not vague.any():
        return items
    metrics = np.array([model.family.metric for model in items.models])
    usual = max(np.abs(mode.values[:, 0] / metrics)[vague].mean(), _FLATTEST)
    settled = sample.answer_counts / (sample.answer_counts + _PRIOR_ANSWERS)
    rates = vague * settled * items.slopes / usual
    mean = items.priors.mean - items.priors.covariance[:, 0] * rates[:, None]
    return replace(items, priors=replace(items.priors, mean=mean))
