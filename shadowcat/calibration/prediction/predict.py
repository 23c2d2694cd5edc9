"""Provisional parameters for new items, from the pool's items with like features."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from shadowcat.calibration.prediction.features import encoded, targets
from shadowcat.calibration.prediction.trees import Prediction as Prediction
from shadowcat.calibration.prediction.trees import Tree
from shadowcat.errors import Problems, suggest
from shadowcat.files.ids import id_header
from shadowcat.files.pool_settings import ID_KEYS, PARAMETERS
from shadowcat.files.reading import Source, read_table
from shadowcat.files.table import Table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool

_NO_FEATURES = re.compile(r"(SE_)?([ABD]\d*|[CGU]|PAR\d+)|COR_[ABC]{2}|MODEL|ROW\.NAMES")


def predict_items(
    model_name: str,
    pool: Pool,
    id_headers: Sequence[str],
    items: Source,
    features: Sequence[str],
    seed: int,
) -> Prediction:
    """Grow a tree for each parameter on the pool, and send the new `items` down it."""
    table = read_table(items, {*ID_KEYS, *pool.attributes}, "new items")
    ids, attributes, keys = _read_columns(table, pool, id_headers, features)
    parameters = targets(pool)
    described, old, new = encoded(pool, table, keys)
    known = ~np.isnan(parameters["a"])
    trees = {letter: Tree(old[known], values[known], seed) for letter, values in parameters.items()}
    predicted = pd.DataFrame({"id": ids, "model": f"{len(trees)}PNO"})
    predicted[["a", "b", "c", "se_a", "se_b", "se_c"]] = 0.0
    for letter, tree in trees.items():
        predicted[letter], predicted[f"se_{letter}"] = np.round(tree.predict(new), 6)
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
