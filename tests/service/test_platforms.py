"""The 1EdTech CAT interface."""

import base64
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from tests.support.fixed import PANELS, ids, of_panels
from tests.support.platform import (
    BASE,
    Candidate,
    create_section,
    encoded,
    expected_theta,
    item_result,
    minor_code,
    results_body,
    scores_of,
    variable,
)
from tests.support.served import (
    bearer,
    check_replay,
    named,
    publish,
    put_calendar,
    small_files,
    table,
    withdraw,
    zipped,
)

SCOPE = "https://purl.imsglobal.org/cat/v1p0/scope/"
SCALED = """[ability]
prior_mean = 1.5
[scale]
slope = 10
intercept = 50
cuts = [50]
levels = ["fail", "pass"]
"""


def test_a_test_is_scored_as_any_other_from_the_models_own_prior(server, delivery):
    files = small_files(settings=SCALED)
    publish(server, "scaled", files)
    section = create_section(server, {"test": "scaled"}, headers=delivery)
    candidate, scores = Candidate(server, section, delivery), {}
    assert candidate.reply.keys() == {"sessionIdentifier", "nextItems", "sessionState"}
    candidate.send()
    assert candidate.outcomes == {"RESULT": "open", "THETA": 1.5, "SE": 1}
    while candidate.items:
        [item] = candidate.items
        scores[item] = int(len(scores) != 2)
        candidate.send(item_result(item, [scores[item], f"{scores[item]}.0"][len(scores) % 2]))
    outcomes = candidate.outcomes
    assert len(scores) == 6 and outcomes["THETA"] == pytest.approx(expected_theta(scores, files))
    assert outcomes["SCALE_SCORE"] == pytest.approx(50 + 10 * outcomes["THETA"])
    assert [outcomes[name] for name in ("RESULT", "LEVEL", "CATEGORY")] == ["final", "pass", 1]
    assert candidate.send() == candidate.reply
    assert table(server, "examinees", "scaled")["session"].tolist() == [candidate.id]
    check_replay(server.database, "scaled")


def test_the_captured_requests_of_a_real_client_are_understood(server, peer):
    exchanges = json.loads((peer / "operations/tao_exchanges.json").read_text())["exchanges"]
    *_, start, first, second, fractional = (each["request"]["body"] for each in exchanges)
    names = ["item-A", "item-B", "item-C"]
    fixed = f"[selection]\nfirst_items = {json.dumps(names)}\n"
    publish(server, "captured", ids=names + named("I")[3:], settings=fixed)
    path = f"{BASE}/sections/{create_section(server, {'test': 'captured'})}/sessions"
    reply = server.call("POST", path, status=201, content=start)
    path += f"/{reply['sessionIdentifier']}/results"
    for body, following in [(first, "item-B"), (second, "item-C")]:
        reply = server.call("POST", path, status=201, content=b"\xef\xbb\xbf" + body.encode())
        assert reply["nextItems"] == {"itemIdentifiers": [following], "stageLength": 1}
    error = server.call("POST", path, status=400, content=fractional)
    assert minor_code(error) == "invaliddata"
    assert "the SCORE of item-C is 1.5" in error["imsx_description"]


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ({"score": 0.5}, "is 0.5"),
        ({"score": "0,5"}, "is 0,5"),
        ({"score": -1}, "is -1"),
        ({"score": 2}, "is not one of 0 to 1"),
        ({"score": 1, "status": "over"}, "sessionStatus"),
        ({"score": None, "outcomeVariables": [variable("POINTS", 1)]}, "no outcome SCORE"),
        ({"score": 1, "responseVariables": [variable("duration", "soon")]}, "duration"),
        ({"score": 1, "identifier": "other"}, "has not given other"),
        ({"score": 1, "outcomeVariables": 3}, "outcomeVariables is wrong"),
        ({"score": None, "OutcomeVariables": [variable("SCORE", 1)]}, "no field OutcomeVariables"),
        ({"score": 1, "outcomeVariables": [{"identifier": "SCORE", "values": [1]}]}, "values"),
        ({"score": 1, "outcomeVariables": [variable("SCORE", 1), variable("score", 0)]}, "one"),
        ({"score": 1, "outcomeVariables": [variable("SCORE", 1), variable("MAXSCORE", 2)]}, "of 2"),
        ({"score": 1, "outcomeVariables": [variable("SCORE", 1) | {"normalMaximum": 3}]}, "of 3"),
    ],
)
def test_a_result_that_cannot_be_right_changes_nothing(server, section, result, cause):
    candidate = Candidate(server, section)
    error = candidate.send(item_result(candidate.items[0], **result), status=400)
    assert cause in error["imsx_description"] and not scores_of(candidate)


