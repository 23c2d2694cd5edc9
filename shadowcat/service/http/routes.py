"""The requests. They only translate: the work is in the modules that they call."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, StreamingResponse
from pydantic import AwareDatetime

from shadowcat.service import calendar, results
from shadowcat.service import messages as m
from shadowcat.service.catalogue import require_test
from shadowcat.service.console import lookups
from shadowcat.service.console.activity import operations_page
from shadowcat.service.core import Service
from shadowcat.service.http.authentication import PAGE, Authentication
from shadowcat.service.http.middleware import KEY
from shadowcat.service.store import changes, item_checks, keys, session_rows

_NAME: dict[str, Any] = {"max_length": m.LONGEST_NAME, "pattern": m.PRINTABLE}
Name = Annotated[str, Path(**_NAME)]
Number = Annotated[int, Path(ge=1, le=m.LARGEST_NUMBER)]
_MEANINGS = {
    400: "The body cannot be read.",
    401: "The key is missing, unknown or revoked.",
    403: "The key is for delivery only.",
    404: "There is no such thing.",
    409: "The request does not fit the session, the calendar or the stored format.",
    413: "The body is too large.",
    422: "A value is wrong. Nothing has changed.",
    503: "The database is unreachable or full. Send the same request again.",
}


class CsvResponse(StreamingResponse):
    media_type = "text/csv"

    @classmethod
    def of(cls, file: IO[bytes], headers: dict[str, str] | None = None) -> Response:
        return cls(_chunks(file), headers=headers)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 2**20), b"")


def _by(request: Request) -> changes.Actor:
    return changes.Actor("request", request.scope[KEY])


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {
            "description": _MEANINGS[status],
            "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
        }
        for status in statuses
    }


def _router(tag: str, prefix: str = "", without: int | None = None) -> APIRouter:
    """A router whose requests may be refused with any status but `without`."""
    errors = _errors(*(status for status in _MEANINGS if status != without))
    return APIRouter(prefix=prefix, tags=[tag], responses=errors)


def delivery(service: Service) -> APIRouter:
    router = _router("delivery", "/v1", without=403)
    sessions = service.sessions

    @router.post("/sessions/{session}/answers")
    async def answer(session: Name, body: m.AnswerOrList) -> m.State:
        """Store the answer to a pending item, or a list of answers: all of them or none.

        The same item and score again change nothing.
        """
        answers = body.answers if isinstance(body, m.AnswerList) else [body]
        return (await sessions.answer(session, *answers)).reply()

    @router.put("/sessions/{session}/scores/{item:path}", responses=_errors(403))
    async def put_score(request: Request, session: Name, item: Name, body: m.NewScore) -> m.State:
        """Give a pending score. An operator key can correct any, and the old value is kept.

        The session is scored again, whether it is open or over.
        """
        return (await sessions.correct(session, item, body.score, _by(request))).reply()

    @router.post("/tests/{name}/sessions", status_code=201)
    async def start(
        request: Request,
        name: Name,
        body: m.Start,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> m.State:
        """Begin a test, or give the examinee's open one.

        The same Idempotency-Key and body always give the same session.
        """
        role = request.scope[KEY].role
        return (await sessions.start(name, body, idempotency_key, role)).reply()

    @router.get("/sessions/{session}")
    async def state(session: Name) -> m.State:
        """Where a session stands."""
        return (await sessions.look_up(session)).reply()

    return router


def tests(service: Service) -> APIRouter:
    router = _router("tests", "/v1/admin/tests")
    catalogue = service.catalogue

    @router.get("")
    def list_tests() -> list[m.Test]:
        """Every test, with its versions, withdrawn items and calendar."""
        return lookups.tests(service.database)

    @router.post("/{name}/versions")
    def publish(request: Request, name: Name, body: m.Files) -> m.Publication:
        """Give new sessions these files. Sessions under way keep their own."""
        return catalogue.publish(name, body.files, by=_by(request))

    @router.get("/{name}/versions/{version}")
    def version_files(name: Name, version: Number) -> m.Files:
        """The files of a version. Publish them again to go back to it."""
        return m.Files(files=catalogue.files(name, version))

    @router.get("/{name}/alarms")
    def alarms(name: Name) -> m.ItemCheck:
        """What the latest check of the test's answers found. No item is withdrawn for it."""
        with service.database.reading() as connection:
            require_test(connection, name)
            return item_checks.latest(connection).get(name, m.ItemCheck())

    @router.put("/{name}/calendar")
    def put_calendar(request: Request, name: Name, body: m.Calendar) -> m.CalendarInForce:
        """Replace the calendar of a name, which need not be a test's. No windows remove it."""
        calendar.put(service.database, name, body.windows, by=_by(request))
        warning = catalogue.warning(name) if body.windows else None
        return m.CalendarInForce(windows=body.windows, warning=warning)

    return router


