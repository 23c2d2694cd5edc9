"""The figures of adaptive tests' results."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shadowcat.report.figures import BLUE, GREY, ORANGE, RED, label, panels
from shadowcat.simulation.tables import scales


def precision_figure(bands: pd.DataFrame, scale: str) -> Figure:
    known = bands["rmse"].notna().any()
    figure, plots = panels(2 if known else 1)
    plots[0].plot(bands["theta"], bands["se"], "o--", color=ORANGE, label="stated standard error")
    if known:
        plots[0].plot(bands["theta"], bands["rmse"], "o-", color=BLUE, label="RMSE")
        margin = 1.96 * bands["rmse"] / np.sqrt(bands["examinees"])
        plots[1].axhline(0, color=GREY)
        plots[1].errorbar(bands["theta"], bands["bias"], margin, fmt="o-", color=BLUE)
        plots[1].set_ylabel("bias, with 95% interval")
    plots[0].set(ylabel="error", ylim=(0, 1.15 * bands[["se", "rmse"]].max().max()))
    plots[0].legend(frameon=False)
    for plot in plots:
        name = f": {label(scale[1:])}" if scale else ""
        plot.set_xlabel(("true ability" if known else "estimated ability") + name)
    return figure


def exposure_figure(items: pd.DataFrame, cap: float | None) -> Figure:
    figure, (plot,) = panels()
    ranked = items.sort_values("exposure", ascending=False, kind="stable")
    rates = ranked["exposure"].to_numpy()
    ranks = np.arange(1, len(rates) + 1)
    plot.fill_between(ranks, rates, step="mid", color=BLUE, linewidth=0)
    if (forced := ranked["forced"].to_numpy()).any():
        plot.plot(ranks[forced], rates[forced], "o", color=ORANGE, label="forced by the blueprint")
    if cap is not None:
        plot.axhline(cap, color=RED, linestyle="--", label=f"cap {cap:g}")
    if plot.get_legend_handles_labels()[0]:
        plot.legend(frameon=False)
    plot.set(xlabel="items, most used first", ylabel="share of examinees", ylim=(0, None))
    return figure


def path_figure(steps: pd.DataFrame, examinee: pd.Series) -> Figure:
    """One examinee's estimate after each answer."""
    figure, plots = panels(len(scales(steps)), height=3.0)
    position = steps["position"]
    right = (steps["score"] > 0).fillna(False).astype(bool)
    for plot, scale in zip(plots, scales(steps), strict=True):
        theta, se = steps[f"theta{scale}"], steps[f"se{scale}"].clip(upper=3)
        plot.fill_between(position, theta - se, theta + se, color="#dce6f1", label="± 1 SE")
        plot.plot(position, theta, color=BLUE)
        plot.plot(position[right], theta[right], "o", color=BLUE, label="score above 0")
        plot.plot(position[~right], theta[~right], "o", color=BLUE, mfc="white", label="score 0")
        if f"true_theta{scale}" in examinee:
            true_theta = examinee[f"true_theta{scale}"]
            plot.axhline(true_theta, color=ORANGE, ls="--", label="true ability")
        plot.set(xlabel="position", ylabel=label(scale[1:]) or "estimate")
        plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    entries = plots[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper right", ncols=4, frameon=False)
    return figure
