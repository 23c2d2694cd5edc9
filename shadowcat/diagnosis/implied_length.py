"""The length of a test that gives none, from the rules that bound it."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from shadowcat.blueprint.blueprint import LONGEST_TEST, Blueprint
from shadowcat.errors import counted
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme, passage_rows
from shadowcat.solver.reshaping import of_blocks

_COPIES = 100 * LONGEST_TEST
_ROUNDING = 1e-6


def with_implied_length(blueprint: Blueprint) -> Blueprint:
    """The blueprint with the lengths that its hard rules leave, if they bound every item.

    They do if tests stay short however many copies of each item there are. A pair of enemies also
    keeps a test from holding the whole pool, but is no reason to make it one item shorter.
    """
    programme = _rules_alone(blueprint)
    relaxation = LinearRelaxation(programme)
    shortest, longest = (relaxation.best(sign * programme.costs) for sign in (-1, 1))
    if shortest is None or longest is None:  # the conflict is explained when a test is asked for
        return replace(blueprint, has_length=True)
    unlimited = relaxation.best(programme.costs, _COPIES * programme.upper)
    if unlimited is None or unlimited.value > LONGEST_TEST:
        return blueprint
    low = max(math.ceil(-shortest.value - _ROUNDING), blueprint.lengths[0])
    high = max(math.floor(longest.value + _ROUNDING), low)
    length = replace(blueprint.length, lower=low, upper=high)
    span = counted(high, "item") if low == high else f"{low} to {high} items"
    notes = (*blueprint.notes, f"No length is given. By the rules, a test has {span}.")
    bounded = blueprint.with_only(length, blueprint.besides_length)
    return replace(bounded, notes=notes, has_length=True)


def _rules_alone(blueprint: Blueprint) -> Programme:
    """The hard rules' rows as they are written, with the number of items as the objective."""
    rows = [row for clause in blueprint.besides_length if clause.is_hard for row in clause.rows()]
    rows += [*passage_rows(blueprint), next(blueprint.length.rows())._replace(upper=math.inf)]
    width = len(blueprint.columns)
    columns, values, lower, upper = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    entries = np.concatenate(values), np.concatenate(columns), starts
    matrix = sparse.csr_array(entries, shape=(len(rows), width))
    is_item = np.arange(width) < len(blueprint.pool)
    return of_blocks([[matrix]], (lower, upper), (0, 1), is_item.astype(float))
