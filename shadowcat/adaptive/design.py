"""Everything about an adaptive test that is the same for all its examinees."""

from __future__ import annotations

import copy

import numpy as np

from shadowcat.adaptive.accommodations import Accommodations
from shadowcat.adaptive.criteria import make_criterion
from shadowcat.adaptive.exposure.control import ExposureControl
from shadowcat.adaptive.field_test.placement import FieldItems, FieldTestPlan
from shadowcat.adaptive.scoring import Scoring
from shadowcat.adaptive.selector import Selector
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.shadow.design import ShadowDesign
from shadowcat.adaptive.shadow.selector import ShadowSelector
from shadowcat.adaptive.stopping import Stopping
from shadowcat.adaptive.timing import Timing
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.blueprint.conditions import Scope
from shadowcat.errors import Problems, listing
from shadowcat.irt.priors import Prior


class Design:
    """A blueprint and its settings, compiled and proven feasible. It never changes."""

    def __init__(
        self,
        blueprint: Blueprint,
        settings: AdaptiveSettings,
        field_items: FieldItems | None = None,
    ) -> None:
        self.blueprint = blueprint
        self.pool = pool = blueprint.pool
        self.settings = settings
        self.columns = ColumnMap(
            pool, blueprint.has_passages, field_items.ids if field_items else ()
        )
        top_scores = np.zeros(len(self.columns), dtype=int)
        top_scores[self.columns.items] = pool.bank.top_scores
        top_scores[self.columns.field_items] = field_items.top_scores if field_items else ()
        self.top_scores: list[int] = top_scores.tolist()
        self.scoring = Scoring(blueprint, settings)
        self.scorer = self.scoring.scorer
        self.together = settings.delivery.together
        """Whether the items of a passage or a stage are shown at once."""
        self.counts_from_start = self.together and settings.selection.refresh == "never"
        """A test that is shown whole is exposed before its first answer, and is counted so."""
        self.weights = settings.selection.composite(pool)
        """Those of the composite score, if there is one."""
        self.direction = settings.selection.direction(pool)
        self._read_settings(field_items)
        self.shadow = ShadowDesign(
            blueprint,
            settings,
            self.criterion,
            self.stopping,
            self.timing,
            self.first_items,
            self._areas,
        )
        self.forced = self.shadow.forced
        """The columns that every test holds."""
        self.lengths = self.shadow.lengths
        """The length of the first planned test, and of the longest there can be."""
        self.exposure = ExposureControl(blueprint, self.columns, settings.exposure, self.forced)
        self.accommodations = self._read_accommodations(field_items)

    def _read_accommodations(self, field_items: FieldItems | None) -> Accommodations:
        pool = self.pool
        scope = Scope("item", len(pool), pool.attributes, pool.partial)
        if field_items:
            size = len(pool) + len(field_items.ids)
            scope = Scope("item", size, field_items.attributes, pool.partial)
        asked = self.settings.accommodations
        lost_rules = self.shadow.fallbacks.lost_rules
        return Accommodations(asked, self.blueprint, self.columns, scope, lost_rules)

    def _read_settings(self, field_items: FieldItems | None) -> None:
        """Check the settings against the pool, and report all that is wrong with them at once."""
        pool, settings = self.pool, self.settings
        problems = Problems()
        with problems.gather():
            self.criterion = make_criterion(pool, settings.selection)
        with problems.gather():
            self.stopping = Stopping(self.blueprint, settings, self.scoring)
        with problems.gather():
            self.timing = Timing.of(pool, settings.time)
            if self.timing:
                self.timing.check_limit(self.blueprint.lengths[0])
        with problems.gather():
            self.field_test: FieldTestPlan | None = None
            if field_items:
                asked = settings.field_test
                self.field_test = FieldTestPlan(field_items, asked, self.blueprint, self.columns)
        with problems.gather("selection.first_items"):
            self.first_items = pool.positions(settings.selection.first_items)
        with problems.gather("selection.rotate"):
            self._areas: Ints | None = None
            if name := settings.selection.rotate:
                cells = Scope("item", len(pool), pool.attributes).attribute(name).cells
                self._areas = np.unique([str(cell) for cell in cells], return_inverse=True)[1]
        problems.raise_any()

    @property
    def facts(self) -> dict[str, str]:
        """What `check` says of the scales and the accommodations."""
        scales = {
            f"Scale{name.replace('_', ', ', 1)}": str(measure.scale)
            for name, measure in self.scoring.scaled.items()
        }
        return scales | self.accommodations.facts()

    @property
    def notes(self) -> list[str]:
        """What the user may not expect of these settings."""
        notes = self.settings.idle(self.blueprint)
        low, high = map(self.shadow.feasible_length, (True, False))
        if (low, high) != self.blueprint.lengths:
            notes.append(f"The rules allow no test shorter than {low} items or longer than {high}.")
        for name, each in self.accommodations.each.items():
            if dropped := [self.pool.ids[at] for at in self.first_items if at in each.barred]:
                notes.append(f"With {name}, tests do not begin with {listing(dropped)}.")
        return notes + self.accommodations.notes()

    def new_selector(self, seed: int, prior: Prior | None) -> Selector:
        """What chooses the scored items of the session with this seed and, if any, own prior."""
        return ShadowSelector(self.shadow, seed, self.scorer.prior.mean, shared_start=prior is None)

    def with_probabilities(self, probabilities: Floats) -> Design:
        """The same design with these Sympson-Hetter parameters, segments × columns."""
        design = copy.copy(self)
        design.exposure = ExposureControl(
            self.blueprint, self.columns, self.settings.exposure, self.forced, probabilities
        )
        return design
