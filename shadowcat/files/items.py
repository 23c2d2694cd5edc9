"""The parameters of the items in a table whose layout is known."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from shadowcat.arrays import Floats
from shadowcat.errors import InputError, Problems, counted, suggest
from shadowcat.files.item_models import MODELS, Item, ItemModel, Written, model_named
from shadowcat.files.layout import NUMERIC, SLOPES, Layout, first_filled
from shadowcat.files.table import MISSING
from shadowcat.irt.attributes import Attribute, column_key
from shadowcat.irt.bank import Bank

MOST_DIMENSIONS = 30


def bank_of(items: Sequence[Item]) -> Bank:
    intercepts = np.full((len(items), max(len(item.intercepts) for item in items)), np.nan)
    for row, item in zip(intercepts, items, strict=True):
        row[: len(item.intercepts)] = item.intercepts
    kinds, slopes, _, lower, upper = zip(*items, strict=True)
    return Bank(np.array(kinds), np.array(slopes), intercepts, np.array(lower), np.array(upper))


class ItemRows:
    """A table's items on the pool's `dimensions`. A faulty row is left out, with a problem."""

    def __init__(self, layout: Layout, dimensions: Sequence[str], problems: Problems) -> None:
        table, known = layout.table, len(problems.found)
        self.layout, self._dimensions = layout, dimensions
        self._numbers = {h: _numbers(layout, h, problems) for h in layout.headers(*NUMERIC)}
        unreadable = {problem.row for problem in problems.found[known:]}
        self.written: list[Written] = []
        self.scalings: list[float] = []
        self.items: list[Item] = []
        self._rows = rows = _Rows(layout, self._numbers)
        self._own = layout.dimensions
        self._homes = layout.text("dimension") if layout.has("dimension") else None
        for at, line in enumerate(table.lines):
            try:
                if line not in unreadable:
                    written = rows.written(at)
                    scaling = rows.scaling(at, written.model)
                    self.items.append(self._placed(written.checked(scaling), at))
                    self.written.append(written)
                    self.scalings.append(scaling)
            except InputError as error:
                problems.add(error.problems[0].cause, error.problems[0].fix, table.name, line)

    def nudged(self, header: str, changes: Floats) -> list[Item]:
        """The items after small changes to one column, which may take them past their limits."""
        rows = _Rows(self.layout, self._numbers | {header: self._numbers[header] + changes})
        items = list(self.items)
        for at in np.flatnonzero(changes).tolist():
            items[at] = self._placed(rows.written(at, self._rows).item(self.scalings[at]), at)
        return items

    def _placed(self, item: Item, at: int) -> Item:
        """With its slopes in the order of the pool's dimensions."""
        if self._homes is None and (self._own == self._dimensions or len(self._dimensions) == 1):
            return item
        own = self._own if self._homes is None else (self._homes[at],)
        if own[0] in MISSING:
            raise InputError("the item's dimension is missing", "name it")
        if unknown := [name for name in own if name not in self._dimensions]:
            cause = f"pool.dimensions does not list {unknown[0]!r}"
            raise InputError(cause, f"add it there, or {suggest(unknown[0], self._dimensions)}")
        slopes = dict(zip(own, item.slopes, strict=True))
        return item._replace(slopes=[slopes.get(name, 0.0) for name in self._dimensions])

    def letters(self) -> dict[str, Attribute]:
        """A, B and C for rules to see, where the columns go by position."""
        if not self.layout.has("parameters") or len(self.items) < len(self.layout.table):
            return {}
        values = {
            "A": [row.slopes[0] if row.slopes else 1.0 for row in self.written],
            "B": [math.fsum(row.difficulties) / len(row.difficulties) for row in self.written],
            "C": [item.lower for item in self.items],
        }
        return {key: Attribute.of_numbers(key, np.array(column)) for key, column in values.items()}


def _numbers(layout: Layout, header: str, problems: Problems) -> Floats:
    numbers = layout.table.attribute(key := column_key(header)).numbers
    return layout.table.numbers(key, problems) if numbers is None else numbers


def _packed(values: list[float], padding: object = None) -> list[float]:
    """Without the blanks at the end."""
    while values and (math.isnan(values[-1]) or (values[-1] == padding and len(values) > 1)):
        values = values[:-1]
    return values


