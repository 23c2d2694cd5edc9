"""Finding an examinee, reading a session, and the pages that ask before it is changed."""

import json
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from shadowcat.errors import counted, listing
from shadowcat.irt.marks import spelt
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.console import lookups
from shadowcat.service.console.screen import Screen, linked, moment, times, url
from shadowcat.service.messages import Sitting, StoredAnswer, Transcript
from shadowcat.service.store import ledgers, session_rows, withdrawals
from shadowcat.service.store.database import Database
from shadowcat.service.store.session_rows import SessionRow
from shadowcat.service.versions import Version

_STAND_IN = "The likelihood of its answers has no finite maximum, so the score is a stand-in."
_SCORES = {
    "scale_score": "Scale score",
    "scale_se": "Its standard error",
    "level": "Level",
    "theta": "Ability",
    "se": "Standard error",
}
"""The fields of a state that have a value for each dimension."""
_SHOWN = {
    "Category": "category",
    "Why it ended": "reason",
    "Form": "form",
    "Part": "part",
    "Path": "path",
    "Accommodations": "accommodations",
    "Pending scores": "unrated",
    "Rules missed": "missed_rules",
    "Excluded, and given": "excluded_given",
}
"""The other fields that a session's page shows, where they have a value."""


class _Stored(NamedTuple):
    row: SessionRow
    session: Transcript
    version: Version

    @property
    def has_score(self) -> bool:
        return session_rows.has_score(json.loads(self.row.estimate))


def examinee_screen(database: Database, wanted: str | None) -> Screen:
    """`wanted` is an examinee's id or a session's, perhaps pasted with spaces around it."""
    if wanted is None:
        return Screen(Page("Find an examinee", {}), "find_examinee", {"examinee": ""})
    found = lookups.sittings(database, wanted) or lookups.sittings(database, wanted.strip(), True)
    if not found:
        verdict = Verdict(
            "doubtful", "No session has this id.", "Give the whole id. Capitals count."
        )
        page = Page("Find an examinee", {}, verdict=verdict)
        return Screen(page, "find_examinee", {"examinee": wanted})
    table = pd.DataFrame(
        {
            "started": times([each.started for each in found]),
            "action": "See answers",
            "test": [each.test for each in found],
            "result": [each.result for each in found],
            "reason": [each.reason for each in found],
            "answers": [each.position - (not each.done) for each in found],
        }
    )
    for name in ("scale_score", "level", "theta"):
        if any(values := [_final(each, name) for each in found]):
            table[name] = values
    links = {"action": [url("session", session=each.session) for each in found]}
    chapter = linked(Chapter("Sessions", table=table, whole=True, links=links))
    page = Page(f"Examinee {found[0].examinee}", {}, [chapter])
    return Screen(page, "find_examinee", {"examinee": wanted})


def _final(sitting: Sitting, name: str) -> str:
    value = getattr(sitting, name)
    return _written(value) if sitting.result == "final" and value is not None else ""


def _read(catalogue: Catalogue, session_id: str) -> _Stored:
    with catalogue.database.snapshot() as connection:
        row = session_rows.load(connection, session_id)
        session = lookups.transcript_of(connection, row)
    return _Stored(row, session, catalogue.version(row.version_id))


def session_screen(catalogue: Catalogue, session_id: str) -> Screen:
    stored = _read(catalogue, session_id)
    session = stored.session
    facts = _facts(stored) | {"Last change": moment(session.updated)}
    facts |= {"On screen": listing(session.items)} if session.items else {}
    facts |= {"Session": session.session}
    parts = [*_dimensions(stored), *_answers(stored), *_corrections(session), *_subscores(session)]
    if session.unreached:
        parts.append(Chapter("Not reached, and counted as wrong", listing(session.unreached, 500)))
    parts = [linked(part, session.test) for part in parts]
    notes = [_STAND_IN] * ("unbounded" in json.loads(stored.row.estimate) and stored.has_score)
    page = Page(f"Session of {session.examinee}", facts, parts, notes, verdict=_verdict(stored))
    return Screen(page, "session", {"session": session}, session.test)


def _verdict(stored: _Stored) -> Verdict:
    session = stored.session
    if session.result == "final":
        how = "It stopped early, and is scored on the answers that it has."
        if session.unreached:
            how = "It stopped early, and the rest of the test counts as wrong."
        return Verdict("good", "The result is final.", "" if session.complete else how)
    if session.result == "open":
        details = "Its score is from the answers so far."
        return Verdict(
            "good", "Under way.", details if stored.has_score else "It has no score yet."
        )
    text = "It is over, with no result."
    if session.result == "pending":
        text = "The result waits for a pending score."
    return Verdict("doubtful", text, "Do not report its score." * stored.has_score)


