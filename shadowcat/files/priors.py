"""Priors of ability from tables: a saved regression with its covariates, or a shape."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import InputError, Problems, suggest
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import FARTHEST, Mixture, Prior
from shadowcat.irt.regression import Regression, covariate_key, level_key

_TERMS = ("intercept", "slope", "level", "variance", "covariance")


def read_regression(table: Table, pool: Pool) -> Regression:
    problems = Problems()
    keys = [table.require(column_key(name)) for name in pool.columns("estimate")]
    estimates = np.column_stack([table.numbers(key, problems) for key in keys])
    problems.raise_any()
    terms = [term.casefold() for term in table.text(table.require("TERM"))]
    rows = zip(
        terms, table.text("COVARIATE"), table.text("LEVEL"), estimates, table.lines, strict=True
    )
    slopes: dict[str, Floats] = {}
    levels: dict[str, dict[str, Floats]] = {}
    for term, name, level, values, line in rows:
        with problems.gather(table.name, line):
            if term not in _TERMS:
                raise InputError(f"the term {term[:40]!r} is not known", suggest(term, _TERMS))
            if not (np.abs(values) < 1e100).all():
                raise InputError("an estimate is missing", "give a number")
            if term not in ("slope", "level"):
                continue
            if not name or (term == "level" and not level):
                raise InputError(f"the {'level' if name else 'covariate'} is blank", "name it")
            taken = levels.get(name, {})
            if name in slopes or (taken and term == "slope") or level_key(level) in taken:
                raise InputError(f"{name} already has this effect", "keep one of the rows")
            if term == "slope":
                slopes[name] = values
            else:
                levels.setdefault(name, {})[level_key(level)] = values
    problems.raise_any()
    intercepts = estimates[[term == "intercept" for term in terms]]
    covariance = estimates[[term.endswith("variance") for term in terms]]
    with problems.gather(table.name):
        if len(intercepts) != 1 or len(covariance) != len(keys):
            raise InputError(
                "the regression needs one intercept row, and a covariance row for each dimension",
                "use the table that shadowcat fit-prior writes",
            )
        covariance = Prior(np.zeros(len(keys)), covariance).covariance
    problems.raise_any()
    return Regression(intercepts[0], slopes, levels, covariance)


def read_prior_table(table: Table) -> Mixture:
    """Weights on abilities. With a column sd, each row is a normal component about its ability."""
    problems = Problems()
    keys = [table.require("THETA", "MEAN"), table.require("WEIGHT", "DENSITY")]
    keys += ["SD"] if "SD" in table else []
    columns = [table.numbers(key, problems) for key in keys]
    problems.raise_any()
    for key, values, least in zip(keys, columns, [-FARTHEST, 0, 1 / FARTHEST], strict=False):
        most = 1e100 if key == keys[1] else FARTHEST
        for at in np.flatnonzero(~((values >= least) & (values <= most)))[:50]:
            cause = f"{table.header(key)} is {table.text(key)[at] or 'blank'}"
            problems.add(cause, f"give a number from {least:g}", table.name, table.lines[at])
    problems.raise_any()
    theta, weights, *deviations = np.array(columns)[:, columns[0].argsort()]
    with problems.gather(table.name):
        if deviations:
            return Mixture(weights, theta, deviations[0] ** 2)
        widths = np.gradient(theta) if keys[1] == "DENSITY" and len(theta) > 1 else 1
        return Mixture.of_table(theta, weights * widths)
    raise InputError.of(problems.found)


def find_covariate(tables: Sequence[Table], name: str) -> tuple[Table, str] | None:
    """The last of the tables that has this column, and the column's key."""
    for table in reversed(tables):
        for key in table.keys:
            if covariate_key(key) == covariate_key(name):
                return table, key
    return None


def read_levels(table: Table, key: str) -> list[str | None]:
    """A categorical column, each level as first spelt, with None where it is missing."""
    first: dict[str, str] = {}
    cells = table.text(key)
    spelt = {cell: first.setdefault(level_key(cell), cell) for cell in dict.fromkeys(cells)}
    return [None if cell in MISSING else spelt[cell] for cell in cells]


def priors_from_covariates(
    regression: Regression, population: Prior, tables: Sequence[Table], problems: Problems
) -> list[Prior | None] | None:
    """Each examinee's prior, from tables with a row for each. None if a column is absent."""
    with problems.gather(tables[-1].name):
        regression.check_names(header for table in tables for header in table.headers)
    columns: list[Sequence[object]] = []
    for name in regression.names:
        found = find_covariate(tables, name)
        if found is None:
            return None
        table, key = found
        numeric = name in regression.slopes
        columns.append(table.numbers(key, problems).tolist() if numeric else read_levels(*found))
    priors: list[Prior | None] = []
    for values, line in zip(
        zip(*columns, strict=True), table.lines if columns else [], strict=True
    ):
        priors.append(None)
        with problems.gather(table.name, line):
            known = dict(zip(regression.names, values, strict=True))
            priors[-1] = regression.prior(known, population)
    return priors or None
