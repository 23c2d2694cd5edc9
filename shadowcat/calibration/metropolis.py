"""A Metropolis-Hastings step for many small, independent vectors at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats

_STEP_SIZES = (0.1, 1.7)


class LogDensity(NamedTuple):
    """At a point, with what a proposal from there needs."""

    value: Floats
    root: Floats
    """The Cholesky factor of the curvature."""
    drift: Floats
    """Newton's step, cut to a length of at most 1."""

    @classmethod
    def of(cls, value: Floats, gradient: Floats, curvature: Floats) -> LogDensity:
        root = np.linalg.cholesky(curvature).astype(float, copy=False)
        drift = _backward(root, _forward(root, gradient))
        length = np.sqrt((drift * drift).sum(axis=-1, keepdims=True))
        return cls(value, root, drift / np.maximum(length, 1))


def step(
    point: Floats,
    here: LogDensity,
    density_at: Callable[[Floats], LogDensity],
    rng: np.random.Generator,
    accept_all: bool,
) -> tuple[Floats, LogDensity, Bools]:
    """The next point, the density there, and which of its vectors moved.

    The proposal is a random multiple of Newton's step (Gamerman, 1997), plus the noise that leaves
    a normal density unchanged. A small multiple gets out of tails; one above 1 overshoots the
    mode, which offsets the correlation between sweeps. `accept_all` is for the first sweeps: far
    from the mode, the way back is so unlikely that every proposal would be refused.
    """
    size = rng.uniform(*_STEP_SIZES, (*point.shape[:-1], 1))
    if accept_all:
        size = np.minimum(size, 1.0)
    spread = np.sqrt(size * (2 - size))
    noise = rng.standard_normal(point.shape)
    proposal = point + size * here.drift + spread * _backward(here.root, noise)
    there = density_at(proposal)
    gap = point - proposal - size * there.drift
    back_noise = (gap[..., None, :] @ there.root)[..., 0, :] / spread
    volumes = np.log(there.root.diagonal(0, -2, -1) / here.root.diagonal(0, -2, -1))
    log_ratio = there.value - here.value + (volumes + (noise**2 - back_noise**2) / 2).sum(axis=-1)
    moved: Bools = accept_all | (log_ratio > -rng.standard_exponential(log_ratio.shape))
    density = LogDensity(
        np.where(moved, there.value, here.value),
        np.where(moved[..., None, None], there.root, here.root),
        np.where(moved[..., None], there.drift, here.drift),
    )
    return np.where(moved[..., None], proposal, point), density, moved


def _forward(root: Floats, values: Floats) -> Floats:
    """Solves root x = values. LAPACK's overhead on each tiny system would be most of a sweep."""
    solved = values.copy()
    for row in range(values.shape[-1]):
        for column in range(row):
            solved[..., row] -= root[..., row, column] * solved[..., column]
        solved[..., row] /= root[..., row, row]
    return solved


def _backward(root: Floats, values: Floats) -> Floats:
    """Solves root' x = values."""
    return _forward(root.mT[..., ::-1, ::-1], values[..., ::-1])[..., ::-1]
