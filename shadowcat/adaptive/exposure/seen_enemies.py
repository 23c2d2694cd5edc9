"""The enemies of the items that a returning examinee has seen, which are often their clones."""

from __future__ import annotations

import numpy as np

from shadowcat.adaptive.field_test.placement import FieldItems
from shadowcat.arrays import Bools, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause, Pairs, Total


def enemies_of(seen: Ints, blueprint: Blueprint, field_ids: FieldItems | None) -> Bools:
    """Which of a design's columns are enemies of those `seen`, or of their passages."""
    first = len(blueprint.columns)
    was_seen = np.zeros(first + len(field_ids.ids if field_ids else ()), dtype=bool)
    was_seen[:first] = blueprint.columns.chosen([seen[seen < first]])[:, 0]
    was_seen[seen] = True
    found = np.zeros_like(was_seen)
    for clause in blueprint.clauses:
        for members in _enemy_sets(clause):
            found[members[was_seen[members].any(axis=1)]] = True
    for item, in_pool in enumerate(field_ids.pool_enemies if field_ids else ()):
        assert field_ids
        enemies = [*in_pool.tolist(), *(first + other for other in field_ids.field_enemies[item])]
        found[first + item] |= was_seen[enemies].any()
        found[enemies] |= was_seen[first + item]
    return found & ~was_seen


def _enemy_sets(clause: Clause) -> list[Ints]:
    """A table with a set in each row, if the clause is an Enemy rule's."""
    if isinstance(clause, Pairs):
        return [clause.pairs]
    at_most_one = not clause.adjustable and clause.lower < clause.upper == 1
    return [clause.columns[None]] if isinstance(clause, Total) and at_most_one else []
