"""The sections of the model file that govern an adaptive test."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, counted, suggest
from shadowcat.files.pool_settings import Columns
from shadowcat.irt.pool import Pool
from shadowcat.irt.scale import ScaleSettings
from shadowcat.irt.settings import AbilitySettings
from shadowcat.section import Keyword, Listed, Names, Numbers, Section, TableOf

Rate = Annotated[float, Field(gt=0, le=1)]
Risk = Annotated[float, Field(gt=0, lt=0.5)]
Method = Literal[
    "none", "eligibility", "sympson-hetter", "restricted", "randomesque", "progressive",
    "progressive-restricted", "a-stratified",
]  # fmt: skip


def _rising(values: tuple[float, ...]) -> tuple[float, ...]:
    if any(later < one for one, later in pairwise(values)) or len(values) > 100:
        raise ValueError("must be at most 100 numbers in rising order")
    return values


def _split(methods: Any) -> Any:
    return re.split(r"\s*[+,]\s*", methods) if isinstance(methods, str) else methods


Rising = AfterValidator(_rising)
_AIMED_BY = {"ds-optimal": "intentional", "as-optimal": "intentional", "c-optimal": "weights"}


class SelectionSettings(Section):
    criterion: Annotated[str | Callable[..., Any] | None, Keyword] = None
    bayesian: bool = True
    intentional: Names = ()
    weights: Numbers | None = None
    first_items: Names = ()
    start: Annotated[Literal["mean", "random"], Keyword] = "mean"
    rotate: str | None = None
    refresh: Annotated[
        Literal["always", "never", "passage", "change"] | PositiveInt | tuple[PositiveInt, ...],
        Keyword,
    ] = "always"
    refresh_change: PositiveFloat | None = None

    @property
    def has_stages(self) -> bool:
        """Whether the positions at which the shadow test is refreshed are known beforehand."""
        return self.refresh == "never" or not isinstance(self.refresh, str)

    def check_aim(self, criterion: str) -> None:
        """Refuse an optimal design criterion that lacks the setting it aims by."""
        key = _AIMED_BY.get(criterion)
        if key and not getattr(self, key):
            raise InputError(f"{criterion} needs selection.{key}", "set it in the model file")

    def intended(self, pool: Pool) -> Ints:
        """The positions of the intentional dimensions: all of them, unless some are named."""
        names = {str(at + 1): at for at in range(len(pool.dimensions))}
        names |= {name.casefold(): at for at, name in enumerate(pool.dimensions)}
        for name in self.intentional:
            if name.casefold() not in names:
                raise InputError(
                    f"selection.intentional names the dimension {name!r}, which the pool lacks",
                    suggest(name, pool.dimensions),
                )
        return np.unique([names[name.casefold()] for name in self.intentional or names])

    def composite(self, pool: Pool) -> Floats | None:
        """The weights of the composite score, if there is one."""
        size = len(pool.dimensions)
        if self.weights is not None and (len(self.weights) != size or not any(self.weights)):
            raise InputError(
                f"selection.weights is {list(self.weights)}, and the pool has"
                f" {counted(size, 'dimension')}",
                "give one weight a dimension, not all of them 0",
            )
        return None if self.weights is None else np.array(self.weights)

    def direction(self, pool: Pool) -> Floats:
        """What makes one number of an ability: the composite, or else the dimensions' mean."""
        size = len(pool.dimensions)
        weights = self.composite(pool)
        return np.full(size, 1 / size) if weights is None else weights


class ExposureSettings(Section):
    method: Annotated[tuple[Annotated[Method, Keyword], ...], BeforeValidator(_split)] = (
        "eligibility",
    )
    max_rate: Rate = 0.25
    max_overlap: Annotated[float, Field(gt=0, lt=1)] | None = None
    rate_column: str | None = None
    position_rates: Annotated[tuple[Rate, ...], Listed, Rising] = ()
    segments: Annotated[Numbers, Rising] = ()
    fading: float = Field(0.999, ge=0.9, le=1)
    ceiling: bool = True
    parameters: Annotated[str | None, TableOf("ITEM", "PROBABILITY")] = None
    candidates: int = Field(5, ge=1, le=100)
    strata: int = Field(4, ge=1, le=100)
    acceleration: float = Field(1.0, gt=0, le=10)

    @property
    def cap(self) -> float | None:
        """The cap in force: `max_rate`, unless exposure is not controlled."""
        return None if "none" in self.method else self.max_rate

    @property
    def overlap_target(self) -> float | None:
        """The same for `max_overlap`."""
        return None if "none" in self.method else self.max_overlap


class StopSettings(Section):
    se: Annotated[tuple[PositiveFloat, ...], Listed] = ()
    composite_se: PositiveFloat | None = None
    se_change: PositiveFloat | None = None
    cuts: Annotated[Numbers, Rising] = ()
    classify: Annotated[Literal["interval", "sprt"], Keyword] = "interval"
    confidence: float = Field(0.95, gt=0.5, lt=1)
    indifference: PositiveFloat | None = None
    alpha: Risk = 0.05
    beta: Risk = 0.05
    rule: Callable[..., Any] | None = None


class TimeSettings(Section):
    limit: PositiveFloat | None = None
    pace: bool = True
    speed_sd: float = Field(0.3, gt=0, le=3)
    risk: Risk = 0.02


