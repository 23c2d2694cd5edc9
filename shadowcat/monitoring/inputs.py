"""A table of answers, with its times, its groups and its order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC
from functools import partial

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.scoring import Scoring
from shadowcat.arrays import Floats, Ints
from shadowcat.errors import InputError, Problems, suggest
from shadowcat.files.dates import date_columns, moment
from shadowcat.files.priors import find_column, read_levels
from shadowcat.files.reading import Source
from shadowcat.files.responses import Responses, read_responses, response_table
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.regression import Regression
from shadowcat.monitoring.pool_log import PoolLog, VersionAnswers, joined
from shadowcat.simulation.people import People, draw_people
from shadowcat.simulation.people_tables import read_people, read_roster
from shadowcat.simulation.runner import simulate
from shadowcat.simulation.scores import Ending, outcome

_TIME_KEYS = (
    *("STARTED", "STARTED_AT", "START_TIME", "ANSWERED", "ANSWERED_AT", "SUBMITTED_AT"),
    *("TIMESTAMP", "DATETIME", "DATE", "TEST_DATE", "START_DATE"),
)
_MOST_ITEMS = 1000
"""A column `answered` with smaller numbers counts items, and holds no times."""
_SECONDS_KEYS = ("SECONDS", "RESPONSE_TIME", "RT", "DURATION", "LATENCY")
_UNUSED = ("THETA", "SE")
"""Columns of a table of steps whose cells all differ, and would take most of the memory."""


def read_answers(
    scoring: Scoring,
    ending: Callable[[], Ending],
    regression: Regression | None,
    field_ids: Sequence[str],
    source: Source,
    examinees: Source | None,
    group: str | None,
    notes: list[str],
) -> tuple[VersionAnswers, bool]:
    """Also whether the tests can be taken to be in order of time."""
    pool = scoring.pool
    table = response_table(source, pool, unused=_UNUSED)
    covariates = [*([group] if group else []), *(regression.names if regression else [])]
    ignored = [*field_ids, *covariates, *_TIME_KEYS, *_SECONDS_KEYS, "SESSION"]
    answered = read_responses(table, pool, ignored, None, scoring.settings.stated_lowest)
    problems = Problems()
    tables = read_roster(pool, examinees, answered, covariates, problems).tables
    listed = answered.listed
    code = np.where(listed.marks < 0, listed.marks, listed.scores - scoring.settings.lowest_score)
    people = _people(answered, tables, group, problems)
    is_long = answered.about is not table and len(answered.about) != len(table)
    seconds = np.full(len(code), np.nan)
    if is_long and (key := table.find(*_SECONDS_KEYS)):
        seconds = table.numbers_within(key, 0, 1e9, problems)[listed.rows]
    problems.raise_any()
    has_priors = regression or (len(tables) > 1 and tables[1].find("PRIOR_MEAN", "PRIOR_SD"))
    own = read_people(
        pool, scoring.scorer.prior, examinees if has_priors else None, answered, regression
    )
    people = people.assign(prior=np.array(own.priors, object)) if own.priors else people
    if "published" in people and people["published"].nunique() > 1:
        notes.append(
            "The answers are from several versions, and all are judged by this model's parameters."
            " Monitor the database itself to judge each by its own."
        )
    by_item = is_long and _is_sorted_by_item(answered) and "time" not in people
    if by_item:
        notes.append("The rows are sorted by item, so the order of the tests is not known.")
    arrays = listed.examinees, listed.items, code.astype(np.intp), seconds
    unreached = partial(_unreached, scoring, ending, own, answered.named)
    return VersionAnswers(scoring, people, *arrays, unreached), not by_item


def _unreached(
    scoring: Scoring, ending: Callable[[], Ending], people: People, named: Ints, row: int
) -> list[int] | None:
    result, unreached = outcome(scoring, ending(), people, row, named)
    return unreached if result.status == "final" else None


def simulated_answers(design: Design, count: int) -> PoolLog:
    """Of sound examinees from the prior. The seed is fixed, so that a run can be repeated."""
    people = draw_people(design.scorer.prior, count, 0)
    steps = simulate("", design, people, 0, workers=1).steps
    steps = steps[["examinee", "item", "score"]]
    fields = design.columns.ids[design.columns.field_items]
    steps = steps[steps["score"].notna() & ~steps["item"].isin(fields)]
    person, examinees = steps["examinee"].factorize()
    item = design.pool.positions(steps["item"])
    code = steps["score"].to_numpy(int) - design.scoring.settings.lowest_score
    tests = pd.DataFrame({"examinee": examinees})
    arrays = person, item, code, code * np.nan
    return joined([VersionAnswers(design.scoring, tests, *arrays, lambda row: [])])


def _people(
    answered: Responses, tables: list[Table], group: str | None, problems: Problems
) -> pd.DataFrame:
    people = pd.DataFrame({"examinee": answered.examinees})
    if "SESSION" in answered.about:
        people["session"] = answered.about.text("SESSION")
        # Tests without a name are not retakes of one another.
        people["examinee"] = people["examinee"].mask(people["examinee"] == "", people["session"])
    if "VERSION" in answered.about:
        people["published"] = list(zip(*map(answered.about.text, ("POOL", "VERSION")), strict=True))
    for table in tables:
        if "time" not in people and (times := _times(table, problems)) is not None:
            people["time"] = times
    if group:
        people["group"] = read_groups(tables, group)
    return people


def read_groups(tables: list[Table], group: str) -> list[str | None]:
    if not (found := find_column(tables, group)):
        headers = [header for table in tables for header in table.headers]
        fix = f"give it in a table of examinees, or {suggest(group, headers)}"
        raise InputError(f"there is no column {group!r} to group by", fix, tables[-1].name)
    return read_levels(*found)


def _times(table: Table, problems: Problems) -> Floats | pd.DatetimeIndex | None:
    """When each test began, as dates or as rising numbers, if a column says."""
    for key in filter(None, map(table.find, _TIME_KEYS)):
        cells = table.text(key)
        distinct = set(cells) - MISSING
        if not distinct or distinct <= {"0", "1", "TRUE", "FALSE", "True", "False"}:
            continue
        numbers = table.attribute(key).numbers
        if key == "ANSWERED" and numbers is not None and np.nanmax(numbers) < _MOST_ITEMS:
            continue
        lacking = [cell in MISSING for cell in cells]
        fix = "give every test its time, or delete the column if the rows are in order"
        table.complain(lacking, f"{table.header(key)} is missing", fix, problems)
        times = _dates(table, key, problems) if numbers is None else numbers
        if (times != times[0]).any():
            return times
    return None


def _dates(table: Table, key: str, problems: Problems) -> pd.DatetimeIndex:
    dates = date_columns(table, [key], problems)[key]
    problems.raise_any()
    return pd.to_datetime(np.array([moment(cell, UTC, 0) for cell in dates], object), utc=True)


def _is_sorted_by_item(answered: Responses) -> bool:
    """Then people first appear in an order that depends on the items that they were given."""
    items = answered.listed.items
    runs = 1 + np.count_nonzero(np.diff(items))
    has_all = len(items) == len(answered.examinees) * runs
    return bool(runs == len(np.unique(items)) and len(items) > 2 * runs and not has_all)