def withdrawals(service: Service) -> APIRouter:
    router = _router("tests", "/v1/admin/tests")
    catalogue = service.catalogue

    @router.post("/{name}/withdrawals")
    def withdraw(request: Request, name: Name, body: m.Withdrawal) -> m.Withdrawn:
        """Show an item to nobody from now on, in sessions under way too."""
        warning = catalogue.withdraw(name, [body.item], _by(request))
        return m.Withdrawn(item=body.item, warning=warning)

    @router.get("/{name}/withdrawals/preview")
    def preview_withdrawal(name: Name, item: Annotated[str, Query(**_NAME)]) -> m.Withdrawn:
        """What withdrawing an item would reply. It changes nothing."""
        return m.Withdrawn(item=item, warning=catalogue.preview(name, [item]))

    @router.delete("/{name}/withdrawals", status_code=204)
    def restore(request: Request, name: Name, item: Annotated[str, Query(**_NAME)]) -> None:
        """Undo a withdrawal."""
        catalogue.restore(name, [item], _by(request))

    return router


def access(service: Service, authentication: Authentication) -> APIRouter:
    router = _router("keys", "/v1/admin/keys", without=409)

    @router.get("")
    def list_keys() -> list[m.Key]:
        return keys.list_all(service.database)

    @router.post("", status_code=201)
    def add_key(request: Request, body: m.NewKey) -> m.MadeKey:
        return keys.add(service.database, body, _by(request))

    @router.delete("/{key}")
    def revoke_key(request: Request, key: Number) -> m.Key:
        """Takes effect at once on this server, and within a second on others."""
        revoked = keys.revoke(service.database, key, _by(request))
        authentication.forget()
        return revoked

    return router


def operations(service: Service) -> APIRouter:
    router = _router("operations")

    @router.get("/v1/admin/sessions")
    def find_sessions(examinee: Annotated[str, Query(**_NAME)]) -> list[m.Sitting]:
        """An examinee's sessions, oldest first."""
        return lookups.sittings(service.database, examinee)

    @router.get("/v1/admin/sessions/{session}")
    def get_session(session: Name) -> m.Transcript:
        """One session, with its answers and the corrections of their scores."""
        return lookups.transcript(service.database, session)

    @router.post("/v1/admin/sessions/{session}/end")
    async def end_session(request: Request, session: Name) -> m.State:
        """End a session where it stands, with the score of its answers so far."""
        return (await service.sessions.end(session, session_rows.ENDED, _by(request))).reply()

    @router.get("/v1/admin/tests/{name}/results/{table}.csv", response_class=CsvResponse)
    async def export(
        name: Name,
        table: Literal["examinees", "steps", "items", "field_items", "rules", "corrections"],
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
    ) -> Response:
        """One of the simulator's tables, for the sessions that began in a period."""
        file = await service.report(results.csv_file, name, table, since, until)
        return CsvResponse.of(file)

    @router.get("/v1/admin/changes")
    def list_changes(
        test: Annotated[str | None, Query(**_NAME)] = None,
        before: Annotated[int | None, Query(ge=1, le=m.LARGEST_NUMBER)] = None,
    ) -> list[m.LoggedChange]:
        """The newest 100 entries of the log. For earlier ones, give the last id as `before`."""
        with service.database.reading() as connection:
            return changes.newest(connection, test, before)

    @router.get(PAGE, response_class=HTMLResponse)
    async def page() -> str:
        """Volume, exposure, precision and latency. A browser asks for the key as a password."""
        return await service.report(operations_page, list(service.metrics.latencies))

    @router.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(service.metrics.text(), media_type="text/plain; version=0.0.4")

    return router
