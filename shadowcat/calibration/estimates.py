"""What either method finds, on the standard scale."""

from typing import NamedTuple

from shadowcat.arrays import Bools, Floats
from shadowcat.calibration.item_fit import ItemFit


class Estimates(NamedTuple):
    values: Floats
    """Items × (a, d1, d2, ..., and c if any item guesses), with d = −ab."""
    covariance: Floats
    """Of each item's values."""
    groups: Floats
    """Groups × (mean, deviation)."""
    group_errors: Floats
    converged: Bools
    """For each item."""
    fit: ItemFit
    log_likelihood: float | None = None
    """At the mode, of all the answers, those to fixed items too."""
