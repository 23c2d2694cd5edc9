"""The report of forms that differ, and of panels."""

import numpy as np

from shadowcat.assembly import figures
from shadowcat.assembly.panel_result import Panels
from shadowcat.assembly.parts_result import Parts
from shadowcat.assembly.report import (
    AUDIT,
    MOST_SPREAD,
    TOTALS,
    classification_parts,
    facts_of,
    items_part,
    overlap_parts,
    search_part,
    verdict_on,
)
from shadowcat.errors import counted, listing
from shadowcat.report.page import Chapter, Page
from shadowcat.report.rules import rules_chapter, soft_rule_notes

_SELDOM = 0.02
"""The share of the population under which a module is said to be hardly used."""
_MOST_SHORTFALL = 0.01
_OF_PANELS = {"form": "panel", "part": "module"}


def page(result: Parts) -> Page:
    if isinstance(result, Panels):
        return _panels_page(result)
    batch = result.batch
    forms = result.forms
    names = forms["form"].astype(str) + ", " + forms["part"]
    items = items_part(result, forms.assign(form=names).drop(columns="part"), "form")
    notes = _notes(result)
    return Page(
        f"{counted(batch.forms, 'form')} of {result.name}, in {counted(len(batch.parts), 'part')}",
        facts_of(result),
        [items, _information(result, "form"), *_last_parts(result)],
        notes,
        reading=result.spec.pool.reading.facts,
        verdict=verdict_on(result, notes),
    )


def _panels_page(result: Panels) -> Page:
    exact = result.spec.settings.routing.by == "score"
    facts = {_of_panels(label): value for label, value in facts_of(result).items()}
    facts["RMSE in the population"] = f"{result.rmse:.3f}" + " (approximate)" * (not exact)
    error = f"The RMSE in the population is {'' if exact else 'about '}{result.rmse:.3f}."
    parts = [
        _routing(result),
        items_part(result, result.forms.rename(columns=_OF_PANELS), "panel"),
        _information(result, "module"),
        _precision(result, exact),
        *_last_parts(result),
    ]
    notes = _notes(result) + _routing_notes(result)
    return Page(
        f"{counted(result.batch.sets, 'panel')} ({result.stages.shape}) of {result.name}",
        facts,
        parts,
        notes,
        reading=result.spec.pool.reading.facts,
        verdict=verdict_on(result, notes, error),
    )


def _information(result: Parts, noun: str) -> Chapter:
    charts = figures.information_charts(result) if result.spec.pool.parameters is not None else []
    quantities = [name for plan in result.layout.plans for name in plan.spec.quantities]
    totals = result.totals.drop(columns=quantities)
    totals = totals.rename(columns=_OF_PANELS) if result.batch.paths else totals
    text = TOTALS
    if "own_bound" in totals:
        text = f"The own bound is what a {noun} could reach if no other part took items. {text}"
    return Chapter(f"What each {noun} gives", text, charts, totals)


def _last_parts(result: Parts) -> list[Chapter]:
    rules = rules_chapter(result.rules, AUDIT)
    return [*classification_parts(result), rules, *overlap_parts(result), search_part(result)]


def _of_panels(label: str) -> str:
    label = label.replace("worst form", "worst module")
    return label.replace("Forms", "Panels").replace("forms", "panels")


def _notes(result: Parts) -> list[str]:
    notes = result.outcome.stop.notes + soft_rule_notes(result.rules) + result.layout.notes
    totals = result.totals.set_index("part")
    for name, _, spec in result.layout.plans:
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
    return notes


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
    table = result.routing.dropna(axis="columns", how="all").rename(columns=_OF_PANELS)
    choose = "panel" if result.batch.sets > 1 else ""
    return Chapter("Routing", text, [figures.panel_chart(result)], table, choose)


def _precision(result: Panels, exact: bool) -> Chapter:
    text = "By recursion, with no simulation, for scoring by conversion.csv. Each line is a panel."
    if not exact:
        text += " Routing by the estimate is approximated from the summed score."
    shares = result.paths.groupby("path", sort=False)["share"].mean().reset_index()
    return Chapter("Precision", text, figures.panel_precision_charts(result), shares)
