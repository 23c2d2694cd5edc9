"""Signing in and out, forged and repeated forms, and the console with no script."""

import html
import re
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from starlette.responses import Response

from shadowcat.service.http.console.actions import ACTIONS
from shadowcat.service.http.console.pages import PAGES
from shadowcat.service.http.console.visit import COOKIE
from shadowcat.service.refusals import Unavailable
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import sign_ins
from tests.support.console import Visitor, hidden_fields, logged, signed_in
from tests.support.paths import MODELS
from tests.support.processes import KEY
from tests.support.served import publish, put_calendar, restored, small_files, together, withdraw


def new_key(server, role="operator"):
    return server.call("POST", "/v1/admin/keys", {"name": role, "role": role}, 201)


def with_cookie_of(visitor, server):
    return Visitor(server, cookies={COOKIE: visitor.http.cookies[COOKIE]})


def test_nothing_is_shown_or_done_without_signing_in(server):
    before = logged(server)
    for options in ({}, {"auth": ("", KEY)}, {"headers": {"Authorization": f"Bearer {KEY}"}}):
        stranger = Visitor(server, **options)
        for page in [*PAGES, "download"]:
            assert stranger.get(page).headers["location"].startswith("/console/sign-in")
        fields = stranger.form("sign-in") | {"test": "small", "item": "I1", "name": "n", "key": 1}
        for page in [*ACTIONS, "check"]:
            assert stranger.post(page, fields | {"role": "operator"}).status_code == 403
    assert logged(server) == before


def test_signing_in_says_what_is_wrong(server):
    visitor = Visitor(server)
    assert "is a delivery key" in visitor.sign_in(new_key(server, "delivery")["key"]).text
    refused = visitor.sign_in("a-guess")
    assert "unknown" in refused.text and "a-guess" not in refused.text + server.log
    assert "A wrong key came from 127.0.0.1" in server.log
    assert visitor.post("sign-in", {"key": KEY}).status_code == 403
    assert visitor.post("sign-in", {"key": "k" * 300_000}).status_code == 413
    assert not visitor.is_signed_in


@pytest.mark.parametrize("wanted", ["//example.invalid", "/console/../v1", "/console/?\r\nA: b"])
def test_signing_in_leads_only_to_the_console(server, wanted):
    visitor = Visitor(server)
    reply = visitor.post("sign-in", visitor.form("sign-in") | {"key": f" {KEY} ", "next": wanted})
    assert reply.headers["location"] == "/console/"


def test_the_cookie_is_guarded_and_opens_only_the_console(server):
    visitor = Visitor(server)
    visitor.get("sign-in")
    earlier = with_cookie_of(visitor, server)
    given = visitor.sign_in().headers["set-cookie"]
    assert set(given.split("; ")[1:]) == {
        "HttpOnly",
        "Max-Age=28800",
        "Path=/console",
        "SameSite=lax",
    }
    assert KEY not in given and not earlier.is_signed_in
    for hint in ({"Origin": "https://tests.example.invalid"}, {"X-Forwarded-Proto": "https"}):
        assert "; Secure" in Visitor(server).sign_in(headers=hint).headers["set-cookie"]
    copy = with_cookie_of(visitor, server)
    assert copy.is_signed_in
    assert copy.http.post("/v1/admin/keys", json={"name": "n"}).status_code == 401
    headers = visitor.get().headers
    assert headers["cache-control"] == "no-store"
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_a_sign_in_holds_on_every_server_until_it_ends(database, serve, small):
    one = serve(database, small)
    other = serve(database)
    made = new_key(one)
    leaving, staying, revoked = signed_in(one), signed_in(one), signed_in(one, made["key"])
    copies = [with_cookie_of(visitor, other) for visitor in (leaving, staying, revoked)]
    assert copies[0].post("sign-out", leaving.form()).status_code == 303
    one.call("DELETE", f"/v1/admin/keys/{made['id']}")
    assert [copy.is_signed_in for copy in copies] == [False, True, False]
    assert not leaving.is_signed_in
    with closing(Database(database)) as opened, opened.writing() as connection:
        stored = str(connection.execute(sign_ins.select()).all())
        connection.execute(sign_ins.update().values(expires=sign_ins.c.expires - 8 * 3600))
    assert staying.http.cookies[COOKIE] not in stored and not staying.is_signed_in
    replaced = signed_in(one)
    serve(database, key="another-key-that-is-long-enough")
    assert not replaced.is_signed_in


