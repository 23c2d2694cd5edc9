"""The Model: the library's way in. What needs pandas is imported on first use."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.field_test import FieldItems
from shadowcat.adaptive.ledger import Ledger
from shadowcat.adaptive.session import Session
from shadowcat.blueprint.audit import Audit, audit
from shadowcat.blueprint.blueprint import resolve
from shadowcat.blueprint.rules import Rule
from shadowcat.errors import InputError, Problems
from shadowcat.files.field_items import Trial
from shadowcat.files.people import read_people
from shadowcat.files.priors import read_regression
from shadowcat.files.rules import read_rules
from shadowcat.files.settings import flattened
from shadowcat.irt.priors import Prior
from shadowcat.model import assembling, checking, comparing, predicting, rotating
from shadowcat.model.measuring import read_pool, with_prior_table
from shadowcat.model.sources import Sources
from shadowcat.model.upgrading import earlier_pool
from shadowcat.model.vetting import vet
from shadowcat.section import checked_seed
from shadowcat.simulation.people import People, draw_people

if TYPE_CHECKING:
    from shadowcat.files.reading import Source
    from shadowcat.simulation.results import Simulation
    from shadowcat.simulation.scores import Scores
    from shadowcat.simulation.workers import Progress, Workers

DEFAULT_EXAMINEES = 1000


def load(path: str | os.PathLike[str], settings: Mapping[str, Any] | None = None) -> Model:
    """The model in this file or folder, with any `settings` such as {"exposure.max_rate": 0.2}."""
    if earlier := earlier_pool(Path(path), Model.of):
        return Model.of(earlier.changed(settings or {}))
    return Model.of(Sources.read(path, settings or {}))


class Model:
    """A pool, its blueprint and the settings of a test.

    Tables are DataFrames or paths. `blueprint` may instead be a list of rule objects. Other
    keywords are the keys and sections of the model file: `length=20, exposure={"max_rate": 0.2}`.
    """

    def __init__(
        self,
        items: Source | Sequence[Source],
        blueprint: Source | Rule | list[Rule] | tuple[Rule, ...] | None = None,
        *,
        attributes: Source | None = None,
        stimuli: Source | None = None,
        **settings: Any,
    ) -> None:
        blueprint = [blueprint] if isinstance(blueprint, Rule) else blueprint
        rules = tuple(blueprint) if isinstance(blueprint, list | tuple) else ()
        tables = {
            "pool.items": items,
            "pool.attributes": attributes,
            "pool.stimuli": stimuli,
            "blueprint": None if isinstance(blueprint, list | tuple) else blueprint,
        }
        self._build(replace(Sources.of(tables | flattened(settings)), rules=rules))

    @classmethod
    def of(cls, sources: Sources) -> Model:
        model = cls.__new__(cls)
        model._build(sources)
        return model

    def _build(self, sources: Sources) -> None:
        tables, problems, pool = sources.tables, Problems(), sources.settings.pool
        rules: list[Rule] = []
        with problems.gather():
            if "blueprint" in tables:
                rules = read_rules(tables["blueprint"], problems)
        unread = bool(problems.found)
        with problems.gather():
            sources = with_prior_table(sources)
        self.sources, self.settings, self.name = sources, sources.settings, sources.settings.name
        with problems.gather():
            self.pool = read_pool(sources, problems)
            vet(self.pool, sources, problems)
            with problems.gather():
                saved = tables.get("ability.regression")
                self.regression = None if saved is None else read_regression(saved, self.pool)
            self.rules = (*rules, *sources.rules)
            table, trial = tables.get("field_test.items"), self.settings.trial_pool
            self._trial = None if table is None else Trial(table, self.pool, trial, problems)
            rules = self._trial.separate(self.rules, problems) if self._trial else list(self.rules)
            self.blueprint = resolve(
                self.pool, rules, self.settings.length, unread, pool.passages, pool.select_negative
            )
        problems.raise_any()

    def __repr__(self) -> str:
        return f"<Model {self.name}: {len(self.pool):,} items, {len(self.rules):,} rules>"

    def with_settings(self, settings: Mapping[str, Any]) -> Model:
        """A copy with some settings changed, and exposure counts of its own."""
        return Model.of(self.sources.changed(settings))

    def with_rules(self, *rules: Rule) -> Model:
        """A copy with more rules, and exposure counts of its own."""
        return Model.of(replace(self.sources, rules=self.sources.rules + rules))

    @cached_property
    def field_items(self) -> FieldItems | None:
        return self._trial.field_items(self.blueprint) if self._trial else None

    @cached_property
    def design(self) -> Design:
        """The adaptive test, compiled and proven feasible."""
        probabilities = None
        if "sympson-hetter" in self.settings.exposure.method:
            from shadowcat.model import sympson_hetter

            probabilities = sympson_hetter.probabilities(self.blueprint, self.sources)
        return Design(self.blueprint, self.settings, self.field_items, probabilities)

    @cached_property
    def ledger(self) -> Ledger:
        """The exposure counts that sessions started from this model share."""
        return self.design.exposure.new_ledger()

    def prior_for(self, covariates: Mapping[str, Any] | None) -> Prior | None:
        """The prior of an examinee with these covariates; None stands for the population's."""
        if self.regression is None or covariates is None:
            return None
        self.regression.check_names(covariates.keys())
        return self.regression.prior(
            covariates, self.settings.ability.prior(len(self.pool.dimensions))
        )

    @property
    def on_trial(self) -> tuple[str, ...]:
        """The ids of the field-test items."""
        return self._trial.items.ids if self._trial else ()

    def start(
        self,
        seed: int | None = None,
        *,
        prior: Prior | None = None,
        covariates: Mapping[str, Any] | None = None,
        exclude: Iterable[str] = (),
    ) -> Session:
        """Begin one examinee's test. `exclude` names items they have seen before."""
        if covariates is not None and len(covariates) and self.regression is None:
            raise InputError(
                "the model has no use for covariates",
                "set ability.regression to the table that fit-prior writes, or leave them out",
            )
        seed = None if seed is None else checked_seed(seed)
        return Session(self.design, self.ledger, seed, prior or self.prior_for(covariates), exclude)

    def withdraw(self, item: str) -> tuple[str, ...]:
        """Keep an item out of this model's sessions, running ones too, whatever the blueprint.

        Returns the names of the rules that a new test can no longer meet.
        """
        self.ledger.withdrawn |= set(self.design.columns([str(item)]).tolist())
        return self.design.fallbacks.lost_rules(self.ledger.withdrawn)

    def simulate(
        self,
        n: int | None = None,
        *,
        seed: int | None = None,
        examinees: Source | None = None,
        responses: Source | None = None,
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> Simulation:
        """Test `n` examinees drawn from the prior, or those of the tables, from fresh counts."""
        from shadowcat.simulation.runner import simulate

        seed = checked_seed(seed)
        people = self.people(n, seed, examinees, responses)
        return simulate(self.name, self.design, people, seed, workers, progress)

    def people(
        self, n: int | None, seed: int, examinees: Source | None, responses: Source | None
    ) -> People:
        """The examinees that `simulate` would test."""
        known = examinees is not None or responses is not None
        people = self._read_people(examinees, responses) if known else None
        count = n if n is not None else DEFAULT_EXAMINEES if people is None else len(people)
        return draw_people(self.design.scorer.prior, count, seed, people)

    def _read_people(self, examinees: Source | None, responses: Source | None) -> People:
        population = self.settings.ability.prior(len(self.pool.dimensions))
        lowest = self.settings.scoring.stated_lowest
        return read_people(
            self.pool, population, examinees, responses, self.on_trial, self.regression, lowest
        )

    def score(
        self,
        responses: Source,
        *,
        examinees: Source | None = None,
        progress: Progress | None = None,
    ) -> Scores:
        """Score answered tests by the final method."""
        from shadowcat.simulation.scores import score

        people = self._read_people(examinees, responses)
        return score(self.name, self.blueprint, self.settings, people, progress)

    fit_prior = predicting.fit_prior
    predict_items = predicting.predict_items
    assemble = assembling.assemble
    compare = comparing.compare
    rotate = rotating.rotate
    check = checking.check
    variables = checking.variables
    constrain = checking.constrain

    def audit(self, tests: Iterable[Iterable[str]]) -> Audit:
        """Check tests, each a list of item ids in the order of delivery, against the blueprint."""
        tests = list(tests)
        if any(isinstance(test, str) for test in tests):
            raise InputError("a test is a single id", "give a list of tests, each a list of ids")
        return audit(self.blueprint, [self.pool.positions(test).tolist() for test in tests])
