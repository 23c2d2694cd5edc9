"""The charts of a calibration."""

import numpy as np
import pandas as pd

from shadowcat.calibration.parameter_table import table_scale
from shadowcat.calibration.result import Calibration
from shadowcat.calibration.sampler import Draws
from shadowcat.report.charts import Axis, Chart, Guide, Mark, curves

MOST_CURVES = 20
_MOST_WITH_BARS = 200
_MOST_DRAWS = 500


def parameter_chart(result: Calibration) -> Chart:
    """An item with several steps stands at their mean, with their mean error."""
    means = {b: result.items.filter(regex=rf"^{b}\d*$").mean(axis=1) for b in ("b", "se_b")}
    items = result.items.assign(**means)
    origin, unit = table_scale(result.pretest)
    edges = origin + unit * np.array([-5, 5])
    placed = items["b"].clip(*edges)
    drawn = {
        "placed": placed,
        "flagged": items["flag"] != "",
        "b_from": (placed - items["se_b"]).clip(*edges),
        "b_to": (placed + items["se_b"]).clip(*edges),
        "a_from": items["a"] - items["se_a"],
        "a_to": items["a"] + items["se_a"],
    }
    table = items[["id", "a", "se_a", "b", "se_b", "flag"]].assign(**drawn)
    points = Mark("points", "a", x_range=("b_from", "b_to"), y_range=("a_from", "a_to"))
    marks = [
        points if len(items) <= _MOST_WITH_BARS else Mark("points", "a"),
        Mark("points", "a", "flagged", only="flagged", colour="red"),
    ]
    beyond = f" (drawn at the edge past {edges[0]:.4g} and {edges[1]:.4g})"
    name = "difficulty b" + beyond * bool((placed != items["b"]).any())
    axes = Axis(name), Axis("discrimination a")
    return Chart("Each item", table, "placed", marks, *axes, hidden=list(drawn), size="full")


def fit_charts(result: Calibration) -> list[Chart]:
    items = result.items
    origin, unit = table_scale(result.pretest)
    doubtful = ~items["flag"].isin(["", "not converged"])
    chosen = np.lexsort((-items["rmsd"] * np.sqrt(items["answers"]), ~doubtful))[:MOST_CURVES]
    grid = np.linspace(-3.5, 3.5, 29)
    fitted = (result.bank.expected_scores(grid[:, None]) / result.bank.top_scores).T[chosen]
    right, _, theta = result.estimates.fit.means
    examinees = result.estimates.fit.examinees
    marks = [
        Mark("line", "curve"),
        Mark("points", "share_right", size="examinees", colour="orange"),
    ]
    charts = []
    for item, curve in zip(chosen, fitted, strict=True):
        seen = examinees[item] >= 1
        dots = {"share_right": right[item, seen], "examinees": examinees[item, seen].round()}
        pieces = [{"ability": theta[item, seen], **dots}, {"ability": grid, "curve": curve}]
        table = pd.concat(map(pd.DataFrame, pieces))
        table["ability"] = origin + unit * table["ability"]
        title = items["id"].iloc[item] + " (flagged)" * bool(doubtful.iloc[item])
        axis = Axis(
            "share right" if result.bank.top_scores[item] == 1 else "share of top score", 0, 1
        )
        charts.append(Chart(title, table, "ability", marks, y_axis=axis, size="small"))
    return charts


def anchor_chart(result: Calibration) -> Chart:
    anchors = result.anchors
    drawn = {
        "drifted": anchors["status"] != "fixed",
        "from": anchors["displacement"] - anchors["se_displacement"],
        "to": anchors["displacement"] + anchors["se_displacement"],
    }
    bars = ("from", "to") if len(anchors) <= _MOST_WITH_BARS else None
    marks = [
        Mark("points", "displacement", y_range=bars),
        Mark("points", "displacement", "drifted", only="drifted", colour="red"),
    ]
    table = anchors.assign(**drawn, place=np.arange(len(anchors)) + 1)
    axis = Axis("the anchors, in the pool's order")
    hidden = [*drawn, "place"]
    return Chart(
        "Each anchor", table, "place", marks, axis, guides=[Guide(0)], hidden=hidden, size="full"
    )


def chain_charts(result: Calibration, run: Draws) -> list[Chart]:
    """Of the two parameters with the fewest effective draws."""
    effective = run.diagnostics.effective
    draws = run.items
    sweeps = np.arange(0, len(draws), -(-len(draws) // _MOST_DRAWS))
    chains = np.arange(draws.shape[1]) + 1
    charts = []
    for at in np.argsort(effective, axis=None)[:2]:
        item, parameter = divmod(int(at), effective.shape[1])
        values = draws[sweeps, :, item, parameter].T
        table = curves(sweeps + 1, "draw", chains, "chain", value=values)
        top = result.pretest.items.tops[item]
        steps = [f"Intercept {step + 1}" for step in range(top)] if top > 1 else ["Intercept"]
        what = ["Slope", *steps, "Lower asymptote"][min(parameter, top + 1)]
        title = f"{what} of {result.pretest.ids[item]}"
        charts.append(
            Chart(title, table, "draw", [Mark("line", "value", by="chain", each="chain")])
        )
    return charts
