"""Assembled forms: the result of a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shadowcat.adaptive.scoring import Scoring
from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Stop, TracePoint
from shadowcat.assembly.conversion import classification_table, conversion_table
from shadowcat.assembly.layout import PartLayout
from shadowcat.assembly.neighbourhood_search import Outcome
from shadowcat.assembly.objectives import Shortfall
from shadowcat.assembly.parallel import spread
from shadowcat.assembly.specification import Specification, line_through_mean
from shadowcat.blueprint.audit import Audit, audit
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.delivery import Delivery
from shadowcat.errors import InputError
from shadowcat.files.output import to_csv
from shadowcat.files.workbook import to_workbook
from shadowcat.irt.pool import Pool
from shadowcat.report.items import item_attributes
from shadowcat.report.saving import Result
from shadowcat.solver.solution import Status

TABLES = ("forms", "totals", "rules", "overlap", "curves", "conversion", "classification")
PANEL_TABLES = ("routing", "paths", "precision")


def delivery_order(blueprint: Blueprint, form: Bools) -> list[int]:
    """A form's items by the Order rules, passages together, and else as the pool lists them."""
    delivery = Delivery(blueprint)
    x = form.astype(float)
    earliness = -np.arange(len(blueprint.pool), dtype=float)
    order: list[int] = []
    while len(queue := delivery.queue(x, earliness)):
        order.append(int(queue[0]))
        delivery.give(order[-1], delivery.is_last(order[-1], x))
    return order


def at_each_ability(noun: str, count: int, pool: Pool, theta: Floats) -> pd.DataFrame:
    """The first columns of a table with a row for each form, or pool, at each ability."""
    table = pd.DataFrame(np.tile(theta, (count, 1)), columns=pool.columns("theta"))
    table.insert(0, noun, np.repeat(np.arange(count) + 1, len(theta)))
    return table


