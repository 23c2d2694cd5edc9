"""The pages of a test's calendar and results, of the keys, and of the log."""

from datetime import UTC, datetime

import pandas as pd
from sqlalchemy import Connection, select

from shadowcat.errors import listing
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.service import calendar
from shadowcat.service.catalogue import require_test
from shadowcat.service.console.screen import Screen, linked, moment, times, url
from shadowcat.service.messages import Key, MadeKey, Window
from shadowcat.service.store import changes, keys
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import pools

TABLES = {
    "examinees": "a row for each session, with its score",
    "steps": "a row for each answer",
    "items": "each item's exposure",
    "field_items": "each field-test item's count",
    "rules": "the audit of each rule",
    "corrections": "scores given late or changed",
}
"""The results that can be downloaded."""


def calendars_of(connection: Connection, test: str) -> list[Chapter]:
    """A chapter that leads from a pool to where its sessions are, if the test is one."""
    query = select(pools.c.test).where(pools.c.pool == test, pools.c.test != test)
    table = pd.DataFrame({"test": sorted(connection.scalars(query))})
    text = "Sessions that begin under these names have their results and their alarms there."
    return [linked(Chapter("Calendars that give it", text, table=table))] if len(table) else []


def calendar_screen(database: Database, test: str) -> Screen:
    with database.snapshot() as connection:
        require_test(connection, test)
        windows = calendar.of(connection, test)
        members = set(connection.scalars(select(pools.c.pool).filter_by(test=test)))
        calendars = calendars_of(connection, test)
    title = f"Calendar of {test}"
    if not windows:
        verdict = Verdict("good", "It has no calendar.", "The command shadowcat calendar sets one.")
        return Screen(Page(title, {}, calendars, verdict=verdict), test=test)
    states = [_state(window, datetime.now(UTC)) for window in windows]
    table = pd.DataFrame(
        {
            "test": [window.test for window in windows],
            "state": states,
            "site": [window.site or "any" for window in windows],
            "start": times([window.start for window in windows]),
            "end": times([window.end for window in windows]),
            "version": [str(window.version or "latest") for window in windows],
        }
    )
    text = "A site's own window comes before one for any site. A blank time is no bound."
    parts = [Chapter("Windows", text, table=table, whole=True)]
    if resting := sorted(members - set(table["test"])):
        parts.append(Chapter("Pools with no window", table=pd.DataFrame({"test": resting})))
    verdict = Verdict("doubtful", "No window is open, so nobody can start.")
    if now := [window for window, state in zip(windows, states, strict=True) if state == "open"]:
        given = [f"{each.test} at {each.site}" if each.site else each.test for each in now]
        elsewhere = "A start for another site, or for none, is refused." * all(w.site for w in now)
        verdict = Verdict("good", f"Open now: {listing(given)}.", elsewhere)
    return Screen(Page(title, {}, list(map(linked, parts)), verdict=verdict), test=test)


def _state(window: Window, now: datetime) -> str:
    if window.end and window.end <= now:
        return "over"
    return "to come" if window.start and now < window.start else "open"


def results_screen(database: Database, test: str) -> Screen:
    with database.reading() as connection:
        require_test(connection, test)
        page = Page(f"Results of {test}", {}, calendars_of(connection, test))
    return Screen(page, "results", {"test": test, "tables": TABLES}, test)


def keys_screen(database: Database, own: Key) -> Screen:
    listed = sorted(keys.list_all(database), key=lambda key: key.revoked is not None)
    revocable = [not key.revoked and key.id != own.id for key in listed]
    pairs = list(zip(listed, revocable, strict=True))
    table = pd.DataFrame(
        {
            "id": [key.id for key in listed],
            "name": [key.name for key in listed],
            "role": [key.role for key in listed],
            "action": [
                "Revoke" if can else "revoked" if key.revoked else "yours" for key, can in pairs
            ],
            "created": times([key.created for key in listed]),
            "revoked": times([key.revoked for key in listed]),
        }
    )
    links = {"action": [url("revoke", key=key.id) if can else "" for key, can in pairs]}
    text = "To revoke the key that you are signed in with, sign in with another."
    chapter = Chapter("All keys", text, table=table, whole=True, links=links)
    return Screen(Page("Keys", {}, [chapter]), "add_key")


def _key_facts(key: Key) -> dict[str, str]:
    return {"Id": str(key.id), "Name": key.name, "Role": key.role, "Made": moment(key.created)}


def new_key_screen(made: MadeKey) -> Screen:
    details = "It is shown only this once. If it is lost, revoke it and make another."
    page = Page("New key", _key_facts(made), verdict=Verdict("good", "Copy the key now.", details))
    return Screen(page, "new_key", {"secret": made.key})


def revoke_screen(database: Database, number: int) -> Screen:
    with database.reading() as connection:
        key = keys.find(connection, number)
    if key.revoked:
        verdict = Verdict("good", f"It was revoked at {moment(key.revoked)}.")
        return Screen(Page(f"Key {key.id}", _key_facts(key), verdict=verdict))
    loss = {
        "delivery": "A platform that uses it can no longer start tests or send answers.",
        "operator": "Whoever has signed in with it is signed out, and scripts that use it fail.",
    }
    verdict = Verdict("doubtful", "This cannot be undone.", loss[key.role])
    page = Page(f"Revoke the key {key.name}?", _key_facts(key), verdict=verdict)
    return Screen(page, "revoke_key", {"number": key.id})


def log_screen(database: Database, test: str | None, before: int | None) -> Screen:
    with database.reading() as connection:
        if test is not None:
            require_test(connection, test)
        entries = changes.newest(connection, test, before)
    table = pd.DataFrame(
        {
            "when": times([entry.made for entry in entries]),
            "what": [entry.what for entry in entries],
            "test": [entry.test or "" for entry in entries],
            "who": [entry.key_name or "the command line" for entry in entries],
            "key": pd.Series([entry.key_id for entry in entries], dtype=float),
            "by": [entry.via for entry in entries],
        }
    )
    table = table.drop(columns=["test"] if set(table["test"]) <= {test or ""} else [])
    chapter = Chapter("Changes", "The newest come first.", table=table, whole=True)
    is_full = len(entries) == changes.CHANGES_AT_ONCE
    older = url("log", test=test, before=entries[-1].id) if is_full else None
    parts = [chapter if entries else Chapter("Changes", "There are none.")]
    page = Page(f"Log of {test}" if test else "Log", {}, parts)
    return Screen(page, "log", {"older": older}, test)
