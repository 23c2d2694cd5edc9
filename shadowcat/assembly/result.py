"""Assembled forms: the result of a batch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Stop, TracePoint
from shadowcat.assembly.neighbourhood_search import Outcome
from shadowcat.assembly.parallel import spread
from shadowcat.assembly.specification import Specification, along
from shadowcat.blueprint.audit import Audit, audit
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.delivery import Delivery
from shadowcat.solver.solution import Status

TABLES = ("forms", "totals", "rules", "overlap", "curves")


def delivery_order(blueprint: Blueprint, form: Bools) -> list[int]:
    """A form's items by the Order rules, passages together, and else as the pool lists them."""
    delivery, x = Delivery(blueprint), form.astype(float)
    earliness = -np.arange(len(blueprint.pool), dtype=float)
    order: list[int] = []
    while len(queue := delivery.queue(x, earliness)):
        order.append(int(queue[0]))
        delivery.give(order[-1], delivery.is_last(order[-1], x))
    return order


class Likeness(NamedTuple):
    information: float
    """1 − least ÷ most information of the forms, where that is largest."""
    theta: float
    """The ability there."""
    score: float
    """The largest difference of two forms' expected scores."""


@dataclass(frozen=True, eq=False, repr=False)
class Assembly:
    """Tables of `forms`, `totals`, `curves`, `rules` and `overlap`, the `audit` and a `summary`."""

    name: str
    brief: Specification
    batch: Batch
    outcome: Outcome
    trace: list[TracePoint]
    seed: int
    seconds: float

    kind = "assembly"
    report = "shadowcat.assembly.report"

    def __repr__(self) -> str:
        label = self.batch.objective.label
        return f"<Assembly of {self.name}: {self.batch.forms} × {label} {self.objective:.4g}>"

    @property
    def status(self) -> Status:
        return Status.OPTIMAL if self.outcome.stop is Stop.PROVEN else Status.FEASIBLE

    @property
    def objective(self) -> float:
        """The value of the worst form, counting what its soft rules cost."""
        return self.batch.objective.shown(self.outcome.loss)

    @property
    def bound(self) -> float:
        """What no set of forms can better."""
        return self.batch.objective.shown(self.outcome.bound)

    @property
    def gap(self) -> float:
        return self.outcome.gap

    @cached_property
    def tests(self) -> list[list[int]]:
        """Each form's items, as positions in the pool, in the order of delivery."""
        return [delivery_order(self.batch.blueprint, form) for form in self.outcome.forms]

    @cached_property
    def forms(self) -> pd.DataFrame:
        blueprint, items = self.batch.blueprint, np.concatenate(self.tests)
        lengths, ids = (
            list(map(len, self.tests)),
            np.array([*blueprint.columns.ids, ""], dtype=object),
        )
        table = pd.DataFrame(
            {
                "form": np.repeat(np.arange(len(lengths)) + 1, lengths),
                "position": np.concatenate([np.arange(length) + 1 for length in lengths]),
                "item": ids[items],
            }
        )
        if blueprint.has_passages:
            table["stimulus"] = ids[blueprint.columns.passage_of[items]]
        return table

    def sums(self, values: Floats) -> Floats:
        """Each form's total of values that have a row for every item."""
        return np.array([values[test].sum(axis=0) for test in self.tests])

    @cached_property
    def totals(self) -> pd.DataFrame:
        """Each form's own value of the objective, and the quantities behind it."""
        batch, brief, forms = self.batch, self.brief, self.outcome.forms
        columns: dict[str, Any] = {
            "form": np.arange(batch.forms) + 1,
            "length": list(map(len, self.tests)),
            "objective": list(map(batch.objective.shown, batch.losses(forms))),
        }
        if batch.row_weights.any():
            columns["soft_cost"] = batch.penalties(forms)
        if brief.settings.attribute:
            names = [f"total_{name}" for name in brief.settings.attribute]
            columns |= zip(names, self.sums(brief.attributes).T, strict=True)
        elif brief.pool.parameters is not None:
            points = ["/".join(f"{x:g}" for x in point) for point in brief.theta]
            for curve in brief.curves:
                names = [f"{curve.replace('-', '_')}_at_{point}" for point in points]
                columns |= zip(names, self.sums(brief.curve(curve)).T, strict=True)
        return pd.DataFrame(columns)

    @cached_property
    def grid(self) -> Floats:
        """Abilities × dimensions: a line through the prior's mean that spans the points given."""
        prior = self.brief.prior
        asked = ((self.brief.theta - prior.mean) / prior.deviations).mean(axis=1)
        return along(prior, np.linspace(min(asked.min() - 1, -3), max(asked.max() + 1, 3), 49))

    @cached_property
    def likeness(self) -> Likeness | None:
        """How far apart several forms lie, within two deviations of the prior's mean."""
        brief = self.brief
        if self.batch.forms == 1 or brief.pool.parameters is None:
            return None
        theta = along(brief.prior, np.linspace(-2, 2, 17))
        spreads = spread(self.sums(brief.curve("information", theta)))
        scores = np.ptp(self.sums(brief.curve("expected-score", theta)), axis=0)
        where = theta[spreads.argmax()].mean()
        return Likeness(float(spreads.max()), float(where), float(scores.max()))

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Each form's information and expected score along the scale."""
        brief, count = self.brief, self.batch.forms
        columns: dict[str, Any] = {"form": np.repeat(np.arange(count) + 1, len(self.grid))}
        columns |= zip(brief.pool.columns("theta"), np.tile(self.grid.T, count), strict=True)
        for curve in ("information", "expected-score"):
            columns[curve.replace("-", "_")] = self.sums(brief.curve(curve, self.grid)).ravel()
        return pd.DataFrame(columns)

    @cached_property
    def audit(self) -> Audit:
        return audit(self.batch.blueprint, self.tests)

    @cached_property
    def rules(self) -> pd.DataFrame:
        """Each rule's use: over all the forms, and then in each."""
        blueprint = self.batch.blueprint
        chosen = blueprint.columns.chosen(self.tests)
        used = [clause.measure(chosen) for clause in blueprint.clauses]
        names = [f"form_{at + 1}" for at in range(self.batch.forms)]
        return self.audit.table().join(pd.DataFrame(np.array(used), columns=names))

    @cached_property
    def shared(self) -> Floats:
        """Forms × forms: how many items each two have in common, besides anchors."""
        held = (self.outcome.forms & self.batch.counted).astype(float)
        return np.asarray(held @ held.T)

    @cached_property
    def overlap(self) -> pd.DataFrame:
        one, other = np.triu_indices(self.batch.forms, 1)
        anchors = (self.outcome.forms & self.batch.is_item & self.batch.exempt).astype(float)
        return pd.DataFrame(
            {
                "form": one + 1,
                "other_form": other + 1,
                "shared_items": self.shared[one, other].astype(int),
                "shared_anchors": (anchors @ anchors.T)[one, other].astype(int),
            }
        )

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        measured = self.brief.pool.parameters is not None
        return {name: getattr(self, name) for name in TABLES if measured or name != "curves"}

    @cached_property
    def summary(self) -> dict[str, Any]:
        batch = self.batch
        use = self.outcome.forms.sum(axis=0)
        return {
            "model": self.name,
            "seed": self.seed,
            "forms": batch.forms,
            "goal": self.brief.name,
            "status": self.status.value,
            "stopped": self.outcome.stop.value,
            "objective": self.objective,
            "bound": self.bound,
            "gap": self.gap,
            "forms_breaking_rules": self.audit.failures,
            "items_used": int((use[batch.is_item] > 0).sum()),
            "max_item_use": int(use[batch.counted].max(initial=0)),
            "max_overlap": int(np.triu(self.shared, 1).max()),
            "information_spread": self.likeness and self.likeness.information,
            "expected_score_range": self.likeness and self.likeness.score,
            "seconds": self.seconds,
        }
