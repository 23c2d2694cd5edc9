"""The charts of adaptive tests' results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.report.charts import Axis, Chart, Guide, Mark, joined

_MOST_RANKS = 500
_MOST_ABILITIES = 15
"""Up to so many distinct abilities each have a band of their own."""


def of_scale(title: str, scale: str) -> str:
    """A title that names the score with this suffix, if there are several."""
    return f"{title}: {scale[1:]}" if scale else title


def ability_bands(examinees: pd.DataFrame, scale: str) -> pd.DataFrame:
    """Errors in bands of true ability, or of the estimate if that is all there is.

    The bands are centred on round numbers, and those in the tails are as narrow as the others.
    """
    examinees = examinees.dropna(subset=f"theta{scale}")
    known = f"true_theta{scale}" in examinees
    ability = examinees[f"true_theta{scale}" if known else f"theta{scale}"]
    error = examinees[f"theta{scale}"] - (ability if known else np.nan)
    bands = ability
    if ability.nunique() > _MOST_ABILITIES:
        width = _round_number(ability.std() / 2)
        bands = (ability / width).round() * width + 0.0
    columns = {"bias": error, "rmse": error**2, "se": examinees[f"se{scale}"] ** 2}
    groups = pd.DataFrame(columns).groupby(bands.rename("theta"))
    table = groups.mean().assign(examinees=groups.size(), bias_mc=groups["bias"].sem())
    table[["rmse", "se"]] **= 0.5
    return table.reset_index()[["theta", "examinees", "se", "rmse", "bias", "bias_mc"]]


def _round_number(size: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    choices = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(size))
    return float(choices[np.abs(np.log(choices / size)).argmin()])


def precision_charts(bands: pd.DataFrame, scale: str) -> list[Chart]:
    """From a table with a row for each ability."""
    known = bands["rmse"].notna().any()
    table = bands[["theta", "examinees", "se", "rmse", "bias"]].assign(margin=2 * bands["bias_mc"])
    table = table if known else table[["theta", "examinees", "se"]]
    ability = Axis("true ability" if known else "estimated ability")
    marks = joined("se", "stated standard error", colour="orange")
    marks += joined("rmse", "RMSE") if known else []
    error = Chart(of_scale("Error", scale), table, "theta", marks, ability, Axis("error", low=0))
    if not known:
        return [error]
    interval = Mark("points", "bias", "± 2 Monte Carlo errors", y_error="margin")
    marks = [interval, Mark("line", "bias")]
    return [
        error,
        Chart(of_scale("Bias", scale), table, "theta", marks, ability, guides=[Guide(0)]),
    ]


def by_use(items: pd.DataFrame) -> pd.DataFrame:
    """The items, most used first, with their `rank` beside their ids."""
    ranked = items.sort_values("exposure", ascending=False, kind="stable")
    ranked.insert(list(ranked).index("item") + 1, "rank", np.arange(len(ranked)) + 1)
    return ranked


def _exposure_axes(ranked: pd.DataFrame) -> tuple[Axis, Axis]:
    """Where few items are used, the axis ends early, or they would be a sliver."""
    shares = Axis("share of examinees", low=0)
    room = 3 * ranked["rank"][ranked["exposure"] > 0].max()
    if room < ranked["rank"].max():
        return Axis("items, most used first; the rest are unused", 0, room), shares
    return Axis("items, most used first"), shares


def exposure_chart(ranked: pd.DataFrame, cap: float | None) -> Chart:
    """From the table of `by_use`."""
    marks = [Mark("area", "exposure")]
    if "forced" in ranked:
        marks.append(Mark("points", "exposure", "in every test", only="forced", colour="orange"))
    guides = [] if cap is None else [Guide(cap, f"cap {cap:g}", colour="red")]
    axes = _exposure_axes(ranked)
    return Chart("Exposure of each item", ranked, "rank", marks, *axes, guides, size="full")


def exposure_curves(items: Mapping[Any, pd.DataFrame], by: str, guides: Sequence[Guide]) -> Chart:
    """A line for each of several tables of items. Long ones are thinned, evenly by rank."""
    lines = {}
    for name, table in items.items():
        ranked = by_use(table[["item", "exposure"]])
        used = min((ranked["exposure"] > 0).sum() + 1, len(ranked))
        ranks = np.linspace(0, used - 1, _MOST_RANKS).round().astype(int)
        lines[name] = ranked.iloc[np.unique([*ranks, len(ranked) - 1])]
    table = pd.concat(lines, names=[by]).reset_index(0)
    marks = [Mark("line", "exposure", by=by)]
    return Chart("Exposure", table, "rank", marks, *_exposure_axes(table), guides)
