"""Every guarantee, among people who sit together on two servers."""

import asyncio
import json
import random
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd
import pytest
from sqlalchemy import event

from shadowcat.service.core import Service
from shadowcat.service.messages import Answer, Start
from shadowcat.service.store import group_commit, ledgers
from shadowcat.service.store.changes import COMMAND_LINE
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import sessions
from tests.support.crowd import Crowd
from tests.support.halls import Day
from tests.support.served import (
    BLUEPRINT,
    UNCAPPED,
    bearer,
    check_replay,
    named,
    publish,
    put_calendar,
    small_files,
    table,
    together,
    withdraw,
    write_model,
)


class Servers:
    """Requests that are made together go to both servers at once."""

    def __init__(self, serve, database, files):
        Database(database).close()
        self.servers, self._turn = [serve(database), serve(database)], 0
        self._database = database
        self.publish(files)

    def next(self):
        self._turn += 1
        return self.servers[self._turn % 2]

    def publish(self, files):
        publish(self.next(), "small", files)

    def start(self, names, granted):
        pairs = zip(names, granted, strict=True)
        return together(
            *(partial(self.next().begin, name, accommodations=own) for name, own in pairs)
        )

    def answer(self, states, lists):
        calls = [partial(self.next().send, *pair) for pair in zip(states, lists, strict=True)]
        return together(*calls) if calls else []

    def correct(self, state, item, score):
        return self.next().put_score(state, item, score)

    def end(self, state):
        """By an operator, or by a sweep that finds it idle."""
        if self._turn % 2:
            return self.next().call("POST", f"/v1/admin/sessions/{state['session']}/end")
        with closing(Database(self._database)) as database:
            with database.writing() as connection:
                connection.execute(sessions.update().filter_by(id=state["session"]), {"updated": 0})
            with closing(Service(database, 1, 0)) as service:
                asyncio.run(service.sessions.expire(1))
        return self.next().state(state)

    def withdraw(self, item):
        withdraw(self.next(), "small", item)

    def restart(self):
        (server := self.next()).kill()
        server.start()


@pytest.mark.parametrize("seed", range(4))
def test_every_guarantee_holds_after_every_event(seed, database, serve):
    day = Day(seed + 4 * database.startswith("postgresql"), partial(Servers, serve, database))
    day.run(100)
    assert day.seen["at the ceiling"] > 20 and day.seen["met"] > 15
    server = day.centre.servers[0]
    items = table(server, "items")
    assert items.groupby("item")["count"].sum().to_dict() == {
        i: day.given[i] for i in items["item"]
    }
    assert not items["over_cap"].any()
    assert len(table(server, "corrections")) == day.seen["corrections"]
    check_replay(database)
    assert not any("Traceback" in each.log for each in day.centre.servers)


def test_a_hall_of_200_on_science_stays_within_its_cap(peer, postgres, serve):
    database = postgres.new_schema()
    servers = [serve(database, peer / "testdesign/science"), serve(database)]
    with Crowd(servers, "science", seats=200, examinees=200, sticky=True) as crowd:
        pass
    counts = crowd.check_stored()["item"].value_counts()
    assert counts.drop(["SC00003", "SC00004", "SC00421"]).max() == 52
    assert not crowd.failures
    check_replay(database, "science")


def test_steps_that_lose_a_race_do_not_keep_each_other_failing(tmp_path, monkeypatch):
    """Slow commits of one step each have every step planned while another waits for its verdict."""
    monkeypatch.setattr(group_commit, "LARGEST_BATCH", 1)
    rng = random.Random(1)

    async def hall(managers):
        starts = [Start(examinee=f"generated-{at}") for at in range(60)]
        seats = [await managers[0].start("small", start, None, "operator") for start in starts]
        for first in [*range(0, 60, 6)] * 6:
            seats[first : first + 6] = await asyncio.gather(
                *(
                    managers[at % 2].answer(
                        seat.id, Answer(item=seat.item, score=rng.randint(0, 1))
                    )
                    for at, seat in enumerate(seats[first : first + 6])
                )
            )
        return seats

    with ExitStack() as stack:
        databases = [stack.enter_context(closing(Database(str(tmp_path / "a.db")))) for _ in "ab"]
        for each in databases:
            event.listen(each.engine, "commit", lambda _: time.sleep(0.004))
        services = [stack.enter_context(closing(Service(each, 1e9, 10**8))) for each in databases]
        services[0].catalogue.publish(
            "small", small_files(settings='[exposure]\nmethod = "restricted"'), by=COMMAND_LINE
        )
        assert all(
            seat.complete for seat in asyncio.run(hall([each.sessions for each in services]))
        )


