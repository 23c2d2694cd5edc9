"""The report of exported or replayed sessions, whose parts the operator's page also shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.scoring import COMPOSITE, OPEN
from shadowcat.adaptive.session import TIME_OUT
from shadowcat.errors import counted, listing
from shadowcat.irt.reading import side_by_side
from shadowcat.report.charts import Axis, Chart, Mark
from shadowcat.report.page import Chapter, Page, Verdict, first_rows
from shadowcat.report.rules import blueprint_words, rules_chapter
from shadowcat.service.cohort import total_item_table
from shadowcat.service.results import Results, breaks_rule
from shadowcat.service.store import ledgers
from shadowcat.service.versions import Version
from shadowcat.simulation import findings
from shadowcat.simulation.figures import by_use, exposure_chart
from shadowcat.simulation.scores_report import precision_part, reported_parts
from shadowcat.simulation.tables import precision, scales

_LISTED = 10
_MOST_ROWS = 10_000
"""Of a table with a row for each of some sessions, which may be all of them."""
_PERIODS = {"min": "minute", "h": "hour", "D": "day"}


@dataclass(frozen=True, eq=False)
class Activity:
    """One test's sessions."""

    name: str
    reasons: Mapping[str, int]
    """How many sessions have ended for each reason, or are open."""
    examinees: pd.DataFrame
    items: pd.DataFrame
    field_items: pd.DataFrame
    versions: Sequence[Version]
    over_cap: Sequence[str]
    """The `cap_notes` of those versions."""
    withdrawn: pd.DataFrame = field(default_factory=pd.DataFrame)
    all_versions: bool = False
    """Whether each version's `items` count their use in the test's other versions too."""


def page(result: Results) -> Page:
    summary = result.summary
    tables = result.examinees, result.items, result.field_items
    versions = [each.version for each in result.cohorts]
    over_cap = []
    for each in result.cohorts:
        ledger = ledgers.read(each.connection, each.version).ledger
        over_cap += cap_notes(each.version, ledger, total_item_table(each.version, ledger))
    test = Activity(result.name, summary["stop_reasons"], *tables, versions, over_cap)
    facts = {
        "Sessions": f"{summary['examinees']:,}",
        "Complete": f"{summary['finished']:,}",
        "Answers": f"{summary['answers']:,}",
        "Tests that break a rule": findings.among_audited(
            summary["tests_breaking_rules"], summary["finished"], summary["tests_not_audited"]
        ),
    }
    if summary["tests_missing_rules"]:
        facts["Complete, missing one by a withdrawal"] = f"{summary['tests_missing_rules']:,}"
    if summary["corrections"]:
        facts["Scores given late or corrected"] = f"{summary['corrections']:,}"
    over = result.examinees[~result.examinees["reason"].isin([OPEN, TIME_OUT])]
    notes = [*over_cap, *notes_on(test), *findings.no_result_notes(over)]
    if result.replayed:
        facts["Scores that differ"] = f"{summary['scores_that_differ']:,}"
        facts["Exposure counts that differ"] = f"{summary['counts_that_differ']:,}"
    if not result.sound:
        where = "the columns broken_rules and matches" if result.replayed else "broken_rules"
        notes.append(f"Not every session passes: see {where} in the tables.")
    parts = [*_failures(result), *parts_on(test), *endings(test)]
    if summary["finished"]:
        text = (
            f"The audit reads the answers of {counted(summary['finished'], 'complete test')}, and"
            f" leaves out {summary['tests_not_audited']:,} that are not complete."
        )
        parts.append(rules_chapter(result.rules, text))
    title = f"{'Replay' if result.replayed else 'Results'} of {test.name}"
    readings = {str(each.version): each.version.reading for each in result.cohorts}
    verdict = Verdict.of(_verdict(result), notes, failing=not result.sound)
    return Page(title, facts, parts, notes, reading=side_by_side(readings), verdict=verdict)


