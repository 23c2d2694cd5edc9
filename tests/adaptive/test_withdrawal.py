"""A withdrawn item is never shown, and its tests miss as few rules as they can."""

import json
from itertools import combinations

import numpy as np
import pytest

import shadowcat as sc
from models import generate
from tests.support.cases import random_case, take
from tests.support.designs import random_design

ITEMS = generate.science(60)
OPEN = {"method": "none"}


def resumed(model, session):
    return sc.Session.resume(model.design, model.ledger, json.loads(json.dumps(session.state())))


def finish(model, session, withdrawn=()):
    """Resumes at every step. Returns the scored items."""
    while not session.done:
        session = resumed(model, session)
        session.answer(session.item, len(session.steps) % 2, 1)
        assert session.item not in withdrawn
    assert session.complete
    items = [step.item for step in session.steps if step.scored]
    assert set(session.missed_rules) == set(model.audit([items]).broken[0])
    return items, session


def fewest_missed(case, given, withdrawn):
    rows = case.items.set_index("id", drop=False).to_dict("index")
    others = [item for item in rows if item not in {*given, *withdrawn}]
    tests = ([*given, *rest] for rest in combinations(others, case.length - len(given)))
    return min(sum(not keeps([rows[i] for i in test]) for keeps in case.checks) for test in tests)


FEASIBLE = [seed for seed in range(120) if random_case(seed).legal_tests()]


@pytest.mark.parametrize("seed", FEASIBLE)
def test_as_few_rules_are_missed_as_enumeration_finds(seed):
    """With passages, only from the start: enumeration knows nothing of the order of delivery."""
    case, rng = random_case(seed), np.random.default_rng(seed)
    model = case.model()
    usual = take(model.start(seed), 0, rng)
    session = None if case.stimuli is not None or seed % 4 else model.start(seed)
    given = [session.item] if session else []
    withdrawn = [item for item in usual if item not in given][:4]
    named = [model.withdraw(item) for item in withdrawn][-1]
    session = session or model.start(seed)
    assert session.item not in withdrawn
    items, session = finish(model, session, withdrawn)
    assert len(set(items)) == case.length
    assert len(session.missed_rules) == fewest_missed(case, given, withdrawn)
    assert len(named) == fewest_missed(case, [], withdrawn)


@pytest.mark.parametrize("seed", range(40))
def test_under_any_mix_of_controls_what_was_planned_can_be_withdrawn(seed):
    model = random_design(seed).with_settings({"time.limit": 5000})
    session = model.start(seed)
    for _ in range(seed % 5):
        session.answer(session.item, 1, 1)
    shown = {session.item, *(step.item for step in session.steps)}
    planned = np.array(model.pool.ids)[session.shadow.x[: len(model.pool)] > 0]
    withdrawn = {*planned.tolist(), "I20", "W"} - shown
    for item in withdrawn & {*model.pool.ids, *model.field_ids}:
        model.withdraw(item)
    for each in (session, model.start(seed)):
        items, _ = finish(model, each, withdrawn)
        assert model.design.lengths[0] <= len(set(items)) <= model.design.lengths[1]


def test_a_rule_is_missed_by_no_more_than_it_must_be_whatever_the_cap():
    items = ITEMS.assign(essay=np.arange(60) < 4)
    model = sc.Model(items, [sc.Count("ESSAY == TRUE", 3, 3, name="essays")], length=6)
    assert [model.withdraw(item) for item in items["id"][:2]] == [(), ("essays",)]
    for seed in range(12):
        test, session = finish(model, model.start(seed))
        assert set(test) & set(items["id"][:4]) == set(items["id"][2:4])
        assert session.missed_rules == ("essays",)


def test_a_count_gives_way_before_an_excluded_item_is_shown():
    items = ITEMS.assign(kind=["essay"] * 2 + ["choice"] * 58, retired=np.arange(60) == 1)
    rules = [sc.Count("KIND == 'essay'", 1, name="essay"), sc.Exclude("RETIRED == TRUE")]
    assert sc.Model(items, rules, length=4).withdraw(items["id"][0]) == ("essay",)


