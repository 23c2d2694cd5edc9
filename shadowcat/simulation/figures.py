"""The charts of adaptive tests' results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.report.charts import Axis, Chart, Guide, Mark, joined
from shadowcat.simulation.tables import scales

_EXPOSURE_AXES = Axis("items, most used first"), Axis("share of examinees", low=0)
_MOST_RANKS = 500
_WIDEST_ERROR = 3
"""The most that a path's band shows of an error, which may be infinite at first."""


def of_scale(title: str, scale: str) -> str:
    """A title that names the score with this suffix, if there are several."""
    return f"{title}: {scale[1:]}" if scale else title


def precision_charts(bands: pd.DataFrame, scale: str) -> list[Chart]:
    """From a table with a row for each ability."""
    known = bands["rmse"].notna().any()
    margin = 1.96 * bands["rmse"] / np.sqrt(bands["examinees"])
    table = bands[["theta", "examinees", "se", "rmse", "bias"]].assign(
        bias_from=bands["bias"] - margin, bias_to=bands["bias"] + margin
    )
    table = table if known else table[["theta", "examinees", "se"]]
    ability = Axis("true ability" if known else "estimated ability")
    marks = joined("se", "stated standard error", colour="orange")
    marks += joined("rmse", "RMSE") if known else []
    error = Chart(of_scale("Error", scale), table, "theta", marks, ability, Axis("error", low=0))
    if not known:
        return [error]
    interval = Mark("points", "bias", "with 95% interval", y_range=("bias_from", "bias_to"))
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


def exposure_chart(ranked: pd.DataFrame, cap: float | None) -> Chart:
    """From the table of `by_use`."""
    marks = [
        Mark("area", "exposure"),
        Mark("points", "exposure", "forced into every test", only="forced", colour="orange"),
    ]
    guides = [] if cap is None else [Guide(cap, f"cap {cap:g}", colour="red")]
    return Chart(
        "Exposure of each item", ranked, "rank", marks, *_EXPOSURE_AXES, guides, size="full"
    )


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
    return Chart("Exposure", table, "rank", marks, *_EXPOSURE_AXES, guides)


def path_charts(steps: pd.DataFrame) -> list[Chart]:
    """The estimate after each answer. `steps` also has each `true_theta` that is known."""
    table = steps.assign(right=(steps["score"] > 0).fillna(False).astype(bool))
    table["wrong"] = ~table["right"]
    for scale in scales(steps):
        error = steps[f"se{scale}"].clip(upper=_WIDEST_ERROR)
        table[f"low{scale}"] = steps[f"theta{scale}"] - error
        table[f"high{scale}"] = steps[f"theta{scale}"] + error
    charts = []
    for scale in scales(steps):
        theta = f"theta{scale}"
        marks = [
            Mark("line", theta, "estimate ± 1 SE", y_range=(f"low{scale}", f"high{scale}")),
            Mark("points", theta, "score above 0", only="right"),
            Mark("points", theta, "score 0", only="wrong", dashed=True),
        ]
        if f"true_{theta}" in steps:
            marks.append(
                Mark("line", f"true_{theta}", "true ability", colour="orange", dashed=True)
            )
        title = of_scale("Estimate after each answer", scale)
        hidden = [name for name in table.columns if name not in steps]
        charts.append(Chart(title, table, "position", marks, y_axis=Axis("ability"), hidden=hidden))
    return charts
