"""The shape of a panel: its stages, the moves between its modules, and its paths."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.assembly.settings import PartSettings
from shadowcat.errors import InputError, listing, suggest
from shadowcat.irt.priors import Prior

MOST_PATHS = 200
_NODES_TO_A_DETAIL = 16
_WITHIN_BAND = np.array([1, 3, 5]) / 6

Route = tuple[int, ...]
"""Modules in the order in which they are taken, by their numbers among the parts."""


class Stages:
    """Modules are numbered as the model lists them."""

    def __init__(self, modules: Sequence[PartSettings]) -> None:
        self.names = [module.name for module in modules]
        self.members = _members(modules)
        """The modules of each stage."""
        self.next = [self._next_of(module) for module in modules]
        """Where each module may lead."""
        for stage in self.members[1:]:
            if stranded := set(stage).difference(*self.next):
                cause = f"no module leads to {self.names[min(stranded)]}"
                raise InputError(cause, "name it in next, in a module of the stage before")

    def _next_of(self, module: PartSettings) -> list[int]:
        assert module.stage is not None
        later = self.members[module.stage] if module.stage < len(self.members) else []
        known = {self.names[at].casefold(): at for at in later}
        for name in module.next:
            if name.casefold() not in known:
                raise InputError(
                    f"{module.name} leads to {name!r}, which is no module of stage"
                    f" {module.stage + 1}",
                    suggest(name, [self.names[at] for at in later]),
                )
        return sorted({known[name.casefold()] for name in module.next}) or later

    @cached_property
    def paths(self) -> list[Route]:
        paths: list[Route] = [(self.members[0][0],)]
        for _ in self.members[1:]:
            paths = [(*path, module) for path in paths for module in self.next[path[-1]]]
            if len(paths) > MOST_PATHS:
                cause = f"the panel has more than {MOST_PATHS} paths"
                raise InputError(cause, "allow fewer moves, with next, or use fewer stages")
        return paths

    def name_of(self, route: Route) -> str:
        return " > ".join(self.names[module] for module in route)

    @property
    def shape(self) -> str:
        """Such as 1-3-3."""
        return "-".join(str(len(stage)) for stage in self.members)

    def abilities(self, module: int, prior: Prior, shares: Sequence[Sequence[float]]) -> Floats:
        """Three that span the module's band of the population. The first listed has the lowest."""
        number = next(at for at, stage in enumerate(self.members) if module in stage)
        stage = self.members[number]
        sizes = np.array(shares[number - 1] if number and shares else np.ones(len(stage)))
        edges = np.append(0, sizes.cumsum()) / sizes.sum()
        low, high = edges[stage.index(module) :][:2]
        nodes, weights = population_grid(prior)
        below = weights.cumsum() - weights / 2
        theta = np.interp(low + (high - low) * _WITHIN_BAND, below, nodes)
        decimals = 2 - int(np.floor(np.log10(prior.deviations.item())))
        return np.asarray(theta.round(decimals) + 0.0)[:, None]


def population_grid(prior: Prior) -> tuple[Floats, Floats]:
    """Abilities in one dimension, and the share of the population at each."""
    half = min(round(_NODES_TO_A_DETAIL * prior.reach / prior.finest_detail), 1000)
    nodes = prior.mean + np.linspace(-prior.reach, prior.reach, 2 * half + 1)
    weights = np.exp(prior.log_density(nodes[:, None]))
    return nodes, weights / weights.sum()


def _members(modules: Sequence[PartSettings]) -> list[list[int]]:
    if without := [module.name for module in modules if module.stage is None]:
        raise InputError(
            f"some parts have a stage, and these have none: {listing(without)}",
            "give every part a stage for a panel, or none for forms",
        )
    numbers = sorted({module.stage or 0 for module in modules})
    if len(numbers) < 2 or numbers[-1] != len(numbers):
        raise InputError(
            f"the modules have the stages {listing(numbers)}",
            "give two or more stages, numbered from 1 without a gap",
        )
    members = [[at for at, m in enumerate(modules) if m.stage == number] for number in numbers]
    if len(members[0]) > 1:
        raise InputError(
            f"stage 1 has the modules {listing(modules[at].name for at in members[0])}, and"
            " nothing to choose among them by",
            "keep one, and set assembly.forms for several panels",
        )
    return members
