"""An operator's tasks, done in a browser. The admin requests say what really happened."""

import io
import shutil

import pandas as pd
import pytest

from shadowcat.service.console.screen import url
from tests.support.browser import AWKWARD
from tests.support.console import Operator, logged, raise_alarm
from tests.support.processes import eventually
from tests.support.served import (
    BLUEPRINT,
    bearer,
    publish,
    put_calendar,
    small_files,
    table,
    write_model,
)

TEST = '<img src=x onerror=document.title=1> "a" & é?#%41'
LEAKED = '../</script><b>"it\'s"  題&item=I1#%2F+'
EXAMINEE = "</td><script>document.title='ran'</script>/ \"Zoë\"&amp;"
KEY_NAME = AWKWARD[0]


@pytest.fixture
def operator(server, browser):
    operator = Operator(browser, server)
    operator.sign_in()
    return operator


def files(**options):
    """Every test needs the item that leaks. All other ids would act as markup or script too."""
    others = [f"{AWKWARD[at % len(AWKWARD)]} {at}" for at in range(59)]
    blueprint = f"{BLUEPRINT}<i>must</i>,Number,Item,rare == 1,1,1\n"
    made = small_files([LEAKED, *others], blueprint=blueprint, **options)
    items = pd.read_csv(io.StringIO(made["items.csv"]))
    return made | {"items.csv": items.assign(rare=[1] + [0] * 59).to_csv(index=False)}


def quoted(test):
    return url(test=test).partition("=")[2].replace("+", "%20")


def stays_text(operator):
    assert not operator.browser.texts("main img, main i:not(.legend i), td b, h1 *, td script")
    assert operator.driver.title == " ".join(operator.browser.texts("h1")[0].split())


def withdrawn(server, name):
    return next(t["withdrawn"] for t in server.call("GET", "/v1/admin/tests") if t["name"] == name)


def test_a_leak_is_handled_from_its_alarm(server, operator):
    publish(server, quoted(TEST), files())
    state = server.begin(test=quoted(TEST))
    raise_alarm(server, TEST, LEAKED)
    requests = operator.open()
    assert all(address.startswith(f"{server.url}/console/") for address in requests)
    assert f"{TEST}: 1 item with an alarm can still be given" in operator.reads(".verdict")
    operator.press("Preview withdrawal", beside=LEAKED)
    stays_text(operator)
    assert operator.browser.texts("h1") == [f"Item {LEAKED}"]
    assert "can no longer meet <i>must</i>." in operator.reads(".verdict")
    rules = operator.browser.table("Rules that need such items").set_index("rule")
    assert rules["left without it"].to_dict() == {
        "length": "59", "algebra": "29", "<i>must</i>": "0"
    }  # fmt: skip
    assert withdrawn(server, TEST) == []
    operator.press("Withdraw this item")
    stays_text(operator)
    assert withdrawn(server, TEST) == [LEAKED]
    assert LEAKED not in server.finish(server.state(state))[0]
    operator.press("Activity")
    stays_text(operator)
    assert "alarm" not in operator.reads(".verdict")
    operator.press(LEAKED)
    assert operator.reads(".verdict strong") == "If you restore it, new tests can meet every rule."
    operator.press("Restore this item")
    assert withdrawn(server, TEST) == []
    operator.press("Changes")
    stays_text(operator)
    assert operator.browser.table("Changes")[["what", "by"]].to_numpy().tolist() == [
        [f"Restored {LEAKED} to {TEST}.", "console"],
        [f"Withdrew {LEAKED} from {TEST}.", "console"],
        [f"Published version 1 of {TEST}.", "request"],
    ]


def test_an_examinee_is_found_corrected_and_ended(server, operator):
    publish(server, "sat", files(settings=f"[selection]\nfirst_items = ['''{LEAKED}''']"))
    state = server.answer(server.answer(server.begin(EXAMINEE, "sat"), 0), None)
    operator.open()
    assert EXAMINEE in operator.browser.table("Under way")["examinee"].tolist()
    operator.fill("Examinee or session id", EXAMINEE)
    operator.press("Find")
    stays_text(operator)
    assert operator.field("Examinee or session id").get_property("value") == EXAMINEE
    operator.press("See answers")
    assert operator.browser.table("Answers")["score"].tolist() == ["0", "skipped"]
    operator.press("Change score", beside=LEAKED)
    stays_text(operator)
    assert operator.browser.texts("option") == ["0", "1", "skipped", "pending"]
    operator.fill("New score", "1")
    operator.press("Change the score")
    stays_text(operator)
    corrected = server.state(state)
    assert corrected["theta"] > state["theta"]
    assert operator.browser.facts()["Ability"] == f"{corrected['theta']:.3f}"
    changed = operator.browser.table("Corrections").iloc[0].tolist()
    assert changed[:4] == [LEAKED, "0", "1", "SHADOWCAT_API_KEY"]
    operator.press("End this session…")
    assert not server.state(state)["done"]
    operator.press("End this session")
    assert server.state(state)["reason"] == "operator"
    assert operator.reads(".verdict strong") == "It is over, with no result."
    assert [each["action"] for each in logged(server, test="sat")][1:] == [
        "correct_score",
        "end_session",
    ]


