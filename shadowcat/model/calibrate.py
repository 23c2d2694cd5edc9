"""`shadowcat.calibrate`. It is no method of Model, since it needs a model only for fixed items."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from shadowcat.calibration import calibrate as job
from shadowcat.calibration.fixed_pool import FixedPool, is_usual_scaling
from shadowcat.calibration.inputs import Coding, read_pretest, with_priors
from shadowcat.calibration.item_list import ItemList
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.calibration.result import Calibration
from shadowcat.calibration.sampler import SamplerSettings
from shadowcat.errors import InputError, Problems, listing
from shadowcat.files.reading import Source
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool
from shadowcat.model.core import Model, load
from shadowcat.model.resolved import read_pool
from shadowcat.section import as_names, checked_seed
from shadowcat.simulation.workers import Progress


def calibrate(
    responses: Source,
    *,
    model: str | Sequence[str] = "2PNO",
    items: Source | None = None,
    method: str = "sampler",
    fixed: Model | str | os.PathLike[str] | None = None,
    keep_anchors: bool = False,
    priors: Source | ItemPriors | None = None,
    group: str | None = None,
    ignore: Sequence[str] = (),
    lowest_score: int | None = None,
    skipped: str | None = None,
    scaling: float | None = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int = 300,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Estimate items by the `method` "sampler" or "mode". The keywords are the command's options.

    `model` names one for right-or-wrong items, one for the others, or both, and the table `items`
    may give each its own. The items of the model `fixed` set the scale, unless they have drifted.
    """
    sampler = _sampler(method, SamplerSettings(chains, draws, warmup), priors)
    seed = checked_seed(seed)
    fixed = fixed if fixed is None or isinstance(fixed, Model) else load(fixed)
    pool = _fixed_pool(fixed) if fixed else None
    listed = ItemList.of(model, pool.field_test if pool else None, items)
    coding = _coding(fixed, lowest_score, skipped, scaling)
    pretest = read_pretest(responses, listed, pool, coding, group, as_names(ignore))
    priors = ItemPriors.flat(len(pretest.ids)) if _is_none(priors) else priors
    pretest = pretest if priors is None else with_priors(pretest, priors)
    name = Path(responses).stem if isinstance(responses, str | os.PathLike) else "responses"
    result = job.calibrate(name, pretest, listed, keep_anchors, sampler, seed, workers, progress)
    return replace(result, obstacles=_obstacles(fixed, result)) if fixed else result


def _is_none(priors: object) -> bool:
    return isinstance(priors, str) and priors.lower() == "none"


def _sampler(method: str, settings: SamplerSettings, priors: object) -> SamplerSettings | None:
    if method == "mode":
        return None
    if method != "sampler":
        raise InputError(f"the method {method!r} is not known", "ask for sampler or mode")
    if _is_none(priors):
        raise InputError("the sampler cannot do without priors", "add --method mode")
    return settings


def _fixed_pool(model: Model) -> FixedPool:
    settings = model.settings
    units = model.table_units
    return FixedPool(model.pool, settings.ability, settings.pool, units, model.field_test_table)


def _coding(
    fixed: Model | None, lowest: int | None, skipped: str | None, scaling: float | None
) -> Coding:
    """What the caller leaves open is as the model has it."""
    problems = Problems()
    if lowest not in (None, 0, 1):
        problems.add(f"the lowest score is {lowest!r}", "give 0 or 1")
    if skipped not in (None, "wrong", "ignore"):
        problems.add(f"skipped is {skipped!r}", "give wrong or ignore")
    if scaling is not None and fixed:
        problems.add("the fixed pool has a scaling constant of its own", "leave --scaling out")
    elif scaling is not None and not is_usual_scaling(scaling):
        problems.add(f"the scaling constant is {scaling:g}", "give one such as 1 or 1.7")
    problems.raise_any()
    if fixed is None:
        return Coding(lowest, skipped or "wrong", scaling or 1.0)
    scoring = fixed.settings.scoring
    lowest = scoring.stated_lowest if lowest is None else lowest
    return Coding(lowest, skipped or scoring.skipped, _fixed_pool(fixed).scaling)


def _obstacles(fixed: Model, result: Calibration) -> list[str]:
    """Add the items to the pool on trial, since its settings might refuse or misread them."""
    problems = Problems()
    with problems.gather():
        sources = fixed.sources.changed({"pool.items": [*fixed.sources.item_tables, result.items]})
        pool = read_pool(sources, problems)
    if problems.found:
        return [f"{problem.cause}; {problem.fix}" for problem in problems.found[:1]]
    wanted = np.flatnonzero(~np.isin(result.pretest.ids, result.pretest.left_out))
    ids = [result.pretest.ids[at] for at in wanted.tolist()]
    if absent := [name for name in ids if name not in pool.position]:
        return [f"pool.where leaves out {listing(absent)}; give their attributes with --items"]
    standard = np.linspace(-2, 2, 5)[:, None]
    theta = result.pretest.origin + result.pretest.unit * standard
    read = pool.bank.expected_scores(theta)[:, pool.positions(ids)]
    if not np.allclose(read, result.bank.expected_scores(standard)[:, wanted], atol=1e-3):
        return ["[pool.columns] gives one of their headers another meaning; rename that column"]
    if lacking := _lacking_for_rules(fixed, pool):
        cause = f"the blueprint reads {listing(lacking)}, which some of them lack"
        return [f"{cause}, so its rules would pass them over; give that with --items"]
    return []


def _lacking_for_rules(fixed: Model, joined: Pool) -> list[str]:
    """The columns that rules name, and that had no blank until the new items joined."""

    def full(pool: Pool) -> set[str]:
        return {key for key, column in pool.attributes.items() if all(column.cells)}

    texts = [getattr(rule, field, "") for rule in fixed.rules for field in ("where", "attribute")]
    words = re.findall(r"`([^`]+)`|([\w.]+)", " ".join(texts))
    named = {column_key(quoted or bare) for quoted, bare in words}
    return sorted(named & (full(fixed.pool) - full(joined)))
