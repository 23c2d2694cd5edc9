"""Selection criteria. Each scores the whole pool, higher being better, and the solver chooses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from shadowcat.adaptive.criteria import averaged, optimal
from shadowcat.adaptive.criteria.optimal import Aim
from shadowcat.adaptive.settings import SelectionSettings
from shadowcat.arrays import Floats
from shadowcat.errors import InputError, suggest
from shadowcat.irt.belief import Belief
from shadowcat.irt.pool import Pool


class Criterion(Protocol):
    def __call__(self, pool: Pool, belief: Belief, /) -> Floats: ...


def fisher(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """Information at the estimate; with several dimensions, the trace of each item's matrix."""
    return belief.curves.information(belief.theta)


def robust(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """Information at the estimate, discounted by its standard error."""
    return belief.curves.robust.information(belief.theta)


def random(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    return belief.noise


CRITERIA: dict[str, Callable[[Aim, Pool, Belief], Floats]] = {
    "fisher": fisher,
    "robust": robust,
    "d-optimal": optimal.d_optimal,
    "a-optimal": optimal.a_optimal,
    "e-optimal": optimal.e_optimal,
    "ds-optimal": optimal.ds_optimal,
    "as-optimal": optimal.as_optimal,
    "c-optimal": optimal.c_optimal,
    "kl": averaged.kl_interval,
    "kl-likelihood": averaged.kl_likelihood,
    "kl-posterior": averaged.kl_posterior,
    "mutual-information": averaged.mutual_information,
    "fisher-interval": averaged.fisher_interval,
    "likelihood-weighted": averaged.likelihood_weighted,
    "posterior-weighted": averaged.posterior_weighted,
    "expected-variance": averaged.expected_variance,
    "random": random,
}
_ABBREVIATIONS = {
    "mfi": "fisher", "klp": "kl-posterior", "mi": "mutual-information", "mepv": "expected-variance",
    "mlwi": "likelihood-weighted", "mpwi": "posterior-weighted",
}  # fmt: skip


def make_criterion(pool: Pool, settings: SelectionSettings) -> Criterion:
    several = len(pool.dimensions) > 1
    aim = Aim(settings.intended(pool), settings.direction(pool), settings.bayesian)
    if callable(settings.criterion):
        return _Checked(settings.criterion)
    name = settings.criterion or ("a-optimal" if several else "fisher")
    name = _ABBREVIATIONS.get(name, name)
    if name not in CRITERIA:
        raise InputError(f"selection.criterion cannot be {name!r}", suggest(name, CRITERIA))
    if several:
        settings.check_aim(name)
    if name == "robust":
        pool.bank.require_errors("the robust criterion")
    return partial(CRITERIA[name], aim)


@dataclass(frozen=True)
class _Checked:
    """A user's criterion, shifted if need be so that no gain is negative."""

    criterion: Criterion

    def __call__(self, pool: Pool, belief: Belief) -> Floats:
        gains = np.asarray(self.criterion(pool, belief), dtype=float)
        if gains.shape != (len(pool),) or not np.isfinite(gains).all():
            raise InputError(
                f"the criterion returned an array of shape {gains.shape}, or a value that is not"
                " finite",
                f"return one finite number for each of the {len(pool)} items",
            )
        return np.asarray(gains - min(float(gains.min()), 0.0))
