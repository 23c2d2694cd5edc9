"""The log of changes, previews of withdrawals, and the running totals."""

from collections import Counter
from contextlib import closing

import pytest
from sqlalchemy import exc, select

from shadowcat.service.catalogue import Catalogue
from shadowcat.service.store import totals
from shadowcat.service.store.changes import COMMAND_LINE
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import answers, sessions, withdrawals
from tests.support.console import logged
from tests.support.processes import KEY
from tests.support.served import (
    BLUEPRINT,
    bearer,
    publish,
    put_calendar,
    restored,
    small_files,
    withdraw,
)


def test_each_change_is_logged_once_with_who_made_it(database, serve, small, run):
    server = serve(database, small)
    platform = run("keys", "add", "platform", "--database", database).strip()
    state = server.begin("Ada")
    later = server.answer(state, "pending")
    server.put_score(state, state["item"], 0, headers=bearer(platform))
    for _ in range(2):
        run("publish", small, "--set", "length=5", "--database", database)
        withdraw(server, "small", later["item"])
        server.put_score(state, state["item"], 1)
        server.call("POST", f"/v1/admin/sessions/{state['session']}/end")
        server.call("DELETE", "/v1/admin/keys/2")
    run("withdraw", "small", later["item"], "none", "--undo", "--database", database, status=2)
    run("withdraw", "small", later["item"], "--undo", "--database", database)
    put_calendar(server, "dated", {"test": "small"})
    put_calendar(server, "dated", {"test": "none"}, status=422)
    entries = logged(server)
    command, request = ("command", None), ("request", "SHADOWCAT_API_KEY")
    session = f"the session {state['session']} of Ada"
    assert [((each["via"], each["key_name"]), each["what"]) for each in entries] == [
        (command, "Published version 1 of small."),
        (command, "Made the operator key 1 (SHADOWCAT_API_KEY)."),
        (command, "Made the delivery key 2 (platform)."),
        (command, "Published version 2 of small."),
        (request, f"Withdrew {later['item']} from small."),
        (request, f"Changed the score of {state['item']} from 0 to 1, in {session}."),
        (request, f"Ended {session}."),
        (request, "Revoked the delivery key 2 (platform)."),
        (command, f"Restored {later['item']} to small."),
        (request, "Gave dated a calendar of 1 window, for small."),
    ]
    assert KEY not in str(entries) and platform not in str(entries)
    assert logged(server, before=entries[4]["id"], test="small") == [entries[0], entries[3]]


def test_a_change_that_cannot_be_logged_is_not_made(database):
    with closing(Database(database)) as opened:
        catalogue = Catalogue(opened)
        catalogue.publish("t", small_files(), by=COMMAND_LINE)
        with pytest.raises(exc.IntegrityError):
            catalogue.withdraw("t", ["I1"], COMMAND_LINE._replace(via=None))
        with opened.reading() as connection:
            assert connection.execute(select(withdrawals)).all() == []


def test_a_preview_says_what_the_withdrawal_will_and_changes_nothing(server, run):
    either = f"{BLUEPRINT}either,Number,Item,\"ID %in% c('I7', 'I9')\",1,1\n"
    for pool in ("north", "south"):
        publish(server, pool, blueprint=either)
    put_calendar(server, "both", {"test": "north"}, {"test": "south", "site": "s"})
    warnings = []
    for test, item in [("north", "I7"), ("both", "I9")]:
        before = logged(server), server.call("GET", "/v1/admin/tests")
        foreseen = server.call("GET", f"/v1/admin/tests/{test}/withdrawals/preview?item={item}")
        printed = run("withdraw", test, item, "--preview", "--database", server.database)
        assert (logged(server), server.call("GET", "/v1/admin/tests")) == before
        assert foreseen == withdraw(server, test, item)
        assert (foreseen["warning"] or "every rule can be met") in printed
        warnings.append(foreseen["warning"])
    assert warnings[0] is None and warnings[1].count("can no longer meet either") == 2
    undoing = run("withdraw", "south", "I7", "--undo", "--preview", "--database", server.database)
    assert "every rule can be met" in undoing


def check_totals(address):
    """Against a count of every row."""
    with closing(Database(str(address))) as database, database.snapshot() as connection:
        rows = connection.execute(select(sessions.c.test, sessions.c.reason)).all()
        kept = totals.by_test(connection)
        given = connection.execute(select(answers.c.item, answers.c.answered)).all()
        made = connection.execute(select(withdrawals)).all()
    found = {(test, why): n for test, each in kept.items() for why, n in each.reasons.items()}
    assert found == Counter((test, reason or "open") for test, reason in rows)
    for row in made:
        since = sum(item == row.item and when > row.withdrawn for item, when in given)
        assert row.answers_since == since
    return [row.answers_since for row in made]


def test_the_totals_are_those_of_the_sessions(database, serve, small):
    server = serve(database, small)
    put_calendar(server, "dated", {"test": "small"})
    states = [server.begin(test=test) for test in ("small", "dated", "dated")]
    withdraw(server, "small", states[1]["item"])
    for state in states:
        server.finish(state)
    server.put_score(states[0], states[0]["item"], "pending")
    ended = server.begin()
    for _ in range(2):
        server.call("POST", f"/v1/admin/sessions/{ended['session']}/end")
    server.begin()
    assert check_totals(database)[0] > 0


def test_a_stored_database_gets_its_totals(tmp_path):
    assert check_totals(restored("0.1-programme", tmp_path / "a.db"))
