"""Provisional parameters for new items, from the pool's items with like features."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.arrays import Floats
from shadowcat.calibration.prediction.trees import LEAF_SIZE, Feature, Tree
from shadowcat.errors import InputError, Problems, counted, listing, suggest
from shadowcat.files.ids import id_header
from shadowcat.files.pool_settings import ID_KEYS, PARAMETERS
from shadowcat.files.reading import Source, read_table
from shadowcat.files.table import Table
from shadowcat.irt.attributes import Attribute, column_key
from shadowcat.irt.pool import Pool
from shadowcat.irt.scale import Scale
from shadowcat.report.saving import Result

_NO_FEATURES = re.compile(r"(SE_)?([ABD]\d*|[CGU]|PAR\d+)|COR_[ABC]{2}|MODEL|ROW\.NAMES")
_LARGEST = 1e30
"""Trees work in single precision."""


@dataclass(frozen=True, eq=False)
class Prediction(Result):
    """Provisional parameters of new items, whose standard errors make them priors."""

    name: str
    items: pd.DataFrame
    leaves: pd.DataFrame
    explained: dict[str, float]
    """By parameter: the share of its variance that the tree predicts, in cross-validation."""
    features: Sequence[str]
    calibrated: int
    seed: int
    reading: Mapping[str, str]
    """How the pool's items were read."""

    kind = "prediction"
    report = "shadowcat.calibration.prediction.report"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"items": self.items, "leaves": self.leaves}

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "items": len(self.items),
            "calibrated_items": self.calibrated,
            "features": list(self.features),
            "explained": self.explained,
            "seed": self.seed,
        }


def predict_items(
    model_name: str,
    pool: Pool,
    units: Scale,
    id_headers: Sequence[str],
    items: Source,
    features: Sequence[str],
    seed: int,
) -> Prediction:
    """Grow a tree for each parameter on the pool, and send the new `items` down it."""
    table = read_table(items, {*ID_KEYS, *pool.attributes}, "new items")
    ids, attributes, keys = _read_columns(table, pool, id_headers, features)
    parameters = _targets(pool, units)
    described, old, new = _encoded(pool, table, keys)
    known = ~np.isnan(parameters["a"])
    trees = {letter: Tree(old[known], values[known], seed) for letter, values in parameters.items()}
    predicted = pd.DataFrame({"id": ids, "model": f"{len(trees)}PNO"})
    predicted[["a", "b", "c", "se_a", "se_b", "se_c"]] = 0.0
    for letter, tree in trees.items():
        predicted[letter], predicted[f"se_{letter}"] = np.round(tree.predict(new), 9)
    leaves = [(letter, *leaf) for letter, tree in trees.items() for leaf in tree.leaves(described)]
    return Prediction(
        model_name,
        predicted.assign(**{table.header(key): table.text(key) for key in attributes}),
        pd.DataFrame(leaves, columns=["parameter", "leaf", "items", "mean", "sd"]),
        explained={letter: tree.explained for letter, tree in trees.items()},
        features=[table.header(key) for key in keys],
        calibrated=int(known.sum()),
        seed=seed,
        reading=pool.reading.facts,
    )


def _read_columns(
    table: Table, pool: Pool, id_headers: Sequence[str], features: Sequence[str]
) -> tuple[Sequence[str], list[str], list[str]]:
    """The new items' ids, the keys of their attributes, and those of the features among them."""
    problems = Problems()
    header = id_header(table, id_headers)
    id_key = column_key(header) if header else table.require("ID")
    ids = table.ids(id_key, problems)
    if not ids:
        problems.add("there are no items", "give a row for each new item", table.name)
    # Parameters and their errors are what is predicted, whatever the pool calls them.
    barred = {id_key}
    for read in pool.reading.tables:
        headers = [name for role in (*PARAMETERS, "model") for name in read.roles.get(role, ())]
        barred.update(map(column_key, [*headers, *read.errors]))
    keys = [key for key in table.keys if key not in barred and not _NO_FEATURES.fullmatch(key)]
    shared = [key for key in keys if key in pool.attributes]
    for name in [name for name in features if column_key(name) not in shared]:
        fix = suggest(name, map(table.header, shared)) if shared else "add it to both"
        problems.add(f"{name} is not a feature of both the pool and the new items", fix, table.name)
    problems.raise_any()
    return ids, keys, [column_key(name) for name in features] or shared


def _targets(pool: Pool, units: Scale) -> dict[str, Floats]:
    """a, b and, if most items have it, c, as normal ogives in these units; NaN for other items."""
    bank = pool.bank
    usable = (bank.top_scores == 1) & (bank.dimensions == 1)
    if usable.sum() < 2 * LEAF_SIZE:
        raise InputError(
            f"the pool has {counted(usable.sum(), 'item')} scored right or wrong on one dimension",
            f"trees need at least {2 * LEAF_SIZE}, and some hundreds to be of use",
        )
    slopes = np.where(usable, bank.slopes[:, 0], np.nan)
    metric = bank.by_family(lambda family: family.metric)
    difficulties = units.intercept - units.slope * bank.intercepts[:, 0] / slopes
    values = {"a": slopes / metric / units.slope, "b": difficulties}
    if 2 * (bank.lower[usable] > 0).sum() > usable.sum():
        values["c"] = np.where(usable, bank.lower, np.nan)
    return values


def _encoded(pool: Pool, table: Table, keys: list[str]) -> tuple[list[Feature], Floats, Floats]:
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
