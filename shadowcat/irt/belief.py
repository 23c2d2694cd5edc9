"""What one examinee's answers say about their ability."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from shadowcat.arrays import Floats
from shadowcat.errors import InputError
from shadowcat.irt import importance_sampling, modes
from shadowcat.irt.answers import Answers, check_digits
from shadowcat.irt.bank import Bank
from shadowcat.irt.composite_quadrature import CompositeQuadrature
from shadowcat.irt.curves import CurveCache, NodeCurves
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.parameter_error import with_parameter_error
from shadowcat.irt.posterior import Posterior, QuadratureGrid, box_nodes, nodes_around, product_grid
from shadowcat.irt.priors import Prior
from shadowcat.irt.settings import AbilitySettings, FinalMethod, GridSetting, Method
from shadowcat.irt.summed_scores import summed_eap
from shadowcat.irt.weighted_likelihood import weighted_likelihood

_SCORING_NODES = 4096
_SELECTION_NODES = 128


@dataclass(eq=False)
class Belief:
    """A prior and the answers so far, with an `estimate` by the `method` given."""

    curves: CurveCache
    prior: Prior
    method: FinalMethod
    fixed_grid: GridSetting | None
    interim: bool = False
    """For selection: in several dimensions, search only from the last mode, and stop sooner."""
    seed: int = 0
    parameter_error: bool = False
    """Whether the estimate's error includes that of the item parameters."""

    def __post_init__(self) -> None:
        self.items: list[int] = []
        self.scores: list[int] = []
        self.grid: QuadratureGrid | None = None
        if len(self.prior.mean) == 1:
            self.grid = QuadratureGrid(self.curves, self.prior, self.fixed_grid)
        self._last_mode = self.prior.mean
        self._has_very_steep_item = False
        self._composite: CompositeQuadrature | None = None
        self._estimate: Estimate | None = None
        self._answers: Answers | None = None

    def add(self, item: int, score: int) -> None:
        self.items.append(item)
        self.scores.append(score)
        self._estimate = self._answers = None
        steepness = self.curves.bank.steepness.item(item)
        self._has_very_steep_item |= steepness > modes.VERY_STEEP
        if self.grid:
            self.grid.add(item, score, steepness)

    def start_at(self, theta: Floats) -> None:
        """Take `theta` as the estimate until the first answer."""
        self._estimate = Estimate(theta, self.prior.covariance)

    @property
    def estimate(self) -> Estimate:
        if self._estimate is None:
            self._estimate = self._estimated()
            if self.parameter_error and self.items:
                answers = Answers(self.curves.bank.take(self.items), np.array(self.scores))
                posterior = self.posterior(_SCORING_NODES) if self.method == "eap" else None
                self._estimate = with_parameter_error(self._estimate, answers, posterior)
        return self._estimate

    @property
    def theta(self) -> Floats:
        """The current estimate, as a vector."""
        return self.estimate.vector

    @property
    def answers(self) -> Answers:
        if self._answers is None:
            scores = np.array(self.scores, dtype=np.intp)
            self._answers = Answers(self.curves.bank.exact.take(self.items), scores)
        return self._answers

    def posterior(self, budget: int = _SELECTION_NODES) -> Posterior:
        """Weighted nodes: a grid in one dimension, and in several about `budget` near the mode."""
        scoring = budget == _SCORING_NODES
        if self.grid:
            if self.grid.moments() or (not scoring and self._suits_selection(self.grid)):
                return Posterior.of(self.grid.curves, self.grid.log_weights)
            points, _, log_weights = self._composite_nodes()
            return self._on_nodes(points, log_weights)
        if self.fixed_grid and scoring:
            points = product_grid(np.linspace(*self.fixed_grid), len(self.prior.mean))
            return self._weighted(points, 0.0)
        mode = self.estimate if self.method == "map" else self._mode()
        if not (scoring and importance_sampling.is_far_from_normal(self.answers, self.prior, mode)):
            return self._around(mode, budget)
        starts = [mode.vector, *self._starts(self.prior, thorough=True)]
        sample = self._on_nodes(*importance_sampling.sample(self.answers, self.prior, starts))
        if not self._has_very_steep_item:
            with suppress(np.linalg.LinAlgError):  # too few nodes had weight to give a covariance
                if importance_sampling.agree(usual := self._around(mode, budget), sample):
                    return usual
        return sample

    def _on_nodes(self, points: Floats, log_weights: Floats) -> Posterior:
        return Posterior.of(NodeCurves(self.curves.bank, points), log_weights)

    def _weighted(self, points: Floats, log_volumes: Floats | float) -> Posterior:
        log_density = self.answers.log_posterior(points, self.prior)
        check_digits(log_density.max())
        return self._on_nodes(points, log_density + log_volumes)

    def _around(self, mode: Estimate, budget: int) -> Posterior:
        posterior = self._weighted(*nodes_around(mode.vector, mode.covariance, budget))
        if budget == _SCORING_NODES and len(mode.vector) > 4:
            # Quasi-random nodes do better around the mean than the mode of a skewed density.
            return self._weighted(*nodes_around(*posterior.moments(), budget))
        return posterior

    def _composite_nodes(self) -> tuple[Floats, Floats, Floats]:
        self._composite = self._composite or CompositeQuadrature(self.answers, self.prior)
        self._composite.extend(self.answers)
        return self._composite.nodes()

    def _moments(self, grid: QuadratureGrid) -> tuple[float, float]:
        """The posterior's mean and variance in one dimension."""
        if moments := grid.moments():
            return moments
        points, _, log_weights = self._composite_nodes()
        weights = softmax(log_weights)
        mean = float(weights @ points[:, 0])
        return mean, float(weights @ (points[:, 0] - mean) ** 2)

    def _suits_selection(self, grid: QuadratureGrid) -> bool:
        """Selection needs only the posterior's rough shape, so it can use a grid unfit to score."""
        return bool(grid.moments()) or grid.approximates(*self._moments(grid))

    def likelihood(self) -> Posterior:
        """The likelihood as a density, cut off since it need not fall toward the ends.

        In one dimension the cut is 4 prior deviations beyond the prior's mean or 4 errors beyond
        the posterior's. In several, only the posterior's nodes are used.
        """
        if not (self.grid and self._suits_selection(self.grid)):
            posterior = self.posterior()
            log_prior = self.prior.log_density(posterior.nodes)
            return self._on_nodes(posterior.nodes, np.log(posterior.weights + 1e-300) - log_prior)
        mean, variance = self._moments(self.grid)
        centres = np.array([mean, self.prior.mean.item()])
        reach = 4 * np.array([variance**0.5, self.prior.deviations.item()])
        log_likelihood = self.grid.log_weights - self.grid.log_prior
        return self.grid.between((centres - reach).min(), (centres + reach).max(), log_likelihood)

    def interval(self, reach: Floats) -> Posterior:
        """A uniform density within `reach` of `theta` in each dimension."""
        if self.grid and self.grid.covers(self.theta.item()):
            return self.grid.between((self.theta - reach).item(), (self.theta + reach).item())
        return self._on_nodes(*box_nodes(self.theta, reach, _SELECTION_NODES))

    @cached_property
    def noise(self) -> Floats:
        """A uniform random number for each item, which is this examinee's throughout."""
        return np.random.default_rng([self.seed, 0]).random(len(self.curves.bank))

    def _estimated(self) -> Estimate:
        if self.method == "eap" or (self.method == "summed-eap" and not self.items):
            return self._mean()
        if self.method == "summed-eap":
            bank = self.curves.bank
            return summed_eap(bank, self.items, sum(self.scores), self.prior, self.fixed_grid)
        if self.method == "map":
            return self._mode()
        if self.method == "wle":
            return weighted_likelihood(self.answers, self.prior)
        starts = self._starts(None)
        estimate = modes.maximum_likelihood(self.answers, self.prior, starts, self._tolerance)
        self._last_mode = self._last_mode if estimate.unbounded else estimate.vector
        return estimate

    def _mean(self) -> Estimate:
        if not (self.items or self.fixed_grid):
            return Estimate(self.prior.mean.copy(), self.prior.covariance.copy())
        if self.grid:
            mean, variance = self._moments(self.grid)
            return Estimate(np.array([mean]), np.array([[variance]]))
        return Estimate(*self.posterior(_SCORING_NODES).moments())

    def _mode(self) -> Estimate:
        if not self.grid:
            starts = self._starts(self.prior)
        elif self.grid.moments() and not (self.fixed_grid and self._has_very_steep_item):
            starts = modes.starts_from_scan(self.grid.curves.points, self.grid.log_weights)
        else:
            starts = modes.starts_from_scan(*self._composite_nodes()[:2])
        mode = modes.posterior_mode(self.answers, self.prior, starts, self._tolerance)
        self._last_mode = mode.vector
        return mode

    @property
    def _tolerance(self) -> float:
        """Never loose after a very steep item, which makes steps short long before the mode."""
        loose = self.interim and not (self.grid or self._has_very_steep_item)
        return 0.03 if loose else modes.TOLERANCE

    def _starts(self, prior: Prior | None, thorough: bool = False) -> list[Floats]:
        """Where to search from, under `prior` or none. Asymptotes can give several modes."""
        if (self.interim and not thorough) or self.grid or not len(self.answers.maybe_chance):
            return [self._last_mode]
        points, _ = nodes_around(self.prior.mean, self.prior.covariance, _SELECTION_NODES)
        best = points[np.argsort(-self.answers.log_likelihood(points))[:3]]
        prior = prior or modes.vague_prior(self.answers.bank, self.prior)
        return [self._last_mode, *best, *modes.starts_for_steep_items(self.answers, prior)]


