"""When a test of variable length has learned enough."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from shadowcat.adaptive.answers import AnswerLog
from shadowcat.adaptive.scoring import Answered, Measure, Scoring
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, counted
from shadowcat.irt.belief import Belief
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.newton import inverse
from shadowcat.irt.priors import Prior

OWN_ENDS = frozenset(
    {"length", "precision", "classified", "plateau", "rule", "blueprint", "exposure", "pace"}
)
"""The reasons for which a test has run to its own end."""
_INDIFFERENCE = 0.2
"""The default, in deviations of the prior."""


class Stopping:
    """The [stop] section. Any one of its rules stops a test; all judge the reported score."""

    def __init__(self, blueprint: Blueprint, settings: AdaptiveSettings, scoring: Scoring) -> None:
        lengths = blueprint.lengths
        dimensions = len(blueprint.pool.dimensions)
        self.settings = stop = settings.stop
        self._scoring = scoring
        self._intentional = settings.selection.intended(blueprint.pool)
        self._weights = settings.selection.direction(blueprint.pool)
        self._classified = self._to_classify(self._intentional) if settings.classifies else []
        needs_range = stop.se or stop.composite_se or stop.se_change or stop.rule
        adapts = settings.delivery.kind == "adaptive"
        self.varies = adapts and lengths[0] < lengths[1] and bool(needs_range or self._classified)
        """Whether tests can end before the longest length."""
        self.rewards_stalling = bool(scoring.classified) or settings.scoring.incomplete == "wrong"
        """Whether it would, if a test were made shorter because its examinee is slow."""
        if needs_range and not self.varies:
            raise InputError(
                f"[stop] can end a test early, but every test has {lengths[0]} items",
                "give a range, as in length = [15, 40], or as the bounds of the blueprint's row",
            )
        if stop.composite_se and dimensions > 1 and scoring.weights is None:
            raise InputError(
                "stop.composite_se needs a composite of the dimensions", "set selection.weights"
            )
        if len(stop.se) not in (0, 1, dimensions):
            raise InputError(
                f"stop.se has {len(stop.se)} numbers for {counted(dimensions, 'dimension')}",
                "give one number, or one a dimension",
            )
        self._targets = np.full(dimensions, np.inf)
        if stop.se:
            self._targets[self._intentional if len(stop.se) == 1 else ...] = stop.se

    def _to_classify(self, intentional: Ints) -> list[Measure]:
        """The score that gives the category, or else each intentional dimension that has cuts."""
        if overall := self._scoring.overall:
            return [overall]
        measures = self._scoring.classified.values()
        return [measure for measure in measures if measure.weights[intentional].any()]

    def reason(self, session: Any, log: AnswerLog, longest: int) -> str | None:
        """Why a test that now meets the blueprint may stop, if it may."""
        if self.varies and log.belief.items and self._scoring.has_enough(log.answers):
            if reason := self._reason_in(log.reporting_belief()):
                return reason
            if self.settings.se_change and self._change(log) < self.settings.se_change:
                return "plateau"
            if self.settings.rule and self.settings.rule(session):
                return "rule"
        return "length" if log.scored == longest else None

    def is_met_by(self, answers: Answered, prior: Prior | None) -> bool:
        """Whether a rule that needs no more than the answers, in any order, stops a test here."""
        scoring = self._scoring
        belief = scoring.belief_from(answers, scoring.scorer.final_belief(prior))
        return bool(belief.items and scoring.has_enough(answers) and self._reason_in(belief))

    def _reason_in(self, belief: Belief) -> str | None:
        if not belief.estimate.unbounded and self._precise(belief.estimate):
            return "precision"
        if self._classified and all(self._is_decided(m, belief) for m in self._classified):
            return "classified"
        return None

    def falls_short(self, estimate: Estimate, information: Floats) -> bool:
        """Whether no target for the error would be met even with this much more information."""
        ahead = Estimate(estimate.vector, inverse(inverse(estimate.covariance) + information))
        return bool(self.settings.se or self.settings.composite_se) and not self._precise(ahead)

    def _precise(self, estimate: Estimate) -> bool:
        target = self.settings.composite_se
        if self.settings.se and (estimate.errors <= self._targets).all():
            return True
        return bool(target and estimate.composite(self._weights)[1] <= target)

    def _change(self, log: AnswerLog) -> float:
        """The most that the last scored item changed the error of an intentional dimension.

        A surprising answer can raise the error, and that is no plateau.
        """
        before, now = log.estimate_without_last(), log.reporting_belief().estimate
        if before.unbounded or now.unbounded:
            return math.inf
        return float(np.abs(before.errors - now.errors)[self._intentional].max())

    def _is_decided(self, measure: Measure, belief: Belief) -> bool:
        """Whether the examinee is surely in the category of their score."""
        settings = self.settings
        estimate = belief.estimate
        cuts = measure.scale.ability_cuts
        score, error = estimate.composite(measure.weights)
        if settings.classify == "interval":
            margin = ndtri((1 + settings.confidence) / 2) * error
            return bool((np.abs(score - cuts) > margin).all())
        # Wald's test between the likeliest abilities whose composite is just either side of a cut.
        direction = estimate.covariance @ measure.weights / error**2
        apart = settings.indifference
        apart = apart or _INDIFFERENCE * self._scoring.population(measure.weights)[1]
        offsets = cuts + np.array([[-apart], [apart]]) - score
        below, above = belief.answers.log_likelihood(
            estimate.vector + offsets[..., None] * direction
        )
        low = math.log(settings.beta / (1 - settings.alpha))
        high = math.log((1 - settings.beta) / settings.alpha)
        ratio = above - below
        # The likelihood is flat far from the ability, so only the cuts on either side decide.
        passed = measure.category(estimate)
        under, over = ratio[max(passed - 1, 0) : passed], ratio[passed : passed + 1]
        return bool((under >= high).all() and (over <= low).all())
