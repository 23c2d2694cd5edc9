"""The report of scored tests, and the parts of it that a simulation's shares."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.errors import counted
from shadowcat.report.charts import histogram
from shadowcat.report.page import Chapter, Page
from shadowcat.simulation.figures import of_scale, precision_charts
from shadowcat.simulation.scores import Scores
from shadowcat.simulation.tables import along_the_scale, scales


def precision_facts(examinees: pd.DataFrame, summary: Mapping[str, Any]) -> dict[str, str]:
    facts = {"Examinees": f"{len(examinees):,}", "Mean length": f"{summary['mean_length']:.4g}"}
    for scale in scales(examinees):
        name = f", {scale[1:]}" if scale else ""
        facts[f"Mean standard error{name}"] = f"{summary[f'mean_se{scale}']:.3f}"
        if f"rmse{scale}" in summary:
            figure = f"{summary[f'rmse{scale}']:.3f} ({summary[f'bias{scale}']:+.3f})"
            facts[f"RMSE (bias){name}"] = figure
        if math.isfinite(marginal := summary[f"marginal_reliability{scale}"]):
            facts[f"Marginal reliability{name}"] = f"{marginal:.3f}"
        if math.isfinite(squared := summary.get(f"squared_correlation{scale}", math.nan)):
            facts[f"Squared correlation with the truth{name}"] = f"{squared:.3f}"
    return facts


def with_scores(examinees: pd.DataFrame) -> pd.DataFrame:
    return examinees.dropna(subset=f"theta{scales(examinees)[0]}")


def reported_parts(examinees: pd.DataFrame) -> list[Chapter]:
    """The scale scores, the levels and the subscores of the final results, if there are any."""
    final = examinees[examinees["result"] == "final"].dropna(axis="columns", how="all")
    parts = [_scale_part(final, suffix) for suffix in _suffixes(final, "scale_score")]
    rows = [
        (area, len(own), own.mean(), own.std(), final[f"subscore_se_{area}"].mean())
        for area in _suffixes(final, "subscore_se_")
        if f"subscore_{area}" in final
        for own in [final[f"subscore_{area}"].dropna()]
    ]
    table = pd.DataFrame(rows, columns=["subscore", "examinees", "mean", "sd", "mean_se"])
    text = "Each rests on its own items alone. These are in units of ability."
    return parts + [Chapter("Subscores", text, table=table)] * bool(rows)


def _suffixes(table: pd.DataFrame, stem: str) -> list[str]:
    return [name.removeprefix(stem) for name in table.columns if name.startswith(stem)]


def _scale_part(final: pd.DataFrame, suffix: str) -> Chapter:
    scores = final[f"scale_score{suffix}"].dropna().astype(float)
    text = f"The mean is {scores.mean():.4g}, and the standard deviation {scores.std(ddof=0):.3g}."
    levels = None
    if f"level{suffix}" in final:
        table = pd.DataFrame({"level": final[f"level{suffix}"], "score": scores})
        levels = table.groupby("level", as_index=False).agg(
            examinees=("score", "size"), lowest=("score", "min"), highest=("score", "max")
        )
        levels = levels.assign(share=levels["examinees"] / len(scores)).sort_values("lowest")
    values = np.asarray(scores, float)
    gaps = np.diff(np.unique(values))
    figure = histogram("Distribution", values, "scale score", "examinees", min(gaps, default=0))
    return Chapter("Scale scores" + suffix.replace("_", ": ", 1), text, [figure], levels)


def result_notes(examinees: pd.DataFrame) -> list[str]:
    """What a reader must know of the tests that are over and not complete."""
    rest = examinees[~examinees["complete"].astype(bool) & (examinees["length"] > 0)]
    counts = rest["result"].value_counts()
    notes = {
        "pending": "{} cannot be final until a pending score is given: result is pending.",
        "final": "{} stopped early, with a result by scoring.incomplete: complete is False.",
    }
    return [notes[key].format(counted(counts[key], "test")) for key in notes if key in counts]


def precision_part(examinees: pd.DataFrame) -> Chapter:
    drawn = scales(examinees) if len(with_scores(examinees)) else []
    return Chapter(
        "Precision along the scale",
        "Examinees are grouped by ability. The stated error is the root of their mean variance.",
        [
            chart
            for scale in drawn
            for chart in precision_charts(along_the_scale(examinees, scale), scale)
        ],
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
    if short := len(result.examinees.query("length > 0 and result in ('none', 'open')")):
        category = ", and no category" if "category" in result.examinees else ""
        notes.append(
            f"{counted(short, 'test')} stopped early or had too few answers: complete is"
            f" False, with no result{category}."
        )
    notes += result_notes(result.examinees)
    examinees = with_scores(result.examinees)
    histograms = []
    for scale in scales(examinees):
        thetas = examinees[f"theta{scale}"].to_numpy()
        histograms.append(histogram(of_scale("Ability", scale), thetas, "estimate", "examinees"))
    parts = [Chapter("Scores", charts=histograms), *reported_parts(examinees)]
    return Page(
        f"Scores on {result.name}",
        precision_facts(result.examinees, summary) | {"Method": result.method.upper()},
        [*parts, precision_part(examinees)] if len(examinees) else [],
        notes,
        reading=result.reading,
    )
