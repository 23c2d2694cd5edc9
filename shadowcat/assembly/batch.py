"""A batch: so many forms of one blueprint, and the limits that tie them together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.goals import Brief, named_items
from shadowcat.assembly.objectives import Objective
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Origin, Together, Total
from shadowcat.errors import InputError
from shadowcat.solver.programme import Programme, compile_programme

MOST_CELLS = 20_000_000
"""Forms × items."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Forms are the rows of a table of forms × columns, the columns being items and passages."""

    blueprint: Blueprint
    programme: Programme
    objective: Objective
    forms: int
    item_use: int
    stimulus_use: int
    exempt: Bools
    """The columns that no limit on use or overlap counts."""
    max_overlap: int | None = None
    use_every_item: bool = False

    @classmethod
    def of(cls, blueprint: Blueprint, brief: Brief) -> Batch:
        settings, objective = brief.settings, brief.objective()
        if settings.forms * len(blueprint.ids) > MOST_CELLS:
            raise InputError(
                f"{settings.forms} forms from {len(blueprint.pool):,} items are too many at once",
                f"keep forms × items under {MOST_CELLS:,}",
            )
        objective.refine(objective.features.mean(axis=0)[None] * blueprint.lengths[1])
        anchors = named_items(blueprint.pool, settings.anchors, "assembly.anchors")
        blueprint = with_count(blueprint, "assembly.anchors", "anchor items", anchors, True)
        programme = compile_programme(blueprint)
        exempt = _exempt(blueprint, programme)
        if brief.name == "reference":
            taken = np.flatnonzero(blueprint.chosen([brief.reference])[:, 0] & ~exempt)
            subject = "items and passages of the reference form"
            blueprint = with_count(blueprint, "assembly.reference", subject, taken, False)
            programme = compile_programme(blueprint)
        # A limit on overlap alone would mean nothing if each item could be used only once.
        lifted = settings.max_overlap and "max_item_use" not in settings.model_fields_set
        use = settings.forms if lifted else settings.max_item_use
        return cls(
            blueprint, programme, objective, settings.forms,
            1 if settings.max_overlap == 0 else use, settings.max_stimulus_use or use, exempt,
            settings.max_overlap if use > 1 and settings.max_overlap else None,
            settings.use_every_item,
        )  # fmt: skip

    @cached_property
    def most_use(self) -> Floats:
        """In how many forms each column may be."""
        programme = self.programme
        limits = np.where(self.is_item, self.item_use, self.stimulus_use).clip(max=self.forms)
        return np.where(self.exempt, self.forms, limits) * programme.upper[: programme.integers]

    @cached_property
    def least_use(self) -> Floats:
        return (self.use_every_item & self.is_item & (self.most_use > 0)).astype(float)

    @cached_property
    def is_item(self) -> Bools:
        return np.arange(self.programme.integers) < self.programme.items

    @cached_property
    def counted(self) -> Bools:
        """The columns that count toward overlap."""
        return self.is_item & ~self.exempt

    @cached_property
    def units(self) -> Ints:
        """For each column, the column of its passage, or else its own."""
        units, passages = np.arange(self.programme.integers), self.blueprint.passage_of
        units[: len(passages)] = np.where(passages >= 0, passages, units[: len(passages)])
        return units

    @cached_property
    def features(self) -> Floats:
        """The objective's features for every column of the programme."""
        features = self.objective.features
        return np.pad(features, ((0, self.programme.width - len(features)), (0, 0)))

    @cached_property
    def rows(self) -> sparse.csr_array:
        """Columns × the programme's rows, without the shortfalls."""
        return self.programme.by_column[: self.programme.integers]

    @cached_property
    def row_weights(self) -> Floats:
        """What a unit outside each soft row costs; 0 for a hard row."""
        programme = self.programme
        entries = programme.by_column[programme.integers :].tocoo()
        weights = np.zeros(len(programme.row_lower))
        weights[entries.col] = -programme.costs[programme.integers + entries.row]
        return weights

    def totals(self, forms: Bools) -> Floats:
        features = self.objective.features
        return np.array([features[form[: len(features)]].sum(axis=0) for form in forms])

    def outside(self, forms: Bools) -> Floats:
        """Forms × rows: how far under its lower bound (positive) or over its upper (negative)."""
        activity = forms.astype(float) @ self.rows
        outside: Floats = activity.clip(self.programme.row_lower, self.programme.row_upper)
        return np.asarray(outside - activity)

    def penalties(self, forms: Bools) -> Floats:
        """What each form's shortfalls on soft rules cost."""
        if self.programme.width == self.programme.integers:
            return np.zeros(len(forms))
        return np.abs(self.outside(forms)) @ self.row_weights

    def losses(self, forms: Bools) -> Floats:
        losses: Floats = self.objective.pieces(self.totals(forms)).max(axis=-1)
        return losses + self.penalties(forms)

    def solution(self, form: Bools) -> Floats:
        """A form as a solution of the programme, with its shortfalls."""
        programme = self.programme
        shortfalls = programme.by_column[programme.integers :] @ self.outside(form[None])[0]
        return np.append(form, shortfalls.clip(0))


def with_count(
    blueprint: Blueprint, name: str, subject: str, columns: Ints, included: bool
) -> Blueprint:
    """The blueprint with one more rule, by which every form holds all these columns, or none."""
    if not len(columns):
        return blueprint
    count = float(len(columns) * included)
    clause = Total(
        origin=Origin(name), subject=subject, lower=count, upper=count,
        columns=columns, values=np.ones(len(columns)),
    )  # fmt: skip
    return replace(blueprint, clauses=(*blueprint.clauses, clause))


def _exempt(blueprint: Blueprint, programme: Programme) -> Bools:
    """What a rule puts in every form, and what comes with that: its passage or its group."""
    exempt: Bools = programme.lower[: programme.integers] > 0
    groups = [
        clause.columns
        for clause in blueprint.clauses
        if isinstance(clause, Together) and not clause.weight
    ]
    passages = range(len(blueprint.pool), len(blueprint.ids))
    groups += [np.append(blueprint.members(passage), passage) for passage in passages]
    while begun := [group for group in groups if 0 < exempt[group].sum() < len(group)]:
        exempt[np.concatenate(begun)] = True
    return exempt
