"""How far along the ability axis each item's curves must move to fit its answers best.

The likelihood of a shift weights the item's shifted curves by what each examinee's other answers
say of the ability. It holds however the items were chosen, adaptively too. A shift fitted to the
expected counts at the nodes would fall short, since the item's own answer is in those counts.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline

from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank
from shadowcat.irt.node_counts import indicators

_LOGITS = np.linspace(-8, 8, 49)
"""The shifts that are tried, times the item's steepness. A spline fills in between them."""
_PRIOR_LOGITS = 4.0
"""The deviation of a normal prior that keeps the shift finite where all answers are alike."""
_LEAST_STEEPNESS = 1e-6


class Displacement(NamedTuple):
    """Of each item. One without answers has no shift, and the prior's error."""

    shift: Floats
    """In units of ability, to be added to the difficulty: negative if the item is now easier."""
    error: Floats
    z: Floats
    """The signed root of the likelihood ratio: nearer to normal than shift ÷ error is."""


def displacements(
    bank: Bank,
    scores: sparse.csr_array,
    nodes: Floats,
    weights: Floats,
    scored_with: Bank | None = None,
) -> Displacement:
    """`scores` is examinees × items, holding 1 + the score where an item was answered.

    `weights` are the examinees' posteriors at the `nodes`, given those answers and any others.
    `scored_with` has the parameters that these items had in the posteriors, if not the `bank`'s.
    """
    steepness = np.maximum(bank.steepness, _LEAST_STEEPNESS)
    used = (scored_with or bank).probabilities(nodes[:, None])
    answers = indicators(scores, len(used)).tocsc()
    profiles = np.tile(-0.5 * (_LOGITS / _PRIOR_LOGITS) ** 2, (len(bank), 1))
    for item in np.unique(scores.indices).tolist():
        abilities = nodes[:, None] - _LOGITS / steepness[item]
        shifted = bank.take([item]).probabilities(abilities[..., None])[..., 0]
        for score in range(bank.top_scores[item] + 1):
            column = score * len(bank) + item
            people = answers.indices[answers.indptr[column] : answers.indptr[column + 1]]
            without_item = weights[people] / used[score, :, item]
            profiles[item] += np.log(without_item @ shifted[score]).sum(axis=0)
    logits, curvature, gain = _peaks(profiles)
    z = np.sign(logits) * np.sqrt(2 * gain)
    return Displacement(logits / steepness, 1 / (np.sqrt(curvature) * steepness), z)


def _peaks(profiles: Floats) -> tuple[Floats, Floats, Floats]:
    """Where each row is highest, its curvature there, and how far it lies above its value at 0."""
    step = _LOGITS[1] - _LOGITS[0]
    cubics = CubicSpline(_LOGITS, profiles, axis=1).c
    rows = np.arange(len(profiles))
    best = _LOGITS[profiles.argmax(axis=1)]
    lowest = np.maximum(best - step, _LOGITS[0])
    highest = np.minimum(best + step, _LOGITS[-1])
    for _ in range(6):  # Newton's steps, each row on its own spline
        cells = np.searchsorted(_LOGITS, best).clip(1, len(_LOGITS) - 1) - 1
        x = best - _LOGITS[cells]
        third, second, first, constant = cubics[:, cells, rows]
        value = ((third * x + second) * x + first) * x + constant
        curvature = np.maximum(-6 * third * x - 2 * second, _PRIOR_LOGITS**-2)
        slope = (3 * third * x + 2 * second) * x + first
        best = (best + slope / curvature).clip(lowest, highest)
    return best, curvature, np.maximum(value - profiles[:, len(_LOGITS) // 2], 0)
