"""Calibrated items: the pool that comes out, with flags on the doubtful ones."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from shadowcat.arrays import Bools
from shadowcat.calibration.anchors import AnchorCheck
from shadowcat.calibration.estimates import Estimates
from shadowcat.calibration.inputs import Pretest
from shadowcat.calibration.parameter_table import parameter_columns, sloped, table_scale
from shadowcat.calibration.sampler import Draws
from shadowcat.files.item_models import MODELS
from shadowcat.files.names import parse_header
from shadowcat.files.pool_settings import RECALIBRATED
from shadowcat.irt.attributes import column_key
from shadowcat.irt.bank import Bank
from shadowcat.irt.families import LOGISTIC_METRIC
from shadowcat.report.saving import Result

_WEAK_SLOPE = 0.15
"""Of a normal ogive."""
FEW_ANSWERS = 30
RARE = 5
_MISFIT = 0.01


@dataclass(frozen=True, eq=False)
class Calibration(Result):
    name: str
    pretest: Pretest
    attributes: Mapping[str, Mapping[str, str]]
    """Of the new items: by header, then by id."""
    check: AnchorCheck | None
    estimates: Estimates
    draws: Draws | None
    """None for the mode. Like the `estimates`, on the standard scale (θ − origin) / unit."""
    seed: int
    obstacles: Sequence[str] = ()
    """What stands in the way of adding the items to the fixed pool."""

    kind = "calibration"
    report = "shadowcat.calibration.report"

    @property
    def model(self) -> str:
        names = {model.name for model in self.pretest.items.models}
        return ", ".join(name for name in MODELS if name in names)

    @property
    def converged(self) -> bool:
        return bool(self.estimates.converged.all())

    @cached_property
    def bank(self) -> Bank:
        """The items on the standard scale."""
        return self.pretest.items.bank(sloped(self.estimates.values))

    @property
    def freed(self) -> list[str]:
        """The anchors that had drifted and were estimated anew: the last of the `items`."""
        return self._anchors_with(self.check.freed) if self.check else []

    def _anchors_with(self, mark: Bools) -> list[str]:
        assert self.check
        return [self.check.ids[at] for at in np.flatnonzero(mark)]

    @cached_property
    def items(self) -> pd.DataFrame:
        """A pool, with each item's standard errors, fit and convergence as attributes."""
        pretest = self.pretest
        counts = pretest.sample.score_counts(pretest.items.categories)
        answers = counts.sum(axis=0)
        columns = {"id": pretest.ids, "model": [model.name for model in pretest.items.models]}
        columns |= parameter_columns(pretest, self.estimates)
        figures: dict[str, Any] = {
            "answers": answers,
            "share_right": np.arange(len(counts)) @ counts / answers / pretest.items.tops,
            "rmsd": self.estimates.fit.rmsd,
            "fit_p": self.estimates.fit.p_values,
        }
        if self.draws:
            figures["rhat"] = self.draws.diagnostics.rhat.max(axis=1)
            figures["effective_draws"] = self.draws.diagnostics.effective.min(axis=1).astype(int)
        marks = self.marks
        figures["flag"] = [
            "; ".join(m for m in marks if marks[m][at]) for at in range(len(answers))
        ]
        if replacing := [*self.freed, *self.pretest.left_out]:
            figures[RECALIBRATED.lower()] = np.isin(pretest.ids, replacing)
        # A slope for each point of a scale is a small number, and needs more decimals.
        decimals = 6 + max(math.ceil(math.log10(table_scale(pretest)[1])), 0)
        table = pd.DataFrame(columns | figures).round(decimals)
        taken = {*map(column_key, table.columns), RECALIBRATED}
        for header, cells in self.attributes.items():
            if column_key(header) not in taken:
                table[header] = [cells.get(name, "") for name in pretest.ids]
        return table

    @cached_property
    def marks(self) -> dict[str, Bools]:
        """The items that have each flag."""
        items = self.pretest.items
        counts = self.pretest.sample.score_counts(items.categories)
        answers = counts.sum(axis=0)
        rarest = np.where(np.arange(len(counts))[:, None] <= items.tops, counts, RARE).min(axis=0)
        slopes = self.bank.steepness / LOGISTIC_METRIC * np.sign(self.bank.slopes[:, 0])
        marks = {
            "drifted anchor": np.isin(self.pretest.ids, self.freed),
            "all right": counts[items.tops, np.arange(len(items))] == answers,
            "all wrong": counts[0] == answers,
            "few answers": answers < FEW_ANSWERS,
            "rare score": (items.tops > 1) & (rarest < RARE),
            "weak or miskeyed": slopes < _WEAK_SLOPE,
            "misfit": self.estimates.fit.p_values < _MISFIT,
            "not converged": ~self.estimates.converged,
        }
        errors = pd.DataFrame(parameter_columns(self.pretest, self.estimates)).filter(regex="^se_b")
        is_vague = errors.min(axis=1).to_numpy() > table_scale(self.pretest)[1]
        causes = [
            marks[flag] for flag in ("all right", "all wrong", "few answers", "weak or miskeyed")
        ]
        return marks | {"imprecise": is_vague & ~np.any(causes, axis=0)}

    @cached_property
    def anchors(self) -> pd.DataFrame:
        """How far each fixed item's difficulty, in the tables' units, and its slope have moved."""
        columns = ["id", "answers", "displacement", "se_displacement"]
        columns += ["slope_ratio", "se_slope_ratio", "status"]
        if (check := self.check) is None:
            return pd.DataFrame(columns=columns)
        _, unit = table_scale(self.pretest)
        status = np.select([check.freed, check.drifted], ["freed", "drifted"], "fixed")
        shift, error, _ = check.displacement
        growth, its_error, _ = check.slope_change
        cells = check.ids, check.answers, unit * shift, unit * error, 1 + growth, its_error, status
        return pd.DataFrame(dict(zip(columns, cells, strict=True))).round(6)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The distribution of ability in each group of examinees."""
        pretest = self.pretest
        table = pd.DataFrame({"group": pretest.group_names})
        table["examinees"] = np.bincount(pretest.sample.groups)
        table[["mean", "sd"]] = self.estimates.groups * pretest.unit
        table["mean"] += pretest.origin
        table[["se_mean", "se_sd"]] = self.estimates.group_errors * pretest.unit
        return table.round(6)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        anchors = {"anchors": self.anchors} if self.check else {}
        return {"items": self.items, "groups": self.groups, **anchors}

    @property
    def files(self) -> dict[str, str]:
        """Makes the folder a model, unless the items are meant to join a fixed pool."""
        if self.pretest.fixed:
            return {}
        selectable = int((self.items["a"] > 0).sum())
        pool: dict[str, Any] = {"items": "items.csv"}
        copied = self.items.loc[:, "flag":].columns
        if unclear := [header for header in copied if parse_header(header)]:
            pool["columns"] = {"attributes": unclear}
        model: dict[str, Any] = {"length": min(selectable, 20), "pool": pool}
        if (deviation := float(self.groups["sd"].iloc[0])) != 1:
            model["ability"] = {"prior_covariance": round(deviation**2, 6)}
        coding = self.pretest.coding
        scoring = {"lowest_score": coding.lowest_score, "skipped": coding.skipped}
        if changed := {k: v for k, v in scoring.items() if v not in (None, "wrong")}:
            model["scoring"] = changed
        return {"model.toml": tomli_w.dumps(model)}

    @property
    def summary(self) -> dict[str, Any]:
        sample = self.pretest.sample
        return {
            "responses": self.name,
            "model": self.model,
            "method": "sampler" if self.draws else "mode",
            "items": len(self.items),
            "fixed_items": len(self.pretest.anchors),
            "drifted_anchors": self._anchors_with(self.check.drifted) if self.check else [],
            "freed_anchors": self.freed,
            "examinees": len(sample.groups),
            "answers": sample.scores.nnz,
            "skips": self.pretest.skips,
            "converged": self.converged,
            **self._run(),
            "flagged_items": int((self.items["flag"] != "").sum()),
            "unanswered_items": list(self.pretest.unanswered),
            "unlinked_sets": self._unlinked_sets(),
        }

    def _run(self) -> dict[str, Any]:
        if self.draws is None:
            return {"log_likelihood": self.estimates.log_likelihood}
        return {
            "chains": self.draws.items.shape[1],
            "draws": len(self.draws.items),
            "highest_rhat": float(self.draws.diagnostics.rhat.max()),
            "fewest_effective_draws": float(self.draws.diagnostics.effective.min()),
            "seed": self.seed,
        }

    def _unlinked_sets(self) -> int:
        """How many sets of items have no examinee in common; 1 if all are linked."""
        sample = self.pretest.sample
        if sample.fixed:
            return 1
        return len(np.unique(replace(sample, groups=np.arange(len(sample.groups))).linked_sets()))
