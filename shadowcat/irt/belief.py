"""What one examinee's answers say about their ability."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.special import softmax

from shadowcat.arrays import Floats
from shadowcat.errors import InputError
from shadowcat.irt import modes, rugged
from shadowcat.irt.answers import Answers, check_digits
from shadowcat.irt.bank import Bank
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.panels import Panels
from shadowcat.irt.parameter_error import with_parameter_error
from shadowcat.irt.posterior import Grid, Line, Posterior, around, box, product_grid
from shadowcat.irt.priors import Prior
from shadowcat.irt.settings import AbilitySettings, Method
from shadowcat.irt.tables import Nodes, Tables
from shadowcat.irt.warm import weighted_likelihood

_SCORING_NODES = 4096
_SELECTION_NODES = 128


class Belief:
    """A prior and the answers so far.

    `estimate` is by the `method` given. A `quick` belief steers selection: in several dimensions
    it climbs only from its last mode, and stops sooner. With `parameter_error`, the estimate's
    error includes that of the item parameters.
    """

    def __init__(
        self,
        tables: Tables,
        prior: Prior,
        method: Method,
        grid: Grid | None,
        quick: bool = False,
        seed: int = 0,
        parameter_error: bool = False,
    ) -> None:
        self.tables, self.prior, self.method = tables, prior, method
        self._parameter_error = parameter_error
        self.items: list[int] = []
        self.scores: list[int] = []
        self._grid, self._quick, self._seed = grid, quick, seed
        self.line = Line(tables, prior, grid) if len(prior.mean) == 1 else None
        self._last_mode = prior.mean
        self._has_cliff = False
        self._panels: Panels | None = None
        self._estimate: Estimate | None = None
        self._answers: Answers | None = None

    def add(self, item: int, score: int) -> None:
        self.items.append(item)
        self.scores.append(score)
        self._estimate = self._answers = None
        steepness = self.tables.bank.steepness.item(item)
        self._has_cliff |= steepness > rugged.CLIFF
        if self.line:
            self.line.add(item, score, steepness)

    def start_at(self, theta: Floats) -> None:
        """Stand at `theta` until the first answer."""
        self._estimate = Estimate(theta, self.prior.covariance)

    @property
    def estimate(self) -> Estimate:
        if self._estimate is None:
            self._estimate = self._estimated()
            if self._parameter_error and self.items:
                answered = Answers(self.tables.bank.take(self.items), np.array(self.scores))
                nodes = self.posterior(_SCORING_NODES) if self.method == "eap" else None
                self._estimate = with_parameter_error(self._estimate, answered, nodes)
        return self._estimate

    @property
    def theta(self) -> Floats:
        """The current estimate, as a vector."""
        return self.estimate.vector

    @property
    def answers(self) -> Answers:
        if self._answers is None:
            scores = np.array(self.scores, dtype=np.intp)
            self._answers = Answers(self.tables.bank.exact.take(self.items), scores)
        return self._answers

    def posterior(self, budget: int = _SELECTION_NODES) -> Posterior:
        """The posterior as weighted nodes: a grid on a line, else about `budget` near the mode."""
        scoring = budget == _SCORING_NODES
        if self.line:
            if self.line.moments() or (not scoring and self._shown_on(self.line)):
                return Posterior.of(self.line.table, self.line.log_weights)
            points, _, log_weights = self._on_panels()
            return Posterior.of(Nodes(self.tables.bank, points), log_weights)
        if self._grid and scoring:
            return self._weighed(product_grid(np.linspace(*self._grid), len(self.prior.mean)), 0.0)
        mode = self.estimate if self.method == "map" else self._mode()
        if not (scoring and rugged.is_rugged(self.answers, self.prior, mode)):
            return self._around(mode, budget)
        starts = [mode.vector, *self._starts(self.prior, everywhere=True)]
        points, log_weights = rugged.sampled(self.answers, self.prior, starts)
        sample = Posterior.of(Nodes(self.tables.bank, points), log_weights)
        with suppress(np.linalg.LinAlgError):  # too few nodes had weight to give a covariance
            if not self._has_cliff and rugged.agree(usual := self._around(mode, budget), sample):
                return usual
        return sample

    def _around(self, mode: Estimate, budget: int) -> Posterior:
        posterior = self._weighed(*around(mode.vector, mode.covariance, budget))
        if budget == _SCORING_NODES and len(mode.vector) > 4:
            # Scattered nodes do better around the mean than the mode of a skewed density.
            return self._weighed(*around(*posterior.moments(), budget))
        return posterior

    def _weighed(self, points: Floats, log_volumes: Floats | float) -> Posterior:
        heights = self.answers.log_posterior(points, self.prior)
        check_digits(heights.max())
        return Posterior.of(Nodes(self.tables.bank, points), heights + log_volumes)

    def _on_panels(self) -> tuple[Floats, Floats, Floats]:
        self._panels = self._panels or Panels(self.answers, self.prior)
        self._panels.extend(self.answers)
        return self._panels.weighed()

    def _moments(self, line: Line) -> tuple[float, float]:
        """Of the posterior in one dimension."""
        if moments := line.moments():
            return moments
        points, _, log_weights = self._on_panels()
        weights = softmax(log_weights)
        mean = float(weights @ points[:, 0])
        return mean, float(weights @ (points[:, 0] - mean) ** 2)

    def _shown_on(self, line: Line) -> bool:
        """Whether the shared grid will do for selection, which needs no more than a likeness."""
        return bool(line.moments()) or line.shows(*self._moments(line))

    def likelihood(self) -> Posterior:
        """The likelihood as a density. It need not fall off, so on a line it is cut 4 prior
        deviations beyond the prior's mean or 4 errors beyond the posterior's, and in several
        dimensions it is weighed at the posterior's nodes.
        """
        if not (self.line and self._shown_on(self.line)):
            posterior = self.posterior()
            heights = np.log(posterior.weights + 1e-300) - self.prior.log_density(posterior.nodes)
            return Posterior.of(Nodes(self.tables.bank, posterior.nodes), heights)
        mean, variance = self._moments(self.line)
        centres = np.array([mean, self.prior.mean.item()])
        reach = 4 * np.array([variance**0.5, self.prior.deviations.item()])
        heights = self.line.log_weights - self.line.log_prior
        return self.line.evenly((centres - reach).min(), (centres + reach).max(), heights)

    def interval(self, reach: Floats) -> Posterior:
        """An even density within `reach` of `theta` in each dimension."""
        if self.line and self.line.covers(self.theta.item()):
            return self.line.evenly((self.theta - reach).item(), (self.theta + reach).item())
        points, log_weights = box(self.theta, reach, _SELECTION_NODES)
        return Posterior.of(Nodes(self.tables.bank, points), log_weights)

    @cached_property
    def noise(self) -> Floats:
        """A uniform random number for each item, which is this examinee's throughout."""
        return np.random.default_rng([self._seed, 0]).random(len(self.tables.bank))

    def _estimated(self) -> Estimate:
        if self.method == "eap" and not (self.items or self._grid):
            return Estimate(self.prior.mean.copy(), self.prior.covariance.copy())
        if self.method == "eap" and self.line:
            mean, variance = self._moments(self.line)
            return Estimate(np.array([mean]), np.array([[variance]]))
        if self.method == "eap":
            return Estimate(*self.posterior(_SCORING_NODES).moments())
        if self.method == "map":
            return self._mode()
        if self.method == "ml":
            starts = self._starts(None)
            estimate = modes.maximum_likelihood(self.answers, self.prior, starts, self._tolerance)
            self._last_mode = self._last_mode if estimate.unbounded else estimate.vector
            return estimate
        return weighted_likelihood(self.answers, self.prior)

    def _mode(self) -> Estimate:
        if not self.line:
            starts = self._starts(self.prior)
        elif self.line.moments() and not (self._grid and self._has_cliff):
            starts = modes.summits(self.line.table.points, self.line.log_weights)
        else:
            starts = modes.summits(*self._on_panels()[:2])
        mode = modes.posterior_mode(self.answers, self.prior, starts, self._tolerance)
        self._last_mode = mode.vector
        return mode

    @property
    def _tolerance(self) -> float:
        """Near a cliff the steps are short long before the peak."""
        hasty = self._quick and not (self.line or self._has_cliff)
        return 0.03 if hasty else modes.TOLERANCE

    def _starts(self, prior: Prior | None, everywhere: bool = False) -> list[Floats]:
        """Where to climb from, under `prior` or none. Asymptotes can give several peaks."""
        if (self._quick and not everywhere) or self.line or not len(self.answers.floored):
            return [self._last_mode]
        points, _ = around(self.prior.mean, self.prior.covariance, _SELECTION_NODES)
        best = points[np.argsort(-self.answers.log_likelihood(points))[:3]]
        prior = prior or modes.vague_prior(self.answers.bank, self.prior)
        return [self._last_mode, *best, *rugged.starts_among_cliffs(self.answers, prior)]


