"""The report of designs compared."""

import re

import pandas as pd

from shadowcat.irt.reading import side_by_side
from shadowcat.report.charts import Axis, Chart, Mark
from shadowcat.report.page import Chapter, Page
from shadowcat.simulation.comparison import Comparison
from shadowcat.simulation.figures import exposure_curves, of_scale
from shadowcat.simulation.tables import along_the_scale, scales

_TITLES = {
    "length": "mean length",
    "max_exposure": "top exposure of a free item",
    "overlap": "test overlap",
    "unused_items": "items never used",
}


def page(result: Comparison) -> Page:
    designs = result.designs
    error = "rmse" if any(name.startswith("rmse") for name in designs.columns) else "mean_se"
    errors = [name for name in designs.columns if name.startswith(error) and name[-3:] != "_mc"]
    shown = pd.DataFrame({"design": designs["design"]})
    changes = [name for name in designs.columns if name == "mse_change"]
    for name in [*errors, *changes, *_TITLES]:
        pairs = zip(designs[name], designs[f"{name}_mc"], strict=True)
        digits = 0 if name == "unused_items" else 1 if name == "length" else 3
        shown[name] = [f"{value:.{digits}f} ±{mc:.{digits}f}" for value, mc in pairs]
    if designs["time_outs"].any():
        shown["time_outs"] = designs["time_outs"]
    facts = {
        "Examinees": f"{result.summary['examinees']:,}",
        "Designs": str(len(designs)),
        "Tests that break a rule": f"{designs['tests_breaking_rules'].sum():,}",
        "Seed": str(result.summary["seed"]),
    }
    text = (
        "Every design had the same examinees and, if its item table is the same, the same"
        " responses. The change in MSE is from the first design. After ± stands the"
        " Monte Carlo error; bars reach two of those."
    )
    parts = [
        Chapter("Side by side", text, _dots(designs, errors), shown),
        *_trade_off(designs),
        Chapter("Along the scale, and across the pool", charts=_curves(result, error)),
    ]
    reading = side_by_side(
        {name: run.design.pool.reading for name, run in result.simulations.items()}
    )
    return Page(f"Designs of {result.name}", facts, parts, headline=_narrow(shown), reading=reading)


def _narrow(shown: pd.DataFrame) -> pd.DataFrame:
    """For a terminal: a column for each of a few designs, and else a row."""
    table = shown.set_index("design").rename_axis(None)
    if len(table) > 4:
        return table
    labels = [re.sub(r"[\w.]+=", "", label) for label in table.index]
    keys = ", ".join(re.findall(r"([\w.]+)=", table.index[0]))
    return table.set_axis(
        pd.Index(labels, name=keys) if len(set(labels)) == len(labels) else table.index
    ).T


def _with_interval(designs: pd.DataFrame, name: str) -> pd.DataFrame:
    margin = 2 * designs[f"{name}_mc"]
    return designs[["design", name]].assign(low=designs[name] - margin, high=designs[name] + margin)


def _dots(designs: pd.DataFrame, errors: list[str]) -> list[Chart]:
    titles = {name: name.replace("_", " ").replace("rmse", "RMSE") for name in errors} | _TITLES
    marks = [Mark("points", "design", x_range=("low", "high"))]
    return [
        Chart(title, _with_interval(designs, name), name, marks) for name, title in titles.items()
    ]


def _trade_off(designs: pd.DataFrame) -> list[Chapter]:
    """By the mean standard error, whose Monte Carlo error is far smaller than that of the RMSE."""
    *_, error = (
        name for name in designs.columns if name.startswith("mean_se") and name[-3:] != "_mc"
    )
    if designs["overlap"].isna().any():
        return []
    table = _with_interval(designs, error).assign(overlap=designs["overlap"])
    marks = [Mark("points", error, by="design", y_range=("low", "high"))]
    figure = Chart("Mean standard error", table, "overlap", marks)
    text = "A design is better than one that lies both above it and to its right."
    return [Chapter("Precision against overlap", text, [figure])]


def _curves(result: Comparison, error: str) -> list[Chart]:
    runs = result.simulations
    scale = scales(next(iter(runs.values())).examinees)[-1]
    bands = {
        name: along_the_scale(run.examinees, scales(run.examinees)[-1])
        for name, run in runs.items()
    }
    table = pd.concat(bands, names=["design"]).reset_index(0)
    marks = [Mark("line", error.removeprefix("mean_"), by="design")]
    along = Chart(of_scale("Error", scale), table, "theta", marks, Axis("ability"))
    return [along, exposure_curves({name: run.items for name, run in runs.items()}, "design", [])]
