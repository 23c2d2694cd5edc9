"""What a calibration reads: the answers, the examinees' groups, and priors on the new items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shadowcat.arrays import Ints
from shadowcat.calibration.fixed_pool import FixedPool
from shadowcat.calibration.item_list import ItemList
from shadowcat.calibration.item_priors import ItemPriors, rescaling
from shadowcat.calibration.new_items import NewItems, errors_of, values_of
from shadowcat.calibration.sample import Sample
from shadowcat.errors import InputError, Problems, listing, suggest
from shadowcat.files.names import ItemHeaders
from shadowcat.files.pool import PoolTables, build_pool
from shadowcat.files.pool_settings import PoolSettings
from shadowcat.files.priors import find_column, read_levels
from shadowcat.files.reading import Source, read_table
from shadowcat.files.responses import Responses, read_responses
from shadowcat.files.table import Table
from shadowcat.irt.bank import Bank
from shadowcat.irt.families import FAMILIES
from shadowcat.irt.scale import from_scale

_MOST_GROUPS = 200
_FEWEST_ALIKE = 3
"""Fewer items than this may all lack their top score by chance."""
_FARTHEST_PRIOR = 8
"""In deviations of ability. Priors that typically lie further out are on another scale."""


class Coding(NamedTuple):
    """How the answers are coded, and how the slopes are to be written."""

    lowest_score: int | None
    skipped: str
    scaling: float


class Retakes(NamedTuple):
    """How many sessions repeat an item that their examinee had before."""

    left_out: int = 0
    kept: int = 0


class Pretest(NamedTuple):
    """The `sample` with its labels. Both methods work on the scale (θ − origin) / unit."""

    sample: Sample
    ids: Sequence[str]
    items: NewItems
    anchors: Ints
    """The places in the fixed pool of the sample's fixed items."""
    group_names: Sequence[str]
    unanswered: Sequence[str]
    """Items that the tables name but nobody answered, which are left out."""
    left_out: Sequence[str]
    """Estimated items that `pool.where` drops, such as retired ones, and no table lists as new."""
    skips: int
    retakes: Retakes
    fixed: FixedPool | None
    coding: Coding
    origin: float
    unit: float


def read_pretest(
    responses: Source,
    listed: ItemList,
    fixed: FixedPool | None,
    coding: Coding,
    group: str | None,
    ignore: Sequence[str],
) -> Pretest:
    """Examinees who answered no new item are left out. The items have the default priors."""
    origin, unit = fixed.scale() if fixed else (0.0, 1.0)
    pool = fixed.pool if fixed else None
    ignored = [*ignore, group] if group else list(ignore)
    answered = read_responses(responses, pool, ignored, listed.top_scores, coding.lowest_score)
    skips = answered.skips.nnz
    answered = answered.counting(coding.skipped)
    known, new, unanswered = _split_items(answered, len(pool) if pool else 0)
    rows: Ints = np.flatnonzero(np.diff(answered.scores[:, new].indptr))
    rows, retakes = _without_retakes(answered, rows, new) if fixed else (rows, Retakes())
    group_names, groups = _read_groups(answered, group, rows)
    scores = answered.scores[rows]
    known = np.intersect1d(known, scores.indices)
    sample = Sample(scores[:, new], groups)
    if fixed:
        bank = fixed.pool.bank.take(known).rescaled(np.array([origin]), np.array([[unit]]))
        sample = replace(sample, fixed=(bank, scores[:, known]))
    ids = [answered.items[at] for at in new]
    _check_links(sample, ids, answered.about.name)
    if coding.lowest_score:
        _check_stated_tops(sample, ids, listed)
    unanswered += _listed_only(listed, answered, ignore)
    tops = answered.top_scores[new]
    models = [listed.model(name, top) for name, top in zip(ids, tops.tolist(), strict=True)]
    rasch_slope = fixed.rasch_slope if fixed else coding.scaling
    items = NewItems.of(models, tops, ItemPriors.alike(len(ids)), rasch_slope)
    dropped = pool.reading.left_out - listed.named if pool else ()
    labels = group_names, unanswered, [name for name in ids if name in dropped]
    return Pretest(sample, ids, items, known, *labels, skips, retakes, fixed, coding, origin, unit)


def _without_retakes(answered: Responses, rows: Ints, new: Ints) -> tuple[Ints, Retakes]:
    """Remembered anchors make an examinee seem abler, and so every new item harder."""
    names = np.array(answered.examinees, object)
    sessions, items = answered.scores.nonzero()
    pairs = pd.factorize(names)[0][sessions] * len(answered.items) + items
    again = sessions[pd.Index(pairs).duplicated() & (names != "")[sessions]]
    others = np.setdiff1d(rows, again)
    count = len(rows) - len(others)
    if count and not np.isin(new, answered.scores[others].indices).all():
        return rows, Retakes(kept=count)
    return others, Retakes(left_out=count)


