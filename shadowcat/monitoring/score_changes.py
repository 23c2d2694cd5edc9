"""Whether an item's scores have left its curve, from some examinee on.

No calibration is exact. Each item may therefore lie off its curve by as much as the pool's items do
in general, and a change is measured from the baseline that its own earlier answers show.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from shadowcat.arrays import Bools, Floats
from shadowcat.monitoring.abilities import ItemAnswers
from shadowcat.monitoring.sequential import BLOCK, ChangePoint, find_change, in_blocks, log_total

EASIER, HARDER, MISFIT = "easier", "harder", "misfit"
_BASELINES = np.linspace(-4, 4, 15)
"""In deviations of the pool's calibration error."""
_AT_ONCE = 2000 * BLOCK
_OUTLIERS = 0.05
"""The share of items that are taken to be off by far more, when calibration error is estimated."""
_LEAST_ERROR = 0.02


class Alternative(NamedTuple):
    """One way to go wrong."""

    flag: str
    share: float
    """Of the false alarms. Times and groups have the rest."""
    shift: float = 0
    """In logits."""
    slope: float = 1
    """What multiplies it."""
    known: float = 0
    """The share of examinees who get the top score, whatever their ability."""
    lost: float = 0
    """The share who get 0."""


ALTERNATIVES = (
    Alternative(EASIER, 0.15, shift=-0.6),
    Alternative(EASIER, 0.05, known=0.2),
    Alternative(EASIER, 0.30, known=0.5),
    Alternative(EASIER, 0.10, known=0.9),
    Alternative(HARDER, 0.10, shift=0.8),
    Alternative(HARDER, 0.05, lost=0.7),
    Alternative(MISFIT, 0.05, slope=0.3),
)
_SHARES = np.array([each.share for each in ALTERNATIVES])
_NOT_EASIER = [at for at, each in enumerate(ALTERNATIVES, 1) if each.flag != EASIER]
_UNCHANGED = Alternative("", 0)


def calibration_error(logits: Floats, errors: Floats, most: float) -> float:
    """The spread of the items' true displacements in logits: its posterior's 85th percentile.

    With few items or few answers it comes near `most`, which makes alarms harder to raise.
    """
    spreads = np.linspace(_LEAST_ERROR, max(most, _LEAST_ERROR), 60)
    usual = norm.pdf(logits, 0, np.hypot(errors, spreads[:, None]))
    outlying = norm.pdf(logits, 0, np.hypot(errors, 1.5))
    likelihood = np.log((1 - _OUTLIERS) * usual + _OUTLIERS * outlying).sum(axis=1)
    below = np.exp(likelihood - likelihood.max()).cumsum()
    return float(spreads[np.searchsorted(below, 0.85 * below[-1])])


def score_change(
    item: ItemAnswers, error: float, staked: Floats, erratic: Bools, ordered: bool
) -> ChangePoint:
    """`error` is the pool's calibration error, and `staked` the stake of each block.

    An `erratic` examinee may have known the item, but says nothing else against it.
    """
    shape = (-1, 1 + len(ALTERNATIVES), len(_BASELINES))
    curves = _curves(item, error * _BASELINES)
    # Dividing by the item's own curve takes its answer out of the posterior.
    curves /= item.bank.probabilities(item.nodes[:, None])[: len(curves), ..., None]
    curves = curves.reshape(*curves.shape[:2], -1)
    blocks = []
    for first in range(0, len(item.scores), _AT_ONCE):
        scores = item.scores[first : first + _AT_ONCE]
        weights = item.weights[first : first + _AT_ONCE]
        likelihoods = np.empty((len(scores), curves.shape[-1]))
        for score, curve in enumerate(curves):
            likelihoods[scores == score] = weights[scores == score] @ curve
        each = np.log(likelihoods).reshape(shape)
        odd = np.flatnonzero(erratic[item.people[first : first + _AT_ONCE]])
        each[odd[:, None], _NOT_EASIER] = each[odd, :1]
        blocks.append(in_blocks(each))
    logarithms = np.concatenate(blocks)
    baselines = logarithms[:, 0].cumsum(axis=0) - _BASELINES**2 / 2
    baselines -= log_total(baselines)[:, None]
    ratios = logarithms[:, 1:] - logarithms[:, :1]
    return find_change(ratios, baselines, np.outer(staked, _SHARES), len(item.scores), ordered)


def _curves(item: ItemAnswers, baselines: Floats) -> Floats:
    """Scores × nodes × (no change, then the alternatives) × baselines."""
    bank = item.bank
    top = bank.top_scores.item()
    shift, slope, known, lost = np.array([each[2:] for each in (_UNCHANGED, *ALTERNATIVES)]).T
    middle = np.nanmean(bank.step_locations) / bank.slopes.item()
    moved = (shift[:, None] + baselines) / logits_per_unit(item)
    abilities = middle + slope[:, None] * (item.nodes[:, None, None] - middle) - moved
    curves = bank.probabilities(abilities[..., None])[: top + 1, ..., 0]
    curves *= (1 - known - lost)[:, None]
    curves[top] += known[:, None]
    curves[0] += lost[:, None]
    return curves


def logits_per_unit(item: ItemAnswers) -> float:
    """How many logits harder the item is for a displacement of 1. Negative if its slope is."""
    return float(np.copysign(item.bank.steepness.item(), item.bank.slopes.item()))
