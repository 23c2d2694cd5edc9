"""Rules from a blueprint table: TestDesign's constraint file, with our additions."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from shadowcat.blueprint import rules
from shadowcat.blueprint.rules import Rule, Unit
from shadowcat.booleans import ON_OR_OFF
from shadowcat.errors import InputError, Problems, nearest, suggest
from shadowcat.files.table import MISSING, Table

RULE_KEYS = frozenset({"CONSTRAINT_ID", "TYPE", "WHAT", "CONDITION", "LB", "UB", "ONOFF"})

_PASSAGE_WORDS = ("stimulus", "passage", "set", "testlet")
_UNITS: dict[str, Unit] = {"item": "item", "items": "item", "stimuli": "stimulus"}
_UNITS |= {word + plural: "stimulus" for word in _PASSAGE_WORDS for plural in ("", "s")}
_SIZES = {f"per{word}" for word in _PASSAGE_WORDS}

Bound = float | None
Maker = Callable[[str, Bound, Bound], Rule]


def _plain(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).lower()


def _count(condition: str, lower: Bound, upper: Bound) -> Rule:
    if _plain(condition) in _SIZES:
        return rules.PerStimulus(lower, upper)
    whole = _plain(condition) in ("test", "pertest")
    return rules.Count("" if whole else condition, lower, upper)


def _over_attribute(kind: type[rules.Sum], condition: str, lower: Bound, upper: Bound) -> Rule:
    """For the forms ATTR, `ATTR, condition` and ATTR[condition]."""
    parts = re.fullmatch(r"([^,\[]*)(?:,(.*)|\[(.*)\])?", condition, re.DOTALL)
    if not parts or not parts[1].strip():
        raise InputError(
            "the condition does not begin with the attribute to add up",
            "write it like WORDS, or WORDS[DOK == 1]",
        )
    return kind(parts[1].strip(), lower, upper, parts[2] or parts[3] or "")


def _unbounded(kind: Callable[[str], Rule]) -> Maker:
    return lambda condition, lower, upper: kind(condition)


_TYPES: dict[tuple[str, ...], Maker] = {
    ("Number", "Count"): _count,
    ("Share",): rules.Share,
    ("Sum",): partial(_over_attribute, rules.Sum),
    ("Average", "Mean"): partial(_over_attribute, rules.Average),
    ("Include",): _unbounded(rules.Include),
    ("Exclude", "Not", "NotInclude"): _unbounded(rules.Exclude),
    ("AllOrNone", "IIF"): _unbounded(rules.AllOrNone),
    ("Enemy", "Enemies", "MutuallyExclusive", "XOR"): _unbounded(rules.Enemies),
    ("Order",): _unbounded(rules.Order),
}
_MAKERS = {name.lower(): maker for names, maker in _TYPES.items() for name in names}


def read_rules(table: Table, problems: Problems) -> list[Rule]:
    """The rules that are on."""
    _check_header(table)
    names = table.text(table.find("CONSTRAINT_ID", "ID", "NAME"))
    types, units, conditions = (table.text(key) for key in ("TYPE", "WHAT", "CONDITION"))
    switches = table.text(table.find("ONOFF", "ON.OFF"))
    scopes = table.text(table.find("APPLIES_TO", "APPLIES.TO"))
    off = [not ON_OR_OFF.get(cell.casefold(), True) for cell in switches]
    unread = Problems()
    numbers = [table.numbers(key, unread).tolist() for key in ("LB", "UB", "WEIGHT")]
    ignored = {line for line, is_off in zip(table.lines, off, strict=True) if is_off}
    problems.found += [problem for problem in unread.found if problem.row not in ignored]
    ignored |= {problem.row or 0 for problem in unread.found}
    found = []
    for at, line in enumerate(table.lines):
        if line in ignored:
            continue
        with problems.gather(table.name, line):
            lower, upper, weight = (None if math.isnan(side[at]) else side[at] for side in numbers)
            condition = "" if conditions[at] in MISSING else conditions[at]
            rule = _maker(types[at])(condition, lower, upper)
            name = f"C{at + 1}" if names[at] in MISSING else names[at]
            note = ""
            if switches[at] not in MISSING and switches[at].casefold() not in ON_OR_OFF:
                note = f"ONOFF is {switches[at]}, yet only OFF, FALSE, No or 0 switches a rule off"
            rule = replace(rule, name=name, unit=_unit(units[at]), weight=weight)
            scope = "" if scopes[at] in MISSING else scopes[at]
            found.append(replace(rule, applies_to=scope, file=table.name, row=line, note=note))
    return found


def _check_header(table: Table) -> None:
    """A misspelt column would otherwise drop its bounds, or turn rules on, in silence."""
    table.refuse_twins()
    for key in ("TYPE", "CONDITION"):
        table.require(key)
    others = set(table.keys) - RULE_KEYS - {"WEIGHT", "ON.OFF", "ID", "NAME", "CONSTRAINT.ID"}
    others -= {"APPLIES_TO", "APPLIES.TO"}
    if any(nearest(name, ["APPLIES_TO"], cutoff=0.75) for name in others):
        table.require("APPLIES_TO")
    for key in ("LB", "UB", "WHAT", "ONOFF", "WEIGHT"):
        misspelt = any(name[0] == key[0] and len(set(name) ^ set(key)) <= 1 for name in others)
        # Any other column may be a bound under another name, such as MIN.
        if misspelt or (key in ("LB", "UB") and others - {"ROW.NAMES"}):
            table.require(key)


def _maker(text: str) -> Maker:
    if _plain(text) not in _MAKERS:
        fix = suggest(text, [names[0] for names in _TYPES])
        raise InputError(f"the rule type {text[:40]!r} is not known", fix)
    return _MAKERS[_plain(text)]


def _unit(text: str) -> Unit:
    if text not in MISSING and _plain(text) not in _UNITS:
        raise InputError(f"WHAT is {text[:40]!r}", suggest(text, ["Item", "Stimulus"]))
    return _UNITS.get(_plain(text), "item")
