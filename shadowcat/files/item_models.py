"""The item models by name, and one row's parameters turned into slope-intercept form."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from shadowcat.errors import InputError, counted, suggest
from shadowcat.irt.families import Kind

LARGEST = 1000.0
HIGHEST_SCORE = 100


class ItemModel(NamedTuple):
    name: str
    kind: Kind
    letters: str
    """The parameters in TestDesign's order; for a polytomous model the b repeats."""
    aliases: tuple[str, ...] = ()

    @property
    def polytomous(self) -> bool:
        return self.kind in (Kind.GRADED, Kind.PARTIAL_CREDIT)


MODELS = {
    model.name: model
    for model in [
        ItemModel("1PL", Kind.LOGISTIC, "b", ("1", "RASCH")),
        ItemModel("2PL", Kind.LOGISTIC, "ab", ("2",)),
        ItemModel("3PL", Kind.LOGISTIC, "abc", ("3",)),
        ItemModel("4PL", Kind.LOGISTIC, "abcu"),
        ItemModel("2PNO", Kind.NORMAL_OGIVE, "ab", ("2PN", "2NO", "2PO", "NO2")),
        ItemModel("3PNO", Kind.NORMAL_OGIVE, "abc", ("3PN", "3NO", "3PO", "NO3")),
        ItemModel("PC", Kind.PARTIAL_CREDIT, "b", ("4", "PCM")),
        ItemModel("GPC", Kind.PARTIAL_CREDIT, "ab", ("5", "GPCM")),
        ItemModel("GR", Kind.GRADED, "ab", ("6", "GRM", "GRADED")),
    ]
}
_BY_NAME = {name: model for model in MODELS.values() for name in (model.name, *model.aliases)}


def find_model(text: str) -> ItemModel | None:
    """The model with this name, in any case, with or without an M for multidimensional."""
    name = re.sub(r"[\s_-]", "", text).upper()
    return _BY_NAME.get(name) or _BY_NAME.get(name.removeprefix("M"))


def model_named(text: str) -> ItemModel:
    model = find_model(text)
    if model is None:
        raise InputError(f"the model {text[:40]!r} is not known", suggest(text, MODELS))
    return model


class Item(NamedTuple):
    """One row of a Bank."""

    kind: Kind
    slopes: list[float]
    intercepts: list[float]
    lower: float
    upper: float


@dataclass
class Written:
    """One item's parameters as the table gives them. What is left blank is empty, or NaN."""

    model: ItemModel
    slopes: list[float] = field(default_factory=list)
    difficulties: list[float] = field(default_factory=list)
    intercepts: list[float] = field(default_factory=list)
    lower: float = math.nan
    upper: float = math.nan

    @classmethod
    def by_position(cls, model: ItemModel, values: list[float]) -> Written:
        wanted = len(model.letters)
        if len(values) < wanted or (len(values) > wanted and not model.polytomous):
            names = ", ".join(model.letters) + ("1, b2, ..." if model.polytomous else "")
            raise InputError(
                f"a {model.name} item has {counted(len(values), 'parameter')} here, and needs"
                f" {'at least ' * model.polytomous}{wanted} ({names})",
                "correct the parameters or the model's name",
            )
        slopes, rest = (values[:1], values[1:]) if "a" in model.letters else ([], values)
        if model.polytomous:
            return cls(model, slopes, rest)
        return cls(model, slopes, rest[:1], [], *rest[1:])

    def item(self, scaling: float) -> Item:
        self._check_counts()
        model, slopes = self.model, self.slopes or [1.0]
        lower = 0.0 if math.isnan(self.lower) else self.lower
        upper = 1.0 if math.isnan(self.upper) else self.upper
        intercepts = self.intercepts or [-slopes[0] * b for b in self.difficulties]
        if self.difficulties and model.kind == Kind.PARTIAL_CREDIT:
            intercepts = list(accumulate(intercepts))
        self._check_values(slopes, intercepts, lower, upper)
        factor = 1.0 if model.kind == Kind.NORMAL_OGIVE else scaling
        scaled = [[factor * value for value in part] for part in (slopes, intercepts)]
        return Item(model.kind, scaled[0], scaled[1], lower, upper)

    def _check_counts(self) -> None:
        model, steps = self.model, self.difficulties or self.intercepts
        if self.difficulties and self.intercepts:
            raise InputError("the item has both a difficulty and an intercept", "keep one")
        if self.difficulties and len(self.slopes) > 1:
            raise InputError(
                "with several slopes, b is ambiguous: papers differ in its sign and scale",
                "give the intercept d of logit = a·θ + d instead: d = -b if your model is a·θ - b,"
                " d = -b × sum(a) if it is a·(θ - b), and d = -b × |a| if b is Reckase's MDIFF",
            )
        lacking = "a" if "a" in model.letters and not self.slopes else "" if steps else "b"
        if lacking or ("c" in model.letters and math.isnan(self.lower)):
            raise InputError(
                f"this {model.name} item has no {lacking or 'c'}",
                "fill it in, or correct the model's name",
            )
        if "u" in model.letters and math.isnan(self.upper):
            raise InputError("this 4PL item has no upper asymptote", "give it in the column u")
        if len(steps) > HIGHEST_SCORE:
            raise InputError(f"the item has over {HIGHEST_SCORE} steps", "merge some scores")
        if len(steps) > 1 and not model.polytomous:
            raise InputError(
                f"this {model.name} item has {len(steps)} steps", "use the model GPC, PC or GR"
            )

    def _check_values(
        self, slopes: list[float], intercepts: list[float], lower: float, upper: float
    ) -> None:
        name, given = self.model.name, [*slopes, *self.difficulties, *self.intercepts]
        if any(map(math.isnan, given)):
            raise InputError("a parameter is blank before others", "fill them in from the left")
        if abs(extreme := max(given, key=abs)) > LARGEST:
            raise InputError(
                f"a parameter is {extreme:g}, beyond ±{LARGEST:g}", "check its decimal mark"
            )
        if len(slopes) == 1 and slopes[0] <= 0:
            raise InputError(
                f"the slope is {slopes[0]:g}",
                "give a slope above 0; reverse-score the item if need be",
            )
        if not 0 <= lower < upper <= 1:
            raise InputError(
                f"the asymptotes are {lower:g} and {upper:g}",
                "give a lower one (c) from 0, below an upper one of at most 1",
            )
        if (lower and "c" not in self.model.letters) or (upper < 1 and name != "4PL"):
            raise InputError(
                f"a {name} item cannot have the asymptotes {lower:g} and {upper:g}",
                "clear them, or correct the model's name",
            )
        if self.model.kind == Kind.GRADED and any(b > a for a, b in pairwise(intercepts)):
            raise InputError(
                "the thresholds of this graded item are out of order",
                "give rising b1, b2, ... (or falling d1, d2, ...), or use the model GPC",
            )
