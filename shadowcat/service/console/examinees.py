"""Finding an examinee, reading a session, and the pages that ask before it is changed."""

import pandas as pd

from shadowcat.errors import counted, listing
from shadowcat.irt.marks import spelt
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.console import lookups
from shadowcat.service.console.screen import Screen, linked, moment, times, url
from shadowcat.service.messages import Transcript
from shadowcat.service.store import session_rows
from shadowcat.service.store.database import Database
from shadowcat.service.versions import Version

_RESULTS = {
    "open": Verdict("good", "Under way.", "Any score is from the answers so far."),
    "final": Verdict("good", "The result is final."),
    "pending": Verdict("doubtful", "The result waits for a pending score."),
    "none": Verdict("doubtful", "It is over, with no result.", "Do not report its score."),
}
_INCOMPLETE = {
    "no-result": "It will have no result.",
    "wrong": "What was not reached will count as wrong, if it has answers enough for a result.",
    "as-is": "It will be scored on its answers so far, if they are enough for a result.",
}
_SHOWN = {
    "Scale score": "scale_score",
    "Level": "level",
    "Category": "category",
    "Dimensions": "dimensions",
    "Ability": "theta",
    "Standard error": "se",
    "Why it ended": "reason",
    "Form": "form",
    "Part": "part",
    "Path": "path",
    "Accommodations": "accommodations",
    "Pending scores": "unrated",
    "Rules missed": "missed_rules",
    "Excluded, and given": "excluded_given",
}
"""The fields of a state that a session's page shows, where they have a value."""


def examinee_screen(database: Database, wanted: str | None) -> Screen:
    """`wanted` is an examinee's id or a session's, perhaps pasted with spaces around it."""
    if wanted is None:
        return Screen(Page("Find an examinee", {}), "find_examinee", {"examinee": ""})
    found = lookups.sittings(database, wanted) or lookups.sittings(database, wanted.strip(), True)
    if not found:
        verdict = Verdict("doubtful", "No session has this id.", "Give the whole id, in its case.")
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
            "session": [each.session for each in found],
        }
    )
    links = {"action": [url("session", session=each.session) for each in found]}
    chapter = linked(Chapter("Sessions", table=table, whole=True, links=links))
    page = Page(f"Examinee {found[0].examinee}", {}, [chapter])
    return Screen(page, "find_examinee", {"examinee": wanted})


def _read(catalogue: Catalogue, session_id: str) -> tuple[Transcript, Version]:
    with catalogue.database.reading() as connection:
        version_id = session_rows.load(connection, session_id).version_id
    return lookups.transcript(catalogue.database, session_id), catalogue.version(version_id)


def session_screen(catalogue: Catalogue, session_id: str) -> Screen:
    session, version = _read(catalogue, session_id)
    facts = _facts(session, version) | {"Last active": moment(session.updated)}
    facts |= {"On screen": listing(session.items)} if session.items else {}
    facts |= {"Session": session.session}
    parts = [*_answers(session), *_corrections(session), *_subscores(session)]
    if session.unreached:
        parts.append(Chapter("Not reached, and counted as wrong", listing(session.unreached, 500)))
    page = Page(
        f"Session of {session.examinee}",
        facts,
        [linked(part, session.test) for part in parts],
        verdict=_RESULTS[session.result],
    )
    return Screen(page, "session", {"session": session}, session.test)


def _facts(session: Transcript, version: Version) -> dict[str, str]:
    values = {label: getattr(session, name) for label, name in _SHOWN.items()}
    if composite := session.composite:
        values |= {f"Composite: {name.replace('_', ' ')}": value for name, value in composite}
    if not (session.done or any(a.scored and a.score != "pending" for a in session.answers)):
        # All that it has is the ability that it started from, which is no score.
        values = {label: values[label] for label in _SHOWN if _SHOWN[label] not in ("theta", "se")}
    facts = {label: _written(value) for label, value in values.items() if value is not None}
    return facts | {"Given": str(version), "Started": moment(session.started)}


def _written(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_written, value))
    if isinstance(value, float):
        return f"{value:z.3f}"
    return "none" if value is None else str(value)


def _answers(session: Transcript) -> list[Chapter]:
    if not (answers := session.answers):
        return []
    table = pd.DataFrame(
        {
            "position": [each.position for each in answers],
            "item": [each.item for each in answers],
            "score": [spelt(each.score) for each in answers],
            "action": ["Give score" if a.score == "pending" else "Change score" for a in answers],
            "counts": [each.scored for each in answers],
            "seconds": [each.seconds for each in answers],
            "answered": times([each.answered for each in answers]),
        }
    )
    links = {"action": [url("score", session=session.session, item=each.item) for each in answers]}
    text = "An answer does not count if it is to a field-test item, or came past the time limit."
    text *= not table["counts"].all()
    return [Chapter("Answers", text, table=table, whole=True, links=links)]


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
    session, version = _read(catalogue, session_id)
    if session.done:
        return session_screen(catalogue, session_id)
    result = _INCOMPLETE[version.design.settings.scoring.incomplete]
    details = f"It has {counted(len(session.answers), 'answer')}, and will take no more. {result}"
    verdict = Verdict("doubtful", "This cannot be undone.", details)
    page = Page(
        f"End the session of {session.examinee}?", _facts(session, version), verdict=verdict
    )
    return Screen(page, "end_session", {"session": session}, session.test)


def score_screen(catalogue: Catalogue, session_id: str, item: str) -> Screen:
    session, version = _read(catalogue, session_id)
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
    page = Page(title, _facts(session, version), verdict=verdict)
    return Screen(page, "score", values, session.test)
