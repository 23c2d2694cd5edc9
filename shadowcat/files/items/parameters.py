"""The parameters of the items in a table whose layout is known."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from shadowcat.arrays import Floats
from shadowcat.errors import InputError, Problems, counted, suggest
from shadowcat.files.item_models import MODELS, BankRow, GivenItem, ItemModel, model_named
from shadowcat.files.items.layout import NUMERIC, Layout, first_filled
from shadowcat.files.table import MISSING
from shadowcat.irt.attributes import Attribute, column_key
from shadowcat.irt.bank import Bank
from shadowcat.irt.families import FAMILIES

MOST_DIMENSIONS = 30


def bank_of(items: Sequence[BankRow]) -> Bank:
    intercepts = np.full((len(items), max(len(item.intercepts) for item in items)), np.nan)
    for row, item in zip(intercepts, items, strict=True):
        row[: len(item.intercepts)] = item.intercepts
    families, slopes, _, lower, upper = zip(*items, strict=True)
    kinds = np.array([FAMILIES.index(family) for family in families])
    return Bank(kinds, np.array(slopes), intercepts, np.array(lower), np.array(upper))


class ItemRows:
    """A table's items on the pool's `dimensions`. A faulty row is left out, with a problem."""

    def __init__(self, layout: Layout, dimensions: Sequence[str], problems: Problems) -> None:
        self.layout = layout
        self._dimensions = dimensions
        known = len(problems.found)
        self._numbers = {h: _numbers(layout, h, problems) for h in layout.headers(*NUMERIC)}
        unreadable = {problem.row for problem in problems.found[known:]}
        self.given: list[GivenItem] = []
        self.scalings: list[float] = []
        self.items: list[BankRow] = []
        self._rows = rows = _RowReader(layout, self._numbers)
        self._slope_dimensions = layout.dimensions
        self._row_dimensions = layout.text("dimension") if layout.has("dimension") else None
        for at, line in enumerate(layout.table.lines):
            try:
                if line not in unreadable:
                    given = rows.given(at)
                    scaling = rows.scaling(at, given.model)
                    item = given.checked(scaling, layout.settings.on_scale)
                    self.items.append(self._placed(item, at))
                    self.given.append(given)
                    self.scalings.append(scaling)
            except InputError as error:
                problems.found.append(replace(error.problems[0], file=layout.table.name, row=line))

    def perturbed(self, header: str, changes: Floats) -> list[BankRow]:
        """The items after small changes to one column, which may take them past their limits."""
        rows = _RowReader(self.layout, self._numbers | {header: self._numbers[header] + changes})
        items = list(self.items)
        for at in np.flatnonzero(changes).tolist():
            items[at] = self._placed(rows.given(at, self._rows).converted(self.scalings[at]), at)
        return items

    def _placed(self, item: BankRow, at: int) -> BankRow:
        """With its slopes in the order of the pool's dimensions."""
        own = self._slope_dimensions
        if self._row_dimensions is not None:
            own = (self._row_dimensions[at],)
        elif own == self._dimensions or len(self._dimensions) == 1:
            return item
        if own[0] in MISSING:
            raise InputError("the item's dimension is missing", "name it")
        if unknown := [name for name in own if name not in self._dimensions]:
            cause = f"pool.dimensions does not list {unknown[0]!r}"
            raise InputError(cause, f"add it there, or {suggest(unknown[0], self._dimensions)}")
        slopes = dict(zip(own, item.slopes, strict=True))
        return item._replace(slopes=[slopes.get(name, 0.0) for name in self._dimensions])

    def positional_attributes(self) -> dict[str, Attribute]:
        """A, B and C for rules to see, where the columns go by position."""
        if not self.layout.has("parameters") or len(self.items) < len(self.layout.table):
            return {}
        values = {
            "A": [row.slopes[0] if row.slopes else 1.0 for row in self.given],
            "B": [math.fsum(row.difficulties) / len(row.difficulties) for row in self.given],
            "C": [item.lower for item in self.items],
        }
        return {key: Attribute.of_numbers(key, np.array(column)) for key, column in values.items()}


def _numbers(layout: Layout, header: str, problems: Problems) -> Floats:
    numbers = layout.table.attribute(key := column_key(header)).numbers
    return layout.table.numbers(key, problems) if numbers is None else numbers


def _trimmed(values: list[float], padding: object = None) -> list[float]:
    """Without the blanks, and any `padding`, at the end."""
    while values and (math.isnan(values[-1]) or (values[-1] == padding and len(values) > 1)):
        values = values[:-1]
    return values


