"""The [assembly] section of the model file."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator

from shadowcat.errors import suggest
from shadowcat.files.table import MISSING
from shadowcat.irt.priors import FARTHEST
from shadowcat.section import Keyword, Length, Listed, Names, Numbers, Section, settings_key

MOST_FORMS = 500
MOST_ABILITIES = 100
MOST_PARTS = 50
EACH_PART = ("each part", "each module")
"""What APPLIES_TO says of a rule that holds in every part."""
EACH_PATH = "each path"
ANY_MODULE = "*"
"""In the name of a path."""
_RESERVED = ("", "na", ANY_MODULE, EACH_PATH, *EACH_PART)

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
ByStage = Annotated[tuple[Numbers, ...], Listed]
"""Some numbers for each stage after the first."""


class ObjectiveSettings(Section):
    """The objective, of all the forms or of one part."""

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

    @field_validator("objective", mode="before")
    @classmethod
    def _either_spelling(cls, name: Any) -> Any:
        return name.lower().replace("mize", "mise") if isinstance(name, str) else name


class PartSettings(ObjectiveSettings):
    """One [[assembly.part]]: a kind of form, or with a `stage` a module of a panel."""

    name: Annotated[str, Field(coerce_numbers_to_str=True, min_length=1, max_length=40)]
    length: Length = None
    stage: int | None = Field(None, ge=1)
    next: Names = ()
    score_cuts: Annotated[tuple[int, ...], Listed] = ()

    @field_validator("name")
    @classmethod
    def _usable_in_lists(cls, name: str) -> str:
        if re.search("[,;|>]", name):
            raise ValueError("must hold none of , ; | >")
        if name.strip() in MISSING or name.strip().casefold() in _RESERVED:
            raise ValueError(f"cannot be {name!r}, which has another meaning in APPLIES_TO")
        return name.strip()


class RoutingSettings(Section):
    by: Annotated[Literal["score", "estimate"], Keyword] = "score"
    cuts: ByStage = ()
    shares: ByStage = ()

    @field_validator("cuts", "shares", mode="before")
    @classmethod
    def _one_stage(cls, given: Any) -> Any:
        """A plain list of numbers is that of the second stage."""
        is_list = isinstance(given, list | tuple) and given
        return [given] if is_list and all(isinstance(x, Real) for x in given) else given


class AssemblySettings(ObjectiveSettings):
    forms: int = Field(1, ge=1, le=MOST_FORMS)
    max_item_use: int = Field(1, ge=1)
    max_stimulus_use: int | None = Field(None, ge=1)
    max_overlap: int | None = Field(None, ge=0)
    anchors: Names = ()
    use_every_item: bool = False
    gap: float | None = Field(None, ge=0, lt=1)
    part: tuple[PartSettings, ...] = ()
    routing: RoutingSettings = RoutingSettings()

    @field_validator("part", mode="before")
    @classmethod
    def _each_part(cls, given: Any) -> Any:
        tables = given if isinstance(given, list | tuple) else [given]
        if len(tables) > MOST_PARTS:
            raise ValueError(f"give at most {MOST_PARTS} parts")
        parts = [_part(table, number) for number, table in enumerate(tables, 1)]
        names = [part.name.casefold() for part in parts]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"give each part its own name, since two are called {twice[0]!r}")
        return parts


def _part(table: Any, number: int) -> PartSettings:
    """The part, or an error that says which one is wrong, and in which key."""
    if not isinstance(table, Mapping):
        raise ValueError("begin each part with the line [[assembly.part]], and give it a name")
    given = {settings_key(str(key)): value for key, value in table.items()}
    place = f"in part {str(given.get('name', number))[:40]}"
    for key in given:
        if key not in PartSettings.model_fields:
            fix = suggest(key, PartSettings.model_fields)
            shared = key in AssemblySettings.model_fields
            fix = "put it under [assembly], above the parts" if shared else fix
            raise ValueError(f"{place} there is no setting {key}; {fix}")
    try:
        return PartSettings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        message = re.sub(r"^(Value error, |Input |Tuple |String )", "", first["msg"])
        message = "must be given" if first["type"] == "missing" else message
        raise ValueError(f"{place}, {first['loc'][0]} {message}") from None
