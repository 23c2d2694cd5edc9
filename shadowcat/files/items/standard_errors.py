"""The standard errors of item parameters, from columns beside them or a table of their own."""

from collections.abc import Sequence
from itertools import accumulate, combinations

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import InputError, Problems, listing
from shadowcat.files.ids import id_header
from shadowcat.files.items.layout import Layout
from shadowcat.files.items.parameters import ItemRows, bank_of
from shadowcat.files.items.roles import holds_numbers
from shadowcat.files.names import parse_header, words_of
from shadowcat.files.pool_settings import PARAMETERS
from shadowcat.files.table import Table
from shadowcat.irt.attributes import column_key
from shadowcat.irt.bank import Bank
from shadowcat.irt.reading import TableReading

_DELTA = 1e-7
LARGEST_ERROR = 1e6


def error_headers(layout: Layout, separate: Table | None = None) -> dict[str, str]:
    """For each parameter's header, the header of its standard errors."""
    table = separate or layout.table
    parameters = layout.headers(*PARAMETERS)
    marked = list(separate.headers) if separate else layout.unassigned
    marked = [h for h in marked if (separate or "se" in words_of(h)) and holds_numbers(table, h)]
    marked.sort(key=lambda header: "se" not in words_of(header))
    found = {}
    for parameter in (header for header in layout.table.headers if header in parameters):
        words = words_of(parameter)
        alike = [h for h in marked if [w for w in words_of(h) if w != "se"] == words]
        if name := parse_header(parameter):
            alike += [h for h in marked if (n := parse_header(h)) and n.parameter == name.parameter]
        alike += [h for h in marked if len(parameters) == 1 and words_of(h) == ["se"]]
        if alike:
            found[parameter] = alike[0]
    return found


def aligned(table: Table, reads: Sequence[TableReading], stated: Sequence[str]) -> Table:
    """The errors of the rows that were read: by id if the table has ids, and else by position."""
    if header := id_header(table, stated):
        ids = [name for read in reads for name in read.rows.values()]
        return table.rows_for(table.cells(header), ids, "give every item a row")
    *starts, size = accumulate((len(read.lines) for read in reads), initial=0)
    if len(table) != size:
        raise InputError(
            f"there are {len(table):,} rows of standard errors for {size:,} items",
            "give one row for each item, or a column id",
            table.name,
        )
    return table.take(
        [at + row for at, read in zip(starts, reads, strict=True) for row in read.rows]
    )


def read_errors(
    parts: Sequence[ItemRows], separate: Sequence[Table | None], bank: Bank
) -> Floats | None:
    """`Bank.errors` for all the `parts`, each with any table of its errors. A blank error is 0."""
    each = [_errors(part.layout, table) for part, table in zip(parts, separate, strict=True)]
    if not any(each):
        return None
    base = bank.parameter_rows
    moves = np.zeros((max(map(len, each)), *base.shape))
    start = 0
    for part, table, errors in zip(parts, separate, each, strict=True):
        rows = slice(start, start := start + len(part.items))
        own = [_move(part, header, values, base[rows]) for header, values in errors.items()]
        if own:
            roots = _correlation_roots(part.layout, table, list(errors))
            moves[: len(own), rows] = np.einsum("kjp,jkm->mjp", own, roots)
    return moves


def _errors(layout: Layout, separate: Table | None) -> dict[str, Floats]:
    table = separate or layout.table
    headers = error_headers(layout, separate)
    if separate and not headers:
        fix = f"head its columns as in the item table: {listing(layout.headers(*PARAMETERS))}"
        raise InputError("no column matches a parameter of the items", fix, table.name)
    problems = Problems()
    errors = {}
    for parameter, header in headers.items():
        values = np.nan_to_num(table.numbers_within(column_key(header), 0, LARGEST_ERROR, problems))
        if values.any():
            errors[parameter] = values
    problems.raise_any()
    return errors


def _move(part: ItemRows, header: str, errors: Floats, base: Floats) -> Floats:
    """What one standard error in a column does to the bank, by a finite difference."""
    delta = -_DELTA if header in part.layout.headers("u") else _DELTA
    perturbed = bank_of(part.perturbed(header, np.where(errors > 0, delta, 0.0)))
    # Another table may have items with more steps.
    rows = perturbed.parameter_rows
    rows = np.insert(rows, [-2] * (base.shape[1] - rows.shape[1]), np.nan, axis=1)
    change = np.nan_to_num(rows - base)
    change[[("c" not in row.model.letters) for row in part.given], -2] = 0
    return change / delta * errors[:, None]


def _correlation_roots(layout: Layout, separate: Table | None, headers: list[str]) -> Floats:
    """For each item, a square root of its errors' correlations: columns cor_ab and the like."""
    table = separate or layout.table
    problems = Problems()
    matrices = np.tile(np.eye(len(headers)), (len(table), 1, 1))
    letters = {header: role.upper() for role in "abc" for header in layout.headers(role)}
    names = [(column_key(header), letters.get(header, "?")) for header in headers]
    for (row, first), (column, second) in combinations(enumerate(names), 2):
        pairs = [*zip(first, second, strict=True), *zip(second, first, strict=True)]
        key = table.find(*(f"COR_{one}{other}" for one, other in pairs))
        if key and (separate or table.header(key) not in layout.ignored):
            values = np.nan_to_num(table.numbers(key, problems)).clip(-2, 2)
            matrices[:, row, column] = matrices[:, column, row] = values
    eigenvalues, axes = np.linalg.eigh(matrices)
    cause = "the correlations of the errors are beyond ±1, or do not fit together"
    table.complain(eigenvalues[:, 0] < -0.02, cause, "correct them", problems)
    problems.raise_any()
    return np.asarray((axes * np.sqrt(eigenvalues.clip(0))[:, None]) @ axes.mT)
