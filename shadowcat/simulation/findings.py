"""What reports say of a design and its tests. Each sentence is derived here, and only here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.ceiling import SPARE
from shadowcat.adaptive.linear.draw import PARALLEL
from shadowcat.adaptive.session import TIME_OUT
from shadowcat.errors import counted, listing
from shadowcat.report.page import Verdict
from shadowcat.report.rules import blueprint_words, soft_rule_notes
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.tables import free_items_over_cap, scales

MOST_NAMED = 12
_OVERLAP_TOLERANCE = 0.005
_SETTLED = 300
_MOST_UNLIKE = 0.05
"""The share of linear forms that may lie outside one band without a warning."""
_MOST_LOST = 0.1
"""The share of tests that may be cut short before a design is said to fail."""


def exposure_control(design: Design) -> str:
    """What limits an item's use."""
    settings = design.settings.exposure
    if forms := design.forms:
        given = counted(len(forms.forms), forms.noun)
        return f"No cap applies: an item's use follows from its place in the {given}."
    if not design.exposure.active:
        return "Exposure is not controlled."
    cap = f"The cap is {settings.max_rate:g}"
    cap += f", or an item's own in {settings.rate_column}" if settings.rate_column else ""
    if not design.exposure.has_ceiling:
        return f"{cap}. With exposure.ceiling = false, nothing guarantees it."
    return (
        f"{cap}. The ceiling lets an item be seen by the cap's share of the examinees so far, and"
        f" {SPARE} more."
    )


def over_cap_notes(design: Design, items: pd.DataFrame, shared: bool = False) -> list[str]:
    """Why some items passed the cap, though not every test needs them.

    Counts that are `shared` include the items' use in other versions of the test.
    """
    if not (over := free_items_over_cap(items)):
        return []
    named = listing(over, MOST_NAMED)
    if not design.exposure.has_ceiling:
        return [
            f"With the ceiling off, {named} passed the cap. Set exposure.ceiling = true to hold it"
            " wherever the blueprint allows."
        ]
    if shared:
        return [
            f"Counting their use in other versions, {named} passed the cap. Either those had a"
            " looser limit, or tests had too few alternatives."
        ]
    return [
        f"The ceiling gave way for {named}, where tests had too few alternatives. shadowcat check"
        " names any content that is scarce."
    ]


def _exposure_notes(result: Simulation) -> list[str]:
    design = result.design
    summary = result.summary
    notes = []
    if summary["forced_items"] and design.exposure.active:
        notes.append(
            f"The blueprint{' or the fixed start' * bool(len(design.first_items))} forces"
            f" {listing(summary['forced_items'], MOST_NAMED)} into every test, so the"
            " cap cannot hold there."
        )
    limit = summary["max_overlap"]
    if limit and summary["overlap"] > limit + _OVERLAP_TOLERANCE:
        why = "Other settings, or the lengths that tests reach, leave too little choice: raise it."
        if summary["examinees"] < _SETTLED:
            why = "It takes a few hundred examinees to settle."
        overlap = summary["overlap"]
        notes.append(f"The overlap is {overlap:.3f}, above exposure.max_overlap = {limit:g}. {why}")
    return notes


def unbounded_notes(summary: Mapping[str, Any]) -> list[str]:
    count = summary["unbounded_estimates"]
    note = (
        f"The likelihood has no finite maximum for {counted(count, 'examinee')}. They have a"
        " stand-in score, marked in the column unbounded."
    )
    return [note] if count else []


def result_notes(examinees: pd.DataFrame) -> list[str]:
    """What a reader must know of the tests that are over and not complete."""
    rest = examinees[~examinees["complete"].astype(bool) & (examinees["length"] > 0)]
    counts = rest["result"].value_counts()
    notes = {
        "pending": "{} cannot be final until a pending score is given: result is pending.",
        "final": "{} stopped early, with a result by scoring.incomplete: complete is False.",
    }
    return [notes[key].format(counted(counts[key], "test")) for key in notes if key in counts]


