"""A batch: several forms of one blueprint, and the limits on use and overlap between them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.objectives import Objective
from shadowcat.assembly.specification import Specification, named_items
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Origin, count_of
from shadowcat.errors import InputError
from shadowcat.solver.programme import Programme, compile_programme
from shadowcat.solver.reduction import Reduction
from shadowcat.solver.reshaping import picking

MOST_CELLS = 20_000_000
"""Forms × items."""


@dataclass(frozen=True, eq=False)
class Batch:
    """The assembly problem. A solution is a table of forms × columns (items, then passages)."""

    blueprint: Blueprint
    programme: Programme
    objective: Objective
    forms: int
    item_use: int
    passage_use: int
    exempt: Bools
    """The columns that no limit on use or overlap counts: anchors, and what comes with them."""
    max_overlap: int | None = None
    use_every_item: bool = False

    @classmethod
    def of(cls, blueprint: Blueprint, spec: Specification) -> Batch:
        settings = spec.settings
        objective = spec.objective()
        if settings.forms * len(blueprint.columns) > MOST_CELLS:
            raise InputError(
                f"{settings.forms} forms from {len(blueprint.pool):,} items are too many at once",
                f"keep forms × items under {MOST_CELLS:,}",
            )
        objective.add_cuts(objective.features.mean(axis=0)[None] * blueprint.lengths[1])
        anchors = named_items(blueprint.pool, settings.anchors, "assembly.anchors")
        blueprint = with_count(blueprint, "assembly.anchors", "anchor items", anchors, len(anchors))
        programme = compile_programme(blueprint)
        group_of = linked_groups(blueprint)
        exempt = np.isin(group_of, group_of[programme.lower[blueprint.columns.operational] > 0])
        if spec.goal == "reference":
            taken = np.flatnonzero(blueprint.columns.chosen([spec.reference])[:, 0] & ~exempt)
            subject = "items and passages of the reference form"
            blueprint = with_count(blueprint, "assembly.reference", subject, taken, 0)
            programme = compile_programme(blueprint)
        # A limit on overlap alone would mean nothing if each item could be used only once.
        unlimited = settings.max_overlap and "max_item_use" not in settings.model_fields_set
        use = settings.forms if unlimited else settings.max_item_use
        return cls(
            blueprint,
            programme,
            objective,
            settings.forms,
            item_use=1 if settings.max_overlap == 0 else use,
            passage_use=settings.max_stimulus_use or use,
            exempt=exempt,
            max_overlap=settings.max_overlap if use > 1 and settings.max_overlap else None,
            use_every_item=settings.use_every_item,
        )

    @cached_property
    def columns(self) -> Ints:
        return np.arange(len(self.blueprint.columns))

    @property
    def no_forms(self) -> Bools:
        return np.zeros((0, len(self.columns)), dtype=bool)

    @cached_property
    def is_item(self) -> Bools:
        return self.columns < self.blueprint.columns.items.stop

    @cached_property
    def is_required(self) -> Bools:
        """The columns that a rule puts in every form."""
        return self.programme.lower[self.columns] > 0

    @cached_property
    def max_use(self) -> Floats:
        """In how many forms each column may be."""
        limits = np.where(self.is_item, self.item_use, self.passage_use).clip(max=self.forms)
        return np.where(self.exempt, self.forms, limits) * self.programme.upper[self.columns]

    @cached_property
    def min_use(self) -> Floats:
        return (self.use_every_item & self.is_item & (self.max_use > 0)).astype(float)

    @cached_property
    def counts_as_overlap(self) -> Bools:
        return self.is_item & ~self.exempt

    @cached_property
    def unit_of(self) -> Ints:
        """For each column, the column of its passage, or else its own."""
        passage = np.append(self.blueprint.columns.passage_of, self.columns[~self.is_item])
        return np.where(passage < 0, self.columns, passage)

    @cached_property
    def is_unit(self) -> Bools:
        """The passages, and the discrete items."""
        return np.asarray(self.unit_of == self.columns)

    @cached_property
    def leader_of(self) -> Ints:
        """For each column, the first of those that come only with it, as in a whole passage."""
        reduction = Reduction.of(self.programme)
        return reduction.kept[reduction.column_of[self.columns]] if reduction else self.columns

    @cached_property
    def followers(self) -> sparse.csr_array:
        """Columns × columns. A leader's row marks all that come with it, itself included."""
        return sparse.csr_array(picking(self.leader_of, len(self.columns)).T)

    @cached_property
    def has_partial_passages(self) -> bool:
        """Whether some passage leaves a choice of its items."""
        return bool((self.leader_of != self.leader_of[self.unit_of]).any())

    @cached_property
    def features(self) -> Floats:
        """The objective's features for every column of the programme."""
        features = self.objective.features
        return np.pad(features, ((0, self.programme.width - len(features)), (0, 0)))

    @cached_property
    def coefficients(self) -> sparse.csr_array:
        """Columns × the programme's rows, without the shortfalls."""
        return self.programme.by_column[self.programme.columns.integers]

    @cached_property
    def row_weights(self) -> Floats:
        """What a unit of violation costs in each soft row; 0 for a hard row."""
        entries = self.programme.by_column[self.programme.columns.shortfalls].tocoo()
        weights = np.zeros(self.programme.height)
        weights[entries.col] = -self.programme.costs[self.programme.columns.shortfalls][entries.row]
        return weights

    @cached_property
    def led_features(self) -> Floats:
        """Those of each leader together with its followers."""
        return np.asarray(self.followers @ self.features[self.columns])

    @cached_property
    def led_coefficients(self) -> sparse.csr_array:
        """The same of the coefficients."""
        coefficients = sparse.csr_array(self.followers @ self.coefficients)
        coefficients.eliminate_zeros()
        return coefficients

    def totals(self, forms: Bools) -> Floats:
        features = self.objective.features
        return np.array([features[form[: len(features)]].sum(axis=0) for form in forms])

    def violations(self, forms: Bools) -> Floats:
        """Forms × rows: how far under its lower bound (positive) or over its upper (negative)."""
        sums = forms.astype(float) @ self.coefficients
        return np.asarray(sums.clip(self.programme.row_lower, self.programme.row_upper) - sums)

    def penalties(self, forms: Bools) -> Floats:
        """What each form's shortfalls on soft rules cost."""
        if self.programme.width == len(self.columns):
            return np.zeros(len(forms))
        return np.abs(self.violations(forms)) @ self.row_weights

    def losses(self, forms: Bools) -> Floats:
        losses: Floats = self.objective.pieces(self.totals(forms)).max(axis=-1)
        return losses + self.penalties(forms)

    def shortfalls(self, forms: Bools) -> Floats:
        """Forms × the programme's shortfall columns."""
        signs = self.programme.by_column[self.programme.columns.shortfalls]
        return np.asarray(self.violations(forms) @ signs.T).clip(0)


def with_count(
    blueprint: Blueprint, name: str, subject: str, columns: Ints, count: int
) -> Blueprint:
    """The blueprint with one more rule, by which every form holds `count` of these columns."""
    if not len(columns):
        return blueprint
    return blueprint.with_clauses(count_of(columns, Origin(name), subject, count, count))


def linked_groups(blueprint: Blueprint, passages: bool = True) -> Ints:
    """A label for each column, shared by those that all-or-none groups, or `passages`, link."""
    links = [(group[0], other) for group in blueprint.all_or_none_groups() for other in group[1:]]
    if passages:
        links += [link for link in enumerate(blueprint.columns.passage_of.tolist()) if link[1] >= 0]
    one, other = np.array(links, dtype=np.intp).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(one)), (one, other)), shape=(len(blueprint.columns),) * 2)
    return connected_components(graph.tocsr(), directed=False)[1]
