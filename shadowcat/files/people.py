"""Examinees from a table: their true abilities, their own priors, their responses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.errors import InputError, Problems, listing, suggest
from shadowcat.files.priors import priors_from_covariates
from shadowcat.files.reading import Source, read_table
from shadowcat.files.responses import EXAMINEE_KEYS, RESPONSE_KEYS, read_responses
from shadowcat.files.table import Table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import FARTHEST, Prior
from shadowcat.irt.regression import Regression, covariate_key
from shadowcat.simulation.people import People

_STEMS = ("true_theta", "prior_mean", "prior_sd")


def read_people(
    pool: Pool,
    population: Prior,
    examinees: Source | None,
    responses: Source | None,
    ignore: Sequence[str] = (),
    regression: Regression | None = None,
) -> People:
    """From either table or both. With both, the responses say who is tested and in what order."""
    problems, covariates = Problems(), regression.names if regression else []
    ids, scores, tables = read_tables(pool, examinees, responses, ignore, covariates, problems)
    true_theta, means, deviations = (_values(tables, pool, stem, problems) for stem in _STEMS)
    if true_theta is not None:
        for at in np.flatnonzero(~(np.abs(true_theta) <= FARTHEST).all(axis=1))[:50]:
            cause, fix = "the true ability is missing or extreme", "give every examinee one"
            problems.add(cause, fix, tables[-1].name, tables[-1].lines[at])
    priors = _priors(tables[-1], population, means, deviations, problems)
    if regression and (found := priors_from_covariates(regression, population, tables, problems)):
        priors = [own or predicted for own, predicted in zip(priors or found, found, strict=False)]
    speed_key = tables[-1].find("TRUE_SPEED")
    speeds = tables[-1].numbers(speed_key, problems) if speed_key else None
    for at in [] if speeds is None else np.flatnonzero(~(np.abs(speeds) <= 10))[:50]:
        cause, fix = "true_speed is missing or extreme", "give a number from -10 to 10"
        problems.add(cause, fix, tables[-1].name, tables[-1].lines[at])
    unused = all(part is None for part in (true_theta, priors, speeds, regression))
    if (
        unused
        and examinees is not None
        and len(tables[-1].headers) > bool(tables[-1].find(*EXAMINEE_KEYS))
    ):
        problems.add(
            f"none of the columns {listing(tables[-1].headers)} gives an ability or a prior",
            f"call the ability {pool.columns('true_theta')[0]}; covariates need ability.regression",
            tables[-1].name,
        )
    problems.raise_any()
    sessions = tables[0].text("SESSION") if scores is not None and "SESSION" in tables[0] else None
    return People(ids, true_theta, priors, scores, speeds, sessions)


def read_tables(
    pool: Pool, examinees: Source | None, responses: Source | None, ignore: Sequence[str],
    covariates: Sequence[str], problems: Problems,
) -> tuple[tuple[str, ...], sparse.csr_array | None, list[Table]]:  # fmt: skip
    """The examinees' ids, their scores, and each table with one row for each of them."""
    tables, scores, wanted = [], None, {covariate_key(name) for name in covariates}
    if responses is not None:
        expected = RESPONSE_KEYS | {column_key(item) for item in pool.ids}
        table = read_table(responses, expected, "responses")
        skipped = [header for header in table.headers if covariate_key(header) in wanted]
        answered = read_responses(table, pool, [*ignore, *skipped])
        ids, scores = answered.examinees, answered.scores
        tables.append(answered.about)
    if examinees is not None:
        expected = frozenset({*EXAMINEE_KEYS, *map(column_key, [*_STEMS, *covariates])})
        table = read_table(examinees, expected, "examinees")
        key = table.find(*EXAMINEE_KEYS)
        numbered = tuple(str(at + 1) for at in range(len(table)))
        own = table.ids(key, problems, "examinee") if key else numbered
        _check_header(table, pool, problems)
        tables.append(table if scores is None else _matched(table, own, ids))
        ids = own if scores is None else ids
    return ids, scores, tables


def _check_header(table: Table, pool: Pool, problems: Problems) -> None:
    """Other columns may be covariates, but one that is nearly ours would be ignored in silence."""
    if not len(table):
        raise InputError("there are no examinees", "give a row for each", table.name)
    table.refuse_twins()
    ours = [name for stem in _STEMS for name in pool.columns(stem)]
    known = {column_key(name).replace("_", ".") for name in [*ours, "true_theta_composite"]}
    has_truth = table.find(column_key(ours[0]))
    for key in table.keys:
        stem = key.replace("_", "").replace(".", "")
        nearly = stem.startswith(("TRUETH", "PRIORM", "PRIORS", "PRIORV"))
        if key.replace("_", ".") not in known and (nearly or (key == "THETA" and not has_truth)):
            header = table.header(key)
            problems.add(f"the column {header} is not known", suggest(header, ours), table.name)


def _matched(table: Table, own: tuple[str, ...], ids: tuple[str, ...]) -> Table:
    row_of = {name: at for at, name in enumerate(own)}
    lacking = [name for name in ids if name not in row_of]
    if lacking:
        raise InputError(
            f"there is no row for {listing(lacking)}, who have responses",
            "give every examinee a row",
            table.name,
        )
    return table.take([row_of[name] for name in ids])


def _values(tables: list[Table], pool: Pool, stem: str, problems: Problems) -> Floats | None:
    """Examinees × dimensions, from the last table that has these columns."""
    keys = [column_key(name) for name in pool.columns(stem)]
    for table in reversed(tables):
        if table.find(*keys):
            return np.column_stack([table.numbers(table.require(key), problems) for key in keys])
    return None


def _priors(
    table: Table,
    population: Prior,
    means: Floats | None,
    deviations: Floats | None,
    problems: Problems,
) -> list[Prior | None] | None:
    """Each examinee's own prior. What is blank, and the correlations, are the population's."""
    if means is None and deviations is None:
        return None
    blank = np.full((len(table), len(population.mean)), np.nan)
    rows = zip(blank if means is None else means, blank if deviations is None else deviations,
               table.lines, strict=True)  # fmt: skip
    priors: list[Prior | None] = []
    for mean, deviation, line in rows:
        with problems.gather(table.name, line):
            if ((deviation <= 0) | (deviation > FARTHEST)).any():
                raise InputError(
                    "the prior's deviation is extreme, or not above 0", "give a positive one"
                )
            stretch = np.nan_to_num(deviation / population.deviations, nan=1.0)
            centre = np.where(np.isnan(mean), population.mean, mean)
            known = not (np.isnan(mean).all() and np.isnan(deviation).all())
            covariance = population.covariance * np.outer(stretch, stretch)
            priors.append(Prior(centre, covariance) if known else None)
    return priors