def _verdict(result: Results) -> list[str]:
    summary = result.summary
    if not summary["examinees"]:
        return ["There are no sessions."]
    sentences = [
        f"Complete: {summary['finished']:,} of {counted(summary['examinees'], 'session')}."
    ]
    if under_way := summary["stop_reasons"].get(OPEN):
        sentences.append(f"Still under way: {under_way:,}.")
    if broken := summary["tests_breaking_rules"]:
        sentences.insert(0, f"A rule is broken in {counted(broken, 'test')}.")
    elif summary["finished"] and not summary["tests_missing_rules"]:
        sentences.append(f"Every complete test meets {blueprint_words(result.rules)}.")
    if result.replayed:
        differ = summary["scores_that_differ"] or summary["counts_that_differ"]
        sentences.insert(
            1 if broken and not differ else 0,
            f"The replay {'differs from' if differ else 'matches'} what is stored.",
        )
    return sentences


def _failures(result: Results) -> list[Chapter]:
    """The sessions and the items that make it unsound."""
    if result.sound:
        return []
    examinees = result.examinees
    names = ["examinee", "session", "pool", "version"]
    tables = {
        "Tests that break a rule": examinees.loc[breaks_rule(examinees), [*names, "broken_rules"]]
    }
    if result.replayed:
        scores = examinees.filter(regex="^(stored_)?(theta|se)(_|$)").columns
        tables["Scores that differ"] = examinees.loc[~examinees["matches"], [*names, *scores]]
        items = result.items[["item", "pool", "version", "count"]]
        tables["Exposure counts that differ"] = items[~result.items["matches"]]
    return [_first_rows(title, "", table) for title, table in tables.items() if len(table)]


def _first_rows(title: str, text: str, table: pd.DataFrame) -> Chapter:
    rows, more = first_rows(table, _MOST_ROWS)
    return Chapter(title, (text + more).strip(), table=rows)


def cap_notes(version: Version, ledger: Ledger, items: pd.DataFrame) -> list[str]:
    """On those that have passed the cap, among the `items` of the ledger's `total_item_table`."""
    shared = bool(np.any(ledger.other_examinees))
    return [
        f"{_name_of(version)}: {note}"
        for note in findings.over_cap_notes(version.design, items, shared)
    ]


def _name_of(version: Version) -> str:
    return f"{version.test}, version {version.number}"


def notes_on(test: Activity) -> list[str]:
    """The warnings about its sessions."""
    examinees = test.examinees
    notes = []
    if len(missing := _missing(test)):
        rules = dict.fromkeys("; ".join(missing["missed_rules"]).split("; "))
        notes.append(
            f"For want of withdrawn items, {counted(len(missing), 'test')} could not"
            f" meet {listing(rules, 12)}; complete so far: {missing['complete'].sum():,}."
        )
    if len(late := examinees[examinees["reason"] == TIME_OUT]):
        lost = int((late["result"] == "none").sum())
        notes.append(
            f"Time ran out in {len(late):,} of {counted(len(examinees), 'session')}"
            + f", leaving {lost:,} with no result" * bool(lost)
            + "."
        )
    notes += findings.result_notes(examinees)
    if len(final := examinees[examinees["result"] == "final"]):
        notes += findings.unbounded_notes({"unbounded_estimates": int(final["unbounded"].sum())})
    if repeated := len(_listing_any(test, "excluded_given")):
        notes.append(
            f"{counted(repeated, 'test')} needed an item that was to be avoided;"
            " see excluded_given."
        )
    if slow := int(examinees["solver_timeouts"].sum()):
        notes.append(f"{counted(slow, 'step')} reached solver.time_limit.")
    return notes


def endings(test: Activity) -> list[Chapter]:
    table = pd.DataFrame(sorted(test.reasons.items()), columns=["reason", "sessions"])
    text = "Sessions that are open, and why the others are over."
    return [Chapter("How sessions ended", text, table=table)] if len(table) else []


def _listing_any(test: Activity, column: str) -> pd.DataFrame:
    """The sessions that have something in this column."""
    rows = test.examinees.reindex(columns=["examinee", "session", "reason", column])
    return rows[rows[column].fillna("") != ""]


def _missing(test: Activity) -> pd.DataFrame:
    return test.examinees[test.examinees["missed_rules"] != ""]