def test_skips_ratings_to_come_and_durations(server, section, delivery):
    candidate = Candidate(server, section, delivery)
    spent = {"identifier": "duration", "candidateResponse": {"value": [{"value": "PT1M2.5S"}]}}
    [unsent] = candidate.items
    candidate.send(item_result(unsent, 0, "pendingSubmission"), item_result("I", None, "initial"))
    assert candidate.items == [unsent]
    candidate.send(item_result(unsent, 1, responseVariables=[spent]))
    for score, status in [(None, "initial"), (0, "INITIAL"), (0, "pendingResponseProcessing")]:
        candidate.send(item_result(essay := candidate.items[0], score, status))
    assert candidate.finish().outcomes["RESULT"] == "pending"
    assert list(scores_of(candidate).values()) == [1, None, None, "pending", 1, 1]
    assert candidate.stored["answers"][0]["seconds"] == 62.5
    candidate.send(item_result(essay, 1))
    scores = {item: score or 0 for item, score in scores_of(candidate).items()}
    assert scores[essay] == 1 and candidate.outcomes["RESULT"] == "final"
    assert candidate.outcomes["THETA"] == pytest.approx(expected_theta(scores))


def test_a_changed_score_is_a_correction_until_the_test_is_over(server, section, delivery):
    candidate = Candidate(server, section, delivery)
    candidate.send(item_result(first := candidate.items[0], 1))
    earlier = results_body(list(candidate.results.values()), "0")
    candidate.send(item_result(first, 0), item_result(second := candidate.items[0], 1))
    server.call("POST", f"{candidate.path}/results", earlier, 201, headers=delivery)
    assert scores_of(candidate) == {first: 0, second: 1}
    candidate.send(item_result(first, 1), item_result(second, 0))
    assert scores_of(candidate) == {first: 1, second: 0}
    server.put_score({"session": candidate.id}, second, 1)
    assert candidate.finish().outcomes["THETA"] == pytest.approx(
        expected_theta(dict.fromkeys(candidate.results, 1))
    )
    assert len(candidate.stored["corrections"]) == 4
    assert minor_code(candidate.send(item_result(first, 0), status=403)) == "forbidden"
    assert scores_of(candidate)[first] == 1


def test_a_panel_comes_in_stages_and_no_kill_loses_anything(serve, database, small):
    server = serve(database, small)
    upload = zipped(of_panels(name="panels").sources.files())
    key = server.call("POST", "/v1/admin/keys", {"name": "platform"}, 201)
    headers = bearer(token(server, key)["access_token"])

    def restart():
        server.kill()
        server.start()

    section = create_section(server, upload)
    restart()
    candidate = Candidate(server, section, headers, priorData=[{"key": "form", "value": "B"}])
    for module in ("start", "hard"):
        restart()
        assert candidate.items == ids(PANELS["B"][module])
        before = candidate.reply
        reply = candidate.send(*(item_result(item, 1) for item in candidate.items))
    restart()
    candidate.reply = before  # as if the last reply was lost
    assert candidate.send() == reply and candidate.outcomes["RESULT"] == "final"
    check_replay(server.database, "panels")


def test_servers_that_share_a_database_miss_no_change(serve, database, small):
    one, other = serve(database, small), serve(database)
    candidate = Candidate(one, create_section(one, {"test": "small"}))
    candidate.send(item_result(first := candidate.items[0], 1))
    candidate.server = other
    candidate.send(item_result(first, 0))
    candidate.server = one
    candidate.send(item_result(first, 1), item_result(candidate.items[0], 1))
    assert list(scores_of(candidate).values()) == [1, 1]


def test_a_model_in_a_section_is_published_once_and_keeps_its_cap(server, delivery):
    files = small_files(named("Z"), settings="")
    files["model.toml"] = f'name = "carried"\n{files["model.toml"]}'
    error = create_section(server, zipped(files), 403, headers=delivery)
    assert minor_code(error) == "forbidden"
    again = zipped({f"folder/{name}": text for name, text in files.items()})
    sections = [create_section(server, upload) for upload in (zipped(files), again, again)]
    assert len(set(sections)) == 1
    publish(server, "carried", ids=named("Y"))
    withdraw(server, "carried", "Z0")
    assert create_section(server, zipped(files)) == sections[0]
    tests = [Candidate(server, sections[0], delivery).finish().results for _ in range(12)]
    counts = Counter(item for test in tests for item in test)
    assert counts.keys() <= set(named("Z")[1:]) and max(counts.values()) <= 0.25 * 12 + 2
    shown = server.call("GET", f"{BASE}/sections/{sections[0]}", headers=delivery)
    assert shown["items"]["itemIdentifiers"] == named("Z")
    assert json.loads(base64.b64decode(shown["section"]["sectionConfiguration"])) == {
        "test": "carried"
    }
    server.call("DELETE", f"{BASE}/sections/{sections[0]}", status=403, headers=delivery)


