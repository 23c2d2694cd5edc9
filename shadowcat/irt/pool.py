"""The item pool: ids, parameters, attributes and passages."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import InputError, Problems, suggest
from shadowcat.irt.attributes import Attribute
from shadowcat.irt.bank import Bank
from shadowcat.irt.reading import Reading


@dataclass(frozen=True, eq=False)
class Passages:
    """Passages, and which of them each item belongs to."""

    ids: tuple[str, ...]
    of_item: Ints
    """Each item's passage, or -1 for a stand-alone item."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    declared: bool = False
    """Whether the model gave a table of passages, and not only ids beside the items."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def members(self) -> list[Ints]:
        order = np.argsort(self.of_item, kind="stable")
        edges = np.searchsorted(self.of_item[order], np.arange(len(self) + 1))
        return [order[edges[at] : edges[at + 1]] for at in range(len(self))]


@dataclass(frozen=True, eq=False)
class Pool:
    """The items that tests are made from."""

    ids: tuple[str, ...]
    parameters: Bank | None
    attributes: Mapping[str, Attribute]
    passages: Passages
    dimensions: tuple[str, ...] = ("1",)
    partial: bool = False
    """Whether this is part of a larger pool, so that rules may name what is not here."""
    reading: Reading = field(default_factory=Reading)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def bank(self) -> Bank:
        """The item parameters, for work that cannot do without them."""
        if self.parameters is None:
            raise InputError(
                "the pool has no item parameters",
                "give the item table columns such as a and b, or MODEL and PAR1, PAR2",
            )
        return self.parameters

    @cached_property
    def position(self) -> dict[str, int]:
        return {item: at for at, item in enumerate(self.ids)}

    @property
    def negative(self) -> Ints:
        """The items on which higher ability means a lower score: no slope is above 0."""
        if self.parameters is None:
            return np.zeros(0, np.intp)
        slopes = self.parameters.slopes
        return np.flatnonzero((slopes <= 0).all(axis=1) & (slopes < 0).any(axis=1))

    def positions(self, ids: Iterable[object]) -> Ints:
        """Where these items stand in the pool."""
        names = [str(item) for item in ids]
        problems = Problems()
        for name in [name for name in names if name not in self.position][:50]:
            problems.add(f"the pool has no item {name!r}", suggest(name, self.ids))
        problems.raise_any()
        return np.array([self.position[name] for name in names], dtype=np.intp)

    def items_of(self, passage: str) -> list[str]:
        """The ids of a passage's items; none if the pool has no such passage."""
        if passage not in self.passages.ids:
            return []
        return [self.ids[at] for at in self.passages.members[self.passages.ids.index(passage)]]

    def information(self, theta: float | Floats) -> Floats:
        """Each item's Fisher information at one ability or several, items last."""
        abilities = np.asarray(theta, dtype=float)
        if len(self.dimensions) == 1 and (abilities.ndim < 2):
            abilities = abilities[..., None]
        return self.bank.information(abilities)

    def columns(self, stem: str) -> list[str]:
        """Names of a per-dimension column in results: `theta`, or `theta_motor`, ..."""
        if len(self.dimensions) == 1:
            return [stem]
        return [f"{stem}_{dimension}" for dimension in self.dimensions]
