"""The [assembly] section of the model file."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from shadowcat.irt.priors import FARTHEST
from shadowcat.section import Keyword, Listed, Names, Numbers, Section

MOST_FORMS = 500
MOST_ABILITIES = 100

GoalName = Literal[
    "information", "parallel", "maximin", "target", "expected-score", "reference", "minimise",
    "maximise", "a-optimal", "as-optimal", "d-optimal", "ds-optimal", "c-optimal", "none",
]  # fmt: skip
Curve = Annotated[Literal["information", "expected-score"], Keyword]
Abilities = Annotated[
    tuple[Annotated[tuple[Annotated[float, Field(ge=-FARTHEST, le=FARTHEST)], ...], Listed], ...],
    Listed,
    Field(min_length=1, max_length=MOST_ABILITIES),
]
"""Points of the scale: each a number, or a list with a number for every dimension."""


class AssemblySettings(Section):
    forms: int = Field(1, ge=1, le=MOST_FORMS)
    objective: Annotated[GoalName | None, Keyword] = None
    theta: Abilities | None = None
    target: Annotated[tuple[Annotated[float, Field(ge=-1e9, le=1e9)], ...], Listed] | None = None
    weights: Numbers | None = None
    attribute: Names = ()
    reference: Names = ()
    match: Annotated[tuple[Curve, ...], Listed, Field(min_length=1)] = (
        "information",
        "expected-score",
    )
    max_item_use: int = Field(1, ge=1)
    max_stimulus_use: int | None = Field(None, ge=1)
    max_overlap: int | None = Field(None, ge=0)
    anchors: Names = ()
    use_every_item: bool = False
    gap: float | None = Field(None, ge=0, lt=1)

    @field_validator("objective", mode="before")
    @classmethod
    def _either_spelling(cls, name: Any) -> Any:
        return name.lower().replace("mize", "mise") if isinstance(name, str) else name
