"""The meaning of conditions: which items or passages match.

Numbers and truth values are both floats, with NaN for missing, which gives R's three-valued logic.
"""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.grammar import Parsed, parse, shortened
from shadowcat.blueprint.spelling import MOST_NOTED, is_misspelt, stray_texts
from shadowcat.booleans import R_CONSTANTS
from shadowcat.errors import InputError, Problems, listing, suggest
from shadowcat.irt.attributes import Attribute, column_key, number_text

Literal: TypeAlias = float | str
Value: TypeAlias = "Floats | Attribute | Literal | list[Literal]"

_LONGEST_RANGE = 100_000
_CONSTANTS = {word.upper(): float(truth) for word, truth in R_CONSTANTS.items()}
_CONSTANTS |= {"NA": np.nan, "INF": np.inf}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_SYNONYMS = {"=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "−": "-", "–": "-"}


@dataclass
class Scope:
    """The items, or the passages, as conditions see them."""

    unit: str
    size: int
    attributes: Mapping[str, Attribute]
    partial: bool = False
    """Whether values may be named that only a larger pool has."""
    strict: bool = False
    """Whether %in% and grepl are missing for a blank, as == is, and not false as in R."""
    notes: list[str] = field(default_factory=list)
    categories: list[Attribute] = field(default_factory=list)
    """The attributes whose values have been used as categories."""
    tagged: set[str] = field(default_factory=set)
    """The attributes found to hold tags, by a condition that names a part of a cell."""

    def attribute(self, name: str) -> Attribute:
        key = column_key(name.strip("`"))
        if key not in self.attributes:
            raise InputError(
                f"no {self.unit} attribute is called {shortened(name)!r}",
                suggest(key, self.attributes),
            )
        if conflicts := self.attributes[key].conflicts:
            raise InputError(
                f"{key} differs between the rows that repeat {listing(conflicts)}",
                "choose one row of each item with pool.where, or make the rows agree",
            )
        return self.attributes[key]

    def matches(self, condition: str) -> Bools:
        """Where the condition is true. A blank condition is true everywhere."""
        if not condition.strip():
            return np.ones(self.size, dtype=bool)
        evaluation = _Evaluation(self)
        with np.errstate(all="ignore"):
            truth = evaluation.truth(parse(condition))
        matched = np.broadcast_to(truth == 1, self.size)
        if evaluation.absent and not self.partial:
            decided = self.size - np.isnan(truth).sum() * self.strict
            self._report_absent(evaluation.absent, all_or_nothing=matched.sum() in (0, decided))
        return matched

    def positions(self, condition: str) -> Ints:
        """The same as positions, with a note if there are none."""
        positions = np.flatnonzero(self.matches(condition))
        if not (len(positions) or self.partial):
            self.notes.append(f"{shortened(condition)} matches no {self.unit}")
        return positions

    def each_value(self, attribute: Attribute) -> Iterator[tuple[str, Ints]]:
        self.categories.append(attribute)
        if not (attribute.by_tag or self.partial):
            cause = f"{attribute.name} has no values"
            raise InputError(cause, "fill it in, or switch the rule off")
        numeric = attribute.numbers is not None and not attribute.is_id
        for value in sorted(attribute.by_tag, key=float if numeric else str):
            shown = value if numeric else f'"{value}"'
            yield f"{attribute.name} == {shown}", np.sort(attribute.by_tag[value])

    def _report_absent(self, absent: list[tuple[Attribute, str]], all_or_nothing: bool) -> None:
        """A list may name a category that the pool happens to lack, but not a misspelt one."""
        problems = Problems()
        ids_first = sorted(dict.fromkeys(absent), key=lambda pair: not pair[0].is_id)
        for attribute, value in ids_first[:MOST_NOTED]:
            cause = f"no {self.unit} has {attribute.name} {shortened(value)!r}"
            if attribute.is_id or all_or_nothing or is_misspelt(value, attribute):
                problems.add(cause, suggest(value, attribute.by_tag))
            else:
                self.notes.append(cause)
        problems.raise_any()


def numbers_of(value: Value) -> Floats:
    """A value that must be numeric."""
    if isinstance(value, Attribute):
        if value.numbers is not None:
            return value.numbers
        if value.truths is not None:
            return value.truths
        texts = (cell for cell in value.by_cell if not re.fullmatch(r"[-+]?\d*(\.\d*)?", cell))
        raise InputError(
            f"{value.name} is used as a number, but it holds text such as"
            f" {shortened(next(texts, next(iter(value.by_cell), '')))!r}",
            "write plain numbers in that column, with no units or thousands separators, or"
            " compare it with quoted text",
        )
    if isinstance(value, str | list):
        raise InputError(
            f"{shortened(repr(value))} stands where a single number is needed",
            "test against several values with %in%, and against text with ==",
        )
    return np.asarray(value, dtype=float)


class _Evaluation:
    """One pass over a parsed condition; each method is named after a rule of the grammar."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.absent: list[tuple[Attribute, str]] = []
        self._values_in_ranges = 0.0

    def value(self, tree: Parsed) -> Value:
        result: Value = getattr(self, f"_{tree.data}")(*tree.children)
        return result

    def truth(self, tree: Parsed) -> Floats:
        numbers = numbers_of(self.value(tree))
        if ((numbers != 0) & (numbers != 1) & ~np.isnan(numbers)).any():
            raise InputError(
                "a part of the condition is a number and not true or false",
                "compare it with something, as in DOK == 2 | DOK == 3",
            )
        return numbers

    def _number(self, token: str) -> Value:
        return float(token.rstrip("L"))

    def _text(self, token: str) -> Value:
        return re.sub(r"\\(.)", r"\1", token[1:-1])

    def _name(self, token: str) -> Value:
        key = column_key(token.strip("`"))
        attributes = self.scope.attributes
        if key in attributes:
            return self.scope.attribute(key)
        if key in _CONSTANTS:
            return _CONSTANTS[key]
        fix = f'if it is a value, put it in quotes: "{shortened(token)}"'
        texts = (each for each in attributes.values() if each.numbers is None)
        if not any(token.casefold() in each.by_spelling for each in texts):
            fix = f"{suggest(key, attributes)}; {fix}"
        raise InputError(f"no {self.scope.unit} attribute is called {shortened(str(token))!r}", fix)

    def _either(self, *parts: Parsed) -> Value:
        truths = map(self.truth, parts)
        return reduce(lambda a, b: np.where((a == 1) | (b == 1), 1.0, a + b), truths)

    def _both(self, *parts: Parsed) -> Value:
        truths = map(self.truth, parts)
        return reduce(lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b), truths)

    def _negate(self, part: Parsed) -> Value:
        return 1 - self.truth(part)

    def _minus(self, sign: str, part: Parsed) -> Value:
        return _plain(-numbers_of(self.value(part)))

    def _plus(self, sign: str, part: Parsed) -> Value:
        return _plain(numbers_of(self.value(part)))

    def _sum(self, first: Parsed, *rest: Any) -> Value:
        total = numbers_of(self.value(first))
        for sign, part in zip(rest[::2], rest[1::2], strict=True):
            total = _OPERATORS[_SYNONYMS.get(sign, sign)](total, numbers_of(self.value(part)))
        return _plain(total)

    _product = _sum

    def _span(self, first: Parsed, last: Parsed) -> Value:
        low, high = self.value(first), self.value(last)
        if not (
            isinstance(low, float) and isinstance(high, float) and abs(high - low) <= _LONGEST_RANGE
        ):
            cause = f"a range needs two numbers at most {_LONGEST_RANGE:,} apart"
            raise InputError(cause, "write it like 1:5")
        self._values_in_ranges += abs(high - low)
        if self._values_in_ranges > 2 * _LONGEST_RANGE:
            raise InputError("the ranges hold too many values", "compare with < and > instead")
        step = 1 if high >= low else -1
        return [low + step * offset for offset in range(int(abs(high - low)) + 1)]

    def _member(self, left: Parsed, right: Parsed) -> Value:
        subject, choices = self.value(left), self.value(right)
        if isinstance(choices, Attribute) and isinstance(subject, str | float):
            subject, choices = choices, subject  # "algebra" %in% TAGS
        listed = _literals([choices])
        found = self._among(subject, listed)
        if not self.scope.strict:
            return found
        blank = _missing(subject)
        return np.where(blank, 1.0 if any(x != x for x in listed) else np.nan, found)

    def _among(self, subject: Value, choices: list[Literal]) -> Floats:
        if not isinstance(subject, Attribute):
            return np.isin(numbers_of(subject), [numbers_of(x) for x in choices]).astype(float)
        found = np.zeros(self.scope.size)
        self.scope.categories.append(subject)
        if any(x != x for x in choices):  # NA
            found[subject.missing] = 1
            choices = [x for x in choices if x == x]
        numbers = [x for x in choices if isinstance(x, float)]
        values = subject.numbers
        if values is None and numbers and set(numbers) <= {0, 1}:
            values = subject.truths
        if values is not None and numbers:
            found[np.isin(values, numbers)] = 1
        elif numbers:
            self.scope.notes += stray_texts(subject)
        for choice in choices:
            if isinstance(choice, str) or values is None:
                found[self._places(subject, choice)] = 1
            elif subject.is_id and len(numbers) < 1000 and choice not in values:
                self.absent.append((subject, number_text(choice)))
        return found

    def _places(self, attribute: Attribute, choice: Literal) -> list[int]:
        text = choice if isinstance(choice, str) else number_text(choice)
        places = attribute.places(text)
        if not places and (places := attribute.as_tags.places(text)):
            self.scope.tagged.add(attribute.name)
        if not places and text != text.strip() and attribute.as_tags.places(text.strip()):
            raise InputError(
                f"no {self.scope.unit} has {attribute.name} {shortened(text)!r}, with its spaces",
                f"write {shortened(text.strip())!r}",
            )
        if not places and text:
            self.absent.append((attribute, text))
        return places

    def _comparison(self, left: Parsed, sign: str, right: Parsed) -> Value:
        one, other = self.value(left), self.value(right)
        sign = _SYNONYMS.get(sign, sign)
        if sign == "!=":
            return 1 - self._compared(one, "==", other)
        return self._compared(one, sign, other)

    def _compared(self, one: Value, sign: str, other: Value) -> Floats:
        if sign == "==" and isinstance(other, Attribute) and isinstance(one, str | float):
            one, other = other, one
        if sign == "==" and isinstance(one, Attribute) and isinstance(other, str | float):
            return np.where(one.missing | (other != other), np.nan, self._among(one, [other]))
        if _is_text(one) and _is_text(other):
            return self._on_text(_OPERATORS[sign], one, other)
        left, right = numbers_of(one), numbers_of(other)
        return np.where(np.isnan(left) | np.isnan(right), np.nan, _OPERATORS[sign](left, right))

    def _on_text(self, test: Callable[[str, str], bool], *values: Value) -> Floats:
        if not all(isinstance(value, str | Attribute) for value in values):
            raise InputError("this function takes an attribute and quoted text", "give it those")
        size = self.scope.size
        columns = [v.cells if isinstance(v, Attribute) else [str(v)] * size for v in values]
        pairs = zip(*columns, strict=True)
        return np.array([np.nan if a is None or b is None else test(a, b) for a, b in pairs], float)

    def _call(self, name: str, *arguments: Parsed) -> Value:
        values = [self.value(argument) for argument in arguments]
        match name.lower(), values:
            case "c", _:
                return _literals(values)
            case "is.na", [value]:
                return _missing(value).astype(float)
            case "abs", [value]:
                return _plain(np.abs(numbers_of(value)))
            case (("startswith" | "endswith") as method, [_, _]):
                return self._on_text(getattr(str, method), *values)
            case "grepl", [str() as text, value] if not re.search(r"[][\\^$.*+?(){}]", text):
                found = self._on_text(lambda a, b: any(x in a for x in b.split("|")), value, text)
                return found if self.scope.strict else np.nan_to_num(found)
        raise InputError(
            f"{shortened(name)}(...) with these arguments is not part of the condition language",
            'use c(...), is.na(X), abs(X), startsWith(X, "a"), endsWith(X, "a") or grepl("a|b", X)'
            " with plain text; or work the value out in an attribute column",
        )


def _plain(numbers: Floats) -> Value:
    return float(numbers) if np.ndim(numbers) == 0 else numbers


def _missing(value: Value) -> Bools:
    return value.missing if isinstance(value, Attribute) else np.isnan(numbers_of(value))


def _is_text(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Attribute) and value.numbers is None)


def _literals(values: list[Value]) -> list[Literal]:
    flat: list[Literal] = []
    for value in values:
        if not isinstance(value, float | str | list):
            raise InputError(
                "a list of values holds an attribute", 'put text in quotes, as in c("MC", "CR")'
            )
        flat += value if isinstance(value, list) else [value]
        if len(flat) > 2 * _LONGEST_RANGE:
            raise InputError("a list holds too many values", "compare with < and > instead")
    return flat
