"""A run of the Gibbs sampler: the warm-up, then draws until the chains have converged."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral

import numpy as np
from threadpoolctl import threadpool_limits

from shadowcat.arrays import Floats
from shadowcat.calibration.abilities import Sample, Singles
from shadowcat.calibration.chains import Chains
from shadowcat.calibration.diagnostics import Diagnostics, diagnose
from shadowcat.calibration.item_fit import ItemFit
from shadowcat.calibration.item_priors import ItemPriors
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
                "calibrate a part, then the rest with that part fixed",
            )
        most = _MOST_KEPT // (self.chains * items * parameters)
        if self.draws and self.draws > most:
            raise InputError(f"{self.draws:,} draws would fill memory", f"ask for up to {most:,}")
        return [self.draws] if self.draws else [draws for draws in _ROUNDS if draws <= most]


@dataclass(frozen=True, eq=False)
class Draws:
    items: Singles
    """Draws × chains × items × (a, d) or (a, d, c)."""
    groups: Floats
    """Draws × chains × groups × (mean, deviation)."""
    diagnostics: Diagnostics
    """Of the items' parameters."""
    fit: ItemFit


def sample_items(
    sample: Sample,
    priors: ItemPriors,
    guessing: bool,
    settings: SamplerSettings,
    seed: int,
    workers: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Draws:
    """Draw from the items' posterior. A seed gives one result however many `workers` there are."""
    warmup = settings.warmup
    rounds = settings.rounds(sample.scores.shape[1], 2 + guessing)
    report = progress or (lambda done, total: None)
    chains = Chains(sample, priors, guessing, settings.chains, np.random.default_rng(seed))
    items = np.empty((rounds[-1], *chains.items.shape), np.float32)
    groups = np.empty((rounds[-1], *chains.groups.shape))
    fit = ItemFit(sample.scores.shape[1])
    threaded = workers > 1 and sample.scores.nnz > FEWEST_ANSWERS_FOR_THREADS
    with threadpool_limits(1), ThreadPoolExecutor(workers) as threads:
        mapper = threads.map if threaded else map
        for done in range(warmup):
            if done == warmup // 2:
                chains.lay_nodes()
            chains.sweep(mapper, accept_all=done < min(warmup // 3, 50))
            report(done + 1, warmup + rounds[0])
        for start, end in pairwise([0, *rounds]):
            for done in range(start, end):
                chains.sweep(mapper)
                items[done], groups[done] = chains.reported()
                if done % 5 == 0:
                    fit.add(chains)
                report(warmup + done + 1, warmup + end)
            diagnostics = diagnose(items[:end])
            if diagnostics.converged.all():
                break
    return Draws(items[:end], groups[:end], diagnostics, fit)
