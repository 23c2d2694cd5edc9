"""A batch: so many forms of one blueprint, and the limits that tie them together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.objectives import Objective
from shadowcat.assembly.specification import Specification, named_items
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Together
from shadowcat.diagnosis.feasibility_checks import exactly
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
    def of(cls, blueprint: Blueprint, brief: Specification) -> Batch:
        settings, objective = brief.settings, brief.objective()
        if settings.forms * len(blueprint.columns) > MOST_CELLS:
            raise InputError(
                f"{settings.forms} forms from {len(blueprint.pool):,} items are too many at once",
                f"keep forms × items under {MOST_CELLS:,}",
            )
        objective.refine(objective.features.mean(axis=0)[None] * blueprint.lengths[1])
        anchors = named_items(blueprint.pool, settings.anchors, "assembly.anchors")
        blueprint = with_count(blueprint, "assembly.anchors", "anchor items", anchors, len(anchors))
        programme = compile_programme(blueprint)
        exempt = _exempt(blueprint, programme)
        if brief.name == "reference":
            taken = np.flatnonzero(blueprint.columns.chosen([brief.reference])[:, 0] & ~exempt)
            subject = "items and passages of the reference form"
            blueprint = with_count(blueprint, "assembly.reference", subject, taken, 0)
            programme = compile_programme(blueprint)
        # A limit on overlap alone would mean nothing if each item could be used only once.
        lifted = settings.max_overlap and "max_item_use" not in settings.model_fields_set
        use = settings.forms if lifted else settings.max_item_use
        return cls(
            blueprint,
            programme,
            objective,
            settings.forms,
            item_use=1 if settings.max_overlap == 0 else use,
            stimulus_use=settings.max_stimulus_use or use,
            exempt=exempt,
            max_overlap=settings.max_overlap if use > 1 and settings.max_overlap else None,
            use_every_item=settings.use_every_item,
        )

    @property
    def no_forms(self) -> Bools:
        return np.zeros((0, self.programme.integers), dtype=bool)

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
        units, passages = np.arange(self.programme.integers), self.blueprint.columns.passage_of
        units[: len(passages)] = np.where(passages >= 0, passages, units[: len(passages)])
        return units

    @cached_property
    def heads(self) -> Bools:
        """The passages, and the items that have none."""
        return np.asarray(self.units == np.arange(len(self.units)))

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

    def shortfalls(self, forms: Bools) -> Floats:
        """Forms × the programme's shortfall columns."""
        signs = self.programme.by_column[self.programme.integers :]
        return np.asarray(self.outside(forms) @ signs.T).clip(0)


def with_count(
    blueprint: Blueprint, name: str, subject: str, columns: Ints, count: int
) -> Blueprint:
    """The blueprint with one more rule, by which every form holds so many of these columns."""
    if not len(columns):
        return blueprint
    return replace(blueprint, clauses=(*blueprint.clauses, exactly(count, columns, name, subject)))


def _exempt(blueprint: Blueprint, programme: Programme) -> Bools:
    """What a rule puts in every form, and what comes with that: its passage or its group."""
    included = np.flatnonzero(programme.lower[: programme.integers])
    unit_of = linked(blueprint)
    return np.isin(unit_of, unit_of[included])


def linked(blueprint: Blueprint, passages: bool = True) -> Ints:
    """A label for each column, shared by those that all-or-none groups, or `passages`, link."""
    groups = [c.columns for c in blueprint.clauses if isinstance(c, Together) and not c.weight]
    links = [(group[0], other) for group in groups for other in group[1:]]
    if passages:
        links += [link for link in enumerate(blueprint.columns.passage_of.tolist()) if link[1] >= 0]
    one, other = np.array(links, dtype=np.intp).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(one)), (one, other)), shape=(len(blueprint.columns),) * 2)
    return connected_components(graph.tocsr(), directed=False)[1]
