"""Refusals of models that can be read, and whose scores could not be trusted.

None of these changes what a model means. So a version that the service has stored, and may have
scored people by, is not checked again.
"""

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import MOST_ALIKE, InputError, Problems, suggest
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool
from shadowcat.model.sources import Sources

_FEWEST = 3
"""Fewer items than this say nothing of their scale."""
_REACH = 4
"""How many prior standard deviations from the mean an item can lie and still be informative."""
_LEAST_SHARE = 0.1
_FLATTEST = 0.15
"""The least that a typical item's logit should rise over one deviation of the prior."""
_STEEPEST = 6


def check_sanity(pool: Pool, sources: Sources, problems: Problems) -> None:
    if not (sources.stored or pool.partial):
        _refuse_unknown_columns(pool, sources, problems)
    if pool.parameters is not None and not sources.stored:
        _refuse_equal_thresholds(pool, problems)
        with problems.gather():
            _refuse_other_scale(pool, sources)


def _refuse_unknown_columns(pool: Pool, sources: Sources, problems: Problems) -> None:
    field_test = sources.tables.get("field_test.items")
    known = [*pool.attributes, *(field_test.keys if field_test else ()), "STID"]
    for key in ("tags", "codes", "exact"):
        for name in getattr(sources.settings.pool, key):
            if column_key(name) not in known:
                problems.add(f"pool.{key} names {name!r}, which is no column", suggest(name, known))


def _refuse_equal_thresholds(pool: Pool, problems: Problems) -> None:
    bank = pool.bank
    tied = (np.diff(bank.intercepts) == 0) & bank.ordered[:, None]
    for item, step in np.argwhere(tied)[:MOST_ALIKE].tolist():
        problems.add(
            f"thresholds {step + 1} and {step + 2} of the graded item {pool.ids[item]} are equal,"
            f" so nobody could get the score {step + 1}",
            "give them with more decimals; if that score was not used, keep one of the two and"
            " number the item's scores without it",
            *pool.reading.place(pool.ids[item]),
        )


def _refuse_slopes_per_unit(rises: Floats, pool: Pool) -> None:
    """A slope for a unit of ability, taken for one point of the scale, makes an item a step."""
    if (typical := float(np.median(rises))) > _STEEPEST:
        raise InputError(
            f"with pool.on_scale, a typical item's logit rises by {typical:.3g} in one standard"
            " deviation of ability",
            "give each slope per point of the scale, which is that per unit of ability ÷"
            " scale.slope; if no parameter is in the units of the scale, take pool.on_scale out",
            pool.reading.tables[0].name,
        )


def _refuse_other_scale(pool: Pool, sources: Sources) -> None:
    """Under a prior that lies apart from the items, every score stays near the prior's mean."""
    bank = pool.bank
    sloped = bank.slopes.any(axis=1)
    if sloped.sum() < _FEWEST:
        return
    prior = sources.settings.ability.prior(bank.dimensions)
    slopes = bank.slopes[sloped]
    steps = bank.step_locations[sloped]
    if sources.settings.pool.on_scale:
        _refuse_slopes_per_unit(np.linalg.norm(slopes * prior.deviations, axis=1), pool)
    # A narrow prior is a choice, and no sign of another scale.
    spreads = np.linalg.norm(slopes * prior.deviations.clip(1), axis=1)
    distances = np.nanmin(np.abs(steps - (slopes @ prior.mean)[:, None]), axis=1)
    if np.mean(distances <= _REACH * spreads) >= _LEAST_SHARE and np.median(spreads) >= _FLATTEST:
        return
    strengths = np.linalg.norm(slopes, axis=1)
    locations = np.nanmean(steps, axis=1) / np.copysign(strengths, slopes.sum(axis=1))
    low, centre, high = np.quantile(locations, [0.16, 0.5, 0.84]).tolist()
    typical = float(np.median(strengths))
    unit = float(f"{max((high - low) / 2, 0.5 / typical):.1g}")
    fix = (
        "set ability.prior_mean and ability.prior_covariance to the mean and the variance of"
        f" ability on the items' scale, such as {centre:.3g} and {unit**2:g}"
    )
    if typical * unit > 10:
        fix += ". If the slopes are not per point of that scale, set pool.scaling to the logits"
        fix += " in a point"
    if sources.settings.pool.on_scale:
        fix = "check scale.slope and scale.intercept; if the parameters are not in the units of"
        fix += " the scale, take pool.on_scale out"
    else:
        fix += ". If they are in the units of [scale], set pool.on_scale = true"
    raise InputError(
        f"the pool does not fit its prior: most items lie from {low:.4g} to {high:.4g}, with slopes"
        f" near {typical:.2g}, and the prior has the mean {prior.mean.mean():.4g} and the standard"
        f" deviation {prior.deviations.mean():.4g}",
        fix,
        pool.reading.tables[0].name,
    )
