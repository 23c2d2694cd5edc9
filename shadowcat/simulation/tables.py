"""The columns that every table of scores shares, and statistics of their errors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.arrays import Floats, Ints
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.pool import Pool
from shadowcat.simulation.people import People


def ability_columns(
    pool: Pool, thetas: Floats, covariances: Floats | None, weights: Floats | None, prefix: str = ""
) -> dict[str, Floats]:
    """`theta` and `se` for each dimension, and for the composite if it has `weights`."""
    columns = dict(zip(pool.columns(f"{prefix}theta"), thetas.T, strict=True))
    if covariances is not None:
        errors = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        columns |= zip(pool.columns("se"), errors.T, strict=True)
    if weights is not None:
        columns[f"{prefix}theta_composite"] = thetas @ weights
        if covariances is not None:
            columns["se_composite"] = np.sqrt(covariances @ weights @ weights)
    return columns


def score_table(
    pool: Pool, people: People, thetas: Floats, covariances: Floats, weights: Floats | None
) -> pd.DataFrame:
    """Who each examinee is, their true ability if that is known, and their score."""
    columns: dict[str, Any] = {"examinee": people.ids}
    if people.true_theta is not None:
        columns |= ability_columns(pool, people.true_theta, None, weights, "true_")
    columns |= ability_columns(pool, thetas, covariances, weights)
    return pd.DataFrame(columns | ({"session": people.sessions} if people.sessions else {}))


def examinee_table(
    pool: Pool,
    people: People,
    estimates: Sequence[Estimate],
    lengths: Sequence[int],
    weights: Floats | None,
) -> pd.DataFrame:
    """Someone with no scored answer has no ability."""
    size = len(pool.dimensions)
    thetas = np.array([estimate.vector for estimate in estimates]).reshape(-1, size)
    covariances = np.array([estimate.covariance for estimate in estimates]).reshape(-1, size, size)
    unanswered = np.equal(lengths, 0)
    thetas[unanswered] = covariances[unanswered] = np.nan
    unbounded = np.array([estimate.unbounded for estimate in estimates], dtype=bool) & ~unanswered
    table = score_table(pool, people, thetas, covariances, weights)
    return table.assign(length=lengths, unbounded=unbounded)


def outcome_columns(complete: Iterable[bool], categories: Iterable[Any] | None) -> dict[str, Any]:
    """`complete`, and with cut scores `category`, which only a complete test has."""
    whole = np.fromiter(complete, bool)
    if categories is None:
        return {"complete": whole}
    kept = [category if kept else None for category, kept in zip(categories, whole, strict=True)]
    return {"complete": whole, "category": pd.array(kept, "Int64")}


def exposure_table(
    design: Design, counts: Floats | Ints, examinees: Floats | float
) -> pd.DataFrame:
    """Each item's use, from the counts of the design's ids."""
    size, exposure = len(design.pool), design.exposure
    used, forced = counts[:size].astype(int), np.isin(np.arange(size), design.forced)
    over = (used > exposure.ceiling.limits(examinees)[:size]) | (forced & exposure.active)
    columns = {
        "exposure": (counts / np.maximum(examinees, 1))[:size],
        "count": used,
        "forced": forced,
    }
    return pd.DataFrame({"item": design.pool.ids, **columns, "over_cap": over})


def scales(examinees: pd.DataFrame) -> list[str]:
    """The suffixes of the scores in a table: "" in one dimension, else "_motor" and so on."""
    return [name.removeprefix("theta") for name in examinees.columns if name.startswith("theta")]


def precision(examinees: pd.DataFrame) -> dict[str, float]:
    """The mean error that is stated and, where true abilities are known, the error made."""
    figures: dict[str, Any] = {}
    for scale in scales(examinees):
        theta, se = examinees[f"theta{scale}"], examinees[f"se{scale}"]
        figures |= {f"mean_se{scale}": se.mean(), f"mean_variance{scale}": (se**2).mean()}
        if f"true_theta{scale}" in examinees:
            error = theta - examinees[f"true_theta{scale}"]
            figures |= {f"bias{scale}": error.mean(), f"rmse{scale}": np.sqrt((error**2).mean())}
    return {name: float(value) for name, value in figures.items()}


def along_the_scale(examinees: pd.DataFrame, scale: str = "") -> pd.DataFrame:
    """Bias, RMSE and stated error in bands of true ability, or of the estimate if that is all."""
    examinees, known = examinees.dropna(subset=f"theta{scale}"), f"true_theta{scale}" in examinees
    ability = examinees[f"true_theta{scale}" if known else f"theta{scale}"]
    error = examinees[f"theta{scale}"] - (ability if known else np.nan)
    bands = ability
    if ability.nunique() > 15:
        # Even bands, the sparse tails joined to the last that has enough examinees.
        tail = min(15 / len(ability), 0.25)
        inner = ability.clip(*ability.quantile([tail, 1 - tail]))
        bands = pd.cut(inner, int(np.clip(len(ability) // 35, 3, 15)), labels=False)
    variance, length = examinees[f"se{scale}"] ** 2, examinees["length"]
    columns = {"theta": ability, "bias": error, "rmse": error**2, "se": variance, "length": length}
    table = pd.DataFrame(columns).groupby(bands.to_numpy())
    means = table.mean().assign(examinees=table.size())
    return means.assign(rmse=np.sqrt(means["rmse"]), se=np.sqrt(means["se"])).reset_index(drop=True)


def overlap(counts: Floats, examinees: int) -> float:
    """The share of their items that two examinees have in common, on average over all pairs."""
    if examinees < 2 or not counts.sum():
        return float("nan")
    return float(counts @ (counts - 1) / ((examinees - 1) * counts.sum()))
