"""Fixed forms from a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shadowcat.model.core import Model


def assemble(model: Model) -> Any:
    raise NotImplementedError("assemble is not built yet")
