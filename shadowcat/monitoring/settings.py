"""The [monitoring] section of the model file."""

from typing import Annotated, Literal

from pydantic import Field

from shadowcat.section import Keyword, Section


class MonitoringSettings(Section):
    false_alarms: float = Field(0.05, gt=0, le=0.5)
    min_shift: float = Field(0.4, ge=0.05, le=5)
    person_false_alarms: float = Field(0.01, gt=0, le=0.5)
    simulations: int = Field(500, ge=0, le=1_000_000)
    population: Annotated[Literal["estimated", "prior"], Keyword] = "estimated"
