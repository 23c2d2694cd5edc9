"""Item parameters from responses, on their own scale or on that of a pool."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Ints
from shadowcat.calibration.abilities import Sample
from shadowcat.calibration.item_priors import ItemPriors, rescaling
from shadowcat.calibration.result import Calibration, linked_sets
from shadowcat.calibration.sampler import Schedule, sample_items
from shadowcat.errors import InputError, Problems, listing, suggest
from shadowcat.files.names import ItemHeaders
from shadowcat.files.pool import PoolTables, build_pool
from shadowcat.files.pool_settings import PoolSettings
from shadowcat.files.priors import find_column, read_levels
from shadowcat.files.reading import Source, read_table
from shadowcat.files.responses import Responses, read_responses
from shadowcat.irt.families import LOGISTIC_METRIC, NormalOgive
from shadowcat.irt.pool import Pool
from shadowcat.irt.settings import AbilitySettings
from shadowcat.simulation.workers import Progress, worker_count

_MOST_GROUPS = 200


class FixedPool(NamedTuple):
    """The items that keep their parameters and set the scale, with their model's settings."""

    pool: Pool
    ability: AbilitySettings
    scaling: float
    lowest_score: int | None


def calibrate(
    responses: Source,
    model: str,
    anchor: FixedPool | None,
    priors: Source | ItemPriors | None,
    group: str | None,
    ignore: Sequence[str],
    schedule: Schedule,
    seed: int,
    workers: int | None,
    progress: Progress | None,
) -> Calibration:
    if model.upper() not in ("2PNO", "3PNO"):
        raise InputError(f"the model {model!r} cannot be calibrated", "ask for 2PNO or 3PNO")
    origin, unit = _scale(anchor)
    skipped = [*([ignore] if isinstance(ignore, str) else ignore), *([group] if group else [])]
    pool, lowest = (anchor.pool, anchor.lowest_score) if anchor else (None, None)
    answered = read_responses(responses, pool, skipped, new_items=True, lowest_score=lowest)
    known, new, unanswered = _sorted_items(answered, len(anchor.pool) if anchor else 0)
    ids = [answered.items[at] for at in new]
    rows = np.flatnonzero(np.diff(answered.scores[:, new].indptr))
    names, groups = _groups(answered, group, rows)
    scores = answered.scores[rows]
    sample = Sample(scores[:, new], groups)
    if anchor is not None:
        bank = anchor.pool.bank.take(known).rescaled(np.array([origin]), np.array([[unit]]))
        sample = replace(sample, anchors=bank, anchor_scores=scores[:, known])
    _check_links(sample, ids, answered.about.name)
    if priors is None:
        priors = ItemPriors.alike(len(ids))
    elif not isinstance(priors, ItemPriors):
        priors = _priors(priors, ids, origin, unit)
    drawn = sample_items(
        sample, priors, model.upper() == "3PNO", schedule, seed, worker_count(workers), progress
    )
    name = Path(responses).stem if isinstance(responses, str | os.PathLike) else "responses"
    scaling = _scaling(anchor) if anchor else 1.0
    scale, reading = (origin, unit, scaling), pool.reading.facts if pool else {}
    return Calibration(name, ids, sample, drawn, seed, names, unanswered, *scale, reading)


def _scaling(anchor: FixedPool) -> float:
    """The constant of the fixed pool, or that which most of its logistic items have."""
    counts = {scaling: n for scaling, n in anchor.pool.reading.scalings.items() if scaling}
    return max(counts, key=counts.__getitem__, default=anchor.scaling)


def _scale(anchor: FixedPool | None) -> tuple[float, float]:
    """The origin and unit on which ability is roughly standard normal."""
    if anchor is None:
        return 0.0, 1.0
    if anchor.pool.bank.dimensions > 1:
        raise InputError(
            f"the pool has {anchor.pool.bank.dimensions} dimensions, and calibration has one",
            "fix a pool of the items that measure the same ability as the new ones",
        )
    prior = anchor.ability.prior(1)
    return prior.mean.item(), prior.deviations.item()


