"""Integration in one dimension where no even grid will do: short panels only where needed."""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.irt.answers import Answers, check_digits, unscorable
from shadowcat.irt.priors import Prior

_ROOTS, _ROOT_WEIGHTS = np.polynomial.legendre.leggauss(8)
_NODES, _LOG_WEIGHTS = (_ROOTS + 1) / 2, np.log(_ROOT_WEIGHTS)
_PARTS = np.arange(5) / 4
_DEPTH = 45.0
"""Natural logarithms below the peak. Even the widest tail that low adds nothing to a variance."""


def nodes_of(panels: Floats) -> Floats:
    """Panels × Gauss-Legendre nodes. A panel is a row of its two ends."""
    return panels[:, :1] + (panels[:, 1:] - panels[:, :1]) * _NODES


def _quartered(panels: Floats) -> Floats:
    edges = panels[:, :1] + (panels[:, 1:] - panels[:, :1]) * _PARTS
    return np.column_stack([edges[:, :-1].ravel(), edges[:, 1:].ravel()])


def _too_long(panels: Floats, places: Floats, widths: Floats) -> Bools:
    """Whether each is over twice as long as both the width of a corner and the way to it."""
    left, right = panels[:, :1], panels[:, 1:]
    room = np.maximum(np.maximum(left - places, places - right), widths)
    return np.asarray((right - left > 2 * room).any(axis=1))


def graded(panels: Floats, places: Floats, widths: Floats) -> Floats:
    """The panels, cut shorter and shorter toward each corner, so that none hides a turn."""
    done = [panels[:0]]
    while len(panels):
        long = _too_long(panels, places, widths)
        done.append(panels[~long])
        panels = _quartered(panels[long])
    return np.concatenate(done)


class Panels:
    """A posterior on Gauss-Legendre panels, updated by one row an answer.

    Graded toward every corner of the items and the prior, they leave the log density smooth within
    each. Those that could matter are then cut until it varies little across them.
    """

    def __init__(self, answers: Answers, prior: Prior) -> None:
        self._answers, self._prior = answers, prior
        self._panels, self._heights = np.zeros((0, 2)), np.zeros((0, len(_NODES)))
        self._reach = 0.0

    def extend(self, answers: Answers) -> None:
        """Move on to `answers`, which begin with those so far."""
        new = np.arange(len(self._answers.scores), len(answers.scores))
        self._answers = answers
        if len(new):
            bank = answers.bank.take(new)
            added = Answers(bank, answers.scores[new])
            self._heights += added.log_likelihood(nodes_of(self._panels)[..., None])
            long = _too_long(self._panels, *bank.breakpoints)
            self._replace(long, graded(self._panels[long], *bank.breakpoints))

    def _replace(self, old: Bools, new: Floats) -> None:
        if len(new):
            heights = self._answers.log_posterior(nodes_of(new)[..., None], self._prior)
            self._panels = np.concatenate([self._panels[~old], new])
            self._heights = np.concatenate([self._heights[~old], heights])

    def _widen(self) -> None:
        """A likelihood cannot exceed 1, so nothing matters where the prior alone is negligible."""
        centre = self._prior.mean.item()
        while not self._reach or (
            self._prior.log_density(centre + np.array([[-self._reach], [self._reach]])).max()
            > self._heights.max() - _DEPTH
        ):
            near, far = self._reach, 4 * self._reach or 2 * self._prior.reach
            corners = map(np.append, self._answers.bank.breakpoints, self._prior.breakpoints)
            new = graded(centre + np.array([[-far, -near], [near, far]]), *corners)
            self._replace(np.zeros(len(self._panels), dtype=bool), new)
            self._reach = far

    def weighed(self) -> tuple[Floats, Floats, Floats]:
        """The nodes that matter in rising order, the log density, and the logs of their weights."""
        self._widen()
        for _ in range(40):
            tops = self._heights.max(axis=1)
            spreads, depths = tops - self._heights.min(axis=1), tops.max() - tops
            matters = depths < _DEPTH + spreads / 4  # a peak may lie between two nodes
            coarse = matters & (spreads > 1.5 + depths / 2)
            if not coarse.any():
                break
            self._replace(coarse, _quartered(self._panels[coarse]))
        check_digits(tops.max())
        if coarse.any():
            raise unscorable("the posterior is too narrow to integrate")
        kept = np.flatnonzero(matters)
        kept = kept[self._panels[kept, 0].argsort()]
        panels, heights = self._panels[kept], self._heights[kept]
        log_weights = heights + np.log(np.diff(panels)) + _LOG_WEIGHTS
        return nodes_of(panels).reshape(-1, 1), heights.ravel(), log_weights.ravel()
