"""The report of a simulation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shadowcat.adaptive.session import TIME_OUT
from shadowcat.errors import counted, listing
from shadowcat.report.charts import Guide, histogram
from shadowcat.report.page import Chapter, Page
from shadowcat.report.rules import rules_chart
from shadowcat.simulation import findings
from shadowcat.simulation.figures import by_use, exposure_chart, path_charts, precision_charts
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.scores_report import (
    precision_facts,
    precision_part,
    reported_parts,
    result_notes,
    unbounded_notes,
)
from shadowcat.simulation.tables import scales

_OVERLAP_TOLERANCE = 0.005
_SETTLED = 300
_OVERLAP_SAMPLE = 300


def page(result: Simulation) -> Page:
    summary = result.summary
    cap = "none" if summary["max_rate"] is None else f"{summary['max_rate']:g}"
    if spare := result.ceiling_spare:
        cap += f", plus {spare} tests"
    facts = precision_facts(result.examinees, summary) | {
        "Tests that break a rule": f"{summary['tests_breaking_rules']:,}",
        "Top exposure, free items": f"{summary['max_free_exposure']:.3f}",
        "Exposure cap": cap,
        "Items never used": f"{summary['unused_items']:,} of {len(result.items):,}",
        "Test overlap": "n/a" if len(result.people) < 2 else f"{summary['overlap']:.1%}",
        "Proven gap, mean and worst": _gaps(summary),
        "Seed": str(result.seed),
    }
    exposure = exposure_chart(by_use(result.items), summary["max_rate"])
    rules = Chapter(
        "Rules",
        "The audit reads the delivered tests, not the solver.",
        rules_chart(result.rules),
        result.rules.dropna(axis="columns", how="all"),
    )
    segments = result.segments if result.design.settings.exposure.segments else None
    parts = [
        precision_part(result.examinees),
        *_technical(result),
        *reported_parts(result.examinees),
        *_endings(result),
        Chapter("Exposure", findings.exposure_control(result.design), [exposure], segments),
        rules,
    ]
    if result.design.settings.time.limit:
        facts["Tests out of time, not audited"] = f"{summary['stop_reasons'].get(TIME_OUT, 0):,}"
    if "classified_correctly" in summary:
        facts["Results classified correctly"] = f"{summary['classified_correctly']:.1%}"
    if result.design.field_test:
        text = "They are not scored. Those without parameters were answered as a Rasch item at 0."
        parts.append(Chapter("Field-test items", text, table=result.field_items))
    return Page(
        f"Simulation of {result.name}",
        facts,
        [*parts, *_overlap(result), _path(result)],
        _notes(result),
        reading=result.design.pool.reading.facts,
    )


def _gaps(summary: Mapping[str, Any]) -> str:
    if summary["worst_gap"] is None:
        return "not proven"
    return f"{summary['mean_gap']:.2%} and {summary['worst_gap']:.2%}"


def _overlap_notes(summary: Mapping[str, Any]) -> list[str]:
    limit = summary["max_overlap"]
    if not (limit and summary["overlap"] > limit + _OVERLAP_TOLERANCE):
        return []
    why = (
        "It takes a few hundred examinees to settle."
        if summary["examinees"] < _SETTLED
        else "Other settings, or the lengths that tests reach, leave too little choice: raise it."
    )
    return [
        f"The overlap is {summary['overlap']:.3f}, above exposure.max_overlap = {limit:g}. {why}"
    ]


def _notes(result: Simulation) -> list[str]:
    summary = result.summary
    notes = [
        *unbounded_notes(summary),
        *result_notes(result.examinees[result.examinees["reason"] != TIME_OUT]),
        *_overlap_notes(summary),
        *result.design.blueprint.notes,
        *result.design.settings.idle(result.design.blueprint),
    ]
    if summary["forced_items"] and summary["max_rate"] is not None:
        notes.append(
            f"The blueprint{' or the fixed start' * bool(len(result.design.first_items))} forces"
            f" {listing(summary['forced_items'], 12)} into every test, so the"
            " cap cannot hold there."
        )
    notes += findings.over_cap_notes(result.design, result.items)
    if late := summary["stop_reasons"].get(TIME_OUT):
        policy = result.design.settings.scoring.incomplete
        scored = "no result" if policy == "no-result" else "a result by scoring.incomplete"
        notes.append(
            f"{counted(late, 'test')} ran out of time. Each has the reason {TIME_OUT} and"
            f" {scored}, and the audit leaves it out. Pacing can only choose quicker"
            " items where the rules and the cap leave some: raise time.limit, or shorten the test."
        )
    for rule in result.rules.query("weight > 0 and tests_outside > 0").head(10).itertuples():
        notes.append(
            f"The soft rule {rule.rule} ({rule.subject}) fell short in {rule.tests_outside} tests,"
            f" by {rule.mean_shortfall:.3g} on average over all."
        )
    if summary["solver_timeouts"]:
        notes.append(
            f"{counted(summary['solver_timeouts'], 'step')} reached solver.time_limit and went on"
            " with a valid shadow test that was not proven within the gap."
        )
    return notes


def _technical(result: Simulation) -> list[Chapter]:
    known = result.people.true_theta is not None
    parts = []
    if known and result.design.scoring.classified:
        text = (
            "Shares of all final results. A false pass is put above the level of the true ability,"
            " and a false fail below it. Consistency is the chance that two sittings agree."
        )
        parts.append(Chapter("Classification", text, table=result.classification))
    if result.at_stated and len(table := result.conditional):
        text = "Further examinees were tested at each ability. They count in no other figure."
        drawn = [
            chart
            for scale in scales(result.examinees)
            for chart in precision_charts(
                table[table["score"] == scale[1:]] if "score" in table else table, scale
            )
        ]
        parts.append(Chapter("Error at stated abilities", text, drawn, table))
    elif known:
        text = "Few examinees lie in the tails. To test more there, use --at."
        parts.append(Chapter("Error by true ability", text, table=result.conditional))
    return parts


def _endings(result: Simulation) -> list[Chapter]:
    examinees = result.examinees
    design = result.design
    if not (design.stopping.varies or design.timing):
        return []
    drawn = []
    if design.stopping.varies:
        lengths = examinees["length"].to_numpy()
        drawn.append(histogram("Length", lengths, "length", "examinees"))
    if design.timing and (limit := design.settings.time.limit):
        minutes = examinees["seconds"].to_numpy() / 60
        guides = [Guide(limit / 60, "limit", "x", "red")]
        drawn.append(histogram("Time taken", minutes, "minutes", "examinees", guides=guides))
    reasons = examinees.groupby("reason")["length"].agg(examinees="size", mean_length="mean")
    return [Chapter("How tests ended", charts=drawn, table=reasons.reset_index())]


def _overlap(result: Simulation) -> list[Chapter]:
    steps = result.first_steps(_OVERLAP_SAMPLE)
    if steps["examinee"].nunique() < 2:
        return []
    rows, columns = steps["examinee"].factorize()[0], steps["item"].factorize()[0]
    held = np.zeros((rows.max() + 1, columns.max() + 1))
    held[rows, columns] = 1
    shared = (held @ held.T)[np.triu_indices(len(held), 1)]
    text = (
        f"Two examinees share {result.summary['overlap']:.1%} of their items on average. The"
        f" figure counts every pair among the first {len(held)}."
    )
    figure = histogram("Items that two examinees share", shared, "items in common", "pairs")
    return [Chapter("Test overlap", text, [figure])]


def _path(result: Simulation) -> Chapter:
    examinee = result.examinees.iloc[0]
    steps = result.first_steps(1)
    steps = steps.assign(score=steps["score"] - result.design.settings.scoring.lowest_score)
    steps = steps.assign(**examinee.filter(like="true_theta"))
    return Chapter("One examinee's path", f"Examinee {examinee['examinee']}.", path_charts(steps))
