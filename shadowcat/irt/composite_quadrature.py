"""Integration in one dimension where no even grid will do: Gauss-Legendre nodes on intervals that
are short only where they must be. An interval is a row of its two ends."""

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.irt.answers import Answers, check_digits, unscorable
from shadowcat.irt.priors import Prior

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_NODES, _LOG_WEIGHTS = (_ROOTS + 1) / 2, np.log(_WEIGHTS)
_QUARTERS = np.arange(5) / 4
_NEGLIGIBLE = 45.0
"""In log density below the mode. Even the widest tail that low adds nothing to a variance."""


def nodes_of(intervals: Floats, fractions: Floats = _NODES) -> Floats:
    """Intervals × the points at these fractions of each."""
    return intervals[:, :1] + (intervals[:, 1:] - intervals[:, :1]) * fractions


def _quartered(intervals: Floats) -> Floats:
    edges = nodes_of(intervals, _QUARTERS)
    return np.column_stack([edges[:, :-1].ravel(), edges[:, 1:].ravel()])


def _too_long(intervals: Floats, places: Floats, widths: Floats) -> Bools:
    """Whether each is over twice as long as both a breakpoint's width and its distance."""
    left, right = intervals[:, :1], intervals[:, 1:]
    room = np.maximum(np.maximum(left - places, places - right), widths)
    return np.asarray((right - left > 2 * room).any(axis=1))


def graded_mesh(intervals: Floats, places: Floats, widths: Floats) -> Floats:
    """The intervals, cut shorter and shorter toward each breakpoint, so that none hides one."""
    done = [intervals[:0]]
    while len(intervals):
        long = _too_long(intervals, places, widths)
        done.append(intervals[~long])
        intervals = _quartered(intervals[long])
    return np.concatenate(done)


class CompositeQuadrature:
    """A posterior on a mesh that is kept from one answer to the next.

    The mesh is graded toward every breakpoint of the items and the prior, so the log density is
    smooth within each interval. Those that could matter are cut until it varies little across them.
    """

    def __init__(self, answers: Answers, prior: Prior) -> None:
        self._answers = answers
        self._prior = prior
        self._intervals = np.zeros((0, 2))
        self._log_density = np.zeros((0, len(_NODES)))
        self._reach = 0.0

    def extend(self, answers: Answers) -> None:
        """Move on to `answers`, which begin with those so far."""
        new = np.arange(len(self._answers.scores), len(answers.scores))
        self._answers = answers
        if len(new):
            added = Answers(answers.bank.take(new), answers.scores[new])
            self._log_density += added.log_likelihood(nodes_of(self._intervals)[..., None])
            long = _too_long(self._intervals, *added.bank.breakpoints)
            self._replace(long, graded_mesh(self._intervals[long], *added.bank.breakpoints))

    def _replace(self, old: Bools, new: Floats) -> None:
        if len(new):
            log_density = self._answers.log_posterior(nodes_of(new)[..., None], self._prior)
            self._intervals = np.concatenate([self._intervals[~old], new])
            self._log_density = np.concatenate([self._log_density[~old], log_density])

    def _widen(self) -> None:
        """A likelihood cannot exceed 1, so nothing matters where the prior alone is negligible."""
        centre = self._prior.mean.item()
        while not self._reach or (
            self._prior.log_density(centre + np.array([[-self._reach], [self._reach]])).max()
            > self._log_density.max() - _NEGLIGIBLE
        ):
            near, far = self._reach, 4 * self._reach or 2 * self._prior.reach
            breakpoints = map(np.append, self._answers.bank.breakpoints, self._prior.breakpoints)
            new = graded_mesh(centre + np.array([[-far, -near], [near, far]]), *breakpoints)
            self._replace(np.zeros(len(self._intervals), dtype=bool), new)
            self._reach = far

    def nodes(self) -> tuple[Floats, Floats, Floats]:
        """The nodes that matter in rising order, the log density, and the logs of their weights."""
        self._widen()
        for _ in range(40):
            tops = self._log_density.max(axis=1)
            spreads = tops - self._log_density.min(axis=1)
            depths = tops.max() - tops
            matters = depths < _NEGLIGIBLE + spreads / 4  # a mode may lie between two nodes
            coarse = matters & (spreads > 1.5 + depths / 2)
            if not coarse.any():
                break
            self._replace(coarse, _quartered(self._intervals[coarse]))
        check_digits(tops.max())
        if coarse.any():
            raise unscorable("the posterior is too narrow to integrate")
        kept = np.flatnonzero(matters)
        kept = kept[self._intervals[kept, 0].argsort()]
        intervals = self._intervals[kept]
        log_weights = self._log_density[kept] + np.log(np.diff(intervals)) + _LOG_WEIGHTS
        points = nodes_of(intervals).reshape(-1, 1)
        return points, self._log_density[kept].ravel(), log_weights.ravel()
