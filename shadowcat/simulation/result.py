"""The result of a simulation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.ceiling import SPARE
from shadowcat.adaptive.exposure.sympson_hetter import probability_table
from shadowcat.blueprint.audit import Audit
from shadowcat.errors import InputError
from shadowcat.files.output import to_csv
from shadowcat.report.saving import Result
from shadowcat.simulation import tables, technical
from shadowcat.simulation.people import People
from shadowcat.simulation.raw_results import RawResults


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result):
    """Tables of `examinees`, `steps`, `items` and `rules`, with the `audit` and a `summary`."""

    name: str
    design: Design
    people: People
    raw: RawResults
    seed: int
    seconds: float
    at_stated: "Simulation | None" = None
    """Of the further examinees at stated abilities, if there were any."""

    kind = "simulation"
    report = "shadowcat.simulation.report"

    def __repr__(self) -> str:
        return f"<Simulation of {self.name}: {len(self.people):,} examinees>"

    @cached_property
    def _tests(self) -> tables.Columns:
        groups = self.raw.examinees
        return {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}

    @cached_property
    def examinees(self) -> pd.DataFrame:
        design = self.design
        table = tables.examinee_table(design.scoring, self.people, self._tests)
        table.insert(list(table).index("complete"), "reason", self._tests["reason"])
        table = tables.with_forms(table, self._tests["labels"])
        timed = ["true_speed", "seconds"] if design.timing else []
        return table.assign(**{name: self._tests[name] for name in [*timed, "broken_rules"]})

    @cached_property
    def steps(self) -> pd.DataFrame:
        return pd.concat(self.step_pieces(), ignore_index=True)

    def step_pieces(self) -> Iterator[pd.DataFrame]:
        """`steps` a few hundred examinees at a time, for runs too long to hold whole."""
        design = self.design
        ids = np.array(design.columns.ids, dtype=object)
        extra = ["scored"] if design.field_test else []
        extra += ["complete"] if design.stopping.varies else []
        extra = ["seconds", "scored", "complete"] if design.timing else extra
        if self._has_blanks:
            extra = list(dict.fromkeys([*extra, "scored", "complete", "status", "reason"]))
        for rows, steps in self.raw.steps():
            counts = self._tests["steps"][rows]
            starts = np.repeat(counts.cumsum() - counts, counts)
            steps |= {
                "examinee": np.repeat(np.asarray(self.examinees["examinee"].iloc[rows]), counts),
                "position": np.arange(len(starts)) - starts + 1,
                "item": ids[steps["item"]],
                "score": steps["score"].astype(int),
                "complete": np.repeat(self._tests["complete"][rows], counts),
                "reason": np.repeat(self._tests["reason"][rows], counts),
            }
            owners = np.repeat(np.arange(len(counts)), counts)
            table = tables.step_table(design, steps, extra)
            yield tables.with_unreached(table, owners, self._tests["unreached"][rows])

    @property
    def _has_blanks(self) -> bool:
        """Whether some step has no score."""
        recorded = self.people.responses
        marked = recorded is not None and recorded.data.min(initial=0) < 0
        return bool(marked or any(self._tests["unreached"]))

    def first_steps(self, examinees: int) -> pd.DataFrame:
        """The scored steps of the first so many examinees."""
        pieces = islice(self.step_pieces(), -(-examinees // len(self.raw.examinees[0]["steps"])))
        steps = pd.concat(pieces).dropna(subset=self.design.pool.columns("theta"))
        steps = steps.head(self._tests["steps"][:examinees].sum())
        return steps[steps["scored"]] if "scored" in steps else steps

    @cached_property
    def items(self) -> pd.DataFrame:
        return tables.item_table(self.design, self.raw.counts, len(self.people))

    @cached_property
    def field_items(self) -> pd.DataFrame:
        return tables.field_item_table(self.design, self.raw.counts)

    @cached_property
    def form_use(self) -> pd.DataFrame:
        """How many examinees took each form, or each path of each panel."""
        if not self.design.forms:
            raise InputError("the model gives no fixed forms or panels", "set delivery.forms")
        keys = list(self.examinees.columns.intersection(["form", "part", "path"]))
        table = self.examinees.groupby(keys, dropna=False).size().reset_index(name="examinees")
        order = table["form"].map(self.design.forms.number_of).argsort(kind="stable")
        table = table.iloc[order].reset_index(drop=True)
        return table.assign(share=table["examinees"] / len(self.people))

    @property
    def ceiling_spare(self) -> int | None:
        """How many examinees beyond the cap the ceiling lets see an item; None without one."""
        return SPARE if self.design.exposure.has_ceiling else None

    @property
    def is_at_ceiling(self) -> bool:
        """Whether the ceiling, and not chance, sets the top exposure of a free item."""
        if self.ceiling_spare is None:
            return False
        over = (self.summary["max_free_exposure"] - self.summary["max_rate"]) * len(self.people)
        return bool(0 <= over <= self.ceiling_spare + 1e-9)

    @cached_property
    def segments(self) -> pd.DataFrame:
        return self.exposure_within(self.design.settings.exposure.segments)

    def exposure_within(self, segments: Sequence[float]) -> pd.DataFrame:
        """The top exposure of a free item in each segment of true ability, or of the estimate."""
        design = self.design
        thetas = self._tests["theta"] if self.people.true_theta is None else self.people.true_theta
        cuts = np.array(segments)
        segment = cuts.searchsorted(thetas @ design.direction)
        counts = np.zeros((len(cuts) + 1, len(design.columns)))
        for rows, steps in self.raw.steps():
            of_steps = np.repeat(segment[rows], self._tests["steps"][rows])
            np.add.at(counts, (of_steps, steps["item"]), 1)
        counts[:, design.forced] = 0
        sizes = np.bincount(segment, minlength=len(counts))
        top = counts[:, design.columns.items].max(axis=1) / np.where(sizes, sizes, np.nan)
        edges = {"from": [np.nan, *cuts], "to": [*cuts, np.nan]}
        return pd.DataFrame({**edges, "examinees": sizes, "max_free_exposure": top})

    @cached_property
    def audit(self) -> Audit:
        """Of every test that is complete."""
        return tables.whole_audit(self.design, self.examinees, self.raw.spread)

    @cached_property
    def rules(self) -> pd.DataFrame:
        return self.audit.table()

    @cached_property
    def conditional(self) -> pd.DataFrame:
        """Bias and error at the stated abilities if there are any, and else in bands."""
        source = self.at_stated or self
        _require_truth(source.people)
        return technical.conditional(source.examinees, self.design.scoring, source is not self)

    @cached_property
    def classification(self) -> pd.DataFrame:
        """For each cut score: accuracy, consistency, and the rates of false passes and fails."""
        _require_truth(self.people)
        if not self.design.scoring.classified:
            raise InputError("the model has no cut scores", "set scale.cuts or stop.cuts")
        return technical.classification(self.examinees, self.design.scoring)

    @property
    def tables(self) -> dict[str, pd.DataFrame | Iterable[pd.DataFrame]]:
        names = ["examinees", "items", "rules"]
        names += ["field_items"] if self.design.field_test else []
        names += ["form_use"] if self.design.forms else []
        names += ["segments"] if self.design.settings.exposure.segments else []
        known = self.people.true_theta is not None
        names += ["conditional"] if known or self.at_stated else []
        names += ["classification"] if known and self.design.scoring.classified else []
        return {name: getattr(self, name) for name in names} | {"steps": self.step_pieces()}

    @property
    def files(self) -> dict[str, str]:
        """Sympson-Hetter parameters are read back as a model's table, so they are always CSV."""
        if (fixed := self.design.exposure.fixed) is None:
            return {}
        table = pd.DataFrame(probability_table(self.design.blueprint, fixed))
        return {"sympson_hetter.csv": to_csv(table)}

    @cached_property
    def summary(self) -> dict[str, Any]:
        items, examinees = self.items, self.examinees
        free = items["exposure"][~items["forced"]].to_numpy()
        return {
            "model": self.name,
            "kind": self.design.kind,
            "seed": self.seed,
            "examinees": len(self.people),
            "mean_length": float(examinees["length"].mean()),
            **tables.precision(examinees),
            **technical.reliability(examinees, self.design.scorer.final),
            **self._accuracy(),
            "results": dict(Counter(examinees["result"])),
            "unbounded_estimates": int(examinees["unbounded"].sum()),
            "tests_breaking_rules": self.audit.failures,
            "tests_not_audited": self.audit.left_out,
            "stop_reasons": dict(Counter(examinees["reason"])),
            "max_rate": self.design.settings.exposure.cap,
            "max_free_exposure": float(free.max(initial=0)),
            "forced_items": items["item"][items["forced"]].tolist(),
            "items_over_cap": items["item"][items["over_cap"]].tolist(),
            "unused_items": int((items["count"] == 0).sum()),
            "overlap": tables.overlap(items["count"].to_numpy(float), len(self.people)),
            "max_overlap": self.design.settings.exposure.overlap_target,
            **self._gaps(),
            "solver_timeouts": int(self._tests["timeouts"].sum()),
            "seconds": self.seconds,
        }

    def _gaps(self) -> dict[str, float | None]:
        """None if some step ran out of time before it had any bound, or if no step is solved for
        information.
        """
        if self.design.kind != "adaptive":
            return dict.fromkeys(["solver_gap", "mean_gap", "worst_gap"])
        tests = self._tests
        mean = tests["total_gap"].sum() / max(tests["solves"].sum(), 1)
        allowed = self.design.settings.solver.wide_gap(to_come=1.0)
        gaps = {"solver_gap": allowed, "mean_gap": mean, "worst_gap": tests["worst_gap"].max()}
        return {name: float(gap) if np.isfinite(gap) else None for name, gap in gaps.items()}

    def _accuracy(self) -> dict[str, float]:
        overall = self.design.scoring.overall
        truth = self.people.true_theta
        final = self._tests["result"] == "final"
        if not overall or truth is None or not final.any():
            return {}
        true = list(map(overall.scale.category, (truth @ overall.weights).tolist()))
        return {"classified_correctly": float((true == self._tests["category"])[final].mean())}


def _require_truth(people: People) -> None:
    if people.true_theta is None:
        raise InputError("the true abilities are not known", "give the examinees a true_theta")
