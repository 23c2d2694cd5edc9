"""The curves that all linear forms share, and the random gains that make each form differ.

A form is one shadow test, solved for those gains. So the cap, retakes, accommodations and
withdrawals hold for it as they do for an adaptive test.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from shadowcat.adaptive.linear.rates import planned_rates
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.shadow.formulation import TIME
from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Origin, Total
from shadowcat.errors import InfeasibleError, InputError, counted, listing
from shadowcat.irt.belief import Belief
from shadowcat.irt.pool import Pool
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import with_row_bounds, with_rows

PARALLEL = "parallel forms"
"""The name of the soft rule that holds forms to the common curves."""
_STEPS = np.array([-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2])
"""Where it does so by default, in deviations from the population's mean. In several dimensions,
where each has a curve of its own, every other step must do."""
_ROOM = 0.75
"""The share of the cap that a planned rate may take. Chance needs the rest."""
_SCORE_SHARE = 0.4
"""The tolerance of the expected score, as a share of the highest, over that of information."""
_TOLERANCE = 0.04
_USUAL_LENGTH = 30
_MISS = 50.0
"""What it costs to lie a whole tolerance outside a band, for each item of a form."""
_FARTHEST_LOGIT = 8.0
_WITHIN_PASSAGE = 0.2
"""How much an item's own draw counts beside that of its passage."""
_TIME_ROOM = 0.05
"""By what share a form may take longer than the mean form."""
_HASTE = 10.0
"""How much more it costs the mean form than a single one to be over the time budget."""


class Pace(NamedTuple):
    seconds: Floats
    """Those expected of each item."""
    budget: float
    """The most that they should add up to in a form."""


@dataclass(frozen=True, eq=False)
class RandomDraw:
    """A `Criterion` whose best items are a sample at the planned `rates`: Pareto sampling."""

    blueprint: Blueprint
    """With the rule `PARALLEL`."""
    rates: Floats
    """Of the items and the passages."""

    def __call__(self, pool: Pool, belief: Belief) -> Floats:
        columns = self.blueprint.columns
        luck = np.random.default_rng([belief.seed, 0]).logistic(size=len(columns))
        rates = self.rates.clip(1e-3, 1 - 1e-3)
        draws = logit(rates) + luck
        gains = draws[columns.items]
        if len(inside := np.flatnonzero(columns.passage_of >= 0)):
            passages = columns.passage_of[inside]
            own = logit((rates[inside] / rates[passages]).clip(0.02, 0.98)) + luck[inside]
            gains[inside] = draws[passages] + _WITHIN_PASSAGE * own
        return np.asarray((1 + (gains / _FARTHEST_LOGIT).clip(-1, 1)) / 2)

    @property
    def facts(self) -> dict[str, str]:
        """What `check` says of the forms."""
        bands = [c for c in self.blueprint.clauses if c.origin.name == PARALLEL]
        return {
            f"Each form's {band.subject}": f"{band.lower:.3g} to {band.upper:.3g}"
            for band in bands
            if band.subject.startswith("information")
        }


def random_draw(
    blueprint: Blueprint,
    programme: Programme,
    settings: AdaptiveSettings,
    caps: Floats,
    pace: Pace | None,
) -> RandomDraw:
    """`programme` is the blueprint's at the forms' length, and `caps` are its columns'."""
    pool, delivery = blueprint.pool, settings.delivery
    theta = _abilities(pool, settings)
    points = [f"at {point.mean():.4g}" for point in theta]
    on = [f" on {name}" for name in pool.dimensions] if len(pool.dimensions) > 1 else [""]
    labels = [f"information{name} {point}" for point in points for name in on]
    weights = pool.bank.information_weights(theta)
    information = (weights[:, None, :] * pool.bank.slopes.T**2).reshape(-1, len(pool))
    programme = _within_time(programme, pace.budget) if pace else programme
    rates = _rates(programme, settings, caps, theta, information)
    mean = rates[: len(pool)]
    wanted = np.array(delivery.information) if delivery.information else information @ mean
    length = round(mean.sum())
    tolerance = delivery.tolerance or _usual_tolerance(blueprint, length)
    margin = tolerance * _SCORE_SHARE * float(mean @ pool.bank.top_scores)
    bands = [
        _band(label, values, centre, tolerance * centre, length)
        for label, values, centre in zip(labels, information, wanted, strict=True)
    ]
    # An expected score is a far smoother curve than information, so fewer points hold it.
    scores = list(zip(points, pool.bank.expected_scores(theta), strict=True))
    bands += [
        _band(f"expected score {point}", values, values @ mean, margin, length)
        for point, values in scores[:: 1 + (len(scores) > 5)]
    ]
    bands += [_time_band(pace, mean, length)] if pace else []
    return RandomDraw(blueprint.with_clauses(*bands), rates)


