"""Examinees from a table: their true abilities, their own priors, their responses."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.errors import InputError, Problems, listing, suggest
from shadowcat.files.ids import likely_ids, row_names
from shadowcat.files.priors import find_column, priors_from_covariates
from shadowcat.files.reading import Source, read_table
from shadowcat.files.responses import ABOUT_PEOPLE, EXAMINEE_KEYS, Responses
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import FARTHEST, Prior
from shadowcat.irt.regression import Regression, covariate_key
from shadowcat.simulation.people import People

_STEMS = ("true_theta", "prior_mean", "prior_sd")
_TOP_SPEED = 10

log = logging.getLogger("shadowcat")


class Roster(NamedTuple):
    ids: tuple[str, ...]
    scores: sparse.csr_array | None
    tables: list[Table]
    """Those of the responses and of the examinees, if given, with one row for each examinee."""


def read_people(
    pool: Pool,
    population: Prior,
    examinees: Source | None,
    answered: Responses | None,
    regression: Regression | None = None,
) -> People:
    """From a table of examinees, responses or both. Responses say who is tested, in what order."""
    problems = Problems()
    covariates = regression.names if regression else []
    ids, scores, tables = read_roster(pool, examinees, answered, covariates, problems)
    true_theta = _values(tables, pool.columns("true_theta"), problems, required=True)
    speeds = _values(tables, ["true_speed"], problems, -_TOP_SPEED, _TOP_SPEED, required=True)
    means = _values(tables, pool.columns("prior_mean"), problems)
    deviations = _values(tables, pool.columns("prior_sd"), problems, 1 / FARTHEST)
    problems.raise_any()
    priors = _own_priors(tables[-1], population, means, deviations, problems)
    if regression:
        predicted = priors_from_covariates(regression, population, tables, problems)
        priors = [own or other for own, other in zip(priors, predicted, strict=True)]
    problems.raise_any()
    if absent := [name for name in covariates if not find_column(tables, name)]:
        log.warning(f"No column gives {listing(absent)}, so ability.regression gives no priors.")
    granted = _accommodations(tables)
    if examinees is not None and not regression:
        used = any(part is not None for part in (true_theta, speeds, means, deviations, granted))
        _point_out_spare_columns(tables[-1], pool, used)
    sessions = tables[0].text("SESSION") if scores is not None and "SESSION" in tables[0] else None
    speeds = None if speeds is None else speeds[:, 0]
    own_priors = priors if any(priors) else None
    people = People(ids, true_theta, own_priors, None, speeds, sessions, accommodations=granted)
    if answered is None:
        return people
    is_export = answered.complete is not None and "REASON" in answered.about
    reasons = answered.about.text("REASON") if is_export else None
    responses = answered.scores + answered.marks
    people = replace(people, responses=responses, complete=answered.complete, reasons=reasons)
    return replace(people, forms=answered.about.names("FORM"))


def _accommodations(tables: list[Table]) -> list[tuple[str, ...]] | None:
    """Each examinee's, from the last table that has the column."""
    for table in reversed(tables):
        if key := table.find("ACCOMMODATIONS", "ACCOMMODATION"):
            names = (map(str.strip, re.split("[;,|]", cell)) for cell in table.text(key))
            return [tuple(name for name in each if name not in MISSING) for each in names]
    return None


def read_roster(
    pool: Pool,
    examinees: Source | None,
    answered: Responses | None,
    covariates: Sequence[str],
    problems: Problems,
) -> Roster:
    roster = Roster((), None, [])
    if answered is not None:
        roster = Roster(answered.examinees, answered.scores, [answered.about])
    if examinees is None:
        return roster
    expected = {*EXAMINEE_KEYS, "ACCOMMODATIONS", *map(column_key, [*_STEMS, *covariates])}
    table = read_table(examinees, expected, "examinees")
    _check_header(table, pool, problems)
    key = _examinee_key(table, covariates)
    # Rows that are matched to the responses by their numbers must keep them.
    table = table.with_gaps() if key is None and answered is not None else table
    ids = table.ids(key, problems, "examinee")
    if answered is None:
        return Roster(ids, None, [table])
    matched = table.rows_for(ids, roster.ids, "give a row to everyone with responses")
    return roster._replace(tables=[answered.about, matched])


def _examinee_key(table: Table, covariates: Sequence[str]) -> str | None:
    """The key of the column that names the examinees; None only if no column could."""
    taken = set(map(covariate_key, covariates))
    others = [h for h in table.headers if covariate_key(h) not in taken]
    named = [key for key in EXAMINEE_KEYS if key in map(column_key, others)]
    if key := next(iter(named), None) or column_key(row_names(table) or ""):
        return key
    candidates = [header for header in others if not ABOUT_PEOPLE.fullmatch(column_key(header))]
    if likely := likely_ids(table, candidates):
        raise InputError(
            f"no column is called examinee, and {likely[0]} may name the examinees",
            "call it examinee if it does; if not, add a column examinee",
            table.name,
        )
    return None


def _check_header(table: Table, pool: Pool, problems: Problems) -> None:
    """Other columns may be covariates, but a misspelt true_theta or prior would go unnoticed."""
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


def _point_out_spare_columns(table: Table, pool: Pool, others_used: bool) -> None:
    """Without a regression, columns that may be meant as covariates do nothing."""
    keys = [k for k in table.keys if k not in EXAMINEE_KEYS and not ABOUT_PEOPLE.fullmatch(k)]
    spare = listing(header for header in map(table.header, keys) if header != row_names(table))
    if spare and not others_used:
        raise InputError(
            f"none of the columns {spare} gives an ability or a prior",
            f"call the ability {pool.columns('true_theta')[0]}; covariates need ability.regression",
            table.name,
        )
    if spare:
        log.warning(f"Not used from {table.name}: {spare}. Covariates need ability.regression.")


def _values(
    tables: list[Table],
    names: list[str],
    problems: Problems,
    least: float = -FARTHEST,
    most: float = FARTHEST,
    required: bool = False,
) -> Floats | None:
    """Examinees × columns, from the last table that has any of these columns."""
    keys = [column_key(name) for name in names]
    for table in reversed(tables):
        if table.find(*keys):
            columns = map(table.require, keys)
            return np.column_stack(
                [table.numbers_within(key, least, most, problems, required) for key in columns]
            )
    return None


def _own_priors(
    table: Table,
    population: Prior,
    means: Floats | None,
    deviations: Floats | None,
    problems: Problems,
) -> list[Prior | None]:
    """Blank cells and the correlations come from the population. A blank row gives None."""
    blank = np.full((len(table), len(population.mean)), np.nan)
    means, deviations = (blank if part is None else part for part in (means, deviations))
    priors: list[Prior | None] = [None] * len(table)
    for at in np.flatnonzero(~(np.isnan(means) & np.isnan(deviations)).all(axis=1)).tolist():
        ratios = np.nan_to_num(deviations[at] / population.deviations, nan=1.0)
        centre = np.where(np.isnan(means[at]), population.mean, means[at])
        with problems.gather(table.name, table.lines[at]):
            priors[at] = Prior(centre, population.covariance * np.outer(ratios, ratios))
    return priors
