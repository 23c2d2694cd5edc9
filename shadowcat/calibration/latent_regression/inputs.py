"""The answers and covariates that a latent regression is fitted to."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from shadowcat.adaptive.settings import ScoringSettings
from shadowcat.arrays import Floats
from shadowcat.errors import Problems, suggest
from shadowcat.files.priors import find_column, read_levels
from shadowcat.files.reading import Source
from shadowcat.files.responses import read_responses
from shadowcat.irt.pool import Pool
from shadowcat.simulation.people_tables import read_roster

_LARGEST = 1e30


def read_sample(
    pool: Pool,
    responses: Source,
    examinees: Source | None,
    covariates: Sequence[str],
    categorical: Sequence[str],
    ignore: Sequence[str],
    scoring: ScoringSettings,
) -> tuple[sparse.csr_array, dict[str, Floats | list[str | None]]]:
    """The scores, and each covariate as numbers or, if it is categorical, as levels."""
    names = list(dict.fromkeys([*covariates, *categorical]))
    problems = Problems()
    answered = read_responses(
        responses, pool, [*ignore, *names], lowest_score=scoring.stated_lowest
    )
    answered = answered.counting(scoring.skipped)
    _, scores, tables = read_roster(pool, examinees, answered, names, problems)
    assert scores is not None
    columns: dict[str, Floats | list[str | None]] = {}
    for name in names:
        if (found := find_column(tables, name)) is None:
            headers = [h for table in tables for h in table.headers if h not in pool.position]
            fix = suggest(name, headers)
            if examinees is None:
                fix += ", or give the table that has it with --examinees"
            problems.add(f"there is no column {name}", fix, tables[-1].name)
            continue
        table, key = found
        numbers = map(table.number, set(table.text(key)))
        if name in categorical or all(number is None or np.isnan(number) for number in numbers):
            columns[table.header(key)] = read_levels(table, key)
        else:
            columns[table.header(key)] = table.numbers_within(key, -_LARGEST, _LARGEST, problems)
    problems.raise_any()
    return scores, columns
