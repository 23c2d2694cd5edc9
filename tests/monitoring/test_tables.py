"""What `monitor` reads, and what it writes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from tests.support.monitored import drawn, flags, form, model_of, pool

ITEMS = pool(12, 1).assign(b=np.linspace(1, -1, 12))
SCALE = {"slope": 10, "intercept": 50, "step": 1, "cuts": [50], "levels": ["fail", "pass"]}


@pytest.fixture(scope="module")
def leak():
    """Everyone from examinee 150 on knows I0."""
    rng = np.random.default_rng(0)
    scores = drawn(ITEMS, rng.normal(size=300), rng)
    scores[150:, 0] = 1
    return form(ITEMS, scores)


@pytest.fixture(scope="module")
def model():
    return model_of(ITEMS, 12, scale=SCALE)


def test_changes_are_those_of_scoring_without_the_answers(model, leak):
    result = model.monitor(leak)
    since = int(result.items["since"][0])
    assert since == pytest.approx(150, abs=10)
    later = leak[leak["examinee"] >= since]
    given = model.score(later).examinees
    shorter = model.with_settings({"length": 11})
    without = shorter.score(later[later["item"] != "I0"]).examinees
    assert list(result.changes["level_without"]) == list(without["level"])
    assert result.changes["theta"].to_numpy() == pytest.approx(given["theta"].to_numpy())
    counts = [(given[name] != without[name]).sum() for name in ("scale_score", "level")]
    assert list(result.items.loc[0, ["scores_changed", "levels_changed"]]) == counts
    assert min(counts) > 0


@pytest.mark.parametrize("incomplete", ["no-result", "wrong", "as-is"])
def test_those_who_quit_count_among_the_changes_if_they_have_a_result(leak, incomplete):
    model = model_of(ITEMS, 12, scale=SCALE, scoring={"incomplete": incomplete})
    table = leak[(leak["examinee"] % 3 > 0) | (leak.index % 12 < 7)]
    result = model.monitor(table)
    later = table[table["examinee"] >= int(result.items["since"][0])]
    given = model.score(later).examinees
    final = given.query("result == 'final'")
    assert list(result.changes["examinee"]) == list(final["examinee"])
    assert list(result.changes["scale_score"]) == list(final["scale_score"])
    assert result.without_result == len(given) - len(final)
    assert (result.without_result > 0) == (incomplete == "no-result")


def test_no_order_of_the_rows_blames_a_sound_item(model):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(drawn(ITEMS, rng.normal(size=600), rng), columns=ITEMS["id"])
    days = np.resize(["2030-05-08", "2030-05-09"], 600)
    for more in [{}, {"date": "2030-05-08"}, {"Start Date": days}, {"answered": 11 + wide["I3"]}]:
        result = model.monitor(wide.assign(**more).sort_values("I3"))
        assert not result.flagged
        assert result.page().facts["Order"] == ("by time" if "Start Date" in more else "not known")


def test_tests_without_a_name_are_no_retakes(model, leak):
    items = model.monitor(leak.assign(session=leak["examinee"], examinee="")).items
    assert items.equals(model.monitor(leak).items.assign(series=items["series"]))


@pytest.mark.parametrize("form_of_date", ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M"])
def test_a_column_of_times_gives_the_order(model, leak, form_of_date):
    times = pd.Timestamp("2030-05-08") + pd.to_timedelta(leak["examinee"], "h")
    table = leak.assign(started=times.dt.strftime(form_of_date)).sample(frac=1, random_state=0)
    alarms = model.monitor(table).alarms
    assert list(alarms["since"]) == list(model.monitor(leak).alarms["since"])
    assert alarms["since_time"][0] == times[12 * int(alarms["since"][0])].tz_localize("UTC")


def test_a_sorted_table_is_not_taken_for_one_in_order_of_time(model, leak):
    totals = leak.groupby("examinee")["score"].transform("sum")
    by_score = leak.iloc[np.lexsort([leak["examinee"], totals])]
    by_item = leak.sample(frac=0.8, random_state=0).sort_values("item")
    for table, word in [(by_score, "score"), (by_item, "item")]:
        result = model.monitor(table)
        assert f"sorted by {word}" in result.notes[0]
        assert flags(result) == {"I0": "easier"}
        assert set(result.items["since"]) == {""}


@pytest.mark.parametrize("skipped", ["wrong", "ignore"])
def test_only_what_counts_in_a_score_is_evidence_and_all_that_is_shown_is_exposure(skipped):
    cells = ["1", "0", "skipped", "pending", "not reached", ""]
    table = pd.DataFrame({"I0": cells, "I1": 1, "new": 1})
    field = {"items": pd.DataFrame({"id": ["new"]}), "count": 1}
    model = model_of(ITEMS, 2, scoring={"skipped": skipped}, field_test=field)
    items = model.monitor(table).items
    assert list(items["answers"][:3]) == [3 if skipped == "wrong" else 2, 6, 0]
    assert list(items["exposures"][:3]) == [4, 6, 0]
    assert list(items["item"]) == list(ITEMS["id"])


def test_what_is_remembered_on_a_retake_is_no_leak(model, leak):
    first = leak[leak["examinee"] < 150].assign(session="first")
    again = first.assign(session="second", score=first["score"].where(first["item"] != "I0", 1))
    result = model.monitor(pd.concat([first, again], ignore_index=True))
    assert not result.flagged
    assert len(result.examinees) == 300
    assert set(result.items["answers"]) == {150}
    assert set(result.items["exposures"]) == {300}


def test_the_output_is_a_history_that_rotate_obeys(run, leak):
    master = pd.concat([ITEMS, pool(30, 2)[12:]])
    master.to_csv("items.csv", index=False)
    leak.to_csv("answers.csv", index=False)
    Path("before.csv").write_text("item,exposures,retired\nI1,7,False\nI20,0,True\n")
    text = (
        'length = 3\n[pool]\nitems = "items.csv"\n[rotation]\npools = 2\nhistory = "before.csv"\n'
    )
    Path("model.toml").write_text(text)
    printed = run("monitor", ".", "answers.csv", "--out", "out")
    assert "Take 1 item out of use: I0" in Path("out/report.html").read_text()
    assert "easier" in printed
    assert json.loads(Path("out/summary.json").read_text())["flagged_items"] == ["I0"]
    items = pd.read_csv("out/items.csv")
    assert list(items)[:5] == ["item", "answers", "displacement", "flag", "since"]
    assert list(pd.read_csv("out/examinees.csv"))[:3] == ["examinee", "person_fit", "flag"]
    assert list(items["exposures"][:2]) == [300, 307]
    model = sc.load(".", {"rotation.history": "out/items.csv"})
    planned = model.rotate(time_limit=2, n=4, seed=0).tables["pools"]
    assert set(master["id"]) - set(planned["item"]) == {"I0", "I20"}
    # The same answers are not counted twice when they have grown, and others are added.
    grown = pd.concat([leak, leak[:12].assign(examinee=300)], ignore_index=True)
    assert model.monitor(grown).items["exposures"][1] == 308
    added = pd.concat([items[:-1], pd.DataFrame({"item": ["I29"], "exposures": 5})])
    exposures = model.with_settings({"rotation.history": added}).monitor(grown).items["exposures"]
    assert list(exposures[[1, 29]]) == [308, 5]
    later = model.monitor(leak[12:120]).items
    assert later["exposures"][1] == 316
    assert list(later.query("retired")["item"]) == ["I0", "I20"]


def test_the_report_draws_every_kind_of_alarm(leak, tmp_path):
    rng = np.random.default_rng(0)
    table = leak.assign(group=leak["examinee"] % 2, seconds=rng.lognormal(4, 0.3, len(leak)))
    table.loc[(table["item"] == "I5") & (table["examinee"] > 200), "seconds"] /= 4
    table.loc[table["item"] == "I6", "score"] = table["group"]
    result = model_of(ITEMS, 12).monitor(table, group="group")
    assert {"easier", "quicker", "dif"} <= set(result.alarms["flag"])
    page = result.page()
    assert page.verdict.grade == "bad"
    curve, path, times = (chart.table for chart in page.parts[1].charts)
    since = curve.query("item == 'I0' and answers == 'since'")
    assert since["observed"].min() > 0.9
    assert path.query("item == 'I0'")["displacement"].iloc[-1] < -2
    assert times.query("item == 'I5'")["ratio"].iloc[-1] == pytest.approx(0.25, abs=0.05)
    assert sc.save(result, tmp_path / "out").exists()


@pytest.mark.parametrize("rows", [1, 12, 240])
def test_few_answers_give_no_all_clear(model, leak, rows, tmp_path):
    result = model.monitor(leak[:rows].assign(seconds=30))
    assert result.page().verdict.grade == "doubtful"
    assert sc.save(result, tmp_path / "out").exists()


def test_what_cannot_be_monitored_is_refused(model, leak):
    cases = [
        (leak, {"group": "sex"}, "no column 'sex'"),
        (leak.assign(sex="f"), {"group": "sex"}, "1 group"),
        (leak.assign(g=leak["examinee"] % 2), {"group": "g", "reference": "x"}, "no group 'x'"),
        (leak, {"reference": "x"}, "no groups"),
        (leak.assign(seconds=-1), {}, "seconds is -1"),
        (leak.assign(date="soon"), {}, "not a date"),
        (leak.assign(score="pending"), {}, "no scored answers"),
    ]
    for table, options, cause in cases:
        with pytest.raises(sc.InputError, match=cause):
            model.monitor(table, **options)
    two = ITEMS[["id"]].assign(a1=1, a2=np.linspace(0.5, 1, 12), d=0)
    with pytest.raises(sc.InputError, match="one dimension"):
        model_of(two, 12).monitor(leak)


def test_a_verdict_is_good_unless_the_pool_as_a_whole_is_in_doubt(model):
    rng = np.random.default_rng(0)
    theta = rng.normal(size=1000)

    def page(theta, harder=0.0):
        return model.monitor(form(ITEMS, drawn(ITEMS, theta, rng, harder))).page()

    assert page(theta).verdict.grade == "good"
    assert "has risen" in page(theta + (np.arange(1000) > 500)).notes[0]
    assert "off their curves" in page(theta, np.resize([0.3, -0.3], 12)).notes[-1]


def test_a_design_that_cannot_be_simulated_is_still_monitored(leak, caplog):
    model = model_of(ITEMS, 12, time={"limit": 600, "pace": False}, monitoring={"simulations": 50})
    people = model.monitor(leak[:120]).examinees
    assert people["p"].equals(people["p_fixed_form"])
    assert "cannot be simulated" in caplog.text


def test_tests_are_scored_again_with_their_own_priors(leak):
    model = model_of(ITEMS, 12, ability={"final_prior": "examinee"})
    people = pd.DataFrame({"examinee": range(300), "prior_mean": np.resize([0.5, np.nan, -1], 300)})
    changes = model.monitor(leak, examinees=people).changes.set_index("examinee")
    scored = model.score(leak[-120:], examinees=people).examinees
    assert list(changes["theta"][scored["examinee"]]) == pytest.approx(list(scored["theta"]))