def _within_time(programme: Programme, budget: float) -> Programme:
    """Without this, the common curves could be such as only slow items give."""
    costs = programme.costs.copy()
    costs[programme.matrix[[programme.named_rows[TIME]]].indices] *= _HASTE
    mean_form = {TIME: (-1.0, budget / (1 + _TIME_ROOM))}
    return with_row_bounds(replace(programme, costs=costs), mean_form)


def _time_band(pace: Pace, mean: Floats, length: int) -> Total:
    """The shadow test's own row for the pace is too cheap to count beside the other bands."""
    usual = float(pace.seconds @ mean)
    margin = max(pace.budget - usual, _TIME_ROOM * usual)
    return _band("expected seconds", pace.seconds, usual, min(margin, usual), length)


def _usual_tolerance(blueprint: Blueprint, length: int) -> float:
    """Wider where there is less to adjust: in a short form, by dimension, and with passages."""
    coarseness = max(_USUAL_LENGTH * len(blueprint.pool.dimensions) / length, 1)
    return min(_TOLERANCE * coarseness * (1.5 if blueprint.has_passages else 1), 0.5)


def _abilities(pool: Pool, settings: AdaptiveSettings) -> Floats:
    """Points × dimensions, which all move together."""
    delivery = settings.delivery
    size = len(pool.dimensions)
    if delivery.information and len(delivery.information) != len(delivery.theta) * size:
        raise InputError(
            f"delivery.information has {counted(len(delivery.information), 'number')}, and"
            f" delivery.theta has {len(delivery.theta)}",
            "give the information at each of those abilities"
            + ", on each dimension in turn" * (size > 1),
        )
    prior = settings.ability.prior(size)
    if delivery.theta:
        prior.require_abilities(np.array(delivery.theta), "delivery.theta")
        return np.array(delivery.theta)[:, None].repeat(size, axis=1)
    return np.asarray(prior.mean + _STEPS[:: min(size, 2), None] * prior.deviations)


def _rates(
    programme: Programme,
    settings: AdaptiveSettings,
    caps: Floats,
    theta: Floats,
    information: Floats,
) -> Floats:
    """Those that give the information asked for, or else the most where the population is."""
    # The overlap is the sum of squared rates over their sum, so at most the highest of them.
    highest = (_ROOM * caps).clip(max=settings.exposure.overlap_target or 1)
    density = settings.ability.prior(theta.shape[1]).log_density(theta).repeat(theta.shape[1])
    gains = (np.exp(density - density.max()) / information.mean(axis=1).clip(1e-9)) @ information
    best = planned_rates(programme, highest, gains / (gains.mean() or 1))
    assert best is not None, "the blueprint has been proven feasible"
    if not (wanted := settings.delivery.information):
        return best
    rows = np.pad(information, ((0, 0), (0, programme.width - programme.items)))
    rates = planned_rates(with_rows(programme, rows, (wanted, wanted)), highest, 0 * gains)
    if rates is None or (rates > np.maximum(caps, best) + 1e-6).any():
        reached = listing((f"{x:.3g}" for x in information @ best[: programme.items]), 30)
        raise InfeasibleError(
            "forms that meet the blueprint and the exposure cap cannot have delivery.information",
            f"ask for about [{reached}] or somewhat less; that is what they have without it",
        )
    return rates


def _band(subject: str, values: Floats, centre: float, margin: float, length: int) -> Total:
    """Soft, so that it gives way to the cap, to an accommodation and to a withdrawal."""
    total = Total(np.arange(len(values)), values, origin=Origin(PARALLEL), subject=subject)
    lower, upper = (float(f"{bound:.5g}") for bound in (centre - margin, centre + margin))
    weight = _MISS * length / max(margin, 1e-3)
    return replace(total, lower=lower, upper=upper, weight=weight, adjustable=False)
