"""Order rules, as a rank for each item."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shadowcat.arrays import Bools, Ints
from shadowcat.blueprint.rules import Context, Order
from shadowcat.errors import InputError, listing
from shadowcat.irt.attributes import Attribute, column_key, stacked


@dataclass(frozen=True, eq=False)
class Ordering:
    rule: Order
    ranks: Ints


def ordering(rule: Order, context: Context) -> Ordering:
    """An attribute that both items and passages have puts them on one scale."""
    pool, attribute = context.pool, context.scope.attribute(rule.attribute)
    key, stimuli = column_key(rule.attribute.strip("`")), pool.passages
    alone, on_items = stimuli.of_item < 0, rule.unit == "item"
    own, shared = pool.attributes.get(key), stimuli.attributes.get(key)
    if own is not None and shared is not None and not own.is_id and _filled(own)[alone].any():
        both = stacked([{key: own}, {key: shared}], [len(pool), len(stimuli)])[key]
        itself = alone | (on_items & _filled(own))
        rows = np.where(itself, np.arange(len(pool)), len(pool) + stimuli.of_item)
        return Ordering(rule, _ranks(both.take(rows), pool.ids))
    if on_items:
        return Ordering(rule, _ranks(attribute, pool.ids))
    ranks = _ranks(attribute, stimuli.ids)
    return Ordering(rule, np.append(ranks, ranks.max() + 1)[stimuli.of_item])  # the others last


def _filled(attribute: Attribute) -> Bools:
    return np.array([bool(cell) for cell in attribute.cells])


def _ranks(attribute: Attribute, ids: tuple[str, ...]) -> Ints:
    if attribute.missing.any():
        lacking = (ids[at] for at in np.flatnonzero(attribute.missing))
        raise InputError(
            f"{attribute.name} sets the order but is missing for {listing(lacking)}",
            "give each a value",
        )
    apart = attribute.exact or attribute.is_id
    texts = [f"{attribute.spelling(str(cell))} {cell if apart else ''}" for cell in attribute.cells]
    keys = np.array(texts) if attribute.numbers is None else attribute.numbers
    return np.unique(keys, return_inverse=True)[1]
