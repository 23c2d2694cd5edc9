"""The result of a simulation."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.arrays import Floats
from shadowcat.blueprint.audit import Audit
from shadowcat.simulation import tables
from shadowcat.simulation.people import People
from shadowcat.simulation.sitting import Sitting


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Tables of `examinees`, `steps`, `items` and `rules`, with the `audit` and a `summary`."""

    name: str
    design: Design
    people: People
    sittings: list[Sitting]
    seed: int
    seconds: float

    report = "simulation"

    def __repr__(self) -> str:
        return f"<Simulation of {self.name}: {len(self.people):,} examinees>"

    def _joined(self, field: str) -> Any:
        return np.concatenate([getattr(sitting, field) for sitting in self.sittings])

    @cached_property
    def examinees(self) -> pd.DataFrame:
        estimates = [estimate for sitting in self.sittings for estimate in sitting.estimates]
        table = tables.examinee_table(
            self.design.pool, self.people, estimates, self._joined("lengths"), None
        )
        return table.assign(
            reason=self._joined("reasons"), broken_rules=list(map("; ".join, self.audit.broken))
        )

    @cached_property
    def steps(self) -> pd.DataFrame:
        lengths, pool = self._joined("lengths"), self.design.pool
        starts = np.repeat(lengths.cumsum() - lengths, lengths)
        columns = {
            "examinee": np.repeat(np.asarray(self.examinees["examinee"]), lengths),
            "position": np.arange(len(starts)) - starts + 1,
            "item": np.array(pool.ids, dtype=object)[self._joined("items")],
            "score": self._joined("scores").astype(int),
        }
        thetas, covariances = self._joined("thetas"), self._joined("covariances")
        return pd.DataFrame(columns | tables.ability_columns(pool, thetas, covariances, None))

    @cached_property
    def _counts(self) -> Floats:
        return np.bincount(self._joined("items"), minlength=len(self.design.pool)).astype(float)

    @cached_property
    def items(self) -> pd.DataFrame:
        design, size, count = self.design, len(self.design.pool), len(self.people)
        forced = np.isin(np.arange(size), design.forced)
        over = self._counts > design.exposure.limits(count)[:size]
        return pd.DataFrame(
            {
                "item": design.pool.ids,
                "exposure": self._counts / count,
                "count": self._counts.astype(int),
                "forced": forced,
                "over_cap": over | (forced & design.exposure.active),
            }
        )

    @cached_property
    def audit(self) -> Audit:
        parts = [(sitting.broken, sitting.spread) for sitting in self.sittings]
        return Audit.joined(self.design.blueprint, parts)

    @cached_property
    def rules(self) -> pd.DataFrame:
        return self.audit.table()

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in ("examinees", "steps", "items", "rules")}

    @cached_property
    def summary(self) -> dict[str, Any]:
        items, exposure = self.items, self.design.settings.exposure
        return {
            "model": self.name,
            "seed": self.seed,
            "examinees": len(self.people),
            "mean_length": float(self.examinees["length"].mean()),
            **tables.precision(self.examinees),
            "unbounded_estimates": int(self.examinees["unbounded"].sum()),
            "tests_breaking_rules": self.audit.failures,
            "stop_reasons": dict(Counter(self.examinees["reason"])),
            "max_rate": exposure.max_rate if self.design.exposure.active else None,
            "max_free_exposure": float(
                np.max(items["exposure"][~items["forced"]].to_numpy(), initial=0)
            ),
            "forced_items": items["item"][items["forced"]].tolist(),
            "items_over_cap": items["item"][items["over_cap"]].tolist(),
            "unused_items": int((self._counts == 0).sum()),
            "overlap": tables.overlap(self._counts, len(self.people)),
            "solver_gap": self.design.settings.solver.gap,
            "solver_timeouts": sum(sitting.timeouts for sitting in self.sittings),
            "seconds": self.seconds,
        }
