"""Tables as a page holds them, and the one format of their numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from shadowcat.arrays import Floats

_ACRONYMS = ("csem", "mc", "mse", "rmsd", "rmse", "sd", "se")
_GROUPED_FROM = 10_000
"""Smaller numbers have no separator, since they may be years."""
_LONG = 2000
"""A longer table keeps only the digits that it shows."""


@dataclass(frozen=True)
class PageColumn:
    name: str
    heading: str
    kind: Literal["number", "time", "text"]
    values: list[Any]
    """Numbers, milliseconds since 1970, or places in `labels`. None is a blank."""
    digits: int = 0
    labels: list[str] | None = None
    links: list[str] | None = None
    """The address to which each cell leads, or a blank."""

    def cell(self, row: int) -> str:
        """What `cell` in static/tables.js gives, for the rows that are there before it runs."""
        value = self.values[row]
        if value is None:
            return ""
        if self.labels is not None:
            return self.labels[int(value)]
        if self.kind == "time":
            return f"{pd.Timestamp(value, unit='ms'):%Y-%m-%d %H:%M:%S}"
        return number(float(value), self.digits)


def number(value: float, digits: int) -> str:
    separator = "," if abs(value) >= _GROUPED_FROM else ""
    return f"{value:z{separator}.{digits}f}".replace("inf", "∞")


def digits_of(values: Floats) -> int:
    """The decimals of a whole column: three, unless its numbers are whole, large or tiny."""
    finite = np.abs(values[np.isfinite(values)])
    if (finite == finite.round()).all():
        return 0
    if np.median(finite) >= 100:
        return 1
    return int(np.clip(1 - math.floor(math.log10(finite.max())), 3, 6))


def page_columns(table: pd.DataFrame) -> list[PageColumn]:
    return [_column(str(name), values) for name, values in table.items()]


def with_links(columns: list[PageColumn], links: Mapping[str, Sequence[str]]) -> list[PageColumn]:
    return [replace(c, links=list(links[c.name])) if c.name in links else c for c in columns]


def _heading(name: str) -> str:
    """A column's name as words. Any that is not a plain name, such as a setting's, is kept."""
    if not re.fullmatch(r"[^\W_]+(_[^\W_]+)*", name):
        return name
    return " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))


def _column(name: str, values: pd.Series) -> PageColumn:
    heading = _heading(name)
    values = values.infer_objects()
    if pd.api.types.is_datetime64_any_dtype(values):
        since = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
        milliseconds = np.asarray(since / pd.Timedelta(1, "ms"), np.float64)
        return PageColumn(name, heading, "time", _listed(milliseconds, 0))
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(float, na_value=np.nan)
        digits = digits_of(numbers)
        kept = digits if len(numbers) > _LONG else digits + 4
        return PageColumn(name, heading, "number", _listed(numbers, kept), digits)
    codes, distinct = pd.factorize(values)
    labels = [_text(value) for value in distinct]
    places = _listed(np.where(codes < 0, np.nan, codes), 0)
    return PageColumn(name, heading, "text", places, labels=labels)


def _text(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return str(value)


def _listed(numbers: Floats, digits: int) -> list[Any]:
    """As short as JSON can have them. It has no infinity, so that is spelt out."""
    rounded = numbers.round(digits)
    listed = rounded.astype(object)
    whole = (rounded == rounded.round()) & (np.abs(rounded) < 2**53)
    listed[whole] = rounded[whole].astype(np.int64)
    listed[np.isnan(numbers)] = None
    listed[numbers == np.inf] = "Infinity"
    listed[numbers == -np.inf] = "-Infinity"
    return list(listed)
