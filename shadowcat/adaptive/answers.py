"""The log of one examinee's answers, and the ability and time that follow from it."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.streams import START, stream
from shadowcat.adaptive.timing import Clock
from shadowcat.errors import InputError
from shadowcat.irt.belief import Belief, Scorer
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.priors import Prior

_NUMBER = (int, float, Real, np.bool_)


class Step(NamedTuple):
    """An answered item, and the estimate that steered selection after it."""

    item: str
    score: int
    """As it was given: from `scoring.lowest_score`."""
    estimate: Estimate
    seconds: float | None = None
    scored: bool = True
    """False for a field-test item, and for an answer that ended past the time limit."""


class AnswerLog:
    """The `steps` so far. An item's `column` is None here if it is a field-test item."""

    def __init__(
        self,
        scorer: Scorer,
        settings: AdaptiveSettings,
        clock: Clock,
        prior: Prior | None,
        seed: int,
    ) -> None:
        self._scorer = scorer
        self._lowest = settings.scoring.lowest_score
        self._random_start = settings.selection.start == "random"
        self._prior = prior
        self._seed = seed
        self.clock = clock
        self.steps: list[Step] = []
        self.belief = self._first_belief()
        """From the scored answers. It steers selection."""
        self._reporting: Belief | None = None

    @property
    def scored(self) -> int:
        """How many answers count toward the score."""
        return len(self.belief.items)

    def check(self, item: str, top_score: int, score: object, seconds: object) -> None:
        """Refuse an answer that cannot be right. `top_score` counts from 0."""
        lowest, highest = self._lowest, self._lowest + top_score
        if not (isinstance(score, _NUMBER) and score in range(lowest, highest + 1)):
            raise InputError(
                f"the score {score!r} on {item} is not one of {lowest} to {highest}",
                f"give a whole number in that range; scores count from {lowest}",
            )
        if seconds is None and self.clock.needs_seconds:
            raise InputError(
                "the answer has no seconds and the items have no expected times, so time.limit"
                " could never apply",
                "give the seconds spent with every answer, or use a model without time.limit",
            )
        if seconds is not None and not (
            isinstance(seconds, _NUMBER) and 0 <= float(seconds) < math.inf
        ):
            raise InputError(f"seconds is {seconds!r}", "give a number from 0, or leave it out")

    def add(self, item: str, column: int | None, score: int, seconds: float | None) -> None:
        self.clock.record(column, seconds)
        scored = column is not None and not self.clock.overrun
        if scored and column is not None:
            self.belief.add(column, score - self._lowest)
        self.steps.append(Step(item, score, self.belief.estimate, seconds, scored))

    def replay(self, step: Step, column: int | None) -> None:
        """Add a stored step as it stands, which spares estimating the ability after each."""
        self.clock.record(column, step.seconds)
        if step.scored and column is not None:
            self.belief.add(column, step.score - self._lowest)
        self.steps.append(step)

    def belief_after(self, count: int | None) -> Belief:
        """The belief as it was after so many scored answers; None stands for all."""
        belief = self._first_belief()
        for item, score in zip(self.belief.items[:count], self.belief.scores, strict=False):
            belief.add(item, score)
        return belief

    def _first_belief(self) -> Belief:
        belief = self._scorer.interim_belief(self._prior, self._seed)
        if self._random_start:
            belief.start_at(belief.prior.draw(stream(self._seed, START), 1)[0])
        return belief

    def reporting_belief(self) -> Belief:
        """That behind the reported score, which may have another method and another prior."""
        if self._reporting is None:
            self._reporting = self._scorer.final_belief(self._prior, self.belief)
        for at in range(len(self._reporting.items), self.scored):
            self._reporting.add(self.belief.items[at], self.belief.scores[at])
        return self._reporting
