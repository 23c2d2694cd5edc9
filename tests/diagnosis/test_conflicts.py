"""Conflicts, repairs, forced items and scarce content, against enumeration."""

import pickle
from dataclasses import replace
from itertools import combinations, combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import shadowcat
from benchmarks.conflicts import PLANTED, generated
from shadowcat import (
    Average,
    Count,
    Enemies,
    Exclude,
    Include,
    InfeasibleError,
    Model,
    PerStimulus,
    Sum,
)
from shadowcat.diagnosis.conflicts import explain
from shadowcat.diagnosis.feasibility_checks import FeasibilityChecks
from shadowcat.diagnosis.irreducible import find_conflict
from shadowcat.diagnosis.requirements import hard_rules
from tests.support.enumerated_blueprints import ITEMS, SIZE, legal_tests, random_model
from tests.support.paths import MODELS


def changed(blueprint, changes):
    """The blueprint with the new bounds, and without the rules that are to make exceptions."""
    clauses = list(blueprint.clauses)
    for change in changes:
        bounds = {side: getattr(change, side) for side in ("lower", "upper")}
        bounds = {side: bound for side, bound in bounds.items() if bound is not None}
        clauses = [
            replace(clause, **bounds) if clause.origin.name == change.rule else clause
            for clause in clauses
            if bounds or clause.origin.name != change.rule
        ]
    return replace(blueprint, clauses=tuple(clauses))


def refusal(*rules, length=4, items=ITEMS):
    with pytest.raises(InfeasibleError) as caught:
        Model(items, rules, length=length).check()
    return caught.value


@pytest.mark.parametrize("seed", range(90))
def test_check_agrees_with_enumeration(seed):
    model = random_model(seed)
    blueprint, tests = model.blueprint, legal_tests(model.blueprint)
    if len(tests):
        result = model.check()
        forced = result.forced | result.forced_stimuli
        assert set(forced) == set(np.array(blueprint.columns.ids)[tests.all(axis=0)])
        for name, rules in forced.items():
            column = blueprint.columns.ids.index(name)
            assert legal_tests(blueprint, rules)[:, column].all()
            for fewer in combinations(rules, len(rules) - 1):
                assert not legal_tests(blueprint, fewer)[:, column].all()
        assert result.lowest_cap <= true_lowest_cap(tests) + 1e-6
        return
    with pytest.raises(InfeasibleError) as caught:
        model.check()
    assert caught.value.conflicts
    for conflict in caught.value.conflicts:
        names = [rule.name for rule in conflict.rules]
        assert conflict.irreducible
        assert not len(legal_tests(blueprint, names))
        assert all(len(legal_tests(blueprint, s)) for s in combinations(names, len(names) - 1))
    assert len(legal_tests(changed(blueprint, caught.value.changes)))


def true_lowest_cap(tests):
    """The least largest exposure of any mixture of the legal tests."""
    free = tests[:, ~tests.all(axis=0)].T
    mixture = linprog(
        [0] * len(tests) + [1],
        A_ub=np.column_stack([free, -np.ones(len(free))]),
        b_ub=np.zeros(len(free)),
        A_eq=[[1] * len(tests) + [0]],
        b_eq=[1],
    )
    return mixture.fun


@pytest.mark.parametrize("seed", range(40))
def test_conflicts_of_use_agree_with_enumeration(seed):
    blueprint, exempt = random_model(seed, most_rules=2).blueprint, [0] * (seed % 2)

    def two_forms(names=None):
        tests = legal_tests(blueprint, names)[:, len(exempt) : SIZE]
        if names is not None and "max_item_use" not in names:
            return bool(len(tests))
        return any(not a @ b for a, b in combinations_with_replacement(tests, 2))

    error = explain(blueprint, 2, 1, exempt=exempt, time_limit=600)

    assert (not error.conflicts) == two_forms()
    for conflict in error.conflicts:
        names = [rule.name for rule in conflict.rules]
        assert not two_forms(names)
        assert all(map(two_forms, combinations(names, len(names) - 1)))


@pytest.mark.parametrize("seed", range(25))
def test_the_change_of_counts_is_the_smallest(seed):
    rng = np.random.default_rng(seed)
    groups = [rng.permutation(SIZE)[:4] + 1 for _ in range(5)]
    bounds = rng.integers(0, 5, 5).tolist()
    rules = [
        Count(f"INDEX %in% c{tuple(group.tolist())}", bound, bound)
        for group, bound in zip(groups, bounds, strict=True)
    ]
    blueprint = Model(ITEMS, rules, length=4).blueprint
    error = explain(blueprint)
    loose = {rule.name for conflict in error.conflicts for rule in conflict.rules}
    tests = legal_tests(blueprint, {c.origin.name for c in blueprint.clauses} - loose).T > 0
    least = sum(clause.shortfall(clause.measure(tests)) for clause in blueprint.clauses).min()

    pairs = zip(blueprint.clauses, changed(blueprint, error.changes).clauses, strict=True)
    assert sum(old.lower - new.lower + new.upper - old.upper for old, new in pairs) == least


