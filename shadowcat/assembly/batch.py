"""A batch: sets of forms or of a panel's modules, and the limits on use and overlap among them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.layout import PartLayout, Plan
from shadowcat.assembly.objectives import Objective
from shadowcat.assembly.part import Part, Path, PathRules
from shadowcat.assembly.specification import Specification, named_items
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause, Origin, count_of
from shadowcat.errors import InputError
from shadowcat.solver.programme import compile_programme

MOST_CELLS = 20_000_000
"""Forms × items."""


@dataclass(frozen=True, eq=False)
class Batch:
    """The assembly problem. A solution is a table of forms × columns (items, then passages).

    Its rows come in sets, each with a form of every part. With `paths`, a set is a panel and its
    forms are modules, no two of which share a column. The limits on use and overlap count *tests*:
    panels if there are any, and otherwise forms.
    """

    parts: tuple[Part, ...]
    sets: int
    item_use: int
    passage_use: int
    exempt: Bools
    """The columns that no limit on use or overlap counts: anchors, and what comes with them."""
    max_overlap: int | None = None
    use_every_item: bool = False
    paths: tuple[Path, ...] = ()

    @classmethod
    def of(cls, layout: PartLayout) -> Batch:
        settings = layout.spec.settings
        parts = [_part(plan, is_module=bool(layout.stages)) for plan in layout.plans]
        forms = settings.forms * len(parts)
        if forms * len(parts[0].columns) > MOST_CELLS:
            raise InputError(
                f"{forms} forms from {len(layout.spec.pool):,} items are too many at once",
                f"keep forms × items under {MOST_CELLS:,}",
            )
        paths = _paths(layout)
        required = [part.is_required for part in parts]
        required += [path.rules.is_required for path in paths]
        group_of = linked_groups(parts[0].blueprint.with_clauses(*_clauses(parts[1:])))
        free = [np.isin(group_of, group_of[columns]) for columns in required]
        exempt = np.any(free, axis=0)
        parts = [
            _without_others(part, layout, exempt, exempt if paths else own)
            for part, own in zip(parts, free, strict=False)
        ]
        # A limit on overlap alone would mean nothing if each item could be used only once.
        unlimited = settings.max_overlap and "max_item_use" not in settings.model_fields_set
        use = (settings.forms if paths else forms) if unlimited else settings.max_item_use
        return cls(
            tuple(parts),
            settings.forms,
            item_use=1 if settings.max_overlap == 0 else use,
            passage_use=settings.max_stimulus_use or use,
            exempt=exempt,
            max_overlap=settings.max_overlap if use > 1 and settings.max_overlap else None,
            use_every_item=settings.use_every_item,
            paths=paths,
        )

    @property
    def blueprint(self) -> Blueprint:
        """The first part's. All have the same pool and columns."""
        return self.parts[0].blueprint

    @property
    def objective(self) -> Objective:
        """The first part's. When they are searched, all parts' losses have the same units."""
        return self.parts[0].objective

    @property
    def forms(self) -> int:
        return self.sets * len(self.parts)

    @property
    def forms_in_a_test(self) -> int:
        return len(self.parts) if self.paths else 1

    @property
    def tests(self) -> int:
        return self.forms // self.forms_in_a_test

    def part_of(self, form: int) -> Part:
        return self.parts[form % len(self.parts)]

    def by_test(self, forms: Bools) -> Bools:
        """Tests × columns, from the forms of whole sets."""
        if not self.paths:
            return forms
        return np.asarray(forms.reshape(-1, len(self.parts), forms.shape[1]).any(axis=1))

    def paths_through(self, forms: Sequence[int]) -> Iterator[tuple[PathRules, Ints]]:
        """The rules and the modules of each path, in any panel, that has one of these modules."""
        size = len(self.parts)
        for first in sorted({form - form % size for form in forms}):
            for path in self.paths:
                if any(form - first in path.modules for form in forms):
                    yield path.rules, np.add(path.modules, first)

    @property
    def columns(self) -> Ints:
        return self.parts[0].columns

    @property
    def no_forms(self) -> Bools:
        return np.zeros((0, len(self.columns)), dtype=bool)

    @cached_property
    def is_item(self) -> Bools:
        return self.columns < self.blueprint.columns.items.stop

    @cached_property
    def max_use(self) -> Floats:
        """In how many tests each column may be."""
        limits = np.where(self.is_item, self.item_use, self.passage_use).clip(max=self.tests)
        usable = np.any([part.is_allowed for part in self.parts], axis=0)
        if self.paths:
            usable &= ~np.all([path.rules.is_barred for path in self.paths], axis=0)
        return np.asarray(np.where(self.exempt, self.tests, limits) * usable, dtype=float)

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
    def has_partial_passages(self) -> bool:
        """Whether some passage leaves a choice of its items."""
        return any((part.leader_of != part.leader_of[self.unit_of]).any() for part in self.parts)

    @cached_property
    def has_soft_paths(self) -> bool:
        return any(path.rules.weights.any() for path in self.paths)

    def affected_by(self, forms: Sequence[int]) -> list[int]:
        """These forms, and any others whose losses depend on them."""
        paths = self.paths_through(forms) if self.has_soft_paths else ()
        return list(dict.fromkeys([*forms, *(m for _, path in paths for m in path.tolist())]))

    def losses(self, forms: Bools, numbers: Sequence[int] | None = None) -> Floats:
        """Of all the `forms`, those of the ones with these `numbers`, or of all."""
        numbers = range(len(forms)) if numbers is None else numbers
        return self.own_losses(forms[numbers], numbers) + self.path_costs(forms, numbers)

    def own_losses(self, forms: Bools, numbers: Sequence[int]) -> Floats:
        """Without what paths cost them, those of some forms, which have these `numbers`."""
        losses = np.empty(len(forms))
        for part, rows in self._by_part(forms, numbers):
            losses[rows] = part.losses(forms[rows])
        return losses

    def path_costs(self, forms: Bools, numbers: Sequence[int]) -> Floats:
        """For each module of `numbers`, what soft rules cost the worst path through it."""
        if not self.has_soft_paths:
            return np.zeros(len(numbers))
        costs = np.zeros(len(forms))
        for rules, modules in self.paths_through(numbers):
            costs[modules] = np.maximum(costs[modules], rules.penalty(forms[modules]))
        return np.asarray(costs[numbers] / [self.part_of(number).unit for number in numbers])

    def add_cuts(self, forms: Bools, numbers: Sequence[int] | None = None) -> bool:
        """Make the cuts touch the loss at these forms. Returns whether they changed."""
        changed = False
        for part, rows in self._by_part(forms, numbers):
            changed |= part.objective.add_cuts(part.totals(forms[rows]))
        return changed

    def _by_part(self, forms: Bools, numbers: Sequence[int] | None) -> list[tuple[Part, Bools]]:
        kinds = np.array(range(len(forms)) if numbers is None else numbers) % len(self.parts)
        return [(self.parts[kind], kinds == kind) for kind in set(kinds.tolist())]


