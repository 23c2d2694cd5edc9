"""The normal distribution of ability in each group of examinees, over the nodes.

Groups are arrays of ... × groups × (mean, logarithm of the deviation).
"""

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.calibration.item_sets import Densities
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.sample import Sample


def scale_setting(sample: Sample, items: NewItems) -> Bools:
    """Whether the first group's mean is the origin of the scale, and its deviation the unit.

    Fixed items set both. A slope that is fixed, as a Rasch item's is, sets the unit.
    """
    unanchored = sample.fixed is None
    return np.array([unanchored, unanchored and items.estimated[:, 0].all()])


def log_weights(groups: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """The log probability of each node, and its derivatives but for a constant, on a last axis."""
    inverse = np.exp(-groups[..., 1:].clip(-10, 10))
    standard = (nodes - groups[..., :1]) * inverse
    log_density = -0.5 * standard**2
    total = np.logaddexp.reduce(log_density, axis=-1, keepdims=True)
    return log_density - total, np.stack([standard * inverse, standard**2], axis=-1)


def group_density(groups: Floats, members: Floats, nodes: Floats, precision: Floats) -> Densities:
    """Of each group's posterior, given how many of its `members` are at each node."""
    logarithms, gradients = log_weights(groups, nodes)
    size = members.sum(axis=-1)
    excess = members - size[..., None] * np.exp(logarithms)
    value = (members * logarithms).sum(axis=-1) - (precision * groups**2).sum(axis=-1) / 2
    gradient = (excess[..., None] * gradients).sum(axis=-2) - precision * groups
    variance = np.exp(2 * groups[..., 1].clip(-10, 10))
    curvature = precision + np.stack([size / variance, 2 * size], axis=-1)
    return Densities(value, gradient, curvature[..., None] * np.eye(2))
