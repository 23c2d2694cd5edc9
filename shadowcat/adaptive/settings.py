"""The sections of the model file that govern an adaptive test."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from shadowcat.irt.settings import AbilitySettings
from shadowcat.section import Keyword, Section


class SelectionSettings(Section):
    criterion: Annotated[str | Callable[..., Any] | None, Keyword] = None
    refresh: Annotated[Literal["always"], Keyword] = "always"


class ExposureSettings(Section):
    method: Annotated[Literal["eligibility", "none"], Keyword] = "eligibility"
    max_rate: float = Field(0.25, gt=0, le=1)


class SolverSettings(Section):
    gap: float = Field(0.005, ge=0, lt=1)
    time_limit: float = Field(2.0, gt=0)


class AdaptiveSettings(Section):
    ability: AbilitySettings = AbilitySettings()
    selection: SelectionSettings = SelectionSettings()
    exposure: ExposureSettings = ExposureSettings()
    solver: SolverSettings = SolverSettings()