def test_a_conflict_is_told_with_file_row_and_fix(run, tmp_path):
    ITEMS.to_csv(tmp_path / "items.csv", index=False)
    (tmp_path / "rules.csv").write_text(
        "CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB\n"
        "time,Sum,Item,SECONDS,,500\n"
        "many x,Number,Item,AREA == 'x',3,\n"
        "quick,Number,Item,SECONDS <= 40,,2\n"
    )
    (tmp_path / "model.toml").write_text('blueprint="rules.csv"\nlength=4\npool.items="items.csv"')

    lines = run("check", ".", status=3).splitlines()

    assert lines[:3] == [
        "no test can meet these 2 rules together:",
        "    rules.csv, row 3: many x (items with AREA == 'x': at least 3)",
        "    rules.csv, row 4: quick (items with SECONDS <= 40: at most 2).",
    ]
    assert lines[3] in [
        "  Fix: lower the minimum of many x from 3 to 2.",
        "  Fix: raise the maximum of quick from 2 to 3.",
    ]


@pytest.mark.parametrize(
    ("rules", "length", "words"),
    [
        ([Count("AREA == 'z'", 3)], 4, ["only 2 matches", "minimum of C1 from 3 to 2"]),
        ([], 9, ["the test's length: exactly 9", "only 8 items", "from 9 to 8"]),
        ([Count("AREA", 3)], (1, 8), ['AREA == "z": at least 3', "from 3 to 2"]),
        ([Count("AREA", 2)], 5, ["the test's length: exactly 5", "2 each"]),
        ([Sum("SECONDS", 101, 109)], (1, 8), ["total SECONDS", " to 1"]),
        ([Sum("SECONDS", upper=95)], 4, ["maximum of C1 from 95 to 100"]),
        ([Average("SECONDS", 75)], 3, ["minimum of C1 from 75 to 70"]),
        ([Include("ID == 'A'"), Exclude("AREA == 'x'"), Count("INDEX < 3", 1)], 4, ["take A out"]),
        ([Enemies("RIVALS"), Count("INDEX < 3", 2), Count("INDEX < 3", 2)], 4, ["A with B"]),
        ([Enemies("RIVALS"), Count("AREA == 'x'", 2)], 4, ["minimum of C2 from 2 to 1"]),
    ],
)
def test_the_words_of_a_conflict(rules, length, words):
    message = str(refusal(*rules, length=length))
    assert all(part in message for part in words), message


def test_a_repair_says_which_of_two_rules_with_one_name_it_changes():
    error = refusal(Count("AREA == 'z'", 3, name="areas"), Count("AREA == 'x'", 1, name="areas"))
    assert "lower the minimum of items with AREA == 'z' from 3 to 2" in str(error)


def test_separate_conflicts_are_all_named():
    error = refusal(Count("AREA == 'z'", 3), Count("AREA == 'x'", 4), length=(1, 8))
    assert sorted(rule.name for c in error.conflicts for rule in c.rules) == ["C1", "C2"]
    assert {(change.rule, change.lower) for change in error.changes} == {("C1", 2), ("C2", 3)}
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_change_of_length_hides_no_conflict():
    rules = [
        Sum("SECONDS", upper=90, name="time"),
        Count("AREA == 'x'", 3),
        Count("AREA == 'y'", 2),
    ]
    error = refusal(*rules, length=4)
    named = {rule.name for conflict in error.conflicts for rule in conflict.rules}
    assert named >= {"time", "C2", "C3"}
    assert len(legal_tests(changed(Model(ITEMS, rules, length=4).blueprint, error.changes)))


def test_a_conflict_takes_the_length_rather_than_many_counts():
    blueprint = generated(1000, PLANTED["count against sum"]).blueprint
    conflict = find_conflict(FeasibilityChecks(blueprint, 600), hard_rules(blueprint))
    names = sorted(rule.origin.name for rule in conflict)
    assert names == ["length", "planted 1", "planted 2", "planted 3"]


def test_the_first_items_are_forced_too():
    model = Model(ITEMS.assign(b=0), length=2, selection={"first_items": ["C"]})
    assert model.check().forced == {"C": ("selection.first_items",)}
    assert model.check().lowest_cap == pytest.approx(1 / 7)


