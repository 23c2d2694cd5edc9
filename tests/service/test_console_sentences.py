"""That what the console says is true of the settings and the data."""

import io
from contextlib import closing

import pandas as pd
import pytest

from shadowcat.service.catalogue import Catalogue
from shadowcat.service.results import reading_results
from shadowcat.service.store.database import Database
from tests.support.console import raise_alarm, rows, signed_in, words
from tests.support.paths import MODELS
from tests.support.processes import Server
from tests.support.served import (
    UNCAPPED,
    check_replay,
    publish,
    put_calendar,
    small_files,
    table,
    withdraw,
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sentences")
    shared = Server(folder, str(folder / "a.db"), MODELS / "abilities")
    yield shared
    shared.kill()
    shared.http.close()
    assert "Traceback" not in shared.log


@pytest.fixture(scope="module")
def visitor(server):
    return signed_in(server)


@pytest.mark.parametrize(("score", "counts"), [(None, "no: skip"), ("pending", "once scored")])
def test_there_is_no_score_until_an_answer_counts(server, visitor, score, counts):
    test = f"unscored {score}"
    publish(server, test, settings='[scoring]\nskipped = "ignore"\n')
    ended, going = (server.answer(server.begin(name, test), score) for name in ("ended", "going"))
    visitor.send("end", session=ended["session"])
    for state in (ended, going):
        page = visitor.get("session", session=state["session"])
        assert "Ability" not in words(page) and "nan" not in words(page).split()
        assert rows(page, "Answers")[0]["counts"] == counts
    assert [row["theta"] for row in rows(visitor.get("test", test=test), "Volume")] == ["", ""]
    assert table(server, "examinees", test)[["theta", "se"]].isna().all(axis=None)
    check_replay(server.database, test)
    theta = server.answer(going)["theta"]
    assert f"Ability {theta:.3f}" in words(visitor.get("session", session=going["session"]))


@pytest.mark.parametrize(
    ("scoring", "scores", "said", "result"),
    [
        ("", [1, 0], "will have no result", "none"),
        ("", [1, "pending"], "once no score is pending", "pending"),
        ('incomplete = "as-is"', [1, 0], "final result, from the answers so far", "final"),
        ('incomplete = "wrong"', [1, 0], "the rest of the test counts as wrong", "final"),
        ('incomplete = "wrong"', [], "will have no result", "none"),
        ('incomplete = "wrong"\nmin_answers = 3', [1, 0], "will have no result", "none"),
    ],
)
def test_ending_a_session_does_what_its_page_said(server, visitor, scoring, scores, said, result):
    publish(server, "ending", settings=f"[scoring]\n{scoring}\n")
    state = server.begin(test="ending")
    for score in scores:
        state = server.answer(state, score)
    assert said in words(visitor.get("end", session=state["session"]))
    assert server.state(state) == state
    visitor.send("end", session=state["session"])
    assert server.state(state)["result"] == result
    page = words(visitor.get("session", session=state["session"]))
    assert ("It stopped early" in page) == (result == "final")


def test_a_stand_in_is_not_passed_off_as_an_estimate(server, visitor):
    publish(server, "perfect", settings='[ability]\nfinal = "ml"\n')
    _, mixed = server.finish(server.begin(test="perfect"))
    state = server.begin(test="perfect")
    while not state["done"]:
        state = server.answer(state, 1)
    assert "stand-in" in words(visitor.get("session", session=state["session"]))
    assert "stand-in" not in words(visitor.get("session", session=mixed["session"]))
    assert "no finite maximum for 1 examinee." in words(visitor.get("test", test="perfect"))


def test_an_export_lists_only_so_many_sessions_and_says_so(server, monkeypatch):
    monkeypatch.setattr("shadowcat.service.console.report._MOST_ROWS", 2)
    publish(server, "essays")
    for _ in range(3):
        server.answer(server.begin(test="essays"), "pending")
    with (
        closing(Database(server.database)) as database,
        reading_results(Catalogue(database), "essays") as results,
    ):
        waiting = results.page().parts[0]
    assert (waiting.title, len(waiting.table)) == ("Pending scores", 2)
    assert waiting.text.endswith("This page holds the first 2 of 3 rows.")


def test_each_dimension_has_its_own_scores(server, visitor):
    _, state = server.finish(server.begin("all round", "abilities"))
    shown = rows(visitor.get("session", session=state["session"]), "Scores")
    names = [*state["dimensions"], "composite"]
    thetas = [*state["theta"], state["composite"]["theta"]]
    assert {row["dimension"]: float(row["theta"]) for row in shown} == pytest.approx(
        dict(zip(names, thetas, strict=True)), abs=6e-4
    )
    assert f"{state['se'][1]:.3f} ({names[1]})" in words(visitor.get("test", test="abilities"))


def test_the_ceiling_is_not_blamed_for_use_in_a_version_without_one(server, visitor):
    publish(server, "tightened", settings=UNCAPPED)
    for _ in range(5):
        server.answer(server.begin(test="tightened"))
    publish(server, "tightened")
    server.answer(server.begin(test="tightened"))
    for page in (visitor.get(), visitor.get("test", test="tightened")):
        assert "tightened, version 2: Counting their use in other versions" in words(page)
        assert "gave way" not in words(page)


def test_an_items_own_cap_is_the_one_shown(server, visitor):
    settings = '[exposure]\nmax_rate = 0.2\nrate_column = "cap"\n'
    files = small_files(settings=settings)
    items = pd.read_csv(io.StringIO(files["items.csv"])).assign(cap=0.5)
    publish(server, "own caps", files | {"items.csv": items.to_csv(index=False)})
    for _ in range(5):
        server.answer(server.begin(test="own caps"))
    (row,) = (row for row in rows(visitor.get(), "Exposure") if row["test"] == "own caps")
    assert (float(row["cap"]), row["ceiling"]) == (0.5, "4")  # half of 5, and 2 more
    assert set(table(server, "items", "own caps")["cap"]) == {0.5}


def test_a_pool_and_its_calendar_tell_of_each_other(server, visitor):
    publish(server, "north")
    put_calendar(server, "regions", {"test": "north", "site": "Oslo"})
    server.answer(server.begin(test="regions", site="Oslo"))

    def alarms():
        return {row["test"]: row["alarms"] for row in rows(visitor.get(), "Tests")}

    assert alarms()["regions"] == "" and "north" not in alarms()
    raise_alarm(server, "regions", "I3")
    assert alarms()["regions"] == "1"
    page = words(visitor.get("item", test="north", item="I3"))
    assert "It has an alarm: easier" in page and "holds in regions as well" in page
    for name in ("test", "results", "calendar"):
        assert rows(visitor.get(name, test="north"), "Calendars that give it") == [
            {"test": "regions"}
        ]
    opening = "Open now: north at Oslo. A start for another site, or for none, is refused."
    assert opening in words(visitor.get("calendar", test="regions"))
    server.begin(test="regions", status=409)
    withdraw(server, "north", "I3")
    assert "Withdrew I3 from north." in words(visitor.get("log", test="regions"))


def review(visitor, test):
    files = [("files", (name, text.encode())) for name, text in small_files(length=5).items()]
    return visitor.post("check", visitor.form() | {"test": test}, files=files)


def test_publishing_says_who_will_get_the_version(server, visitor):
    for name in ("plain", "pinned", "diverted"):
        publish(server, name)
    put_calendar(server, "diverted", {"test": "pinned", "version": 1})
    assert "New sessions get the latest version. Sessions under" in words(review(visitor, "plain"))
    assert "Windows of diverted that name a version keep it" in words(review(visitor, "pinned"))
    for page in (review(visitor, "diverted"), visitor.get("versions", test="diverted")):
        assert "do not get its latest version" in words(page) and "New sessions" not in words(page)


def test_a_slip_in_the_name_of_a_test_is_caught(server, visitor):
    assert "For a new version of 'abilities', cancel" in words(review(visitor, "abilities "))
    for name in (" ", ".", ".."):
        assert "cannot name a test" in review(visitor, name).text
