"""When a test of variable length has learned enough."""

import math
from bisect import bisect_right
from typing import Any

import numpy as np
from scipy.special import ndtri

from shadowcat.adaptive.answers import AnswerLog
from shadowcat.adaptive.settings import SelectionSettings, StopSettings
from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, counted
from shadowcat.irt.belief import Belief
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.newton import inverse


class Stopping:
    """The [stop] section. Any one of its rules stops a test; all judge the reported score."""

    def __init__(
        self, blueprint: Blueprint, settings: StopSettings, selection: SelectionSettings
    ) -> None:
        lengths = blueprint.lengths
        dimensions = len(blueprint.pool.dimensions)
        intentional = selection.intended(blueprint.pool)
        self.settings = settings
        self._weights = selection.direction(blueprint.pool)
        self.varies = lengths[0] < lengths[1] and bool(
            settings.se or settings.composite_se or settings.cuts or settings.rule
        )
        """Whether tests can end before the longest length."""
        if not self.varies and (settings.se or settings.composite_se or settings.rule):
            raise InputError(
                f"[stop] can end a test early, but every test has {lengths[0]} items",
                "give a range, as in length = [15, 40], or as the bounds of the blueprint's row",
            )
        if not selection.weights and dimensions > 1 and (settings.composite_se or settings.cuts):
            raise InputError(
                "stop.composite_se and stop.cuts need a composite of the dimensions",
                "set selection.weights",
            )
        if len(settings.se) not in (0, 1, dimensions):
            raise InputError(
                f"stop.se has {len(settings.se)} numbers for {counted(dimensions, 'dimension')}",
                "give one number, or one a dimension",
            )
        self._targets = np.full(dimensions, np.inf)
        if settings.se:
            self._targets[intentional if len(settings.se) == 1 else ...] = settings.se

    def reason(self, session: Any, log: AnswerLog, longest: int) -> str | None:
        """Why a test that now meets the blueprint may stop, if it may."""
        if self.varies:
            belief = log.reporting_belief()
            if not belief.estimate.unbounded and self._precise(belief.estimate):
                return "precision"
            if self.settings.cuts and self._is_classified(belief):
                return "classified"
            if self.settings.rule and self.settings.rule(session):
                return "rule"
        return "length" if log.scored == longest else None

    def falls_short(self, estimate: Estimate, information: Floats) -> bool:
        """Whether no target for the error would be met even with this much more information."""
        ahead = Estimate(estimate.vector, inverse(inverse(estimate.covariance) + information))
        return bool(self.settings.se or self.settings.composite_se) and not self._precise(ahead)

    def _precise(self, estimate: Estimate) -> bool:
        target = self.settings.composite_se
        if self.settings.se and (estimate.errors <= self._targets).all():
            return True
        return bool(target and estimate.composite(self._weights)[1] <= target)

    def category(self, estimate: Estimate) -> int | None:
        """How many of the cut scores this score reaches."""
        cuts = self.settings.cuts
        return bisect_right(cuts, estimate.composite(self._weights)[0]) if cuts else None

    def _is_classified(self, belief: Belief) -> bool:
        """Whether the examinee is surely in the category of their score."""
        settings = self.settings
        estimate = belief.estimate
        cuts = np.array(settings.cuts)
        score, error = estimate.composite(self._weights)
        if settings.classify == "interval":
            margin = ndtri((1 + settings.confidence) / 2) * error
            return bool((np.abs(score - cuts) > margin).all())
        # Wald's test between the likeliest abilities whose composite is just either side of a cut.
        direction = estimate.covariance @ self._weights / error**2
        offsets = cuts + np.array([[-settings.indifference], [settings.indifference]]) - score
        below, above = belief.answers.log_likelihood(
            estimate.vector + offsets[..., None] * direction
        )
        low = math.log(settings.beta / (1 - settings.alpha))
        high = math.log((1 - settings.beta) / settings.alpha)
        ratio = above - below
        # The likelihood is flat far from the ability, so only the cuts on either side decide.
        passed = self.category(estimate) or 0
        under, over = ratio[max(passed - 1, 0) : passed], ratio[passed : passed + 1]
        return bool((under >= high).all() and (over <= low).all())
