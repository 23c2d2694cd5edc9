"""The report of a simulation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shadowcat.adaptive.linear.draw import PARALLEL
from shadowcat.adaptive.session import TIME_OUT
from shadowcat.errors import counted
from shadowcat.report.charts import Guide, histogram
from shadowcat.report.items import with_content
from shadowcat.report.page import Chapter, Page
from shadowcat.report.rules import rules_chapter
from shadowcat.simulation import findings, technical
from shadowcat.simulation.figures import by_use, exposure_chart, precision_charts
from shadowcat.simulation.paths import examinee_chapters
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.scores_report import precision_facts, precision_part, reported_parts
from shadowcat.simulation.tables import scales

_OVERLAP_SAMPLE = 300
_ERRORS = (
    "SE is the error that the test states, and RMSE the error that it makes. MC is the Monte Carlo"
    " error."
)


def page(result: Simulation) -> Page:
    notes = findings.simulation_notes(result)
    audit = "The audit reads the complete tests as they were delivered."
    if result.design.kind == "linear":
        audit += f' The rule "{PARALLEL}" comes from [delivery], and gives way to the others.'
    parts = [
        *_precision(result),
        *_classification(result),
        *reported_parts(result.examinees),
        *_endings(result),
        *_form_use(result),
        *_item_use(result),
        rules_chapter(result.rules, audit),
        *_overlap(result),
        *examinee_chapters(result),
    ]
    return Page(
        f"Simulation of {result.name}",
        _facts(result),
        parts,
        notes,
        reading=result.design.pool.reading.facts,
        verdict=findings.simulation_verdict(result, notes),
    )


def _facts(result: Simulation) -> dict[str, str]:
    summary = result.summary
    facts = precision_facts(result.examinees, summary)
    if "classified_correctly" in summary:
        facts["Results classified correctly"] = f"{summary['classified_correctly']:.1%}"
    if result.design.settings.time.limit:
        facts["Tests out of time"] = f"{summary['stop_reasons'].get(TIME_OUT, 0):,}"
    cap = "none" if summary["max_rate"] is None else f"{summary['max_rate']:g}"
    if spare := result.ceiling_spare:
        cap += f", plus {spare} tests"
    elif result.design.exposure.active:
        cap += ", with no ceiling"
    facts["Tests that break a rule"] = findings.rule_breakers([result])
    if result.design.forms:
        facts["Top exposure"] = f"{summary['max_free_exposure']:.3f}"
    else:
        facts["Top exposure, free items"] = f"{summary['max_free_exposure']:.3f}"
        facts["Exposure cap"] = cap
    facts["Items never used"] = f"{summary['unused_items']:,} of {len(result.items):,}"
    facts["Test overlap"] = "n/a" if len(result.people) < 2 else f"{summary['overlap']:.1%}"
    if result.design.kind == "adaptive":
        facts["Proven gap, mean and worst"] = _gaps(summary)
    return facts | {"Seed": str(result.seed)}


def _gaps(summary: Mapping[str, Any]) -> str:
    if summary["worst_gap"] is None:
        return "not proven"
    return f"{summary['mean_gap']:.2%} and {summary['worst_gap']:.2%}"


def _precision(result: Simulation) -> list[Chapter]:
    tables = {}
    if result.at_stated:
        text = "Further examinees were tested at each ability. They count in no other figure."
        tables["Error at stated abilities", text] = result.conditional
    if known := result.people.true_theta is not None:
        text = (
            "A row is the examinees at or near one true ability. Where they are few, test more"
            " with --at."
        )
        table = technical.conditional(result.examinees, result.design.scoring, stated=False)
        tables["Error by true ability", text] = table
    parts = []
    for (title, text), table in tables.items():
        charts = [
            chart
            for scale in scales(result.examinees)
            for chart in precision_charts(
                table[table["score"] == scale[1:]] if "score" in table else table, scale
            )
        ]
        parts += [Chapter(title, f"{text} {_ERRORS}", charts, table)] if len(table) else []
    return parts if known else [*parts, precision_part(result.examinees)]


def _classification(result: Simulation) -> list[Chapter]:
    if result.people.true_theta is None or not result.design.scoring.classified:
        return []
    text = (
        "Shares of all final results. A false pass is put above the level of the true ability,"
        " and a false fail below it. Consistency is the chance that two sittings agree."
    )
    return [Chapter("Classification", text, table=result.classification)]


def _endings(result: Simulation) -> list[Chapter]:
    examinees = result.examinees
    design = result.design
    if not (design.stopping.varies or design.timing):
        return []
    drawn = []
    if examinees["length"].nunique() > 1:
        drawn.append(histogram("Length", examinees["length"], "items", "examinees"))
    if design.timing and (limit := design.settings.time.limit):
        guides = [Guide(limit / 60, "limit", "x", "red")]
        minutes = examinees["seconds"] / 60
        drawn.append(histogram("Time taken", minutes, "minutes", "examinees", guides=guides))
    reasons = examinees.groupby("reason")["length"].agg(examinees="size", mean_length="mean")
    return [Chapter("How tests ended", charts=drawn, table=reasons.reset_index())]


def _form_use(result: Simulation) -> list[Chapter]:
    if not (forms := result.design.forms):
        return []
    table = result.form_use.rename(columns={"form": forms.noun})
    return [Chapter(f"Who took which {'path' if 'path' in table else 'form'}", table=table)]


def _item_use(result: Simulation) -> list[Chapter]:
    design = result.design
    flags = [name for name in ("forced", "over_cap") if not result.items[name].any()]
    table, left_out = with_content(by_use(result.items.drop(columns=flags)), design.pool)
    chart = exposure_chart(table, result.summary["max_rate"])
    parts = [Chapter("Items", findings.exposure_control(design) + left_out, [chart], table)]
    if design.settings.exposure.segments:
        text = "The top exposure among the examinees whose ability lies in each segment."
        parts.append(Chapter("Exposure within segments", text, table=result.segments))
    if design.field_test:
        text = "They are not scored."
        if result.people.responses is None:
            text += " Any without parameters were answered as a Rasch item at 0."
        parts.append(Chapter("Field-test items", text, table=result.field_items))
    return parts


def _overlap(result: Simulation) -> list[Chapter]:
    steps = result.first_steps(_OVERLAP_SAMPLE)
    begins = (steps["examinee"] != steps["examinee"].shift()) | (steps["position"].diff() <= 0)
    if begins.sum() < 2:
        return []
    rows = begins.to_numpy(bool).cumsum() - 1
    columns = steps["item"].factorize()[0]
    held = np.zeros((rows.max() + 1, columns.max() + 1))
    held[rows, columns] = 1
    shared = (held @ held.T)[np.triu_indices(len(held), 1)]
    text = (
        f"Two examinees share {result.summary['overlap']:.1%} of their items on average. The"
        f" chart counts every pair among the first {counted(len(held), 'examinee')}."
    )
    chart = histogram("Items that two examinees share", shared, "items in common", "pairs")
    return [Chapter("Test overlap", text, [chart])]
