"""The figures that reports share, and the style of all of them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shadowcat.arrays import Floats
from shadowcat.blueprint.grammar import shortened

BLUE = "#2166ac"
ORANGE = "#d98e04"
GREY = "#8a94a0"
RED = "#b2182b"
COLOURS = (BLUE, ORANGE, "#1b7837", RED, "#762a83", "#35978f", "#8c510a", GREY)
MOST_RULES = 45


def panels(count: int = 1, height: float = 3.2, across: int = 2) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, with so many plots, each `height` inches high."""
    across = min(count, across)
    down = -(-count // across)
    figure = Figure(figsize=(10, height * down), layout="constrained")
    plots = [figure.add_subplot(down, across, at + 1) for at in range(count)]
    for plot in plots:
        plot.spines[["top", "right"]].set_visible(False)
        plot.set_prop_cycle(color=COLOURS)
        plot.grid(color="#e8ebef")
        plot.set_axisbelow(True)
        plot.locator_params(nbins=6)
    return figure, plots


def label(text: object, most: int = 50) -> str:
    """A user's text for a label: cut short, printable, and never read as mathematics."""
    printable = "".join(c if c.isprintable() else " " for c in shortened(str(text), most))
    return printable.replace("$", r"\$")


def rules_figure(rules: pd.DataFrame) -> Figure:
    """From `Audit.table`. Each row has its own scale, with its bounds at the edges of the band."""
    shown = rules[rules["mean"].notna()]
    ranged = shown["lower"].notna() | (shown["upper"] > 1) | (shown["upper"] % 1 > 0)
    shown = shown[ranged & ~shown["subject"].str.endswith("if chosen")].head(MOST_RULES)
    low, high = shown["lower"].fillna(shown["least"]), shown["upper"].fillna(shown["most"])
    span = (high - low).clip(lower=0)

    def placed(column: str) -> Any:
        return (0.5 + (shown[column] - (low + high) / 2) / span.where(span > 0, 1)).clip(-0.4, 1.4)

    figure, (plot,) = panels(height=0.6 + 0.22 * len(shown))
    rows = np.arange(len(shown))
    plot.barh(rows, np.where(span > 0, 1, 0.03), left=np.where(span > 0, 0, 0.485), color="#dce6f1")
    plot.hlines(rows, placed("least"), placed("most"), color=BLUE)
    plot.scatter(placed("mean"), rows, 18, np.where(shown["tests_outside"], RED, BLUE), zorder=3)
    for row, (lower, upper) in enumerate(zip(shown["lower"], shown["upper"], strict=True)):
        left, right = (0.48, 0.53) if lower == upper else (-0.01, 1.01)
        if pd.notna(lower) and lower != upper:
            plot.text(left, row, f"{lower:g}", ha="right", va="center", size=8, color="#47525f")
        if pd.notna(upper):
            plot.text(right, row, f"{upper:g}", va="center", size=8, color="#47525f")
    names = [label(f"{a}: {b}", 64) for a, b in zip(shown["rule"], shown["subject"], strict=True)]
    plot.set_yticks(rows, names, size=8)
    plot.set(xticks=[], ylim=(len(shown) - 0.4, -0.6))
    plot.use_sticky_edges = False
    plot.margins(x=0.08)
    plot.grid(False)
    plot.spines[["bottom", "left"]].set_visible(False)
    return figure


def histogram_figure(values: Floats, what: str, counted: str, step: float = 0) -> Figure:
    """Bars for each whole number if the values are a few such, and bins otherwise.

    If the values are rounded to a `step`, each bin holds equally many of those.
    """
    figure, (plot,) = panels(height=2.6)
    whole = len(values) and (values == values.round()).all() and np.ptp(values) < 100
    bins = (np.arange(values.min() - 0.5, values.max() + 1)).tolist() if whole else 40
    if step and not whole:
        width = step * max(np.ceil(np.ptp(values) / step / 60), 1)
        bins = np.arange(values.min() - step / 2, values.max() + width, width).tolist()
    plot.hist(values, bins, color=BLUE, rwidth=0.9)
    if whole and np.ptp(values) < 6:
        plot.set_xlim(max(values.min() - 3.5, -0.5), values.max() + 3.5)
    plot.xaxis.set_major_locator(MaxNLocator(integer=bool(whole)))
    plot.set(xlabel=what, ylabel=counted)
    return figure
