"""One published version of a test, compiled, with all that the service needs of its model."""

import json
from collections.abc import Iterable, Mapping, Set
from typing import Any

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.scoring import SessionResult
from shadowcat.adaptive.session import Session
from shadowcat.blueprint.audit import Audit, audit
from shadowcat.irt.marks import Score, coded
from shadowcat.model.core import Model
from shadowcat.service.messages import Start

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
        self.labels: dict[str, Any] = {"pool": test, "version": number}
        """What says, in a table of results, that a row is from this version."""
        items = design.pool.ids + design.columns.ids[design.columns.field_items]
        self.column_of = {item: design.columns.of_item(item) for item in items}
        """For each item, of the pool or of the field test."""
        self.column_names = [f"passage {name}" for name in design.columns.ids]
        """These match columns between versions. A passage may have the id of an item."""
        for item, column in self.column_of.items():
            self.column_names[column] = f"item {item}"
        forms = design.columns.forms
        self.column_names[forms] = [f"form {name}" for name in design.columns.ids[forms]]

    def __str__(self) -> str:
        return f"{self.test} version {self.number}"

    def start(self, ledger: Ledger, start: Start, seen: Set[str]) -> Session:
        """Items that were `seen`, or are to be excluded, may be ones that this version lacks."""
        exclude = sorted({*seen, *(start.exclude or ())} & self.column_of.keys())
        prior = self.model.prior_for(start.covariates)
        accommodations = start.accommodations or ()
        return Session(self.design, ledger, None, prior, exclude, True, accommodations, start.form)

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

    def warnings(self, withdrawn: Withdrawals) -> list[str]:
        """What becomes of new tests without the withdrawn items."""
        return self.design.without(self.withdrawn_columns(withdrawn, self.test), str(self))

    def audit(self, tests: Iterable[Iterable[str]]) -> Audit:
        """Check tests, each the ids of its scored items in the order of delivery."""
        design = self.design
        return audit(design.blueprint, [design.pool.positions(test).tolist() for test in tests])