def test_a_section_of_a_calendar_gives_its_pools_and_hides_their_names(server, delivery):
    for name in "PQ":
        publish(server, f"pool {name}", ids=named(name))
    put_calendar(server, "year", {"test": "pool P"}, {"test": "pool Q", "site": "north"})
    section = create_section(server, {"test": "year", "site": "north"}, headers=delivery)
    items = server.call("GET", f"{BASE}/sections/{section}")["items"]["itemIdentifiers"]
    assert items == named("P") + named("Q")
    assert Candidate(server, section, delivery).items[0] in named("Q")
    for name in ("pool P", "none"):
        error = create_section(server, {"test": name}, 404, headers=delivery)
        assert minor_code(error) == "unknownobject"


def test_deleting_a_section_or_a_session(server):
    publish(server, "brief")
    section = create_section(server, {"test": "brief"})
    quitter, stayer = Candidate(server, section), Candidate(server, section)
    elsewhere = quitter.path.replace(section, create_section(server, {"test": "small"}))
    server.call("DELETE", elsewhere, status=404)
    server.call("POST", f"{elsewhere}/results", results_body([], None), 404)
    server.call("DELETE", quitter.path, status=204)
    quitter.send(item_result(quitter.items[0], 1))
    assert (quitter.items, quitter.outcomes) == ([], {"RESULT": "none", "REASON": "platform"})
    server.call("DELETE", f"{BASE}/sections/{section}", status=204)
    for method, path in [("GET", ""), ("DELETE", ""), ("POST", "/sessions")]:
        server.call(method, f"{BASE}/sections/{section}{path}", status=404)
    assert stayer.finish().outcomes["RESULT"] == "final"
    assert create_section(server, {"test": "brief"}) == section and Candidate(server, section).items


def test_a_section_in_which_nobody_could_start_is_refused(server):
    model = of_panels(accommodations={"extra_time": {"time": 1.5}})
    publish(server, "offers", model.sources.files())
    for wrong, cause in [
        ({"test": "offers", "form": "Z"}, "no panel 'Z'"),
        ({"test": "offers", "accommodations": ["extra-tme"]}, "extra_time"),
        ({"test": "small", "form": "A"}, "no forms"),
    ]:
        assert cause in create_section(server, wrong, 400)["imsx_description"]
    asked = {"test": "offers", "form": "b", "accommodations": ["Extra-Time"]}
    stored = Candidate(server, create_section(server, asked)).stored
    assert (stored["form"], stored["accommodations"]) == ("B", ["extra_time"])


def test_a_section_may_ask_for_what_only_some_windows_offer(server):
    publish(server, "paper", of_panels().sources.files())
    put_calendar(server, "by-site", {"test": "small"}, {"test": "paper", "site": "north"})
    section = create_section(server, {"test": "by-site", "form": "B", "site": "north"})
    assert Candidate(server, section).stored["form"] == "B"


def test_a_start_can_name_its_examinee_and_their_needs(server):
    settings = '[accommodations.braille]\nwhere = "a > 1"\n[accommodations.spoken]\ntime = 1\n'
    publish(server, "needs", settings=settings)
    section = create_section(server, {"test": "needs"})
    needs = '<p xmlns="urn:x"><braille/><magnification/><prohibit-set><spoken/></prohibit-set></p>'
    person = {"demographics": encoded({"demographics": {"sourcedId": 7}}), "priorData": None}
    first = Candidate(server, section, personalNeedsAndPreferences=encoded(needs), **person)
    assert (first.stored["examinee"], first.stored["accommodations"]) == ("7", ["braille"])
    seen = first.finish().results.keys()
    retake = Candidate(server, section, priorData=[{"key": "Examinee", "value": "7"}])
    assert seen.isdisjoint(retake.finish().results)
    entities = encoded('<!DOCTYPE p [<!ENTITY e "x">]><p>&e;</p>')
    path = f"{BASE}/sections/{section}/sessions"
    error = server.call("POST", path, {"personalNeedsAndPreferences": entities}, 400)
    assert "DOCTYPE" in error["imsx_description"]


