"""The check of the fixed items, which frees those that have drifted.

Anchors that have drifted pull the scale with them, so that every sound one seems to have moved a
little the other way. Each change, of difficulty or of slope, is therefore compared with the
anchors' median.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.calibration.inputs import Pretest
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.calibration.mode import ItemMode, find_item_mode
from shadowcat.calibration.new_items import NewItems, values_of
from shadowcat.calibration.sample import Sample
from shadowcat.files.item_models import MODELS, ItemModel
from shadowcat.irt.bank import Bank
from shadowcat.irt.displacement import Displacement, displacements, slope_changes

FALSE_ALARMS = 0.05
"""The most that the chance may be of finding a displacement among anchors that are all sound."""
SLOPE_FALSE_ALARMS = 0.01
LEAST_DRIFT = 0.3
"""In logits. Among very many answers smaller ones are significant too, and do no harm."""
LEAST_SLOPE_CHANGE = 1 / 3
"""As a share of the slope."""
_ROUNDS = 6
"""Each judges every anchor anew, on the scale of those that the last left fixed."""
_FREED_PRIOR = (0.3, 2.0, 0.3, 0.05)
"""The deviations, about a freed anchor's old parameters, of the slope as a share of itself, of
all the intercepts together, of each by itself, and of c."""


class AnchorCheck(NamedTuple):
    """Of each anchor, on the standard scale."""

    ids: list[str]
    answers: Ints
    displacement: Displacement
    slope_change: Displacement
    drifted: Bools
    freed: Bools


def check_anchors(pretest: Pretest, keep: bool) -> tuple[AnchorCheck, Pretest, ItemMode]:
    """The check, the pretest that is left to estimate, and its mode.

    Unless they are to be kept, the drifted anchors follow its new items. Over half stay fixed.
    """
    assert pretest.fixed and pretest.sample.fixed
    bank, scores = pretest.sample.fixed
    first = mode = find_item_mode(pretest.sample, pretest.items)
    purified = pretest
    freed = np.zeros(len(bank), bool)
    for rounds_left in reversed(range(_ROUNDS)):
        changes = _changes(bank, scores, freed, mode)
        strengths = _drift_strengths(pretest, *changes, ~freed)
        wanted = _to_free(pretest, strengths)
        if not rounds_left or (wanted == freed).all():
            break
        freed = wanted
        purified = _freeing(pretest, freed)
        mode = find_item_mode(purified.sample, purified.items, first)
    ids = [pretest.fixed.pool.ids[at] for at in pretest.anchors]
    answers = np.asarray(scores.sign().sum(axis=0))
    check = AnchorCheck(ids, answers, *changes, freed | (strengths > 0), freed & (not keep))
    return (check, pretest, first) if keep else (check, purified, mode)


def _to_free(pretest: Pretest, strengths: Floats) -> Bools:
    """Under half of the anchors, and none that a group needs as its link to the scale."""
    ranks = np.argsort(np.argsort(-strengths))
    wanted: Bools = (strengths > 0) & (ranks < (len(strengths) - 1) // 2)
    if wanted.any():
        wanted[wanted] = _freeing(pretest, wanted).sample.linked_sets()[len(pretest.ids) :] == 0
    return wanted


def _changes(
    bank: Bank, scores: sparse.csr_array, freed: Bools, mode: ItemMode
) -> tuple[Displacement, Displacement]:
    """Of the pool's difficulties and slopes, on the scale of the anchors that are not `freed`."""
    posteriors = mode.posterior.nodes, mode.expected.weights
    estimated = mode.posterior.items.bank(mode.values).take(np.arange(-freed.sum(), 0))
    shifts, slopes = np.empty((2, 3, len(bank)))
    for some, scored_with in [(~freed, None), (freed, estimated)]:
        if len(at := np.flatnonzero(some)):
            answers = bank.take(at), scores[:, at], *posteriors
            shifts[:, at] = displacements(*answers, scored_with)
            slopes[:, at] = slope_changes(*answers, shifts[0, at], scored_with)
    return Displacement(*shifts), Displacement(*slopes)


