"""The charts of a calibration."""

import numpy as np
import pandas as pd

from shadowcat.calibration.chains import ogives
from shadowcat.calibration.result import Calibration
from shadowcat.report.charts import Axis, Chart, Mark, curves

MOST_CURVES = 20
_MOST_WITH_BARS = 200
_MOST_DRAWS = 500


def parameter_chart(result: Calibration) -> Chart:
    items = result.items
    edges = result.pretest.origin + result.pretest.unit * np.array([-5, 5])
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
    beyond = f" (drawn at the edge past {edges[0]:.3g} and {edges[1]:.3g})"
    name = "difficulty b" + beyond * bool((placed != items["b"]).any())
    axes = Axis(name), Axis("discrimination a")
    return Chart("Each item", table, "placed", marks, *axes, hidden=list(drawn), size="full")


def fit_charts(result: Calibration) -> list[Chart]:
    items = result.items
    origin = result.pretest.origin
    unit = result.pretest.unit
    doubtful = ~items["flag"].isin(["", "not converged"])
    chosen = np.lexsort((-items["rmsd"] * np.sqrt(items["answers"]), ~doubtful))[:MOST_CURVES]
    grid = np.linspace(-3.5, 3.5, 29)
    fitted = ogives(result.estimates[chosen]).probabilities(grid[:, None])[1].T
    right, _, theta = result.draws.fit.means
    examinees = result.draws.fit.examinees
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
        axis = Axis("share right", 0, 1)
        charts.append(Chart(title, table, "ability", marks, y_axis=axis, size="small"))
    return charts


def chain_charts(result: Calibration) -> list[Chart]:
    """Of the two parameters with the fewest effective draws."""
    effective = result.draws.diagnostics.effective
    draws = result.draws.items
    sweeps = np.arange(0, len(draws), -(-len(draws) // _MOST_DRAWS))
    chains = np.arange(draws.shape[1]) + 1
    charts = []
    for at in np.argsort(effective, axis=None)[:2]:
        item, parameter = divmod(int(at), effective.shape[1])
        values = draws[sweeps, :, item, parameter].T
        table = curves(sweeps + 1, "draw", chains, "chain", value=values)
        what = ("Slope", "Intercept", "Lower asymptote")[parameter]
        title = f"{what} of {result.pretest.ids[item]}"
        charts.append(
            Chart(title, table, "draw", [Mark("line", "value", by="chain", each="chain")])
        )
    return charts
