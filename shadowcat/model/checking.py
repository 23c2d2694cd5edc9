"""Checking a model, and adding constraints written in PuLP."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shadowcat.model.core import Model


def check(model: Model) -> Any:
    raise NotImplementedError("check is not built yet")


def variables(model: Model) -> Any:
    raise NotImplementedError("variables is not built yet")


def constrain(model: Model) -> Any:
    raise NotImplementedError("constrain is not built yet")
