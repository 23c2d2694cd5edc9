"""Forms and panels that were assembled beforehand: handing out, routing, and substitutes."""

import json
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import shadowcat as sc
from tests.support.fixed import (
    BY_SCORE,
    FORMS,
    ITEMS,
    PANELS,
    finish,
    form_table,
    ids,
    of_forms,
    of_panels,
)
from tests.support.paths import MODELS


def resumed(model, session):
    state = json.loads(json.dumps(session.state()))
    return sc.Session.resume(model.design, model.ledger, state)


def test_a_form_is_shown_whole_and_in_order_and_scored_as_a_table_is():
    model = of_forms()
    session = model.start(form="b")
    assert (session.form, session.items) == ("B", ids(FORMS["B"]))
    scores = dict(zip(session.items, [1, 1, 0, 1, 0, 0], strict=True))
    session.answer_all(scores)
    assert (session.reason, session.complete) == ("length", True)
    expected = sc.Model(ITEMS, length=6).score(pd.DataFrame([scores])).examinees["theta"].item()
    assert session.estimate.theta == pytest.approx(expected)


def test_forms_go_out_evenly_to_a_hall_that_has_answered_nothing():
    model, counts = of_forms(), Counter(dict.fromkeys(FORMS, 0))
    for seed in range(40):
        counts[model.start(seed).form] += 1
        assert max(counts.values()) - min(counts.values()) <= 1


def test_forms_go_out_evenly_when_groups_are_simulated_apart():
    forms = {name: [2 * at, 2 * at + 1] for at, name in enumerate("ABCDEFG")}
    result = of_forms(forms, blueprint=None).simulate(3000, seed=1, at=[0], replications=70)
    assert result.form_use["form"].tolist() == list(forms)
    assert np.ptp(result.form_use["examinees"]) <= 6
    assert result.at_stated.examinees["form"].nunique() == 7


@pytest.mark.parametrize("build", [of_forms, of_panels])
def test_a_retake_gets_another_however_much_that_has_been_used(build):
    model = build()
    first = finish(model.start(form="A"))
    for _ in range(5):
        assert model.start(exclude=first.shown).form != "A"


def test_a_part_can_be_asked_for():
    table = form_table().assign(part=lambda t: t["form"].map({"A": "x", "B": "y", "C": "x"}))
    model = sc.Model(ITEMS, delivery={"forms": table})
    sessions = [model.start(form="X") for _ in range(4)]
    assert sorted(session.form for session in sessions) == ["A", "A", "C", "C"]
    assert sessions[0].labels["part"] == "x"
    with pytest.raises(sc.InputError, match="no form 'z'"):
        model.start(form="z")
    with pytest.raises(sc.InputError, match="has no forms"):
        sc.Model(ITEMS, length=5).start(form="A")


@pytest.mark.parametrize("lowest", [0, 1])
def test_routing_follows_the_summed_score(lowest):
    routing = BY_SCORE.assign(**(BY_SCORE[["min_score", "max_score"]] + 2 * lowest))
    model = of_panels(routing=routing, scoring={"lowest_score": lowest})
    for scores in product([lowest, lowest + 1, None], repeat=2):
        session = model.start(form="A")
        session.answer_all(zip(session.items, scores, strict=True))
        module = "hard" if scores == (lowest + 1,) * 2 else "easy"
        assert session.items == ids(PANELS["A"][module])
        assert session.labels == {"form": "A", "path": f"start > {module}"}


def test_a_score_that_is_still_to_come_routes_as_the_expected_one():
    for mean, module in [(-2, "easy"), (2, "hard")]:
        session = of_panels(ability={"prior_mean": mean}).start(form="A")
        session.answer_all(zip(session.items, [1, "pending"], strict=True))
        assert session.items == ids(PANELS["A"][module])


def test_routing_follows_the_estimate():
    routing = BY_SCORE[["path", "next"]].assign(min_theta=[None, 0], max_theta=[0, None])
    model, taken = of_panels(routing=routing), set()
    for scores in product([0, 1], repeat=2):
        session = model.start(form="A")
        session.answer_all(zip(session.items, scores, strict=True))
        module = "hard" if session.steps[-1].estimate.theta >= 0 else "easy"
        assert session.items == ids(PANELS["A"][module])
        taken.add((sum(scores), module))
    assert {(1, "easy"), (1, "hard")} <= taken