def test_a_soft_rule_never_conflicts():
    assert Model(ITEMS, [Count("AREA == 'z'", 3, weight=1)], length=4).check().forced == {}


def test_without_time_no_rule_is_blamed():
    error = explain(Model(ITEMS, length=9).blueprint, time_limit=0)
    assert error.conflicts == ()
    assert "could not be singled out" in str(error)


@pytest.mark.parametrize("kind", ["crossed counts", "whole items only"])
def test_a_conflict_is_found_among_200_rules(kind):
    (conflict,) = explain(generated(400, PLANTED[kind]).blueprint, time_limit=600).conflicts
    assert sorted(rule.name for rule in conflict.rules) == ["planted 1", "planted 2", "planted 3"]


def test_forms_that_run_out_of_items():
    blueprint = Model(ITEMS, [Count("AREA == 'x'", 2)], length=2).blueprint
    message = str(explain(blueprint, forms=3, max_item_use=1))
    assert "need 6 items with AREA == 'x', and the pool's 3 can fill only 3 places" in message
    assert "raise max_item_use to 2; or ask for 1 form; or lower the minimum of C1" in message


def test_the_change_for_many_forms_is_the_least():
    areas = ["x"] * 130 + ["y"] * 470
    model = Model(
        pd.DataFrame({"id": range(600), "area": areas}), [Count("AREA == 'x'", 8)], length=12
    )
    error = explain(model.blueprint, forms=30, max_item_use=1, time_limit=600)
    assert str(error).endswith("to 2; or ask for 16 forms; or lower the minimum of C1 from 8 to 4.")


def test_a_mean_over_passages_is_repaired_in_its_own_terms():
    items = ITEMS.assign(stid=list("ppqqrrss"))
    stimuli = pd.DataFrame({"stid": list("pqrs"), "words": [10, 20, 30, 40]})
    rules = [Count("", 2, 3, unit="stimulus"), Average("WORDS", 50, 90, unit="stimulus")]
    error = explain(Model(items, rules, stimuli=stimuli, length=4).blueprint)
    assert "lower the minimum of C2 from 50 to 30" in str(error)


def test_forms_that_run_out_of_passages():
    model = Model(ITEMS.assign(stid=list("ppppqqqq")), [PerStimulus(1, 4)], length=1)
    assert not explain(model.blueprint, 3, 1).conflicts
    (problem,) = explain(model.blueprint, 3, 1, 1).problems
    assert problem.cause.startswith("3 forms cannot meet this limit:")
    assert "raise max_stimulus_use to 2" in problem.fix


def test_why_science_gives_no_two_disjoint_forms(peer):
    model = shadowcat.load(peer / "testdesign/science")
    exempt = model.pool.positions(["SC00003", "SC00004"])

    error = explain(model.blueprint, 2, 1, exempt=exempt, time_limit=600)

    assert [rule.name for rule in error.conflicts[0].rules] == ["C7", "C18", "C19", "max_item_use"]
    assert "put SC00421 in every form" in str(error)
    (change,) = error.changes
    assert (change.rule, change.lower or change.upper) in [("C7", 5), ("C18", 2), ("C19", 1)]


def test_what_science_forces(peer):
    assert shadowcat.load(peer / "testdesign/science").check().forced == {
        "SC00003": ("C34",),
        "SC00004": ("C34",),
        "SC00421": ("C7", "C18", "C19"),
    }


def test_scarce_content_and_the_lowest_cap():
    rules = [Include("ID == 'A'", name="anchor"), Count("AREA == 'x'", 2, name="x")]
    result = Model(ITEMS.assign(b=0), rules, length=2).check()

    assert result.lowest_cap == pytest.approx(0.5)  # B or C is in every test
    assert result.supply.iloc[0].tolist() == ["x", "items with AREA == 'x'", 1, 2, 0.5, 2]
    assert "Every test holds A, by anchor" in repr(result)
    assert "The exposure cap of 0.25 cannot hold. Set exposure.max_rate to 0.5" in repr(result)


def test_the_lowest_cap_sees_rules_that_bind_only_together():
    rules = [Count("AREA == 'x'", upper=1, name="x"), Count("AREA == 'y'", upper=1, name="y")]
    result = Model(ITEMS, rules, length=3).check()
    assert result.lowest_cap == pytest.approx(0.5)  # the third item is G or H
    assert set(result.limiting_rules) == {"length", "x", "y"}
    assert result.cap is None


def test_check_validates_the_adaptive_settings(run):
    assert "the blueprint can be met" in run("check", MODELS / "reading")
    run("check", MODELS / "reading", "--set", "selection.criterion=fishy", status=2)
