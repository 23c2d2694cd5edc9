"""An estimate of ability."""

from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats


class Estimate(NamedTuple):
    """An ability vector with its error covariance."""

    vector: Floats
    covariance: Floats
    unbounded: bool = False
    """The likelihood has no finite maximum, and `vector` is a stand-in on the side it rises to."""

    @property
    def errors(self) -> Floats:
        """The standard error of each dimension."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def theta(self) -> float | Floats:
        """The ability: a number in one dimension, an array in several."""
        return self.vector.item() if len(self.vector) == 1 else self.vector

    @property
    def se(self) -> float | Floats:
        """The standard error, shaped like `theta`."""
        return self.errors.item() if len(self.vector) == 1 else self.errors

    def composite(self, weights: Floats) -> tuple[float, float]:
        """A weighted sum of the abilities, and its standard error."""
        return float(weights @ self.vector), float(np.sqrt(weights @ self.covariance @ weights))
