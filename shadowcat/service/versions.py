"""One published version of a test, compiled, with all that the service needs of its model."""

import json
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.scoring import SessionResult
from shadowcat.adaptive.session import Session
from shadowcat.errors import listing
from shadowcat.irt.marks import Score, coded
from shadowcat.model.core import Model

Withdrawals = Mapping[str, Set[str]]
"""The items that are kept out of each test."""
Covariates = Mapping[str, Any] | None


class Version:
    def __init__(self, version_id: int, test: str, number: int, model: Model) -> None:
        self.id = version_id
        self.test = test
        self.number = number
        self.model = model
        self.design = design = model.fitted_design()
        self.exposure = design.exposure
        self.cap = design.settings.exposure.cap
        self.reading = design.pool.reading
        self.audit = model.audit
        self.labels: dict[str, Any] = {"pool": test, "version": number}
        """What says, in a table of results, that a row is from this version."""
        items = design.pool.ids + design.columns.ids[design.columns.field_items]
        self.column_of = {item: design.columns.of_item(item) for item in items}
        """For each item, of the pool or of the field test."""
        self.column_names = [f"passage {name}" for name in design.columns.ids]
        """These match columns between versions. A passage may have the id of an item."""
        for item, column in self.column_of.items():
            self.column_names[column] = f"item {item}"

    def __str__(self) -> str:
        return f"{self.test} version {self.number}"

    def start(
        self, ledger: Ledger, covariates: Covariates, seen: Set[str], accommodations: Sequence[str]
    ) -> Session:
        """Items `seen` that this version lacks are passed over."""
        exclude = sorted(seen & self.column_of.keys())
        prior = self.model.prior_for(covariates)
        return Session(self.design, ledger, None, prior, exclude, accommodations=accommodations)

    def resume(self, state: str) -> Session:
        """A stored session, on empty counts until it is moved to others."""
        return Session.resume(self.design, self.exposure.new_ledger(), json.loads(state))

    def outcome(
        self,
        scores: Mapping[str, Score],
        covariates: Covariates,
        finished: bool,
        unreached: list[str],
    ) -> SessionResult:
        """Of a test that is over, from the scores as they were given."""
        lowest = self.design.settings.scoring.lowest_score
        answers = [(self.column_of[item], coded(score, lowest)) for item, score in scores.items()]
        columns = [self.column_of[item] for item in unreached]
        prior = self.model.prior_for(covariates)
        return self.design.scoring.outcome(answers, prior, finished, columns)

    def withdrawn_columns(self, withdrawn: Withdrawals, test: str) -> frozenset[int]:
        """The columns that are kept out of a session begun under the name `test`."""
        items = (item for name in {test, self.test} for item in withdrawn.get(name, ()))
        return frozenset(self.column_of[item] for item in items if item in self.column_of)

    def warnings(self, withdrawn: Withdrawals) -> Iterator[str]:
        """What new tests can no longer do without the withdrawn items."""
        if not (columns := self.withdrawn_columns(withdrawn, self.test)):
            return
        design = self.design
        fallback = design.shadow.fallbacks.at_start(columns)
        if fallback.chosen is None:
            yield (
                f"{self} has too few items left to meet {fallback.missed_rules[0]}, so no session"
                " can start. Undo a withdrawal, or publish a larger pool."
            )
            return
        if lost := design.shadow.fallbacks.lost_rules(columns):
            yield (
                f"Without the withdrawn items, {self} can no longer meet"
                f" {listing(lost, 100)}. Its tests keep their length and their result,"
                " and are marked in missed_rules. Publish a model that can do without those items."
            )
        for name, rules in design.accommodations.lost_rules(columns).items():
            if more := [rule for rule in rules if rule not in lost]:
                yield f"With {name}, {self} can no longer meet {listing(more, 100)}."
        if dropped := [at for at in design.first_items.tolist() if at not in fallback.first_items]:
            ids = listing(design.columns.ids[at] for at in dropped)
            yield (
                f"Tests of {self} no longer begin with {ids}, which selection.first_items names."
            )
