"""The report of a calibration."""

import numpy as np
from matplotlib.figure import Figure

from shadowcat.calibration.chains import ogives
from shadowcat.calibration.diagnostics import FEWEST_EFFECTIVE, HIGHEST_RHAT
from shadowcat.calibration.result import FEW_ANSWERS, Calibration
from shadowcat.errors import counted, listing
from shadowcat.report import figures
from shadowcat.report.figures import BLUE, GREY, ORANGE, RED
from shadowcat.report.page import Chapter, Page

_MOST_CURVES = 20
_COLUMNS = (
    "Flagged items come first. rmsd is the typical gap between an item's dots and its curve, and"
    " fit p is near 0.5 for an item that fits and near 0 for one that does not."
)
_ADVICE = {
    "all right": "Everyone answered {} right. The estimates rest on the prior.",
    "all wrong": "No one answered {} right. The estimates rest on the prior.",
    "few answers": f"Under {FEW_ANSWERS} examinees answered {{}}. The prior counts for much.",
    "weak or miskeyed": "Abler examinees do hardly better, or worse, on {}. Check the key.",
    "misfit": "The answers to {} do not follow the curve. See the report.",
}


def page(result: Calibration) -> Page:
    summary = result.summary
    facts = {
        "Items": f"{summary['items']:,} ({result.model})",
        **({"Fixed items": f"{summary['fixed_items']:,}"} if summary["fixed_items"] else {}),
        "Examinees": f"{summary['examinees']:,}",
        "Answers": f"{summary['answers']:,}",
        "Converged": "yes" if result.converged else "NO",
        "Highest R-hat": f"{summary['highest_rhat']:.3f}",
        "Fewest effective draws": f"{summary['fewest_effective_draws']:,.0f}"
        f" of {summary['chains'] * summary['draws']:,}",
        "Flagged items": f"{summary['flagged_items']:,}",
    }
    shown = ["id", "a", "se_a", "b", "se_b", *(["c", "se_c"] if result.model == "3PNO" else [])]
    shown += ["answers", "share_right", "rmsd", "fit_p", "rhat", "effective_draws", "flag"]
    flagged_first = result.items.sort_values("flag", key=lambda flags: flags == "", kind="stable")
    curve = "c + (1 − c) " * (result.model == "3PNO") + "Φ(a(θ − b))"
    parts = [
        Chapter(
            "Parameters",
            f"P = {curve}. The bars are one standard error.",
            [_parameter_figure(result)],
        ),
        Chapter(
            "Curves and fit",
            f"Up to {_MOST_CURVES} items: the flagged ones, then those furthest from their curves."
            " A dot is the share right in a band of ability, and its area the examinees there.",
            [_fit_figure(result)],
        ),
        Chapter("Items", _COLUMNS, table=flagged_first[shown]),
        Chapter(
            "Chains", "The two parameters with the fewest effective draws.", [_trace_figure(result)]
        ),
    ]
    if summary["fixed_items"] or len(result.groups) > 1:
        parts.append(Chapter("Ability of the examinees", table=result.groups))
    reading = result.pretest.fixed.pool.reading.facts if result.pretest.fixed else {}
    return Page(f"Calibration of {result.name}", facts, parts, _notes(result), reading=reading)


def _notes(result: Calibration) -> list[str]:
    items = result.items
    summary = result.summary
    notes = []
    if not result.converged:
        slow = items["id"][items["flag"].str.contains("not converged")]
        notes.append(
            f"The chains have not converged for {counted(len(slow), 'item')} ({listing(slow)}):"
            f" R-hat is above {HIGHEST_RHAT} or there are under {FEWEST_EFFECTIVE} effective"
            f" draws. Do not rely on these estimates; run again with --draws"
            f" {max(4 * summary['draws'], 1000)}."
        )
    for flag, advice in _ADVICE.items():
        if len(marked := items["id"][items["flag"].str.contains(flag)]):
            notes.append(advice.format(listing(marked)))
    if unanswered := summary["unanswered_items"]:
        notes.append(f"Left out, since nobody answered them: {listing(unanswered)}.")
    if summary["unlinked_sets"] > 1:
        notes.append(
            f"The items fall into {summary['unlinked_sets']} sets with no examinee in common. They"
            " share a scale only if the sets were given out at random."
        )
    return notes


def _parameter_figure(result: Calibration) -> Figure:
    figure, (plot,) = figures.panels(height=3.6)
    items = result.items
    origin, unit = result.pretest.origin, result.pretest.unit
    edges = origin + unit * np.array([-5, 5])
    placed = items["b"].clip(*edges)
    slopes = items["a"]
    flagged = items["flag"] != ""
    if len(items) <= 200:
        plot.errorbar(placed, slopes, items["se_a"], items["se_b"], "none", ecolor="#c5d5e6")
    plot.plot(placed[~flagged], slopes[~flagged], "o", color=BLUE, markersize=4)
    if flagged.any():
        plot.plot(placed[flagged], slopes[flagged], "o", color=RED, markersize=4, label="flagged")
        plot.legend(frameon=False)
    plot.set_xlim(placed.min() - 0.4 * unit, placed.max() + 0.4 * unit)
    beyond = f" (drawn at the edge past {edges[0]:.3g} and {edges[1]:.3g})"
    name = "difficulty b" + beyond * bool((placed != items["b"]).any())
    plot.set(xlabel=name, ylabel="discrimination a", ylim=(0, None))
    return figure


def _fit_figure(result: Calibration) -> Figure:
    items = result.items
    origin, unit = result.pretest.origin, result.pretest.unit
    doubtful = ~items["flag"].isin(["", "not converged"])
    chosen = np.lexsort((-items["rmsd"] * np.sqrt(items["answers"]), ~doubtful))[:_MOST_CURVES]
    figure, plots = figures.panels(len(chosen), height=1.8 if len(chosen) > 3 else 3, across=5)
    grid = np.linspace(-3.5, 3.5, 50)
    curves = ogives(result.estimates[chosen]).probabilities(grid[:, None])[1].T
    right, _, theta = result.draws.fit.means
    examinees = result.draws.fit.examinees
    for plot, item, curve in zip(plots, chosen, curves, strict=True):
        seen = examinees[item] >= 1
        plot.plot(origin + unit * grid, curve, color=BLUE)
        areas = 4 + 36 * examinees[item, seen] / examinees[item].max()
        plot.scatter(origin + unit * theta[item, seen], right[item, seen], areas, ORANGE, zorder=3)
        title = figures.label(items["id"].iloc[item], 22)
        plot.set_title(title, size=9, color=RED if doubtful.iloc[item] else "black")
        plot.set(ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
        plot.set_xticks(origin + unit * np.array([-2, 0, 2]))
        plot.tick_params(labelsize=8, color=GREY)
    return figure


def _trace_figure(result: Calibration) -> Figure:
    figure, plots = figures.panels(2, height=2.4)
    effective = result.draws.diagnostics.effective
    draws = result.draws.items
    sweeps = np.arange(0, len(draws), -(-len(draws) // 500))
    for plot, at in zip(plots, np.argsort(effective, axis=None), strict=False):
        item, parameter = divmod(int(at), effective.shape[1])
        plot.plot(sweeps + 1, draws[sweeps, :, item, parameter], linewidth=0.5)
        what = ("slope", "intercept", "lower asymptote")[parameter]
        plot.set(xlabel="draw", ylabel=f"{what} of {figures.label(result.pretest.ids[item], 20)}")
    return figure