def test_a_model_is_checked_published_and_taken_back(server, operator, tmp_path):
    made = small_files()
    folder = write_model(tmp_path / "model", made)
    operator.press("Publish")
    operator.fill("Test, existing or new", "sent")
    operator.fill("Files", str(folder / "model.toml"))
    operator.press("Check", status=422)
    assert "items.csv: the model names this file" in operator.reads("[role=alert]")
    operator.fill("Files", shutil.make_archive(tmp_path / "model", "zip", tmp_path, "model"))
    operator.press("Check")
    assert operator.browser.facts()["Pool"] == "60 items"
    server.begin(test="sent", status=404)
    operator.press("Publish this version")
    assert operator.reads("h1, .notice") == "Version 1 of sent sent is at version 1."

    pd.read_csv(folder / "items.csv")[:40].to_excel(folder / "bank.xlsx", index=False)
    (folder / "model.toml").write_text(made["model.toml"].replace("items.csv", "bank.xlsx"))
    operator.open("publish", test="sent")
    operator.fill("Files", "\n".join(map(str, folder.iterdir())))
    operator.press("Check")
    assert "It drops 20 items: I40," in operator.reads(".verdict")
    operator.press("Publish this version")
    assert operator.browser.facts()["Pool"] == "40 items"
    operator.press("Versions")
    operator.press("See its check", beside="1")
    operator.press("Go back to this version…")
    operator.press("Publish this version")
    first, second, third = (
        server.call("GET", f"/v1/admin/tests/sent/versions/{number}") for number in (1, 2, 3)
    )
    assert first == third != second


def test_the_calendar_is_seen_and_results_are_downloaded(server, operator, tmp_path):
    publish(server, "spring")
    past = {"test": "spring", "site": AWKWARD[1], "end": "2001-01-01T00:00Z"}
    put_calendar(server, "yearly", {"test": "spring", "start": "2001-01-01T00:00Z"}, past)
    server.finish(server.begin(EXAMINEE, "yearly"))
    operator.open("calendar", width=390, dark=True, test="yearly")
    stays_text(operator)
    assert operator.browser.overflow() == 0
    assert operator.browser.table("Windows")[["state", "site", "end"]].to_numpy().tolist() == [
        ["open", "any", ""],
        ["over", AWKWARD[1], "2001-01-01 00:00:00"],
    ]
    operator.press("Results")
    allowed = {"behavior": "allow", "downloadPath": str(tmp_path)}
    operator.driver.execute_cdp_cmd("Browser.setDownloadBehavior", allowed)
    operator.fill("Table", "steps")
    operator.click("Download")
    eventually((tmp_path / "yearly-steps.csv").exists)
    steps = pd.read_csv(tmp_path / "yearly-steps.csv")
    assert steps["examinee"].tolist() == [EXAMINEE] * 6
    assert steps["item"].equals(table(server, "steps", "yearly")["item"])


def test_keys_are_made_and_revoked_and_there_is_a_way_out(server, operator):
    operator.press("Keys")
    operator.fill("Whose it is", KEY_NAME)
    operator.fill("Role", "operator")
    operator.press("Make a key")
    (secret,) = operator.browser.texts(".secret")
    assert server.call("GET", "/v1/admin/keys", headers=bearer(secret))[-1]["name"] == KEY_NAME
    operator.press("Back to the keys")
    assert secret not in operator.driver.page_source
    operator.press("Revoke", beside=KEY_NAME)
    stays_text(operator)
    operator.press("Revoke this key")
    server.call("GET", "/v1/admin/keys", status=401, headers=bearer(secret))
    assert operator.driver.execute_script("return document.cookie") == ""
    operator.press("Sign out")
    operator.open("log")
    operator.fill("Operator key", secret)
    operator.press("Sign in", status=403)
    assert "That key is unknown, or has been revoked." in operator.reads("[role=alert]")
    operator.fill("Operator key", server.key)
    operator.press("Sign in")
    assert operator.driver.title == "Log"
    assert secret not in operator.driver.page_source
