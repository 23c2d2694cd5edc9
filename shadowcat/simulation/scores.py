"""Scores for tests that were answered elsewhere."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.fixed.design import FormsDesign
from shadowcat.adaptive.scoring import OPEN, Answered, Scoring, SessionResult
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.stopping import OWN_ENDS, Stopping
from shadowcat.arrays import Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, listing
from shadowcat.irt.marks import NOT_REACHED
from shadowcat.irt.priors import Prior
from shadowcat.report.saving import Result
from shadowcat.simulation.people import People
from shadowcat.simulation.tables import as_columns, examinee_table, outcome_row, precision
from shadowcat.simulation.technical import reliability
from shadowcat.simulation.workers import Progress

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Scores(Result):
    name: str
    method: str
    examinees: pd.DataFrame
    reading: Mapping[str, str]
    """How the items were read."""

    kind = "scores"
    report = "shadowcat.simulation.scores_report"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"examinees": self.examinees}

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "method": self.method,
            "examinees": len(self.examinees),
            "mean_length": float(self.examinees["length"].mean()),
            **precision(self.examinees),
            **reliability(self.examinees, self.method),
            "results": dict(Counter(self.examinees["result"])),
            "unbounded_estimates": int(self.examinees["unbounded"].sum()),
            "without_answers": int((self.examinees["length"] == 0).sum()),
            "incomplete_tests": int((~self.examinees["complete"]).sum()),
        }


def score(
    name: str,
    blueprint: Blueprint,
    settings: AdaptiveSettings,
    design: Design | None,
    people: People,
    named: Ints,
    progress: Progress | None = None,
) -> Scores:
    """`named` are the items that the table of responses names.

    The `design` is needed for forms and for a range of lengths, to tell when a test ends.
    """
    scoring = Scoring(blueprint, settings)
    ending = Ending.of(blueprint, design)
    rows = []
    for row in range(len(people)):
        rows.append(outcome_row(outcome(scoring, ending, people, row, named)[0]))
        if progress:
            progress(row + 1, len(people))
    table = examinee_table(scoring, people, as_columns(rows))
    return Scores(name, scoring.scorer.final, table, blueprint.pool.reading.facts)


def needs_design(blueprint: Blueprint, settings: AdaptiveSettings) -> bool:
    """Whether it takes more than its length to tell that a test is whole."""
    has_range = blueprint.has_length and blueprint.lengths[0] < blueprint.lengths[1]
    return has_range or settings.delivery.is_fixed


class Ending(NamedTuple):
    """The lengths that a session's test can have, and what ends it before the longest."""

    shortest: int
    longest: int
    stopping: Stopping | None = None
    forms: FormsDesign | None = None
    form: str = ""
    """The one that the table names for the examinee."""
    examinee: str = ""

    @classmethod
    def of(cls, blueprint: Blueprint, design: Design | None) -> "Ending":
        if design is None:
            return cls(*blueprint.lengths)
        longest = design.source.feasible_length(shortest=False)
        return cls(design.lengths[0], longest, design.stopping, design.forms)

    def is_reached(self, answers: Answered, prior: Prior | None, vouched: bool) -> bool:
        """Whether these make a whole test. If the table has `vouched` for that, length decides."""
        if self.forms:
            rests = {} if vouched else self.forms.still_to_come(answers, prior, self.form)
            return vouched or self.agreed({form: not rest for form, rest in rests.items()})
        if len(answers) < self.shortest:
            return False
        if vouched or self.stopping is None or len(answers) >= self.longest:
            return True
        return self.stopping.is_met_by(answers, prior)

    def agreed(self, by_form: Mapping[str, _T]) -> _T:
        """What holds for each of the forms that the answers fit."""
        found, *others = by_form.values()
        if any(other != found for other in others):
            raise InputError(
                f"the answers of {self.examinee} fit each of the forms {listing(by_form)},"
                " which give different results",
                "say which each examinee had, in a column form",
            )
        return found


def outcome(
    scoring: Scoring, ending: Ending, people: People, row: int, named: Ints
) -> tuple[SessionResult, list[int]]:
    """A test's result, and the items that count as wrong in it because they were not reached.

    A test has finished if a session could have ended there, unless it is marked otherwise.
    """
    ending = ending._replace(examinee=str(people.ids[row]))
    ending = ending._replace(form=people.forms[row]) if people.forms else ending
    items, codes = (each.tolist() for each in people.answers(row))
    answers = list(zip(items, codes, strict=True))
    unreached = []
    if NOT_REACHED in codes:
        unreached = [item for item, code in answers if code == NOT_REACHED]
        answers = [answer for answer in answers if answer[1] != NOT_REACHED]
    prior = people.prior(row)
    reason = people.reasons[row] if people.reasons else None
    if reason == OPEN:
        estimate = scoring.outcome(answers, prior, False).estimate
        return SessionResult("open", estimate, len(answers)), []
    is_marked = people.complete is not None
    may_be_whole = people.complete is None or people.complete[row] or reason in OWN_ENDS
    finished = bool(may_be_whole and not unreached and ending.is_reached(answers, prior, is_marked))
    if finished or not (answers and scoring.counts_unreached(reason)):
        return scoring.outcome(answers, prior, finished), []
    known = [*answers, *((item, 0) for item in unreached)]
    # A table with reasons is one of sessions, which list all that they did not reach.
    if not (unreached and ending.is_reached(known, prior, vouched=bool(reason))):
        if ending.forms:
            rests = ending.forms.still_to_come(known, prior, ending.form)
            unreached += ending.agreed({form: sorted(rest) for form, rest in rests.items()})
        else:
            unreached += _not_reached(scoring, known, prior, ending.longest, named)
    return scoring.outcome(answers, prior, False, unreached), unreached


def _not_reached(
    scoring: Scoring, answers: Answered, prior: Prior | None, length: int, named: Ints
) -> list[int]:
    """What a test of this length lacks, where the table does not say.

    For a form, those are the table's other items. Where there is a choice, each is the most
    informative one after a wrong answer to the last, as in an adaptive test.
    """
    bank = scoring.pool.bank
    answered = [item for item, _ in answers]
    lacking = length - len(answers)
    left = np.setdiff1d(named if len(named) >= length else np.arange(len(bank)), answered)
    if len(left) <= lacking:
        return list(left.tolist())
    belief = scoring.belief_from(answers, scoring.scorer.interim_belief(prior))
    chosen: list[int] = []
    for _ in range(lacking):
        best = bank.information(belief.theta)[left].argmax()
        chosen.append(left.item(best))
        belief.add(chosen[-1], 0)
        left = np.delete(left, best)
    return chosen
