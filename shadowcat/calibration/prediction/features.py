"""A pool and some new items, as the numbers that regression trees take."""

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.calibration.prediction.trees import LEAF_SIZE, Feature
from shadowcat.errors import InputError, Problems, counted, listing
from shadowcat.files.table import Table
from shadowcat.irt.attributes import Attribute
from shadowcat.irt.pool import Pool

_LARGEST = 1e30
"""Trees work in single precision."""


def targets(pool: Pool) -> dict[str, Floats]:
    """a, b and, if most items have it, c, on the normal metric; NaN for polytomous items."""
    bank = pool.bank
    usable = (bank.top_scores == 1) & (bank.dimensions == 1)
    if usable.sum() < 2 * LEAF_SIZE:
        raise InputError(
            f"the pool has {counted(usable.sum(), 'item')} scored right or wrong on one dimension",
            f"trees need at least {2 * LEAF_SIZE}, and some hundreds to be of use",
        )
    slopes = np.where(usable, bank.slopes[:, 0], np.nan)
    metric = bank.by_family(lambda family: family.metric)
    values = {"a": slopes / metric, "b": -bank.intercepts[:, 0] / slopes}
    if 2 * (bank.lower[usable] > 0).sum() > usable.sum():
        values["c"] = np.where(usable, bank.lower, np.nan)
    return values


def encoded(pool: Pool, table: Table, keys: list[str]) -> tuple[list[Feature], Floats, Floats]:
    """The features, with their values for the pool and for the new items. Tags count singly."""
    problems = Problems()
    features = []
    columns = []
    for key in keys:
        attribute = pool.attributes[key]
        if attribute.numbers is not None:
            new = table.numbers_within(key, -_LARGEST, _LARGEST, problems)
            features.append(Feature(table.header(key)))
            columns.append(np.append(attribute.numbers.clip(-_LARGEST, _LARGEST), new))
            continue
        cells = attribute.cells + tuple(table.text(key))
        rows = np.arange(len(cells))
        places = Attribute(key, cells, tagged=attribute.has_tags or attribute.tagged).by_spelling
        # A new item with no value that the pool has is missing on every level.
        familiar = [at for tagged in places.values() if min(tagged) < len(pool) for at in tagged]
        known = (rows < len(pool)) | np.isin(rows, familiar)
        for level in sorted(tag for tag, at in attribute.by_tag.items() if len(at) >= LEAF_SIZE):
            has_level = np.isin(rows, places.get(attribute.spelling(level), []))
            features.append(Feature(table.header(key), level or "blank"))
            columns.append(np.where(known, has_level, np.nan))
    if not features:
        problems.add(
            f"the new items have no feature that {LEAF_SIZE} items of the pool share",
            f"give them columns of the pool: {listing(map(str.lower, pool.attributes), 20)}",
            table.name,
        )
    problems.raise_any()
    values = np.column_stack(columns)
    return features, values[: len(pool)], values[len(pool) :]
