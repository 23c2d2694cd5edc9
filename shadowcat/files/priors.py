"""Priors of ability from tables: a saved regression with its covariates, or a shape."""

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
_LARGEST = 1e100


def read_regression(table: Table, pool: Pool) -> Regression:
    problems = Problems()
    keys = [table.require(column_key(name)) for name in pool.columns("estimate")]
    estimates = np.column_stack([table.numbers(key, problems) for key in keys])
    problems.raise_any()
    terms = [term.casefold() for term in table.text(table.require("TERM"))]
    slopes, levels = _effects(table, terms, estimates)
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


def _effects(
    table: Table, terms: list[str], estimates: Floats
) -> tuple[dict[str, Floats], dict[str, dict[str, Floats]]]:
    """The slopes by covariate, and the effects of levels by covariate and level."""
    slopes: dict[str, Floats] = {}
    levels: dict[str, dict[str, Floats]] = {}
    problems = Problems()
    rows = zip(terms, table.text("COVARIATE"), table.text("LEVEL"), strict=True)
    for at, (term, name, level) in enumerate(rows):
        with problems.gather(table.name, table.lines[at]):
            if term not in _TERMS:
                raise InputError(f"the term {term[:40]!r} is not known", suggest(term, _TERMS))
            if not (np.abs(estimates[at]) < _LARGEST).all():
                raise InputError("an estimate is missing", "give a number")
            if term not in ("slope", "level"):
                continue
            if name in MISSING or (term == "level" and level in MISSING):
                raise InputError(f"the {term}'s name is blank", "give its covariate and any level")
            taken = levels.get(name, {})
            if name in slopes or (taken and term == "slope") or level_key(level) in taken:
                raise InputError(f"{name} already has this effect", "keep one of the rows")
            if term == "slope":
                slopes[name] = estimates[at]
            else:
                levels.setdefault(name, {})[level_key(level)] = estimates[at]
    problems.raise_any()
    return slopes, levels


def read_prior_table(table: Table) -> Mixture:
    """Weights on abilities. With a column sd, each row is a normal component about its ability."""
    problems = Problems()
    keys = [table.require("THETA", "MEAN"), table.require("WEIGHT", "DENSITY")]
    if not len(table):
        raise InputError("the table has no rows", "give each ability a row", table.name)
    keys += ["SD"] if "SD" in table else []
    bounds = [(-FARTHEST, FARTHEST), (0, _LARGEST), (1 / FARTHEST, FARTHEST)]
    columns = [
        table.numbers_within(key, *bounds[at], problems, required=True)
        for at, key in enumerate(keys)
    ]
    problems.raise_any()
    theta, weights, *deviations = np.array(columns)[:, columns[0].argsort()]
    with problems.gather(table.name):
        if deviations:
            return Mixture(weights, theta, deviations[0] ** 2)
        widths = np.gradient(theta) if keys[1] == "DENSITY" and len(theta) > 1 else 1
        return Mixture.of_table(theta, weights * widths)
    raise InputError.of(problems.found)


def find_column(tables: Sequence[Table], name: str) -> tuple[Table, str] | None:
    """The last of the tables that has this column, however punctuated, and the column's key."""
    wanted = covariate_key(name)
    found = ((t, key) for t in reversed(tables) for key in t.keys if covariate_key(key) == wanted)
    return next(found, None)


def read_levels(table: Table, key: str) -> list[str | None]:
    """A categorical column, each level as first spelt, with None where it is missing."""
    first: dict[str, str] = {}
    cells = table.text(key)
    spelt = {cell: first.setdefault(level_key(cell), cell) for cell in dict.fromkeys(cells)}
    return [None if cell in MISSING else spelt[cell] for cell in cells]


def priors_from_covariates(
    regression: Regression, population: Prior, tables: Sequence[Table], problems: Problems
) -> list[Prior | None]:
    """Each examinee's prior, from tables with a row for each. None stands for the population's."""
    place = tables[-1]
    columns = {}
    with problems.gather(place.name):
        regression.check_names(header for table in tables for header in table.headers)
    for name in regression.names:
        if found := find_column(tables, name):
            place, key = found
            if name in regression.slopes:
                columns[name] = place.numbers(key, problems).tolist()
            else:
                columns[name] = read_levels(place, key)
    priors: list[Prior | None] = [None] * len(place)
    for at, line in enumerate(place.lines):
        with problems.gather(place.name, line):
            priors[at] = regression.prior({name: columns[name][at] for name in columns}, population)
    return priors
