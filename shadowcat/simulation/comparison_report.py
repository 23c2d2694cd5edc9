"""The report of designs compared."""

import re

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shadowcat.irt.reading import side_by_side
from shadowcat.report import figures
from shadowcat.report.page import Chapter, Page, cell
from shadowcat.simulation.comparison import Comparison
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
        "Examinees": cell(float(result.summary["examinees"])),
        "Designs": str(len(designs)),
        "Tests that break a rule": cell(float(designs["tests_breaking_rules"].sum())),
        "Seed": str(result.summary["seed"]),
    }
    text = (
        "Every design had the same examinees and, if its item table is the same, the same"
        " responses. The change in MSE is from the first design. After ± stands the"
        " Monte Carlo error; bars reach two of those."
    )
    parts = [
        Chapter("Side by side", text, [_dots(designs, errors)], shown),
        *_trade_off(designs),
        Chapter("Along the scale, and across the pool", figures=[_curves(result, error)]),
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


def _dots(designs: pd.DataFrame, errors: list[str]) -> Figure:
    titles = {name: name.replace("_", " ").replace("rmse", "RMSE") for name in errors} | _TITLES
    figure, plots = figures.panels(len(titles), height=0.9 + 0.28 * len(designs), across=3)
    rows = np.arange(len(designs))
    for at, (plot, name) in enumerate(zip(plots, titles, strict=True)):
        plot.errorbar(designs[name], rows, xerr=2 * designs[f"{name}_mc"], fmt="o")
        names = [figures.label(design) if at % 3 == 0 else "" for design in designs["design"]]
        plot.set_yticks(rows, names, size=9)
        plot.set(xlabel=figures.label(titles[name]), ylim=(len(rows) - 0.5, -0.5))
    return figure


def _trade_off(designs: pd.DataFrame) -> list[Chapter]:
    """By the mean standard error, whose Monte Carlo error is far smaller than that of the RMSE."""
    *_, error = (
        name for name in designs.columns if name.startswith("mean_se") and name[-3:] != "_mc"
    )
    if designs["overlap"].isna().any():
        return []
    figure, [plot] = figures.panels(1, height=3.6 + 0.11 * len(designs))
    for number, row in enumerate(designs.to_dict("records"), 1):
        point = row["overlap"], row[error]
        label = f"{number}. {figures.label(row['design'], 60)}"
        plot.errorbar(*point, yerr=2 * row[f"{error}_mc"], fmt="o", lw=0.7, label=label)
        plot.annotate(str(number), point, xytext=(6, 3), textcoords="offset points")
    name = error.replace("mean_se", "mean standard error").replace("_", ", ", 1)
    plot.set(xlabel="test overlap", ylabel=figures.label(name))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    text = "A design is better than one that lies both above it and to its right."
    return [Chapter("Precision against overlap", text, [figure])]


def _curves(result: Comparison, error: str) -> Figure:
    figure, (along, across) = figures.panels(2, height=3.6 + 0.11 * len(result.simulations))
    for name, simulation in result.simulations.items():
        scale = scales(simulation.examinees)[-1]
        bands = along_the_scale(simulation.examinees, scale)
        along.plot(bands["theta"], bands[error.removeprefix("mean_")], label=figures.label(name))
        across.plot(np.sort(simulation.items["exposure"])[::-1])
    along.set(xlabel=figures.label(scale[1:]) or "ability", ylabel=error.replace("_", " ").upper())
    across.set(xlabel="items, most used first", ylabel="share of examinees")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
