"""The report and the workbook of assembled forms."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shadowcat.arrays import Floats
from shadowcat.assembly.result import Assembly
from shadowcat.assembly.search_report import stop_notes, trace_figure
from shadowcat.errors import counted, listing
from shadowcat.files.workbook import to_workbook
from shadowcat.report import figures
from shadowcat.report.page import Page, Part

_MOST_NAMED = 8
"""Forms that get a colour, and a column in the table of rules, of their own."""
_PARALLEL = 0.1
"""The spread of information past which forms are said to differ: 5% in standard error."""


def page(result: Assembly) -> Page:
    count, label = result.batch.forms, result.batch.objective.label
    each = [f"form_{at + 1}" for at in range(count)]
    hidden = each if count > _MOST_NAMED else ["least", "mean", "most", "mean_shortfall"]
    used = result.rules[result.rules["mean"].notna()]  # not the passages that no form holds
    rules = Part(
        "Rules",
        "The band is what a rule allows, the line is the range over the forms, and the dot is the"
        " mean. The audit reads the finished forms, not the solver.",
        [figures.rules_figure(result.rules)],
        used.drop(columns=hidden).dropna(axis="columns", how="all"),
    )
    search = Part("The search", figures=[trace_figure(result.trace, result.seconds, label)])
    parts = [Part("The forms", _how_drawn(result), _form_figures(result), result.totals), rules]
    return Page(
        f"{counted(count, 'form')} of {result.name}",
        _facts(result),
        [*parts, *_overlap(result), search],
        _notes(result),
        {"forms.xlsx": to_workbook(_sheets(result))},
        reading=result.brief.pool.reading.facts,
    )


def _facts(result: Assembly) -> dict[str, str]:
    summary, objective, count = result.summary, result.batch.objective, result.batch.forms
    label = objective.label[0].upper() + objective.label[1:] + " (worst form)" * (count > 1)
    of_target = objective.target is not None and objective.scale > result.objective
    facts = {
        label: f"{result.objective:.5g}",
        "Proven bound": f"{result.bound:.5g} (gap {result.gap:.2%}{' of the target' * of_target})",
        "Status": f"{summary['status']} ({summary['stopped']})",
    }
    if likeness := result.likeness:
        facts["Information differs by"] = f"up to {likeness.information:.1%}"
        facts["Expected scores differ by"] = f"up to {likeness.score:.2f}"
    if summary["max_overlap"]:
        facts["Most items that two forms share"] = f"{summary['max_overlap']}, besides anchors"
    return facts | {
        "Forms that break a rule": f"{summary['forms_breaking_rules']} of {count}",
        "Items used": f"{summary['items_used']:,} of {len(result.brief.pool):,}",
        "Search": f"{result.seconds:.1f} s, seed {result.seed}",
    }


def _notes(result: Assembly) -> list[str]:
    objective = result.batch.objective
    notes = [*stop_notes(result.outcome.stop), *result.batch.blueprint.notes]
    if result.brief.name == "none" and not result.brief.settings.objective:
        notes.append(
            "There is no objective, since the items have no IRT parameters: these are any forms"
            " that meet the rules. Name parameters in [pool.columns], or set assembly.attribute."
        )
    if objective.target is not None and result.bound > 0.01 * objective.scale:
        cost = ", with what soft rules cost" if result.batch.row_weights.any() else ""
        notes.append(
            f"The target is out of reach: some form must miss it by at least {result.bound:.3g}"
            f"{cost}."
        )
    likeness = result.likeness
    if likeness and likeness.information > _PARALLEL and len(result.brief.pool.dimensions) == 1:
        notes.append(
            f"The forms are not parallel: at ability {likeness.theta:.3g}, one has"
            f" {likeness.information:.0%} less information than another. {_how_to_match(result)}"
        )
    if ignored := result.brief.ignored:
        keys = listing(f"assembly.{key}" for key in ignored)
        notes.append(f"The objective {result.brief.name} has no use for {keys}.")
    return notes


def _how_to_match(result: Assembly) -> str:
    brief = result.brief
    if brief.name not in ("parallel", "target", "reference") or brief.settings.attribute:
        without = " and leave out assembly.theta" * bool(brief.settings.theta)
        return (
            f"For forms that match across the range, set assembly.objective to parallel{without}."
        )
    if brief.settings.theta and result.objective < _PARALLEL / 2 * result.batch.objective.scale:
        return "They are matched only at assembly.theta, so add abilities to that."
    return "Fewer forms, or looser rules and limits, would leave more room."


def _how_drawn(result: Assembly) -> str:
    if len(result.brief.pool.dimensions) == 1:
        return ""
    return (
        "The curves follow a line through the prior's mean, along which all dimensions rise"
        " together. Information is the trace of its matrix."
    )


def _form_figures(result: Assembly) -> list[Figure]:
    brief = result.brief
    drawn = [_attribute_figure(result)] if brief.settings.attribute else []
    if brief.pool.parameters is None:
        return drawn
    figure, plots = figures.panels(2, height=3.6)
    for plot, curve in zip(plots, ("information", "expected-score"), strict=True):
        _lines(plot, result.grid.mean(axis=1), result.sums(brief.curve(curve, result.grid)))
        if brief.name == "reference":
            wanted = brief.curve(curve, result.grid)[brief.reference].sum(axis=0)
            plot.plot(result.grid.mean(axis=1), wanted, "k--", label="reference form")
        if (target := _target(result, curve)) is not None:
            plot.plot(brief.theta.mean(axis=1), target, "kD", mfc="none", ms=7, label="target")
        plot.set(xlabel="ability", ylabel=curve.replace("-", " "), ylim=(0, None))
    named = {
        name: line for p in plots for line, name in zip(*p.get_legend_handles_labels(), strict=True)
    }
    figure.legend(named.values(), named, loc="outside upper center", ncols=10, frameon=False)
    more = [_error_figure(result)] if len(brief.pool.dimensions) > 1 else []
    return [*drawn, figure, *more, *_miss_figures(result)]


def _target(result: Assembly, curve: str) -> Floats | None:
    """Where this curve should pass at the abilities asked for, if anywhere."""
    brief = result.brief
    if curve not in brief.curves or brief.settings.attribute:
        return None
    if (aim := result.batch.objective.aim) is not None:
        return np.split(aim, len(brief.curves))[brief.curves.index(curve)]
    if brief.name == "maximin":
        shape = brief.numbers("target", len(brief.theta))
        return np.asarray(shape * (result.sums(brief.curve(curve)) / shape).min())
    return None


def _lines(plot: Axes, across: Floats, lines: Floats, style: str = "-") -> None:
    if len(lines) > _MOST_NAMED:
        plot.plot(across, lines.T, style, color=figures.BLUE, alpha=0.35, linewidth=0.8)
        return
    for form, line in enumerate(lines, 1):
        plot.plot(across, line, style, linewidth=1.2, label=f"form {form}")


def _miss_figures(result: Assembly) -> list[Figure]:
    """Curves that lie on top of each other hide their misses, so those get a scale of their own."""
    brief = result.brief
    targets = {curve: _target(result, curve) for curve in brief.curves}
    aimed = {curve: target for curve, target in targets.items() if target is not None}
    if not aimed:
        return []
    figure, plots = figures.panels(len(aimed), height=2.4)
    order = brief.theta.mean(axis=1).argsort()
    for plot, (curve, target) in zip(plots, aimed.items(), strict=True):
        plot.axhline(0, color=figures.GREY)
        misses = result.sums(brief.curve(curve)) - target
        _lines(plot, brief.theta.mean(axis=1)[order], misses[:, order], "o:")
        plot.set(xlabel="ability", ylabel=f"{curve.replace('-', ' ')} − target")
    return [figure]


def _error_figure(result: Assembly) -> Figure:
    pool, theta = result.brief.pool, result.brief.theta[0]
    precision = result.brief.prior.precision
    matrices = [pool.bank.take(test).information_matrix(theta) for test in result.tests]
    errors = np.sqrt(np.linalg.inv(matrices + precision).diagonal(axis1=1, axis2=2))
    figure, (plot,) = figures.panels(height=2.6)
    _lines(plot, np.arange(len(theta), dtype=float), errors, "o:")
    plot.set_xticks(range(len(theta)), [figures.label(name, 20) for name in pool.dimensions])
    plot.set(ylabel="posterior standard error", ylim=(0, 1.1 * errors.max()))
    return figure


def _attribute_figure(result: Assembly) -> Figure:
    settings, totals = result.brief.settings, result.sums(result.brief.attributes)
    figure, plots = figures.panels(len(settings.attribute), height=2.6)
    for at, (plot, name) in enumerate(zip(plots, settings.attribute, strict=True)):
        plot.bar(np.arange(len(totals)) + 1, totals[:, at], color=figures.BLUE)
        if settings.target and result.brief.name == "target":
            plot.axhline(settings.target[at], color=figures.ORANGE, linestyle="--")
        plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        plot.set(xlabel="form", ylabel=figures.label(f"total {name}", 30))
    return figure


def _overlap(result: Assembly) -> list[Part]:
    count, anchors = result.batch.forms, result.overlap["shared_anchors"]
    if count == 1:
        return []
    besides = f", besides up to {counted(anchors.max(), 'anchor item')}" if anchors.any() else ""
    if not (most := result.summary["max_overlap"]):
        return [Part("Overlap", f"No two forms share an item{besides}.")]
    figure, (plot,) = figures.panels(height=3.6)
    shared = np.where(np.eye(count), np.nan, result.shared)
    edges = (0.5, count + 0.5, count + 0.5, 0.5)
    image = plot.imshow(shared, cmap="Blues", vmin=0, vmax=1.6 * most, extent=edges, aspect="auto")
    for one, other in np.argwhere(~np.isnan(shared)) if count <= 12 else ():
        plot.text(other + 1, one + 1, f"{shared[one, other]:.0f}", ha="center", va="center")
    figure.colorbar(image, label="items in common", ticks=MaxNLocator(integer=True))
    plot.locator_params(integer=True)
    plot.set(xlabel="form", ylabel="form")
    plot.grid(False)
    return [Part("Overlap", f"Two forms share at most {counted(most, 'item')}{besides}.", [figure])]


def _sheets(result: Assembly) -> dict[str, pd.DataFrame]:
    """A sheet for each form, with all that the pool says of its items."""
    items, described = np.concatenate(result.tests), {}
    for key, attribute in result.brief.pool.attributes.items():
        taken = attribute.take(items)
        shown = not (key.startswith("STIMULUS.") or key in ("ID", "INDEX", "STID", "STINDEX"))
        if shown and not taken.missing.all() and key.lower() not in result.forms:
            numeric = taken.numbers is not None and not taken.is_id
            described[key.lower()] = taken.numbers if numeric else taken.cells
    table = result.forms.join(pd.DataFrame(described))
    forms = {f"Form {form}": rows.drop(columns="form") for form, rows in table.groupby("form")}
    return forms | {"Totals": result.totals, "Rules": result.rules}
