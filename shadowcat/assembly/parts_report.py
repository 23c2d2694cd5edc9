"""The report of forms that differ, and of panels."""

import numpy as np

from shadowcat.assembly import figures
from shadowcat.assembly.panel_result import Panels
from shadowcat.assembly.parts_result import Parts
from shadowcat.assembly.report import MOST_SPREAD, facts_of, overlap_parts
from shadowcat.errors import counted, listing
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
    curves = figures.information_charts(result) if result.spec.pool.parameters is not None else []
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
    trace = figures.trace_chart(result.trace, result.seconds, batch.objective.label, bounded=True)
    parts += [*overlap_parts(result), Chapter("The search", charts=[trace])]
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


def _routing(result: Panels) -> Chapter:
    text = "Each module and move has the share of the population that takes it"
    text += ", averaged over the panels." if result.batch.sets > 1 else "."
    first = result.routing.query("form == 1").dropna(axis="columns", how="all")
    text += " The table is that of panel 1; routing.csv has them all." * (result.batch.sets > 1)
    return Chapter("The panel", text, [figures.panel_chart(result)], first)


def _precision(result: Panels, exact: bool) -> Chapter:
    text = "By recursion, with no simulation, for scoring by conversion.csv. Each line is a panel."
    if not exact:
        text += " Routing by the estimate is approximated from the summed score."
    shares = result.paths.groupby("path", sort=False)["share"].mean().reset_index()
    return Chapter("Precision", text, figures.panel_precision_charts(result), shares)
