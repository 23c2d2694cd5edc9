"""The report of scored tests, and the parts of it that a simulation's shares."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from shadowcat.errors import counted
from shadowcat.report import figures
from shadowcat.report.page import Page, Part
from shadowcat.simulation.figures import precision_figure
from shadowcat.simulation.scores import Scores
from shadowcat.simulation.tables import scales


def precision_facts(examinees: pd.DataFrame, summary: Mapping[str, Any]) -> dict[str, str]:
    facts = {"Examinees": f"{len(examinees):,}", "Mean length": f"{summary['mean_length']:.4g}"}
    for scale in scales(examinees):
        name = f", {scale[1:]}" if scale else ""
        facts[f"Mean standard error{name}"] = f"{summary[f'mean_se{scale}']:.3f}"
        if f"rmse{scale}" in summary:
            figure = f"{summary[f'rmse{scale}']:.3f} ({summary[f'bias{scale}']:+.3f})"
            facts[f"RMSE (bias){name}"] = figure
    return facts


def precision_part(examinees: pd.DataFrame) -> Part:
    drawn = scales(examinees) if examinees["length"].any() else []
    return Part(
        "Precision along the scale",
        "Examinees are grouped by ability. The stated error is the root of their mean variance.",
        [precision_figure(examinees, scale) for scale in drawn],
    )


def unbounded_notes(summary: Mapping[str, Any]) -> list[str]:
    count = summary["unbounded_estimates"]
    note = (
        f"The likelihood has no finite maximum for {counted(count, 'examinee')}. They have a"
        " stand-in score, marked in the column unbounded."
    )
    return [note] if count else []


def page(result: Scores) -> Page:
    summary = result.summary
    notes = unbounded_notes(summary)
    if blank := summary["without_answers"]:
        notes.append(f"{counted(blank, 'examinee')} answered nothing, and got no score.")
    if short := summary["incomplete_tests"] - blank:
        category = ", and no category" if "category" in result.examinees else ""
        notes.append(f"{counted(short, 'test')} stopped early: complete is False{category}.")
    examinees = result.examinees.query("length > 0")
    histograms = []
    for scale in scales(examinees):
        thetas = examinees[f"theta{scale}"].to_numpy()
        name = figures.label(scale[1:]) or "estimate"
        histograms.append(figures.histogram_figure(thetas, name, "examinees"))
    return Page(
        f"Scores on {result.name}",
        precision_facts(result.examinees, summary) | {"Method": result.method.upper()},
        [Part("Scores", figures=histograms), precision_part(examinees)] if len(examinees) else [],
        notes,
        reading=result.reading,
    )
