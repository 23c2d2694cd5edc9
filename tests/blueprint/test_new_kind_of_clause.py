"""A kind of clause and its rule, defined here and nowhere else, serve every job."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from shadowcat import Count, Exclude, Include, InfeasibleError, Model
from shadowcat.blueprint.clauses import Clause, Row
from shadowcat.blueprint.rules import Rule


@dataclass(frozen=True, eq=False, kw_only=True)
class Prerequisite(Clause):
    """Measures how many of the `dependants` a test holds without the item that they need."""

    dependants: np.ndarray
    needed: int
    upper: float = 0
    adjustable: bool = False

    def rows(self):
        for item in self.dependants:
            yield Row(np.array([item, self.needed]), np.array([1.0, -1.0]), upper=0)

    def measure(self, chosen):
        return (chosen[self.dependants] & ~chosen[self.needed]).sum(axis=0, dtype=float)


@dataclass(frozen=True)
class Needs(Rule):
    where: str
    item: str

    def clauses(self, context):
        yield Prerequisite(
            origin=self.origin,
            subject=f"items with {self.where} that lack {self.item}",
            weight=self.weight,
            dependants=context.columns(self.where),
            needed=context.pool.position[self.item],
        )


# A and B are by far the best items, and H is the worst.
ITEMS = pd.DataFrame({"id": list("ABCDEFGH"), "a": [3, 3, 1, 1, 1, 1, 1, 0.2], "b": 0.0})
NEEDS = Needs("A > 2", "H", name="needs")


def model(*rules, **settings):
    return Model(ITEMS, rules, length=3, exposure={"method": "none"}, **settings)


def breaks(test):
    return bool({"A", "B"} & set(test)) and "H" not in test


def adaptive_tests(model):
    return model.simulate(8, seed=1, workers=1).steps.groupby("examinee")["item"].agg(list)


def test_the_audit_checks_it():
    tests = list(combinations("ABCDEFGH", 3))
    assert model(NEEDS).audit(tests).broken == tuple(("needs",) * breaks(test) for test in tests)


def test_adaptive_tests_keep_it():
    assert all(map(breaks, adaptive_tests(model())))
    tests = adaptive_tests(model(NEEDS))
    assert not any(map(breaks, tests))
    assert any("A" in test for test in tests)


@pytest.mark.parametrize(("weight", "broken"), [(1e-4, True), (100, False)])
def test_it_may_be_soft(weight, broken):
    tests = adaptive_tests(model(Needs("A > 2", "H", weight=weight)))
    assert any(map(breaks, tests)) == broken


def test_a_test_goes_on_when_a_withdrawal_breaks_it():
    adaptive = model(NEEDS)
    session = adaptive.start(1)
    session.answer(session.item, 1)
    adaptive.withdraw("H")
    while not session.done:
        session.answer(session.item, 1)
    assert list(session.missed_rules) == ["needs"]


def test_an_assembled_form_keeps_it():
    assert breaks(model().assemble(seed=1).tables["forms"]["item"])
    assert set(model(NEEDS).assemble(seed=1).tables["forms"]["item"]) == {"A", "B", "H"}


def test_it_forces_items():
    forced = model(NEEDS, Count("A > 2", 1, name="strong")).check().forced
    assert forced == {"H": ("needs", "strong")}


def test_a_conflict_names_it_and_a_repair_switches_it_off():
    # A and H are each held by two rules, so that changing the new rule is the least repair.
    rules = [Include("ID == 'A'", name="in"), Exclude("ID == 'H'", name="out")]
    with pytest.raises(InfeasibleError) as caught:
        model(NEEDS, *rules, Count("ID == 'A'", 1), Count("ID == 'H'", 0, 0)).check()
    (conflict,) = caught.value.conflicts
    assert "needs" in [rule.name for rule in conflict.rules]
    assert "needs (items with A > 2 that lack H: at most 0)" in str(caught.value)
    assert [change.text for change in caught.value.changes] == ["switch needs off"]
