"""The [rotation] section of the model file."""

from typing import Annotated

from pydantic import Field

from shadowcat.assembly.settings import Abilities
from shadowcat.section import Names, Section, TableOf

MOST_POOLS = 50


class RotationSettings(Section):
    pools: int | None = Field(None, ge=1, le=MOST_POOLS)
    theta: Abilities | None = None
    size: int | None = Field(None, ge=1)
    max_item_use: int = Field(1, ge=1)
    max_spread: float = Field(0.005, ge=0, lt=1)
    windows: Annotated[str | None, TableOf("WINDOW", "SITE", "EXAMINEES")] = None
    rest: int = Field(1, ge=0)
    share_across_sites: bool = False
    retire_after: int | None = Field(None, ge=1)
    history: Annotated[str | None, TableOf("ITEM", "EXPOSURES", "RETIRED")] = None
    retired: Names = ()
    previous: Annotated[str | None, TableOf("POOL", "ITEM")] = None
    new_items: int = Field(20, ge=0, le=500)
