"""What the console's forms do. Each calls the function of its admin request, which logs it."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from pydantic import Base64Bytes, TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from shadowcat.errors import InputError
from shadowcat.irt.marks import Score, spelt
from shadowcat.service import uploads
from shadowcat.service.console import publishing, records
from shadowcat.service.console.screen import Screen, url
from shadowcat.service.core import Service
from shadowcat.service.http.console.visit import Visit
from shadowcat.service.messages import NewKey, Role
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store import keys, session_rows

_ROLE = TypeAdapter[Role](Role)
_WHOLE = TypeAdapter(int)
_ARCHIVE = TypeAdapter[bytes](Base64Bytes)
_IN_PLACE_OF_SCORES: dict[str, Score] = {spelt(None): None, spelt("pending"): "pending"}


class Done(NamedTuple):
    outcome: str
    """A sentence for the operator. It is stored, so it must hold no secret."""
    then: str | Screen
    """The address to go on to, or a page that is shown only this once."""


async def withdraw(service: Service, visit: Visit) -> Done:
    test = visit.text("test")
    item = visit.text("item")
    warning = await run_in_threadpool(service.catalogue.withdraw, test, [item], visit.by)
    return Done(f"{item} is withdrawn from {test}. {warning or ''}", url("items", test=test))


async def restore(service: Service, visit: Visit) -> Done:
    test = visit.text("test")
    item = visit.text("item")
    warning = await run_in_threadpool(service.catalogue.restore, test, [item], visit.by)
    return Done(f"{item} is back in {test}. {warning or ''}", url("items", test=test))


async def end(service: Service, visit: Visit) -> Done:
    row = await service.sessions.end(visit.text("session"), session_rows.ENDED, visit.by)
    is_ended = row.reason == session_rows.ENDED
    outcome = "The session is ended." if is_ended else "The session was already over."
    return Done(outcome, url("session", session=row.id))


async def correct(service: Service, visit: Visit) -> Done:
    item = visit.text("item")
    if (written := visit.text("score")) in _IN_PLACE_OF_SCORES:
        score = _IN_PLACE_OF_SCORES[written]
    else:
        score = visit.value("score", _WHOLE, "a whole number, skipped or pending")
    row = await service.sessions.correct(visit.text("session"), item, score, visit.by)
    return Done(f"The score of {item} is {spelt(score)}.", url("session", session=row.id))


async def publish(service: Service, visit: Visit) -> Done:
    test = visit.text("test")
    expected = "the files again, on the page Publish"
    archive = await run_in_threadpool(visit.value, "archive", _ARCHIVE, expected)
    files = await run_in_threadpool(uploads.files_of_zip, archive)
    number = (await run_in_threadpool(service.catalogue.publish, test, files, by=visit.by)).version
    return Done(f"{test} is at version {number}.", url("version", test=test, version=number))


async def add_key(service: Service, visit: Visit) -> Done:
    wanted = NewKey(
        name=visit.text("name"), role=visit.value("role", _ROLE, "delivery or operator")
    )
    made = await run_in_threadpool(keys.add, service.database, wanted, visit.by)
    outcome = f"Key {made.id} ({made.name}) was made. If you missed it, revoke it and make another."
    return Done(outcome, records.new_key_screen(made))


async def revoke_key(service: Service, visit: Visit) -> Done:
    key = await run_in_threadpool(keys.revoke, service.database, visit.number("key"), visit.by)
    return Done(f"Key {key.id} ({key.name}) is revoked.", url("keys"))


ACTIONS: dict[str, Callable[[Service, Visit], Awaitable[Done]]] = {
    "withdraw": withdraw,
    "restore": restore,
    "end": end,
    "score": correct,
    "publish": publish,
    "keys": add_key,
    "revoke": revoke_key,
}


def check_upload(service: Service, test: str, form: FormData) -> Screen:
    """It changes nothing, and is a POST only to carry the files."""
    sent = [each for each in form.getlist("files") if isinstance(each, UploadFile)]
    uploaded = {each.filename: each.file.read() for each in sent if each.filename}
    if not uploaded:
        raise InputError("no file was chosen", "choose a zip of the model's folder, or its files")
    if sum(map(len, uploaded.values())) > uploads.LARGEST_UPLOAD:
        cause = f"the files have more than {uploads.LARGEST_UPLOAD:,} bytes"
        raise Refusal(Code.TOO_LARGE, cause, "zip them, or use shadowcat publish")
    name, *others = uploaded
    is_zip = name.lower().endswith(".zip") and not others
    files = uploads.files_of_zip(uploaded[name]) if is_zip else uploads.files_of_upload(uploaded)
    return publishing.review_screen(service.catalogue, test, files)