def test_a_forged_form_changes_nothing(server):
    visitor = signed_in(server)
    visitor.http.auth = ("", KEY)
    before = logged(server)
    fields = {"test": "small", "item": "I1", "name": "n", "role": "operator"}
    own = visitor.form()["token"]
    forged = [{}, *({"token": t} for t in (signed_in(server).form()["token"], f"0{own}", "é.é"))]
    for page in [*ACTIONS, "check", "sign-out"]:
        for token in forged:
            assert visitor.post(page, fields | token).status_code == 403
        elsewhere = {"Sec-Fetch-Site": "same-site"}
        assert visitor.post(page, fields | {"token": own}, headers=elsewhere).status_code == 403
        visitor.get(page, **fields, token=own)
    assert logged(server) == before and visitor.is_signed_in


def test_a_form_is_acted_on_once(server):
    publish(server, "twice")
    visitor = signed_in(server)
    withdrawal = visitor.form("item", test="twice", item="I1")
    assert visitor.post("withdraw", withdrawal | {"item": "none"}).status_code == 404
    assert visitor.post("withdraw", withdrawal).status_code == 303
    visitor.send("restore", test="twice", item="I1")
    assert "The first time: I1 is withdrawn" in visitor.post("withdraw", withdrawal).text
    assert [each["action"] for each in logged(server, test="twice")][1:] == ["withdraw", "restore"]
    add = partial(visitor.post, "keys", visitor.form() | {"name": "once", "role": "delivery"})
    assert sum("sc_" in reply.text for reply in [*together(add, add, add), add()]) == 1
    assert [key["name"] for key in server.call("GET", "/v1/admin/keys")].count("once") == 1


def test_operators_cannot_revoke_their_own_key_or_each_others_at_once(server):
    keys = [new_key(server) for _ in "ab"]
    one, other = (signed_in(server, key["key"]) for key in keys)
    assert "sign in with another" in one.send("revoke", key=keys[0]["id"]).text
    together(
        partial(one.post, "revoke", one.form() | {"key": keys[1]["id"]}),
        partial(other.post, "revoke", other.form() | {"key": keys[0]["id"]}),
    )
    assert one.is_signed_in != other.is_signed_in


def test_every_link_leads_to_a_page_without_scripts(serve, tmp_path):
    server = serve(tmp_path / "a.db", MODELS / "multistage", "--monitor-every", 0)
    field = {"field.csv": "id,a,b\nF1,1,0\n"}
    settings = '[field_test]\nitems = "field.csv"\ncount = 1\n[scoring]\nsubscores = "topic"\n'
    for length in (5, 6):
        publish(server, "pool", small_files(settings=settings, length=length) | field)
    put_calendar(server, "dated", {"test": "pool", "version": 1}, {"test": "pool", "site": "a"})
    server.finish(server.begin(test="dated"))
    server.answer(server.begin(test="dated", site="a"), "pending")
    withdraw(server, "multistage", server.begin(test="multistage")["item"])
    new_key(server)
    assert crawl(server) == set(PAGES)
    visitor = signed_in(server)
    assert "stays open" in visitor.get().text
    assert (
        "Ability" not in visitor.get("session", session=server.begin(test="pool")["session"]).text
    )


def test_a_database_of_the_first_release_has_all_its_pages(serve, tmp_path):
    server = serve(restored("0.1-programme", tmp_path / "a.db"), key=None)
    assert crawl(server) == set(PAGES)


def crawl(server):
    """Follow the links, though to only one item of each test. Returns the kinds of page."""
    visitor = signed_in(server)
    waiting = ["/console/"]
    seen = set()
    while waiting:
        reply = visitor.http.get(waiting.pop())
        assert reply.status_code == 200, reply.text
        for link in map(html.unescape, re.findall(r'<a [^>]*?href="(/console/[^"]*)"', reply.text)):
            if (kind := re.sub(r"(item|examinee)=[^&]*", "", link)) not in seen:
                seen.add(kind)
                waiting.append(link)
    return {re.match(r"/console/(\w*)", link)[1] for link in seen}


