"""Calibrated items: the pool that comes out, with flags on the doubtful ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.arrays import Floats
from shadowcat.calibration.inputs import Pretest
from shadowcat.calibration.sampler import Draws
from shadowcat.irt.families import LOGISTIC_METRIC
from shadowcat.report.saving import Result

_WEAK_SLOPE = 0.15
_LEAST_SLOPE = 0.01
FEW_ANSWERS = 30
_MISFIT = 0.01


@dataclass(frozen=True, eq=False)
class Calibration(Result):
    name: str
    pretest: Pretest
    draws: Draws
    """On the standard scale, (θ − origin) / unit."""
    seed: int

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
        origin, unit = self.pretest.origin, self.pretest.unit
        count, size = self.estimates.shape
        covariance = np.zeros((count, 3, 3))
        for item in range(count):
            draws = self.draws.items[:, :, item].reshape(-1, size)
            covariance[item, :size, :size] = np.cov(draws.T)
        slope, intercept = self.estimates[:, :2].T
        jacobian = np.tile(np.diag([1 / unit, 0, 1]), (count, 1, 1))
        jacobian[:, 1, :2] = np.column_stack([unit * intercept / slope**2, -unit / slope])
        covariance = jacobian @ covariance @ jacobian.mT
        errors = np.sqrt(covariance.diagonal(0, 1, 2))
        columns = {"a": slope / unit, "b": origin - unit * intercept / slope}
        columns["c"] = self.estimates[:, 2] if size > 2 else np.zeros(count)
        columns |= {f"se_{letter}": errors[:, at] for at, letter in enumerate("abc")}
        for row, column in combinations(range(size), 2):
            both = np.maximum(errors[:, row] * errors[:, column], 1e-300)
            columns[f"cor_{'abc'[row]}{'abc'[column]}"] = covariance[:, row, column] / both
        return columns

    @cached_property
    def items(self) -> pd.DataFrame:
        """A pool, with each item's standard errors, fit and convergence as attributes."""
        fixed = self.pretest.fixed
        diagnostics = self.draws.diagnostics
        answers = self.pretest.sample.answer_counts
        share = self.pretest.sample.right_counts / answers
        columns: dict[str, Any] = self._parameters()
        marks = {
            "all right": share == 1,
            "all wrong": share == 0,
            "few answers": answers < FEW_ANSWERS,
            "weak or miskeyed": self.estimates[:, 0] < _WEAK_SLOPE,
            "misfit": self.draws.fit.p_values < _MISFIT,
            "not converged": ~diagnostics.converged.all(axis=1),
        }
        columns |= {
            "logistic_a": columns["a"] * LOGISTIC_METRIC / (fixed.usual_scaling if fixed else 1),
            "answers": answers,
            "share_right": share,
            "rmsd": self.draws.fit.rmsd,
            "fit_p": self.draws.fit.p_values,
            "rhat": diagnostics.rhat.max(axis=1),
            "effective_draws": diagnostics.effective.min(axis=1).astype(int),
        }
        flags = ["; ".join(m for m in marks if marks[m][at]) for at in range(len(answers))]
        named = pd.DataFrame({"id": self.pretest.ids, "model": self.model})
        return named.assign(**columns, flag=flags).round(6)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The distribution of ability in each group of examinees."""
        pretest = self.pretest
        table = pd.DataFrame({"group": pretest.group_names})
        table["examinees"] = np.bincount(pretest.sample.groups)
        table[["mean", "sd"]] = self.draws.groups.mean(axis=(0, 1)) * pretest.unit
        table["mean"] += pretest.origin
        table[["se_mean", "se_sd"]] = self.draws.groups.std(axis=(0, 1)) * pretest.unit
        return table.round(6)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"items": self.items, "groups": self.groups}

    @property
    def files(self) -> dict[str, str]:
        """Makes the folder a model, unless the items are meant to join a fixed pool."""
        model = f'length = {min(len(self.items), 20)}\n\n[pool]\nitems = "items.csv"\n'
        return {} if self.pretest.fixed else {"model.toml": model}

    @property
    def summary(self) -> dict[str, Any]:
        sample = self.pretest.sample
        return {
            "responses": self.name,
            "model": self.model,
            "items": len(self.items),
            "fixed_items": len(sample.fixed[0]) if sample.fixed else 0,
            "examinees": len(sample.groups),
            "answers": sample.scores.nnz,
            "chains": self.draws.items.shape[1],
            "draws": len(self.draws.items),
            "converged": self.converged,
            "highest_rhat": float(self.draws.diagnostics.rhat.max()),
            "fewest_effective_draws": float(self.draws.diagnostics.effective.min()),
            "flagged_items": int((self.items["flag"] != "").sum()),
            "unanswered_items": list(self.pretest.unanswered),
            "unlinked_sets": self._unlinked_sets(),
            "seed": self.seed,
        }

    def _unlinked_sets(self) -> int:
        """How many sets of items have no examinee in common; 1 if all are linked."""
        sample = self.pretest.sample
        if sample.fixed:
            return 1
        return len(np.unique(replace(sample, groups=np.arange(len(sample.groups))).linked_sets()))