def _sorted_items(answered: Responses, fixed: int) -> tuple[Ints, Ints, list[str]]:
    """The answered items among the first `fixed`, the other answered ones, and the rest's ids."""
    seen = np.unique(answered.scores.indices)
    known, new = seen[seen < fixed], seen[seen >= fixed]
    if len(new) < (1 if fixed else 3):
        raise InputError(
            "every answered item is in the fixed pool" if fixed else "under 3 items have answers",
            "give the answers to the new items too" if fixed else "give answers to more items",
            answered.about.name,
        )
    unanswered = np.setdiff1d(np.arange(fixed, len(answered.items)), new)
    return known, new, [answered.items[at] for at in unanswered]


def _groups(answered: Responses, column: str | None, rows: Ints) -> tuple[list[str], Ints]:
    """The groups' names, in the order of their first rows, and each examinee's group."""
    if column is None:
        return ["all"], np.zeros(len(rows), int)
    table, found = answered.about, find_column([answered.about], column)
    if found is None:
        raise InputError(f"there is no column {column}", suggest(column, table.headers), table.name)
    table, problems = table.take(rows.tolist()), Problems()
    cells = read_levels(table, found[1])
    lacking = [cell is None for cell in cells]
    table.complain(lacking, f"{column} is missing", "name everyone's group", problems)
    number = {name: at for at, name in enumerate(dict.fromkeys(cells))}
    if len(number) > _MOST_GROUPS:
        problems.add(f"{column} has over {_MOST_GROUPS} groups", "merge some", table.name)
    problems.raise_any()
    return list(map(str, number)), np.array([number[cell] for cell in cells])


def _check_links(sample: Sample, ids: Sequence[str], file: str) -> None:
    labels = linked_sets(sample)
    if apart := [name for name, label in zip(ids, labels, strict=True) if label]:
        base = "the first group" if sample.anchors is None else "the fixed pool"
        raise InputError(
            f"no common items link {listing(apart)} to {base}, so they have no place on its scale",
            "add answers to common items, check their ids, or calibrate these items by themselves",
            file,
        )


def _priors(source: Source, ids: Sequence[str], origin: float, unit: float) -> ItemPriors:
    """From an item table with standard errors. Items that it lacks get the default prior."""
    table, problems = read_table(source, ItemHeaders(), "priors"), Problems()
    pool = build_pool(PoolTables([table]), PoolSettings(items=table.name), problems, None)
    problems.raise_any()
    own = [at for at, name in enumerate(ids) if name in pool.position]
    if not own or pool.bank.errors is None or pool.bank.dimensions > 1:
        raise InputError(
            "the priors need the columns a, b, se_a and se_b" if own else "no new item has a prior",
            "give the new items as shadowcat predict-items or calibrate writes them",
            table.name,
        )
    places = pool.positions(ids[at] for at in own)
    bank = pool.bank.take(places)
    covariance = bank.error_covariance
    row_of = {name: row for row, name in pool.reading.tables[0].rows.items()}
    table, logistic = (
        table.take([row_of[ids[at]] for at in own]),
        bank.by_family(lambda family: family is not NormalOgive),
    )
    fix = f"use 2PNO or 3PNO; divide a logistic slope and its error by {LOGISTIC_METRIC}"
    table.complain(logistic, "the prior is not of a normal ogive", fix, problems)
    fix = "give se_a and se_b above 0; to fix an item, put it in the fixed pool"
    flat = np.linalg.det(covariance[:, :2, :2]) < 1e-16
    table.complain(flat, "the prior has no spread", fix, problems)
    problems.raise_any()
    priors, change = ItemPriors.alike(len(ids)), rescaling(origin, unit)
    priors.mean[own] = np.column_stack([bank.slopes, bank.intercepts[:, 0]]) @ change.T
    priors.covariance[own] = change @ covariance[:, :2, :2] @ change.T
    guessing = np.column_stack([bank.lower, np.sqrt(covariance[:, -2, -2])])
    priors.guessing[own] = np.where(guessing > 0, guessing, priors.guessing[own])
    return priors
