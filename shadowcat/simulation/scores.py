"""Scores for tests that were answered elsewhere."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.scoring import OPEN, Answered, Outcome, Scoring
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.stopping import OWN_ENDS
from shadowcat.arrays import Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.irt.marks import NOT_REACHED
from shadowcat.irt.priors import Prior
from shadowcat.report.saving import Result
from shadowcat.simulation.people import People
from shadowcat.simulation.tables import as_columns, examinee_table, outcome_row, precision
from shadowcat.simulation.technical import reliability
from shadowcat.simulation.workers import Progress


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
    people: People,
    named: Ints,
    progress: Progress | None = None,
) -> Scores:
    """`named` are the items that the table of responses names."""
    scoring = Scoring(blueprint, settings)
    rows = []
    for row in range(len(people)):
        rows.append(outcome_row(_outcome(scoring, blueprint.lengths, people, row, named)))
        if progress:
            progress(row + 1, len(people))
    table = examinee_table(scoring, people, as_columns(rows))
    return Scores(name, scoring.scorer.final, table, blueprint.pool.reading.facts)


def _outcome(
    scoring: Scoring, lengths: tuple[int, int], people: People, row: int, named: Ints
) -> Outcome:
    """A test has finished unless it is shorter than the blueprint allows, or marked otherwise."""
    items, codes = (each.tolist() for each in people.answers(row))
    answers = list(zip(items, codes, strict=True))
    listed = []
    if NOT_REACHED in codes:
        listed = [item for item, code in answers if code == NOT_REACHED]
        answers = [answer for answer in answers if answer[1] != NOT_REACHED]
    prior = people.prior(row)
    reason = people.reasons[row] if people.reasons else None
    if reason == OPEN:
        return Outcome("open", scoring.outcome(answers, prior, False).estimate, len(answers))
    marked = people.complete is None or people.complete[row] or reason in OWN_ENDS
    finished = bool(marked and not listed and len(answers) >= lengths[0])
    unreached = []
    if answers and not finished and scoring.counts_unreached(reason):
        unreached = listed
        if not unreached or len(items) < lengths[0]:
            known = [*answers, *((item, 0) for item in unreached)]
            unreached += _not_reached(scoring, known, prior, lengths[1], named)
    return scoring.outcome(answers, prior, finished, unreached)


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
    belief = scoring.scorer.interim_belief(prior)
    for item, code in answers:
        if (value := scoring.value(code)) is not None:
            belief.add(item, value)
    chosen: list[int] = []
    for _ in range(lacking):
        best = bank.information(belief.theta)[left].argmax()
        chosen.append(left.item(best))
        belief.add(chosen[-1], 0)
        left = np.delete(left, best)
    return chosen
