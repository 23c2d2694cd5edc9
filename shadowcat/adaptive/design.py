"""Everything about an adaptive test that is the same for all its examinees."""

from __future__ import annotations

from shadowcat.adaptive.criteria import make_criterion
from shadowcat.adaptive.exposure import Exposure
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.irt.belief import Scorer
from shadowcat.solver.feasibility import any_test, forced_columns
from shadowcat.solver.programme import compile_programme


class Design:
    """A blueprint and its settings, compiled and proven feasible. It never changes."""

    def __init__(self, blueprint: Blueprint, settings: AdaptiveSettings) -> None:
        self.blueprint, self.pool, self.settings = blueprint, blueprint.pool, settings
        self.scorer = Scorer(self.pool.bank, settings.ability)
        self.criterion = make_criterion(self.pool, settings.selection)
        self.programme = compile_programme(blueprint)
        self.forced = forced_columns(self.programme, any_test(blueprint, self.programme))
        """The columns that every test holds."""
        self.exposure = Exposure(blueprint, settings.exposure, self.forced)
        self.ids = blueprint.ids
        """The id of each count in a ledger's `given`."""
