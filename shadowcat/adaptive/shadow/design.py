"""What the shadow tests of all examinees share."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from shadowcat.adaptive.criteria import Criterion
from shadowcat.adaptive.exposure.prices import NetGains
from shadowcat.adaptive.exposure.progressive import progressive
from shadowcat.adaptive.exposure.stratified import Stratified
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.shadow.fallback import Fallbacks
from shadowcat.adaptive.shadow.formulation import Formulation
from shadowcat.adaptive.stopping import Stopping
from shadowcat.adaptive.timing import Timing
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint, no_length
from shadowcat.blueprint.delivery import start_bounds
from shadowcat.diagnosis.feasibility import any_test
from shadowcat.diagnosis.feasibility_checks import any_solution
from shadowcat.diagnosis.forced_items import forced_columns
from shadowcat.diagnosis.lowest_overlap import lowest_overlap
from shadowcat.errors import InfeasibleError, listing
from shadowcat.irt.belief import Belief
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import with_fixed
from shadowcat.solver.shadow.openings import Openings

_SHARED_PATTERNS = 200
_NODES_FOR_A_FORM = 200
"""A linear form that takes more is as near its target curves as is worth the wait."""
_REFRESH_CHANGE = 0.1
"""The default, in deviations of the prior."""


class ShadowDesign:
    """An `ItemSource`: the first shadow test's programme, proven feasible, and how gains are made.

    `areas` numbers each item's content area, if the areas are to take turns.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        settings: AdaptiveSettings,
        criterion: Criterion,
        stopping: Stopping,
        timing: Timing | None,
        first_items: Ints,
        areas: Ints | None,
    ) -> None:
        if not blueprint.has_length:
            raise no_length(blueprint.length.origin)
        self.blueprint = blueprint
        self.settings = settings
        self._criterion = criterion
        self.stopping = stopping
        self.first_items: tuple[int, ...] = tuple(first_items.tolist())
        self.areas = areas
        exposure = settings.exposure
        self._adjustments: list[Callable[[Floats, Belief, float], Floats]] = []
        if "a-stratified" in exposure.method:
            self._adjustments.append(Stratified(blueprint.pool.bank, exposure.strata))
        if {"progressive", "progressive-restricted"}.intersection(exposure.method):
            self._adjustments.append(partial(progressive, exposure.acceleration))
        self.candidates = exposure.candidates if "randomesque" in exposure.method else 1
        """The next item is drawn from this many of the best."""
        self.enough_nodes = _NODES_FOR_A_FORM if settings.delivery.kind == "linear" else math.inf
        self.holds_passages = settings.solver.gap is None
        """Whether passages are chosen only between passages."""
        each_time = settings.selection.refresh == "always" and not blueprint.has_passages
        self.gives_best_item = each_time and self.candidates == 1 and areas is None
        """Whether all that is taken from a shadow test is its best free item."""
        self.paced = timing is not None and settings.time.pace
        self.stops_for_pace = self.paced and not stopping.rewards_stalling
        """With cut scores it may not: whoever was ahead could keep their class by stalling."""
        deviations = settings.ability.prior(len(blueprint.pool.dimensions)).deviations
        self.refresh_change = settings.selection.refresh_change or _REFRESH_CHANGE * deviations
        self.formulation = Formulation(blueprint, timing.of_pool if timing and self.paced else None)
        self._started, x = self._with_start()
        self.forced = forced_columns(self._started, x)
        first = self.feasible_length(shortest=stopping.varies)
        self.programme = self.formulation.at_length(self._started, first)
        self.lengths = first, blueprint.lengths[1] if stopping.varies else first
        self.fallbacks = Fallbacks(self.formulation, self.lengths, self.first_items)
        if target := exposure.overlap_target:
            self._check_overlap(target)
            prior = settings.ability.prior(len(blueprint.pool.dimensions))
            self._net_gains = NetGains(blueprint.pool.bank, prior, self.lengths[1])
        self.openings = Openings(self._shared_steps())

    def _with_start(self) -> tuple[Programme, Floats]:
        """The programme with any fixed first items in it, and a solution of that."""
        programme = self.formulation.programme
        x: Floats | None = any_test(self.blueprint, programme)
        if self.first_items:
            programme = with_fixed(programme, *start_bounds(self.blueprint, self.first_items))
            distinct = len(set(self.first_items)) == len(self.first_items)
            possible = distinct and (programme.lower <= programme.upper).all()
            x = any_solution(programme, math.inf).x if possible else None
        if x is None:
            raise InfeasibleError(
                f"no test that begins with {listing(self.settings.selection.first_items)} meets the"
                " blueprint, which can be met otherwise",
                "choose selection.first_items that keep the rules, the order and each passage"
                " together, with no item twice",
            )
        return programme, x

    def feasible_length(self, shortest: bool) -> int:
        """The shortest, or else the longest, that the rules allow a test to be."""
        low, high = self.blueprint.lengths
        for length in range(low, high + 1) if shortest else range(high, low - 1, -1):
            if self.formulation.length_bounds(length, length):
                programme = self.formulation.at_length(self._started, length)
                if low == high or any_solution(programme, math.inf).x is not None:
                    break
        return length

    def lost_rules(self, withdrawn: frozenset[int]) -> tuple[str, ...]:
        return self.fallbacks.lost_rules(withdrawn)

    def without(self, withdrawn: frozenset[int], name: str) -> Iterator[str]:
        fallback = self.fallbacks.at_start(withdrawn)
        if fallback.chosen is None:
            yield (
                f"{name} has too few items left to meet {fallback.missed_rules[0]}, so no session"
                " can start. Undo a withdrawal, or publish a larger pool."
            )
            return
        if lost := self.lost_rules(withdrawn):
            yield (
                f"Without the withdrawn items, {name} can no longer meet"
                f" {listing(lost, 100)}. Its tests keep their length and their result,"
                " and are marked in missed_rules. Publish a model that can do without those items."
            )
        if dropped := [at for at in self.first_items if at not in fallback.first_items]:
            ids = listing(self.blueprint.pool.ids[at] for at in dropped)
            yield f"Tests of {name} no longer begin with {ids}, which selection.first_items names."

    def _check_overlap(self, target: float) -> None:
        """Refuse a target that neither the shortest tests nor the longest can reach."""
        lengths = {self.lengths[0], self.feasible_length(shortest=False)}
        ends = [
            lowest_overlap(self.formulation.at_length(self._started, n), target) for n in lengths
        ]
        if min(end.bound for end in ends) > target + 1e-9:
            lowest = math.ceil(1000 * min(end.found for end in ends) - 1e-6) / 1000
            raise InfeasibleError(
                f"exposure.max_overlap = {target:g} is out of reach: under this blueprint, even"
                f" tests that use the pool as evenly as it allows overlap by about {lowest:g}",
                f"set it well above {lowest:g}, since near that tests cannot adapt; or add items"
                " of the content that shadowcat check calls scarce",
            )

    def _shared_steps(self) -> int:
        """For how many steps so few patterns of answers are possible that examinees share them."""
        selection = self.settings.selection
        by_chance = self.candidates > 1 or "random" in (selection.criterion, selection.start)
        if by_chance or self._adjustments or self.paced or self.settings.exposure.overlap_target:
            return 0
        scores = float(self.blueprint.pool.bank.top_scores.mean()) + 1
        return max(1 + int(math.log(_SHARED_PATTERNS, scores)) - len(self.first_items), 0)

    def gains(self, belief: Belief, prices: Floats | None) -> Floats:
        """Each item's coefficient in the objective of the next shadow test."""
        gains = self._criterion(self.blueprint.pool, belief)
        for adjust in self._adjustments:
            gains = adjust(gains, belief, min(len(belief.items) / self.lengths[0], 1.0))
        return gains if prices is None else self._net_gains(gains, prices, belief)
