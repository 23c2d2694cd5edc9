"""How a pool was read from its tables, for people to check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from shadowcat.errors import counted, listing

_LABELS = {
    "id": "id",
    "model": "model",
    "a": "slope",
    "log_a": "log slope",
    "b": "difficulty",
    "d": "intercept",
    "minus_d": "negative intercept",
    "c": "guessing",
    "logit_c": "logit of guessing",
    "u": "upper asymptote",
    "logit_u": "logit of upper asymptote",
    "slip": "slip",
    "steps": "steps",
    "intercepts": "step intercepts",
    "shift": "shift",
    "parameters": "parameters by position",
    "scaling": "scaling constant",
    "categories": "number of scores",
    "dimension": "dimension",
    "stimulus": "passage",
}
_OFFSETS = {"plus": "location + offset", "minus": "location − offset", "none": "as they stand"}


class TableReading(NamedTuple):
    name: str
    program: str
    """The calibration program that wrote the file, if one did."""
    roles: Mapping[str, list[str]]
    """Headers, by their role in `[pool.columns]`."""
    errors: list[str]
    """The headers of standard errors."""
    rows: Mapping[int, str]
    """The id of each row that was read, by its position in the table."""
    lines: Sequence[int]
    """The line of the file on which each of the table's rows stands."""
    own_errors: bool = False
    """Whether it is a later table with standard errors, which no table of errors need give."""

    def __str__(self) -> str:
        roles = {label: self.roles[role] for role, label in _LABELS.items() if role in self.roles}
        roles = {"id": ["the row number"]} | roles
        roles |= {"standard errors": self.errors} if self.errors else {}
        return "; ".join(f"{label}: {listing(headers)}" for label, headers in roles.items())


@dataclass(frozen=True)
class Reading:
    tables: tuple[TableReading, ...] = ()
    models: Mapping[str, int] = field(default_factory=dict)
    """How many items each model has."""
    scalings: Mapping[float | None, int] = field(default_factory=dict)
    """How many items have each scaling constant. None stands for the normal ogive."""
    offsets: str | None = None
    left_out: frozenset[str] = frozenset()
    """The ids that `pool.where` kept out of the pool."""
    merged: int = 0
    """How many rows repeated an item."""
    slopeless: tuple[bool, ...] = ()
    """For each item, whether its row gives no slope."""
    item_models: tuple[str, ...] = ()
    """The name of each item's model."""
    recalibrated: int = 0
    """How many items have the parameters of a later row, in place of their first ones."""
    on_scale: bool = False

    def place(self, item: str) -> tuple[str, int]:
        """The file and the row that give an item."""
        rows = ((table, row) for table in self.tables for row in table.rows.items())
        return next((table.name, table.lines[at]) for table, (at, name) in rows if name == item)

    @property
    def facts(self) -> dict[str, str]:
        facts = {}
        for at, table in enumerate(self.tables, 1):
            name = table.name if table.name.startswith("the ") else PurePath(table.name).name
            label = f"Columns of {name}" + f" ({at})" * (f"Columns of {name}" in facts)
            facts[label] = f"as {table.program} writes them" if table.program else str(table)
        if self.models:
            facts["Models"] = ", ".join(f"{n:,} {name}" for name, n in self.models.items())
            mixed = len(self.scalings) > 1
            facts["Metric"] = "; ".join(
                ("normal ogive" if scaling is None else f"logistic, D = {scaling:g}")
                + f" ({counted(n, 'item')})" * mixed
                for scaling, n in self.scalings.items()
            )
        if self.on_scale:
            facts["Units"] = "those of [scale]"
        if self.offsets:
            facts["Steps"] = _OFFSETS[self.offsets]
        if self.left_out:
            facts["Left out by pool.where"] = counted(len(self.left_out), "item")
        if self.merged:
            facts["Repeats merged"] = counted(self.merged, "row")
        if self.recalibrated:
            facts["Recalibrated"] = counted(self.recalibrated, "item")
        return facts


def side_by_side(readings: Mapping[str, Reading]) -> dict[str, str]:
    """The facts of several pools, under their names unless all were read alike."""
    each = {name: reading.facts for name, reading in readings.items()}
    first = next(iter(each.values()), {})
    if all(facts == first for facts in each.values()):
        return first
    return {f"{name}: {k}": fact for name, facts in each.items() for k, fact in facts.items()}
