"""Newton's method for the mode of a log density."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from shadowcat.arrays import Floats

Expansion = tuple[float, Floats, Floats]
"""A log density at a point, its gradient, and its curvature, which is minus its Hessian."""

_USUAL_ITERATIONS = 8
_identity = cache(np.eye)


class Mode(NamedTuple):
    """A local maximum, with the log density and the curvature at the last point before it."""

    theta: Floats
    log_density: float
    curvature: Floats
    converged: bool = True


def inverse(matrix: Floats) -> Floats:
    """The inverse of a small positive definite matrix, without numpy.linalg's overhead.

    Guessing can make a surface curve upward, and rounding can leave it flat. Such directions count
    by the size of their curvature, or as barely curved.
    """
    _, result, failed = dposv(matrix, _identity(len(matrix)))
    if failed:
        values, vectors = np.linalg.eigh(matrix)
        sizes = np.abs(values)
        result = (vectors / np.maximum(sizes, 1e-15 * sizes.max() + 1e-30)) @ vectors.T
    return np.asarray(result, dtype=float)


def _newton_step(curvature: Floats, gradient: Floats) -> Floats:
    _, step, failed = dposv(curvature, gradient)
    return inverse(curvature) @ gradient if failed else step


def find_mode(
    expand: Callable[[Floats], Expansion],
    theta: Floats,
    tolerance: float,
    longest: float = math.inf,
    solve: Callable[[Floats, Floats], Floats] = _newton_step,
) -> Mode:
    """The local maximum uphill of `theta`, reached when a step is shorter than `tolerance`.

    Steps are cut to `longest` at first, and halved until they rise. `solve` makes a step from a
    curvature and a gradient, so the curvature may have any form that it understands.
    """
    value, gradient, curvature = expand(theta)
    for iteration in range(2000):
        step = full_step = solve(curvature, gradient)
        length = math.hypot(*step.tolist())
        if length < tolerance:
            return Mode(theta + step, value, curvature)
        rounding = 1e-15 * (abs(value) + 1)
        if iteration > _USUAL_ITERATIONS and step @ gradient < 1e-18:  # only rounding is left
            break
        if length > longest:
            step = step * (longest / length)
            longest *= 2 if iteration > _USUAL_ITERATIONS else 1  # the mode is far off
        for _ in range(60):
            there = expand(ahead := theta + step)
            # Where rounding hides the rise, the gradient shows whether the step is still uphill.
            if there[0] > value or (there[0] >= value - rounding and there[1] @ step >= 0):
                break
            step = step / 2
        if there[0] < value - rounding or (there[0] == value and (ahead == theta).all()):
            break
        theta = ahead
        value, gradient, curvature = there
    return Mode(theta, value, curvature, bool(full_step @ gradient < max(1e-6, 10 * rounding)))
