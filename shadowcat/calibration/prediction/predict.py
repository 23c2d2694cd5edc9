"""Provisional parameters for new items, from the pool's items with like features."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from shadowcat.calibration.prediction.features import encoded, targets
from shadowcat.calibration.prediction.trees import Prediction, Tree
from shadowcat.errors import Problems, suggest
from shadowcat.files.ids import id_header
from shadowcat.files.layout import PARAMETERS
from shadowcat.files.pool_settings import ID_KEYS
from shadowcat.files.reading import Source, read_table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool

_NO_FEATURES = re.compile(r"(SE_)?([ABD]\d*|[CGU]|PAR\d+)|COR_[ABC]{2}|MODEL|ROW\.NAMES")


def _parameter_keys(pool: Pool) -> set[str]:
    """They are what is predicted, whatever the pool calls them."""
    tables = pool.reading.tables
    headers = [h for t in tables for role in (*PARAMETERS, "model") for h in t.roles.get(role, ())]
    return set(map(column_key, [*headers, *(h for table in tables for h in table.errors)]))


def predict_items(
    model_name: str,
    pool: Pool,
    id_headers: Sequence[str],
    items: Source,
    features: Sequence[str],
    seed: int,
) -> Prediction:
    problems = Problems()
    table = read_table(items, {*ID_KEYS, *pool.attributes}, "new items")
    header = id_header(table, id_headers)
    id_key = column_key(header) if header else table.require("ID")
    ids = table.ids(id_key, problems)
    if not ids:
        problems.add("there are no items", "give a row for each new item", table.name)
    barred = {id_key, *_parameter_keys(pool)}
    others = [key for key in table.keys if key not in barred and not _NO_FEATURES.fullmatch(key)]
    shared = [key for key in others if key in pool.attributes]
    for name in [name for name in features if column_key(name) not in shared]:
        fix = suggest(name, map(table.header, shared)) if shared else "add it to both"
        problems.add(f"{name} is not a feature of both the pool and the new items", fix, table.name)
    problems.raise_any()
    keys = [column_key(name) for name in features] or shared
    parameters = targets(pool)
    described, old, new = encoded(pool, table, keys)
    columns, leaves, explained = {"c": np.zeros(len(ids)), "se_c": np.zeros(len(ids))}, [], {}
    for letter, values in parameters.items():
        known = ~np.isnan(values)
        tree = Tree(old[known], values[known], seed)
        columns[letter], columns[f"se_{letter}"] = tree.predict(new)
        leaves += [(letter, *leaf) for leaf in tree.leaves(described)]
        explained[letter] = tree.explained
    ordered = {name: columns[name].round(6) for name in ["a", "b", "c", "se_a", "se_b", "se_c"]}
    kept = {table.header(key): table.text(key) for key in others}
    return Prediction(
        model_name,
        pd.DataFrame({"id": ids, "model": f"{len(parameters)}PNO", **ordered, **kept}),
        pd.DataFrame(leaves, columns=["parameter", "leaf", "items", "mean", "sd"]),
        explained,
        [table.header(key) for key in keys],
        int((~np.isnan(parameters["a"])).sum()),
        seed,
        pool.reading.facts,
    )
