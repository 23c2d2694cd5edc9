"""`Model` and `load`. Each job has a method that imports it on first use, as most need pandas."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shadowcat.arrays import Bools
from shadowcat.assembly.budget import DEFAULT_TIME_LIMIT, OnProgress
from shadowcat.blueprint.audit import Audit, audit
from shadowcat.blueprint.rules import Rule
from shadowcat.errors import InputError
from shadowcat.files.reading import Source
from shadowcat.model.assembled import delivering, model_files
from shadowcat.model.live import LiveModel
from shadowcat.model.resolved import ResolvedModel
from shadowcat.model.settings import flattened
from shadowcat.model.sources import Sources
from shadowcat.model.upgrading import earlier_pool
from shadowcat.section import as_names, checked_seed
from shadowcat.simulation.people import People, draw_people, people_at

if TYPE_CHECKING:
    from shadowcat.assembly.result import Assembly
    from shadowcat.calibration.latent_regression.fit import PriorFit
    from shadowcat.calibration.prediction.predict import Prediction
    from shadowcat.diagnosis.check import Check
    from shadowcat.files.responses import Responses
    from shadowcat.monitoring.result import Monitoring
    from shadowcat.rotation.result import Rotation
    from shadowcat.simulation.comparison import Comparison
    from shadowcat.simulation.result import Simulation
    from shadowcat.simulation.scores import Scores
    from shadowcat.simulation.workers import Progress, Workers

DEFAULT_EXAMINEES = 1000
DEFAULT_REPLICATIONS = 200


def load(path: str | os.PathLike[str], settings: Mapping[str, Any] | None = None) -> Model:
    """The model in this file or folder, with any `settings` such as {"exposure.max_rate": 0.2}."""
    if earlier := earlier_pool(Path(path)):
        return Model.of(earlier.changed(settings or {}))
    return Model.of(Sources.read(path, settings or {}))


class Model(LiveModel):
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
        super().__init__(replace(Sources.of(tables | flattened(settings)), rules=rules))

    @classmethod
    def of(cls, sources: Sources) -> Model:
        model = cls.__new__(cls)
        ResolvedModel.__init__(model, sources)
        return model

    def __repr__(self) -> str:
        return f"<Model {self.name}: {len(self.pool):,} items, {len(self.rules):,} rules>"

    def with_settings(self, settings: Mapping[str, Any]) -> Model:
        """A copy with some settings changed, and exposure counts of its own."""
        return Model.of(self.sources.changed(settings))

    def with_rules(self, *rules: Rule) -> Model:
        """A copy with more rules, and exposure counts of its own."""
        return Model.of(replace(self.sources, rules=self.sources.rules + rules))

    def with_items(self, items: Bools, name: str) -> Model:
        """A model of just these items of the pool, and their passages."""
        from shadowcat.model.subpools import subpool

        return Model.of(subpool(self, items, name))

    def with_forms(self, assembled: Assembly) -> Model:
        """A copy that gives the forms or the panels that `assemble` has built."""
        routing = getattr(assembled, "routing", None)
        return Model.of(delivering(self.sources, assembled.forms, routing))

    def variables(self, unit: str = "item") -> dict[str, Any]:
        """A PuLP variable for each item by id, 1 if the test holds it; or for each "stimulus"."""
        from shadowcat.solver.pulp_rules import variables

        return variables(self.pool, unit)

    def constrain(self, expression: Any, name: str = "", weight: float | None = None) -> Model:
        """A copy with one more rule: a PuLP constraint over `variables`, soft with a `weight`."""
        from shadowcat.solver.pulp_rules import rule_of

        return self.with_rules(rule_of(expression, self.pool, name, weight))

    def simulate(
        self,
        n: int | None = None,
        *,
        seed: int | None = None,
        examinees: Source | None = None,
        responses: Source | None = None,
        at: Sequence[float] = (),
        replications: int = DEFAULT_REPLICATIONS,
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> Simulation:
        """Test `n` examinees drawn from the prior, or those of the tables, from fresh counts.

        Then test `replications` more `at` each of some abilities, for the table `conditional`.
        """
        from shadowcat.simulation.runner import simulate

        seed = checked_seed(seed)
        people = self.people(n, seed, examinees, responses)
        stated = people_at(at, replications, self.design.scorer.prior)
        return simulate(self.name, self.fitted_design(), people, seed, workers, progress, stated)

    def people(
        self, n: int | None, seed: int, examinees: Source | None, responses: Source | None
    ) -> People:
        """The examinees that `simulate` would test."""
        known = examinees is not None or responses is not None
        people = self._read_people(examinees, self._read_responses(responses)) if known else None
        count = n if n is not None else DEFAULT_EXAMINEES if people is None else len(people)
        return draw_people(self.design.scorer.prior, count, seed, people)

    def _read_responses(self, responses: Source | None) -> Responses | None:
        from shadowcat.files.responses import read_responses

        if responses is None:
            return None
        ignored = [*self.field_ids, *(self.regression.names if self.regression else ())]
        ignored += ["form"] * self.settings.delivery.is_fixed
        lowest = self.settings.scoring.stated_lowest
        return read_responses(responses, self.pool, ignored, lowest_score=lowest)

    def _read_people(self, examinees: Source | None, answered: Responses | None) -> People:
        from shadowcat.simulation.people_tables import read_people

        return read_people(self.pool, self.population, examinees, answered, self.regression)

    def score(
        self,
        responses: Source,
        *,
        examinees: Source | None = None,
        progress: Progress | None = None,
    ) -> Scores:
        """Score answered tests by the final method."""
        from shadowcat.simulation.scores import needs_design, score

        if (answered := self._read_responses(responses)) is None:
            raise InputError("there are no responses to score", "give a table, or its path")
        people = self._read_people(examinees, answered)
        blueprint = self.blueprint
        design = self.design if needs_design(blueprint, self.settings) else None
        return score(self.name, blueprint, self.settings, design, people, answered.named, progress)

    def check(self) -> Check:
        """Prove that the blueprint can be met, and find what it forces and what it runs short of.

        Raises InfeasibleError, which names the rules in conflict, if it cannot be met.
        """
        found = self._check_whole_test()
        if not self.settings.assembly.part or self.settings.delivery.is_fixed:
            return found
        from shadowcat.assembly.check import with_parts_proven
        from shadowcat.assembly.layout import PartLayout

        layout = PartLayout.of(self.blueprint, self.rulebook, self.settings.assembly, self.settings)
        return with_parts_proven(found, layout)

    def _check_whole_test(self) -> Check:
        from shadowcat.diagnosis.check import check

        if self.pool.parameters is None:
            return check(self.name, self.blueprint)
        design = self.design
        cap = design.settings.exposure.cap
        first_items = design.first_items.tolist()
        if design.forms:
            found = check(self.name, design.blueprint, notes=design.notes)
        else:
            found = check(self.name, self.blueprint, design.forced, first_items, cap, design.notes)
        return replace(found, other_facts=design.facts)

    def compare(
        self,
        vary: Mapping[str, Sequence[Any]] | None = None,
        n: int | None = None,
        *,
        designs: Mapping[str, Mapping[str, Any]] | None = None,
        models: Sequence[Model] | Mapping[str, Model] = (),
        seed: int | None = None,
        examinees: Source | None = None,
        responses: Source | None = None,
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> Comparison:
        """Simulate every combination of the values in `vary`, and any named `designs`.

        Other `models` are set beside this one, each with those combinations.
        """
        from shadowcat.simulation.compare import compare, variants

        seed = checked_seed(seed)
        tried = variants(self, models, vary or {}, designs or {})
        return compare(self.name, tried, n, seed, examinees, responses, workers, progress)

    def assemble(
        self,
        *,
        time_limit: float = DEFAULT_TIME_LIMIT,
        seed: int | None = None,
        solver: str | None = None,
        export: str | os.PathLike[str] | None = None,
        progress: OnProgress | None = None,
    ) -> Assembly:
        """Build the forms or panels that [assembly] asks for, within `time_limit` seconds.

        `export` names an .lp or .mps file for the joint model of all the forms. `solver` names one
        that PuLP finds, to solve that model in place of the built-in search.
        """
        from shadowcat.assembly.assemble import assemble
        from shadowcat.assembly.layout import PartLayout

        seed = checked_seed(seed)
        layout = PartLayout.of(self.blueprint, self.rulebook, self.settings.assembly, self.settings)
        result = assemble(self.name, layout, time_limit, seed, solver, export, progress)
        if self.pool.parameters is None:
            return result
        return replace(result, model_files=model_files(self.sources, bool(layout.stages)))

    def rotate(
        self,
        *,
        time_limit: float = DEFAULT_TIME_LIMIT,
        n: int | None = None,
        examinees: Source | None = None,
        seed: int | None = None,
        workers: Workers = None,
        progress: OnProgress | None = None,
        testing: Progress | None = None,
    ) -> Rotation:
        """Split the pool as the [rotation] settings ask, and test the same examinees on each pool.

        The search takes up to 70% of `time_limit` seconds, and a short limit lowers the default
        `n`. `progress` follows the search and `testing` the simulations.
        """
        from shadowcat.rotation.rotate import rotate

        if self.settings.delivery.is_fixed:
            cause = (
                "the model gives fixed forms or panels, and a pool would hold only parts of them"
            )
            raise InputError(cause, 'set delivery.kind to "adaptive" or "linear"')
        seed = checked_seed(seed)
        plan = self.settings.rotation, self.sources.tables
        return rotate(self, *plan, time_limit, n, examinees, seed, workers, progress, testing)

    def monitor(
        self,
        answers: Source,
        *,
        examinees: Source | None = None,
        group: str | None = None,
        reference: str | None = None,
        ordered: bool = True,
    ) -> Monitoring:
        """Look for leaked and drifted items, and odd examinees, in answers in order of time.

        `group` names a column by whose groups items are compared, each with the `reference`.
        """
        from shadowcat.model.monitor import monitor_table

        return monitor_table(
            self, self.fitted_design, answers, examinees, group, reference, ordered
        )

    def fit_prior(
        self,
        responses: Source,
        covariates: str | Sequence[str] = (),
        *,
        categorical: str | Sequence[str] = (),
        examinees: Source | None = None,
        ignore: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> PriorFit:
        """Regress ability on columns of the `responses` or of the `examinees`.

        A covariate is categorical if it holds only text, or is named in `categorical`.
        """
        from shadowcat.calibration.latent_regression.fit import fit_regression
        from shadowcat.calibration.latent_regression.inputs import read_sample

        names = as_names(covariates)
        factors = as_names(categorical)
        skipped = [*as_names(ignore), *self.field_ids]
        scoring = self.settings.scoring
        sample = read_sample(self.pool, responses, examinees, names, factors, skipped, scoring)
        return fit_regression(self.name, self.pool, self.population, *sample, progress)

    def predict_items(
        self, items: Source, features: str | Sequence[str] = (), *, seed: int | None = None
    ) -> Prediction:
        """Provisional parameters for new `items`, by trees grown on the pool's right-or-wrong ones.

        The `features` are by default the columns that the new items share with the pool.
        """
        from shadowcat.calibration.prediction.predict import predict_items

        ids = self.settings.pool.columns.id
        seed = checked_seed(seed)
        names = as_names(features)
        return predict_items(self.name, self.pool, self.table_units, ids, items, names, seed)

    def audit(self, tests: Iterable[Iterable[str]]) -> Audit:
        """Check tests, each a list of item ids in the order of delivery, against the blueprint."""
        tests = list(tests)
        if any(isinstance(test, str) for test in tests):
            raise InputError("a test is a single id", "give a list of tests, each a list of ids")
        return audit(self.blueprint, [self.pool.positions(test).tolist() for test in tests])
