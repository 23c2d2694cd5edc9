"""Which columns of an item table have which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.files.item_models import ItemModel, find_model
from shadowcat.files.items.ambiguities import Ambiguities, Offer
from shadowcat.files.pool_settings import LOCATIONS, PARAMETERS, SLOPES, PoolSettings
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key

NUMERIC = (*PARAMETERS, "scaling", "categories", "zero", "scoring")
"""The last two are mirt's d0 and ak1, ak2, ..., which mark a partial credit item."""


@dataclass(eq=False)
class Layout:
    """A table, and its headers by the roles that `[pool.columns]` knows."""

    table: Table
    settings: PoolSettings
    ambiguities: Ambiguities
    """Of all the pool's tables."""
    roles: dict[str, list[str]] = field(default_factory=dict)
    stated: set[str] = field(default_factory=set)
    """The roles that the model file gives."""
    ignored: set[str] = field(default_factory=set)
    """The headers that are known to have no role."""

    def has(self, *roles: str) -> bool:
        return any(role in self.roles for role in roles)

    def headers(self, *roles: str) -> list[str]:
        return [header for role in roles for header in self.roles.get(role, ())]

    @property
    def unassigned(self) -> list[str]:
        """The headers that have no role yet, and are not known to have none."""
        taken = self.ignored.union(self.headers(*self.roles))
        return [header for header in self.table.headers if header not in taken]

    def inferred(self, *roles: str) -> list[str]:
        """The headers that have a role by their names alone, for the first role that has any."""
        return next(filter(None, (self.headers(r) for r in roles if r not in self.stated)), [])

    def offer(self, cause: str, *offers: Offer, instead_of: Sequence[str] = ()) -> None:
        """Ask which role some columns have, and take back what was asked of those `instead_of`."""
        self.ambiguities.withdraw(instead_of)
        self.ambiguities.column(self.table.name, cause, *offers)

    def ask_setting(self, key: str, cause: str, values: Mapping[Any, str]) -> None:
        """Ask for a key of [pool]: its `values`, the likeliest first, with when each is right."""
        offers = (Offer(key, value, when) for value, when in values.items())
        self.ambiguities.setting(self.table.name, cause, *offers)

    def move(self, role: str, to: str | None) -> None:
        """Give a role's columns another role, or none."""
        headers = self.roles.pop(role)
        if to is None:
            self.ignored.update(headers)
        else:
            self.roles[to] = [*self.headers(to), *headers]

    def text(self, role: str) -> list[str]:
        return list(self.table.text(column_key(self.roles[role][0]) if self.has(role) else None))

    def matrix(self, headers: list[str]) -> Floats:
        """Rows × these columns, with NaN for what is no number."""
        columns = [self.table.values(column_key(header)) for header in headers]
        return np.array(columns).reshape(len(headers), len(self.table)).T

    def values(self, role: str) -> Floats:
        return first_filled(self.matrix(self.headers(role)))

    def numbers(self, headers: list[str]) -> Floats:
        """All the numbers in these columns."""
        values = self.matrix(headers)
        return values[~np.isnan(values)]

    def filled(self, *roles: str) -> Bools:
        """The rows that have a number in any of these roles."""
        return np.asarray(~np.isnan(self.matrix(self.headers(*roles))).all(axis=1))

    @property
    def blank(self) -> Bools:
        """The rows that have nothing for a location, not even a badly written number."""
        cells = [self.table.attribute(column_key(h)).cells for h in self.headers(*LOCATIONS)]
        return np.array([not any(row) for row in zip([""] * len(self.table), *cells, strict=True)])

    @property
    def models(self) -> list[ItemModel | None]:
        """The model that each row names, or else that of `pool.model`."""
        default = self.settings.model or ""
        return [find_model(default if cell in MISSING else cell) for cell in self.text("model")]

    @property
    def names_models(self) -> bool:
        return self.has("model") or self.settings.model is not None

    @property
    def dimensions(self) -> tuple[str, ...]:
        """The names of the abilities that the slopes are on."""
        if self.has("dimension"):
            return tuple(sorted(set(self.text("dimension")) - MISSING, key=natural_key))
        slopes = self.headers(*SLOPES)
        if len(slopes) < 2:
            return ("1",)
        stem = re.compile(r"^(a|alpha|slope|discrimination)([._ -]+|(?=\d))", re.IGNORECASE)
        own = tuple(stem.sub("", header) for header in slopes)
        stated = self.settings.dimensions
        # pool.dimensions renames the slopes if it gives other names, and else only orders them.
        return stated if len(stated) == len(own) and not set(own) <= set(stated) else own


def first_filled(matrix: Floats) -> Floats:
    """Each row's first number, for a role that different rows keep in different columns."""
    values = np.full(len(matrix), np.nan)
    for column in matrix.T:
        values = np.where(np.isnan(values), column, values)
    return values


def natural_key(name: str) -> list[str]:
    """A key that sorts k2 before k10."""
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]
