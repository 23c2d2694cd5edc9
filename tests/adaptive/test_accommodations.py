"""Filters that nothing overrides, more time, and the soft `exclude` beside them."""

import json

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from tests.support.cases import take

ITEMS = generate.science(120).assign(braille=np.arange(120) % 4 == 0, audio=np.arange(120) % 2)
BRAILLE = set(ITEMS["id"][ITEMS["braille"]])
KINDS = {
    "Braille": {"where": "BRAILLE", "time": 2},
    "read-aloud": {"where": "AUDIO == 1"},
    "extra-time": {"time": 1.5},
}


def model(rules=(), length=6, **settings):
    return sc.Model(ITEMS, list(rules), length=length, accommodations=KINDS, **settings)


def test_neither_the_cap_nor_exclusions_nor_withdrawals_nor_a_restart_override_a_filter():
    field = pd.DataFrame({"id": ["N1", "N2", "N3"], "braille": [True, False, None]})
    exam = model(
        [sc.Count("AREA", 2, 2)],
        exposure={"max_rate": 0.05},
        selection={"first_items": [ITEMS["id"][1]]},
        field_test={"items": field, "count": 2},
    )
    life = sorted(BRAILLE.intersection(ITEMS["id"][ITEMS["area"] == "life"]))
    for at in range(12):
        if at == 10:
            lost = [exam.withdraw(item) for item in life]
            assert lost == [()] * (len(life) - 2) + [("C1",)] * 2
        session = exam.start(at, accommodations="braille", exclude=life * (at % 2))
        while not session.done:
            session.answer(session.item, 1)
            session = sc.Session.resume(
                exam.design, exam.ledger, json.loads(json.dumps(session.state()))
            )
        assert session.complete and set(session.shown) <= BRAILLE | {"N1"}
        assert bool(session.missed_rules) == (at >= 10)
        assert session.excluded_given == [item for item in session.shown if item in life * (at % 2)]
        assert len(session.excluded_given) == 2 * (at % 2) * (at < 10)
    assert f"do not begin with {ITEMS['id'][1]}" in str(exam.check())


@pytest.mark.parametrize(
    ("names", "answers"), [([], 3), (["Extra_Time"], 4), (["extra-time", "braille"], 5)]
)
def test_the_largest_multiplier_applies_to_the_time_limit(names, answers):
    session = model(time={"limit": 250, "pace": False}).start(1, accommodations=names)
    take(session, 0, np.random.default_rng(0), seconds=101)
    assert (session.reason, len(session.steps)) == ("time-out", answers)


def test_check_proves_each_and_names_the_conflict():
    found = model().check()
    assert found.facts["With braille"] == "the blueprint can be met from 30 items; time × 2"
    assert any("braille, read_aloud all together" in note for note in found.notes)
    with pytest.raises(sc.InfeasibleError, match=r"accommodations\.braille"):
        model().start(accommodations=["braille", "read-aloud"])
    with pytest.raises(sc.InfeasibleError, match=r"(?s)(?=.*must).*accommodations.braille"):
        model([sc.Include(f"ID == '{ITEMS['id'][1]}'", name="must")]).check()
    with pytest.raises(sc.InfeasibleError, match="the longest cannot meet"):
        model(length=[5, 40], stop={"se": 0.3}).check()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"accommodations.braille.where": "BRAILE"}, "accommodations.braille.where.*BRAILE"),
        ({"accommodations.braille.time": 150}, "time and a half as 1.5"),
        ({"accommodations.braille.filter": "x"}, "where or time"),
        ({"accommodations.time": 2}, r"\[accommodations.NAME\]"),
    ],
)
def test_a_wrong_accommodation_is_refused(settings, message):
    with pytest.raises(sc.InputError, match=f"(?s){message}"):
        model().with_settings(settings).check()


def test_a_simulation_takes_them_from_the_table_of_examinees():
    people = pd.DataFrame(
        {"examinee": list("abc"), "accommodations": ["braille; extra-time", "", None]}
    )
    result = model().simulate(examinees=people, seed=1)
    tests = result.steps.groupby("examinee")["item"].agg(set)
    assert [test <= BRAILLE for test in tests] == [True, False, False]
    with pytest.raises(sc.InputError, match=r"(?s)examinee c.*'brail'.*'braille'"):
        model().simulate(examinees=people.fillna("brail"))


@pytest.mark.parametrize(
    ("where", "passing"),
    [
        ("MEDIUM != 'image'", "T"),
        ("!(MEDIUM %in% c('image'))", "T"),
        ("!('image' %in% MEDIUM)", "T"),
        ("(MEDIUM %in% 'image') == FALSE", "T"),
        ("!grepl('ima', MEDIUM)", "T"),
        ("!startsWith(MEDIUM, 'ima')", "T"),
        ("!(PICTURES %in% 1:3)", "T"),
        ("!(abs(PICTURES) %in% 1:3)", "T"),
        ("!(MEDIUM %in% c('image', NA))", "T"),
        ("MEDIUM %in% c('text', NA)", "TBF"),
        ("is.na(MEDIUM) | !(MEDIUM %in% 'image')", "TBF"),
        ("ID == 'B' | !(MEDIUM %in% 'image')", "TB"),
    ],
)
def test_a_blank_cell_passes_a_filter_only_if_that_asks_for_blanks(where, passing):
    cells = {"medium": ["text", "image", None], "pictures": [0, 2, None]}
    items = pd.DataFrame({"id": list("TIB"), "b": 0, **cells})
    field = {"items": pd.DataFrame({"id": ["F"]}), "count": 1}
    exam = sc.Model(items, length=1, field_test=field, accommodations={"plain": {"where": where}})
    barred = exam.design.accommodations.grant("plain").barred
    assert set("TIBF") - {exam.design.columns.ids[at] for at in barred} == set(passing)
