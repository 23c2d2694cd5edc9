"""The sections [pool] and [pool.columns] of the model file, which say how items are read."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from shadowcat.files.item_models import MODELS, find_model
from shadowcat.irt.attributes import column_key
from shadowcat.section import Keyword, Names, Section, TableOf

ID_KEYS = ("ID", "ITEM_ID", "ITEMID", "ITEM")
PASSAGE_KEYS = ("STID", "STIMULUS_ID", "PASSAGE_ID", "STIMULUS", "PASSAGE")
RECALIBRATED = "RECALIBRATED"
"""The column that marks a row whose parameters replace those that its item has further up."""
SLOPES = ("a", "log_a")
LOCATIONS = ("b", "d", "minus_d", "steps", "intercepts", "parameters")
PARAMETERS = (*SLOPES, *LOCATIONS, "c", "logit_c", "u", "logit_u", "slip", "shift")
"""The roles in `Columns` that hold an item's parameters."""


class Columns(Section):
    """The headers that have each role. Each item table uses those of them that it has."""

    id: Names = ()
    model: Names = ()
    a: Names = ()
    log_a: Names = ()
    b: Names = ()
    d: Names = ()
    minus_d: Names = ()
    c: Names = ()
    logit_c: Names = ()
    u: Names = ()
    logit_u: Names = ()
    slip: Names = ()
    steps: Names = ()
    intercepts: Names = ()
    shift: Names = ()
    parameters: Names = ()
    scaling: Names = ()
    categories: Names = ()
    dimension: Names = ()
    stimulus: Names = ()
    attributes: Names = ()

    @property
    def given(self) -> dict[str, tuple[str, ...]]:
        return {role: headers for role, headers in self if headers}

    @property
    def passage_keys(self) -> tuple[str, ...]:
        """Of the columns that may name an item's passage."""
        return tuple(map(column_key, self.stimulus)) or PASSAGE_KEYS


def _one_or_more(value: Any) -> Any:
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


class PoolSettings(Section):
    items: Annotated[str | tuple[str, ...], BeforeValidator(_one_or_more), TableOf()]
    attributes: Annotated[str | None, TableOf(*ID_KEYS, *PASSAGE_KEYS)] = None
    stimuli: Annotated[str | None, TableOf("ID", *PASSAGE_KEYS)] = None
    standard_errors: Annotated[str | None, TableOf()] = None
    scaling: float = Field(1.0, gt=0, le=100)
    on_scale: bool = False
    model: Annotated[str | None, Field(coerce_numbers_to_str=True)] = None
    where: str = ""
    offsets: Annotated[Literal["minus", "plus", "none"] | None, Keyword] = None
    padding: Annotated[float | Literal["none"] | None, Keyword] = None
    dimensions: Names = ()
    passages: bool = True
    tags: Names = ()
    codes: Names = ()
    exact: Names = ()
    select_negative: bool = False
    partial: bool = False
    columns: Columns = Columns()

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str | None) -> str | None:
        if model is not None and find_model(model) is None:
            raise ValueError(f"must be one of {', '.join(MODELS)}")
        return model

    @property
    def has_scaling(self) -> bool:
        """Whether the model states the scaling constant, and does not leave it to the default."""
        return "scaling" in self.model_fields_set
