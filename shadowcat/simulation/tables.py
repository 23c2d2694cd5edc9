"""The result tables, and statistics of their errors.

The simulator, the scoring of responses and the service all feed these, and may add columns.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.scoring import Scoring, SessionResult
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.audit import Audit
from shadowcat.irt.marks import ANSWERED, NOT_REACHED, STATUSES
from shadowcat.irt.pool import Pool
from shadowcat.simulation.people import People

Columns = dict[str, Any]
"""What a table is made from: by name, an array with an entry for each row."""


def estimate_columns(pool: Pool, estimates: Sequence[tuple[Any, Any, bool]]) -> Columns:
    """From each `Estimate`, or its three fields."""
    size = len(pool.dimensions)
    thetas, covariances, unbounded = zip(*estimates, strict=True) if estimates else ((), (), ())
    return {
        "theta": np.array(thetas).reshape(-1, size),
        "covariance": np.array(covariances).reshape(-1, size, size),
        "unbounded": np.array(unbounded, dtype=bool),
    }


def outcome_row(outcome: SessionResult) -> dict[str, Any]:
    """One test's entries in what `examinee_table` takes."""
    theta, covariance, unbounded = outcome.estimate
    return {
        "theta": theta,
        "covariance": covariance,
        "unbounded": unbounded,
        "length": outcome.length,
        "complete": outcome.complete,
        "result": outcome.status,
        "category": outcome.category or 0,
        "reported": outcome.reported() or None,
    }


