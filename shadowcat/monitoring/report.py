"""The report of monitoring: what is flagged, what to do, and the evidence item by item."""

import shlex
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from shadowcat.errors import counted, listing
from shadowcat.monitoring import charts
from shadowcat.monitoring.groups import DIF, FEWEST_ANSWERS
from shadowcat.monitoring.impact import NOTICEABLE
from shadowcat.monitoring.result import Monitoring
from shadowcat.monitoring.score_changes import EASIER, HARDER, MISFIT
from shadowcat.monitoring.times import QUICKER
from shadowcat.report.page import Chapter, Page, Verdict, first_rows

_MOST_DRAWN = 40
_FEWEST_DRAWN = 25
_ENOUGH_ANSWERS = 100
"""With fewer, only a gross change in an item can be found."""
_MANY_RETAKEN = 0.25
_LARGE_LEAK = 0.25
"""Like the last, a share of the answers."""
_ADVICE = {
    EASIER: "Easier, as if known beforehand: {}.",
    QUICKER: "Answered more quickly than before, as if known beforehand: {}.",
    HARDER: "Harder: {}. Check the key and the display, then calibrate them again.",
    MISFIT: "Flatter than their curves: {}. Check the key, then calibrate them again.",
    DIF: "Of another difficulty in some group: {}. Have their content reviewed.",
}


def page(result: Monitoring) -> Page:
    summary = result.summary
    facts = {
        "Examinees": f"{summary['examinees']:,}",
        "Answers": f"{summary['answers']:,}",
        "Items flagged": f"{len(result.flagged):,} of {summary['items_answered']:,}",
        "Examinees flagged": f"{summary['flagged_examinees']:,}",
    }
    facts["Order"] = "by time" if "time" in result.log.people else "that of the rows"
    if not result.tests.ordered:
        facts["Order"] = "not known"
    if result.flagged:
        facts["Scores that would change"] = f"{summary['scores_changed']:,}"
    if "level" in result.changes:
        facts["Levels that would change"] = f"{summary['levels_changed']:,}"
    parts = [*_flagged_parts(result), _pool_part(result), *_group_parts(result), _people(result)]
    headline = result.alarms[["item", "flag", "since", "answers_since", "size"]].round(2)
    notes = _notes(result)
    return Page(
        f"Monitoring of {result.name}",
        facts,
        parts,
        notes,
        headline.set_index("item").head(_MOST_DRAWN) if result.flagged else None,
        result.log.scorings[-1].pool.reading.facts,
        _verdict(result, notes),
    )


def _verdict(result: Monitoring, warnings: list[str]) -> Verdict:
    summary = result.summary
    if not result.flagged:
        return Verdict.of(
            ["No item is flagged.", "" if warnings else "Keep the pool in use."], warnings
        )
    levels = f" and {counted(summary['levels_changed'], 'level')}" * ("level" in result.changes)
    in_use = _still_in_use(result)
    return Verdict(
        "bad",
        f"Take {counted(len(in_use), 'item')} out of use: {listing(in_use)}."
        if in_use
        else f"What is flagged has been withdrawn: {listing(result.flagged)}.",
        f"Without the answers in doubt, {counted(summary['scores_changed'], 'score')}{levels}"
        " would change.",
    )


def _still_in_use(result: Monitoring) -> list[str]:
    return [item for item in result.flagged if item not in result.withdrawn]


def _passages_of(result: Monitoring, items: Iterable[str]) -> list[str]:
    """Those that hold one of the items, and some other that is neither flagged nor withdrawn."""
    wanted, dealt_with = set(items), {*result.flagged, *result.withdrawn}
    found = {
        passage
        for pool in (scoring.pool for scoring in result.log.scorings)
        for passage, members in zip(pool.passages.ids, pool.passages.members, strict=True)
        if wanted & (ids := {pool.ids[at] for at in members}) and ids - dealt_with
    }
    return sorted(found)


def _is_poorly_calibrated(result: Monitoring) -> bool:
    """Whether the displacements spread by half of what matters, even without their own errors."""
    shifts, errors = result.tests.displacements * result.log.bank.steepness
    spread = np.hypot(errors, result.tests.settings.min_shift / 2)
    known = errors < result.tests.settings.min_shift / 2
    return bool(known.sum() >= 5 and np.median(np.abs(shifts / spread)[known]) > 0.675)


def _notes(result: Monitoring) -> list[str]:
    alarms = result.alarms
    notes = [
        advice.format(listing(items, 20))
        for flag, advice in _ADVICE.items()
        if len(items := alarms["item"][alarms["flag"] == flag].unique())
    ]
    flags = result.items["flag"]
    answers = result.items["answers"]
    leaked = flags.str.contains(EASIER)
    doubtful = result.items["item"][flags.isin([HARDER, MISFIT])]
    if len(doubtful) and answers[leaked].sum() > _LARGE_LEAK * answers.sum():
        notes.append(
            f"So much seems to have leaked that {listing(doubtful)} may be sound, and only look"
            " harder beside it. Monitor the tests from before the leak by themselves."
        )
    if in_use := _still_in_use(result):
        command = shlex.join(["shadowcat", "withdraw", result.name, *in_use])
        notes.append(f"To stop them in the service, run: {command}")
    if passages := _passages_of(result, result.items["item"][leaked | flags.str.contains(QUICKER)]):
        notes.append(
            f"The other items of {listing(passages)} may be known too, since a passage leaks as a"
            " whole. Give its id to shadowcat withdraw to stop them all."
        )
    if result.flagged:
        notes.append("To plan without them, name this run's items.csv in rotation.history.")
    if result.without_result:
        notes.append(
            "Not among the scores that would change, for want of a final result:"
            f" {counted(result.without_result, 'test')} with an answer in doubt."
        )
    if result.recalibrated:
        notes.append(
            f"Flagged under earlier parameters, and changed since: {listing(result.recalibrated)}."
            " For the scores that they affected, monitor --until a time before that version."
        )
    return [*notes, *_warnings(result), *result.notes]


