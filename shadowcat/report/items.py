"""What the pool says of its items, for the tables that name them."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from shadowcat.arrays import Ints
from shadowcat.errors import listing
from shadowcat.irt.attributes import Attribute
from shadowcat.irt.pool import Pool

_NUMBERING = ("ID", "INDEX", "STID", "STINDEX")
_PARAMETER = re.compile(r"[ABD]\d*|A_\w+|[CGU]|PAR\d+|MODEL")
_DETAIL = re.compile(r"SE_([ABD]\d*|[CGU]|PAR\d+)|COR_[ABC]{2}|TIME[_.](INTENSITY|DISCRIMINATION)")
"""The parameters' errors, and those of response times, which would only crowd a table."""
_MOST_BYTES = 3_000_000
"""Of attributes in one table of a page."""


def item_attributes(pool: Pool, items: Ints) -> Iterator[tuple[str, Attribute]]:
    """Those that some of these items have, their passages' included, but no ids or row numbers."""
    for key, attribute in pool.attributes.items():
        if not (key.startswith("STIMULUS.") or key in _NUMBERING):
            taken = attribute.take(items)
            if not taken.missing.all():
                yield key, taken


def with_content(table: pd.DataFrame, pool: Pool) -> tuple[pd.DataFrame, str]:
    """A table of items, followed by each one's passage, its content and then its parameters.

    Attributes are in capitals, as in a blueprint. The text names any that there is no room for.
    """
    items = pool.positions(table["item"])
    attributes = {
        key: each for key, each in item_attributes(pool, items) if not _DETAIL.fullmatch(key)
    }
    left_out = _too_large(attributes)
    keys = sorted(attributes, key=lambda key: bool(_PARAMETER.fullmatch(key)))
    columns = {}
    if (passages := pool.passages.of_item[items]).max(initial=-1) >= 0:
        columns["passage"] = np.array([*pool.passages.ids, ""], dtype=object)[passages]
    for key in keys:
        attribute = attributes[key]
        numeric = attribute.numbers is not None and not attribute.is_id
        if key not in left_out and key not in table:
            columns[key] = (
                np.asarray(attribute.numbers) if numeric else np.array(attribute.cells, object)
            )
    text = f" There is no room here for {listing(left_out)}." if left_out else ""
    return pd.concat([table.reset_index(drop=True), pd.DataFrame(columns)], axis=1), text


def _too_large(attributes: Mapping[str, Attribute]) -> list[str]:
    """The largest attributes, such as the items' whole text, without which the others fit."""
    sizes = {key: _bytes(attribute) for key, attribute in attributes.items()}
    keys = sorted(sizes, key=sizes.__getitem__)
    totals = np.cumsum([sizes[key] for key in keys])
    return [key for key, total in zip(keys, totals, strict=True) if total > _MOST_BYTES]


def _bytes(attribute: Attribute) -> int:
    """Roughly, as a page holds it: a number for each item, and each distinct text once."""
    texts = () if attribute.numbers is not None else set(attribute.cells)
    return 6 * len(attribute.cells) + sum(len(ascii(text)) for text in texts)
