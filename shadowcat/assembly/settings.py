"""The [assembly] and [rotation] sections of the model file."""

from pydantic import Field

from shadowcat.section import Numbers, Section


class AssemblySettings(Section):
    forms: int = Field(1, ge=1)
    objective: str = "information"
    theta: Numbers | None = None
    target: Numbers | None = None
    max_item_use: int = Field(1, ge=1)


class RotationSettings(Section):
    pools: int | None = Field(None, ge=1)
    theta: Numbers = (-2, -1, 0, 1, 2)
    max_item_use: int = Field(1, ge=1)