def test_a_simulation_agrees_with_the_exact_evaluation():
    modules = [
        {"name": name, "stage": stage, "length": 6}
        for name, stage in [("start", 1), ("easy", 2), ("hard", 2), ("low", 3), ("high", 3)]
    ]
    model = sc.Model(ITEMS, assembly={"part": modules, "gap": 0.2}, ability={"final": "summed-eap"})
    panels = model.assemble(seed=1)
    count = 1500
    people = pd.DataFrame({"true_theta": [0.3] * count})
    result = model.with_forms(panels).simulate(examinees=people, seed=1, workers=1)
    exact = panels.precision_at([0.3]).iloc[0]
    for path, share in result.form_use[["path", "share"]].itertuples(index=False):
        chance = exact[f"share: {path}"]
        assert abs(share - chance) < 3.5 * np.sqrt(chance * (1 - chance) / count)
    errors = result.examinees["theta"] - 0.3
    assert errors.mean() == pytest.approx(exact["bias"], abs=3.5 * exact["csem"] / count**0.5)
    assert errors.std() == pytest.approx(exact["csem"], rel=0.06)


@pytest.mark.parametrize("seed", range(12))
def test_a_panel_resumes_anywhere_with_field_test_items_and_withdrawals(seed):
    rng = np.random.default_rng(seed)
    field_test = {"items": pd.DataFrame({"id": ["N1", "N2", "N3"]}), "count": 2}
    model = of_panels(field_test=field_test)
    session = model.start(seed)
    while not session.done:
        if rng.random() < 0.4:
            model.withdraw(rng.choice(ITEMS["id"]))
        before = set(session.shown)
        session.answer(rng.choice(session.items), int(rng.integers(2)))
        fresh = model.pool.positions(i for i in set(session.shown) - before if i[0] == "I")
        assert model.ledger.withdrawn.isdisjoint(fresh.tolist())
        again = resumed(model, session)
        assert (again.items, again.labels) == (session.items, session.labels)
        session = again
    scored = [item for item in session.shown if item[0] == "I"]
    assert session.complete and len(set(session.shown)) == 8 and not session.missed_rules
    assert ITEMS.set_index("id")["topic"][scored].eq("algebra").sum() == 3
    assert model.ledger.given.sum() == 8 + 1


def test_the_rest_of_a_test_that_is_cut_short_is_that_of_wrong_answers():
    model = of_panels(scoring={"incomplete": "wrong"})
    session = model.start(form="B")
    session.answer("I24", 1)
    session.end("left")
    assert session.unreached == ids([25, *PANELS["B"]["easy"]])
    scored = model.score(pd.DataFrame([{"I24": 1}])).examinees
    assert scored["theta"].item() == pytest.approx(session.estimate.theta)


def test_score_knows_the_length_of_each_form():
    model = of_forms({"short": [0, 1, 2], "long": [3, 4, 5, 6, 7]}, blueprint=None)
    tests = [[0, 1, 2], [3, 4, 5], [3, 4, 5, 6, 7]]
    table = pd.DataFrame([dict.fromkeys(ids(test), 1) for test in tests])
    assert model.score(table).examinees["complete"].tolist() == [True, False, True]


@pytest.mark.parametrize("form", ["1", "2", "3"])
def test_score_takes_the_named_form_where_the_answers_fit_several(form):
    forms = {1: [20, 21], 2: [20, 21, 0, 1], 3: [20, 21, 46, 47]}
    model = of_forms(forms, blueprint=None, scoring={"incomplete": "wrong"})
    session = model.start(form=form)
    answers = {"I20": 1, "I21": 1}
    session.answer_all(answers)
    session.end("left")
    scored = model.score(pd.DataFrame([{"form": int(form), **answers}])).examinees.iloc[0]
    assert scored["complete"] == session.complete == (form == "1")
    assert scored["theta"] == pytest.approx(session.estimate.theta)


@pytest.mark.parametrize("incomplete", ["no-result", "wrong"])
def test_score_asks_for_the_form_only_where_the_result_depends_on_it(incomplete):
    forms = {1: [20, 21], 2: [20, 21, 0, 1], 3: [20, 21, 46, 47]}
    model = of_forms(forms, blueprint=None, scoring={"incomplete": incomplete})
    with pytest.raises(sc.InputError, match="of E7 fit each of the forms 1, 2, 3"):
        model.score(pd.DataFrame([{"examinee": "E7", "I20": 1, "I21": 1}]))
    quitter = pd.DataFrame([{"I20": 1}])
    if incomplete == "wrong":
        with pytest.raises(sc.InputError, match="in a column form"):
            model.score(quitter)
    else:
        assert model.score(quitter).examinees["result"].item() == "none"


