"""What the readers of programs' files share."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from scipy.special import expit

from shadowcat.errors import InputError, Problems
from shadowcat.files.table import Table, UnknownScaling

Row = dict[str, str | float]


class Rows(dict[int, Row]):
    """Items as they are read, by their lines in the file."""

    def __init__(self, name: str, program: str) -> None:
        self._name = name
        self._program = program
        self._problems = Problems()

    @contextmanager
    def reading(self, line: int | None) -> Iterator[None]:
        """A ValueError in the block stands for a line that is not laid out as it should be."""
        with self._problems.gather(self._name, line):
            try:
                yield
            except InputError:
                raise
            except (ValueError, IndexError, OverflowError):
                raise InputError(
                    f"the file is not laid out here as {self._program} is known to write it",
                    "use the file as the program saved it, or give the parameters as a table",
                ) from None

    def table(self, scaling: UnknownScaling | None = None) -> Table:
        self._problems.raise_any()
        headers = list(dict.fromkeys(header for row in self.values() for header in row)) or ["id"]
        columns = [[str(row.get(header, "")) for row in self.values()] for header in headers]
        table = Table(self._name, headers, columns, list(self), program=self._program)
        return replace(table, unknown_scaling=scaling)


def require(condition: object) -> None:
    if not condition:
        raise ValueError


def numbered(stem: str, values: Sequence[float]) -> Row:
    return {f"{stem}{at}": value for at, value in enumerate(values, 1)}


def slope_columns(slopes: Sequence[float]) -> Row:
    return {"a": slopes[0]} if len(slopes) == 1 else numbered("a", slopes)


def logistic_item(slopes: Sequence[float], intercepts: Sequence[float], logit: float | None) -> Row:
    """A graded item, a 2PL one, or with the `logit` of its guessing a 3PL one."""
    if len(intercepts) > 1:
        return {"model": "GR", **slope_columns(slopes), **numbered("d", intercepts)}
    row: Row = {"model": "2PL", **slope_columns(slopes), "d": intercepts[0]}
    return row if logit is None else row | {"model": "3PL", "c": float(expit(logit))}


def tabbed(lines: Sequence[str], start: str) -> list[list[str]]:
    """Each line's cells; or nothing, unless the first line with any text matches `start`."""
    if not re.match(start, next(filter(str.strip, lines), "")):
        return []
    return [[c.strip().strip('"').strip() for c in line.rstrip().split("\t")] for line in lines]


def fixed(line: str, start: int, count: int) -> list[float]:
    """Fortran's fields of ten characters, which may touch."""
    return [float(line[at : at + 10]) for at in range(start, start + 10 * count, 10)]