class Scorer:
    """Makes beliefs and reported scores for one pool, as the [ability] section asks."""

    def __init__(self, bank: Bank, settings: AbilitySettings) -> None:
        self.tables, self.settings = Tables(bank), settings
        self.prior = settings.prior(bank.dimensions)
        if settings.parameter_error:
            bank.require_errors("ability.parameter_error")
        default: Method = "eap" if bank.dimensions == 1 else "map"
        self.interim, self.final = settings.interim or default, settings.final or default
        if bank.dimensions > 1 and "wle" in (self.interim, self.final):
            raise InputError(
                "Warm's estimator (wle) is defined here for one dimension only",
                "set ability.interim and ability.final to map, eap or ml",
            )
        if settings.grid:
            product_grid(np.linspace(*settings.grid), bank.dimensions)

    def steering(self, own: Prior | None, seed: int = 0) -> Belief:
        """The belief that selects items, from the examinee's own prior if there is one."""
        if not (own is None or isinstance(own, Prior)):
            raise InputError(f"the prior is {own!r}", "give shadowcat.Prior(mean, variance)")
        if own and len(own.mean) != len(self.prior.mean):
            raise InputError(
                f"the examinee's prior has {len(own.mean)} dimensions, and the pool"
                f" {len(self.prior.mean)}",
                "give one mean a dimension",
            )
        return Belief(self.tables, own or self.prior, self.interim, self.settings.grid, True, seed)

    def reporting(self, own: Prior | None, steering: Belief | None = None) -> Belief:
        """The belief behind the reported score: `steering` itself, if that would be the same."""
        prior = own if own and self.settings.final_prior == "examinee" else self.prior
        same = self.interim == self.final and not self.settings.parameter_error
        if same and steering and steering.prior is prior and steering.line:
            return steering
        return Belief(
            self.tables,
            prior,
            self.final,
            self.settings.grid,
            parameter_error=self.settings.parameter_error,
        )

    def score(self, items: Sequence[int], scores: Sequence[int], own: Prior | None) -> Estimate:
        belief = self.reporting(own)
        for item, score in zip(items, scores, strict=True):
            belief.add(item, score)
        return belief.estimate