def test_bad_input_gets_its_cause_and_fix(server):
    visitor = signed_in(server)
    state = server.answer(server.begin())
    scored = {"session": state["session"], "item": server.finish(state)[0][0]}
    names = ("test", "item", "session", "examinee", "version", "key", "before", "table", "sent")
    replies = [
        visitor.get(page, **dict.fromkeys(names, value))
        for page in [*PAGES, "download", "static/../screen.py"]
        for value in ("\0", "9" * 30)
        if page != "publish" and (page, value) != ("examinee", "9" * 30)
        if page not in ("", "keys") or value == "\0"
    ]
    replies += [visitor.send(page) for page in [*ACTIONS, "check", "unknown"]]
    replies += [visitor.send("score", **scored, score=score) for score in ("2", "-1", "0.5", "")]
    replies.append(visitor.send("publish", test="t", archive="bm90IGEgemlw"))
    replies.append(
        visitor.http.post("/console/keys", headers={"Content-Type": "multipart/form-data"})
    )
    for reply in replies:
        assert 400 <= reply.status_code < 500 and "Fix: " in reply.text, reply.url


def test_what_is_checked_is_what_is_published(server):
    files = small_files(["=1+1", "'=x", "007", "é", *(f"I{at}" for at in range(40))])
    publish(server, "by request", files)
    visitor = signed_in(server)

    def check(test, files):
        sent = [("files", (name, text.encode())) for name, text in files.items()]
        return visitor.post("check", visitor.form() | {"test": test}, files=sent)

    assert "Nothing to publish" in check("by request", files).text
    assert visitor.post("publish", hidden_fields(check("by form", files))).status_code == 303
    one, other = (
        server.call("GET", f"/v1/admin/tests/by {w}/versions/1") for w in ("form", "request")
    )
    assert one == other
    refused = check("by form", files | {"rules.csv": files["rules.csv"].replace("2,3", "7,9")})
    assert refused.status_code == 422 and "algebra" in refused.text


def test_a_download_holds_whole_days(server):
    publish(server, "days")
    server.begin("today", "days")
    day = datetime.fromisoformat(
        server.call("GET", "/v1/admin/sessions?examinee=today")[0]["started"]
    )
    today = day.astimezone(UTC).date()
    download = partial(signed_in(server).get, "download", test="days", table="examinees")
    assert "today" in download(first=today, last=today).text
    assert "today" not in download(first="", last=today - timedelta(1)).text
    assert "today" not in download(first=today + timedelta(1)).text


def test_an_empty_cookie_is_replaced(server):
    reply = Visitor(server, headers={"Cookie": f"{COOKIE}="}).get("sign-in")
    assert reply.cookies[COOKIE]


def _slow_page():
    """In the server: the page of keys says how many are being made, after waiting for others."""
    making = []

    def page(service, visit):
        making.append(visit)
        time.sleep(0.03)
        count = len(making)
        making.remove(visit)
        return Response(str(count))

    def failing(service, visit):
        raise Unavailable("the database is busy")

    PAGES.update({"keys": page, "": failing})


def test_pages_leave_room_for_answers_and_a_watch_outlasts_an_error(serve, small, tmp_path):
    visitor = signed_in(serve(tmp_path / "a.db", small, prepare=_slow_page))
    assert max(int(reply.text) for reply in together(*[partial(visitor.get, "keys")] * 10)) <= 2
    reply = visitor.get(watch=1)
    assert (reply.status_code, reply.headers["refresh"]) == (503, "15")


def test_a_browser_with_no_password_is_shown_the_way_to_the_console(server):
    reply = Visitor(server).http.get("/operations", headers={"Accept": "text/html"})
    assert reply.status_code == 401 and reply.headers["www-authenticate"].startswith("Basic")
    assert 'href="/console/"' in reply.text
    assert Visitor(server).http.get("/").headers["location"] == "/console/"