def _part(plan: Plan, is_module: bool) -> Part:
    objective = plan.spec.objective()
    objective.add_cuts(objective.features.mean(axis=0)[None] * plan.blueprint.lengths[1])
    blueprint = plan.blueprint if is_module else anchored(plan.blueprint, plan.spec)
    return Part(blueprint, compile_programme(blueprint), objective, plan.name)


def _paths(layout: PartLayout) -> tuple[Path, ...]:
    if not (stages := layout.stages):
        return ()
    rules = {own: PathRules.of(anchored(own, layout.spec)) for own in set(layout.of_each_path)}
    each = zip(stages.paths, layout.of_each_path, strict=True)
    return tuple(Path(stages.name_of(path), path, rules[own]) for path, own in each)


def anchored(blueprint: Blueprint, spec: Specification) -> Blueprint:
    anchors = named_items(blueprint.pool, spec.settings.anchors, "assembly.anchors")
    return with_count(blueprint, "assembly.anchors", "anchor items", anchors, len(anchors))


def _clauses(parts: Sequence[Part]) -> Iterator[Clause]:
    return (clause for part in parts for clause in part.blueprint.besides_length)


def _without_others(part: Part, layout: PartLayout, exempt: Bools, own: Bools) -> Part:
    """The part without any reference form, nor what is `exempt` only for another part's sake."""
    references = [plan.spec.reference for plan in layout.plans if plan.spec.goal == "reference"]
    taken = np.flatnonzero(part.blueprint.columns.chosen(references).any(axis=1) & ~exempt)
    subject = "items and passages of the reference form"
    blueprint = with_count(part.blueprint, "assembly.reference", subject, taken, 0)
    subject = "items and passages that only other parts include"
    blueprint = with_count(blueprint, "other parts", subject, np.flatnonzero(exempt & ~own), 0)
    return part if blueprint is part.blueprint else part.with_blueprint(blueprint)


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
