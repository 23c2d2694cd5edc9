"""Winsteps' IFILE of item measures, and the SFILE of thresholds that may go with it."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from shadowcat.errors import InputError, Problems
from shadowcat.files.programs.rows import Row, Rows, numbered, require
from shadowcat.files.table import Table, UnknownScaling

_SFILE = "Winsteps SFILE"
_HEADER = re.compile(r";? *ENTRY +MEASURE ")
_THRESHOLD = r" *(\d+ +)?-?\d+ +-?\d*\.\d+ *(;|$)"
_LOWEST_USABLE = -1
"""The status of an item with an extreme score. Those below it have no measure."""
_UNSCALED = UnknownScaling(
    "the standard errors are too large for logits, so USCALE was set, which the file omits",
    {0.1: "1 ÷ USCALE; this is for USCALE=10"},
)


def read(lines: Sequence[str], name: str) -> Table | None:
    """Either file in fixed fields, with its own columns. `combined` makes items of them."""
    for at, text in enumerate(lines[:6]):
        if _HEADER.match(text):
            return _ifile(lines, at, name)
    kept = (text for text in lines if not text.lstrip().startswith(";"))
    if not re.match(_THRESHOLD, next(filter(str.strip, kept), "").replace("\t", " ")):
        return None
    rows = Rows(name, _SFILE)
    for line, text in enumerate(lines, 1):
        if cells := text.partition(";")[0].split():
            with rows.reading(line):
                *entry, category, threshold = cells
                require(len(entry) < 2)
                row: Row = {"category": int(category), "threshold": float(threshold)}
                rows[line] = row | {"entry": int(entry[0]) if entry else ""}
    return rows.table()


def _ifile(lines: Sequence[str], start: int, name: str) -> Table:
    headers = lines[start].lstrip(";").split()
    rows = Rows(name, "Winsteps")
    for line, text in enumerate(lines[start + 1 :], start + 2):
        # Extreme and deleted items begin with a semicolon, as remarks do.
        if re.match(r";? *\d+ +-?[\d.]+ ", text) or text.strip()[:1] not in ("", ";"):
            with rows.reading(line):
                cells = text.lstrip(";").strip().split(maxsplit=len(headers) - 1)
                require(len(cells) >= len(headers) - (headers[-1] == "NAME"))
                rows[line] = dict(zip(headers, cells, strict=False))
    return rows.table()


def combined(tables: Sequence[Table]) -> list[Table]:
    """The item tables, with each IFILE and any SFILE that follows it as one plain table."""
    result = []
    for before, table, after in zip([None, *tables], tables, [*tables[1:], None], strict=False):
        if _is_ifile(table):
            result.append(_items(table, after if after and after.program == _SFILE else None))
        elif table.program != _SFILE:
            result.append(table)
        elif before is None or not _is_ifile(before):
            raise InputError(
                "the file seems to be Winsteps' thresholds, or its anchors, with no item measures",
                'name the IFILE before the SFILE, as in items = ["ifile.txt", "sfile.txt"]',
                table.name,
            )
    return result


def _is_ifile(table: Table) -> bool:
    """In fixed fields, as CSV or in a workbook."""
    leading = [header.strip('; "').upper() for header in table.headers[:2]]
    return leading == ["ENTRY", "MEASURE"] and not table.find("B", "B1", "D", "D1", "PAR1")


def _items(ifile: Table, sfile: Table | None) -> Table:
    problems = Problems()
    error = ifile.find("MODLSE", "REALSE", "ERROR", "S.E.")
    status = ifile.numbers(ifile.find("ST", "STATUS"), problems)
    entries = [cell.strip('; "') for cell in ifile.columns[0]]
    groups = ifile.text(ifile.find("G", "GROUPING"))
    thresholds = _thresholds(sfile, entries, groups) if sfile else None
    usable = np.flatnonzero(~(status < _LOWEST_USABLE)).tolist()
    names = ifile.text("NAME")
    measures = ifile.numbers("MEASURE", problems).tolist()
    problems.raise_any()
    is_named = len({names[at] for at in usable} - {""}) == len(usable)
    rows = Rows(ifile.name, "Winsteps")
    for at in usable:
        row: Row = {"id": names[at] if is_named else entries[at], "entry": entries[at]}
        steps = thresholds[at] if thresholds else [0.0]
        with rows.reading(ifile.lines[at]):
            if not steps:
                raise InputError("the SFILE has no thresholds for the item", "use this run's SFILE")
        if len(steps) == 1:
            row |= {"model": "1PL", "b": measures[at] + steps[0]}
            row |= {"se_b": str(ifile.values(error)[at])} if error else {}
        else:
            row |= {"model": "PC", **numbered("b", [measures[at] + step for step in steps])}
        rows[ifile.lines[at]] = row | {"ncat": len(steps) + 1, "name": names[at]}
    return rows.table(None if _in_logits(ifile, error, sfile is not None) else _UNSCALED)


def _thresholds(sfile: Table, entries: list[str], groups: Sequence[str]) -> list[list[float]]:
    """Each item's. An entry of the SFILE stands for its grouping, unless that is 0."""
    scales: dict[str, list[tuple[float, float]]] = {}
    values = (sfile.values(key).tolist() for key in ("CATEGORY", "THRESHOLD"))
    for entry, category, threshold in zip(sfile.text("ENTRY"), *values, strict=True):
        scales.setdefault(entry, []).append((category, threshold))
    if any(high[0] - low[0] != 1 for scale in scales.values() for low, high in pairwise(scale)):
        raise InputError(
            "the categories of a scale do not rise by 1, so Winsteps has renumbered the scores",
            "calibrate with STKEEP=YES, or give the items' steps as a table",
            sfile.name,
        )
    # The lowest category's threshold only holds its place.
    own = {entry: [threshold for _, threshold in scale[1:]] for entry, scale in scales.items()}
    pairs = list(zip(entries, groups, strict=True))
    grouped = [(entry, group) for entry, group in pairs if group not in ("0", "")]
    shared = {group: own[entry] for entry, group in grouped if entry in own}
    return [own.get(entry) or shared.get(group) or own.get("", []) for entry, group in pairs]


def _in_logits(ifile: Table, error: str | None, has_thresholds: bool) -> bool:
    """The IFILE records neither its units nor its categories, but its counts show both.

    In logits, a right-or-wrong item's standard error is a little over 1 / √(n·p·q).
    """
    counts = ifile.values("COUNT")
    scores = ifile.values("SCORE")
    errors = ifile.values(error)
    with np.errstate(all="ignore"):
        ratios = (errors + 0.005) * np.sqrt(scores * (counts - scores) / counts)
        reach = errors * np.sqrt(counts)
    ratios = ratios[ratios > 0]
    reach = reach[reach > 0]
    too_exact = len(ratios) and np.median(ratios) < 0.9
    if ((scores > counts).any() or too_exact) and not has_thresholds:
        raise InputError(
            "the items seem to be scored in more than 0 and 1, and their thresholds are in"
            " Winsteps' SFILE",
            'name that after this file, as in items = ["ifile.txt", "sfile.txt"]',
            ifile.name,
        )
    return not (len(reach) and np.median(reach) > 8 and (not len(ratios) or np.median(ratios) > 3))