def test_no_prior_datum_hides_another(server):
    settings = "".join(f"[accommodations.{n}]\ntime = 1\n" for n in ("braille", "spoken", "large"))
    files = small_files(settings=f'{settings}[ability]\nregression = "prior.csv"\n')
    files["model.toml"] += 'final_prior = "examinee"\n'
    files["prior.csv"] = "term,covariate,estimate\nintercept,,0\nslope,site,0.25\nvariance,,1\n"
    publish(server, "data", files)
    section = create_section(server, {"test": "data"})

    def data(*pairs):
        return {"priorData": [{"key": key, "value": value} for key, value in pairs]}

    asked = data(("accommodations", "braille; large"), ("ACCOMMODATIONS", "spoken"), ("Site", 3))
    candidate = Candidate(server, section, **asked)
    candidate.send()
    assert sorted(candidate.stored["accommodations"]) == ["braille", "large", "spoken"]
    assert candidate.outcomes["THETA"] == pytest.approx(0.75)
    for wrong, cause in [
        (data(("examinee", "a"), ("Examinee", "b")), "two values"),
        (data(("note", "x" * 300_000)), "256,000 bytes"),
    ]:
        error = server.call("POST", f"{BASE}/sections/{section}/sessions", wrong, 400)
        assert cause in error["imsx_description"]


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"{", b"\xff", b"[" * 5000, b'{"sectionConfiguration": "?"}']
    + [json.dumps({"sectionConfiguration": encoded(c)}) for c in ("41", {"model": 1}, "PK", "")],
)
def test_a_body_that_is_wrong_gets_the_standards_error(server, content):
    error = server.call("POST", f"{BASE}/sections", status=400, content=content)
    assert minor_code(error) == "invaliddata"


def test_other_errors_take_the_standards_form_too(server, delivery):
    assert minor_code(server.call("GET", f"{BASE}/sections/%00", status=404)) == "unknownobject"
    assert minor_code(server.call("GET", f"{BASE}/nothing", status=404)) == "unknownobject"
    assert server.call("PUT", f"{BASE}/sections", status=405)["imsx_codeMajor"] == "unsupported"
    error = server.call("POST", f"{BASE}/sections", status=401, headers=bearer("sct_x"))
    assert minor_code(error) == "unauthorisedrequest"


def token(server, key, status=200, **form):
    credentials = encoded(f"{key['name']}:{key['key']}")
    data = {"grant_type": "client_credentials"} | form
    headers = {"Authorization": f"Basic {credentials}"}
    return server.call("POST", f"{BASE}/token", status=status, headers=headers, data=data)


def test_a_token_has_its_scopes_and_ends_with_its_key(server, section):
    key = server.call("POST", "/v1/admin/keys", {"name": "vendor", "role": "operator"}, 201)
    granted = token(server, key, scope=f"{SCOPE}deliver")
    assert (granted["token_type"], granted["scope"]) == ("Bearer", f"{SCOPE}deliver")
    deliver = bearer(granted["access_token"])
    configure = bearer(token(server, key, scope=f"{SCOPE}configure")["access_token"])
    candidate = Candidate(server, section, deliver)
    create_section(server, {"test": "small"}, 403, headers=deliver)
    create_section(server, {"test": "small"}, headers=configure)
    server.call("DELETE", candidate.path, status=403, headers=configure)
    server.call("GET", "/v1/admin/tests", status=401, headers=deliver)
    assert token(server, key, scope="")["scope"] == f"{SCOPE}api"
    assert token(server, key, 400, scope="all")["error"] == "invalid_scope"
    assert token(server, key, 400, grant_type="password")["error"] == "unsupported_grant_type"
    assert token(server, key | {"key": "wrong"}, 401)["error"] == "invalid_client"
    assert token(server, key | {"name": "other"}, 401)["error"] == "invalid_client"
    form = {"grant_type": "client_credentials", "client_id": key["id"], "client_secret": key["key"]}
    assert server.call("POST", f"{BASE}/token", data=form)["scope"] == f"{SCOPE}api"
    server.call("POST", f"{BASE}/token", status=400, content=b"\xff%zz=\0")
    server.call("DELETE", f"/v1/admin/keys/{key['id']}")
    candidate.send(status=401)
    token(server, key, 401)


def test_a_token_expires_and_is_not_stored(serve, small, tmp_path):
    server = serve(tmp_path / "a.db", small)
    secret = token(server, server.call("POST", "/v1/admin/keys", {"name": "x"}, 201))[
        "access_token"
    ]
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection, connection:
        assert secret not in "".join(connection.iterdump())
        connection.execute("UPDATE tokens SET expires = expires - 3601")
    create_section(server, {"test": "small"}, 401, headers=bearer(secret))