def _drift_strengths(
    pretest: Pretest, shifts: Displacement, slopes: Displacement, kept: Bools
) -> Floats:
    """How many errors each anchor has drifted by from the `kept` ones, or 0 if it passes."""
    assert pretest.fixed and pretest.sample.fixed
    bank, _ = pretest.sample.fixed
    location_errors, slope_errors = pretest.fixed.stated_errors[:, pretest.anchors]
    least = LEAST_DRIFT / bank.steepness
    moved = _outlying(shifts, location_errors / pretest.unit, least, FALSE_ALARMS, kept)
    least = np.full(len(bank), LEAST_SLOPE_CHANGE)
    turned = _outlying(slopes, slope_errors, least, SLOPE_FALSE_ALARMS, kept)
    # Freeing a Rasch item would leave its slope as it is.
    return np.maximum(moved, turned * pretest.fixed.has_slope[pretest.anchors])


def _outlying(
    found: Displacement, stated_errors: Floats, least: Floats, false_alarms: float, kept: Bools
) -> Floats:
    """How many errors each change lies from the `kept` ones' median, if that is significant and
    the gap is over the `least` that matters. Otherwise 0."""
    # The error that the likelihood ratio implies is the better one where the likelihood is skewed.
    implied = np.abs(found.shift) / np.maximum(np.abs(found.z), 1)
    variances = np.where(np.abs(found.z) > 1, implied, found.error) ** 2 + stated_errors**2
    # Anchors with many answers count alike in the median, so that no single one can decide it.
    votes = 1 / (variances + np.median(least) ** 2)
    centre = _weighted_median(found.shift[kept], votes[kept])
    of_centre = np.pi / 2 * (votes**2 * variances)[kept].sum() / votes[kept].sum() ** 2
    drift = np.abs(found.shift - centre)
    strengths = drift / np.sqrt(variances + of_centre)
    critical = -ndtri(false_alarms / 2 / len(kept))
    return np.where((strengths > critical) & (drift > least), strengths, 0)


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = values.argsort()
    below = weights[order].cumsum() - weights[order] / 2
    return float(np.interp(weights.sum() / 2, below, values[order]))


def _freeing(pretest: Pretest, freed: Bools) -> Pretest:
    """With these anchors after the new items, each under its own model."""
    assert pretest.fixed and pretest.sample.fixed
    bank, scores = pretest.sample.fixed
    kept = np.flatnonzero(~freed)
    others = np.flatnonzero(freed)
    new = sparse.hstack([pretest.sample.scores, scores[:, others]], format="csr")
    sample = Sample(new, pretest.sample.groups, (bank.take(kept), scores[:, kept]))
    pool = pretest.fixed.pool
    places = pretest.anchors[others].tolist()
    models = [MODELS[pool.reading.item_models[at]] for at in places]
    return pretest._replace(
        sample=sample,
        ids=[*pretest.ids, *(pool.ids[at] for at in places)],
        items=_joined(pretest.items, models, bank.take(others)),
        anchors=pretest.anchors[kept],
    )


def _joined(items: NewItems, models: list[ItemModel], bank: Bank) -> NewItems:
    """The freed anchors' priors keep their shapes in mind, and forget their difficulties."""
    # A 3PL row whose c is 0 was not meant to guess.
    plain = {"3PL": MODELS["2PL"], "3PNO": MODELS["2PNO"]}
    models = [m if c else plain.get(m.name, m) for m, c in zip(models, bank.lower, strict=True)]
    slope, together, apart, guessing = _FREED_PRIOR
    mean = np.nan_to_num(values_of(bank)) / bank.by_family(lambda family: family.metric)[:, None]
    steps = np.arange(mean.shape[1]).clip(0, 1)
    covariance = slope**2 * mean[:, :, None] * mean[:, None, :]
    covariance += together**2 * np.outer(steps, steps) + apart**2 * np.diag(steps)
    guesses = np.column_stack([bank.lower.clip(0.02), np.full(len(bank), guessing)])
    tops = np.append(items.tops, bank.top_scores)
    priors = replace(ItemPriors.alike(len(tops)), population=items.priors.population)
    priors = priors.with_steps(tops).replaced(np.arange(len(items)), items.priors)
    priors = priors.replaced(
        np.arange(len(items), len(tops)), ItemPriors(mean, covariance, guesses)
    )
    has_slope = [model.has_slope for model in models]
    slopes = np.append(items.slopes, np.where(has_slope, np.sign(mean[:, 0]), bank.slopes[:, 0]))
    upper = np.append(items.upper, bank.upper)
    return NewItems([*items.models, *models], tops, priors, slopes, upper)
