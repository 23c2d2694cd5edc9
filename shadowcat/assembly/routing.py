"""Routing through one panel, and the chance of every path and score, by recursion.

The recursion is that of Lim, Davey and Wells: the distribution of the score so far is split by the
routing, and each piece is convolved with that of its next module.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.assembly.settings import AssemblySettings
from shadowcat.assembly.stages import Route, Stages, population_grid
from shadowcat.errors import InputError, counted
from shadowcat.irt.bank import Bank
from shadowcat.irt.priors import Prior
from shadowcat.irt.summed_scores import sum_distribution, summed_scores

_CANDIDATE_CUTS = 2001


def check_routing(settings: AssemblySettings, stages: Stages) -> None:
    routing = settings.routing
    if routing.cuts and routing.shares:
        raise InputError("assembly.routing has both cuts and shares", "keep one")
    sizes = [len(stage) for stage in stages.members[1:]]
    cuts, shares = routing.cuts, routing.shares
    if cuts and not ([len(c) + 1 for c in cuts] == sizes and all(map(_ascends, cuts))):
        example = [np.linspace(-1, 1, size + 1)[1:-1].round(2).tolist() for size in sizes]
        raise InputError(
            f"assembly.routing.cuts does not fit a {stages.shape} panel",
            f"give rising cuts for each stage after the first, such as {example}",
        )
    are_shares = all(min(s, default=0) > 0 and abs(sum(s) - 1) < 0.015 for s in shares)
    if shares and not (list(map(len, shares)) == sizes and are_shares):
        example = [[round(1 / size, 3)] * size for size in sizes]
        raise InputError(
            f"assembly.routing.shares does not fit a {stages.shape} panel",
            f"give shares that add up to 1 for each stage after the first, such as {example}",
        )
    for part, onward in zip(settings.part, stages.next, strict=True):
        if part.score_cuts and routing.by != "score":
            cause = f"{part.name} has score_cuts, and assembly.routing.by is {routing.by}"
            raise InputError(cause, "route by score, or give assembly.routing.cuts instead")
        fits = len(part.score_cuts) + 1 == len(onward) and _ascends(part.score_cuts)
        if part.score_cuts and not fits:
            raise InputError(
                f"{part.name} leads to {counted(len(onward), 'module')}, and its score_cuts are"
                f" {list(part.score_cuts)}",
                "give the lowest score that leads to each but the easiest, in rising order",
            )


def _ascends(values: Sequence[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


class Router:
    """Where each route through a panel leads. `modules` holds each one's items."""

    def __init__(
        self,
        bank: Bank,
        modules: Sequence[Sequence[int]],
        stages: Stages,
        settings: AssemblySettings,
        prior: Prior,
        lowest_score: int,
    ) -> None:
        self._bank = bank
        self._modules = modules
        self._stages = stages
        self._settings = settings
        self._prior = prior
        self._lowest_score = lowest_score
        self._nodes, self._weights = population_grid(prior)
        reach = min(prior.reach, 6 * prior.deviations.item())
        self._fine = prior.mean + np.linspace(-reach, reach, _CANDIDATE_CUTS)
        self._information = [
            bank.take(items).information(self._fine[:, None]).sum(axis=1) for items in modules
        ]
        self.members = [sorted(stage, key=self._difficulty) for stage in stages.members]
        """The modules of each stage, the easiest first."""
        self.cuts: dict[int, Floats] = {}
        """For each module, the abilities that part those to which it leads."""
        self.moves: dict[Route, Floats] = {}
        """For each unfinished route, next modules × sums from 0: the share that goes there."""
        self.shares: dict[Route, Floats] = {}
        """For each route, the share of the population that takes it and gets each sum."""
        self._settle()

    def items_of(self, route: Route) -> list[int]:
        return [item for module in route for item in self._modules[module]]

    def onward(self, module: int) -> list[int]:
        """Where a module leads, the easiest first."""
        return sorted(self._stages.next[module], key=self._difficulty)

    def chances(self, theta: Floats) -> dict[Route, Floats]:
        """For each whole path, sums × abilities: the chance of taking it and getting that sum."""
        reached = self._first_stage(theta)
        for _ in self.members[1:]:
            reached = self._next_stage(reached, theta)
        return reached

    def outcomes(self, points: Floats) -> Floats:
        """The same as one table, in the order of the stages' paths, for abilities × 1."""
        chances = self.chances(points[:, 0])
        return np.vstack([chances[path] for path in self._stages.paths])

    def _settle(self) -> None:
        """Stage by stage, since the cuts that give stated shares depend on the earlier ones."""
        routing = self._settings.routing
        reached = self._first_stage(self._nodes)
        self.shares |= {route: chances @ self._weights for route, chances in reached.items()}
        for number, stage in enumerate(self.members[1:]):
            cuts = list(routing.cuts[number]) if routing.cuts else None
            if routing.shares:
                edges = np.cumsum(routing.shares[number]) / sum(routing.shares[number])
                cuts = self._cuts_for(list(reached), stage, edges[:-1])
            for module in self.members[number]:
                self.cuts[module] = self._cuts_after(module, stage, cuts)
            for route in reached:
                above = self._passing(route)
                self.moves[route] = -np.diff(above, axis=0, prepend=1, append=0)
            reached = self._next_stage(reached, self._nodes)
            self.shares |= {route: chances @ self._weights for route, chances in reached.items()}

    def _first_stage(self, theta: Floats) -> dict[Route, Floats]:
        [first] = self.members[0]
        return {(first,): sum_distribution(self._bank.take(self._modules[first]), theta[:, None])}

    def _next_stage(self, reached: dict[Route, Floats], theta: Floats) -> dict[Route, Floats]:
        return {
            (*route, module): sum_distribution(
                self._bank.take(self._modules[module]), theta[:, None], chances * move[:, None]
            )
            for route, chances in reached.items()
            for module, move in zip(self.onward(route[-1]), self.moves[route], strict=True)
        }

    def _difficulty(self, module: int) -> float:
        """The centre of its information."""
        return float(np.average(self._fine, weights=self._information[module] + 1e-300))

    def _cuts_after(self, module: int, stage: list[int], cuts: list[float] | None) -> Floats:
        """A stage's `cuts` for just the modules that this one leads to; by default, crossings."""
        onward = self.onward(module)
        if cuts is None:
            return self._crossings(onward)
        places = pairwise(map(stage.index, onward))
        return np.array([(cuts[low] + cuts[high - 1]) / 2 for low, high in places])

    def _crossings(self, modules: list[int]) -> Floats:
        """One that is nowhere better than its neighbours gets two equal cuts, and so nobody."""
        cuts = np.array([self._crossing(*pair) for pair in pairwise(modules)])
        if len(beaten := np.flatnonzero(np.diff(cuts) < 0)):
            at = int(beaten[0])
            rest = self._crossings(modules[: at + 1] + modules[at + 2 :])
            return np.insert(rest, at, rest[at])
        return cuts

    def _crossing(self, easy: int, hard: int) -> float:
        """Where two modules are equally informative. Of several, the one that serves most best."""
        lead = self._information[easy] - self._information[hard]
        gained = (lead * np.interp(self._fine, self._nodes, self._weights)).cumsum()
        at = int(gained.argmax())
        if at + 1 == len(lead) or not lead[at] >= 0 > lead[at + 1]:
            return float(self._fine[at])
        return float(np.interp(0, -lead[at : at + 2], self._fine[at : at + 2]))

    def _cuts_for(self, routes: list[Route], stage: list[int], edges: Floats) -> list[float]:
        """The cuts below which these shares of the population fall, as nearly as scores allow."""
        above = [self._above(route, self._fine) @ self.shares[route] for route in routes]
        cuts = []
        for at, edge in enumerate(edges):
            below = np.zeros(len(self._fine))
            for route, passing in zip(routes, above, strict=True):
                lower = [stage.index(module) <= at for module in self.onward(route[-1])]
                below += any(lower) * (self.shares[route].sum() - passing * (not all(lower)))
            miss = np.abs(below - edge)
            cuts.append(float(np.median(self._fine[miss <= miss.min() + 1e-12])))
        return sorted(cuts)

    def _passing(self, route: Route) -> Floats:
        """Cuts × sums from 0: the share that passes each of the cuts after a route."""
        if stated := self._settings.part[route[-1]].score_cuts:
            lowest = len(self.items_of(route)) * self._lowest_score
            scores = np.arange(len(self.shares[route])) + lowest
            return np.array([scores >= cut for cut in stated], dtype=float)
        return self._above(route, self.cuts[route[-1]])

    def _above(self, route: Route, cuts: Floats) -> Floats:
        """The same for any cuts. A score passes if it reaches the expected score at the cut.

        An estimate depends on more than the sum. It is taken to lie evenly about the summed-score
        EAP, as far as halfway to the neighbouring ones.
        """
        bank = self._bank.take(self.items_of(route))
        sums = np.arange(len(self.shares[route]))
        if not len(cuts):
            return np.zeros((0, len(sums)))
        if self._settings.routing.by == "score":
            expected = bank.expected_scores(cuts[:, None]).sum(axis=1)
            return np.asarray(sums >= expected[:, None], dtype=float)
        means = summed_scores(bank, self._prior, None).means
        known = ~np.isnan(means)
        reached = np.interp(cuts, means[known], sums[known], -1, len(sums))
        return np.asarray((sums + 0.5 - reached[:, None]).clip(0, 1))
