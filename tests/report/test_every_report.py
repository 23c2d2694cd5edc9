"""Each kind of report in a browser, on a pool whose names look like markup and script."""

import asyncio
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import Keys

import shadowcat as sc
from shadowcat.service.core import Service
from shadowcat.service.messages import Answer, Start
from shadowcat.service.results import reading_results
from shadowcat.service.store.changes import COMMAND_LINE
from shadowcat.service.store.database import Database
from tests.support.browser import AWKWARD
from tests.support.served import small_files

SCRIPT, IMAGE, EXPRESSION = AWKWARD[:3]
SIZE = 48
ITEMS = pd.DataFrame(
    {
        "id": [f"{AWKWARD[at % 6]}{at}" for at in range(SIZE)],
        "a": np.resize([1, 1.5, 2, 1.2, 0.8], SIZE),
        "b": np.resize(np.linspace(-2, 2, 7), SIZE).round(3),
        "stid": [f"{IMAGE}{at // 3}" for at in range(SIZE)],
        "topic": np.resize([SCRIPT, EXPRESSION], SIZE),
    }
)
RULES = [sc.Count("B > 0", 1, 5, name=EXPRESSION), sc.PerStimulus(2, 3, name=SCRIPT)]
SCALE = {"slope": 10, "intercept": 50, "cuts": [50], "levels": [SCRIPT, IMAGE]}


def model(**settings):
    return sc.Model(ITEMS, RULES, length=6, name=SCRIPT, scale=SCALE, **settings)


@pytest.fixture(scope="module")
def simulation():
    names = [f'={AWKWARD[at % 6]},"{at}' for at in range(40)]
    people = pd.DataFrame({"examinee": names, "true_theta": np.linspace(-3, 3, 40)})
    return model().simulate(examinees=people, seed=1, workers=1)


@pytest.fixture
def show(browser, tmp_path):
    def opened(result):
        """Checks what must hold of every report, on the narrowest screen."""
        report = sc.save(result, tmp_path / result.kind)
        assert browser.open(report.as_uri(), width=390, dark=True) == [report.as_uri()]
        assert browser.driver.title == result.page().title
        assert not browser.texts("img, td *, li *, dd *, h1 *, h2 *, figcaption *")
        assert browser.texts("h1 + .verdict strong") == [result.page().verdict.text]
        drawn = browser.texts("section > .charts svg")
        assert len(drawn) == len(browser.texts("section > .charts figure"))
        assert browser.overflow() == 0
        beside = {path.name for path in report.parent.iterdir()} - {report.name}
        linked = [name.rstrip("/") for name in browser.texts("[aria-label=Files] a")]
        assert sorted(linked) == sorted(beside)
        return report

    return opened


def assert_described(shown):
    """That each row has its own item's passage and content."""
    expected = ITEMS.set_index("id").loc[shown["item"]]
    assert shown["passage"].tolist() == expected["stid"].tolist()
    assert shown["TOPIC"].tolist() == expected["topic"].tolist()
    assert shown["B"].astype(float).tolist() == expected["b"].tolist()


def test_a_simulation_names_its_items_and_gives_any_path(simulation, browser, show, monkeypatch):
    monkeypatch.setattr("shadowcat.simulation.paths._MOST_EXAMINEES", 10)
    report = show(simulation)
    items = browser.table("Items")
    assert_described(items)
    counts = simulation.steps["item"].value_counts()
    assert items["count"].astype(int).tolist() == counts[items["item"]].tolist()
    assert browser.table("Rules")["rule"].tolist().count(SCRIPT) == 1
    assert browser.table("Error by true ability")["theta"].astype(float).min() < -2.8
    everyone = simulation.examinees.set_index("examinee")
    held = browser.table("Examinees")["examinee"].tolist()
    assert (everyone["theta"] - everyone["true_theta"]).abs().idxmax() in held
    for examinee in held[3], everyone.index.difference(held)[0]:
        browser.find("input[list]").send_keys(Keys.CONTROL, "a", Keys.NULL, examinee, Keys.ENTER)
        if examinee not in held:
            assert not len(browser.table("An examinee's path"))
            browser.find("[type=file]").send_keys(str(report.parent / "steps.csv"))
        browser.settle()
        path = browser.table("An examinee's path")
        steps = simulation.steps[simulation.steps["examinee"] == examinee]
        assert path["item"].tolist() == steps["item"].tolist()
        assert path["theta"].astype(float).tolist() == pytest.approx(steps["theta"], abs=6e-4)


