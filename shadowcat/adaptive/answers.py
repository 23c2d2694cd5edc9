"""The log of one examinee's answers, and the ability and time that follow from it."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.scoring import Scoring
from shadowcat.adaptive.streams import START, stream
from shadowcat.adaptive.timing import Clock
from shadowcat.errors import InputError
from shadowcat.irt.belief import Belief
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.marks import Score, coded
from shadowcat.irt.priors import Prior

_NUMBER = (int, float, Real, np.bool_)


class Step(NamedTuple):
    """An answered item, and the estimate that steered selection after it."""

    item: str
    score: Score
    """As it was given or corrected: from `scoring.lowest_score`, None or "pending"."""
    estimate: Estimate
    seconds: float | None
    scored: bool
    """False for a field-test item, and for an answer that ended past the time limit."""
    position: int
    """Where the item was shown, from 1. Items that come together are answered in any order."""


class Correction(NamedTuple):
    """A score that was given late, or changed."""

    item: str
    old: Score
    new: Score
    by: str | None
    time: float
    """In seconds since 1970."""


class AnswerLog:
    """The `steps` so far. An item's `column` is None here if it is a field-test item."""

    def __init__(
        self, scoring: Scoring, clock: Clock, prior: Prior | None, seed: int, random_start: bool
    ) -> None:
        self._scoring = scoring
        self._lowest = scoring.settings.lowest_score
        self._random_start = random_start
        self._prior = prior
        self._seed = seed
        self.clock = clock
        self.steps: list[Step] = []
        self.answers: list[tuple[int, int]] = []
        """The column and the coded score of each step that is `scored`."""
        self.scored = 0
        """How many those are. They count toward the test's length: skips and pending scores too."""
        self.turns = 0
        """How many times answers have come, singly or as a list."""
        self.late = 0
        """How many of the steps, all at the end, came past the time limit."""
        self.belief = self._first_belief()
        """From the answers that have a score to count. It steers selection."""
        self._reporting: Belief | None = None

    def checked_score(self, item: str, top_score: int, score: object) -> Score:
        """Refuse a score that cannot be right. `top_score` counts from 0."""
        lowest, highest = self._lowest, self._lowest + top_score
        if type(score) is int and lowest <= score <= highest:
            return score
        if isinstance(score, _NUMBER) and score in range(lowest, highest + 1):
            return int(float(score))
        if score is None:
            return None
        if isinstance(score, str) and score == "pending":
            return "pending"
        raise InputError(
            f"the score {score!r} on {item} is not one of {lowest} to {highest}",
            f"give a whole number in that range; scores count from {lowest}. A skip has no score,"
            ' and a rating to come is "pending"',
        )

    def checked_seconds(self, seconds: object) -> float | None:
        if seconds is None and self.clock.needs_seconds:
            raise InputError(
                "the answer has no seconds and the items have no expected times, so time.limit"
                " could never apply",
                "give the seconds spent with every answer, or use a model without time.limit",
            )
        if seconds is None:
            return None
        if not (isinstance(seconds, _NUMBER) and 0 <= float(seconds) < math.inf):
            raise InputError(f"seconds is {seconds!r}", "give a number from 0, or leave it out")
        return float(seconds)

    def add(
        self, item: str, column: int | None, position: int, score: Score, seconds: float | None
    ) -> None:
        self.clock.record(column, seconds)
        late = self.clock.overrun
        self.late += late
        scored = False
        if column is not None and not late:
            self._count(column, score)
            scored = True
        self.steps.append(Step(item, score, self.belief.estimate, seconds, scored, position))

    def replay(self, step: Step, column: int | None, late: bool) -> None:
        """Add a stored step as it stands, which spares estimating the ability after each."""
        self.clock.record(column, step.seconds)
        self.late += late
        self.turns += 1
        if step.scored and column is not None:
            self._count(column, step.score)
        self.steps.append(step)

    def _count(self, column: int, score: Score) -> None:
        code = coded(score, self._lowest)
        self.answers.append((column, code))
        self.scored += 1
        if (value := code if code >= 0 else self._scoring.value(code)) is not None:
            self.belief.add(column, value)

    def correct(self, at: int, column: int, score: Score) -> None:
        """Change the score of a step, and work the belief out again from all the answers.

        Each step keeps its estimate, which is what steered selection at the time.
        """
        self.steps[at] = self.steps[at]._replace(score=score)
        code = coded(score, self._lowest)
        self.answers = [(item, code if item == column else old) for item, old in self.answers]
        self.belief = self.belief_after(None)
        self._reporting = None

    def belief_after(self, count: int | None) -> Belief:
        """The belief from the first so many of the `answers`; None stands for all."""
        return self._scoring.belief_from(self.answers[:count], self._first_belief())

    def _first_belief(self) -> Belief:
        belief = self._scoring.scorer.interim_belief(self._prior, self._seed)
        if self._random_start:
            belief.start_at(belief.prior.draw(stream(self._seed, START), 1)[0])
        return belief

    def reporting_belief(self) -> Belief:
        """That behind the reported score, which may have another method and another prior."""
        if self._reporting is None:
            self._reporting = self._scoring.scorer.final_belief(self._prior, self.belief)
        for at in range(len(self._reporting.items), len(self.belief.items)):
            self._reporting.add(self.belief.items[at], self.belief.scores[at])
        return self._reporting

    def estimate_without_last(self) -> Estimate:
        """The reported score as it would be without the last item shown that has a score."""
        scores = dict(zip(self.belief.items, self.belief.scores, strict=True))
        steps = (step for step in self.steps if step.scored)
        places = {item: step.position for (item, _), step in zip(self.answers, steps, strict=True)}
        del scores[max(scores, key=places.__getitem__)]
        return self._scoring.scorer.score(list(scores), list(scores.values()), self._prior)
