"""PARSCALE's .PAR: blocks of items, each followed by its categories' offsets and their errors."""

import math
import re
from collections import deque
from collections.abc import Sequence

from shadowcat.files.programs.rows import Row, Rows, fixed, numbered, require
from shadowcat.files.table import Table, UnknownScaling

_COUNTS = re.compile(r".{8}([ \d]{4}\d)([ \d]{4}\d) {4}([1-8])([ \d]{4}\d){2}\s*")
_FIRST_PARTIAL_CREDIT = 5
"""The codes of the models below this are graded."""
_UNSCALED = UnknownScaling(
    "PARSCALE does not record its scaling constant, and pool.scaling is not set",
    {1.7: "unless its command file set another SCALE", 1: "if it said SCALE=1"},
)

Lines = deque[tuple[int, str]]


def read(lines: Sequence[str], name: str) -> Table | None:
    counts = len(lines) > 4 and _COUNTS.fullmatch(lines[2])
    if not counts:
        return None
    blocks, items, code = map(int, counts.groups()[:3])
    rows = Rows(name, "PARSCALE")
    left = deque((line, text) for line, text in enumerate(lines[3:], 4) if text.strip())
    with rows.reading(None):
        sizes: list[int] = []
        while len(sizes) < blocks:
            sizes += map(int, left.popleft()[1].split())
        left.popleft()  # the group's name
        for size in sizes:
            _block(rows, left, size, graded=code < _FIRST_PARTIAL_CREDIT)
        # Anything more is another group or subtest, which has a scale of its own.
        require(len(rows) == items and not left)
    return rows.table(_UNSCALED)


def _block(rows: Rows, left: Lines, size: int, graded: bool) -> None:
    items = [left.popleft() for _ in range(size)]
    scores = int(items[0][1][8:13])
    used = slice(0, -1) if graded else slice(1, None)  # one of the values only holds a place
    offsets = _values(left, scores)[used]
    errors = _values(left, scores)[used]
    for line, text in items:
        a, se_a, location, se_location, c, se_c = fixed(text, 17, 6)
        steps = [location - offset for offset in offsets]
        spreads = [round(math.hypot(se_location, error), 5) for error in errors]
        row: Row = {"id": text[13:17].strip(), "block": text[:8].strip(), "a": a, "se_a": se_a}
        if scores == 2:
            row |= {"model": "3PL" if c else "2PL", "b": steps[0], "se_b": spreads[0]}
        else:
            row |= {"model": "GR" if graded else "GPC"}
            row |= numbered("b", steps) | numbered("se_b", spreads)
        rows[line] = row | {"c": c, "se_c": se_c, "ncat": scores}


def _values(left: Lines, count: int) -> list[float]:
    values: list[float] = []
    while len(values) < count:
        text = left.popleft()[1].rstrip()
        values += fixed(text, 0, math.ceil(len(text) / 10))
    require(len(values) == count > 1)
    return values