def as_columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Numbers and arrays are stacked, and anything else is kept as it is."""
    columns = {}
    for name, first in rows[0].items():
        values = [row[name] for row in rows]
        numeric = isinstance(first, int | float | np.ndarray | np.generic)
        columns[name] = np.array(values) if numeric else np.fromiter(values, object)
    return columns


def _ability_columns(
    pool: Pool, thetas: Floats, covariances: Floats | None, weights: Floats | None, prefix: str = ""
) -> dict[str, Floats]:
    """`theta` and `se` for each dimension, and for the composite if it has `weights`."""
    columns = dict(zip(pool.columns(f"{prefix}theta"), thetas.T, strict=True))
    if covariances is not None:
        deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        columns |= zip(pool.columns("se"), deviations.T, strict=True)
    if weights is not None:
        columns[f"{prefix}theta_composite"] = thetas @ weights
        if covariances is not None:
            columns["se_composite"] = np.sqrt(covariances @ weights @ weights)
    return columns


def examinee_table(scoring: Scoring, people: People, tests: Columns) -> pd.DataFrame:
    """`tests` has the columns of `outcome_row`.

    Someone with no scored answer has no ability, and only a final result has a category.
    """
    pool, weights = scoring.pool, scoring.weights
    answered = np.greater(tests["length"], 0)
    thetas = np.where(answered[:, None], tests["theta"], np.nan)
    covariances = np.where(answered[:, None, None], tests["covariance"], np.nan)
    columns: Columns = {"examinee": people.ids}
    if people.true_theta is not None:
        columns |= _ability_columns(pool, people.true_theta, None, weights, "true_")
    columns |= _ability_columns(pool, thetas, covariances, weights)
    if people.sessions:
        columns["session"] = people.sessions
    columns["length"] = tests["length"]
    columns["unbounded"] = tests["unbounded"] & answered
    columns["complete"] = np.asarray(tests["complete"], dtype=bool)
    columns["result"] = results = pd.Series(tests["result"], dtype=str)
    if scoring.overall:
        columns["category"] = pd.Series(tests["category"], dtype="Int64").where(results == "final")
    for name, values in scoring.columns([each or {} for each in tests["reported"]]).items():
        columns[name] = pd.Series(values, dtype=_kind(name, values))
    if people.accommodations:
        columns["accommodations"] = list(map("; ".join, people.accommodations))
    return pd.DataFrame(columns)


def with_forms(examinees: pd.DataFrame, labels: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """With the columns that say which form each took, if these labels of their tests have any."""
    names = [name for name in ("form", "part", "path") if any(name in each for each in labels)]
    return examinees.assign(**{name: [each.get(name, "") for each in labels] for name in names})


def _kind(name: str, values: Sequence[Any]) -> Any:
    """Scores on a scale of whole numbers are written without a decimal point."""
    if name.startswith("level"):
        return "string"
    return "Int64" if any(isinstance(value, int) for value in values) else float


def step_table(design: Design, steps: Columns, extra: Sequence[str]) -> pd.DataFrame:
    """A row for each answer, with the estimate after it, and then the `extra` columns.

    Among those, `status` says why a score is blank. Without it, every answer must have one.
    """
    columns = {name: steps[name] for name in ("examinee", "position", "item", "score")}
    if "status" in extra:
        codes = np.asarray(steps["score"], dtype=int)
        columns["score"] = pd.Series(codes, dtype="Int64").where(codes >= 0)
        words = np.array([ANSWERED, *(STATUSES[-at] for at in range(1, len(STATUSES) + 1))], object)
        steps = steps | {"status": words[(-codes).clip(0)]}
    columns |= _ability_columns(design.pool, steps["theta"], steps["covariance"], design.weights)
    return pd.DataFrame(columns | {name: steps[name] for name in extra})


def with_unreached(
    steps: pd.DataFrame, tests: Ints, items: Sequence[Sequence[str]]
) -> pd.DataFrame:
    """With a row after each test's answers for every one of its `items` that was not reached.

    `tests` numbers the test of each row, from 0 and in rising order.
    """
    counts = np.array(list(map(len, items)), dtype=np.intp)
    if not counts.any():
        return steps
    owners = np.repeat(np.arange(len(counts)), counts)
    added = steps.iloc[tests.searchsorted(owners, "right") - 1].copy()
    added[added.filter(regex="^(theta|se|seconds|answered)(_|$)").columns] = np.nan
    added = added.assign(
        position=added["position"] + np.concatenate([np.arange(n) + 1 for n in counts]),
        item=[item for each in items for item in each],
        score=pd.Series(None, added.index, "Int64"),
        scored=True,
        status=STATUSES[NOT_REACHED],
    )
    order = np.append(tests, owners).argsort(kind="stable")
    return pd.concat([steps, added[steps.columns]]).iloc[order].reset_index(drop=True)


def item_table(design: Design, counts: Floats | Ints, examinees: Floats | float) -> pd.DataFrame:
    """Each item's use, from the counts of the design's columns."""
    items = design.columns.items
    exposure = design.exposure
    used = counts[items].astype(int)
    forced = np.isin(np.arange(len(used)), design.forced)
    over = (used > exposure.ceiling.limits(examinees)[items]) | (forced & exposure.active)
    rates = (counts / np.maximum(examinees, 1))[items]
    columns = {"exposure": rates, "count": used, "forced": forced, "over_cap": over}
    return pd.DataFrame({"item": design.pool.ids, **columns})


def free_items_over_cap(items: pd.DataFrame) -> list[str]:
    """The items that passed the ceiling, though the blueprint does not force them."""
    return list(items.query("over_cap and not forced")["item"].unique()) if len(items) else []


def field_item_table(design: Design, counts: Floats | Ints) -> pd.DataFrame:
    field = design.columns.field_items
    return pd.DataFrame({"item": design.columns.ids[field], "count": counts[field].astype(int)})


def broken_rules(audit: Audit, complete: Any) -> Any:
    """That column of the examinees, from the audit of the tests that are `complete`."""
    broken = np.full(len(complete), "", dtype=object)
    broken[complete] = list(map("; ".join, audit.broken))
    return broken


def whole_audit(design: Design, examinees: pd.DataFrame, spread: Floats) -> Audit:
    """The audit of all the complete tests, which were checked in groups. Its table is `rules`."""
    audited = examinees["broken_rules"][examinees["complete"]]
    broken = tuple(tuple(names.split("; ")) if names else () for names in audited)
    return Audit(design.blueprint, broken, spread, left_out=len(examinees) - len(audited))


def scales(examinees: pd.DataFrame) -> list[str]:
    """The suffixes of the scores in a table: "" in one dimension, else "_motor" and so on."""
    return [name.removeprefix("theta") for name in examinees.columns if name.startswith("theta")]


def errors(examinees: pd.DataFrame, scale: str) -> pd.Series:
    """Each estimate less the true ability."""
    return examinees[f"theta{scale}"] - examinees[f"true_theta{scale}"]


def precision(examinees: pd.DataFrame) -> dict[str, float]:
    """The mean error that is stated and, where true abilities are known, the error made."""
    figures: dict[str, Any] = {}
    for scale in scales(examinees):
        se = examinees[f"se{scale}"]
        figures |= {f"mean_se{scale}": se.mean(), f"mean_variance{scale}": (se**2).mean()}
        if f"true_theta{scale}" in examinees:
            error = errors(examinees, scale)
            figures |= {f"bias{scale}": error.mean(), f"rmse{scale}": np.sqrt((error**2).mean())}
    return {name: float(value) for name, value in figures.items()}


def overlap(counts: Floats, examinees: int) -> float:
    """The share of their items that two examinees have in common, on average over all pairs."""
    if examinees < 2 or not counts.sum():
        return float("nan")
    return float(counts @ (counts - 1) / ((examinees - 1) * counts.sum()))
