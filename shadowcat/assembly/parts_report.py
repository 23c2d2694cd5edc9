"""The report of forms that differ, and of panels."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from shadowcat.assembly.panel_result import Panels
from shadowcat.assembly.parts_result import Parts
from shadowcat.assembly.report import MOST_SPREAD, facts_of, overlap_parts, trace_figure
from shadowcat.errors import counted, listing
from shadowcat.report import figures
from shadowcat.report.page import Chapter, Page

_SELDOM = 0.02
"""The share of the population under which a module is said to be hardly used."""
_MOST_SHORTFALL = 0.01


def page(result: Parts) -> Page:
    batch = result.batch
    facts = facts_of(result)
    title = (
        f"{counted(batch.forms, 'form')} of {result.name}, in {counted(len(batch.parts), 'part')}"
    )
    curves = [_information_figure(result)] if result.spec.pool.parameters is not None else []
    totals = result.totals.dropna(axis="columns")  # each part has its own abilities
    text = "totals.csv has the quantities behind each objective."
    parts = [Chapter("The modules" if batch.paths else "The forms", text, curves, totals)]
    notes = _notes(result)
    if isinstance(result, Panels):
        title = f"{counted(batch.sets, 'panel')} ({result.stages.shape}) of {result.name}"
        facts = {_of_panels(label): value for label, value in facts.items()}
        exact = result.spec.settings.routing.by == "score"
        facts["RMSE in the population"] = f"{result.rmse:.3f}" + " (approximate)" * (not exact)
        parts = [_routing(result), *parts, _precision(result, exact)]
        notes += _routing_notes(result)
    used = result.rules[result.rules["mean"].notna()]  # not the passages that no form holds
    text = "The audit reads the finished forms, not the solver."
    parts.append(Chapter("Rules", text, table=used.dropna(axis="columns", how="all")))
    trace = trace_figure(result.trace, result.seconds, batch.objective.label, bounded=True)
    parts += [*overlap_parts(result), Chapter("The search", figures=[trace])]
    return Page(title, facts, parts, notes, reading=result.spec.pool.reading.facts)


def _of_panels(label: str) -> str:
    label = label.replace("worst form", "worst module")
    return label.replace("Forms", "Panels").replace("forms", "panels")


def _notes(result: Parts) -> list[str]:
    notes = list(result.outcome.stop.notes)
    totals = result.totals.set_index("part")
    for name, blueprint, spec in result.layout.plans:
        notes += blueprint.notes
        if spec.ignored:
            notes.append(
                f"In {name}, the objective {spec.goal} has no use for {listing(spec.ignored)}."
            )
        if spec.goal in ("target", "expected-score") and "own_bound" in totals:
            least = totals.loc[[name], "own_bound"].iloc[0]
            if least > _MOST_SHORTFALL * np.abs(spec.settings.target or 0).mean():
                notes.append(f"The target of {name} is out of reach, by at least {least:.3g}.")
    apart = result.parallelism
    if apart and apart.information > MOST_SPREAD and len(result.spec.pool.dimensions) == 1:
        notes.append(
            f"The forms of one part are not parallel: at ability {apart.theta:.3g}, one has"
            f" {apart.information:.0%} less information than another. To match them, give the part"
            " the objective parallel, and several abilities in theta."
        )
    notes += result.layout.of_paths.notes if result.layout.of_paths else ()
    return list(dict.fromkeys(notes))


def _routing_notes(result: Panels) -> list[str]:
    shares = result.routing.groupby(["next", "form"], sort=False)["share"].sum()
    least = shares.groupby("next", sort=False).min()
    if not len(seldom := least[least < _SELDOM]):
        return []
    return [
        f"In some panel, under {_SELDOM:.0%} of the population reach {listing(seldom.index)}."
        " Set assembly.routing.shares, or aim the modules further apart with theta."
    ]


def _information_figure(result: Parts) -> Figure:
    """A plot for each stage, and a colour for each of its parts."""
    parts = result.batch.parts
    groups = result.layout.stages.members if result.layout.stages else [list(range(len(parts)))]
    figure, plots = figures.panels(len(groups), height=3.0, across=3)
    curves = result.sums(result.spec.curve("information", result.grid))
    for number, (plot, group) in enumerate(zip(plots, groups, strict=True), 1):
        firsts = []
        for place, at in enumerate(group):
            colour = figures.COLOURS[place % len(figures.COLOURS)]
            own = curves[at :: len(parts)].T
            firsts.append(plot.plot(result.grid.mean(axis=1), own, color=colour, linewidth=1)[0])
        names = [figures.label(parts[at].name, 20) for at in group]
        plot.legend(firsts, names, frameon=False, fontsize=8)
        plot.set(xlabel="ability", ylabel="information", ylim=(0, 1.25 * curves.max()))
        plot.set_title(f"stage {number}" * (len(groups) > 1), size=10)
    return figure


def _routing(result: Panels) -> Chapter:
    text = "Each module and move has the share of the population that takes it"
    text += ", averaged over the panels." if result.batch.sets > 1 else "."
    first = result.routing.query("form == 1").dropna(axis="columns", how="all")
    text += " The table is that of panel 1; routing.csv has them all." * (result.batch.sets > 1)
    return Chapter("The panel", text, [_panel_figure(result)], first)


def _panel_figure(result: Panels) -> Figure:
    """Stages from left to right, with the hardest module on top."""
    stages = result.routers[0].members
    shares: dict[tuple[int, ...], float] = defaultdict(float)
    for router in result.routers:
        for path in result.stages.paths:
            for key in [*zip(path), *pairwise(path)]:
                shares[key] += router.shares[path].sum() / result.batch.sets
    places = {
        module: np.array([number, at - (len(stage) - 1) / 2])
        for number, stage in enumerate(stages)
        for at, module in enumerate(stage)
    }
    tallest = max(map(len, stages))
    figure, (plot,) = figures.panels(height=0.4 + 1.1 * tallest)
    box = {"boxstyle": "round,pad=0.5", "facecolor": "#dce6f1", "edgecolor": figures.BLUE}
    blank = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for key, share in shares.items():
        start, end = places[key[0]], places[key[-1]]
        if len(key) == 1:
            lengths = sorted(set(map(len, result.tests[key[0] :: len(places)])))
            size = f"{lengths[0]} to " * (len(lengths) > 1) + counted(lengths[-1], "item")
            text = f"{figures.label(result.stages.names[key[0]], 20)}\n{size}\n{share:.0%}"
            plot.text(start[0], start[1], text, ha="center", va="center", size=9, bbox=box)
        else:
            plot.plot(*np.c_[start, end], color=figures.GREY, linewidth=0.4 + 14 * share)
            x, y = start + 0.35 * (end - start)
            plot.text(x, y, f"{share:.1%}", ha="center", va="center", size=8, bbox=blank)
    plot.set(xlim=(-0.3, len(stages) - 0.7), ylim=(-tallest / 2, tallest / 2))
    plot.set_axis_off()
    return figure


def _precision(result: Panels, exact: bool) -> Chapter:
    figure, plots = figures.panels(2, height=3.0)
    for plot, column, label in zip(
        plots, ("csem", "bias"), ("standard error", "bias"), strict=True
    ):
        lines = result.precision.pivot(index="theta", columns="form", values=column)
        plot.plot(lines.index, lines.to_numpy(), color=figures.BLUE, linewidth=1)
        plot.set(xlabel="true ability", ylabel=label)
    plots[0].set_ylim(0, 1.1 * result.precision["csem"].max())
    plots[1].axhline(0, color=figures.GREY)
    text = "By recursion, with no simulation, for scoring by conversion.csv. Each line is a panel."
    if not exact:
        text += " Routing by the estimate is approximated from the summed score."
    shares = result.paths.groupby("path", sort=False)["share"].mean().reset_index()
    return Chapter("Precision", text, [figure], shares)
