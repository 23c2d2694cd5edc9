"""A length is optional where the other rules bound the test."""

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from tests.support.cases import take

ITEMS = pd.DataFrame(
    {"b": np.linspace(-1, 1, 12), "area": list("xyz") * 4, "seconds": np.arange(10, 130, 10)}
)
PASSAGES = ITEMS.assign(stid=np.repeat(list("PQRS"), 3))


@pytest.mark.parametrize(
    ("items", "rules", "lengths"),
    [
        (ITEMS, [sc.Count("AREA", 2, 2)], (6, 6)),
        (ITEMS, [sc.Count("AREA", 1, 9)], (3, 12)),
        (ITEMS, [sc.Sum("SECONDS", 125, 150)], (2, 5)),
        (ITEMS, [sc.Sum("SECONDS", upper=100), sc.Count("", 3)], (3, 4)),
        (PASSAGES, [sc.Count("", 2, 2, unit="stimulus"), sc.PerStimulus(3, 3)], (6, 6)),
        (PASSAGES, [sc.Count("", 1, 2, unit="stimulus")], (1, 6)),
    ],
)
def test_the_rules_give_the_length(items, rules, lengths):
    model = sc.Model(items, rules)
    assert model.blueprint.lengths == lengths
    assert "No length is given" in str(model.check())
    assert len(take(model.start(1), 0.0, np.random.default_rng(1))) == lengths[1]
    assert model.assemble(seed=1).audit.failures == 0


@pytest.mark.parametrize(
    "rules",
    [
        [],
        [sc.Enemies("INDEX < 3")],
        [sc.Count("AREA == 'x'", 1, 2), sc.Count("", 3)],
        [sc.Sum("SECONDS", upper=100, weight=1)],
        [sc.Average("SECONDS", 20, 30)],
    ],
)
def test_rules_that_only_trim_the_pool_do_not_stand_for_a_length(rules):
    with pytest.raises(sc.InputError, match="needs one length"):
        sc.Model(ITEMS, rules)


def test_a_conflict_is_still_named():
    rules = [sc.Count("AREA", 2, 2, name="areas"), sc.Sum("SECONDS", upper=50, name="time")]
    with pytest.raises(sc.InfeasibleError, match=r"areas.*time"):
        sc.Model(ITEMS, rules).check()


def test_a_target_time_bounds_a_form_but_no_adaptive_test():
    assembly = {"forms": 2, "objective": "target", "attribute": "seconds", "target": 250}
    model = sc.Model(ITEMS, assembly=assembly)
    assert model.assemble(seed=1).objective == 0
    with pytest.raises(sc.InputError, match="needs one length"):
        model.start()
