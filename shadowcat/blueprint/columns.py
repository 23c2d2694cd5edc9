"""The one map of columns, which numbers all that a test can show."""

from collections.abc import Sequence

import numpy as np

from shadowcat.arrays import Bools, Ints
from shadowcat.irt.pool import Pool


class ColumnMap:
    """The pool's items, then its passages if they are kept together, then any field-test items.
    Last come any forms or panels, so that a ledger counts how often each is handed out.

    Rules, programmes and exposure counts all number them so. The slices `items`, `passages`,
    `field_items` and `forms` pick each kind from an array, and `operational` the first two.
    """

    def __init__(
        self,
        pool: Pool,
        has_passages: bool,
        field_ids: tuple[str, ...] = (),
        forms: tuple[str, ...] = (),
    ) -> None:
        self._pool = pool
        operational = pool.ids + (pool.passages.ids if has_passages else ())
        self.ids = operational + field_ids + forms
        self.items = slice(0, len(pool))
        self.passages = slice(len(pool), len(operational))
        self.operational = slice(0, len(operational))
        self.field_items = slice(len(operational), len(operational) + len(field_ids))
        self.forms = slice(self.field_items.stop, len(self.ids))
        self._field_columns = {name: self.of_field_item(at) for at, name in enumerate(field_ids)}
        owner = pool.passages.of_item
        self.passage_of: Ints = np.where(has_passages & (owner >= 0), owner + len(pool), -1)
        """The column of each item's passage, or -1."""

    def __len__(self) -> int:
        return len(self.ids)

    def is_item(self, column: int) -> bool:
        """Whether a column is that of an item of the pool."""
        return column < len(self.passage_of)

    def of_field_item(self, number: int) -> int:
        """The column of the field-test item with this number, from 0."""
        return int(self.field_items.start + number)

    def of_item(self, item: str) -> int:
        """The column of the item with this id, in the pool or in the field test."""
        known = self._pool.position.get(item)
        return self._field_columns[item] if known is None else known

    def of_items(self, items: Sequence[str]) -> Ints:
        """The same for several, the pool's first. Unknown ids are refused by name."""
        field = self._field_columns
        in_pool = self._pool.positions(item for item in items if item not in field)
        return np.append(in_pool, np.array([field[item] for item in items if item in field], int))

    def members(self, passage: int) -> Ints:
        """The items of the passage in this column."""
        return self._pool.passages.members[passage - len(self.passage_of)]

    def chosen(self, tests: Sequence[Sequence[int] | Ints]) -> Bools:
        """Columns × tests: which of the pool's items each test holds, and so which passages."""
        items = np.concatenate([np.zeros(0), *tests]).astype(np.intp)
        owners = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
        table = np.zeros((len(self) + 1, len(tests)), dtype=bool)  # a last row for "no passage"
        table[items, owners] = table[self.passage_of[items], owners] = True
        return table[:-1]
