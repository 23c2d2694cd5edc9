"""The base of every section of the model file, and checks that settings share."""

import secrets
from collections.abc import Iterable
from numbers import Integral
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from shadowcat.errors import InputError


class Section(BaseModel):
    """Frozen settings that refuse unknown keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _keyword(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple) else [value]


def _as_range(length: Any) -> Any:
    length = length.tolist() if hasattr(length, "tolist") else length
    pair = tuple(length) if isinstance(length, list | tuple) else (length, length)
    whole = all(hasattr(end, "__index__") and not isinstance(end, bool) for end in pair)
    if length is not None and not (len(pair) == 2 and whole and 1 <= pair[0] <= pair[1]):
        raise ValueError("must be a whole number from 1, or a range such as [20, 40]")
    return None if length is None else pair


Keyword = BeforeValidator(_keyword)
"""Lets a named choice be written in any letter case, with hyphens or underscores."""

Listed = BeforeValidator(_listed)
"""Lets a single value stand for a list of one."""

Length = Annotated[tuple[int, int] | None, BeforeValidator(_as_range)]
"""The fewest and the most items, or one number for both."""

Numbers = Annotated[tuple[float, ...], Listed]
Names = Annotated[tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...], Listed]


class TableOf:
    """Marks a setting that names a table, with the column keys that its header is known by."""

    def __init__(self, *keys: str) -> None:
        self.keys = frozenset(keys)


def settings_key(name: str) -> str:
    """Keys may be written in any letter case, and with - for _."""
    return name.lower().replace("-", "_")


def checked_seed(seed: int | None) -> int:
    """The seed, or a fresh one that results can report."""
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"the seed is {seed!r}", "give a whole number from 0")
    return secrets.randbelow(10**9) if seed is None else int(seed)


def as_names(given: str | Iterable[str]) -> list[str]:
    """An argument that is one name or several, as a list with each once."""
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))
