"""Keys, roles, limits, and what must never be shown."""

import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

import shadowcat
from shadowcat.service.http import authentication
from tests.support.processes import KEY, eventually
from tests.support.served import (
    bearer,
    publish,
    small_files,
    write_model,
)


def operations(server):
    for path, methods in server.call("GET", "/openapi.json")["paths"].items():
        for method, operation in methods.items():
            yield method, re.sub(r"{\w+}", "1", path), operation["tags"]


def test_only_health_needs_no_key(server):
    requests = [*operations(server), ("GET", "/openapi.json", []), ("GET", "/docs", [])]
    with httpx.Client(base_url=server.url, trust_env=False) as keyless:
        for method, path, _ in requests:
            for headers in ({}, bearer("wrong"), {"Authorization": KEY}):
                reply = keyless.request(method, path, headers=headers)
                assert reply.status_code == (200 if path == "/health" else 401), path


def test_a_delivery_key_delivers_and_sees_no_more(server):
    key = bearer(server.call("POST", "/v1/admin/keys", {"name": "platform"}, 201)["key"])
    for method, path, tags in operations(server):
        forbidden = server.http.request(method, path, headers=key).status_code == 403
        assert forbidden == (tags != ["delivery"] and path != "/health"), path
    state = server.begin(headers=key)
    assert {name for name, value in state.items() if value is not None} == {
        "session", "position", "item", "items", "done", "complete", "result", "theta", "se",
    }  # fmt: skip
    assert re.fullmatch("[0-9a-f]{32}", state["session"])


def test_a_password_opens_the_page_and_nothing_else(server):
    server.call("GET", "/v1/admin/tests", status=401, auth=("", KEY))
    server.call("POST", "/v1/admin/sessions/1/end", status=401, auth=("", KEY))
    reply = server.http.get("/operations", headers={"Authorization": "Basic ?x"})
    assert (reply.status_code, reply.headers["www-authenticate"][:5]) == (401, "Basic")


def test_a_revoked_key_stops_working(server, run):
    made = server.call("POST", "/v1/admin/keys", {"name": "one"}, 201)
    server.begin(headers=bearer(made["key"]))
    assert server.call("DELETE", f"/v1/admin/keys/{made['id']}")["revoked"]
    server.begin(headers=bearer(made["key"]), status=401)

    where = ("--database", server.database)
    key = bearer(run("keys", "add", "other", "--role", "operator", *where).strip())
    number = server.call("GET", "/v1/admin/keys", headers=key)[-1]["id"]
    run("keys", "revoke", number, *where)
    eventually(lambda: server.http.get("/v1/admin/keys", headers=key).status_code == 401)
    assert re.search(rf"{number} +other: operator, made \S+, revoked", run("keys", "list", *where))
    assert "no key 999" in run("keys", "revoke", 999, *where, status=2)


def test_the_first_key_is_made_and_shown_once(database, serve, small):
    server = serve(database, small, key=None)
    server.kill()
    server.start()
    (key,) = re.findall(r"sc_\S{43}", server.log)
    server.begin(headers=bearer(key))
    server.begin(status=401)


def test_the_environments_key_is_replaced_and_never_revived(database, serve, small):
    serve(database, small)
    server = serve(database, key="another-key-that-is-long-enough")
    server.begin(headers=bearer(KEY), status=401)
    (key,) = server.call("GET", "/v1/admin/keys")
    server.call("DELETE", f"/v1/admin/keys/{key['id']}")
    server.kill()
    server.start()
    server.begin(status=401)
    assert "has been revoked" in server.log


def test_no_key_is_stored_and_no_key_or_covariate_is_logged(serve, small, tmp_path):
    server = serve(tmp_path / "a.db", small, "--access-log")
    made = server.call("POST", "/v1/admin/keys", {"name": "platform"}, 201)["key"]
    for covariates in ({"diagnosis": "confidential"}, {"diagnosis": ["confidential"]}):
        body = {"examinee": "e", "covariates": covariates}
        server.http.post("/v1/tests/small/sessions", json=body, headers=bearer(made))
    eventually(lambda: server.log.count("POST /v1/tests/small/sessions") == 2)
    assert not any(secret in server.log for secret in (KEY, made, "confidential"))
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("a.db*"))
    assert b"platform" in stored and KEY.encode() not in stored and made.encode() not in stored
    assert {path.stat().st_mode & 0o777 for path in Path(tmp_path).glob("a.db*")} == {0o600}
    assert server.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused(server, chunked):
    content = iter([b" " * 1000] * 300) if chunked else b" " * 300_000
    error = server.call("POST", "/v1/tests/small/sessions", status=413, content=content)
    assert error["error"] == "too_large"
    server.begin()


def test_wrong_keys_are_logged_and_held_back_while_valid_ones_are_not(serve, small, tmp_path):
    server = serve(tmp_path / "a.db", small, prepare=partial(_hold_wrong_keys, tmp_path / "go"))
    with ThreadPoolExecutor(32) as threads:
        try:
            call = partial(server.call, "GET", "/metrics", status=401)
            wrong = [threads.submit(call, headers=bearer(f"guess-{at}")) for at in range(32)]
            eventually(lambda: "wrong_keys_total 32.0" in server.call("GET", "/metrics"))
            made = server.call("POST", "/v1/admin/keys", {"name": "new"}, 201)["key"]
            server.begin(headers=bearer(made))
            assert not any(reply.done() for reply in wrong)
        finally:
            (tmp_path / "go").touch()
        assert {reply.result()["error"] for reply in wrong} == {"unauthorized"}
    counts = re.findall(r"A wrong key came from 127.0.0.1 \((\d+) ", server.log)
    assert {"1", "32"} <= set(counts) and len(counts) < 10 and "guess" not in server.log
    delays = sorted(map(float, re.findall(r"delay (\S+)", server.log)))
    assert delays == pytest.approx([0.025 * min(count, 10) for count in range(1, 33)])


def _hold_wrong_keys(go):
    """In the server: each delay is logged, and lasts until the test lets it go."""

    async def sleep(seconds):
        print("delay", seconds)
        while not go.exists():
            await asyncio.sleep(0.01)

    authentication.asyncio = SimpleNamespace(**vars(asyncio) | {"sleep": sleep})


@pytest.mark.parametrize("blank", [" ", "\u00a0 ", "\u200b"])
def test_a_blank_examinee_is_refused(server, blank):
    assert "not all blank" in server.begin(blank, status=422)["message"]


@pytest.mark.parametrize("command", ["export", "replay"])
def test_an_export_is_its_owners_alone(server, run, command):
    server.finish(server.begin())
    usual = os.umask(0o022)
    try:
        for _ in range(2):
            run(command, "small", "--database", server.database, "--out", "out")
            assert {path.stat().st_mode & 0o777 for path in Path("out").iterdir()} == {0o600}
    finally:
        os.umask(usual)
    assert Path("out").stat().st_mode & 0o777 == 0o700


def test_publish_and_serve_print_what_check_notes(serve, tmp_path, run):
    files = small_files([f"I{at}" for at in range(10)], "[stop]\nalpha = 0.1")
    folder = write_model(tmp_path / "small", files)
    notes, server = shadowcat.load(folder).check().notes, serve(tmp_path / "shadowcat.db", folder)
    assert len(notes) > 2 and publish(server, "small", files)["notes"] == notes
    for printed in (server.log, run("publish", folder)):
        assert all(note in printed for note in notes)
