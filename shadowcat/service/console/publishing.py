"""A test's versions, their checks, and the pages that lead to a new one."""

import base64
from collections.abc import Mapping

import pandas as pd
from sqlalchemy import Connection, select

from shadowcat.errors import counted, listing, nearest
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.service import calendar, uploads
from shadowcat.service.catalogue import Catalogue, find, history, require_test, served_names
from shadowcat.service.console.screen import Screen, times, url
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import sections, versions, windows
from shadowcat.service.versions import Version


def versions_screen(database: Database, test: str) -> Screen:
    with database.snapshot() as connection:
        require_test(connection, test)
        rows = history(connection, test)[::-1]
        text = _who_gets_the_latest(connection, test)
    table = pd.DataFrame(
        {
            "version": [row.number for row in rows],
            "action": "See its check",
            "published": times([row.published for row in rows]),
            "by_way_of": [row.origin for row in rows],
            "digest": [row.digest[:12] for row in rows],
        }
    )
    links = {"action": [url("version", test=test, version=row.number) for row in rows]}
    chapter = Chapter("Versions", text, table=table, whole=True, links=links)
    if not rows:
        chapter = Chapter("Versions", "It has none of its own. See the tests of its calendar.")
    return Screen(Page(f"Versions of {test}", {}, [chapter]), "versions", {"test": test}, test)


def _who_gets_the_latest(connection: Connection, test: str) -> str:
    sentences = ["New sessions get the latest version."]
    if own := calendar.of(connection, test):
        gets = "do not get its latest version"
        if any(window.test == test and not window.version for window in own):
            gets = "get its latest version only where a window says so"
        sentences = [f"Starts of {test} follow its calendar, and {gets}."]
    pinned = windows.c.target == test, windows.c.target_version.is_not(None)
    if names := sorted(set(connection.scalars(select(windows.c.test).where(*pinned)))):
        sentences.append(f"Windows of {listing(names)} that name a version keep it.")
    ours = versions.c.test == test, sections.c.deleted.is_(None)
    if connection.scalar(select(sections.c.id).join(versions).where(*ours).limit(1)):
        sentences.append("Platforms' sections keep the version that they were made with.")
    return " ".join([*sentences, "Sessions under way keep their own."])


def version_screen(catalogue: Catalogue, test: str, number: int) -> Screen:
    with catalogue.database.reading() as connection:
        version_id = find(connection, test, number)
        is_latest = version_id == find(connection, test)
    place = "It is the latest version." if is_latest else "A later version has replaced it."
    page = _check(catalogue, catalogue.version(version_id), f"Version {number} of {test}", place)
    return Screen(page, "version", {"test": test, "number": number, "is_latest": is_latest}, test)


def _check(catalogue: Catalogue, version: Version, title: str, *details: str) -> Page:
    """What `shadowcat check` says, with what the withdrawn items do."""
    check = version.model.check()
    notes = [*filter(None, [catalogue.warning_for([version])]), *check.notes]
    verdict = Verdict.of(["The blueprint can be met.", *details], notes)
    text = "What each rule with a minimum needs, and what the pool has. The scarcest come first."
    parts = [Chapter("Supply", text, table=check.supply)] if len(check.supply) else []
    return Page(title, check.facts, parts, notes, verdict=verdict)


def upload_screen(database: Database, test: str | None) -> Screen:
    with database.reading() as connection:
        names = sorted(connection.scalars(select(versions.c.test).distinct()))
    values = {"test": test or "", "names": names, "megabytes": uploads.LARGEST_UPLOAD // 10**6}
    return Screen(Page("Publish a version", {}), "upload", values)


def review_screen(catalogue: Catalogue, test: str, files: Mapping[str, str]) -> Screen:
    """The check of files that are not published yet. Its form carries them, so none is stored."""
    archive = uploads.zip_of(files)
    files = uploads.files_of_zip(archive)  # as they will come back
    draft = catalogue.draft(test, files)
    with catalogue.database.reading() as connection:
        reach = _who_gets_the_latest(connection, test)
        last_id = find(connection, test) if draft.number > 1 else None
        near = nearest(test, served_names(connection))
    last = catalogue.version(last_id) if last_id else None
    sentences = ["Nothing has been published yet.", f"This makes a new test, called {test!r}."]
    if last:
        held = catalogue.files(test, last.number)
        if not (changed := [name for name in held | files if held.get(name) != files.get(name)]):
            same = f"These are the files of version {last.number}, the latest."
            return Screen(_check(catalogue, last, "Nothing to publish", same), test=test)
        sentences[1] = f"It differs from version {last.number} in {listing(changed)}."
        sentences += _item_changes(last, draft)
    elif near not in (None, test):
        sentences.append(f"For a new version of {near!r}, cancel and give that name.")
    page = _check(catalogue, draft, f"Publish version {draft.number} of {test}?", *sentences)
    encoded = base64.b64encode(archive).decode()
    values = {"test": test, "archive": encoded, "reach": reach, "is_new": not last}
    return Screen(page, "publish", values, test if last else None)


def _item_changes(last: Version, draft: Version) -> list[str]:
    return [
        f"It {verb} {counted(len(items), 'item')}: {listing(items)}."
        for verb, one, other in [("adds", draft, last), ("drops", last, draft)]
        if (items := [item for item in one.column_of if item not in other.column_of])
    ]
