"""What one examinee's answers say about their ability."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import InputError
from shadowcat.irt import modes
from shadowcat.irt.bank import Bank
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.posterior import Grid, Line, Posterior, around, product_grid
from shadowcat.irt.priors import Prior
from shadowcat.irt.settings import AbilitySettings, Method
from shadowcat.irt.tables import Nodes, Tables

_SCORING_NODES = 4096
_SELECTION_NODES = 128


class Belief:
    """A prior and the answers so far.

    `estimate` is by the `method` given. A `quick` belief steers selection: in several dimensions
    it climbs only from its last mode, and stops sooner.
    """

    def __init__(
        self, tables: Tables, prior: Prior, method: Method, grid: Grid | None, quick: bool = False
    ) -> None:
        self.tables, self.prior, self.method = tables, prior, method
        self.items: list[int] = []
        self.scores: list[int] = []
        self._grid, self._quick = grid, quick
        self.line = Line(tables, prior, grid) if len(prior.mean) == 1 else None
        self._last_mode = prior.mean
        self._estimate: Estimate | None = None
        self._answers: modes.Answers | None = None

    def add(self, item: int, score: int) -> None:
        self.items.append(item)
        self.scores.append(score)
        self._estimate = self._answers = None
        if self.line:
            self.line.add(item, score)

    def start_at(self, theta: Floats) -> None:
        """Stand at `theta` until the first answer."""
        self._estimate = Estimate(theta, self.prior.covariance)

    @property
    def estimate(self) -> Estimate:
        if self._estimate is None:
            self._estimate = self._estimated()
        return self._estimate

    @property
    def theta(self) -> Floats:
        """The current estimate, as a vector."""
        return self.estimate.vector

    @property
    def answers(self) -> modes.Answers:
        if self._answers is None:
            scores = np.array(self.scores, dtype=np.intp)
            self._answers = modes.Answers(self.tables.bank.take(self.items), scores)
        return self._answers

    @property
    def information(self) -> Floats:
        """The answered items' information matrix at `theta`, without the prior's precision."""
        return self.answers.bank.information_matrix(self.theta)

    def posterior(self, budget: int = _SELECTION_NODES) -> Posterior:
        """The posterior as weighted nodes: a grid on a line, else about `budget` near the mode."""
        if self.line:
            self.line.moments()
            return Posterior.of(self.line.table, self.line.log_weights)
        log_volumes: Floats | float = 0.0
        if self._grid and budget == _SCORING_NODES:
            points = product_grid(np.linspace(*self._grid), len(self.prior.mean))
        else:
            mode = self.estimate if self.method == "map" else self._mode()
            points, log_volumes = around(mode.vector, mode.covariance, budget)
        heights = self.answers.log_likelihood(points) + self.prior.log_density(points)
        return Posterior.of(Nodes(self.tables.bank, points), heights + log_volumes)

    def _estimated(self) -> Estimate:
        if self.method == "eap" and self.line:
            mean, variance = self.line.moments()
            return Estimate(np.array([mean]), np.array([[variance]]))
        if self.method == "eap":
            return Estimate(*self.posterior(_SCORING_NODES).moments())
        if self.method == "map":
            return self._mode()
        if self.method == "ml":
            return modes.maximum_likelihood(self.answers, self.prior, self._starts())
        return modes.weighted_likelihood(self.answers, self.prior)

    def _mode(self) -> Estimate:
        if self.line:
            self.line.moments()
            starts = [self.line.table.points[self.line.log_weights.argmax()]]
        else:
            starts = self._starts()
        tolerance = 1e-2 if self._quick and not self.line else 1e-6
        self._last_mode = modes.posterior_mode(self.answers, self.prior, starts, tolerance)
        return modes.with_errors(self.answers, self._last_mode, self.prior)

    def _starts(self) -> list[Floats]:
        """Where to climb from. Guessing and slipping can give several peaks, so look around."""
        bank = self.answers.bank
        if self._quick or self.line or not (bank.lower.any() or (bank.upper < 1).any()):
            return [self._last_mode]
        points, _ = around(self.prior.mean, self.prior.covariance, _SELECTION_NODES)
        return [self._last_mode, *points[np.argsort(-self.answers.log_likelihood(points))[:3]]]


class Scorer:
    """Makes beliefs and reported scores for one pool, as the [ability] section asks."""

    def __init__(self, bank: Bank, settings: AbilitySettings) -> None:
        self.tables, self.settings = Tables(bank), settings
        self.prior = settings.prior(bank.dimensions)
        default: Method = "eap" if bank.dimensions == 1 else "map"
        self.interim, self.final = settings.interim or default, settings.final or default
        if bank.dimensions > 1 and "wle" in (self.interim, self.final):
            raise InputError(
                "Warm's estimator (wle) is defined here for one dimension only",
                "set ability.interim and ability.final to map, eap or ml",
            )
        if settings.grid:
            product_grid(np.linspace(*settings.grid), bank.dimensions)

    def steering(self, own: Prior | None) -> Belief:
        """The belief that selects items, from the examinee's own prior if there is one."""
        if own and len(own.mean) != len(self.prior.mean):
            raise InputError(
                f"the examinee's prior has {len(own.mean)} dimensions, and the pool"
                f" {len(self.prior.mean)}",
                "give one mean a dimension",
            )
        return Belief(self.tables, own or self.prior, self.interim, self.settings.grid, quick=True)

    def reporting(self, own: Prior | None) -> Belief:
        """The belief behind the reported score."""
        prior = own if own and self.settings.final_prior == "examinee" else self.prior
        return Belief(self.tables, prior, self.final, self.settings.grid)

    def score(self, items: Sequence[int], scores: Sequence[int], own: Prior | None) -> Estimate:
        belief = self.reporting(own)
        for item, score in zip(items, scores, strict=True):
            belief.add(item, score)
        return belief.estimate