def test_score_routes_by_the_answer_to_a_substitute():
    model = of_panels(scoring={"incomplete": "wrong"})
    model.withdraw("I22")
    session = model.start(form="A")
    answers = dict.fromkeys(session.items, 1)
    session.answer_all(answers)
    session.end("left")
    assert session.unreached == ids(PANELS["A"]["hard"])
    scored = model.score(pd.DataFrame([answers])).examinees
    assert scored["theta"].item() == pytest.approx(session.estimate.theta)


def test_check_tells_of_a_form_that_is_too_long_for_the_limit():
    slow = ITEMS["id"].isin(ids(PANELS["B"]["hard"]))
    items = ITEMS.assign(time_intensity=np.log(np.where(slow, 100, 10)), time_discrimination=1000)
    for limit, is_told in [(400, True), (430, False)]:
        notes = " ".join(of_panels(items=items, time={"limit": limit}).check().notes)
        assert ("panel B takes up to 420 seconds" in notes) == is_told


def test_an_item_does_not_return_once_its_enemy_has_been_field_tested():
    new = pd.DataFrame({"id": ["N1"], "enemies": ["I32"]})
    model = of_panels(field_test={"items": new, "count": 1, "positions": [1, 1]})
    model.withdraw("I32")
    session = model.start(form="A")
    model.ledger.withdrawn = frozenset()
    session.answer(session.item, 1)
    shown = finish(resumed(model, session)).shown
    assert shown[0] == "N1" and "I32" not in shown and len(shown) == 7


def test_the_shortest_form_must_allow_enough_answers_for_a_result():
    forms = {"short": [0, 1], "long": [3, 4, 5]}
    enough = of_forms(forms, blueprint=None, scoring={"min_answers": 2})
    assert finish(enough.start(form="short")).complete
    with pytest.raises(sc.InputError, match="a test of 2 items on some form could have no result"):
        enough.with_settings({"scoring.min_answers": 3}).check()


def test_a_short_form_that_is_answered_in_time_has_a_result():
    forms = {"short": [0, 1], "long": [3, 4, 5]}
    session = of_forms(forms, blueprint=None, time={"limit": 20}).start(form="short")
    session.answer_all([(item, 1, 10) for item in session.items])
    assert (session.reason, session.complete) == ("length", True)


@pytest.mark.parametrize("item", FORMS["A"])
def test_the_substitute_is_the_nearest_spare_item_that_keeps_the_rules(item):
    model = of_forms(items=ITEMS.assign(a=1.2))
    assert model.withdraw(f"I{item}") == ()
    used = {number for form in FORMS.values() for number in form}
    spare = [at for at in range(item % 2, 48, 2) if at not in used]
    given = [int(name[1:]) for name in model.start(form="A").items]
    [new] = set(given) - set(FORMS["A"])
    assert given == [new if at == item else at for at in FORMS["A"]]
    assert new in spare and abs(new - item) == min(abs(at - item) for at in spare)
    assert model.withdrawal_notes == [f"In model, form A stays open: I{new} replaces I{item}."]


def test_a_substitute_has_the_like_curve_and_not_just_the_like_difficulty():
    items = ITEMS.assign(a=1.0)
    items.loc[[18, 16], "a"] = 3.0, 1.0
    model = of_forms(items=items)
    model.withdraw("I20")
    theta = np.linspace(-2, 2, 9)[:, None]
    curves = expit(items["a"].to_numpy() * (theta - items["b"].to_numpy()))
    assert np.abs(curves[:, 16] - curves[:, 20]).sum() < np.abs(curves[:, 18] - curves[:, 20]).sum()
    assert "I16" in model.start(form="A").items


def test_substitutes_keep_enemies_order_and_overlap():
    rules = [sc.Enemies('ID %in% c("I3", "I21")'), sc.Exclude('ID == "I2"'), sc.Order("rank")]
    forms = {"A": [4, 5, 21], "B": [4, 6, 22], "C": [7, 8, 23]}
    model = of_forms(forms, ITEMS.assign(a=1.0, rank=range(48)), rules)
    for item in ("I4", "I7"):
        model.withdraw(item)
    tests = {name: model.start(form=name).items for name in forms}
    assert tests == {"A": ids([1, 5, 21]), "B": ids([3, 6, 22]), "C": ids([0, 8, 23])}


