"""The array types used throughout, and the conversion of arrays to JSON data."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def is_whole(numbers: Floats) -> bool:
    """Whether all are whole and not negative, as counts, ratings and codes are. True of none."""
    return bool(((numbers >= 0) & (numbers == numbers.round())).all())


def plain(value: Any) -> Any:
    """A value as strict JSON has it: no arrays, and null for what is not finite."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
