"""The normal distribution of ability in each group of examinees, over the nodes.

Groups are arrays of ... × groups × (mean, logarithm of the deviation).
"""

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.calibration.item_sets import Densities
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.sample import Sample

_FARTHEST = 10.0
_IDENTITY = np.eye(2)


def scale_setting(sample: Sample, items: NewItems) -> Bools:
    """Whether the first group's mean is the origin of the scale, and its deviation the unit.

    Fixed items set both. A slope that is fixed, as a Rasch item's is, sets the unit.
    """
    unanchored = sample.fixed is None
    return np.array([unanchored, unanchored and items.estimated[:, 0].all()])


def log_weights(groups: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """The log probability of each node, and its derivatives but for a constant, on a first axis."""
    inverse = _inverse_deviations(groups)[..., None]
    standard = (nodes - groups[..., :1]) * inverse
    squares = standard**2
    log_density = (squares.min(axis=-1, keepdims=True) - squares) / 2
    total = np.log(np.exp(log_density).sum(axis=-1, keepdims=True))
    return log_density - total, np.array([standard * inverse, squares])


def _inverse_deviations(groups: Floats) -> Floats:
    return np.exp(np.minimum(-groups[..., 1], _FARTHEST))


def group_density(groups: Floats, members: Floats, nodes: Floats, precision: Floats) -> Densities:
    """Of each group's posterior, given how many of its `members` are at each node."""
    logarithms, gradients = log_weights(groups, nodes)
    size = members.sum(axis=-1)
    excess = members - size[..., None] * np.exp(logarithms)
    pull = precision * groups
    value = np.vecdot(members, logarithms) - np.vecdot(pull, groups) / 2
    gradient = np.einsum("...q,k...q->...k", excess, gradients) - pull
    curvature = precision * np.ones(groups.shape)
    curvature[..., 0] += size * _inverse_deviations(groups) ** 2
    curvature[..., 1] += 2 * size
    return Densities(value, gradient, curvature[..., None] * _IDENTITY)