def labelled(table: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """A table whose column `form` counts the rows of `labels`, with those in its place."""
    return labels.iloc[table["form"] - 1].reset_index(drop=True).join(table.drop(columns="form"))


class Parallelism(NamedTuple):
    information: float
    """1 − least ÷ most information of the forms, where that is largest."""
    theta: float
    """The ability there."""
    score: float
    """The largest difference of two forms' expected scores."""


@dataclass(frozen=True, eq=False, repr=False)
class Assembly(Result):
    """Tables of `forms`, `totals`, `curves`, `rules` and `overlap`, the `audit` and a `summary`."""

    name: str
    layout: PartLayout
    batch: Batch
    outcome: Outcome
    trace: list[TracePoint]
    seed: int
    seconds: float
    scoring: Scoring | None = None
    """If the forms can be scored by their sums: with item parameters, in one dimension."""
    model_files: Mapping[str, str] = field(default_factory=dict)
    """Those that make the folder of these results a model that delivers them."""

    kind = "assembly"
    report = "shadowcat.assembly.report"

    def __repr__(self) -> str:
        label = self.batch.objective.label
        return f"<Assembly of {self.name}: {self.batch.forms} × {label} {self.objective:.4g}>"

    @property
    def spec(self) -> Specification:
        return self.layout.spec

    @property
    def status(self) -> Status:
        return Status.OPTIMAL if self.outcome.stop is Stop.PROVEN else Status.FEASIBLE

    @property
    def objective(self) -> float:
        """The value of the worst form, counting what its soft rules cost."""
        return self.batch.objective.value(self.outcome.loss)

    @property
    def bound(self) -> float:
        """What no set of forms can better."""
        return self.batch.objective.value(self.outcome.bound)

    @property
    def gap(self) -> float:
        return self.outcome.gap

    @cached_property
    def tests(self) -> list[list[int]]:
        """Each form's items, as positions in the pool, in the order of delivery."""
        forms = enumerate(self.outcome.forms)
        return [delivery_order(self.batch.part_of(at).blueprint, form) for at, form in forms]

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The columns by which the tables know each form."""
        return pd.DataFrame({"form": np.arange(self.batch.forms) + 1})

    @cached_property
    def forms(self) -> pd.DataFrame:
        columns = self.batch.blueprint.columns
        ids = np.array([*columns.ids, ""], dtype=object)
        items = np.concatenate(self.tests)
        form = np.repeat(np.arange(self.batch.forms), list(map(len, self.tests)))
        position = np.concatenate([np.arange(len(test)) + 1 for test in self.tests])
        table = self.labels.iloc[form].reset_index(drop=True)
        table = table.assign(position=position, item=ids[items])
        if self.batch.blueprint.has_passages:
            table["stimulus"] = ids[columns.passage_of[items]]
        return table

    def sums(self, values: Floats) -> Floats:
        """Each form's total of values that have a row for every item."""
        return np.array([values[test].sum(axis=0) for test in self.tests])

    @cached_property
    def totals(self) -> pd.DataFrame:
        """Each form's own value of the objective, and the quantities behind it."""
        rows = [self._total(at) for at in range(self.batch.forms)]
        return self.labels.join(pd.DataFrame(rows))

    def _total(self, form: int) -> dict[str, Any]:
        part = self.batch.part_of(form)
        spec = self.layout.plans[form % len(self.batch.parts)].spec
        test = self.tests[form]
        chosen = self.outcome.forms[[form]]
        loss = self.batch.losses(self.outcome.forms, [form]).item()
        row: dict[str, Any] = {"length": len(test), "objective": part.objective.value(loss)}
        if isinstance(relative := part.objective, Shortfall):
            row["objective"] = relative.own_value(loss)
            row |= {"own_bound": relative.own_value(0), "shortfall": loss}
        if part.row_weights.any() or self.batch.has_soft_paths:
            cost = part.penalties(chosen) + self.batch.path_costs(self.outcome.forms, [form])
            row["soft_cost"] = cost.item() * part.unit
        return row | {name: values[test].sum() for name, values in spec.quantities.items()}

    @cached_property
    def grid(self) -> Floats:
        """Abilities × dimensions: a line through the prior's mean that spans the points given."""
        prior = self.spec.prior
        theta = np.vstack([plan.spec.theta for plan in self.layout.plans])
        asked = ((theta - prior.mean) / prior.deviations).mean(axis=1)
        return line_through_mean(
            prior, np.linspace(min(asked.min() - 1, -3), max(asked.max() + 1, 3), 49)
        )

    @cached_property
    def parallelism(self) -> Parallelism | None:
        """How far apart the forms of one part lie, within two deviations of the prior's mean."""
        spec = self.spec
        if self.batch.sets == 1 or self.batch.paths or spec.pool.parameters is None:
            return None
        theta = line_through_mean(spec.prior, np.linspace(-2, 2, 17))
        shape = self.batch.sets, len(self.batch.parts), len(theta)
        spreads = spread(self.sums(spec.curve("information", theta)).reshape(shape)).max(axis=0)
        scores = np.ptp(self.sums(spec.curve("expected-score", theta)).reshape(shape), axis=0)
        where = theta[spreads.argmax()].mean()
        return Parallelism(float(spreads.max()), float(where), float(scores.max()))

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Each form's information and expected score along the scale."""
        table = at_each_ability("form", self.batch.forms, self.spec.pool, self.grid)
        return labelled(table, self.labels).assign(
            information=self.sums(self.spec.curve("information", self.grid)).ravel(),
            expected_score=self.sums(self.spec.curve("expected-score", self.grid)).ravel(),
        )

    @cached_property
    def conversion(self) -> pd.DataFrame:
        """From each raw score of each form to its ability, scale score and level."""
        if self.scoring is None:
            cause = "a conversion table needs item parameters, in one dimension"
            raise InputError(cause, "score the answers with score instead")
        return labelled(conversion_table(self.scoring, self.tests), self.labels)

    @cached_property
    def classification(self) -> pd.DataFrame:
        """Each form's accuracy and consistency at the cut scores."""
        table = classification_table(self._with_cuts(), self.tests, self.conversion)
        return labelled(table, self.labels)

    def _with_cuts(self) -> Scoring:
        if not (self.scoring and self.scoring.overall):
            raise InputError("the model has no cut scores in one dimension", "set scale.cuts")
        return self.scoring

    @cached_property
    def audit(self) -> Audit:
        return audit(self.batch.blueprint, self.tests)

    @cached_property
    def rules(self) -> pd.DataFrame:
        """Each rule's use: over all the forms, and then in each."""
        chosen = self.batch.blueprint.columns.chosen(self.tests)
        used = [clause.measure(chosen) for clause in self.batch.blueprint.clauses]
        names = [f"form_{at + 1}" for at in range(self.batch.forms)]
        return self.audit.table().join(pd.DataFrame(np.array(used), columns=names))

    @cached_property
    def shared(self) -> Floats:
        """Forms × forms: how many items each two have in common, besides anchors."""
        held = (self.batch.by_test(self.outcome.forms) & self.batch.counts_as_overlap).astype(float)
        return np.asarray(held @ held.T)

    @cached_property
    def overlap(self) -> pd.DataFrame:
        one, other = np.triu_indices(self.batch.tests, 1)
        tests = self.batch.by_test(self.outcome.forms)
        anchors = (tests & self.batch.is_item & self.batch.exempt).astype(float)
        return pd.DataFrame({"form": one + 1, "other_form": other + 1}).assign(
            shared_items=self.shared[one, other].astype(int),
            shared_anchors=(anchors @ anchors.T)[one, other].astype(int),
        )

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        has = {
            "curves": self.spec.pool.parameters is not None,
            "conversion": self.scoring,
            "classification": self.scoring and self.scoring.overall,
        }
        return {name: getattr(self, name) for name in TABLES if has.get(name, True)}

    @property
    def files(self) -> dict[str, str | bytes]:
        """The tables that the folder's model reads are CSV, whatever the format of the others."""
        names = [name for name in ("forms", "routing") if self.model_files and hasattr(self, name)]
        read = {f"{name}.csv": to_csv(getattr(self, name)) for name in names}
        return {"forms.xlsx": self._workbook(), **read, **self.model_files}

    def _workbook(self) -> bytes:
        """A sheet for each form, which has all that the pool says of its items."""
        items = np.concatenate(self.tests)
        described = {}
        for key, taken in item_attributes(self.spec.pool, items):
            if key.lower() not in self.forms:
                numeric = taken.numbers is not None and not taken.is_id
                described[key.lower()] = taken.numbers if numeric else taken.cells
        table = self.forms.join(pd.DataFrame(described))
        sheets = {f"Form {form}": rows.drop(columns="form") for form, rows in table.groupby("form")}
        return to_workbook(sheets | {"Totals": self.totals, "Rules": self.rules})

    @property
    def summary(self) -> dict[str, Any]:
        use = self.outcome.forms.sum(axis=0)
        return {
            "model": self.name,
            "seed": self.seed,
            "forms": self.batch.tests,
            "goal": self.spec.goal,
            "status": self.status.value,
            "stopped": self.outcome.stop.value,
            "objective": self.objective,
            "bound": self.bound,
            "gap": self.gap,
            "forms_breaking_rules": self.audit.failures,
            "items_used": int((use[self.batch.is_item] > 0).sum()),
            "max_item_use": int(use[self.batch.counts_as_overlap].max(initial=0)),
            "max_overlap": int(np.triu(self.shared, 1).max()),
            "information_spread": self.parallelism and self.parallelism.information,
            "expected_score_range": self.parallelism and self.parallelism.score,
            "seconds": self.seconds,
        }