def test_a_form_with_no_substitute_closes_and_opens_again():
    items = ITEMS.copy()
    items.loc[~items["id"].isin(form_table()["item"]), "topic"] = "other"
    model = of_forms(items=items)
    assert model.withdraw("I4") == ()
    assert model.withdrawal_notes == ["In model, form A is closed: no spare item can stand for I4."]
    assert {model.start().form for _ in range(6)} == {"B", "C"}
    with pytest.raises(sc.InfeasibleError, match="the form 'A' is closed"):
        model.start(form="A")
    assert model.withdraw("I6") == () and model.withdraw("I8")
    assert "No session of model can start" in model.withdrawal_notes[-1]
    with pytest.raises(sc.InfeasibleError, match="every form is closed"):
        model.start()
    model.ledger.withdrawn = frozenset()
    assert model.start().items == ids(FORMS["A"])


def test_a_panel_under_way_goes_on_without_an_item_that_has_no_substitute():
    used = [item for modules in PANELS.values() for items in modules.values() for item in items]
    model = of_panels(items=ITEMS.iloc[sorted(used)])
    session = model.start(form="A")
    model.withdraw("I32")
    session = resumed(model, finish(resumed(model, session)))
    assert session.shown == ids([22, 23, 33, 36, 37])
    assert session.complete and session.missed_rules == ("length", "algebra")


def test_an_item_of_a_passage_is_replaced_from_that_passage():
    model = sc.load(MODELS / "reading", {"assembly.forms": 2, "assembly.objective": "none"})
    assembled = model.assemble(seed=1)
    passage = dict(zip(model.pool.ids, model.pool.passages.of_item.tolist(), strict=True))
    first = assembled.forms.query("form == 1")["item"].tolist()
    delivered, replaced = model.with_forms(assembled), 0
    for at, item in enumerate(first):
        delivered.ledger.withdrawn = frozenset()
        delivered.withdraw(item)
        if "stays open" in delivered.withdrawal_notes[0]:
            test = delivered.start(form="1").items
            assert item not in test and passage[test[at]] == passage[item]
            assert not model.audit([test]).failures
            replaced += 1
    assert replaced > 5


def test_an_accommodation_takes_a_form_that_suits_it_or_one_with_substitutes():
    items = ITEMS.assign(braille=~ITEMS["id"].isin(ids([4, 6, 7])), audio=ITEMS.index % 40 > 9)
    filters = {name: {"where": f"{name} == TRUE"} for name in ("braille", "audio")}
    model = of_forms(items=items, accommodations=filters)
    assert {model.start(accommodations=["braille"]).form for _ in range(4)} == {"C"}
    assert model.start(accommodations=["braille"], exclude=ids(FORMS["C"])).form == "A"
    test = model.start(accommodations=["audio"]).items
    assert items.set_index("id")["audio"][test].all() and not model.audit([test]).failures
    no_spares = ITEMS.assign(ok=ITEMS.index.isin(range(4, 10)))
    with pytest.raises(sc.InfeasibleError, match="every form has an item that fails the filter"):
        of_forms(items=no_spares, accommodations={"x": {"where": "ok == TRUE"}}).check()


def test_settings_for_adaptive_tests_are_set_aside_and_named():
    settings = {"length": [4, 8], "stop": {"se": 0.9, "cuts": 0}, "selection": {"refresh": 2}}
    model = of_forms(**settings)
    session = finish(model.start())
    assert (len(session.shown), session.category) == (6, 1)
    notes = " ".join(model.check().notes)
    assert "no effect: selection.refresh, stop.se." in notes
    assert "cannot keep exposure.max_rate = 0.25: 33% of examinees" in notes


def test_a_rule_of_one_path_holds_for_its_items_and_their_substitutes():
    stages = {"start": (1, 2), "easy": (2, 4), "hard": (2, 4)}
    parts = [{"name": name, "stage": at, "length": n} for name, (at, n) in stages.items()]

    def without(*items):
        rule = sc.Count(f"ID %in% c{(*ids(items), '')}", upper=0, applies_to="* > hard")
        return of_panels(items=ITEMS.assign(a=1), blueprint=[rule], assembly={"part": parts})

    with pytest.raises(sc.InputError, match="the path start > hard of panel A breaks"):
        without(32).check()
    model = without(31, 30)
    model.withdraw("I32")
    assert "I29 replaces I32" in model.withdrawal_notes[0]
