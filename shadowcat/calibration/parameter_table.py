"""Estimates as the columns of an item table, in the units and the metric of the pool."""

from itertools import combinations
from typing import Any

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.calibration.estimates import Estimates
from shadowcat.calibration.fixed_pool import is_usual_scaling
from shadowcat.calibration.inputs import Pretest
from shadowcat.files.items.standard_errors import LARGEST_ERROR
from shadowcat.irt.families import LOGISTIC_METRIC
from shadowcat.irt.scale import Scale

_LEAST_SLOPE = 0.01
"""A flatter item would have no difficulty to speak of."""


def table_scale(pretest: Pretest) -> tuple[float, float]:
    """The origin and the unit of the standard scale, in the units of the item tables."""
    units = pretest.fixed.units if pretest.fixed else Scale()
    return units.intercept + units.slope * pretest.origin, units.slope * pretest.unit


def sloped(values: Floats) -> Floats:
    """With every slope kept away from 0."""
    slopes = np.copysign(np.maximum(np.abs(values[:, 0]), _LEAST_SLOPE), values[:, 0])
    return np.column_stack([slopes, values[:, 1:]])


def parameter_columns(pretest: Pretest, estimates: Estimates) -> dict[str, Any]:
    """The parameters, then their errors, then the errors' correlations."""
    items = pretest.items
    parameters, covariance = _converted(pretest, estimates)
    errors = np.sqrt(covariance.diagonal(0, 1, 2))
    stepped = np.array([model.polytomous for model in items.models])
    # Each name with its column of the arrays, and the items that have that parameter.
    layout = {"a": (0, np.ones(len(items), bool)), "b": (1, ~stepped)}
    layout |= {f"b{k}": (k, stepped & (items.tops >= k)) for k in range(1, items.categories)}
    layout = {name: place for name, place in layout.items() if place[1].any()}
    layout |= {"c": (-1, ~stepped)} if "b" in layout else {}
    columns = {name: np.where(has, parameters[:, at], np.nan) for name, (at, has) in layout.items()}
    if (items.upper < 1).any():
        columns["u"] = np.where(stepped, np.nan, items.upper)
    scaling = pretest.coding.scaling
    takes_scaling = [model.family.takes_scaling for model in items.models]
    if any(takes_scaling) and is_usual_scaling(scaling):
        columns["scaling"] = np.full(len(items), scaling)
    for name, (at, has) in layout.items():
        columns[f"se_{name}"] = np.where(has, errors[:, at].clip(max=LARGEST_ERROR), np.nan)
    for (one, (row, has_one)), (other, (column, has_other)) in combinations(layout.items(), 2):
        both = errors[:, row] * errors[:, column]
        if (known := has_one & has_other & (both > 0)).any():
            blank = np.full(len(items), np.nan)
            columns[f"cor_{one}{other}"] = np.divide(
                covariance[:, row, column], both, blank, where=known
            )
    if not all(takes_scaling):
        logistic = columns["a"] * LOGISTIC_METRIC / scaling
        columns["logistic_a"] = np.where(takes_scaling, np.nan, logistic)
    return columns


def _converted(pretest: Pretest, estimates: Estimates) -> tuple[Floats, Floats]:
    """Items × (a, b1, b2, ..., c), and each item's covariance of those.

    Draws of b = −d/a have wild tails, so its error comes from those of a and d.
    """
    items = pretest.items
    origin, unit = table_scale(pretest)
    scaling = [pretest.coding.scaling if m.family.takes_scaling else 1 for m in items.models]
    divisors = unit * np.array(scaling)
    values = np.nan_to_num(sloped(estimates.values))
    slopes = values[:, :1]
    steps = np.arange(1, items.categories)
    guesses = np.where(items.guesses, values[:, -1], 0.0)
    difficulties = origin - unit * values[:, steps] / slopes
    jacobian = np.zeros((len(items), items.categories + 1, values.shape[1]))
    jacobian[:, 0, 0] = items.estimated[:, 0] / divisors
    jacobian[:, steps, 0] = items.estimated[:, :1] * unit * values[:, steps] / slopes**2
    jacobian[:, steps, steps] = -unit / slopes
    jacobian[:, -1, -1] = items.guesses
    parameters = np.column_stack([slopes[:, 0] / divisors, difficulties, guesses])
    return parameters, jacobian @ estimates.covariance @ jacobian.mT