def test_a_comparison_shows_what_differs(browser, show):
    designs = {IMAGE: {"exposure.max_rate": 0.3}, EXPRESSION: {"exposure.max_rate": 0.5}}
    show(model().compare(n=5, designs=designs, seed=1, workers=1))
    assert browser.table("What differs").values.tolist() == [[IMAGE, "0.3"], [EXPRESSION, "0.5"]]


def test_forms_are_listed_in_order_and_all_printed(browser, show):
    result = model(assembly={"forms": 2, "gap": 0.5}).assemble(seed=1)
    show(result)
    browser.find("select").send_keys(Keys.END)
    shown = browser.table("The items")
    assert shown["item"].tolist() == result.forms.query("form == 2")["item"].tolist()
    assert_described(shown)
    browser.driver.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert browser.table("The items")["item"].tolist() == result.forms["item"].tolist()


@pytest.mark.parametrize("stages", [(None, None, None), (1, 2, 2)], ids=["parts", "panel"])
def test_parts_and_modules_are_listed(browser, show, stages):
    names = ["<img src=x", EXPRESSION, "__proto__"]
    parts = [
        {"name": name} | ({"stage": stage, "length": 3} if stage else {})
        for name, stage in zip(names, stages, strict=True)
    ]
    result = model(assembly={"part": parts, "gap": 0.5}).assemble(seed=1)
    show(result)
    listed = result.forms if stages[0] else result.forms[result.forms["part"] == names[0]]
    assert browser.table("The items")["item"].tolist() == listed["item"].tolist()
    assert set(names) <= set(browser.texts(".legend span"))


def test_a_rotation_has_its_whole_calendar_and_names_retired_items(browser, show):
    days = pd.date_range("2031-01-06", periods=52, freq="7D").strftime("%Y-%m-%d")
    weeks = pd.DataFrame({"window": [f"{SCRIPT} week {at}" for at in range(52)], "start": days})
    sites = pd.DataFrame({"site": [IMAGE, "window"], "examinees": 10})
    retired = [ITEMS["id"][7]]
    asked = {"pools": 2, "rest": 0, "retired": retired, "max_spread": 0.5, "new_items": 1}
    asked["windows"] = weeks.merge(sites, how="cross")
    result = model(rotation=asked, exposure={"method": "none"}).rotate(n=3, seed=1, workers=1)
    show(result)
    shown = browser.table("Calendar")
    assert shown[["window", "start"]].values.tolist() == weeks.values.tolist()
    for site, slots in result.calendar.groupby("site"):
        assert shown[f"pool at {site}"].astype(int).tolist() == slots["pool"].tolist()
    assert browser.table("Retired items")["item"].tolist() == retired
    assert " cap" not in " ".join(browser.texts("p, li, th, dd, figcaption"))


def test_scores_put_first_those_without_a_result_and_give_them_no_score(simulation, browser, show):
    answers = simulation.steps[["examinee", "item", "score"]]
    blank = pd.DataFrame({"examinee": [IMAGE], "item": ITEMS["id"][:1]})
    show(model().score(pd.concat([answers, blank])))
    first = browser.table("Examinees").iloc[0]
    assert first[["examinee", "theta", "SE", "scale score"]].tolist() == [IMAGE, "", "", ""]
    assert browser.texts(".verdict strong") == ["There is a final result for 40 of 41 examinees."]


async def sit(service, examinee, answers, seconds):
    row = await service.sessions.start(IMAGE, Start(examinee=examinee), None, "operator")
    for at in range(answers):
        answer = Answer(item=row.item, score=at % 2, seconds=seconds)
        row = await service.sessions.answer(row.id, answer)
    return row


