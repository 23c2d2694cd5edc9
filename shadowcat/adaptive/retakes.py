"""What a returning examinee should not be given: items seen before, and their enemies."""

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.eligibility import Exclusions
from shadowcat.arrays import Bools


def exclusions(design: Design, items: list[str], seen: bool) -> Exclusions | None:
    """The enemies of items that were `seen` are excluded too, since they are often clones."""
    if not items:
        return None
    excluded = np.zeros(len(design.columns), dtype=bool)
    excluded[design.columns.of_items(items)] = True
    return Exclusions(excluded, _enemies(design, excluded) if seen else np.zeros_like(excluded))


def _enemies(design: Design, items: Bools) -> Bools:
    """The enemies of these items, or of their passages."""
    columns = design.columns
    seen = items | columns.chosen([np.flatnonzero(items[columns.items])])[:, 0]
    found = np.zeros_like(seen)
    for clause in design.blueprint.clauses:
        sets = clause.enemy_sets()
        found[sets[seen[sets].any(axis=1)]] = True
    if design.field_test:
        field = design.field_test.items
        for number, in_pool in enumerate(field.pool_enemies):
            column = columns.of_field_item(number)
            enemies = [*in_pool.tolist(), *map(columns.of_field_item, field.field_enemies[number])]
            found[column] |= seen[enemies].any()
            found[enemies] |= seen[column]
    return found & ~seen
