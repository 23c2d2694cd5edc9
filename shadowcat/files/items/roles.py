"""The role of each column of an item table, from the model file and else from its name."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import is_whole
from shadowcat.errors import InputError, listing
from shadowcat.files.item_models import find_model
from shadowcat.files.items.ambiguities import Offer, offers_of
from shadowcat.files.items.layout import Layout
from shadowcat.files.names import (
    OTHER_SUBJECTS,
    ParameterName,
    alphanumeric,
    is_model,
    parse_header,
    words_of,
)
from shadowcat.files.pool_settings import LOCATIONS
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.attributes import column_key

MEANINGS = {
    "a": "the slope",
    "log_a": "the logarithm of the slope",
    "b": "the difficulty, with the logit a·(θ − b)",
    "d": "the intercept, with the logit a·θ + d",
    "minus_d": "the negated intercept, with the logit a·θ − d",
    "c": "the lower asymptote",
    "logit_c": "the logit of the lower asymptote",
    "u": "the upper asymptote",
    "logit_u": "the logit of the upper asymptote",
    "slip": "1 − the upper asymptote",
    "steps": "abilities, with the logit a·(θ − step) for each step",
    "intercepts": "mirt's: graded, the logit a·θ + dk; partial credit, P(k) ∝ exp(k·a·θ + dk)",
    "shift": "added to the logit of each step, as in mirt's rating scales",
    "parameters": "TestDesign's order: a, b, c or a, b1, b2, ..., packed to the left",
    "scaling": "the scaling constant, which multiplies the logit",
    "categories": "the number of scores",
    "attributes": "not parameters",
}
_READINGS = {
    "parameters": ("parameters",),
    "b": ("b", "d", "minus_d"),
    "steps": ("steps", "intercepts"),
    "intercepts": ("intercepts", "steps"),
    "d": ("d", "minus_d"),
    "a": ("a", "log_a"),
    "c": ("c", "logit_c"),
    "u": ("u", "slip", "logit_u"),
    "slip": ("slip", "u"),
    "scaling": ("scaling",),
    "categories": ("categories",),
}
"""The roles in the order in which they are settled, each with what else such a name can mean."""
_NUMBER_LIKE = re.compile(
    r"[-+−(]?[.,]?\d[\d.,]*(e[-+]?\d+)?\W*|.{0,5}\d[.,]\d+.{0,10}|[-+]?inf|#.*", re.IGNORECASE
)
_OF_ESTIMATE = re.compile(
    r"a[._ ]+(var(iance)?|ci.*|lo(w|wer)?|hi(gh)?|upper|p.?value|z|t)", re.IGNORECASE
)
_DIMENSION = re.compile(r"a[._ ]+(?!(\d+|old|new|log|logit)$).+", re.IGNORECASE)
_NO_ABILITY = OTHER_SUBJECTS - {"speed", "time"}
_LOADINGS = {"loading", "lambda"}
_GAP = "..."
"""Added to the words of a series that skips a number, so that its name is not plain."""


class _Candidate(NamedTuple):
    """One column, or a numbered series, that may have a role."""

    headers: list[str]
    name: ParameterName


def assign_roles(layout: Layout, id_header: str | None) -> None:
    """Where a name is unclear, take the likeliest reading and ask whether it is right."""
    table = layout.table
    for role, names in layout.settings.columns.given.items():
        if headers := [table.header(key) for key in map(column_key, names) if key in table]:
            layout.roles[role] = list(dict.fromkeys(headers))
    layout.ignored = set(layout.roles.pop("attributes", ()))
    layout.stated = set(layout.roles)
    layout.roles |= {"id": [id_header]} if id_header else {}
    _find_model(layout)
    candidates = _candidates(layout)
    for role in _READINGS:
        rivals = [each for each in candidates if each.name.role == role]
        # Some rows may have a difficulty and others an intercept, so neither stands for the other.
        meanings = [role] if role in ("b", "d") else _READINGS[role]
        if not layout.stated.isdisjoint(meanings):
            layout.ignored.update(header for each in rivals for header in each.headers)
        elif rivals:
            _assign(layout, role, rivals)


def _find_model(layout: Layout) -> None:
    def filled(header: str) -> set[str]:
        return set(layout.table.cells(header)) - MISSING

    def is_name(cell: str) -> bool:
        return any(map(str.isalpha, cell)) and find_model(cell) is not None

    if layout.has("model"):
        return
    headers = layout.unassigned
    named = [h for h in headers if is_model(h) and any(map(find_model, filled(h)))]
    named += [h for h in headers if alphanumeric(h) == "itemtype" and any(map(is_name, filled(h)))]
    named += [h for h in headers if alphanumeric(h) == "model"]
    if not (named or layout.settings.model):
        named = [h for h in headers if (cells := filled(h)) and all(map(is_name, cells))]
        if named:
            offers = offers_of(named[:1], {"model": "", "attributes": "not the IRT model"})
            layout.offer(f"{named[0]} seems to name IRT models", *offers)
    layout.roles |= {"model": named[:1]} if named else {}


def as_roles(headers: list[str], *roles: str) -> list[Offer]:
    return [Offer(role, headers, MEANINGS[role]) for role in roles]


def holds_numbers(table: Table, header: str) -> bool:
    """Whether a column is meant to hold numbers, even if some are badly written."""
    key = column_key(header)
    if table.attribute(key).numbers is not None:
        return True
    counts = Counter(cell for cell in table.text(key) if cell not in MISSING)
    numeric = sum(count for cell, count in counts.items() if _NUMBER_LIKE.fullmatch(cell))
    return 2 * numeric >= counts.total()


def _candidates(layout: Layout) -> list[_Candidate]:
    series: dict[object, list[tuple[int, str, ParameterName]]] = {}
    for header, name in _names(layout).items():
        stem = tuple(word for word in words_of(header) if not word.isdigit())
        key = header if name.number is None else (stem, name.rest)
        series.setdefault(key, []).append((name.number or 0, header, name))
    found = [_numbered(layout, sorted(members)) for members in series.values()]
    return _with_dimensions(layout, _with_shared_affix([each for each in found if each.headers]))


def _names(layout: Layout) -> dict[str, ParameterName]:
    names = {header: parse_header(header) for header in layout.unassigned}
    if "A" in layout.table and "LOGISTIC_A" in layout.table:  # as calibrate writes them
        names[layout.table.header("LOGISTIC_A")] = None
    # Beside a factor loading, a threshold is subtracted from λ·θ, and not from θ.
    factor = any(_LOADINGS.intersection(words_of(h)) for h in [*names, *layout.headers("a")])
    return {
        header: name._replace(sure=False) if factor and "thr" in header.casefold() else name
        for header, name in names.items()
        if name and not name.is_error and holds_numbers(layout.table, header)
    }


def _numbered(layout: Layout, members: list[tuple[int, str, ParameterName]]) -> _Candidate:
    """A series in its order, without a step 0 that only holds the place of the lowest score."""
    numbers, headers, (name, *_) = map(list, zip(*members, strict=True))
    if name.number is None:
        return _Candidate(headers, name)
    values = layout.numbers(headers)
    is_dummy = len(headers) > 2 and np.isin(values, (0, 1)).all() and not layout.names_models
    if name.role == "steps" and is_dummy:  # one column for each level of difficulty
        return _Candidate([], name)
    if numbers[0] > 1 or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        name = name._replace(rest=(*name.rest, _GAP))
    if numbers[0] == 0 and name.role != "a" and not layout.numbers(headers[:1]).any():
        zero = headers.pop(0)
        layout.roles |= {"zero": [zero]} if name.role == "intercepts" else {}
        layout.ignored.add(zero)
    elif numbers[0] == 0 and name.role == "parameters":
        name = name._replace(sure=False)
    if name.role == "scoring" and name.sure and name.rest in ((), (_GAP,)):
        layout.roles["scoring"] = headers
    return _Candidate(headers, name)


def _with_shared_affix(candidates: list[_Candidate]) -> list[_Candidate]:
    """Without words that the slope and the difficulty share, as in total.a and total.b."""
    roles: dict[tuple[str, ...], set[str]] = {}
    for each in candidates:
        roles.setdefault(each.name.rest, set()).update([each.name.role] * each.name.sure)
    whole = [rest for rest, some in roles.items() if "a" in some and some & set(LOCATIONS)]
    has_plain = roles.get((), set()) & {"a", *LOCATIONS}
    if len(whole) != 1 or has_plain or {"log", "logit"} & {*whole[0]}:
        return candidates
    return [
        _Candidate(headers, name._replace(rest=()) if name.rest == whole[0] else name)
        for headers, name in candidates
    ]


def _with_dimensions(layout: Layout, candidates: list[_Candidate]) -> list[_Candidate]:
    """Slopes such as a_motor and a_language as one candidate, unless there are plain ones."""
    if any(each.name.role == "a" and each.name.is_plain for each in candidates):
        return candidates
    named = [
        header
        for header in layout.unassigned
        if _DIMENSION.fullmatch(header) and holds_numbers(layout.table, header)
        if "se" not in words_of(header)
    ]
    # a_motor_low may be a dimension of its own, or only say more about a_motor.
    stems = tuple(f"{header}{mark}" for header in named for mark in "._ ")
    headers = [h for h in named if not (h.startswith(stems) or _OF_ESTIMATE.fullmatch(h))]
    if len(headers) == 1 and _NO_ABILITY.intersection(words_of(headers[0])):
        headers = []  # such as A_pct, the share who chose option A
    slope = ParameterName("a", None, (), sure=True, is_error=False)
    doubtful = [header for header in named if header not in headers]
    slopes = [_Candidate(headers, slope), _Candidate(doubtful, slope._replace(sure=False))]
    others = [each for each in candidates if set(each.headers).isdisjoint(named)]
    return [each for each in slopes if each.headers] + others


def _assign(layout: Layout, role: str, rivals: list[_Candidate]) -> None:
    """Give the role to the likeliest of the columns that might have it, and ask about the rest."""
    rivals = [each for each in rivals if each.name.is_plain or _has_parameter_values(layout, each)]
    if not rivals:
        return
    best, *others = sorted(rivals, key=lambda each: _unlikeliness(layout, each))
    # Whether such steps are added to a location or taken from it is asked later.
    beside = layout.filled("b") & ~np.isnan(layout.matrix(best.headers)).all(axis=1)
    offsets = role == "steps" and beside.any() and layout.settings.offsets != "none"
    is_clear = best.name.is_plain or (offsets and not best.name.rest)
    if _is_superfluous(layout, best):
        others = [best, *others]
    elif is_clear:
        layout.roles[role] = [*layout.headers(role), *best.headers]
    else:
        offers = _readings(best)
        if _GAP in best.name.rest and role == "steps" and layout.inferred("b"):
            offers.insert(1, _as_steps([*layout.inferred("b"), *best.headers]))
        if role in ("b", "steps") and others and all(len(each.headers) == 1 for each in rivals):
            offers.insert(1, _as_steps([each.headers[0] for each in rivals]))
        layout.roles[offers[0].key] = best.headers
        fault = "skip a number" if _GAP in best.name.rest else "can be read in several ways"
        layout.offer(f"{listing(best.headers)} {fault}", *offers)
    for other in others:
        if not _is_explained(layout, role, other):
            is_plural = role in ("steps", "intercepts", "parameters")
            noun = role if is_plural else MEANINGS[role].partition(",")[0]
            cause = f"{listing(other.headers)} may or may not be {noun}"
            keys = ["attributes", role]
            if role == "c" and not layout.has(*LOCATIONS):  # IRTPRO's intercept, beside its g
                keys.insert(0, "d")
                layout.roles["d"] = other.headers
            layout.offer(cause, *as_roles(other.headers, *keys))
        layout.ignored.update(set(other.headers) - set(layout.headers(role)))


def _has_parameter_values(layout: Layout, candidate: _Candidate) -> bool:
    """Whether a name that only hints at a parameter has the numbers of one."""
    headers, name = candidate
    numbers = layout.numbers(headers)
    steeper = name.role == "a" and not name.rest and bool((numbers > 1).any())
    unread = any(layout.table.attribute(column_key(header)).numbers is None for header in headers)
    return steeper or unread or (name.sure and name.rest == (_GAP,)) or not is_whole(numbers)


def _unlikeliness(layout: Layout, candidate: _Candidate) -> tuple[object, ...]:
    headers, name = candidate
    numbers = layout.numbers(headers)
    outside = name.role in ("c", "u") and not ((numbers >= 0) & (numbers <= 1)).all()
    words = not name.sure, len(name.rest), len(headers[0])
    return not name.is_plain, not len(numbers), outside, is_whole(numbers), *words


def _is_superfluous(layout: Layout, candidate: _Candidate) -> bool:
    """Whether the items seem whole without this column."""
    role = candidate.name.role
    if layout.has("parameters"):
        return role not in ("scaling", "categories")
    if candidate.name.is_plain:
        return False
    if role in ("b", "d"):
        others = [name.parameter for name in map(parse_header, layout.unassigned) if name]
        return layout.has("b", "d", "minus_d") or (role == "b" and ("d", None, ()) in others)
    letter = {"c": "c", "u": "u", "slip": "u"}.get(role)
    if letter and all(model and letter not in model.letters for model in set(layout.models)):
        return True
    return role not in LOCATIONS and not layout.has(*LOCATIONS)


def _readings(candidate: _Candidate) -> list[Offer]:
    role = candidate.name.role
    words = set(words_of(candidate.headers[0]))
    roles = list(_READINGS[role])
    if words & {"log", "ln", "logit"}:
        roles.sort(key=lambda each: not each.startswith("log"))
    if words == {"beta"}:  # to some, the logit is alpha + beta·θ, or beta·θ − alpha
        roles.append("a")
    if words == {"alpha"}:
        roles += ["d", "minus_d"]
    meanings = {key: MEANINGS[key] for key in [*roles, "attributes"]}
    if role == "a" and words & _LOADINGS:
        meanings["a"] += "; not a standardised loading, whose slope is 1.702·λ/√(1 − λ²)"
    return offers_of(candidate.headers, meanings)


def _as_steps(headers: list[str]) -> Offer:
    return Offer("steps", headers, f"together, in this order: {MEANINGS['steps']}")


def _is_explained(layout: Layout, role: str, other: _Candidate) -> bool:
    """Whether a second column for a role repeats the first, is a rating, or fills other rows."""
    values = layout.matrix(other.headers)
    numbers = layout.numbers(other.headers)
    if not len(numbers) or np.array_equal(layout.matrix(layout.headers(role)), values, True):
        return True
    is_rating = is_whole(numbers) and len(other.headers[0]) > 1  # a bare b is never one
    if is_rating and not is_whole(layout.numbers(layout.headers(role, "parameters"))):
        return True
    apart = layout.has(role) and np.isnan(values[layout.filled(role)]).all()
    if not (apart and other.name.is_plain):
        return False
    if role not in ("b", "d", "c", "u"):
        raise InputError(
            f"some items have {listing(layout.headers(role))} and others {listing(other.headers)}",
            "move them into the same columns, or keep the two kinds of item in two files",
            layout.table.name,
        )
    layout.roles[role] += other.headers
    return True