def test_caps_by_position_hold_in_a_hall_on_two_servers(database, serve, tmp_path):
    files = small_files(settings="[exposure]\nposition_rates = [0.1, 0.1]")
    servers = [serve(database, write_model(tmp_path / "small", files)), serve(database)]
    with Crowd(servers, "small", seats=60, examinees=60, sticky=True) as crowd:
        pass
    assert crowd.check_stored().query("position <= 2")["item"].value_counts().max() <= 8


def test_an_item_keeps_its_count_and_examinees_and_a_new_one_starts_from_zero(server):
    restricted, tests = '[exposure]\nmethod = "restricted"\n', []
    for version in range(6):
        publish(server, "renewed", settings=f"{restricted}strata = {version + 1}")
        tests += [server.finish(server.begin(test="renewed"))[0] for _ in range(4)]
        assert max(Counter(chain(*tests)).values()) <= 0.25 * len(tests) + 2
    files = small_files(settings=restricted)
    publish(server, "renewed", files | {"items.csv": files["items.csv"] + "NEW,4,0,algebra\n"})
    shown = sum("NEW" in server.finish(server.begin(test="renewed"))[0] for _ in range(8))
    assert shown == 0.25 * 8 + 2
    latest = table(server, "items", "renewed").query("version == 7").set_index("item")
    assert latest["total_exposure"]["NEW"] == shown / 8
    assert latest["total_exposure"].drop("NEW").max() == latest["total_count"].max() / 32


def test_the_lottery_goes_on_from_the_last_version(serve, small, tmp_path):
    server = serve(tmp_path / "a.db", small)
    for _ in range(3):
        server.finish(server.begin())
    files = small_files()
    header, *rows = files["items.csv"].splitlines()
    publish(server, "small", files | {"items.csv": "\n".join([header, "NEW,1,0,x", *rows[::-1]])})
    with (
        closing(Database(server.database)) as database,
        closing(Service(database, 1, 0)) as service,
        database.reading() as connection,
    ):
        old, new = (ledgers.read(connection, service.catalogue.version(v)).ledger for v in (1, 2))
    assert old.learned.any() and not new.learned[:2, :, 0].any()
    assert (new.learned[..., 60:0:-1] == old.learned[..., :60]).all()


def test_sessions_that_are_never_sat_count_in_no_rate(server):
    publish(server, "absent")
    opened = [server.begin(test="absent") for _ in range(40)]
    counts = Counter(item for state in opened[::4] for item in server.finish(state)[0])
    items = table(server, "items", "absent").set_index("item")
    assert items["exposure"].to_dict() == {item: counts[item] / 10 for item in items.index}
    assert max(counts.values()) <= 0.25 * 10 + 2
    assert table(server, "examinees", "absent")["theta"].notna().sum() == 10
    check_replay(server.database, "absent")


def test_a_test_that_needs_a_withdrawn_item_is_marked_everywhere(database, serve, tmp_path, run):
    needy = BLUEPRINT + "must,Include,Item,id == 'I7',,\n"
    files = small_files(
        settings="[stop]\ncuts = [0]\n[selection]\nfirst_items = ['I1']", blueprint=needy
    )
    server = serve(database, folder := write_model(tmp_path / "small", files))
    under_way, where = server.begin(), ("--database", database)
    assert "no pool of small has the item 'I77'" in run(
        "withdraw", "small", "I7", "I77", *where, status=2
    )
    assert server.call("GET", "/v1/admin/tests")[0]["withdrawn"] == []
    assert "can no longer meet must." in run("withdraw", "small", "I7", *where)
    assert "can no longer meet must." in withdraw(server, "small", "I7")["warning"]
    assert "can no longer meet must." in run("publish", folder, "--set", "length=7", *where)
    for state, length in [(under_way, 6), (server.begin(), 7)]:
        items, state = server.finish(state)
        assert "I7" not in items and len(items) == length
        assert state["missed_rules"] == ["must"] and state["complete"]
        assert state["category"] == (state["theta"] >= 0)
    assert table(server, "examinees")["missed_rules"].tolist() == ["must"] * 2
    assert "2 tests could not meet must" in server.call("GET", "/operations")
    check_replay(database)
    run("withdraw", "small", "I7", "--undo", *where)
    server.begin()  # A server hears of it with its next commit.
    items, state = server.finish(server.begin())
    assert "I7" in items and state["missed_rules"] is None