class FieldTestSettings(Section):
    items: Annotated[str | None, TableOf("ID", "ITEM", "ITEM_ID")] = None
    count: int = Field(3, ge=1, le=200)
    positions: tuple[PositiveInt, PositiveInt] | None = None
    columns: Columns = Columns()


class ScoringSettings(Section):
    lowest_score: int = Field(0, ge=0, le=1)
    skipped: Annotated[Literal["wrong", "ignore"], Keyword] = "wrong"
    incomplete: Annotated[Literal["no-result", "wrong", "as-is"], Keyword] = "no-result"
    min_answers: PositiveInt | None = None
    subscores: str | None = None

    @property
    def stated_lowest(self) -> int | None:
        """None if the model leaves it to the default, which a table of answers may put in doubt."""
        return self.lowest_score if "lowest_score" in self.model_fields_set else None


class DeliverySettings(Section):
    kind: Annotated[Literal["adaptive", "linear", "forms", "multistage"], Keyword] = "adaptive"
    forms: Annotated[str | None, TableOf("ITEM", "ITEM_ID", "ID")] = None
    routing: Annotated[str | None, TableOf("NEXT")] = None
    together: bool = False
    theta: Annotated[Numbers, Rising] = ()
    information: Annotated[tuple[PositiveFloat, ...], Listed] = ()
    tolerance: float | None = Field(None, ge=0.005, le=0.5)

    @model_validator(mode="before")
    @classmethod
    def _kind_of_tables(cls, given: Any) -> Any:
        """Whoever names forms means them to be given."""
        if not (isinstance(given, dict) and given.get("forms")):
            return given
        return {"kind": "multistage" if given.get("routing") else "forms"} | given

    @property
    def is_fixed(self) -> bool:
        """Whether the items come from a table of forms or panels."""
        return self.kind in ("forms", "multistage")


class AccommodationSettings(Section):
    where: str = ""
    time: float = Field(1.0, ge=1, le=10)


class SolverSettings(Section):
    gap: Annotated[float, Field(ge=0, lt=1)] | None = None
    time_limit: PositiveFloat = 2.0

    @property
    def narrow_gap(self) -> float:
        """What every solve proves if that is easy."""
        return 0.005 if self.gap is None else self.gap

    def wide_gap(self, to_come: float) -> float:
        """What a hard solve proves, with this share of the test still to come."""
        return max(0.05 * to_come, self.narrow_gap) if self.gap is None else self.gap


class AdaptiveSettings(Section):
    ability: AbilitySettings = AbilitySettings()
    selection: SelectionSettings = SelectionSettings()
    exposure: ExposureSettings = ExposureSettings()
    stop: StopSettings = StopSettings()
    scoring: ScoringSettings = ScoringSettings()
    scale: ScaleSettings = ScaleSettings()
    delivery: DeliverySettings = DeliverySettings()
    accommodations: dict[str, AccommodationSettings] = Field(default_factory=dict)
    time: TimeSettings = TimeSettings()
    field_test: FieldTestSettings = FieldTestSettings()
    solver: SolverSettings = SolverSettings()

    @property
    def classifies(self) -> bool:
        """Whether tests stop on cuts. Those of a scale are for reporting, unless [stop] asks."""
        scale = self.scale
        asked = "classify" in self.stop.model_fields_set
        return bool(self.stop.cuts or (asked and (any(scale.cuts) or scale.composite.cuts)))

    def idle(self, blueprint: Blueprint) -> list[str]:
        """A note for each setting that was given but has no effect beside the others."""
        methods = " ".join(self.exposure.method)
        refresh = self.selection.refresh
        kind = self.delivery.kind
        needs = {
            "stop: classify confidence indifference alpha beta": (
                self.classifies,
                "stop.cuts, or stop.classify and the cuts of a scale",
            ),
            "time: pace speed_sd risk": (self.time.limit, "time.limit"),
            "field_test: count positions": (self.field_test.items, "field_test.items"),
            "exposure: segments position_rates rate_column max_overlap": (
                methods != "none",
                "a method",
            ),
            "exposure: parameters": ("sympson" in methods, "the method sympson-hetter"),
            "exposure: candidates": ("randomesque" in methods, "the method randomesque"),
            "exposure: strata": ("stratified" in methods, "the method a-stratified"),
            "exposure: acceleration": ("progressive" in methods, "a progressive method"),
            "selection: refresh_change": (refresh == "change", 'refresh = "change"'),
            "delivery: theta information tolerance": (kind == "linear", 'kind = "linear"'),
            "delivery: forms": (self.delivery.is_fixed, 'kind = "forms" or "multistage"'),
        }
        notes = [
            f"{section}.{key} has no effect without {needed}."
            for keys, (present, needed) in needs.items()
            for section, _, names in [keys.partition(":")]
            for key in names.split()
            if not present and key in getattr(self, section).model_fields_set
        ]
        if refresh == "passage" and not blueprint.has_passages:
            notes.append('With no passages, refresh = "passage" refreshes before every item.')
        has_blocks = blueprint.has_passages or self.selection.has_stages or kind != "adaptive"
        if self.delivery.together and not has_blocks:
            notes.append(
                "delivery.together has no effect without passages, or stages by selection.refresh."
            )
        notes += [
            f"accommodations.{name}.time has no effect without time.limit."
            for name, accommodation in self.accommodations.items()
            if accommodation.time != 1 and not self.time.limit
        ]
        if isinstance(refresh, tuple) and max(refresh, default=0) > blueprint.lengths[1]:
            notes.append("selection.refresh names a position past the end of the test.")
        return notes
