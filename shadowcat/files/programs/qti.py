"""QTI usage data: statistics in XML, each about some items."""

import re
from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from shadowcat.errors import InputError
from shadowcat.files.markup import parse_xml
from shadowcat.files.programs.rows import Row, Rows
from shadowcat.files.table import NUMBER, Table, UnknownScaling

_PARAMETER = re.compile(r"([abcd])[-_ ]?para?m(eter)?", re.IGNORECASE)
_UNSCALED = UnknownScaling(
    "QTI usage data does not record its scaling constant, and pool.scaling is not set",
    {1: "if the slopes are in the logistic metric", 1.7: "if they are in the normal metric"},
)


def read(lines: Sequence[str], name: str) -> Table | None:
    """A row for each item in each context, numbered in the order in which they first come."""
    text = "\n".join(lines).lstrip()
    if not (text.startswith("<") and re.search(r"<([\w.-]+:)?usageData\b", text)):
        return None
    found: defaultdict[tuple[str, str], Row] = defaultdict(dict)
    for statistic in parse_xml(text, name):
        if not (parameter := _PARAMETER.fullmatch(statistic.get("name", "").strip())):
            continue
        for item in _items(statistic):
            row = found[item, statistic.get("context", "")]
            for column, value in _cells(statistic, parameter[1].lower(), name).items():
                if not NUMBER.fullmatch(value):
                    cause = f"{parameter[0]} of {item} has {value[:40]!r}, which is not a number"
                    raise InputError(cause, "write a plain number with a decimal point", name)
                if row.setdefault(column, value) != value:
                    cause = f"{item} has two values of {parameter[0]} in one context"
                    raise InputError(cause, "keep one", name)
    if not found:
        fix = "export the statistics A-Param, B-Param and any C-Param or D-Param"
        raise InputError("the usage data holds no item parameters", fix, name)
    rows = Rows(name, "QTI usage data")
    for number, ((item, context), row) in enumerate(found.items(), 1):
        rows[number] = {"id": item, "model": _model(row), "context": context, **row}
    return rows.table(_UNSCALED)


def _items(statistic: Element) -> list[str]:
    """A statistic may instead be about an item's option, or a section or a test."""
    return [
        target.get("identifier", "").strip()
        for target in statistic.findall("targetObject")
        if target.get("objectType", "item").casefold() == "item"
        and not target.get("partIdentifier")
    ]


def _cells(statistic: Element, letter: str, name: str) -> dict[str, str]:
    """D is the steps, and neither an asymptote nor the scaling constant."""
    if letter != "d":
        cells = {letter: statistic.findtext("value", "").strip()}
        error = statistic.get("stdError", "").strip()
        return cells | {f"se_{letter}": error} if error else cells
    entries = list(statistic.iter("mapEntry"))
    keys = [re.sub(r"^\D*", "", entry.get("mapKey", "")) for entry in entries]
    if not keys or set(keys) != {str(at + 1) for at in range(len(keys))}:
        fix = "give it as a categorizedStatistic of steps, with the keys d1, d2 and so on"
        raise InputError(f"a {statistic.get('name')} does not list an item's steps", fix, name)
    steps = sorted(zip(map(int, keys), entries, strict=True), key=lambda pair: pair[0])
    return {f"step{number}": entry.get("mappedValue", "").strip() for number, entry in steps}


def _model(row: Row) -> str:
    """That of an item with steps is left to pool.model."""
    if "step1" in row:
        return ""
    return "3PL" if "c" in row else "2PL" if "a" in row else "1PL"