def test_a_session_opened_in_advance_does_not_begin_with_an_item_withdrawn_since(server):
    publish(server, "tomorrow")
    opened = [server.begin(name, "tomorrow") for name in ("a", "b")]
    withdraw(server, "tomorrow", leaked := opened[0]["item"])
    assert opened[1]["item"] == leaked
    for old, new in zip(
        opened, [server.state(opened[0]), server.begin("b", "tomorrow")], strict=True
    ):
        assert new["session"] == old["session"] and new == server.state(old)
        assert leaked not in server.finish(new)[0]
    check_replay(server.database, "tomorrow")


def test_pools_are_given_by_their_calendar_alone_and_share_its_withdrawals(
    database, serve, small, tmp_path, run
):
    server = serve(database, small)
    key = bearer(server.call("POST", "/v1/admin/keys", {"name": "platform"}, 201)["key"])
    for number, letter in enumerate("AB", 1):
        write_model(tmp_path / f"pool-{number}", small_files(named(letter), UNCAPPED))
    Path("calendar.csv").write_text("window,pool\nspring,1\nautumn,2\n")
    run("calendar", "exam", "calendar.csv", "--window", "spring", "--database", database)
    publish(server, "third", ids=named("C"))
    put_calendar(server, "other", {"test": "third"})
    put_calendar(server, "other", {"test": "pool-1"})
    for name in ("pool-1", "pool-2", "third", "smal"):
        error = server.begin(test=name, headers=key, status=404)
        assert error["message"].replace(name, "") == (
            "there is no test ''.\n  Fix: use the name that the test's operator gave you."
        )
    assert server.begin(test="exam", headers=key)["item"][0] == "A"
    withdraw(server, "exam", resting := server.begin(test="pool-2")["item"])
    assert resting not in server.finish(server.begin(test="pool-2"))[0]
    run("calendar", "exam", "calendar.csv", "--window", "autumn", "--database", database)
    assert resting not in server.finish(server.begin(test="exam", headers=key))[0]
    put_calendar(server, "other")
    server.begin(test="third", headers=key)


def test_a_calendar_warns_of_lost_rules_and_leaves_its_pools_their_withdrawals(server):
    for name in ("before", "after"):
        publish(server, name, blueprint=BLUEPRINT + "must,Include,Item,id == 'I7',,\n")
    withdraw(server, "before", "I7")
    assert "can no longer meet must" in put_calendar(server, "before", {"test": "after"})["warning"]
    put_calendar(server, "before")
    assert "I7" not in server.finish(server.begin(test="after"))[0]


def test_with_too_few_items_left_a_session_opened_in_advance_ends(server):
    publish(server, "spent", ids=named("I")[:6])
    opened = server.begin(test="spent")
    assert "no session can start" in withdraw(server, "spent", opened["item"])["warning"]
    state = server.state(opened)
    assert (state["reason"], state["complete"], state["theta"]) == ("withdrawn", False, None)
    server.begin(test="spent", status=422)
    check_replay(server.database, "spent")


