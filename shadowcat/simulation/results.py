"""The result of a simulation."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.session import TIME_OUT
from shadowcat.blueprint.audit import Audit
from shadowcat.simulation import sympson_hetter, tables
from shadowcat.simulation.people import People
from shadowcat.simulation.sitting import Columns, Sitting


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

    def _joined(self, part: str) -> Columns:
        parts = [getattr(sitting, part) for sitting in self.sittings]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @cached_property
    def _examinees(self) -> Columns:
        return self._joined("examinees")

    @cached_property
    def examinees(self) -> pd.DataFrame:
        design, raw = self.design, self._examinees
        table = tables.score_table(
            design.pool, self.people, raw["theta"], raw["covariance"], design.weights
        )
        names = ["length", "unbounded", "reason"]
        names += ["category"] if design.settings.stop.cuts else []
        names += ["true_speed", "seconds"] if design.timing else []
        return table.assign(**{name: raw[name] for name in names}, broken_rules=raw["broken"])

    @cached_property
    def steps(self) -> pd.DataFrame:
        design, raw, counts = self.design, self._joined("steps"), self._examinees["steps"]
        starts = np.repeat(counts.cumsum() - counts, counts)
        columns = {
            "examinee": np.repeat(np.asarray(self.examinees["examinee"]), counts),
            "position": np.arange(len(starts)) - starts + 1,
            "item": np.array(design.ids, dtype=object)[raw["item"]],
            "score": raw["score"].astype(int),
            **tables.ability_columns(design.pool, raw["theta"], raw["covariance"], design.weights),
        }
        columns |= {"seconds": raw["seconds"]} if design.timing else {}
        columns |= {"scored": raw["item"] < len(design.pool)} if design.seeding else {}
        return pd.DataFrame(columns)

    def first_steps(self, examinees: int) -> pd.DataFrame:
        """The scored steps of the first so many examinees."""
        steps = self.steps.head(self._examinees["steps"][:examinees].sum())
        return steps[steps["scored"]] if self.design.seeding else steps

    @cached_property
    def _counts(self) -> Any:
        """How often each of the design's ids was shown, passages apart."""
        size = len(self.design.ids)
        return sum(np.bincount(sitting.steps["item"], minlength=size) for sitting in self.sittings)

    @cached_property
    def items(self) -> pd.DataFrame:
        design, size, people = self.design, len(self.design.pool), len(self.people)
        counts, forced = self._counts[:size], np.isin(np.arange(size), design.forced)
        over = (counts > design.exposure.limits(people)[:size]) | (forced & design.exposure.active)
        columns = {"exposure": counts / people, "count": counts, "forced": forced, "over_cap": over}
        return pd.DataFrame({"item": design.pool.ids, **columns})

    @cached_property
    def field_items(self) -> pd.DataFrame:
        first = len(self.design.blueprint.ids)
        return pd.DataFrame({"item": self.design.ids[first:], "count": self._counts[first:]})

    @cached_property
    def segments(self) -> pd.DataFrame:
        """The top exposure of a free item in each segment of true ability, or of the estimate."""
        design, raw = self.design, self._examinees
        thetas = raw["theta"] if self.people.true_theta is None else self.people.true_theta
        cuts = np.array(design.settings.exposure.segments)
        segment = cuts.searchsorted(thetas @ design.direction)
        counts = np.zeros((len(cuts) + 1, len(design.ids)))
        np.add.at(counts, (np.repeat(segment, raw["steps"]), self._joined("steps")["item"]), 1)
        counts[:, design.forced] = 0
        sizes = np.bincount(segment, minlength=len(counts))
        top = counts[:, : len(design.pool)].max(axis=1) / np.where(sizes, sizes, np.nan)
        edges = {"from": [np.nan, *cuts], "to": [*cuts, np.nan]}
        return pd.DataFrame({**edges, "examinees": sizes, "max_free_exposure": top})

    @cached_property
    def audit(self) -> Audit:
        """Of every test but those that timed out."""
        audited = self._examinees["broken"][self._examinees["reason"] != TIME_OUT]
        broken = [tuple(filter(None, names.split("; "))) for names in audited]
        parts = [(broken if at == 0 else [], s.spread) for at, s in enumerate(self.sittings)]
        return Audit.joined(self.design.blueprint, parts)

    @cached_property
    def rules(self) -> pd.DataFrame:
        return self.audit.table()

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        design, names = self.design, ["examinees", "steps", "items", "rules"]
        names += ["field_items"] if design.seeding else []
        names += ["segments"] if design.settings.exposure.segments else []
        fitted = sympson_hetter.table(design)
        return {name: getattr(self, name) for name in names} | fitted

    @cached_property
    def summary(self) -> dict[str, Any]:
        items, design, examinees = self.items, self.design, self.examinees
        free = items["exposure"][~items["forced"]].to_numpy()
        return {
            "model": self.name,
            "seed": self.seed,
            "examinees": len(self.people),
            "mean_length": float(examinees["length"].mean()),
            **tables.precision(examinees),
            **self._accuracy(),
            "unbounded_estimates": int(examinees["unbounded"].sum()),
            "tests_breaking_rules": self.audit.failures,
            "stop_reasons": dict(Counter(examinees["reason"])),
            "max_rate": design.settings.exposure.max_rate if design.exposure.active else None,
            "max_free_exposure": float(free.max(initial=0)),
            "forced_items": items["item"][items["forced"]].tolist(),
            "items_over_cap": items["item"][items["over_cap"]].tolist(),
            "unused_items": int((items["count"] == 0).sum()),
            "overlap": tables.overlap(items["count"].to_numpy(float), len(self.people)),
            "solver_gap": design.settings.solver.gap,
            "solver_timeouts": sum(sitting.timeouts for sitting in self.sittings),
            "seconds": self.seconds,
        }

    def _accuracy(self) -> dict[str, float]:
        cuts, truth = self.design.settings.stop.cuts, self.people.true_theta
        if not cuts or truth is None:
            return {}
        true = np.searchsorted(cuts, truth @ self.design.direction, side="right")
        return {"classified_correctly": float((true == self._examinees["category"]).mean())}
