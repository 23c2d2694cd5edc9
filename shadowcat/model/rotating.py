"""Rotating pools from a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shadowcat.model.core import Model


def rotate(model: Model) -> Any:
    raise NotImplementedError("rotate is not built yet")