class _Rows:
    """The numbers of a table by role, and what each row makes of them."""

    def __init__(self, layout: Layout, numbers: Mapping[str, Floats]) -> None:
        def matrix(role: str) -> Floats:
            columns = [numbers[header] for header in layout.headers(role)]
            return np.array(columns).reshape(len(columns), len(layout.table)).T

        def either(*columns: Floats) -> list[float]:
            values: list[float] = first_filled(np.column_stack(columns)).tolist()
            return values

        self._settings, self._positional = layout.settings, layout.has("parameters")
        self._models, self._width = layout.text("model"), len(layout.headers(*SLOPES))
        self._slopes = np.hstack([matrix("a"), np.exp(matrix("log_a").clip(max=50))]).tolist()
        self._b, self._d = either(matrix("b")), either(matrix("d"), -matrix("minus_d"))
        self._c = either(matrix("c"), expit(matrix("logit_c")))
        self._u = either(matrix("u"), expit(matrix("logit_u")), 1 - matrix("slip"))
        self._shift, self._zero = either(matrix("shift")), either(matrix("zero"))
        self._scaling, self._categories = either(matrix("scaling")), either(matrix("categories"))
        self._steps, self._intercepts, self._parameters, self._scoring = (
            matrix(role).tolist() for role in ("steps", "intercepts", "parameters", "scoring")
        )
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

    def written(self, at: int, original: _Rows | None = None) -> Written:
        """The `original` of nudged numbers says which cells are in use."""
        named = None if self._models[at] in MISSING else model_named(self._models[at])
        shape = original or self
        if self._positional:
            return self._by_position(at, named, shape)
        slopes = self._slopes[at] if _packed(self._slopes[at]) else [0.0] * (self._width > 1)
        slopes = [0.0 if math.isnan(slope) else slope for slope in slopes]
        slopes *= self._width if len(slopes) < self._width else 1
        written = Written(MODELS["2PL"], slopes, [], [], self._c[at], self._u[at])
        count = shape._step_count(at, named)
        written.difficulties = self._located(at, _packed(self._steps[at][:count]))
        written.intercepts = _packed(self._intercepts[at][:count])
        stepped = bool(written.difficulties or written.intercepts)
        if not math.isnan(self._d[at]) and written.intercepts:
            raise InputError(
                "the item has both an intercept and the intercepts of steps",
                "if the first is added to the others, name its column as shift in [pool.columns]",
            )
        if not stepped:
            written.difficulties, written.intercepts = (
                _packed([self._b[at]]),
                _packed([self._d[at]]),
            )
        if written.difficulties:  # where both are given, they have been found to agree
            written.intercepts = []
        written.shift = 0.0 if math.isnan(self._shift[at]) else self._shift[at]
        if written.shift and not stepped:
            raise InputError("the item has a shift and no steps", "give it a file of its own")
        written.model = named or self._implied(written, at, stepped)
        self._check_scores(written, at)
        return written

    def _by_position(self, at: int, named: ItemModel | None, shape: _Rows) -> Written:
        model = named or model_named(self._settings.model or self._models[at])
        count, stated = len(_packed(shape._parameters[at])), shape._categories[at]
        if model.polytomous:
            wanted = stated - 2 + len(model.letters)
            count = _unpadded(shape._parameters[at], wanted, self._settings.padding)
        elif shape is not self or self._settings.padding is not None:
            unpadded = len(_packed(shape._parameters[at], self._settings.padding))
            count = len(model.letters) if shape is not self else max(unpadded, len(model.letters))
        written = Written.by_position(model, _packed(self._parameters[at][:count]))
        self._check_scores(written, at)
        return written

    def _step_count(self, at: int, named: ItemModel | None) -> int:
        """How many cells of the steps are in use."""
        steps = _packed(self._steps[at]) or _packed(self._intercepts[at])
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

    def _check_scores(self, written: Written, at: int) -> None:
        scoring, stated = _packed(self._scoring[at]), self._categories[at]
        if scoring != list(range(1, len(scoring) + 1)):
            raise InputError(
                "the item is of the nominal model, which is not supported",
                "calibrate it under a partial credit model, or leave it out with pool.where",
            )
        count = len(written.difficulties or written.intercepts)
        if not math.isnan(stated) and stated != count + 1:
            raise InputError(
                f"the item has {counted(count, 'step')}, and is said to have {stated:g} categories",
                "give it one step fewer than categories; if that column counts something else,"
                " name it under attributes in [pool.columns]",
            )

    def _implied(self, written: Written, at: int, stepped: bool) -> ItemModel:
        """The model of `pool.model` if the row can have it, or else that of the columns filled."""
        count = len(written.difficulties or written.intercepts)
        if self._settings.model:
            default = model_named(self._settings.model)
            if stepped if default.polytomous else count < 2:
                return default
        if len(written.difficulties) > 1:
            raise InputError(
                "the item has steps but no model", "name it GPC, PC or GR in a column model"
            )
        if count > 1:
            graded = math.isnan(self._zero[at]) and not _packed(self._scoring[at])
            return MODELS["GR" if graded else "GPC"]
        if written.upper < 1:
            written.lower = 0.0 if math.isnan(written.lower) else written.lower
            return MODELS["4PL"]
        if not math.isnan(written.lower) and (written.slopes or written.lower):
            return MODELS["3PL"]
        return MODELS["2PL" if written.slopes else "1PL"]


def _unpadded(values: list[float], wanted: float, padding: object) -> int:
    """How many of the values count. Past a `wanted` number, which may be NaN, zeros do not."""
    values = _packed(values)
    if 1 <= wanted <= len(values) and {0, padding}.issuperset(values[int(wanted) :]):
        return int(wanted)
    return len(_packed(values, padding))
