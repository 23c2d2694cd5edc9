"""The item models by name, and one row's parameters turned into slope-intercept form."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from shadowcat.errors import InputError, counted, suggest
from shadowcat.irt.families import Family, Graded, Logistic, NormalOgive, PartialCredit

LARGEST = 1000.0
_LARGEST_ON_SCALE = 100_000.0
"""For a difficulty in the points of a scale, where no slope says how many make a logit."""
_GENTLE = 50.0
HIGHEST_SCORE = 100


class ItemModel(NamedTuple):
    name: str
    family: type[Family]
    letters: str
    """The parameters in TestDesign's order; for a polytomous model the b repeats."""
    aliases: str = ""
    scaling: float = 1.0
    """The constant that goes with this name, where neither the table nor the model gives one."""

    @property
    def polytomous(self) -> bool:
        return self.family.polytomous

    @property
    def has_slope(self) -> bool:
        return "a" in self.letters

    @property
    def guesses(self) -> bool:
        return "c" in self.letters


_GPC_ALIASES = "5 GPCMIRT GENERALIZEDPARTIALCREDIT GENERALISEDPARTIALCREDIT"
MODELS = {
    model.name: model
    for model in [
        ItemModel("1PL", Logistic, "b", "1 RASCH"),
        ItemModel("2PL", Logistic, "ab", "2"),
        ItemModel("3PL", Logistic, "abc", "3 DRM"),
        ItemModel("4PL", Logistic, "abcu"),
        ItemModel("2PNO", NormalOgive, "ab", "2PN 2NO 2PO NO2"),
        ItemModel("3PNO", NormalOgive, "abc", "3PN 3NO 3PO NO3"),
        ItemModel("PC", PartialCredit, "b", "4 PCL PARTIALCREDIT RSM RATINGSCALE"),
        ItemModel("GPC", PartialCredit, "ab", _GPC_ALIASES),
        ItemModel("GR", Graded, "ab", "6 GRADED GRADEDRESPONSE SAMEJIMA GRSM"),
    ]
}
_ALIASES = {alias: model for model in MODELS.values() for alias in model.aliases.split()}
# The scoring engine of Smarter Balanced, whose names these are, multiplies their slopes by 1.7.
_ALIASES["IRT3PLN"] = MODELS["3PL"]._replace(scaling=1.7)
_ALIASES["IRTGPC"] = MODELS["GPC"]._replace(scaling=1.7)


@lru_cache(256)
def find_model(text: str) -> ItemModel | None:
    """The model with this name in any case, with or without IRT or M before it, or M after."""
    name = re.sub(r"[\s_-]", "", text).upper()
    bare = name.removeprefix("IRT").removeprefix("M")
    forms = (name, bare, bare.removesuffix("MODEL"), bare.removesuffix("M"))
    return next(filter(None, (MODELS.get(form) or _ALIASES.get(form) for form in forms)), None)


def model_named(text: str) -> ItemModel:
    model = find_model(text)
    if model is None:
        raise InputError(f"the model {text[:40]!r} is not known", suggest(text, MODELS))
    return model


class BankRow(NamedTuple):
    """One item's parameters as a Bank holds them."""

    family: type[Family]
    slopes: list[float]
    intercepts: list[float]
    lower: float
    upper: float


