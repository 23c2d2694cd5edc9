"""Field-test items from their table, and the enemy rules that reach across to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from shadowcat.adaptive.field_test.placement import FieldItems
from shadowcat.arrays import Ints
from shadowcat.blueprint.blueprint import Blueprint, named_rules
from shadowcat.blueprint.clauses import Clause
from shadowcat.blueprint.rules import Context, Enemies, Rule
from shadowcat.errors import InputError, Problems, listing
from shadowcat.files.item_models import HIGHEST_SCORE
from shadowcat.files.table import Table
from shadowcat.irt.attributes import stacked
from shadowcat.irt.pool import Pool


@dataclass(frozen=True)
class _Resolved(Rule):
    """An enemy rule, as far as it is about the pool."""

    parts: tuple[Clause, ...]

    def clauses(self, context: Context) -> Iterator[Clause]:
        return iter(self.parts)


class FieldTestTable:
    """The field-test items beside a pool. Enemy rules see both as one table."""

    def __init__(self, table: Table, items: Pool, pool: Pool, problems: Problems) -> None:
        self.items = items
        self._table = table
        self._size = len(pool)
        if clashes := sorted(set(self.items.ids) & {*pool.ids, *pool.passages.ids}):
            raise InputError(
                f"the pool already has {listing(clashes)}",
                "give field-test items ids of their own, in a column id; take out any that have"
                " been calibrated and have joined the pool",
                table.name,
            )
        sizes = len(pool), len(self.items)
        self._attributes = stacked([pool.attributes, self.items.attributes], sizes)
        both = replace(pool, ids=pool.ids + self.items.ids, attributes=self._attributes)
        self._context = Context.of(both)
        self._pairs: set[tuple[int, int]] = set()
        """Enemies of which one or both are field-test items, which are numbered after the pool."""
        if "ENEMIES" in self.items.attributes:
            with problems.gather(table.name):
                self._split(Enemies("ENEMIES"))

    def separate(self, rules: Sequence[Rule], problems: Problems) -> list[Rule]:
        """The rules for the pool alone. What enemy rules say of field-test items is kept here."""
        kept = []
        for rule in named_rules(rules):
            if not rule.covers_field_items():
                kept.append(rule)
                continue
            with problems.gather(rule.file or f"rule {rule.name}", rule.row):
                parts = self._split(rule)
                resolved = _Resolved(parts, name=rule.name, file=rule.file, row=rule.row)
                kept.append(replace(resolved, applies_to=rule.applies_to))
        return kept

    def _split(self, rule: Rule) -> tuple[Clause, ...]:
        clauses = list(rule.clauses(self._context))
        for enemies in (members for clause in clauses for members in clause.enemy_sets().tolist()):
            if max(enemies, default=0) >= self._size:
                self._pairs.update(p for p in combinations(enemies, 2) if max(p) >= self._size)
        return tuple(clause.before(self._size) for clause in clauses)

    def field_items(self, blueprint: Blueprint) -> FieldItems:
        items = self.items
        size = self._size
        enemies: list[set[int]] = [set() for _ in items.ids]
        for pair in self._pairs:
            for one, other in (pair, pair[::-1]):
                if one >= size:
                    enemies[one - size].add(other)
        passages = blueprint.columns.passages
        columns = {name: at for at, name in enumerate(blueprint.columns.ids[passages], size)}
        homes = np.array([*(columns.get(name, -1) for name in items.passages.ids), -1])
        passage_of = homes[items.passages.of_item]
        new = [tuple(items.passages.members[at].tolist()) for at in np.flatnonzero(homes[:-1] < 0)]
        single = np.flatnonzero((items.passages.of_item < 0) | (passage_of >= 0)).tolist()
        if items.parameters is not None and items.dimensions != blueprint.pool.dimensions:
            raise InputError(
                "the field-test items' slopes are not on the pool's dimensions",
                "name the slope columns as the pool does, or leave the parameters out",
                self._table.name,
            )
        return FieldItems(
            items.ids,
            passage_of,
            (*new, *((item,) for item in single)),
            tuple(np.array(sorted(e for e in some if e < size), np.intp) for some in enemies),
            tuple(frozenset(e - size for e in some if e >= size) for some in enemies),
            self._top_scores(),
            self._attributes,
            items.parameters,
        )

    def _top_scores(self) -> Ints:
        """From the parameters, or else the column max_score, or else 1."""
        if self.items.parameters is not None:
            return self.items.parameters.top_scores
        ids = list(self.items.reading.tables[0].rows.values())
        stated = stated_top_scores(self._table, ids)
        return np.array([stated.get(name, 1) for name in self.items.ids], dtype=int)


def stated_top_scores(table: Table, ids: Sequence[str]) -> dict[str, int]:
    """The filled cells of the column max_score, by the `ids` of their rows."""
    problems = Problems()
    tops = table.numbers(table.find("MAX_SCORE"), problems)
    wrong = ~(np.isnan(tops) | np.isin(tops, range(1, HIGHEST_SCORE + 1)))
    fix = f"give a whole number from 1 to {HIGHEST_SCORE}"
    table.complain(wrong, lambda at: f"max_score is {tops[at]:g}", fix, problems)
    problems.raise_any()
    return {name: int(top) for name, top in zip(ids, tops, strict=True) if top > 0}