def no_result_notes(examinees: pd.DataFrame) -> list[str]:
    notes = []
    if blank := int((examinees["length"] == 0).sum()):
        notes.append(f"{counted(blank, 'examinee')} answered nothing, and got no score.")
    if short := len(examinees.query("length > 0 and result in ('none', 'open')")):
        category = ", and no category" if "category" in examinees else ""
        notes.append(
            f"{counted(short, 'test')} stopped early or had too few answers: complete is"
            f" False, with no result{category}."
        )
    return notes


def _time_notes(result: Simulation) -> list[str]:
    late = result.examinees[result.examinees["reason"] == TIME_OUT]
    if not len(late):
        return []
    final = int((late["result"] == "final").sum())
    scored = f"{final:,} of them with a result by scoring.incomplete" if final else "with no result"
    remedy = "Raise time.limit, or shorten the test."
    if result.design.forms:
        remedy = f"Raise time.limit, or assemble quicker {result.design.forms.noun}s."
    elif result.design.settings.time.pace:
        remedy += " Pacing can only choose quicker items where the rules and any cap leave some."
    elif result.design.timing:
        remedy += " With time.pace = false, slow examinees are not given quicker items."
    return [
        f"{counted(len(late), 'test')} ran out of time, {scored}. They are not audited, but their"
        f" estimates count in the errors shown. {remedy}"
    ]


def _own_rules(result: Simulation) -> pd.DataFrame:
    """The blueprint's, without those that hold linear forms parallel."""
    rules = result.rules
    return rules[rules["rule"] != PARALLEL] if result.design.kind == "linear" else rules


def _parallel_notes(result: Simulation) -> list[str]:
    bands = result.rules.drop(index=_own_rules(result).index)
    if not len(bands):
        return []
    worst = bands.nlargest(1, "tests_outside").iloc[0]
    if worst["tests_outside"] <= _MOST_UNLIKE * len(result.audit.broken):
        return []
    return [
        f"Of {counted(len(result.audit.broken), 'form')}, {worst['tests_outside']:,} lie outside"
        f" the band for {worst['subject']}: they range from {worst['least']:.3g} to"
        f" {worst['most']:.3g}, against {worst['lower']:.3g} to {worst['upper']:.3g}. Scores allow"
        " for that. To hold forms closer, loosen the blueprint or any cap; to accept it, raise"
        " delivery.tolerance."
    ]


def delivered(design: Design) -> str:
    """What each examinee gets."""
    if forms := design.forms:
        count = len(forms.forms)
        which = f"one of {count:,} {forms.noun}s" if count > 1 else f"the one {forms.noun}"
        return f"a path through {which}" if forms.noun == "panel" else which
    return "a fresh linear form" if design.kind == "linear" else "an adaptive test"


def delivery_notes(result: Simulation) -> list[str]:
    """What went wrong in the tests themselves, the gravest first."""
    summary = result.summary
    in_time = result.examinees[result.examinees["reason"] != TIME_OUT]
    notes = []
    if result.audit.failures:
        broken = dict.fromkeys(name for names in result.audit.broken for name in names)
        notes.append(
            f"Broken in {counted(result.audit.failures, 'test')}: {listing(broken, MOST_NAMED)}."
            " The column broken_rules of the examinees says where."
        )
    notes += _time_notes(result) + no_result_notes(in_time) + result_notes(in_time)
    notes += (
        unbounded_notes(summary) + soft_rule_notes(_own_rules(result)) + _parallel_notes(result)
    )
    if summary["solver_timeouts"]:
        notes.append(
            f"{counted(summary['solver_timeouts'], 'step')} reached solver.time_limit and went on"
            " with a valid shadow test that was not proven within the gap."
        )
    return notes + over_cap_notes(result.design, result.items)


def simulation_notes(result: Simulation) -> list[str]:
    """Every warning of a simulation."""
    design = result.design
    settings = [*design.blueprint.notes, *design.setting_notes]
    return delivery_notes(result) + _exposure_notes(result) + settings


def _having(
    runs: Mapping[str, Simulation], notes_of: Callable[[Simulation], list[str]]
) -> dict[str, list[str]]:
    """For each note, the labels of the simulations that have it."""
    having = defaultdict(list)
    for label, run in runs.items():
        for note in notes_of(run):
            having[note].append(label)
    return having