@dataclass(slots=True)
class GivenItem:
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
    def by_position(cls, model: ItemModel, values: list[float]) -> GivenItem:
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
        slopes = values[:1] if "a" in model.letters else []
        rest = values[len(slopes) :]
        if model.polytomous:
            return cls(model, slopes, rest)
        return cls(model, slopes, rest[:1], [], *rest[1:])

    @property
    def step_count(self) -> int:
        return len(self.difficulties or self.intercepts)

    def converted(self, scaling: float) -> BankRow:
        """In slope-intercept form, whether or not the parameters make sense."""
        family = self.model.family
        slopes = self.slopes or [1.0]
        intercepts = self.intercepts or [-slopes[0] * b for b in self.difficulties]
        if self.shift:
            intercepts = [intercept + self.shift for intercept in intercepts]
        if self.difficulties and family.sums_steps:
            intercepts = list(accumulate(intercepts))
        if scaling != 1 and family.takes_scaling:
            slopes = [scaling * slope for slope in slopes]
            intercepts = [scaling * intercept for intercept in intercepts]
        lower = 0.0 if math.isnan(self.lower) else self.lower
        upper = 1.0 if math.isnan(self.upper) else self.upper
        return BankRow(family, slopes, intercepts, lower, upper)

    def checked(self, scaling: float, on_scale: bool) -> BankRow:
        self._check_counts()
        item = self.converted(scaling)
        self._check_values(item, on_scale)
        return item

    def _check_counts(self) -> None:
        model = self.model
        if self.difficulties and len(self.slopes) > 1:
            raise InputError(
                "with several slopes, b is ambiguous: papers differ in its sign and scale",
                "give the intercept d of logit = a·θ + d instead: d = -b if your model is a·θ - b,"
                " d = -b × sum(a) if it is a·(θ - b), and d = -b × |a| if b is Reckase's MDIFF",
            )
        blank = {"a": not self.slopes, "b": not self.step_count, "c": math.isnan(self.lower)}
        if lacking := [letter for letter in model.letters if blank.get(letter)]:
            raise InputError(
                f"this {model.name} item has no {lacking[0]}",
                "fill it in, name its column in [pool.columns], or correct the model's name",
            )
        if "u" in model.letters and math.isnan(self.upper):
            raise InputError("this 4PL item has no upper asymptote", "give it in the column u")
        if self.step_count > HIGHEST_SCORE:
            cause = f"the item has over {HIGHEST_SCORE} steps"
            raise InputError(cause, "leave it out with pool.where")
        if self.step_count > 1 and not model.polytomous:
            cause = f"this {model.name} item has {self.step_count} steps"
            raise InputError(cause, "use the model GPC, PC or GR")

    def _check_values(self, item: BankRow, on_scale: bool) -> None:
        name = self.model.name
        given = [*self.slopes, *self.difficulties, *self.intercepts]
        if any(map(math.isnan, given)):
            raise InputError("a parameter is blank before others", "fill it in")
        # A difficulty on a scale of many points may be large, and then its slope is small.
        is_gentle = max(map(abs, item.intercepts)) <= _GENTLE
        limited = [*self.slopes, *self.intercepts] if self.slopes and is_gentle else given
        largest = _LARGEST_ON_SCALE if on_scale and not self.slopes else LARGEST
        if abs(extreme := max([*limited, self.shift], key=abs)) > largest:
            raise InputError(
                f"a parameter is {extreme:g}, beyond ±{largest:g}",
                "check its decimal mark; leave out an item that has no estimate with pool.where",
            )
        if item.slopes == [0]:
            cause = "the slope is 0, so the item measures nothing"
            raise InputError(cause, "leave it out with pool.where")
        if not 0 <= item.lower < item.upper <= 1:
            raise InputError(
                f"the asymptotes are {item.lower:g} and {item.upper:g}",
                "give a lower one (c) from 0, below an upper one of at most 1",
            )
        letters = self.model.letters
        if (item.lower and "c" not in letters) or (item.upper < 1 and "u" not in letters):
            raise InputError(
                f"a {name} item cannot have the asymptotes {item.lower:g} and {item.upper:g}",
                f"call its model {'4PL' if item.upper < 1 else '3PL'}, or say in [pool.columns]"
                " what else the column holds",
            )
        if item.family.ordered and any(b > a for a, b in pairwise(item.intercepts)):
            raise InputError(
                "the thresholds of this graded item are out of order",
                "check the model's name, and that the columns hold rising b1, b2, ... (or falling"
                " d1, d2, ...); only the steps of PC and GPC may come in any order",
            )
