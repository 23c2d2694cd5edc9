"""Empirical priors from a model's pool: for new items by their features, for people by theirs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import Problems, suggest
from shadowcat.files.ids import id_header
from shadowcat.files.layout import PARAMETERS
from shadowcat.files.people import read_roster
from shadowcat.files.pool_settings import ID_KEYS
from shadowcat.files.priors import find_column, read_levels
from shadowcat.files.reading import Source, read_table
from shadowcat.files.responses import read_responses
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool
from shadowcat.section import checked_seed
from shadowcat.simulation.workers import Progress

if TYPE_CHECKING:
    from shadowcat.calibration.regression import PriorFit
    from shadowcat.calibration.trees import Prediction
    from shadowcat.model.core import Model

_NO_FEATURES = re.compile(r"(SE_)?([ABD]\d*|[CGU]|PAR\d+)|COR_[ABC]{2}|MODEL|ROW\.NAMES")
_LARGEST_COVARIATE = 1e30


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def fit_prior(
    model: Model,
    responses: Source,
    covariates: str | Sequence[str] = (),
    *,
    categorical: str | Sequence[str] = (),
    examinees: Source | None = None,
    ignore: Sequence[str] = (),
    progress: Progress | None = None,
) -> PriorFit:
    """Regress ability on columns of the `responses` or of the `examinees`.

    A covariate is categorical if it holds only text, or is named in `categorical`.
    """
    from shadowcat.calibration.regression import fit_regression

    factors, problems = _names(categorical), Problems()
    names = _names([*_names(covariates), *factors])
    skipped = [*_names(ignore), *model.on_trial]
    answered = read_responses(
        responses, model.pool, [*skipped, *names], lowest_score=model.settings.scoring.stated_lowest
    )
    _, scores, tables = read_roster(model.pool, examinees, answered, names, problems)
    assert scores is not None
    columns: dict[str, Floats | list[str | None]] = {}
    for name in names:
        found = find_column(tables, name)
        if found is None:
            headers = [h for table in tables for h in table.headers if h not in model.pool.position]
            fix = suggest(name, headers)
            if examinees is None:
                fix += ", or give the table that has it with --examinees"
            problems.add(f"there is no column {name}", fix, tables[-1].name)
            continue
        table, key = found
        parsed = [table.number(cell) for cell in set(table.text(key))]
        if name in factors or all(number is None or np.isnan(number) for number in parsed):
            columns[table.header(key)] = read_levels(table, key)
        else:
            columns[table.header(key)] = table.numbers_within(
                key, -_LARGEST_COVARIATE, _LARGEST_COVARIATE, problems
            )
    problems.raise_any()
    start = model.settings.ability.prior(model.pool.bank.dimensions)
    return fit_regression(model.name, model.pool, start, scores, columns, progress)


def _parameter_keys(pool: Pool) -> set[str]:
    """They are what is predicted, whatever the pool calls them."""
    tables = pool.reading.tables
    headers = [h for t in tables for role in (*PARAMETERS, "model") for h in t.roles.get(role, ())]
    return set(map(column_key, [*headers, *(h for table in tables for h in table.errors)]))


def predict_items(
    model: Model, items: Source, features: str | Sequence[str] = (), *, seed: int | None = None
) -> Prediction:
    """Provisional parameters for new `items`, by trees grown on the pool's right-or-wrong items.

    The `features` are by default the columns that the new items share with the pool.
    """
    import pandas as pd

    from shadowcat.calibration.trees import Prediction, Tree
    from shadowcat.model.features import encoded, targets

    pool, seed, problems = model.pool, checked_seed(seed), Problems()
    table = read_table(items, {*ID_KEYS, *pool.attributes}, "new items")
    header = id_header(table, model.settings.pool.columns.id)
    id_key = column_key(header) if header else table.require("ID")
    ids = table.ids(id_key, problems)
    if not ids:
        problems.add("there are no items", "give a row for each new item", table.name)
    barred = {id_key, *_parameter_keys(pool)}
    others = [key for key in table.keys if key not in barred and not _NO_FEATURES.fullmatch(key)]
    shared = [key for key in others if key in pool.attributes]
    for name in [name for name in _names(features) if column_key(name) not in shared]:
        fix = suggest(name, map(table.header, shared)) if shared else "add it to both"
        problems.add(f"{name} is not a feature of both the pool and the new items", fix, table.name)
    problems.raise_any()
    keys = [column_key(name) for name in _names(features)] or shared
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
        model.name,
        pd.DataFrame({"id": ids, "model": f"{len(parameters)}PNO", **ordered, **kept}),
        pd.DataFrame(leaves, columns=["parameter", "leaf", "items", "mean", "sd"]),
        explained,
        [table.header(key) for key in keys],
        int((~np.isnan(parameters["a"])).sum()),
        seed,
        pool.reading.facts,
    )
