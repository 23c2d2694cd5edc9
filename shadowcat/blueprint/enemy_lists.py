"""A column that lists each item's enemies by id."""

import re
from collections.abc import Container, Iterator

import numpy as np

from shadowcat.arrays import Ints
from shadowcat.booleans import TRUE_OR_FALSE
from shadowcat.errors import InputError, listing, suggest
from shadowcat.irt.attributes import Attribute
from shadowcat.irt.pool import Pool


def is_flag(attribute: Attribute) -> bool:
    """Whether the column marks one set of enemies as true, and so lists no ids."""
    words = {cell.casefold() for cell in attribute.cells if cell}
    return bool(words) and words <= TRUE_OR_FALSE.keys()


def enemy_pairs(lists: Attribute, ids: list[str], pool: Pool) -> Ints:
    """The pairs, as positions among `ids`, which own the cells of `lists`."""
    position = {name: at for at, name in enumerate(ids)}
    pairs = set()
    unknown = []
    for at, cell in enumerate(lists.cells):
        for name in _listed(cell or "", position):
            if name in pool.reading.left_out:
                continue
            if name not in position:
                unknown.append((ids[at], name))
            elif position[name] != at:
                pairs.add((min(at, position[name]), max(at, position[name])))
    if unknown and not pool.partial:
        raise InputError(
            f"{lists.name} lists unknown ids: "
            + listing(f"{name!r} beside {owner}" for owner, name in unknown),
            suggest(unknown[0][1], ids),
        )
    return np.array(sorted(pairs), dtype=np.intp).reshape(-1, 2)


def _listed(cell: str, ids: Container[str]) -> Iterator[str]:
    """The ids in a cell, which is cut at commas and spaces only where they are no part of one."""
    for part in [cell] if cell in ids else map(str.strip, re.split("[,;|]", cell)):
        yield from [part] if part in ids else part.split()
