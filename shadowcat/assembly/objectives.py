"""What makes one form better than another.

A form's `totals` are the sums of its items' features. Its loss is the largest of some convex
pieces of those totals, and a set of forms is as good as its worst. Programmes see the loss through
its cuts: linear functions of the totals that never lie above it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from shadowcat.arrays import Floats

_MOST_TANGENTS = 150
_STEEPEST = 1e4
"""How many times as steep as at an average form a tangent may be, before it upsets the solver."""


@dataclass(eq=False)
class Objective(ABC):
    label: str
    """The quantity in plain words."""
    features: Floats
    """Items × features."""
    maximised: bool = field(default=False, kw_only=True)
    """Whether the quantity that users see is minus the loss."""
    scale: float = field(default=0.0, kw_only=True)
    """What a gap is a fraction of, where the loss itself may come to 0."""
    target: Floats | None = field(default=None, kw_only=True)
    """The totals of a perfect form, if there are such."""
    stated_target: Floats | None = field(default=None, kw_only=True)
    """The same as the user sees them, without their weights."""
    is_linear = False
    """Whether the cuts describe the loss exactly."""

    @abstractmethod
    def pieces(self, totals: Floats) -> Floats:
        """The pieces of the loss, in place of the features on the last axis."""

    @abstractmethod
    def cuts(self) -> tuple[Floats, Floats]:
        """Their slopes (cuts × features) and their offsets."""

    def add_cuts(self, totals: Floats) -> bool:
        """Make the cuts touch the loss at these forms' totals. Returns whether they changed."""
        return False

    def relevance(self, middle: Floats, apart: Floats) -> Floats:
        """From 0 to 1, how exactly each total must be met to even out two forms, which lie `apart`
        on either side of a `middle`. One that is far from limiting the loss may stray.
        """
        if not self.is_linear or self.target is not None:
            return np.ones(len(middle))
        slopes, offsets = self.cuts()
        pieces = slopes @ middle + offsets
        slack = pieces.max() - pieces
        gain = max(float((np.abs(slopes @ apart) - slack).max()), 1e-12)
        return np.asarray(((slopes != 0) * (gain / (gain + slack))[:, None]).max(axis=0))

    def value(self, loss: float) -> float:
        """The quantity that users see."""
        return (-loss if self.maximised else loss) + 0.0  # never −0.0


@dataclass(eq=False)
class PiecewiseLinear(Objective):
    """The largest of some linear pieces."""

    slopes: Floats
    offsets: Floats
    is_linear = True

    def pieces(self, totals: Floats) -> Floats:
        return totals @ self.slopes.T + self.offsets

    def cuts(self) -> tuple[Floats, Floats]:
        return self.slopes, self.offsets


def worst_total(label: str, features: Floats, maximised: bool = True) -> PiecewiseLinear:
    """Raise the least of the totals, or else lower the greatest."""
    count = features.shape[1]
    slopes = np.eye(count) * (-1 if maximised else 1)
    return PiecewiseLinear(label, features, slopes, np.zeros(count), maximised=maximised)


def least_miss(label: str, features: Floats, stated: Floats, weights: Floats) -> PiecewiseLinear:
    """Lower the largest weighted distance of a total from its `stated` target."""
    target = stated * weights
    slopes = np.vstack([np.eye(len(target)), -np.eye(len(target))])
    objective = PiecewiseLinear(label, features * weights, slopes, -slopes @ target, target=target)
    return replace(objective, scale=float(np.abs(target).mean()), stated_target=stated)


@dataclass(eq=False)
class Shortfall(Objective):
    """How far another objective falls short of its `best` loss, in some `unit`."""

    own: Objective
    best: float
    unit: float

    @classmethod
    def of(cls, own: Objective, best: float) -> "Shortfall":
        """As a share, in the way of a gap, so that unlike objectives can be compared."""
        unit = max(abs(best), own.scale) or 1.0
        label = "shortfall from the part's own bound"
        shortfall = cls(label, own.features, own, best, unit, scale=1.0, target=own.target)
        shortfall.is_linear = own.is_linear
        return shortfall

    def own_value(self, loss: float) -> float:
        return self.own.value(self.best + loss * self.unit)

    def pieces(self, totals: Floats) -> Floats:
        return (self.own.pieces(totals) - self.best) / self.unit

    def cuts(self) -> tuple[Floats, Floats]:
        slopes, offsets = self.own.cuts()
        return slopes / self.unit, (offsets - self.best) / self.unit

    def add_cuts(self, totals: Floats) -> bool:
        return self.own.add_cuts(totals)


@dataclass(eq=False)
class Variance(Objective):
    """The trace, or the log determinant, of the covariance of some contrasts of the abilities.

    The features are the information matrices at each ability, flattened. The loss is convex in
    them, so its tangents bound it from below, and enough of them give its true optimum.
    """

    precision: Floats
    """The prior's, which keeps the loss finite for a form that misses a dimension."""
    contrasts: Floats
    """Dimensions × contrasts."""
    weights: Floats
    """One for each ability, adding up to 1."""
    determinant: bool
    _tangents: dict[bytes, Floats] = field(default_factory=dict, init=False)

    def _solved(self, totals: Floats) -> Floats:
        """At each ability, the covariance of the abilities with the contrasts."""
        shape = (*totals.shape[:-1], len(self.weights), *self.precision.shape)
        return np.asarray(np.linalg.inv(totals.reshape(shape) + self.precision) @ self.contrasts)

    def pieces(self, totals: Floats) -> Floats:
        covariance = self.contrasts.T @ self._solved(totals)
        if self.determinant:
            each = np.linalg.slogdet(covariance)[1]
        else:
            each = np.trace(covariance, axis1=-2, axis2=-1)
        return np.asarray(each @ self.weights)[..., None]

    def cuts(self) -> tuple[Floats, Floats]:
        tangents = np.array(list(self._tangents.values()))
        return tangents[:, :-1], tangents[:, -1]

    def add_cuts(self, totals: Floats) -> bool:
        changed = False
        for point in totals:
            key = point.round(9).tobytes()
            changed |= key not in self._tangents
            self._tangents.pop(key, None)  # so that those used least lately are the first to go
            self._tangents[key] = self._tangent(point)
        for key in list(self._tangents)[:-_MOST_TANGENTS]:
            del self._tangents[key]
        return changed

    def _tangent(self, point: Floats) -> Floats:
        """The tangent at a form, or near it if it misses a dimension and the loss is too steep."""
        average = self.features.mean(axis=0)
        average *= point.sum() / (average.sum() or 1.0)
        steepest = _STEEPEST * np.abs(self._slope(average)).max()
        for share in (0.0, 1e-4, 1e-3, 1e-2, 0.1, 1.0):
            near = point + share * (average - point)
            if np.abs(slope := self._slope(near)).max() <= steepest:
                break
        return np.append(slope, self.pieces(near)[0] - slope @ near)

    def _slope(self, point: Floats) -> Floats:
        solved = self._solved(point)
        left = solved @ np.linalg.inv(self.contrasts.T @ solved) if self.determinant else solved
        return np.ravel(-(left @ solved.swapaxes(-1, -2) * self.weights[:, None, None]))
