"""What reports say is true of the settings and the tests."""

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from shadowcat.report.items import with_content
from shadowcat.report.rendering import render
from shadowcat.report.rules import folded_rules
from shadowcat.simulation.comparison_report import short_labels
from shadowcat.simulation.figures import ability_bands

ITEMS = pd.DataFrame(
    {
        "a": np.resize([0.6, 1, 1.4, 2, 2.5], 40),
        "b": np.linspace(-2, 2, 40),
        "scarce": [1, 1] + [0] * 38,
        "time_intensity": np.log(60),
        "time_discrimination": 3,
    }
)


def model(rules=(), **settings):
    return sc.Model(ITEMS, rules, **{"length": 5} | settings)


def words(page):
    texts = [part.text for part in page.parts]
    return " ".join([str(page.verdict), *page.notes, *texts, *page.facts.values()])


@pytest.mark.parametrize(
    ("rules", "exposure", "said", "unsaid"),
    [
        ([], {}, "The ceiling lets", "too few alternatives"),
        ([], {"method": "none"}, "not controlled", "ceiling"),
        ([], {"method": "randomesque", "ceiling": False}, "ceiling off", "too few alternatives"),
        ([sc.Count("SCARCE == 1", 1, 1)], {}, "too few alternatives", "ceiling off"),
    ],
)
def test_overexposure_is_put_down_to_its_cause(rules, exposure, said, unsaid):
    page = model(rules, exposure=exposure).simulate(40, seed=1, workers=1).page()
    assert said in words(page) and unsaid not in words(page)
    assert page.verdict.grade == ("doubtful" if page.notes else "good")


def test_a_comparison_gives_every_warning_of_its_simulations_and_heads_with_time_outs():
    timed = model(time={"limit": 3000, "pace": False}, exposure={"strata": 3})
    result = timed.compare({"time.limit": [280, 3000]}, 15, seed=1, workers=1)
    page = result.page()
    for label, run in result.simulations.items():
        for note in run.page().notes:
            assert f"{label}: {note}" in page.notes or f"Every design: {note}" in page.notes
    late = sum(run.examinees["reason"].eq("time-out").sum() for run in result.simulations.values())
    assert late > 5 and page.facts["Tests out of time"] == f"{late} of 30"
    assert page.facts["Tests that break a rule"] == f"0 of {30 - late} complete; {late} not audited"
    assert page.verdict.text == 'Many tests run out of time with "time.limit=280".'
    assert "Pacing can" not in words(page) and "exposure.strata has no effect" in words(page)


@pytest.mark.parametrize(
    ("vary", "verdict"),
    [
        ({"length": [1, 12]}, 'The most precise is "length=12".'),
        ({"solver.time_limit": [2, 3]}, "No design is more precise than another."),
        ({"ability.final": ["eap", "map"]}, "It takes more examinees to tell"),
    ],
)
def test_a_design_is_called_the_most_precise_only_beyond_chance(vary, verdict):
    assert verdict in model().compare(vary, 30, seed=1, workers=1).page().verdict.text


@pytest.mark.parametrize("kind", ["linear", "forms", "multistage"])
def test_other_kinds_of_test_are_not_spoken_of_as_adaptive(kind):
    settings = {"time": {"limit": 290}, "selection": {"criterion": "mfi"}}
    if kind == "linear":
        design = model(delivery={"kind": kind, "tolerance": 0.005}, **settings)
    else:
        stages = [
            {"name": f"m{at}", "stage": min(at, 2), "length": min(at, 2) + 1} for at in (1, 2, 3)
        ]
        base = model(
            assembly={"forms": 2, "gap": 0.5, "part": stages * (kind != "forms")}, **settings
        )
        design = base.with_forms(base.assemble(seed=1))
    page = design.simulate(20, seed=1, workers=1).page()
    said = words(page)
    assert "these have no effect: selection.criterion" in said and "ran out of time" in said
    assert "Proven gap, mean and worst" not in page.facts and "soft rule" not in said
    if kind == "linear":
        assert "a fresh linear form" in said and "raise delivery.tolerance" in said
        return
    assert "No cap applies" in said and "cannot keep exposure.max_rate = 0.25: 50%" in said
    assert not any(word in said for word in ("ceiling", "Pacing", "time.pace", "not controlled"))
    (use,) = (part.table for part in page.parts if part.title.startswith("Who took"))
    assert use.groupby(use.columns[0])["examinees"].sum().tolist() == [10, 10]


def test_a_run_in_which_nobody_answers_in_time_claims_nothing():
    slow = ITEMS.assign(time_intensity=np.log([1] * 5 + [9000] * 35), time_discrimination=10)
    settings = {"time": {"limit": 10, "pace": False}, "selection": {"first_items": ["20"]}}
    page = sc.Model(slow, length=3, **settings).simulate(3, seed=1, workers=1).page()
    assert page.verdict.grade == "bad" and str(page.verdict).startswith("Time ran out in 3 of 3")
    assert "meets" not in words(page) and "nan" not in words(page) and render(page)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["stop.se=0.3, length=9", "stop.se=0.4, length=9"], ["stop.se=0.3", "stop.se=0.4"]),
        (
            ["pool.items=/a/b/x.csv", "pool.items=/a/b/y.csv"],
            ["pool.items=x.csv", "pool.items=y.csv"],
        ),
        (["exposure.segments=[0, 1]", "exposure.segments=[]"], ["segments=[0, 1]", "segments=[]"]),
        (["mine", "length=9"], ["mine", "length=9"]),
        (["mine, length=9", "yours, length=9"], ["mine", "yours"]),
    ],
)
def test_labels_keep_the_values_that_differ(names, labels):
    assert short_labels(names) == labels


def test_the_tails_have_bands_of_their_own():
    truth = np.append(np.random.default_rng(1).normal(size=2000), [-5, 4.6])
    people = pd.DataFrame({"true_theta": truth, "theta": 0.5 * truth, "se": 1.0})
    bands = ability_bands(people, "")
    assert bands.iloc[[0, -1]][["theta", "examinees", "bias"]].values.tolist() == [
        [-5, 1, 2.5],
        [4.5, 1, -2.3],
    ]


def test_the_rows_of_passages_fold_into_what_the_tests_held():
    items = ITEMS.assign(stid=np.arange(40) // 4)
    rules = [sc.Count("B > 0", 1, 5, name="hard"), sc.PerStimulus(1, 4, name="size")]
    result = sc.Model(items, rules, length=6).simulate(8, seed=1, workers=1)
    passages = (result.steps["item"].astype(int) - 1) // 4
    sizes = result.steps.groupby(["examinee", passages]).size()
    folded = folded_rules(result.rules).set_index("rule")
    assert folded.index.tolist() == ["length", "hard", "size"]
    assert folded.loc["size", ["least", "most"]].tolist() == [sizes.min(), sizes.max()]


def test_attributes_too_large_for_a_page_are_named_and_left_out():
    items = ITEMS.assign(id=range(40), stem=[f"{at}" + "é" * 30_000 for at in range(40)])
    pool = sc.Model(items, length=3).pool
    table, text = with_content(pd.DataFrame({"item": pool.ids}), pool)
    assert list(table) == ["item", "SCARCE", "A", "B"] and "no room here for STEM" in text
