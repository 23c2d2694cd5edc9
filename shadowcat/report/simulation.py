"""The report of a simulation."""

from __future__ import annotations

import numpy as np

from shadowcat.errors import counted, listing
from shadowcat.report import figures
from shadowcat.report.page import Page, Part
from shadowcat.report.scores import precision_facts, precision_part, unbounded_notes
from shadowcat.simulation.results import Simulation
from shadowcat.simulation.tables import scales

_COMPARED = 300


def page(result: Simulation) -> Page:
    summary, items = result.summary, result.items
    cap = "no cap" if summary["max_rate"] is None else f"cap {summary['max_rate']:g}"
    facts = precision_facts(result.examinees, summary) | {
        "Tests that break a rule": f"{summary['tests_breaking_rules']:,}",
        "Top exposure of a free item": f"{summary['max_free_exposure']:.3f} ({cap})",
        "Items never used": f"{summary['unused_items']:,} of {len(items):,}",
        "Test overlap": "n/a" if len(result.people) < 2 else f"{summary['overlap']:.1%}",
        "Seed": str(result.seed),
    }
    exposure = figures.exposure_figure(
        items["exposure"].to_numpy(), summary["max_rate"], items["forced"].to_numpy()
    )
    rules = Part(
        "Rules",
        "The band is what a rule allows, the line is the range over all tests, and the dot is the"
        " mean. The audit reads the delivered tests, not the solver.",
        [figures.rules_figure(result.rules)],
        result.rules.dropna(axis="columns", how="all"),
    )
    parts = [precision_part(result.examinees), Part("Exposure", figures=[exposure]), rules]
    return Page(
        f"Simulation of {result.name}",
        facts,
        [*parts, *_overlap(result), _path(result)],
        _notes(result),
    )


def _notes(result: Simulation) -> list[str]:
    summary = result.summary
    notes = [*unbounded_notes(summary), *result.design.blueprint.notes]
    if summary["forced_items"] and summary["max_rate"] is not None:
        notes.append(
            f"The blueprint forces {listing(summary['forced_items'], 12)} into every test, so the"
            " cap cannot hold there."
        )
    if scarce := [
        item for item in summary["items_over_cap"] if item not in summary["forced_items"]
    ]:
        notes.append(
            f"The blueprint leaves too few alternatives to keep {listing(scarce, 12)} under the"
            " cap. shadowcat check names the content that is scarce."
        )
    if summary["solver_timeouts"]:
        notes.append(
            f"{counted(summary['solver_timeouts'], 'step')} reached solver.time_limit and went on"
            " with a valid shadow test that was not proven within the gap."
        )
    return notes


def _overlap(result: Simulation) -> list[Part]:
    lengths = result.examinees["length"].head(_COMPARED)
    if len(lengths) < 2:
        return []
    codes = result.steps["item"].head(lengths.sum()).factorize()[0]
    held = np.zeros((len(lengths), codes.max() + 1))
    held[np.repeat(np.arange(len(lengths)), lengths), codes] = 1
    shared = (held @ held.T)[np.triu_indices(len(held), 1)]
    text = (
        f"Two examinees share {result.summary['overlap']:.1%} of their items on average. The"
        f" figure counts every pair among the first {len(held)}."
    )
    return [
        Part("Test overlap", text, [figures.histogram_figure(shared, "items in common", "pairs")])
    ]


def _path(result: Simulation) -> Part:
    examinee = result.examinees.iloc[0]
    steps = result.steps.head(examinee["length"])
    figure = figures.path_figure(steps, examinee, scales(result.examinees))
    return Part("One examinee's path", f"Examinee {examinee['examinee']}.", [figure])
