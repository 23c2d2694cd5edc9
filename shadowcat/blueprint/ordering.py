"""Order rules, as a rank for each item."""

from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Ints
from shadowcat.blueprint.conditions import Scope
from shadowcat.errors import InputError, listing
from shadowcat.irt.attributes import Attribute, column_key, stacked
from shadowcat.irt.pool import Pool


class Ordering(NamedTuple):
    rule: str
    ranks: Ints


def item_ranks(name: str, pool: Pool, scope: Scope) -> Ints:
    """By the attribute `name`. One that both items and passages have puts them on one scale."""
    attribute = scope.attribute(name)
    passages = pool.passages
    alone = passages.of_item < 0
    key = column_key(name.strip("`"))
    own, shared = pool.attributes.get(key), passages.attributes.get(key)
    if own is not None and shared is not None and not own.is_id and _filled(own)[alone].any():
        both = stacked([{key: own}, {key: shared}], [len(pool), len(passages)])[key]
        uses_own = alone | ((scope.unit == "item") & _filled(own))
        rows = np.where(uses_own, np.arange(len(pool)), len(pool) + passages.of_item)
        return _ranks(both.take(rows), pool.ids)
    if scope.unit == "item":
        return _ranks(attribute, pool.ids)
    ranks = _ranks(attribute, passages.ids)
    return np.append(ranks, ranks.max() + 1)[passages.of_item]  # stand-alone items come last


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