def test_the_rest_of_a_fixed_start_is_kept_unless_it_would_break_a_rule():
    first = ITEMS["id"][:3].tolist()
    plain = sc.Model(ITEMS, length=5, selection={"first_items": first})
    paired = plain.with_rules(sc.AllOrNone(f"ID %in% c('{first[1]}', '{first[2]}')"))
    for model, kept in [(plain, [first[0], first[2]]), (paired, [first[0]])]:
        under_way = model.start()
        assert model.withdraw(first[1]) == ()
        for session in (under_way, model.start()):
            items, session = finish(model, session, [first[1]])
            assert [item for item in items if item in first] == kept == items[: len(kept)]
            assert (len(items), session.missed_rules) == (5, ())


def test_a_test_goes_back_in_its_order_when_nothing_later_is_left():
    items = ITEMS.head(8).assign(level=[1] * 5 + [2] * 3)
    rules = [sc.Count("LEVEL == 1", 1, 1, weight=10), sc.Order("LEVEL", name="order")]
    model = sc.Model(items, rules, length=4, exposure=OPEN)
    session = model.start()
    session.answer(session.item, 1)
    model.withdraw(next(item for item in items["id"][5:] if item != session.item))
    test, session = finish(model, session)
    assert (len(test), session.missed_rules) == (4, ("order",))


def test_a_new_passage_on_trial_goes_on_without_its_withdrawn_item():
    trial = ITEMS.head(3)[["id"]].assign(id=["N1", "N2", "N3"], stid="NEW")
    model = sc.Model(ITEMS, length=3, field_test={"items": trial, "positions": [1, 3]})
    session = model.start()
    model.withdraw("N2")
    assert take(session, 0, np.random.default_rng(0))[:2] == ["N1", "N3"]


def test_with_too_few_items_left_a_test_is_cut_short_and_none_starts():
    model = sc.Model(ITEMS.head(4), length=4, stop={"cuts": [0]})
    session = model.start()
    assert model.withdraw(next(i for i in model.pool.ids if i != session.item)) == ("length",)
    session.answer(session.item, 1)
    assert (session.reason, session.complete, session.category) == ("withdrawn", False, None)
    with pytest.raises(sc.InfeasibleError, match="too few are left"):
        model.start()
    assert not (model.ledger.reserved.any() or model.ledger.waiting.any())


def test_a_test_of_variable_length_grows_as_far_as_it_would_have():
    items = ITEMS.assign(lab=np.arange(60) < 20)
    rules = [
        sc.Share("LAB == TRUE", 0.25, name="lab"),
        sc.Count("LAB == FALSE", upper=9, name="few"),
    ]
    model = sc.Model(items, rules, length=[4, 20], stop={"se": 0.01}, exposure=OPEN)
    assert [model.withdraw(item) for item in items["id"][:19]][-1] != ()
    test, session = finish(model, model.start(1))
    assert len(test) == 20 and "lab" in session.missed_rules
    limited = model.with_rules(sc.Count("A > 0", upper=6, name="six"))
    limited.withdraw(items["id"][0])
    test, session = finish(limited, limited.start(1))
    assert (len(test), session.reason, session.missed_rules) == (6, "blueprint", ())


def test_a_passage_that_was_about_to_close_goes_on_rather_than_be_split():
    items = ITEMS.head(7).assign(stid=list("PPPQQQQ"), b=0, a=[2, 2, 0.3, 1, 1, 1, 1])
    model = sc.Model(items, [sc.PerStimulus(1, 4)], length=6, exposure=OPEN)
    session = model.start()
    session.answer(session.item, 1)
    model.withdraw(items["id"][6])
    test, session = finish(model, session)
    assert (test[2], session.missed_rules) == (items["id"][2], ())


@pytest.mark.parametrize("resuming", [False, True])
def test_an_undone_withdrawal_reaches_sessions_under_way(resuming):
    model = sc.Model(ITEMS, [sc.Include("ID == 'SCI0007'", name="must")], length=5)
    model.withdraw("SCI0007")
    session = model.start(1)
    session.answer(session.item, 1)
    assert session.missed_rules == ("must",)
    model.ledger.withdrawn = frozenset()
    session = resumed(model, session) if resuming else session
    assert "SCI0007" in take(session, 0, np.random.default_rng(0))
    assert session.missed_rules == ()
