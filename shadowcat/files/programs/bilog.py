"""BILOG-MG's .PAR: two titles, the counts of subtests and items, and a line for each item."""

import math
import re
from collections.abc import Sequence

from shadowcat.files.programs.rows import Row, Rows, fixed, require
from shadowcat.files.table import Table, UnknownScaling

_COUNTS = re.compile(r"([ \d]{3}\d)([ \d]{3}\d)\s*")
_UNSCALED = UnknownScaling(
    "BILOG-MG does not record its scaling constant, and pool.scaling is not set",
    {1.7: "BILOG-MG's default", 1: "if its command file said LOGISTIC"},
)


def read(lines: Sequence[str], name: str) -> Table | None:
    counts = len(lines) > 4 and _COUNTS.fullmatch(lines[2])
    if not counts or not re.fullmatch(r"[ \d]+", lines[3]):
        return None
    rows = Rows(name, "BILOG-MG")
    items = [(at, text) for at, text in enumerate(lines[3:], 4) if re.search(r"[^\d\s]", text)]
    for line, text in items:
        with rows.reading(line):
            rows[line] = _item(text)
    with rows.reading(3):
        require(len(items) == int(counts[2]))
    return rows.table(_UNSCALED)


def _item(text: str) -> Row:
    intercept, _, a, se_a, b, se_b, _, _, c, se_c = fixed(text, 16, 10)
    require(math.isclose(intercept, -a * b, rel_tol=0.01, abs_tol=0.01))
    # Each subtest has a scale of its own.
    names: Row = {"id": text[:8].strip(), "dimension": text[8:16].strip()}
    errors: Row = {"se_a": se_a, "se_b": se_b, "se_c": se_c}
    return names | {"model": "3PL" if c else "2PL", "a": a, "b": b, "c": c} | errors