def _check_stated_tops(sample: Sample, ids: Sequence[str], listed: ItemList) -> None:
    """Beside answers coded 1 to 5, a max_score of 5 would add a sixth score to every item."""
    highest = dict(zip(ids, sample.scores.max(axis=0).toarray().ravel() - 1, strict=True))
    unreached = [top - highest[name] for name, top in listed.tops.items() if name in highest]
    if listed.listed and len(unreached) >= _FEWEST_ALIKE and min(unreached) > 0:
        raise InputError(
            "nobody reached any item's max_score, which counts from 0 even where the answers count"
            " from 1",
            "lower each by 1, so that it is 4 for the codes 1 to 5; or code the answers from 0",
            listed.listed[0],
        )


def _check_links(sample: Sample, ids: Sequence[str], file: str) -> None:
    if apart := [ids[at] for at in np.flatnonzero(sample.linked_sets()).tolist()]:
        base = "the fixed pool" if sample.fixed else "the first group"
        raise InputError(
            f"no common items link {listing(apart)} to {base}, so they have no place on its scale",
            "add answers to common items, check their ids, or calibrate these items by themselves",
            file,
        )


def _listed_only(listed: ItemList, answered: Responses, ignore: Sequence[str]) -> list[str]:
    """The items of the user's list that the answers do not name. A misspelt id would be one."""
    if listed.listed is None:
        return []
    file, ids = listed.listed
    named = {*answered.items, *ignore}
    if named.isdisjoint(ids):
        cause = "the answers name none of these items"
        raise InputError(cause, "give them a column id with the ids that the answers use", file)
    return [name for name in ids if name not in named]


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


def with_priors(pretest: Pretest, priors: Source | ItemPriors) -> Pretest:
    """Items that a table of priors lacks keep the default prior."""
    items = pretest.items
    if isinstance(priors, ItemPriors):
        chosen = priors.with_steps(items.tops)
    else:
        chosen = items.priors.replaced(*_read_priors(priors, pretest))
    return pretest._replace(items=replace(items, priors=chosen))


def _read_priors(source: Source, pretest: Pretest) -> tuple[Ints, ItemPriors]:
    """The new items that the table has, and their priors."""
    table, bank, own = _prior_items(source, pretest)
    items = pretest.items
    problems = Problems()
    kinds = np.array([FAMILIES.index(items.models[at].family) for at in own])
    tops = items.tops[own]
    other = (bank.top_scores != tops) | ((bank.kinds != kinds) & (tops > 1))
    fix = "give the item that model and max_score with --items, or take this row out"
    table.complain(other, "the prior is of another model, or has other scores", fix, problems)
    problems.raise_any()
    change = rescaling(pretest.origin, pretest.unit, bank.intercepts.shape[1])
    metric = bank.by_family(lambda family: family.metric)[:, None]
    mean = np.nan_to_num(values_of(bank)) @ change.T / metric
    errors = change @ errors_of(bank) / metric[..., None]
    covariance = errors @ errors.mT
    estimated = (np.flatnonzero(row) for row in items.estimated[own, : items.categories])
    pairs = zip(covariance, estimated, strict=True)
    flat = [np.linalg.eigvalsh(each[np.ix_(at, at)])[0] < 1e-12 for each, at in pairs]
    fix = "give se_a and se_b above 0; to fix an item, put it in the fixed pool"
    table.complain(flat, "the prior has no spread", fix, problems)
    if np.median(np.abs(mean[:, 1] / mean[:, 0])) > _FARTHEST_PRIOR:
        fix = "name the model whose units they are in with --fixed"
        problems.add("the priors are far from the scale of ability", fix, table.name)
    problems.raise_any()
    guessing = np.column_stack([bank.lower, np.sqrt(bank.error_covariance[:, -2, -2])])
    return own, ItemPriors(mean, covariance, guessing)


def _prior_items(source: Source, pretest: Pretest) -> tuple[Table, Bank, Ints]:
    """The table's rows about new items, read in the units of the pool, and those items' places."""
    problems = Problems()
    table = read_table(source, ItemHeaders(), "priors")
    on_scale = bool(pretest.fixed and pretest.fixed.settings.on_scale)
    scaling = pretest.coding.scaling
    settings = PoolSettings(items=table.name, scaling=scaling, on_scale=on_scale, partial=True)
    pool = build_pool(PoolTables([table]), settings, problems, None)
    problems.raise_any()
    own = {name: at for at, name in enumerate(pretest.ids) if name in pool.position}
    bank = pool.bank
    if bank.errors is None or bank.dimensions > 1 or not own:
        raise InputError(
            "the priors need the columns a, b, se_a and se_b" if own else "no new item has a prior",
            "give the new items as shadowcat predict-items or calibrate writes them",
            table.name,
        )
    if pretest.fixed and on_scale:
        bank = from_scale(bank, [pretest.fixed.units], np.array(pool.reading.slopeless))
    row_of = {name: row for row, name in pool.reading.tables[0].rows.items()}
    rows = [row_of[name] for name in own]
    return table.take(rows), bank.take(pool.positions(own)), np.array(list(own.values()))
