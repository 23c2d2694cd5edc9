"""A run of the Gibbs sampler: the warm-up, then draws until the chains have converged."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral

import numpy as np
from threadpoolctl import threadpool_limits

from shadowcat.arrays import Bools, Floats
from shadowcat.calibration.abilities import Singles
from shadowcat.calibration.chains import Chains
from shadowcat.calibration.diagnostics import Diagnostics, diagnose
from shadowcat.calibration.estimates import Estimates
from shadowcat.calibration.item_fit import ItemFit
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.sample import Sample
from shadowcat.errors import InputError, Problems

_ROUNDS = (300, 500, 800, 1300, 2000, 3200, 5000)
"""Where the number of draws is left open, convergence is checked when a chain has this many."""
_MOST_KEPT = 200_000_000
_MOST_CURVES = 100_000
FEWEST_ANSWERS_FOR_THREADS = 200_000
"""With fewer, handing the work to threads costs more than it saves."""


@dataclass(frozen=True)
class SamplerSettings:
    chains: int = 4
    draws: int | None = None
    """Kept from each chain. None draws until the chains converge, or up to 5,000."""
    warmup: int = 300

    def __post_init__(self) -> None:
        problems = Problems()
        for name, value, least, most in [
            ("chains", self.chains, 1, 32),
            ("draws", _ROUNDS[0] if self.draws is None else self.draws, 10, 1_000_000),
            ("warmup", self.warmup, 10, 1_000_000),
        ]:
            if not (isinstance(value, Integral) and least <= value <= most):
                problems.add(f"{name} is {value!r}", f"give a whole number, {least} to {most:,}")
        problems.raise_any()

    def rounds(self, items: int, parameters: int) -> list[int]:
        """The numbers of draws at which to check for convergence."""
        if items * self.chains > _MOST_CURVES:
            raise InputError(
                f"{items:,} items in {self.chains} chains are more than {_MOST_CURVES:,} in all",
                "add --method mode, or calibrate a part and then the rest with that part fixed",
            )
        most = _MOST_KEPT // (self.chains * items * parameters)
        if (fewest := self.draws or _ROUNDS[0]) > most:
            fix = f"ask for up to {most:,}, or add --method mode"
            raise InputError(f"{fewest:,} draws would fill memory", fix)
        return [self.draws] if self.draws else [draws for draws in _ROUNDS if draws <= most]


@dataclass(frozen=True, eq=False)
class Draws:
    items: Singles
    """Draws × chains × items × (a, d1, d2, ..., and c if any item guesses), with d = −ab."""
    groups: Floats
    """Draws × chains × groups × (mean, deviation)."""
    diagnostics: Diagnostics
    """Of the items' parameters."""
    fit: ItemFit

    def estimates(self) -> Estimates:
        """The posterior's means and covariances."""
        count, size = self.items.shape[2:]
        covariance = np.empty((count, size, size))
        for item in range(count):
            draws = np.nan_to_num(self.items[:, :, item].reshape(-1, size))
            covariance[item] = np.cov(draws.T)
        return Estimates(
            self.items.mean(axis=(0, 1), dtype=float),
            covariance,
            self.groups.mean(axis=(0, 1)),
            self.groups.std(axis=(0, 1)),
            np.asarray(self.diagnostics.converged.all(axis=1)),
            self.fit,
        )


def sample_items(
    sample: Sample,
    new: NewItems,
    settings: SamplerSettings,
    seed: int,
    workers: int = 1,
    progress: Callable[[int, int], None] | None = None,
    start: Floats | None = None,
) -> Draws:
    """Draw from the items' posterior. A seed gives one result however many `workers` there are.

    The groups `start` from these means and log deviations, or else as standard normal.
    """
    warmup = settings.warmup
    rounds = settings.rounds(*new.estimated.shape)
    report = progress or (lambda done, total: None)
    start = np.zeros((sample.group_count, 2)) if start is None else start
    chains = Chains(sample, new, start, settings.chains, np.random.default_rng(seed))
    items = np.empty((rounds[-1], settings.chains, *new.estimated.shape), np.float32)
    groups = np.empty((rounds[-1], *chains.groups.shape))
    fit = ItemFit(new.tops)
    threaded = workers > 1 and sample.scores.nnz > FEWEST_ANSWERS_FOR_THREADS
    with threadpool_limits(1), ThreadPoolExecutor(workers) as threads:
        mapper = threads.map if threaded else map
        for done in range(warmup):
            if done == warmup // 2:
                chains.lay_nodes()
            chains.sweep(mapper, accept_all=done < min(warmup // 3, 50))
            report(done + 1, warmup + rounds[0])
        for first, end in pairwise([0, *rounds]):
            for done in range(first, end):
                chains.sweep(mapper)
                items[done], groups[done] = chains.reported()
                if done % 5 == 0:
                    _add_fit(fit, chains)
                report(warmup + done + 1, warmup + end)
            diagnostics = _diagnose_estimated(items[:end], new.estimated)
            if diagnostics.converged.all():
                break
    return Draws(items[:end], groups[:end], diagnostics, fit)


def _add_fit(fit: ItemFit, chains: Chains) -> None:
    origin, unit = chains.scale()
    theta = (chains.nodes[:, None] - origin) / unit
    fit.add_drawn(chains.counts, chains.probabilities, theta, chains.rng)


def _diagnose_estimated(draws: Singles, estimated: Bools) -> Diagnostics:
    """Values that are not estimated count as converged."""
    diagnostics = Diagnostics(np.zeros(estimated.shape), np.full(estimated.shape, np.inf))
    for whole, found in zip(diagnostics, diagnose(draws[:, :, estimated]), strict=True):
        whole[estimated] = found
    return diagnostics