def test_one_person_has_one_open_test_with_or_without_a_key(database, serve, small):
    servers = [serve(database, small), serve(database)]
    keys = [None, None, {"Idempotency-Key": "a"}, {"Idempotency-Key": "b"}] * 3
    calls = [partial(servers[at % 2].begin, "e", headers=key) for at, key in enumerate(keys)]
    first, *others = together(*calls)
    assert all(state == first for state in others)
    moved = servers[0].answer(first)
    assert servers[1].begin("e", exclude=["I1"]) == moved
    _, last = servers[0].finish(moved)
    for key in keys[2:4]:
        assert servers[1].begin("e", headers=key) == last
        servers[1].begin("f", headers=key, status=409)
    assert servers[1].begin("e")["session"] != first["session"]
    assert len(table(servers[0], "examinees")) == 2
    check_replay(database)


def test_a_retake_and_exclude_avoid_field_test_items_and_enemies(server):
    settings = UNCAPPED + '[field_test]\nitems = "trial.csv"\ncount = 1\n'
    files = small_files(settings=settings, blueprint=BLUEPRINT + "foes,Enemy,Item,FOES,,\n")
    items = pd.DataFrame({"id": named("I"), "b": [at // 2 / 10 for at in range(60)]})
    items = items.assign(topic=[("algebra", "x")[at // 2 % 2] for at in range(60)])
    foe = {f"I{at}": f"I{at ^ 1}" for at in range(60)}
    files["items.csv"] = items.assign(foes=items["id"].map(foe)).to_csv(index=False)
    publish(server, "clones", files | {"trial.csv": "id\nN1\nN2\n"})
    first, _ = server.finish(server.begin("returning", "clones"))
    for _ in range(3):
        excluding, _ = server.finish(server.begin(test="clones", exclude=first))
        assert len(excluding) == 7 and not set(excluding) & {*first, *map(foe.get, first)}
    again, _ = server.finish(server.begin("returning", "clones"))
    assert len(again) == 7 and not set(again) & {*first, *map(foe.get, first)}


def test_tests_that_are_cut_short_have_no_class_and_the_audit_counts_them(
    database, serve, tmp_path, run
):
    settings = (
        "[stop]\ncuts = [-0.2]\n[time]\nlimit = 100\npace = false\n[solver]\ntime_limit = 1e-9\n"
    )
    server = serve(database, write_model(tmp_path / "small", small_files(settings=settings)))
    absent, ahead = server.begin(), [server.answer(server.begin(), seconds=5) for _ in range(4)]
    assert "could never apply" in server.answer(ahead[0], status=422)["message"]
    ended = [
        server.call("POST", f"/v1/admin/sessions/{s['session']}/end") for s in (absent, ahead[0])
    ]
    late = server.answer(ahead[1], seconds=96)
    assert server.answer(ahead[1], seconds=96) == late
    assert (late["reason"], late["theta"]) == ("time-out", ahead[1]["theta"])
    assert [(s["complete"], s["category"]) for s in (*ended, late, ahead[2])] == [(False, None)] * 4
    assert (ended[0]["theta"], ended[0]["se"]) == (None, None)
    assert server.finish(ahead[3], seconds=5)[1]["complete"]
    run("replay", "--database", database, "--out", "out")
    examinees = pd.read_csv("out/examinees.csv")
    assert examinees["complete"].tolist() == examinees["category"].notna().tolist() == [0] * 4 + [1]
    assert pd.read_csv("out/steps.csv").query("not scored")["seconds"].tolist() == [96]
    assert json.loads(Path("out/summary.json").read_text())["tests_not_audited"] == 4


def test_steps_out_of_time_are_counted_in_the_metrics_and_the_export(server):
    items = pd.DataFrame({"id": named("I"), "b": range(-30, 30)}).assign(b=lambda t: t["b"] / 10)
    items["words"] = [17 + at * at % 43 for at in range(60)]
    settings = "[solver]\ntime_limit = 1e-9\ngap = 0"
    files = small_files(
        settings=settings, blueprint=BLUEPRINT.split("\n")[0] + "\nw,Sum,Item,WORDS,211,211"
    )
    publish(server, "hurried", files | {"items.csv": items.to_csv(index=False)})
    server.finish(server.begin(test="hurried"))
    (count,) = table(server, "examinees", "hurried")["solver_timeouts"]
    assert 1 <= count <= 6
    assert f'shadowcat_solver_timeouts_total{{test="hurried"}} {count}.0' in server.call(
        "GET", "/metrics"
    )
