"""Everything about a test that is the same for all its examinees."""

from __future__ import annotations

import copy

import numpy as np

from shadowcat.adaptive.accommodations import Accommodations
from shadowcat.adaptive.criteria import Criterion, make_criterion
from shadowcat.adaptive.exposure.control import ExposureControl
from shadowcat.adaptive.field_test.placement import FieldItems, FieldTestPlan
from shadowcat.adaptive.fixed.design import FormsDesign
from shadowcat.adaptive.fixed.forms import FormSet
from shadowcat.adaptive.fixed.selector import FormSelector
from shadowcat.adaptive.kinds import as_delivered, unheeded
from shadowcat.adaptive.linear.draw import Pace, RandomDraw, random_draw
from shadowcat.adaptive.scoring import Scoring
from shadowcat.adaptive.selector import ItemSource, Selector
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.shadow.design import ShadowDesign
from shadowcat.adaptive.shadow.selector import ShadowSelector
from shadowcat.adaptive.stopping import Stopping
from shadowcat.adaptive.timing import Clock, Timing
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.blueprint.conditions import Scope
from shadowcat.errors import InputError, Problems, listing
from shadowcat.irt.priors import Prior


class Design:
    """A blueprint and its settings, compiled and proven feasible. It never changes.

    `forms` are the forms or panels to give, if `delivery.kind` asks for those.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        settings: AdaptiveSettings,
        field_items: FieldItems | None = None,
        forms: FormSet | None = None,
    ) -> None:
        self.stated = blueprint, settings
        """As the model gave them. `blueprint` and `settings` are those in force."""
        self.blueprint = blueprint = forms.blueprint if forms else blueprint
        self.settings = settings = as_delivered(settings)
        self.pool = pool = blueprint.pool
        names = tuple(form.name for form in forms.forms) if forms else ()
        field_ids = field_items.ids if field_items else ()
        self.columns = ColumnMap(pool, blueprint.has_passages, field_ids, names)
        top_scores = np.zeros(len(self.columns), dtype=int)
        top_scores[self.columns.items] = pool.bank.top_scores
        top_scores[self.columns.field_items] = field_items.top_scores if field_items else ()
        self.top_scores: list[int] = top_scores.tolist()
        self.scoring = Scoring(blueprint, settings)
        self.scorer = self.scoring.scorer
        self.kind = settings.delivery.kind
        self.together = settings.delivery.together
        """Whether the items of a passage or a stage are shown at once."""
        self.counts_from_start = self.together and settings.selection.refresh == "never"
        """A test that is shown whole is exposed before its first answer, and is counted so."""
        self.weights = settings.selection.composite(pool)
        """Those of the composite score, if there is one."""
        self.direction = settings.selection.direction(pool)
        self._read_settings(field_items)
        self.forms = FormsDesign(forms, self.scoring) if forms else None
        self.source: ItemSource = self.forms or self._shadow_design(blueprint)
        self.forced = self.source.forced
        """The columns that every test holds."""
        self.lengths = self.source.lengths
        """The length of the first planned test, and of the longest there can be."""
        self.exposure = ExposureControl(blueprint, self.columns, settings.exposure, self.forced)
        self._draw = self._plan_linear_forms() if self.kind == "linear" else None
        self.accommodations = self._read_accommodations(field_items)

    def _read_settings(self, field_items: FieldItems | None) -> None:
        """Check the settings against the pool, and report all that is wrong with them at once."""
        pool, settings = self.pool, self.settings
        problems = Problems()
        with problems.gather():
            self.criterion: Criterion = make_criterion(pool, settings.selection)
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

    def _shadow_design(self, blueprint: Blueprint) -> ShadowDesign:
        controls = self.stopping, self.timing, self.first_items, self._areas
        self._shadow = ShadowDesign(blueprint, self.settings, self.criterion, *controls)
        return self._shadow

    def _plan_linear_forms(self) -> RandomDraw:
        """Hold the shadow tests to common curves, and solve them for random gains."""
        caps = self.exposure.caps[self.columns.operational]
        pace = None
        if self.timing and self._shadow.paced:
            field_items = self.field_test.count if self.field_test else 0
            budget = Clock(self.timing, self.settings.time).allot(self.lengths[0], field_items, 0)
            pace = Pace(self.timing.of_pool, budget)
        draw = random_draw(self.blueprint, self._shadow.programme, self.settings, caps, pace)
        self.criterion = draw
        self.blueprint = draw.blueprint
        self.source = self._shadow_design(draw.blueprint)
        return draw

    def _read_accommodations(self, field_items: FieldItems | None) -> Accommodations:
        pool = self.pool
        scope = Scope("item", len(pool), pool.attributes, pool.partial)
        if field_items:
            size = len(pool) + len(field_items.ids)
            scope = Scope("item", size, field_items.attributes, pool.partial)
        asked = self.settings.accommodations
        source = self.source.lost_rules, bool(self.forms)
        return Accommodations(asked, self.blueprint, self.columns, scope, *source)

    @property
    def facts(self) -> dict[str, str]:
        """What `check` says of the forms, the scales and the accommodations."""
        scales = {
            f"Scale{name.replace('_', ', ', 1)}": str(measure.scale)
            for name, measure in self.scoring.scaled.items()
        }
        forms = self.forms or self._draw
        return (forms.facts if forms else {}) | scales | self.accommodations.facts()

    @property
    def setting_notes(self) -> list[str]:
        """On the settings that were given, and have no effect or cannot be kept."""
        stated = self.stated[1]
        notes = stated.idle(self.blueprint) + unheeded(stated)
        cap = stated.exposure.cap
        if self.forms and cap and (rate := self.forms.top_rate) > cap:
            notes.append(
                f"Fixed {self.forms.noun}s cannot keep exposure.max_rate = {cap:g}: {rate:.0%} of"
                " examinees see the same items. Assemble more, with no item in common."
            )
        if self.forms and self.timing and (limit := stated.time.limit):
            form, seconds = self.forms.slowest(self.timing.of_pool)
            if seconds > limit:
                notes.append(
                    f"At average speed, {form} takes up to {seconds:,.0f} seconds, and time.limit"
                    f" is {limit:,g}. Fixed {self.forms.noun}s are not paced: allow more time, or"
                    " assemble under a rule on the items' times."
                )
        return notes

    @property
    def notes(self) -> list[str]:
        """What the user may not expect of these settings. With a range of lengths, it solves."""
        notes = self.setting_notes
        low, high = map(self.source.feasible_length, (True, False))
        if (low, high) != self.blueprint.lengths:
            notes.append(f"The rules allow no test shorter than {low} items or longer than {high}.")
        for name, each in self.accommodations.each.items():
            if dropped := [self.pool.ids[at] for at in self.first_items if at in each.barred]:
                notes.append(f"With {name}, tests do not begin with {listing(dropped)}.")
        return notes + self.accommodations.notes()

    def without(self, withdrawn: frozenset[int], name: str) -> list[str]:
        """In sentences, what becomes of new tests without these columns. `name` is the test's."""
        if not withdrawn:
            return []
        notes = list(self.source.without(withdrawn, name))
        lost = self.source.lost_rules(withdrawn)
        for granted, rules in self.accommodations.lost_rules(withdrawn).items():
            if more := [rule for rule in rules if rule not in lost]:
                what = (
                    "has no open form" if self.forms else f"can no longer meet {listing(more, 100)}"
                )
                notes.append(f"With {granted}, {name} {what}.")
        return notes

    def require_form(self, name: str) -> None:
        """Refuse a name that is no form's, panel's or part's."""
        if not self.forms:
            raise InputError(f"the model has no forms, so none is {name!r}", "leave form out")
        self.forms.named(str(name))

    def new_selector(self, seed: int, prior: Prior | None, form: int | None) -> Selector:
        """What chooses the scored items of the session with this seed, own prior and form."""
        if self.forms and form is not None:
            return FormSelector(self.forms, form)
        return ShadowSelector(self._shadow, seed, self.scorer.prior.mean, prior is None)

    def with_probabilities(self, probabilities: Floats) -> Design:
        """The same design with these Sympson-Hetter parameters, segments × columns."""
        design = copy.copy(self)
        design.exposure = ExposureControl(
            self.blueprint, self.columns, self.settings.exposure, self.forced, probabilities
        )
        return design
