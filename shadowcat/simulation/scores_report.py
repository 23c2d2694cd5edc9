"""The report of scored tests, and the parts of it that a simulation's shares."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.errors import counted
from shadowcat.report.charts import histogram
from shadowcat.report.page import Chapter, Page, Verdict, first_rows
from shadowcat.simulation import findings
from shadowcat.simulation.figures import ability_bands, of_scale, precision_charts
from shadowcat.simulation.scores import Scores
from shadowcat.simulation.tables import scales


def precision_facts(examinees: pd.DataFrame, summary: Mapping[str, Any]) -> dict[str, str]:
    facts = {"Examinees": f"{len(examinees):,}", "Mean length": f"{summary['mean_length']:.4g}"}
    for scale in scales(examinees):
        name = f", {scale[1:]}" if scale else ""
        if math.isnan(summary[f"mean_se{scale}"]):
            continue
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
    text = (
        f"Of {counted(len(scores), 'final result')}, the mean is {scores.mean():.4g} and the"
        f" standard deviation {scores.std(ddof=0):.3g}."
    )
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


def precision_part(examinees: pd.DataFrame) -> Chapter:
    drawn = scales(examinees) if len(with_scores(examinees)) else []
    return Chapter(
        "Precision along the scale",
        "A point is the examinees near one ability. The stated error is the root of their mean"
        " variance.",
        [
            chart
            for scale in drawn
            for chart in precision_charts(ability_bands(examinees, scale), scale)
        ],
    )


def page(result: Scores) -> Page:
    summary = result.summary
    everyone = result.examinees
    notes = findings.no_result_notes(everyone) + findings.result_notes(everyone)
    notes += findings.unbounded_notes(summary)
    parts = []
    if len(scored := with_scores(everyone)):
        charts = [
            histogram(of_scale("Ability", scale), scored[f"theta{scale}"], "estimate", "examinees")
            for scale in scales(scored)
        ]
        text = "Of everyone with an estimate, whether or not it is a final result."
        parts = [
            *reported_parts(scored),
            Chapter("Abilities", text, charts),
            precision_part(scored),
        ]
    final = summary["results"].get("final", 0)
    sentences = [
        f"There is a final result for {final:,} of {counted(len(everyone), 'examinee')}.",
        findings.precision_sentence(everyone),
    ]
    return Page(
        f"Scores on {result.name}",
        precision_facts(everyone, summary) | {"Method": result.method.upper()},
        [*parts, _examinees(everyone)],
        notes,
        reading=result.reading,
        verdict=Verdict.of(sentences, notes, failing=not final),
    )


def _examinees(examinees: pd.DataFrame) -> Chapter:
    """Those who need attention come first, so that they are there even if not all are."""
    is_sound = (examinees["result"] == "final") & ~examinees["unbounded"]
    table = examinees.iloc[is_sound.argsort(kind="stable")].astype({"examinee": str})
    table, cut = first_rows(table)
    text = "" if is_sound.all() else "Those without a final result, or with a stand-in, come first."
    return Chapter("Examinees", (text + cut).strip(), table=table)
