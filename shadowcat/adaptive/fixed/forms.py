"""Forms and panels as they are delivered. A form is a panel of one module."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint

Route = tuple[int, ...]
"""Modules in the order in which they are taken, by their numbers in the panel."""
Swaps = Mapping[int, int | None]
"""For some of a form's items, the one that is given in its place; None if none is."""
START: Route = (0,)
THEN = " > "
"""What joins the names of a route's modules."""


def name_key(name: str) -> str:
    """What two spellings of a name share. A column of numbers with a blank has 1.0 for 1."""
    return re.sub(r"^(\d+)\.0+$", r"\1", name.casefold())


class Module(NamedTuple):
    name: str
    """Blank for a form that is of no part."""
    items: tuple[int, ...]
    """Their places in the pool, in the order of delivery."""
    blueprint: Blueprint
    """The rules that it must meet by itself."""

    def with_swaps(self, swaps: Swaps) -> list[int]:
        return [new for old in self.items if (new := swaps.get(old, old)) is not None]


class Fork(NamedTuple):
    """Where a route leads."""

    modules: tuple[int, ...]
    cuts: Floats
    """The least that leads to each of those but the first."""
    by_score: bool
    """Whether they are summed scores, counted from 0, or else estimates."""

    def module_for(self, value: float) -> int:
        value = np.floor(value + 0.5) if self.by_score else value
        return self.modules[int(self.cuts.searchsorted(value, "right"))]


@dataclass(frozen=True, eq=False)
class Form:
    name: str
    modules: tuple[Module, ...]
    """Everyone begins with the first."""
    forks: Mapping[Route, Fork]
    rules: Mapping[Route, Blueprint] = field(default_factory=dict)
    """What each whole path must meet."""

    def paths_from(self, route: Route) -> list[Route]:
        """The whole paths that begin so."""
        if (fork := self.forks.get(route)) is None:
            return [route]
        return [path for module in fork.modules for path in self.paths_from((*route, module))]

    @cached_property
    def paths(self) -> list[Route]:
        return self.paths_from(START)

    @cached_property
    def items(self) -> frozenset[int]:
        return frozenset(item for module in self.modules for item in module.items)

    def test(self, route: Route, swaps: Swaps) -> list[int]:
        """The items of a route, in the order of delivery."""
        return [item for module in route for item in self.modules[module].with_swaps(swaps)]

    def name_of(self, route: Route) -> str:
        return THEN.join(self.modules[module].name for module in route)

    def __str__(self) -> str:
        return f"{'panel' if self.forks else 'form'} {self.name}"


class FormSet(NamedTuple):
    forms: tuple[Form, ...]
    blueprint: Blueprint
    """What every whole form or path meets, with the range of their lengths."""
