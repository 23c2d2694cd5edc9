"""The item models by name, and one row's parameters turned into slope-intercept form."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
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
    aliases: str = ""
    scaling: float = 1.0
    """The constant that goes with this name, where neither the table nor the model gives one."""

    @property
    def polytomous(self) -> bool:
        return self.kind in (Kind.GRADED, Kind.PARTIAL_CREDIT)


MODELS = {
    model.name: model
    for model in [
        ItemModel("1PL", Kind.LOGISTIC, "b", "1 RASCH"),
        ItemModel("2PL", Kind.LOGISTIC, "ab", "2"),
        ItemModel("3PL", Kind.LOGISTIC, "abc", "3 DRM"),
        ItemModel("4PL", Kind.LOGISTIC, "abcu"),
        ItemModel("2PNO", Kind.NORMAL_OGIVE, "ab", "2PN 2NO 2PO NO2"),
        ItemModel("3PNO", Kind.NORMAL_OGIVE, "abc", "3PN 3NO 3PO NO3"),
        ItemModel("PC", Kind.PARTIAL_CREDIT, "b", "4 PCL PARTIALCREDIT RSM RATINGSCALE"),
        ItemModel(
            "GPC", Kind.PARTIAL_CREDIT, "ab",
            "5 GPCMIRT GENERALIZEDPARTIALCREDIT GENERALISEDPARTIALCREDIT",
        ),
        ItemModel("GR", Kind.GRADED, "ab", "6 GRADED GRADEDRESPONSE SAMEJIMA GRSM"),
    ]
}  # fmt: skip
_BY_NAME = {
    name: model for model in MODELS.values() for name in (model.name, *model.aliases.split())
}
# The scoring engine of Smarter Balanced, whose names these are, multiplies their slopes by 1.7.
_BY_NAME["IRT3PLN"] = MODELS["3PL"]._replace(scaling=1.7)
_BY_NAME["IRTGPC"] = MODELS["GPC"]._replace(scaling=1.7)


@lru_cache(256)
def find_model(text: str) -> ItemModel | None:
    """The model with this name in any case, with or without IRT or M before it, or M after."""
    name = re.sub(r"[\s_-]", "", text).upper()
    bare = name.removeprefix("IRT").removeprefix("M")
    forms = (name, bare, bare.removesuffix("MODEL"), bare.removesuffix("M"))
    return next((_BY_NAME[form] for form in forms if form in _BY_NAME), None)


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


@dataclass(slots=True)
class Written:
    """One item's parameters as the table gives them. What is left blank is empty, or NaN."""

    model: ItemModel
    slopes: list[float] = field(default_factory=list)
    difficulties: list[float] = field(default_factory=list)
    intercepts: list[float] = field(default_factory=list)
    lower: float = math.nan
    upper: float = math.nan
    shift: float = 0.0
    """What a rating scale item adds to the logit of each step that its scale shares."""

    @classmethod
    def by_position(cls, model: ItemModel, values: list[float]) -> Written:
        wanted = len(model.letters)
        spare = [] if model.polytomous else values[wanted:]
        # Padding is zeros, but for a 1 in the place of the upper asymptote.
        padded = all(x == 0 or (x == 1 and at == 3) for at, x in enumerate(spare, wanted))
        if len(values) < wanted or not padded:
            names = ", ".join(model.letters) + ("1, b2, ..." if model.polytomous else "")
            raise InputError(
                f"a {model.name} item has {counted(len(values), 'parameter')} here, and needs"
                f" {'at least ' * model.polytomous}{wanted} ({names})",
                "correct the model's name or the parameters; if each column holds one kind of"
                " parameter, name them in [pool.columns]",
            )
        values = values[: len(values) - len(spare)]
        slopes, rest = (values[:1], values[1:]) if "a" in model.letters else ([], values)
        if model.polytomous:
            return cls(model, slopes, rest)
        return cls(model, slopes, rest[:1], [], *rest[1:])

    def item(self, scaling: float) -> Item:
        """In slope-intercept form, whether or not the parameters make sense."""
        kind, slopes = self.model.kind, self.slopes or [1.0]
        intercepts = self.intercepts or [-slopes[0] * b for b in self.difficulties]
        if self.shift:
            intercepts = [intercept + self.shift for intercept in intercepts]
        if self.difficulties and kind == Kind.PARTIAL_CREDIT:
            intercepts = list(accumulate(intercepts))
        if scaling != 1 and kind != Kind.NORMAL_OGIVE:
            slopes = [scaling * slope for slope in slopes]
            intercepts = [scaling * intercept for intercept in intercepts]
        lower = 0.0 if math.isnan(self.lower) else self.lower
        return Item(kind, slopes, intercepts, lower, 1.0 if math.isnan(self.upper) else self.upper)

    def checked(self, scaling: float) -> Item:
        self._check_counts()
        item = self.item(scaling)
        self._check_values(item)
        return item

    def _check_counts(self) -> None:
        model, steps = self.model, self.difficulties or self.intercepts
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
                "fill it in, name its column in [pool.columns], or correct the model's name",
            )
        if "u" in model.letters and math.isnan(self.upper):
            raise InputError("this 4PL item has no upper asymptote", "give it in the column u")
        if len(steps) > HIGHEST_SCORE:
            raise InputError(
                f"the item has over {HIGHEST_SCORE} steps", "leave it out with pool.where"
            )
        if len(steps) > 1 and not model.polytomous:
            raise InputError(
                f"this {model.name} item has {len(steps)} steps", "use the model GPC, PC or GR"
            )

    def _check_values(self, item: Item) -> None:
        name, given = self.model.name, [*self.slopes, *self.difficulties, *self.intercepts]
        if any(map(math.isnan, given)):
            raise InputError("a parameter is blank before others", "fill it in")
        if abs(extreme := max([*given, self.shift], key=abs)) > LARGEST:
            raise InputError(
                f"a parameter is {extreme:g}, beyond ±{LARGEST:g}",
                "check its decimal mark; leave out an item that has no estimate with pool.where",
            )
        if item.slopes == [0]:
            raise InputError(
                "the slope is 0, so the item measures nothing", "leave it out with pool.where"
            )
        if not 0 <= item.lower < item.upper <= 1:
            raise InputError(
                f"the asymptotes are {item.lower:g} and {item.upper:g}",
                "give a lower one (c) from 0, below an upper one of at most 1",
            )
        if (item.lower and "c" not in self.model.letters) or (item.upper < 1 and name != "4PL"):
            raise InputError(
                f"a {name} item cannot have the asymptotes {item.lower:g} and {item.upper:g}",
                f"call its model {'4PL' if item.upper < 1 else '3PL'}, or say in [pool.columns]"
                " what else the column holds",
            )
        if item.kind == Kind.GRADED and any(b > a for a, b in pairwise(item.intercepts)):
            raise InputError(
                "the thresholds of this graded item are out of order",
                "check the model's name, and that the columns hold rising b1, b2, ... (or falling"
                " d1, d2, ...); only the steps of PC and GPC may come in any order",
            )