def parts_on(test: Activity) -> list[Chapter]:
    parts = []
    if len(waiting := _listing_any(test, "unrated")):
        text = "Each has no final result until these items have their scores."
        parts.append(_first_rows("Pending scores", text, waiting))
    if len(test.examinees):
        parts += [_volume(test), *_exposure(test), *_precision(test.examinees)]
        parts += reported_parts(test.examinees)
    if len(repeated := _listing_any(test, "excluded_given")):
        text = "They were seen before or named in exclude, and the blueprint needed them."
        parts.append(_first_rows("Excluded items that were given", text, repeated))
    if len(test.field_items):
        text = "How often each has been shown. Their answers are in steps.csv, for calibration."
        parts.append(Chapter("Field-test items", text, table=test.field_items))
    if len(test.withdrawn):
        text = "An item that was on a screen when it was withdrawn can still be answered."
        parts.append(Chapter("Withdrawn items", text, table=test.withdrawn))
    if len(missing := _missing(test)):
        text = "They needed a withdrawn item. That costs them neither length nor result."
        table = missing[["examinee", "session", "reason", "missed_rules"]]
        parts.append(_first_rows("Tests that miss a rule", text, table))
    return parts


def _volume(test: Activity) -> Chapter:
    examinees = test.examinees
    # Versions may differ in their dimensions, and so some have a composite and some one score.
    shown = [scale for scale in ("", COMPOSITE) if f"theta{scale}" in examinees]
    shown = shown or scales(examinees)[:2]
    scores = [f"{name}{scale}" for scale in shown for name in ("theta", "se")]
    latest = examinees.sort_values("started", ascending=False).head(_LISTED)
    latest = latest[["examinee", "started", "reason", "complete", "result", "length", *scores]]
    return Chapter(
        "Volume",
        f"When {counted(len(examinees), 'session')} began, and how the last few stand.",
        [_volume_chart(pd.to_datetime(examinees["started"]))],
        latest.assign(started=latest["started"].str[:19].str.replace("T", " ")),
    )


def _volume_chart(starts: pd.Series) -> Chart:
    hours = (starts.max() - starts.min()).total_seconds() / 3600
    period = "min" if hours < 3 else "h" if hours < 120 else "D"
    counts = starts.dt.floor(period).value_counts()
    width = pd.Timedelta(f"1{period}")
    table = counts.sort_index().rename_axis("from").reset_index(name="starts")
    table["to"] = table["from"] + width
    table["middle"] = table["from"] + width / 2
    marks = [Mark("bars", "starts", x_range=("from", "to"))]
    title = f"Starts per {_PERIODS[period]}"
    # At least twenty periods, or a lone bar would fill the chart.
    first = min(table["from"].min(), table["to"].max() - 20 * width)
    axis = Axis("UTC", low=1000 * first.timestamp())
    return Chart(title, table, "middle", marks, axis, hidden=["middle"], size="full")


def _exposure(test: Activity) -> list[Chapter]:
    parts = []
    scope = ", over every version that holds it," if test.all_versions else ""
    for version in test.versions:
        own = (test.items["pool"] == version.test) & (test.items["version"] == version.number)
        table = test.items[own]
        free = table["exposure"][~table["forced"]].to_numpy()
        text = f"The top rate of a free item{scope} is {free.max(initial=0):.3f}."
        text += f" {findings.exposure_control(version.design)}"
        top = by_use(table[["item", "exposure", "count", "forced"]])
        figure = exposure_chart(top, version.cap)
        parts.append(Chapter(f"Exposure in {_name_of(version)}", text, [figure], top))
    return parts


def _precision(examinees: pd.DataFrame) -> list[Chapter]:
    """Versions may differ in their dimensions, so the figure is of those like the latest."""
    finished = examinees[examinees["complete"].astype(bool)]
    if not len(finished):
        return []
    alike = finished.filter(list(finished.iloc[-1].dropna().index))
    errors = [f"se{scale}" for scale in scales(alike)]
    alike = alike.loc[np.isfinite(alike[errors].to_numpy()).all(axis=1), :]
    if not len(alike):
        return []
    part = precision_part(alike)
    means = precision(alike)
    stated = listing(
        f"{means[f'mean_se{scale}']:.3f}" + f" ({scale[1:]})" * bool(scale)
        for scale in scales(alike)
    )
    text = f"The mean standard error of {counted(len(alike), 'complete test')} is {stated}."
    return [replace(part, text=f"{text} {part.text}")]