def _facts(stored: _Stored) -> dict[str, str]:
    session = stored.session
    values = {}
    if stored.has_score and not session.dimensions:
        values = {label: getattr(session, name) for name, label in _SCORES.items()}
    values |= {label: getattr(session, name) for label, name in _SHOWN.items()}
    values["Site"] = stored.row.site
    facts = {label: _written(value) for label, value in values.items() if value is not None}
    return facts | {"Given": str(stored.version), "Started": moment(session.started)}


def _written(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_written, value))
    if isinstance(value, float):
        return f"{value:z.3f}"
    return "none" if value is None else str(value)


def _dimensions(stored: _Stored) -> list[Chapter]:
    session = stored.session
    if not (session.dimensions and stored.has_score):
        return []
    lists = {name: values for name in _SCORES if (values := getattr(session, name))}
    rows = pd.DataFrame({"dimension": session.dimensions, **lists}).to_dict("records")
    rows += [{"dimension": "composite", **dict(session.composite)}] if session.composite else []
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    return [Chapter("Scores", table=table, whole=True)]


def _answers(stored: _Stored) -> list[Chapter]:
    session = stored.session
    if not (answers := session.answers):
        return []
    table = pd.DataFrame(
        {
            "position": [each.position for each in answers],
            "item": [each.item for each in answers],
            "score": [spelt(each.score) for each in answers],
            "action": ["Give score" if a.score == "pending" else "Change score" for a in answers],
            "counts": [_counts(each, stored.version) for each in answers],
            "seconds": [each.seconds for each in answers],
            "answered": times([each.answered for each in answers]),
        }
    ).dropna(axis="columns", how="all")
    links = {"action": [url("score", session=session.session, item=each.item) for each in answers]}
    return [Chapter("Answers", table=table, whole=True, links=links)]


def _counts(answer: StoredAnswer, version: Version) -> str:
    """Whether it counts in the score, or why not."""
    design = version.design
    if not design.columns.is_item(version.column_of[answer.item]):
        return "no: field test"
    if not answer.scored:
        return "no: too late"
    if answer.score is None:
        return "no: skip" if design.settings.scoring.skipped == "ignore" else "as wrong"
    return "once scored" if answer.score == "pending" else "yes"


def _corrections(session: Transcript) -> list[Chapter]:
    rows = [(c.item, spelt(c.old), spelt(c.new), c.key_name) for c in session.corrections]
    table = pd.DataFrame(rows, columns=["item", "old", "new", "by"])
    table["corrected"] = times([each.corrected for each in session.corrections])
    return [Chapter("Corrections", table=table, whole=True)] if rows else []


def _subscores(session: Transcript) -> list[Chapter]:
    rows = [{"subscore": name, **dict(each)} for name, each in (session.subscores or {}).items()]
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    return [Chapter("Subscores", table=table, whole=True)] if rows else []


def end_screen(catalogue: Catalogue, session_id: str) -> Screen:
    stored = _read(catalogue, session_id)
    session = stored.session
    if session.done:
        return session_screen(catalogue, session_id)
    details = f"It has {counted(len(session.answers), 'answer')}, and will take no more."
    verdict = Verdict(
        "doubtful", "This cannot be undone.", f"{details} {_if_ended(catalogue.database, stored)}"
    )
    page = Page(f"End the session of {session.examinee}?", _facts(stored), verdict=verdict)
    return Screen(page, "end_session", {"session": session}, session.test)


def _if_ended(database: Database, stored: _Stored) -> str:
    """Found by ending a copy, since many settings bear on it."""
    version = stored.version
    with database.snapshot() as connection:
        ledger = ledgers.read(connection, version).ledger
        withdrawn = version.withdrawn_columns(withdrawals.in_force(connection), stored.row.test)
    copy = version.resume(stored.row.state)
    copy.move_to(replace(ledger, withdrawn=withdrawn).copy())
    copy.end(session_rows.ENDED)
    if copy.result.status == "none":
        return "It will have no result."
    if copy.result.status == "pending":
        return "Whether it has a result will be known once no score is pending."
    if copy.unreached:
        return "It will have a final result, in which the rest of the test counts as wrong."
    return "It will have a final result, from the answers so far."


def score_screen(catalogue: Catalogue, session_id: str, item: str) -> Screen:
    _, session, version = stored = _read(catalogue, session_id)
    scores = {answer.item: answer.score for answer in session.answers}
    if item not in scores:
        raise session_rows.no_such_answer(item)
    lowest = version.design.settings.scoring.lowest_score
    top = lowest + version.design.top_scores[version.column_of[item]]
    choices = [spelt(score) for score in range(lowest, top + 1)] + [spelt(None), spelt("pending")]
    details = (
        "The session will be scored again, and the old score kept on record. A result that has"
        " been reported must then be reported anew."
    )
    verdict = Verdict("doubtful", f"Its score is now {spelt(scores[item])}.", details)
    title = f"Change the score of {item} for {session.examinee}?"
    values = {"session": session, "item": item, "choices": choices, "now": spelt(scores[item])}
    page = Page(title, _facts(stored), _dimensions(stored), verdict=verdict)
    return Screen(page, "score", values, session.test)
