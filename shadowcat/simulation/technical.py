"""What a technical manual reports: reliability, error along the scale, and classification."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shadowcat.adaptive.scoring import COMPOSITE, Scoring
from shadowcat.arrays import Bools
from shadowcat.irt.classification import Rates
from shadowcat.simulation.people import MOST_ABILITIES
from shadowcat.simulation.tables import scales

ALL_CUTS = "all"
_UNSHRUNK = ("ml", "wle")
_FARTHEST_BAND = 3
"""In deviations of the prior. The outermost bands also take all that lies beyond."""


def reliability(examinees: pd.DataFrame, method: str) -> dict[str, float]:
    """Marginal reliability from the stated errors, and where it can be seen, what that estimates.

    Errors widen the spread of ML and WLE scores beyond that of ability, and narrow the others'.
    """
    figures = {}
    examinees = examinees[examinees["result"] == "final"]
    for scale in scales(examinees):
        theta = examinees[f"theta{scale}"]
        spread = float(theta.var()) if theta.nunique() > 1 else math.nan
        error = float((examinees[f"se{scale}"] ** 2).mean())
        marginal = 1 - error / (spread if method in _UNSHRUNK else spread + error)
        figures[f"marginal_reliability{scale}"] = marginal
        if (truth := examinees.get(f"true_theta{scale}")) is not None:
            varies = theta.nunique() > 1 and truth.nunique() > 1
            figures[f"squared_correlation{scale}"] = theta.corr(truth) ** 2 if varies else math.nan
    return figures


def _named(table: pd.DataFrame, scale: str) -> pd.DataFrame:
    """With a first column that says which score the rows are of, where there are several."""
    if scale:
        table.insert(0, "score", scale[1:])
    return table


def conditional(examinees: pd.DataFrame, scoring: Scoring, stated: bool) -> pd.DataFrame:
    """Bias and error at each true ability, or else in bands half a prior deviation wide."""
    pool = scoring.pool
    weights = dict(zip(pool.columns(""), np.eye(len(pool.dimensions)), strict=True))
    weights |= {} if scoring.weights is None else {COMPOSITE: scoring.weights}
    parts = []
    for scale in scales(examinees):
        rows = examinees.dropna(subset=f"theta{scale}")
        groups = truth = rows[f"true_theta{scale}"]
        if not stated and truth.nunique() > min(MOST_ABILITIES, len(truth) / 2):
            mean, deviation = scoring.population(weights[scale])
            steps = ((truth - mean) / deviation).clip(-_FARTHEST_BAND, _FARTHEST_BAND)
            groups = (2 * steps).round()
        parts.append(_named(_by_ability(rows, groups, scale, scoring), scale))
    return pd.concat(parts, ignore_index=True)


def _by_ability(
    rows: pd.DataFrame, groups: pd.Series, scale: str, scoring: Scoring
) -> pd.DataFrame:
    def mean(values: pd.Series) -> pd.Series:
        return values.astype(float).groupby(groups).mean()

    truth = rows[f"true_theta{scale}"]
    error = rows[f"theta{scale}"] - truth
    columns = {
        "theta": mean(truth).round(12),
        "examinees": error.groupby(groups).size(),
        "bias": mean(error),
        "bias_mc": error.groupby(groups).sem(),
        "rmse": mean(error**2) ** 0.5,
        "se": mean(rows[f"se{scale}"] ** 2) ** 0.5,
        "length": mean(rows["length"]),
    }
    if measure := scoring.scaled.get(scale):
        # Against the unrounded truth, so that what rounding and the bounds cost is counted.
        true_score = measure.scale.intercept + measure.scale.slope * truth
        missed = rows[f"scale_score{scale}"].astype(float) - true_score
        columns["scale_score"] = mean(true_score).round(9)
        columns["scale_bias"] = mean(missed)
        columns["scale_rmse"] = mean(missed**2) ** 0.5
    return pd.DataFrame(columns).reset_index(drop=True)


def classification(examinees: pd.DataFrame, scoring: Scoring) -> pd.DataFrame:
    """For each cut, and for all of a score's cuts at once, over the tests with a final result."""
    final = examinees[examinees["result"] == "final"]
    parts = []
    for name, measure in scoring.classified.items():
        rows = final.sort_values(f"true_theta{name}", kind="stable")
        true, given = (
            np.array([measure.scale.category(theta) for theta in rows[column + name].tolist()])
            for column in ("true_theta", "theta")
        )
        table = [
            {"cut": f"{cut:g}"} | _rates(true > at, given > at) | _pass_rates(true > at, given > at)
            for at, cut in enumerate(measure.scale.cuts)
        ]
        table += [{"cut": ALL_CUTS} | _rates(true, given)] if len(table) > 1 else []
        parts.append(_named(pd.DataFrame(table), name))
    return pd.concat(parts, ignore_index=True)


def _share(flags: Bools) -> float:
    return float(flags.mean()) if len(flags) else math.nan


def _rates(true: NDArray[Any], given: NDArray[Any]) -> dict[str, float]:
    """From levels in the order of true ability.

    Neighbours in that order are as good as one examinee sitting twice, which gives the consistency
    without a second test for anyone.
    """
    shares = given == true, given[1:] == given[:-1], given > true, given < true
    rates = Rates(*map(_share, shares))
    sampling = math.sqrt(rates.accuracy * (1 - rates.accuracy) / max(len(true), 1))
    return rates._asdict() | {"accuracy_mc": sampling}


def _pass_rates(true: Bools, given: Bools) -> dict[str, float]:
    return {"pass_rate": _share(given), "true_pass_rate": _share(true)}
