"""The part of a `Model` that gives tests: its design, its exposure counts and its sessions."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.exposure.sympson_hetter import read_probabilities
from shadowcat.adaptive.session import Session
from shadowcat.errors import InputError
from shadowcat.irt.priors import Prior
from shadowcat.model.resolved import ResolvedModel
from shadowcat.section import checked_seed


class LiveModel(ResolvedModel):
    @cached_property
    def design(self) -> Design:
        """The test, compiled and proven feasible."""
        design = Design(self.blueprint, self.settings, self.field_items, self.read_forms())
        table = self.sources.tables.get("exposure.parameters")
        if table is None or not design.exposure.needs_fitting:
            return design
        segments = design.exposure.segments
        return design.with_probabilities(read_probabilities(table, self.blueprint, segments))

    def fitted_design(self) -> Design:
        """The design that tests begin from. If it lacks Sympson-Hetter parameters, the first call
        fits them by simulating some thousands of examinees.
        """
        if self.design.exposure.needs_fitting:
            from shadowcat.simulation.sympson_hetter import fit_probabilities

            self.design = self.design.with_probabilities(fit_probabilities(self.design))
        return self.design

    @cached_property
    def ledger(self) -> Ledger:
        """The exposure counts that sessions started from this model share."""
        return self.design.exposure.new_ledger()

    def prior_for(self, covariates: Mapping[str, Any] | None) -> Prior | None:
        """The prior of an examinee with these covariates; None stands for the population's."""
        if self.regression is None or covariates is None:
            return None
        self.regression.check_names(covariates.keys())
        return self.regression.prior(covariates, self.population)

    def start(
        self,
        seed: int | None = None,
        *,
        prior: Prior | None = None,
        covariates: Mapping[str, Any] | None = None,
        exclude: Iterable[str] | None = None,
        accommodations: Iterable[str] | None = None,
        form: str | None = None,
    ) -> Session:
        """Begin one examinee's test. `exclude` names items they have seen before.

        `form` asks for a form or a panel by its name, or for any form of a part.
        """
        if covariates is not None and len(covariates) and self.regression is None:
            raise InputError(
                "the model has no use for covariates",
                "set ability.regression to the table that fit-prior writes, or leave them out",
            )
        seed = None if seed is None else checked_seed(seed)
        prior = prior or self.prior_for(covariates)
        design = self.fitted_design()
        exclude = () if exclude is None else exclude
        accommodations = () if accommodations is None else accommodations
        return Session(design, self.ledger, seed, prior, exclude, True, accommodations, form)

    def withdraw(self, item: str) -> tuple[str, ...]:
        """Keep an item or a passage out of all sessions, running ones too, whatever the blueprint.

        Returns the names of the rules that a new test can no longer meet, under any accommodation.
        `withdrawal_notes` says more, such as which forms have a substitute and which are closed.
        """
        name = str(item)
        items = [name] if name in self.pool.position else self.pool.items_of(name) or [name]
        self.ledger.withdrawn |= set(self.design.columns.of_items(items).tolist())
        lost = self.design.source.lost_rules(self.ledger.withdrawn)
        with_filters = self.design.accommodations.lost_rules(self.ledger.withdrawn)
        return tuple(dict.fromkeys(chain(lost, *with_filters.values())))

    @property
    def withdrawal_notes(self) -> list[str]:
        """What has become of new tests without the withdrawn items."""
        return self.design.without(self.ledger.withdrawn, self.name)
