"""The result of a simulation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.sympson_hetter import probability_table
from shadowcat.blueprint.audit import Audit
from shadowcat.simulation import tables
from shadowcat.simulation.people import People
from shadowcat.simulation.record import Record
from shadowcat.simulation.sitting import Columns


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Tables of `examinees`, `steps`, `items` and `rules`, with the `audit` and a `summary`."""

    name: str
    design: Design
    people: People
    record: Record
    seed: int
    seconds: float

    kind = "simulation"
    report = "shadowcat.simulation.report"

    def __repr__(self) -> str:
        return f"<Simulation of {self.name}: {len(self.people):,} examinees>"

    @cached_property
    def _examinees(self) -> Columns:
        parts = self.record.examinees
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @cached_property
    def examinees(self) -> pd.DataFrame:
        design, raw = self.design, self._examinees
        table = tables.score_table(
            design.pool, self.people, raw["theta"], raw["covariance"], design.weights
        )
        categories = raw["category"] if design.settings.stop.cuts else None
        columns = {name: raw[name] for name in ("length", "unbounded", "reason")}
        columns |= tables.outcome_columns(raw["complete"], categories)
        columns |= {name: raw[name] for name in ("true_speed", "seconds") if design.timing}
        return table.assign(**columns, broken_rules=raw["broken"])

    @cached_property
    def steps(self) -> pd.DataFrame:
        return pd.concat(self.step_pieces(), ignore_index=True)

    def step_pieces(self) -> Iterator[pd.DataFrame]:
        """`steps` a few hundred examinees at a time, for runs too long to hold whole."""
        design, ids = self.design, np.array(self.design.columns.ids, dtype=object)
        for rows, raw in self.record.steps():
            counts = self._examinees["steps"][rows]
            starts = np.repeat(counts.cumsum() - counts, counts)
            columns = {
                "examinee": np.repeat(np.asarray(self.examinees["examinee"].iloc[rows]), counts),
                "position": np.arange(len(starts)) - starts + 1,
                "item": ids[raw["item"]],
                "score": raw["score"].astype(int),
            }
            columns |= tables.ability_columns(
                design.pool, raw["theta"], raw["covariance"], design.weights
            )
            columns |= {"seconds": raw["seconds"]} if design.timing else {}
            columns |= {"scored": raw["scored"]} if design.seeding or design.timing else {}
            if design.timing:
                columns["complete"] = np.repeat(self._examinees["complete"][rows], counts)
            yield pd.DataFrame(columns)

    def first_steps(self, examinees: int) -> pd.DataFrame:
        """The scored steps of the first so many examinees."""
        pieces = islice(self.step_pieces(), -(-examinees // len(self.record.examinees[0]["steps"])))
        steps = pd.concat(pieces).head(self._examinees["steps"][:examinees].sum())
        return steps[steps["scored"]] if "scored" in steps else steps

    @cached_property
    def items(self) -> pd.DataFrame:
        return tables.exposure_table(self.design, self.record.counts, len(self.people))

    @cached_property
    def field_items(self) -> pd.DataFrame:
        first = len(self.design.blueprint.columns)
        return pd.DataFrame(
            {"item": self.design.columns.ids[first:], "count": self.record.counts[first:]}
        )

    @cached_property
    def segments(self) -> pd.DataFrame:
        return self.exposure_within(self.design.settings.exposure.segments)

    def exposure_within(self, segments: Sequence[float]) -> pd.DataFrame:
        """The top exposure of a free item in each segment of true ability, or of the estimate."""
        design, raw = self.design, self._examinees
        thetas = raw["theta"] if self.people.true_theta is None else self.people.true_theta
        cuts = np.array(segments)
        segment = cuts.searchsorted(thetas @ design.direction)
        counts = np.zeros((len(cuts) + 1, len(design.columns)))
        for rows, steps in self.record.steps():
            np.add.at(counts, (np.repeat(segment[rows], raw["steps"][rows]), steps["item"]), 1)
        counts[:, design.forced] = 0
        sizes = np.bincount(segment, minlength=len(counts))
        top = counts[:, : len(design.pool)].max(axis=1) / np.where(sizes, sizes, np.nan)
        edges = {"from": [np.nan, *cuts], "to": [*cuts, np.nan]}
        return pd.DataFrame({**edges, "examinees": sizes, "max_free_exposure": top})

    @cached_property
    def audit(self) -> Audit:
        """Of every test that is complete."""
        audited = self._examinees["broken"][self._examinees["complete"]]
        broken = tuple(tuple(names.split("; ")) if names else () for names in audited)
        assert self.record.spread is not None
        left_out = len(self.people) - len(audited)
        return Audit(self.design.blueprint, broken, self.record.spread, left_out)

    @cached_property
    def rules(self) -> pd.DataFrame:
        return self.audit.table()

    @property
    def tables(self) -> dict[str, pd.DataFrame | Iterable[pd.DataFrame]]:
        design, names = self.design, ["examinees", "items", "rules"]
        names += ["field_items"] if design.seeding else []
        names += ["segments"] if design.settings.exposure.segments else []
        whole = {name: getattr(self, name) for name in names}
        if (fixed := design.exposure.fixed) is not None:
            whole["sympson_hetter"] = pd.DataFrame(probability_table(design.blueprint, fixed))
        return {**whole, "steps": self.step_pieces()}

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
            "tests_not_audited": self.audit.left_out,
            "stop_reasons": dict(Counter(examinees["reason"])),
            "max_rate": design.settings.exposure.cap,
            "max_free_exposure": float(free.max(initial=0)),
            "forced_items": items["item"][items["forced"]].tolist(),
            "items_over_cap": items["item"][items["over_cap"]].tolist(),
            "unused_items": int((items["count"] == 0).sum()),
            "overlap": tables.overlap(items["count"].to_numpy(float), len(self.people)),
            "solver_gap": design.settings.solver.gap,
            "solver_timeouts": self.record.timeouts,
            "seconds": self.seconds,
        }

    def _accuracy(self) -> dict[str, float]:
        cuts, truth = self.design.settings.stop.cuts, self.people.true_theta
        complete = self._examinees["complete"]
        if not cuts or truth is None or not complete.any():
            return {}
        true = np.searchsorted(cuts, truth @ self.design.direction, side="right")
        right = true == self._examinees["category"]
        return {"classified_correctly": float(right[complete].mean())}
