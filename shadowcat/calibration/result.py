"""Calibrated items: the pool that comes out, and what to watch in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shadowcat.arrays import Floats, Ints
from shadowcat.calibration.abilities import Sample
from shadowcat.calibration.sampler import Draws
from shadowcat.irt.families import LOGISTIC_METRIC

_WEAK_SLOPE, _LEAST_SLOPE = 0.15, 0.01
FEW_ANSWERS = 30
_MISFIT = 0.01


def linked_sets(sample: Sample) -> Ints:
    """A label for each item, shared by those that groups of examinees link to each other.

    The anchors, already on one scale, have the label 0; without anchors the first group does.
    """
    answers = [sample.scores]
    if sample.anchor_scores is not None:
        has_anchor = np.diff(sample.anchor_scores.indptr).clip(0, 1)
        answers.insert(0, sparse.csr_array(has_anchor[:, None]))
    edges = sample.members.T @ sparse.hstack(answers)
    _, labels = connected_components(sparse.block_array([[None, edges], [edges.T, None]]))
    first = labels[0 if sample.anchors is None else sample.group_count]
    linked: Ints = labels[-sample.scores.shape[1] :] - first
    return linked


@dataclass(frozen=True, eq=False)
class Calibration:
    name: str
    ids: Sequence[str]
    sample: Sample
    draws: Draws
    """On the standard scale, (θ − origin) / unit."""
    seed: int
    group_names: Sequence[str] = ("all",)
    unanswered: Sequence[str] = ()
    """Items that the table names but nobody answered, which are left out."""
    origin: float = 0.0
    unit: float = 1.0
    scaling: float = 1.0
    """Of the pool whose items were fixed."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """How the fixed items were read."""

    kind = "calibration"
    report = "shadowcat.calibration.report"

    @property
    def model(self) -> str:
        return f"{self.draws.items.shape[-1]}PNO"

    @property
    def converged(self) -> bool:
        return bool(self.draws.diagnostics.converged.all())

    @cached_property
    def estimates(self) -> Floats:
        """Items × (a, d, c) on the standard scale: posterior means."""
        means: Floats = self.draws.items.mean(axis=(0, 1), dtype=float)
        means[:, 0] = means[:, 0].clip(_LEAST_SLOPE)
        return means

    def _parameters(self) -> dict[str, Floats]:
        """For Φ(a(θ − b)). Draws of b = −d/a have wild tails, so its error is from a and d."""
        count, size = self.estimates.shape
        covariance = np.zeros((count, 3, 3))
        for item in range(count):
            covariance[item, :size, :size] = np.cov(
                self.draws.items[:, :, item].reshape(-1, size).T
            )
        slope, intercept = self.estimates[:, :2].T
        change = np.tile(np.diag([1 / self.unit, 0, 1]), (count, 1, 1))
        change[:, 1, 0], change[:, 1, 1] = self.unit * intercept / slope**2, -self.unit / slope
        covariance = change @ covariance @ change.mT
        errors = np.sqrt(covariance.diagonal(0, 1, 2))
        columns = {"a": slope / self.unit, "b": self.origin - self.unit * intercept / slope}
        columns["c"] = self.estimates[:, 2] if size > 2 else np.zeros(count)
        columns |= {f"se_{letter}": errors[:, at] for at, letter in enumerate("abc")}
        for row, column in combinations(range(size), 2):
            both = np.maximum(errors[:, row] * errors[:, column], 1e-300)
            columns[f"cor_{'abc'[row]}{'abc'[column]}"] = covariance[:, row, column] / both
        return columns

    @cached_property
    def items(self) -> pd.DataFrame:
        """A pool, with each item's standard errors, fit and convergence as attributes."""
        answers = self.sample.scores.sign().sum(axis=0)
        share = self.sample.scores.sum(axis=0) / answers - 1
        diagnostics, fit, columns = self.draws.diagnostics, self.draws.fit, self._parameters()
        marks = {
            "all right": share == 1,
            "all wrong": share == 0,
            "few answers": answers < FEW_ANSWERS,
            "weak or miskeyed": self.estimates[:, 0] < _WEAK_SLOPE,
            "misfit": fit.p_values < _MISFIT,
            "not converged": ~diagnostics.converged.all(axis=1),
        }
        columns |= {
            "logistic_a": columns["a"] * LOGISTIC_METRIC / self.scaling,
            "answers": answers,
            "share_right": share,
            "rmsd": fit.rmsd,
            "fit_p": fit.p_values,
            "rhat": diagnostics.rhat.max(axis=1),
            "effective_draws": diagnostics.effective.min(axis=1).astype(int),
        }
        flags = ["; ".join(m for m in marks if marks[m][at]) for at in range(len(self.ids))]
        table = pd.DataFrame({"id": self.ids, "model": self.model, **columns, "flag": flags})
        return table.round(6)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The distribution of ability in each group of examinees."""
        means, errors = (f(self.draws.groups, axis=(0, 1)) * self.unit for f in (np.mean, np.std))
        table = pd.DataFrame({"group": self.group_names})
        table["examinees"] = np.bincount(self.sample.groups)
        table[["mean", "sd"]], table[["se_mean", "se_sd"]] = np.add(means, [self.origin, 0]), errors
        return table.round(6)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"items": self.items, "groups": self.groups}

    @property
    def summary(self) -> dict[str, Any]:
        anchors = self.sample.anchors
        return {
            "responses": self.name,
            "model": self.model,
            "items": len(self.ids),
            "fixed_items": 0 if anchors is None else len(anchors),
            "examinees": len(self.sample.groups),
            "answers": self.sample.scores.nnz,
            "chains": self.draws.items.shape[1],
            "draws": len(self.draws.items),
            "converged": self.converged,
            "highest_rhat": float(self.draws.diagnostics.rhat.max()),
            "fewest_effective_draws": float(self.draws.diagnostics.effective.min()),
            "flagged_items": int((self.items["flag"] != "").sum()),
            "unanswered_items": list(self.unanswered),
            "unlinked_sets": self._unlinked_sets(),
            "seed": self.seed,
        }

    def _unlinked_sets(self) -> int:
        """How many sets of items have no examinee in common; 1 if all are linked."""
        if self.sample.anchors is not None:
            return 1
        alone = Sample(self.sample.scores, np.arange(len(self.sample.groups)))
        return len(np.unique(linked_sets(alone)))
