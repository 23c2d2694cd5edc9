"""The report of assembled forms."""

from collections.abc import Sequence

import pandas as pd

from shadowcat.assembly import figures
from shadowcat.assembly.budget import Stop
from shadowcat.assembly.result import Assembly
from shadowcat.errors import counted, listing
from shadowcat.report.items import with_content
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.report.rules import blueprint_words, rules_chapter, soft_rule_notes

_MOST_NAMED = 8
"""Forms that get a column of their own in the table of rules."""
TOTALS = "totals.csv has the quantities behind each objective."
AUDIT = "The audit reads the finished forms, not the solver."
MOST_SPREAD = 0.1
"""The spread of information past which forms are said to differ: 5% in standard error."""


def page(result: Assembly) -> Page:
    count = result.batch.forms
    each = [f"form_{at + 1}" for at in range(count)]
    totals = result.totals.drop(columns=list(result.spec.quantities))
    notes = _notes(result)
    parts = [
        items_part(result, result.forms, "form"),
        Chapter("What each form gives", _how_drawn(result), figures.form_charts(result), totals),
        *_scores(result),
        rules_chapter(result.rules.drop(columns=each if count > _MOST_NAMED else []), AUDIT),
        *overlap_parts(result),
        search_part(result),
    ]
    return Page(
        f"{counted(count, 'form')} of {result.name}",
        facts_of(result),
        parts,
        notes,
        reading=result.spec.pool.reading.facts,
        verdict=verdict_on(result, notes),
    )


def verdict_on(result: Assembly, notes: Sequence[str], *more: str) -> Verdict:
    summary = result.summary
    noun = "panel" if result.batch.paths else "form"
    subject = f"Every {noun}" if summary["forms"] > 1 else f"The {noun}"
    subject = f"Every path through {subject.lower()}" if result.batch.paths else subject
    sentences = [f"{subject} meets {blueprint_words(result.rules)}.", *more]
    if broken := summary["forms_breaking_rules"]:
        sentences[0] = f"A rule is broken in {broken} of {counted(summary['forms'], noun)}."
    if apart := result.parallelism:
        forms = "Forms of one part" if len(result.batch.parts) > 1 else "The forms"
        sentences.append(
            f"{forms} differ by up to {apart.information:.1%} in information and {apart.score:.2f}"
            " in expected score, within two deviations of the mean ability."
        )
    if summary["goal"] != "none":
        proven = result.outcome.stop is Stop.PROVEN
        sentences.append(
            f"The search closed the gap to {result.gap:.1%}, which is within assembly.gap."
            if proven
            else f"Better {noun}s may exist: the search left a gap of {result.gap:.1%}."
        )
    differ = bool(apart and apart.information > MOST_SPREAD)
    return Verdict.of(sentences, notes or differ, failing=bool(broken))


def items_part(result: Assembly, forms: pd.DataFrame, choose: str) -> Chapter:
    """`forms` is the table of that name, in which the reader picks by the column `choose`."""
    table, left_out = with_content(
        forms.drop(columns="stimulus", errors="ignore"), result.spec.pool
    )
    if table[choose].nunique() == 1:
        table = table.drop(columns=choose)
        choose = ""
    text = f"In the order of delivery.{left_out}"
    return Chapter("The items", text, table=table, choose=choose, whole=True)


def search_part(result: Assembly) -> Chapter:
    trace = figures.trace_chart(result.trace, result.seconds, result.batch.objective.label, True)
    return Chapter("The search", charts=[trace], folded=True)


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
    notes += soft_rule_notes(result.rules)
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
    if result.outcome.stop in (Stop.TIME, Stop.INTERRUPTED):
        return "Search for longer. If that fails, ask for fewer forms, or loosen the rules."
    return "Fewer forms, or looser rules and limits, would leave more room."


def _how_drawn(result: Assembly) -> str:
    if len(result.spec.pool.dimensions) == 1:
        return TOTALS
    return (
        "The curves follow a line through the prior's mean, along which all dimensions rise"
        f" together. Information is the trace of its matrix. {TOTALS}"
    )


def _scores(result: Assembly) -> list[Chapter]:
    if not (scoring := result.scoring):
        return []
    table = result.conversion
    figure = figures.conversion_chart(table)
    text = (
        "Each raw score has the mean ability of those who get it. The tables are in conversion.csv."
    )
    if scoring.scorer.final != "summed-eap":
        text += ' To have score and serve give the same, set ability.final = "summed-eap".'
    parts = [
        Chapter(
            "From raw score to result", text, [figure], table if result.batch.forms == 1 else None
        )
    ]
    return parts + classification_parts(result)


def classification_parts(result: Assembly) -> list[Chapter]:
    if not (result.scoring and result.scoring.overall):
        return []
    text = (
        "Shares of the population, worked out from the items' curves. Lee's method is for"
        " scoring by the table"
    )
    text += "." if result.batch.paths else ", and Rudner's for scoring by the pattern of answers."
    table = result.classification.dropna(axis="columns", how="all")
    return [Chapter("Classification", text, table=table)]


def overlap_parts(result: Assembly) -> list[Chapter]:
    if result.batch.tests == 1:
        return []
    noun = "panel" if result.batch.paths else "form"
    anchors = result.overlap["shared_anchors"]
    besides = f", besides up to {counted(anchors.max(), 'anchor item')}" if anchors.any() else ""
    if not (most := result.summary["max_overlap"]):
        return [Chapter("Overlap", f"No two {noun}s share an item{besides}.")]
    text = f"Two {noun}s share at most {counted(most, 'item')}{besides}."
    return [Chapter("Overlap", text, figures.overlap_charts(result, noun))]