class _RowReader:
    """The numbers of a table by role, and what each row makes of them."""

    def __init__(self, layout: Layout, numbers: Mapping[str, Floats]) -> None:
        def matrix(role: str) -> Floats:
            columns = [numbers[header] for header in layout.headers(role)]
            return np.array(columns).reshape(len(columns), len(layout.table)).T

        def either(*columns: Floats) -> list[float]:
            return list(first_filled(np.column_stack(columns)).tolist())

        self._settings = layout.settings
        self._positional = layout.has("parameters")
        self._models = layout.text("model")
        self._slopes = np.hstack([matrix("a"), np.exp(matrix("log_a").clip(max=50))]).tolist()
        self._b = either(matrix("b"))
        self._d = either(matrix("d"), -matrix("minus_d"))
        self._c = either(matrix("c"), expit(matrix("logit_c")))
        self._u = either(matrix("u"), expit(matrix("logit_u")), 1 - matrix("slip"))
        self._shift = either(matrix("shift"))
        self._zero = either(matrix("zero"))
        self._scaling = either(matrix("scaling"))
        self._categories = either(matrix("categories"))
        self._steps = matrix("steps").tolist()
        self._intercepts = matrix("intercepts").tolist()
        self._parameters = matrix("parameters").tolist()
        self._scoring = matrix("scoring").tolist()
        located = ~np.isnan(self._b) & ~np.isnan(matrix("steps")).all(axis=1)
        signs = {"plus": 1, "minus": -1} if located.any() else {}
        self._sign = signs.get(layout.settings.offsets or "", 0)

    def scaling(self, at: int, model: ItemModel) -> float:
        """The row's own constant, or the model file's, or that of the model's name."""
        own = self._scaling[at]
        if math.isnan(own):
            return self._settings.scaling if self._settings.has_scaling else model.scaling
        if not 0 < own <= 100:
            raise InputError(f"the scaling constant is {own:g}", "give one such as 1 or 1.7")
        return own

    def given(self, at: int, original: _RowReader | None = None) -> GivenItem:
        """If the numbers are perturbed, only the `original` shows which cells are padding."""
        named = None if self._models[at] in MISSING else model_named(self._models[at])
        shape = original or self
        if self._positional:
            return self._by_position(at, named, shape)
        # A blank among several slopes is 0, and a blank single slope is no slope.
        slopes = self._slopes[at] if len(self._slopes[at]) > 1 else _trimmed(self._slopes[at])
        slopes = [0.0 if math.isnan(slope) else slope for slope in slopes]
        given = GivenItem(MODELS["2PL"], slopes, [], [], self._c[at], self._u[at])
        count = shape._step_count(at, named)
        given.difficulties = self._located(at, _trimmed(self._steps[at][:count]))
        given.intercepts = _trimmed(self._intercepts[at][:count])
        stepped = bool(given.difficulties or given.intercepts)
        if not math.isnan(self._d[at]) and given.intercepts:
            raise InputError(
                "the item has both an intercept and the intercepts of steps",
                "if the first is added to the others, name its column as shift in [pool.columns]",
            )
        if not stepped:
            given.difficulties = _trimmed([self._b[at]])
            given.intercepts = _trimmed([self._d[at]])
        if given.difficulties:  # where both are given, they have been found to agree
            given.intercepts = []
        given.shift = 0.0 if math.isnan(self._shift[at]) else self._shift[at]
        if given.shift and not stepped:
            raise InputError("the item has a shift and no steps", "give it a file of its own")
        given.model = named or self._implied(given, at, stepped)
        self._check_scores(given, at)
        return given

    def _by_position(self, at: int, named: ItemModel | None, shape: _RowReader) -> GivenItem:
        model = named or model_named(self._settings.model or self._models[at])
        count = len(model.letters)
        if model.polytomous:
            wanted = shape._categories[at] - 2 + len(model.letters)
            count = _unpadded(shape._parameters[at], wanted, self._settings.padding)
        elif shape is self:
            count = max(count, len(_trimmed(self._parameters[at], self._settings.padding)))
        given = GivenItem.by_position(model, _trimmed(self._parameters[at][:count]))
        self._check_scores(given, at)
        return given

    def _step_count(self, at: int, named: ItemModel | None) -> int:
        """How many cells of the steps are in use."""
        steps = _trimmed(self._steps[at]) or _trimmed(self._intercepts[at])
        if not steps:
            return 0
        located = not (math.isnan(self._b[at]) and math.isnan(self._d[at]))
        filling = {0, self._settings.padding}.issuperset(steps)
        if located and filling and not (named and named.polytomous):
            return 0
        return _unpadded(steps, self._categories[at] - 1, self._settings.padding)

    def _located(self, at: int, steps: list[float]) -> list[float]:
        if not (steps and self._sign):
            return steps
        if math.isnan(self._b[at]):
            raise InputError("the item has offsets and no location", "fill it in")
        return [self._b[at] + self._sign * offset for offset in steps]

    def _check_scores(self, given: GivenItem, at: int) -> None:
        scoring = _trimmed(self._scoring[at])
        if scoring != list(range(1, len(scoring) + 1)):
            raise InputError(
                "the item is of the nominal model, which is not supported",
                "calibrate it under a partial credit model, or leave it out with pool.where",
            )
        count = given.step_count
        if not math.isnan(stated := self._categories[at]) and stated != count + 1:
            raise InputError(
                f"the item has {counted(count, 'step')}, and is said to have {stated:g} categories",
                "give it one step fewer than categories; if that column counts something else,"
                " name it under attributes in [pool.columns]",
            )

    def _implied(self, given: GivenItem, at: int, stepped: bool) -> ItemModel:
        """The model of `pool.model` if the row can have it, or else that of the columns filled."""
        if self._settings.model:
            default = model_named(self._settings.model)
            if stepped if default.polytomous else given.step_count < 2:
                return default
        if len(given.difficulties) > 1:
            fix = "name it GPC, PC or GR in a column model"
            raise InputError("the item has steps but no model", fix)
        if given.step_count > 1:
            graded = math.isnan(self._zero[at]) and not _trimmed(self._scoring[at])
            return MODELS["GR" if graded else "GPC"]
        if given.upper < 1:
            given.lower = 0.0 if math.isnan(given.lower) else given.lower
            return MODELS["4PL"]
        if not math.isnan(given.lower) and (given.slopes or given.lower):
            return MODELS["3PL"]
        return MODELS["2PL" if given.slopes else "1PL"]


def _unpadded(values: list[float], wanted: float, padding: object) -> int:
    """How many values are not padding. Zeros are padding only past a `wanted` number, if given."""
    values = _trimmed(values)
    if 1 <= wanted <= len(values) and {0, padding}.issuperset(values[int(wanted) :]):
        return int(wanted)
    return len(_trimmed(values, padding))