def notes_of_each(
    runs: Mapping[str, Simulation], every: str, notes_of: Callable[[Simulation], list[str]]
) -> list[str]:
    """The notes of several simulations, under their labels. One that they share is given once."""
    return [
        f"{every if len(labels) == len(runs) else '; '.join(labels)}: {note}"
        for note, labels in _having(runs, notes_of).items()
    ]


def failure(result: Simulation) -> str:
    """What makes a design unfit for use, if anything does."""
    examinees = result.examinees
    if result.audit.failures:
        return "Tests break a rule"
    if (examinees["reason"] == TIME_OUT).mean() > _MOST_LOST:
        return "Many tests run out of time"
    return "Many tests give no result" * bool((examinees["result"] == "none").mean() > _MOST_LOST)


def failures(runs: Mapping[str, Simulation], noun: str) -> list[str]:
    """A sentence for each way in which some of these fail. Their notes say which, if several do."""
    sentences = []
    for what, labels in _having(runs, lambda run: list(filter(None, [failure(run)]))).items():
        which = labels[0] if len(labels) == 1 else f"{len(labels)} of {counted(len(runs), noun)}"
        sentences.append(f"{what} with {which}.")
    return sentences


def rule_breakers(results: Iterable[Simulation]) -> str:
    """How many tests break a rule. If not all were audited, it says of how many."""
    audits = [result.audit for result in results]
    failures = sum(audit.failures for audit in audits)
    audited = sum(len(audit.broken) for audit in audits)
    return among_audited(failures, audited, sum(audit.left_out for audit in audits))


def among_audited(failures: int, audited: int, left_out: int) -> str:
    if not left_out:
        return f"{failures:,}"
    known = f"{failures:,} of {audited:,} complete" if audited else "none complete"
    return f"{known}; {left_out:,} not audited"


def _audit_sentences(result: Simulation) -> list[str]:
    audit = result.audit
    total = counted(len(result.people), "test")
    audited = len(audit.broken)
    words = []
    if late := result.summary["stop_reasons"].get(TIME_OUT, 0):
        words.append(f"Time ran out in {late:,} of {total}.")
    if others := int(
        (~result.examinees["complete"] & (result.examinees["reason"] != TIME_OUT)).sum()
    ):
        words.append(f"Not complete{' for other reasons' * bool(late)}: {others:,} of {total}.")
    kind = "complete test" if audit.left_out else "test"
    if audit.failures:
        words.insert(0, f"A rule is broken in {audit.failures:,} of {counted(audited, kind)}.")
    elif audited:
        words.append(f"Every {kind} meets {blueprint_words(_own_rules(result))}.")
    return words


def _exposure_sentence(result: Simulation) -> str:
    forced = len(result.summary["forced_items"])
    top = result.summary["max_free_exposure"]
    if not top or len(result.people) < 2:
        return ""
    subject = f"Besides {counted(forced, 'item')} in every test, the" if forced else "The"
    beyond = ""
    if result.is_at_ceiling and top > result.summary["max_rate"]:
        beyond = f": the ceiling allows {SPARE} of them beyond the cap"
    return f"{subject} most used item is seen by {top:.1%} of examinees{beyond}."


def precision_sentence(examinees: pd.DataFrame) -> str:
    """Of several scores, it gives the range."""
    errors = examinees[[f"se{scale}" for scale in scales(examinees)]].mean().dropna()
    if not len(errors):
        return ""
    ends = dict.fromkeys(f"{end:.3f}" for end in (errors.min(), errors.max()))
    return f"The mean standard error is {' to '.join(ends)}."


def _stopping_sentence(result: Simulation) -> str:
    stop = result.design.settings.stop
    complete = result.examinees[result.examinees["complete"]]
    if not ((stop.se or stop.composite_se) and len(complete)):
        return ""
    share = (complete["reason"] == "precision").sum() / len(result.people)
    return f"{share:.0%} of tests stopped on the target for the error."


def simulation_verdict(result: Simulation, notes: Sequence[str]) -> Verdict:
    sentences = [
        *_audit_sentences(result),
        f"Each examinee got {delivered(result.design)}." * (result.design.kind != "adaptive"),
        precision_sentence(result.examinees),
        _stopping_sentence(result),
        _exposure_sentence(result),
    ]
    return Verdict.of(sentences, notes, failing=bool(failure(result)))
