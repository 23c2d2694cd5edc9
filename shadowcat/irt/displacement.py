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
from shadowcat.irt.families import TINY
from shadowcat.irt.node_counts import indicators

_LOGITS = np.linspace(-8, 8, 49)
"""The shifts that are tried, times the item's steepness. A spline fills in between them."""
_PRIOR_LOGITS = 4.0
"""The deviation of a normal prior that keeps the shift finite where all answers are alike."""
_LEAST_STEEPNESS = 1e-6
_SLOPE_SHARE = 0.25
"""What stands for a logit in a change of slope. So slopes from −1 to 3 times the old are tried."""


class Displacement(NamedTuple):
    """Of each item. One without answers has no shift, and the prior's error."""

    shift: Floats
    """In units of ability, to be added to the difficulty: negative if the item is now easier.
    From `slope_changes`, a share of the slope."""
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
    logit = 1 / np.maximum(bank.steepness, _LEAST_STEEPNESS)
    moves = np.broadcast_to(-logit, (len(nodes), len(bank)))
    starts = np.broadcast_to(nodes[:, None], moves.shape)
    used = (scored_with or bank).probabilities(nodes[:, None])
    shift, error, z = _best_moves(bank, scores, weights, used, starts, moves)
    return Displacement(shift * logit, error * logit, z)


def slope_changes(
    bank: Bank,
    scores: sparse.csr_array,
    nodes: Floats,
    weights: Floats,
    shifts: Floats,
    scored_with: Bank | None = None,
) -> Displacement:
    """By what share of itself each slope must grow to fit best, after the `shifts` in difficulty.

    The curves turn about the ability at which the answers tell most, since there a change of slope
    has least to do with one of difficulty.
    """
    shifted = nodes[:, None] - shifts
    information = [bank.take([at]).information(shifted[:, [at]]) for at in range(len(bank))]
    told = (scores.sign().T @ weights).T * np.hstack(information)
    pivots = np.average(shifted, axis=0, weights=told + TINY)
    used = (scored_with or bank).probabilities(nodes[:, None])
    moves = (shifted - pivots) * _SLOPE_SHARE
    change, error, z = _best_moves(bank, scores, weights, used, shifted, moves)
    return Displacement(change * _SLOPE_SHARE, error * _SLOPE_SHARE, z)


def _best_moves(
    bank: Bank,
    scores: sparse.csr_array,
    weights: Floats,
    used: Floats,
    starts: Floats,
    moves: Floats,
) -> Displacement:
    """The x at which each item fits best, if its curves are read at `starts` + x `moves`.

    Both are nodes × items. `used` are the probabilities that went into the `weights`.
    """
    answers = indicators(scores, len(used)).tocsc()
    profiles = np.tile(-0.5 * (_LOGITS / _PRIOR_LOGITS) ** 2, (len(bank), 1))
    for item in np.unique(scores.indices).tolist():
        abilities = starts[:, [item]] + moves[:, [item]] * _LOGITS
        moved = bank.take([item]).probabilities(abilities[..., None])[..., 0]
        for score in range(bank.top_scores[item] + 1):
            column = score * len(bank) + item
            people = answers.indices[answers.indptr[column] : answers.indptr[column + 1]]
            without_item = weights[people] / used[score, :, item]
            profiles[item] += np.log(without_item @ moved[score]).sum(axis=0)
    best, curvature, gain = _peaks(profiles)
    return Displacement(best, 1 / np.sqrt(curvature), np.sign(best) * np.sqrt(2 * gain))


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
