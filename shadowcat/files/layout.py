"""Which columns of an item table have which role."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.files.item_models import ItemModel, find_model
from shadowcat.files.pool_settings import PoolSettings
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key

SLOPES = ("a", "log_a")
LOCATIONS = ("b", "d", "minus_d", "steps", "intercepts", "parameters")
PARAMETERS = (*SLOPES, *LOCATIONS, "c", "logit_c", "u", "logit_u", "slip", "shift")
NUMERIC = (*PARAMETERS, "scaling", "categories", "zero", "scoring")
"""The last two are mirt's d0 and ak1, ak2, ..., which mark a partial credit item."""


@dataclass(eq=False)
class Layout:
    """A table, and its headers by the roles that `[pool.columns]` knows."""

    table: Table
    settings: PoolSettings
    roles: dict[str, list[str]] = field(default_factory=dict)
    stated: set[str] = field(default_factory=set)
    """The roles that the model file gives."""
    settled: set[str] = field(default_factory=set)
    """The headers that have no role, and need no explaining."""

    def has(self, *roles: str) -> bool:
        return any(role in self.roles for role in roles)

    def headers(self, *roles: str) -> list[str]:
        return [header for role in roles for header in self.roles.get(role, ())]

    @property
    def free(self) -> list[str]:
        """The headers that nothing has explained yet."""
        taken = self.settled.union(self.headers(*self.roles))
        return [header for header in self.table.headers if header not in taken]

    def found(self, role: str) -> list[str]:
        """The headers that have a role by their names alone."""
        return [] if role in self.stated else self.headers(role)

    def move(self, role: str, to: str | None) -> None:
        """Give a role's columns another role, or none."""
        headers = self.roles.pop(role)
        if to is None:
            self.settled.update(headers)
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
            return tuple(sorted(set(self.text("dimension")) - MISSING, key=naturally))
        slopes = self.headers(*SLOPES)
        if len(slopes) < 2:
            return ("1",)
        stem = re.compile(r"^(a|alpha|slope|discrimination)([._ -]+|(?=\d))", re.IGNORECASE)
        own, stated = tuple(stem.sub("", header) for header in slopes), self.settings.dimensions
        # Other names for as many slopes rename them, and the same names only set their order.
        return stated if len(stated) == len(own) and not set(own) <= set(stated) else own


def first_filled(matrix: Floats) -> Floats:
    """Each row's first number, for a role that different rows keep in different columns."""
    values = np.full(len(matrix), np.nan)
    for column in matrix.T:
        values = np.where(np.isnan(values), column, values)
    return values


def is_whole(numbers: Floats) -> bool:
    """Whether these could be counts, ratings or codes. So could no numbers at all."""
    return bool(((numbers >= 0) & (numbers == numbers.round())).all())


def naturally(name: str) -> list[str]:
    """A key that sorts k2 before k10."""
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]