def test_an_export_and_a_replay_name_what_went_wrong(browser, show, tmp_path):
    files = small_files(ITEMS["id"].tolist(), settings="[time]\nlimit = 100\npace = false\n")
    with (
        closing(Database(str(tmp_path / "a.db"))) as database,
        closing(Service(database, 60, 10**7)) as service,
    ):
        service.catalogue.publish(IMAGE, files, by=COMMAND_LINE)
        sittings = [(SCRIPT, 6, 1), (EXPRESSION, 6, 1), ("slow", 2, 60), ("absent", 0, 1)]
        altered, *_ = (asyncio.run(sit(service, *each)) for each in sittings)
        with reading_results(service.catalogue, IMAGE) as results:
            show(results)
        assert browser.facts()["Tests that break a rule"] == "0 of 2 complete; 2 not audited"
        assert browser.texts(".verdict li") == [
            "Time ran out in 1 of 4 sessions, leaving 1 with no result."
        ]
        volume = browser.table("Volume").set_index("examinee")["theta"]
        assert volume["absent"] == "" != volume[SCRIPT]
        with database.writing() as connection:
            connection.exec_driver_sql(
                "DELETE FROM answers WHERE position = 6 AND session_id = ?", (altered.id,)
            )
        with reading_results(service.catalogue, IMAGE, replayed=True) as results:
            show(results)
    assert browser.texts(".verdict.bad strong") == ["The replay differs from what is stored."]
    for title in ("Scores that differ", "Tests that break a rule"):
        assert browser.table(title)["examinee"].tolist() == [SCRIPT]
    assert len(browser.table("Exposure counts that differ")) == 1


def test_a_calibration_names_its_items(browser, show):
    rng = np.random.default_rng(1)
    right = rng.normal(size=(200, 1)) + rng.logistic(size=(200, 4)) > 0
    show(sc.calibrate(pd.DataFrame(right * 1, columns=AWKWARD[:4]), draws=100, seed=1))
    assert set(browser.table("Items")["id"]) == set(AWKWARD[:4])


def test_monitoring_names_the_item_that_leaked(browser, show):
    rng = np.random.default_rng(1)
    places = np.tile(ITEMS["b"], (400, 1))
    places[150:, 6] = -4
    logits = ITEMS["a"].to_numpy() * (rng.normal(size=(400, 1)) - places)
    answers = pd.DataFrame(1 * (logits > rng.logistic(size=places.shape)), columns=ITEMS["id"])
    show(sc.Model(ITEMS, length=SIZE).monitor(answers))
    assert browser.table("Flagged items")["item"].tolist() == [ITEMS["id"][6]]
    assert browser.texts("option") == [ITEMS["id"][6]]


def test_priors_for_people_and_for_items(simulation, browser, show):
    people = simulation.examinees[["examinee"]].assign(track=[SCRIPT] * 20 + [IMAGE] * 20)
    show(model().fit_prior(simulation.steps, "track", examinees=people))
    assert {SCRIPT, IMAGE} < set(browser.table("Regression")["level"])
    show(model().predict_items(pd.DataFrame({"id": AWKWARD, "topic": SCRIPT}), seed=1))
    assert browser.table("New items")["id"].tolist() == AWKWARD


def test_monitoring_names_its_items_and_examinees(browser, show):
    right = np.random.default_rng(1).random((120, 12)) < 0.5
    right[60:, 4] = True
    answers = pd.DataFrame(right.astype(int), columns=ITEMS["id"][:12])
    answers["examinee"] = [f"{IMAGE}{at}" for at in range(120)]
    answers["group"] = np.resize([SCRIPT, EXPRESSION], 120)
    result = model().monitor(answers, group="group")
    show(result)
    shown = browser.table("Flagged items")
    assert shown["item"].tolist() == result.alarms["item"].tolist() != []
    assert shown["since"].tolist() == result.alarms["since"].tolist()
