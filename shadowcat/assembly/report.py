"""The report of assembled forms. That of a rotation borrows its figure of the search."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shadowcat.arrays import Floats
from shadowcat.assembly.budget import TracePoint
from shadowcat.assembly.result import Assembly
from shadowcat.errors import counted, listing
from shadowcat.report import figures
from shadowcat.report.page import Chapter, Page

_MOST_NAMED = 8
"""Forms that get a colour, and a column in the table of rules, of their own."""
MOST_SPREAD = 0.1
"""The spread of information past which forms are said to differ: 5% in standard error."""


def page(result: Assembly) -> Page:
    count = result.batch.forms
    each = [f"form_{at + 1}" for at in range(count)]
    hidden = each if count > _MOST_NAMED else ["least", "mean", "most", "mean_shortfall"]
    used = result.rules[result.rules["mean"].notna()]  # not the passages that no form holds
    rules = Chapter(
        "Rules",
        "The band is what a rule allows, the line is the range over the forms, and the dot is the"
        " mean. The audit reads the finished forms, not the solver.",
        [figures.rules_figure(result.rules)],
        used.drop(columns=hidden).dropna(axis="columns", how="all"),
    )
    trace = trace_figure(result.trace, result.seconds, result.batch.objective.label, bounded=True)
    forms = Chapter("The forms", _how_drawn(result), _form_figures(result), result.totals)
    return Page(
        f"{counted(count, 'form')} of {result.name}",
        facts_of(result),
        [
            forms,
            *_scores(result),
            rules,
            *overlap_parts(result),
            Chapter("The search", figures=[trace]),
        ],
        _notes(result),
        reading=result.spec.pool.reading.facts,
    )


def facts_of(result: Assembly) -> dict[str, str]:
    summary = result.summary
    objective = result.batch.objective
    label = (
        objective.label[0].upper()
        + objective.label[1:]
        + " (worst form)" * (result.batch.forms > 1)
    )
    of_target = objective.target is not None and objective.scale > result.objective
    facts = {
        label: f"{result.objective:.5g}",
        "Proven bound": f"{result.bound:.5g} (gap {result.gap:.2%}{' of the target' * of_target})",
        "Status": f"{summary['status']} ({summary['stopped']})",
    }
    if parallelism := result.parallelism:
        facts["Information differs by"] = f"up to {parallelism.information:.1%}"
        facts["Expected scores differ by"] = f"up to {parallelism.score:.2f}"
    if summary["max_overlap"]:
        facts["Most items that two forms share"] = f"{summary['max_overlap']}, besides anchors"
    return facts | {
        "Forms that break a rule": f"{summary['forms_breaking_rules']} of {summary['forms']}",
        "Items used": f"{summary['items_used']:,} of {len(result.spec.pool):,}",
        "Search": f"{result.seconds:.1f} s, seed {result.seed}",
    }


def _notes(result: Assembly) -> list[str]:
    objective = result.batch.objective
    notes = [*result.outcome.stop.notes, *result.batch.blueprint.notes]
    if result.spec.goal == "none" and not result.spec.settings.objective:
        notes.append(
            "There is no objective, since the items have no IRT parameters: these are any forms"
            " that meet the rules. Name parameters in [pool.columns], or set assembly.attribute."
        )
    if objective.target is not None and result.bound > 0.01 * objective.scale:
        cost = ", with what soft rules cost" if result.batch.parts[0].row_weights.any() else ""
        notes.append(
            f"The target is out of reach: some form must miss it by at least {result.bound:.3g}"
            f"{cost}."
        )
    parallelism = result.parallelism
    if (
        parallelism
        and parallelism.information > MOST_SPREAD
        and len(result.spec.pool.dimensions) == 1
    ):
        notes.append(
            f"The forms are not parallel: at ability {parallelism.theta:.3g}, one has"
            f" {parallelism.information:.0%} less information than another. {_how_to_match(result)}"
        )
    if ignored := result.spec.ignored:
        keys = listing(f"assembly.{key}" for key in ignored)
        notes.append(f"The objective {result.spec.goal} has no use for {keys}.")
    return notes


def _how_to_match(result: Assembly) -> str:
    spec = result.spec
    if spec.goal not in ("parallel", "target", "reference") or spec.settings.attribute:
        without = " and leave out assembly.theta" * bool(spec.settings.theta)
        return (
            f"For forms that match across the range, set assembly.objective to parallel{without}."
        )
    if spec.settings.theta and result.objective < MOST_SPREAD / 2 * result.batch.objective.scale:
        return "They are matched only at assembly.theta, so add abilities to that."
    return "Fewer forms, or looser rules and limits, would leave more room."


def _how_drawn(result: Assembly) -> str:
    if len(result.spec.pool.dimensions) == 1:
        return ""
    return (
        "The curves follow a line through the prior's mean, along which all dimensions rise"
        " together. Information is the trace of its matrix."
    )


def _form_figures(result: Assembly) -> list[Figure]:
    spec = result.spec
    drawn = [_attribute_figure(result)] if spec.settings.attribute else []
    if spec.pool.parameters is None:
        return drawn
    figure, plots = figures.panels(2, height=3.6)
    for plot, curve in zip(plots, ("information", "expected-score"), strict=True):
        _lines(plot, result.grid.mean(axis=1), result.sums(spec.curve(curve, result.grid)))
        if spec.goal == "reference":
            wanted = spec.curve(curve, result.grid)[spec.reference].sum(axis=0)
            plot.plot(result.grid.mean(axis=1), wanted, "k--", label="reference form")
        if (target := _target(result, curve)) is not None:
            plot.plot(spec.theta.mean(axis=1), target, "kD", mfc="none", ms=7, label="target")
        plot.set(xlabel="ability", ylabel=curve.replace("-", " "), ylim=(0, None))
    named = {
        name: line for p in plots for line, name in zip(*p.get_legend_handles_labels(), strict=True)
    }
    figure.legend(named.values(), named, loc="outside upper center", ncols=10, frameon=False)
    more = [_error_figure(result)] if len(spec.pool.dimensions) > 1 else []
    return [*drawn, figure, *more, *_miss_figures(result)]


def _target(result: Assembly, curve: str) -> Floats | None:
    """Where this curve should pass at the abilities asked for, if anywhere."""
    spec = result.spec
    if curve not in spec.curves or spec.settings.attribute:
        return None
    if (stated := result.batch.objective.stated_target) is not None:
        return np.split(stated, len(spec.curves))[spec.curves.index(curve)]
    if spec.goal == "maximin":
        shape = spec.numbers("target", len(spec.theta))
        return np.asarray(shape * (result.sums(spec.curve(curve)) / shape).min())
    return None


def _lines(plot: Axes, across: Floats, lines: Floats, style: str = "-") -> None:
    if len(lines) > _MOST_NAMED:
        plot.plot(across, lines.T, style, color=figures.BLUE, alpha=0.35, linewidth=0.8)
        return
    for form, line in enumerate(lines, 1):
        plot.plot(across, line, style, linewidth=1.2, label=f"form {form}")


def _miss_figures(result: Assembly) -> list[Figure]:
    """Curves that lie on top of each other hide their misses, so those get a scale of their own."""
    spec = result.spec
    targets = {curve: _target(result, curve) for curve in spec.curves}
    aimed = {curve: target for curve, target in targets.items() if target is not None}
    if not aimed:
        return []
    figure, plots = figures.panels(len(aimed), height=2.4)
    order = spec.theta.mean(axis=1).argsort()
    for plot, (curve, target) in zip(plots, aimed.items(), strict=True):
        plot.axhline(0, color=figures.GREY)
        misses = result.sums(spec.curve(curve)) - target
        _lines(plot, spec.theta.mean(axis=1)[order], misses[:, order], "o:")
        plot.set(xlabel="ability", ylabel=f"{curve.replace('-', ' ')} − target")
    return [figure]


def _error_figure(result: Assembly) -> Figure:
    pool = result.spec.pool
    matrices = [pool.bank.take(t).information_matrix(result.spec.theta[0]) for t in result.tests]
    covariances = np.linalg.inv(matrices + result.spec.prior.precision)
    errors = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    figure, (plot,) = figures.panels(height=2.6)
    _lines(plot, np.arange(len(pool.dimensions), dtype=float), errors, "o:")
    plot.set_xticks(range(errors.shape[1]), [figures.label(name, 20) for name in pool.dimensions])
    plot.set(ylabel="posterior standard error", ylim=(0, 1.1 * errors.max()))
    return figure


def _attribute_figure(result: Assembly) -> Figure:
    settings = result.spec.settings
    totals = result.sums(result.spec.attributes)
    figure, plots = figures.panels(len(settings.attribute), height=2.6)
    for at, (plot, name) in enumerate(zip(plots, settings.attribute, strict=True)):
        plot.bar(np.arange(len(totals)) + 1, totals[:, at], color=figures.BLUE)
        if settings.target and result.spec.goal == "target":
            plot.axhline(settings.target[at], color=figures.ORANGE, linestyle="--")
        plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        plot.set(xlabel="form", ylabel=figures.label(f"total {name}", 30))
    return figure


def _scores(result: Assembly) -> list[Chapter]:
    if not (scoring := result.scoring):
        return []
    table = result.conversion
    column = "scale_score" if "scale_score" in table else "theta"
    figure, (plot,) = figures.panels(height=3.0)
    lines = table.pivot(index="form", columns="raw_score", values=column)
    _lines(plot, lines.columns.to_numpy(float), lines.to_numpy(float))
    plot.set(xlabel="raw score", ylabel="scale score" if "scale_score" in table else "ability")
    plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    if 1 < len(lines) <= _MOST_NAMED:
        plot.legend(frameon=False)
    text = (
        "Each raw score has the mean ability of those who get it. The tables are in conversion.csv."
    )
    if scoring.scorer.final != "summed-eap":
        text += ' To have score and serve give the same, set ability.final = "summed-eap".'
    parts = [
        Chapter("From raw score to result", text, [figure], table if len(lines) == 1 else None)
    ]
    if scoring.overall:
        text = (
            "Shares of the population, worked out from the items' curves. Lee's method is for"
            " scoring by the table, and Rudner's for scoring by the pattern of answers."
        )
        parts.append(Chapter("Classification", text, table=result.classification))
    return parts


def overlap_parts(result: Assembly) -> list[Chapter]:
    if (count := result.batch.tests) == 1:
        return []
    noun = "panel" if result.batch.paths else "form"
    anchors = result.overlap["shared_anchors"]
    besides = f", besides up to {counted(anchors.max(), 'anchor item')}" if anchors.any() else ""
    if not (most := result.summary["max_overlap"]):
        return [Chapter("Overlap", f"No two {noun}s share an item{besides}.")]
    figure, (plot,) = figures.panels(height=3.6)
    shared = np.where(np.eye(count), np.nan, result.shared)
    edges = (0.5, count + 0.5, count + 0.5, 0.5)
    image = plot.imshow(shared, cmap="Blues", vmin=0, vmax=1.6 * most, extent=edges, aspect="auto")
    for one, other in np.argwhere(~np.isnan(shared)) if count <= 12 else ():
        plot.text(other + 1, one + 1, f"{shared[one, other]:.0f}", ha="center", va="center")
    figure.colorbar(image, label="items in common", ticks=MaxNLocator(integer=True))
    plot.locator_params(integer=True)
    plot.set(xlabel=noun, ylabel=noun)
    plot.grid(False)
    return [
        Chapter("Overlap", f"Two {noun}s share at most {counted(most, 'item')}{besides}.", [figure])
    ]


def trace_figure(trace: list[TracePoint], seconds: float, what: str, bounded: bool) -> Figure:
    figure, (plot,) = figures.panels(height=2.6)
    times, values, bounds = np.array([*trace, trace[-1]._replace(seconds=seconds)]).T
    plot.step(times, values, where="post", label="best so far")
    if values.min() > 0 and values.max() > 20 * values.min():
        plot.set_yscale("log")
    if bounded and (plot.get_yscale() != "log" or bounds.max() > 1e-3 * values.min()):
        plot.step(times, bounds, "--", where="post", color=figures.GREY, label="bound")
        plot.legend(frameon=False)
    plot.set(xlabel="seconds", ylabel=figures.label(what, 34), xlim=(0, None))
    return figure