class Scorer:
    """Makes beliefs and reported scores for one pool, as the [ability] section asks."""

    def __init__(self, bank: Bank, settings: AbilitySettings) -> None:
        self.curves = CurveCache(bank)
        self.settings = settings
        self.prior = settings.prior(bank.dimensions)
        if settings.parameter_error:
            bank.require_errors("ability.parameter_error")
        default: Method = "eap" if bank.dimensions == 1 else "map"
        self.interim = settings.interim or default
        self.final: FinalMethod = settings.final or default
        if self.final == "summed-eap" and (bank.dimensions > 1 or settings.parameter_error):
            raise InputError(
                "summed-eap is defined for one dimension, and without ability.parameter_error",
                "set ability.final to eap, map or ml",
            )
        if bank.dimensions > 1 and "wle" in (self.interim, self.final):
            raise InputError(
                "Warm's estimator (wle) is defined here for one dimension only",
                "set ability.interim and ability.final to map, eap or ml",
            )
        if settings.grid:  # refuses one with too many nodes before anybody is tested
            product_grid(np.linspace(*settings.grid), bank.dimensions)

    def interim_belief(self, own: Prior | None, seed: int = 0) -> Belief:
        """The belief that selects items, from the examinee's own prior if there is one."""
        if not (own is None or isinstance(own, Prior)):
            raise InputError(f"the prior is {own!r}", "give shadowcat.Prior(mean, variance)")
        if own and len(own.mean) != len(self.prior.mean):
            raise InputError(
                f"the examinee's prior has {len(own.mean)} dimensions, and the pool"
                f" {len(self.prior.mean)}",
                "give one mean a dimension",
            )
        prior = own or self.prior
        return Belief(self.curves, prior, self.interim, self.settings.grid, interim=True, seed=seed)

    def final_belief(self, own: Prior | None, interim: Belief | None = None) -> Belief:
        """The belief behind the reported score: `interim` itself, if that would be the same."""
        prior = own if own and self.settings.final_prior == "examinee" else self.prior
        error = self.settings.parameter_error
        same_method = self.interim == self.final and not error
        if same_method and interim and interim.prior is prior and interim.grid:
            return interim
        return Belief(self.curves, prior, self.final, self.settings.grid, parameter_error=error)

    def score(self, items: Sequence[int], scores: Sequence[int], own: Prior | None) -> Estimate:
        belief = self.final_belief(own)
        for item, score in zip(items, scores, strict=True):
            belief.add(item, score)
        return belief.estimate
