"""Everything about an adaptive test that is the same for all its examinees."""

from __future__ import annotations

import copy
import math

import numpy as np

from shadowcat.adaptive.criteria import make_criterion
from shadowcat.adaptive.exposure.control import Exposure
from shadowcat.adaptive.exposure.progressive import LIFTS
from shadowcat.adaptive.field_test.placement import FieldItems, FieldTestPlan
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.shadow.fallback import Fallbacks
from shadowcat.adaptive.shadow.formulation import Formulation
from shadowcat.adaptive.stopping import Stopping
from shadowcat.adaptive.timing import Timing
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.blueprint.conditions import Scope
from shadowcat.blueprint.delivery import start_bounds
from shadowcat.diagnosis.feasibility import any_test
from shadowcat.diagnosis.feasibility_checks import any_solution
from shadowcat.diagnosis.forced_items import forced_columns
from shadowcat.errors import InfeasibleError, Problems, listing
from shadowcat.irt.belief import Belief, Scorer
from shadowcat.solver.programme import LENGTH, Programme
from shadowcat.solver.reshaping import with_fixed
from shadowcat.solver.shadow.openings import Openings

_SHARED_PATTERNS = 200


class Design:
    """A blueprint and its settings, compiled and proven feasible. It never changes."""

    def __init__(
        self,
        blueprint: Blueprint,
        settings: AdaptiveSettings,
        field_items: FieldItems | None = None,
    ) -> None:
        self.blueprint, self.pool, self.settings = blueprint, blueprint.pool, settings
        field_ids = field_items.ids if field_items else ()
        self.columns = ColumnMap(self.pool, blueprint.has_passages, field_ids)
        tops = self.pool.bank.top_scores.tolist() + [0] * (len(blueprint.columns) - len(self.pool))
        self.top_scores: list[int] = tops + (field_items.top_scores.tolist() if field_items else [])
        self.scorer = Scorer(self.pool.bank, settings.ability)
        self.weights = settings.selection.composite(self.pool)
        """Those of the composite score, if there is one."""
        self.direction = settings.selection.direction(self.pool)
        self._read_settings(field_items)
        self.paced = self.timing is not None and settings.time.pace
        self.stops_for_pace = self.paced and not settings.stop.cuts
        """With cut scores it may not: whoever was ahead could keep their class by stalling."""
        seconds = self.timing.expected[:-1] if self.timing and self.paced else None
        self.formulation = Formulation(blueprint, seconds)
        programme = self.formulation.programme
        x = any_test(blueprint, programme)
        if len(self.first_items):
            programme, x = self._with_start(programme)
        self.forced = forced_columns(programme, x)
        """The columns that every test holds."""
        self.programme = self.at_length(programme, shortest=self.stopping.varies)
        length = _length(self.programme)
        self.lengths = length, blueprint.lengths[1] if self.stopping.varies else length
        """The length of the first shadow test, and of the longest there can be."""
        first_items = self.first_items.tolist()
        self.fallbacks = Fallbacks(blueprint, self.formulation, seconds, self.lengths, first_items)
        self.openings = Openings(self._shared_steps())
        self.exposure = self._exposure(None)

    def _read_settings(self, field_items: FieldItems | None) -> None:
        pool, settings, problems = self.pool, self.settings, Problems()
        selection, methods = settings.selection, settings.exposure.method
        with problems.gather():
            self.criterion = make_criterion(pool, selection)
        with problems.gather():
            self.stopping = Stopping(self.blueprint, settings.stop, selection)
        with problems.gather():
            self.timing = Timing.of(pool, settings.time)
            if self.timing:
                self.timing.check_limit(self.blueprint.lengths[0])
        with problems.gather():
            self.seeding: FieldTestPlan | None = None
            if field_items:
                self.seeding = FieldTestPlan(field_items, settings.field_test, self.blueprint)
        with problems.gather("selection.first_items"):
            self.first_items = pool.positions(selection.first_items)
        with problems.gather("selection.rotate"):
            self.areas = self._areas(selection.rotate) if selection.rotate else None
        problems.raise_any()
        lifts = dict.fromkeys(lift for name, lift in LIFTS.items() if name in methods)
        self.lifts = [lift(pool.bank, settings.exposure) for lift in lifts]
        self.candidates = settings.exposure.candidates if "randomesque" in methods else 1

    def _areas(self, name: str) -> Ints:
        attribute = Scope("item", len(self.pool), self.pool.attributes).attribute(name)
        return np.unique([str(cell) for cell in attribute.cells], return_inverse=True)[1]

    def _shared_steps(self) -> int:
        """For how many steps so few patterns of answers are possible that examinees share them."""
        selection = self.settings.selection
        own = self.lifts or self.paced or self.candidates > 1 or selection.criterion == "random"
        if own or selection.start == "random":
            return 0
        scores = float(self.pool.bank.top_scores.mean()) + 1
        return max(1 + int(math.log(_SHARED_PATTERNS, scores)) - len(self.first_items), 0)

    def _with_start(self, programme: Programme) -> tuple[Programme, Floats]:
        """The programme after the fixed start, and a solution of it."""
        required, barred = start_bounds(self.blueprint, self.first_items.tolist())
        started, x = with_fixed(programme, required, barred), None
        distinct = len(set(self.first_items.tolist())) == len(self.first_items)
        if (started.lower <= started.upper).all() and distinct:
            x = any_solution(started, math.inf).x
        if x is None:
            raise InfeasibleError(
                f"no test that begins with {listing(self.settings.selection.first_items)} meets the"
                " blueprint, which can be met otherwise",
                "choose selection.first_items that keep the rules, the order and each passage"
                " together, with no item twice",
            )
        return started, x

    def at_length(self, programme: Programme, shortest: bool) -> Programme:
        """The programme with its length fixed at the shortest, or the longest, that it can have."""
        low, high = self.blueprint.lengths
        for length in range(low, high + 1) if shortest else range(high, low - 1, -1):
            fixed = self.formulation.at_length(programme, length)
            allowed = self.formulation.length_bounds(length, length)
            if allowed and (low == high or any_solution(fixed, math.inf).x is not None):
                break
        return fixed

    @property
    def notes(self) -> list[str]:
        """What the user may not expect of these settings."""
        notes = self.settings.idle(self.blueprint)
        low, high = (_length(self.at_length(self.programme, end)) for end in (True, False))
        if (low, high) != self.blueprint.lengths:
            notes.append(f"The rules allow no test shorter than {low} items or longer than {high}.")
        return notes

    def with_probabilities(self, probabilities: Floats) -> Design:
        """The same design with these Sympson-Hetter parameters, segments × columns."""
        design = copy.copy(self)
        design.exposure = self._exposure(probabilities)
        return design

    def _exposure(self, probabilities: Floats | None) -> Exposure:
        extra = len(self.columns) - len(self.blueprint.columns)
        return Exposure(self.blueprint, self.settings.exposure, self.forced, extra, probabilities)

    def gains(self, belief: Belief) -> Floats:
        """What each item is worth now."""
        gains = self.criterion(self.pool, belief)
        for lift in self.lifts:
            gains = lift(gains, belief, min(len(belief.items) / self.lengths[0], 1.0))
        return gains


def _length(programme: Programme) -> int:
    return int(programme.row_bounds(LENGTH)[0])