def _warnings(result: Monitoring) -> Iterator[str]:
    """What may have kept a faulty item from being flagged."""
    answers = result.items["answers"]
    if 2 * answers[answers >= _ENOUGH_ANSWERS].sum() < answers.sum():
        yield (
            f"Most items have fewer than {_ENOUGH_ANSWERS} answers, in which only a gross change"
            " shows. Monitor again when there are more."
        )
    if (left_out := 1 - result.log.telling.mean()) > _MANY_RETAKEN:
        yield (
            f"{left_out:.0%} of the answers are left out, since their tests repeat items that the"
            " examinee had before. If those are different people, give each a name of their own."
        )
    if _is_poorly_calibrated(result):
        yield (
            "Most items lie well off their curves, which hides single ones. Check that the"
            " parameters and their scaling constant are the right ones, or calibrate again."
        )
    if result.tests.ordered and (rise := result.tests.abilities.large_rise):
        yield (
            f"The mean ability has risen by {rise:.2f}. A leak of most items looks just so: check"
            " that the later examinees should be abler."
        )
    if result.groups is not None and not len(result.groups):
        yield f"No groups were compared: no item has {FEWEST_ANSWERS} answers in two."


def _flagged_parts(result: Monitoring) -> list[Chapter]:
    if not result.flagged:
        return []
    impact = ["item", "tests_affected", "mean_change", "scores_changed"]
    impact += ["levels_changed"] * ("level" in result.changes)
    table = result.alarms.merge(result.items[impact]).replace("", None)
    table = table.drop(columns="answers_since").dropna(axis="columns", how="all")
    text = (
        "“Since” is the examinee from whom the change most likely holds, and “found at” the one who"
        " raised the alarm. “Size” is the change in difficulty, or if quicker the ratio of the"
        " times. “Evidence” is a power of ten. The last columns score final results again without"
        " the item's answers since. A score changes if its rounded value does, or without a rounded"
        f" scale if it moves by {NOTICEABLE} deviations of ability."
    )
    drawn = result.flagged[:_MOST_DRAWN]
    about = "Points are what examinees did, with two standard errors either way."
    about += f" Only the {_MOST_DRAWN} strongest are drawn." * (len(drawn) < len(result.flagged))
    changed = result.changes.query("level_changes or score_changes")
    changed = changed.sort_values("level_changes", ascending=False, kind="stable")
    changed, cut = first_rows(changed.drop(columns="session", errors="ignore"))
    return [
        Chapter("Flagged items", text, table=table),
        Chapter("Each flagged item", about, charts.of_items(result, drawn), choose="item"),
        Chapter(
            "Scores that would change",
            f"Without the answers in doubt to all flagged items.{cut}",
            table=changed,
            folded=True,
        ),
    ]


def _pool_part(result: Monitoring) -> Chapter:
    items = result.items.query(f"answers >= {_FEWEST_DRAWN} or flag != ''")
    items = items[["item", "answers", "displacement", "displacement_se", "d2", "flag"]]
    text = (
        "An item's displacement is how much harder it is than its parameters say, over all its"
        " answers. Sound items narrow toward 0 as their answers grow. The alarms allow for a"
        f" calibration error of {result.tests.error:.2f} logits. Items are drawn once they have"
        f" {_FEWEST_DRAWN} answers."
    )
    if not result.tests.ordered:
        text += " Without an order, each item is judged on all its answers together."
    if again := int((~result.log.telling).sum()):
        text += f" Left out are {counted(again, 'answer')} in retakes that repeat items."
    drawn = [charts.funnel(items)] if len(items) else []
    trend = result.tests.abilities.trend
    if result.tests.ordered and len(trend) > 1:
        drawn.append(charts.of_trend(trend))
    return Chapter("The whole pool", text, drawn)


def _group_parts(result: Monitoring) -> list[Chapter]:
    if result.groups is None or not len(result.groups):
        return []
    reference = result.tests.reference
    others = "all the others" if reference is None else f"the group {reference}"
    table = result.groups
    order = (table["dif"] / table["dif_se"]).abs().sort_values(ascending=False).index
    text = f"Dif is how much harder an item is for a group than for {others}, at equal ability."
    if lacking := int(result.log.people["group"].isna().sum()):
        text += f" Left out, for want of a group: {counted(lacking, 'test')}."
    table, cut = first_rows(table.loc[order])
    return [Chapter("Groups", text + cut, table=table, folded=True)]


def _people(result: Monitoring) -> Chapter:
    people = result.examinees
    rate = result.tests.settings.person_false_alarms
    flagged: pd.DataFrame = people[people["flag"] != ""].sort_values("p")
    misfits = int(flagged["flag"].str.contains("misfit").sum())
    basis = "the formula for fixed forms"
    if result.simulated is not None:
        basis = f"{counted(len(result.simulated), 'simulated test')} of this design"
    text = (
        f"Unlikely patterns of answers: {misfits:,}, where chance alone gives about"
        f" {rate * people['p'].count():,.0f}. The threshold comes from {basis}. A flag is a reason"
        " to look at a test, and no proof of anything."
    )
    columns = [name for name in ("examinee", "flag", "person_fit", "p", "speed") if name in people]
    table, cut = first_rows(flagged[columns])
    return Chapter("Examinees", text + cut, charts.of_people(people), table if len(table) else None)
