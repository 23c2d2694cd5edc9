"""Item parameters from responses, on their own scale or on that of a pool."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from shadowcat.calibration.inputs import FixedPool, read_item_priors, read_pretest
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.calibration.result import Calibration
from shadowcat.calibration.sampler import SamplerSettings, sample_items
from shadowcat.errors import InputError
from shadowcat.files.reading import Source
from shadowcat.simulation.workers import Progress, worker_count


def calibrate(
    responses: Source,
    model: str,
    fixed: FixedPool | None,
    priors: Source | ItemPriors | None,
    group: str | None,
    ignore: Sequence[str],
    settings: SamplerSettings,
    seed: int,
    workers: int | None,
    progress: Progress | None,
) -> Calibration:
    if model.upper() not in ("2PNO", "3PNO"):
        raise InputError(f"the model {model!r} cannot be calibrated", "ask for 2PNO or 3PNO")
    pretest = read_pretest(responses, fixed, group, [ignore] if isinstance(ignore, str) else ignore)
    if priors is None:
        priors = ItemPriors.alike(len(pretest.ids))
    elif not isinstance(priors, ItemPriors):
        priors = read_item_priors(priors, pretest)
    guessing = model.upper() == "3PNO"
    threads = worker_count(workers)
    draws = sample_items(pretest.sample, priors, guessing, settings, seed, threads, progress)
    name = Path(responses).stem if isinstance(responses, str | os.PathLike) else "responses"
    return Calibration(name, pretest, draws, seed)
