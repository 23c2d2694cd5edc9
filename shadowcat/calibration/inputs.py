"""What a calibration reads: the answers, the examinees' groups, and priors on the new items."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Ints
from shadowcat.calibration.abilities import Sample
from shadowcat.calibration.item_priors import ItemPriors, rescaling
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

_MOST_GROUPS = 200


class FixedPool(NamedTuple):
    """The items that keep their parameters and set the scale, with their model's settings."""

    pool: Pool
    ability: AbilitySettings
    scaling: float
    lowest_score: int | None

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
    def usual_scaling(self) -> float:
        """The scaling constant that most of the logistic items have, or else the model's."""
        counts = {scaling: n for scaling, n in self.pool.reading.scalings.items() if scaling}
        return max(counts, key=counts.__getitem__, default=self.scaling)


class Pretest(NamedTuple):
    """The `sample` with its labels. The sampler works on the scale (θ − origin) / unit."""

    sample: Sample
    ids: Sequence[str]
    group_names: Sequence[str]
    unanswered: Sequence[str]
    """Items that the table names but nobody answered, which are left out."""
    fixed: FixedPool | None
    origin: float
    unit: float


def read_pretest(
    responses: Source, fixed: FixedPool | None, group: str | None, ignore: Sequence[str]
) -> Pretest:
    """Examinees who answered no new item are left out."""
    origin, unit = fixed.scale() if fixed else (0.0, 1.0)
    pool, lowest = (fixed.pool, fixed.lowest_score) if fixed else (None, None)
    skipped = [*ignore, group] if group else list(ignore)
    answered = read_responses(responses, pool, skipped, new_items=True, lowest_score=lowest)
    known, new, unanswered = _split_items(answered, len(pool) if pool else 0)
    rows = np.flatnonzero(np.diff(answered.scores[:, new].indptr))
    group_names, groups = _read_groups(answered, group, rows)
    scores = answered.scores[rows]
    sample = Sample(scores[:, new], groups)
    if fixed:
        bank = fixed.pool.bank.take(known).rescaled(np.array([origin]), np.array([[unit]]))
        sample = replace(sample, fixed=(bank, scores[:, known]))
    ids = [answered.items[at] for at in new]
    if apart := [ids[at] for at in np.flatnonzero(sample.linked_sets())]:
        base = "the fixed pool" if fixed else "the first group"
        raise InputError(
            f"no common items link {listing(apart)} to {base}, so they have no place on its scale",
            "add answers to common items, check their ids, or calibrate these items by themselves",
            answered.about.name,
        )
    return Pretest(sample, ids, group_names, unanswered, fixed, origin, unit)


def _split_items(answered: Responses, fixed: int) -> tuple[Ints, Ints, list[str]]:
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


def _read_groups(answered: Responses, column: str | None, rows: Ints) -> tuple[list[str], Ints]:
    """The groups' names, in the order of their first rows, and each examinee's group."""
    if column is None:
        return ["all"], np.zeros(len(rows), int)
    table = answered.about.take(rows.tolist())
    if (found := find_column([table], column)) is None:
        raise InputError(f"there is no column {column}", suggest(column, table.headers), table.name)
    problems = Problems()
    cells = read_levels(*found)
    lacking = [cell is None for cell in cells]
    table.complain(lacking, f"{column} is missing", "name everyone's group", problems)
    number = {name: at for at, name in enumerate(dict.fromkeys(cells))}
    if len(number) > _MOST_GROUPS:
        problems.add(f"{column} has over {_MOST_GROUPS} groups", "merge some", table.name)
    problems.raise_any()
    return list(map(str, number)), np.array([number[cell] for cell in cells])


def read_item_priors(source: Source, pretest: Pretest) -> ItemPriors:
    """From an item table with standard errors. Items that it lacks get the default prior."""
    problems = Problems()
    table = read_table(source, ItemHeaders(), "priors")
    pool = build_pool(PoolTables([table]), PoolSettings(items=table.name), problems, None)
    problems.raise_any()
    own = {name: at for at, name in enumerate(pretest.ids) if name in pool.position}
    if pool.bank.errors is None or pool.bank.dimensions > 1 or not own:
        raise InputError(
            "the priors need the columns a, b, se_a and se_b" if own else "no new item has a prior",
            "give the new items as shadowcat predict-items or calibrate writes them",
            table.name,
        )
    bank = pool.bank.take(pool.positions(own))
    row_of = {name: row for row, name in pool.reading.tables[0].rows.items()}
    table = table.take([row_of[name] for name in own])
    other = bank.by_family(lambda family: family is not NormalOgive)
    fix = f"use 2PNO or 3PNO; divide a logistic slope and its error by {LOGISTIC_METRIC}"
    table.complain(other, "the prior is not of a normal ogive", fix, problems)
    covariance = bank.error_covariance
    flat = np.linalg.det(covariance[:, :2, :2]) < 1e-16
    fix = "give se_a and se_b above 0; to fix an item, put it in the fixed pool"
    table.complain(flat, "the prior has no spread", fix, problems)
    problems.raise_any()
    change = rescaling(pretest.origin, pretest.unit)
    return ItemPriors.alike(len(pretest.ids)).replaced(
        list(own.values()),
        np.column_stack([bank.slopes, bank.intercepts[:, 0]]) @ change.T,
        change @ covariance[:, :2, :2] @ change.T,
        np.column_stack([bank.lower, np.sqrt(covariance[:, -2, -2])]),
    )
