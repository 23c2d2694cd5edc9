"""The standard's six operations, and the token endpoint."""

import asyncio
import base64
import re
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from shadowcat.service.core import Service
from shadowcat.service.http.cat import messages as m
from shadowcat.service.http.cat.reports import PlatformReport
from shadowcat.service.http.cat.sections import CatSection, Sections
from shadowcat.service.http.cat.starts import start_of
from shadowcat.service.http.cat.tokens import CONFIGURE, DELIVER, Tokens
from shadowcat.service.messages import Key, Start
from shadowcat.service.refusals import Code, Refusal

CLIENT = "shadowcat.client"
"""Where a request's scope holds its `Client`."""
ENDED_BY_PLATFORM = "platform"
"""The reason of a session that its platform has cut short."""
_IDS = {name: re.compile(f"{name}-[0-9a-f]{{32}}") for name in ("section", "session")}
_SESSION = "/sections/{section}/sessions/{session}"


def _json(content: dict[str, Any], status: int = 201) -> Response:
    return Response(to_json(content), status, media_type="application/json")


def _key(request: Request, scope: str) -> Key:
    key: Key = request.scope[CLIENT].require(scope)
    return key


def _path_id(request: Request, name: str) -> str:
    """The id of a section or a session. One that the engine cannot have made goes no further."""
    given = request.path_params[name]
    if not _IDS[name].fullmatch(given):
        raise Refusal(Code.NOT_FOUND, f"there is no such {name}", "use the id that it was given")
    return str(given.removeprefix(m.SESSION))


def section_routes(sections: Sections, tokens: Tokens) -> APIRouter:
    """Their descriptions are the standard's, so /openapi.json leaves them out."""
    router = APIRouter(prefix=m.BASE, include_in_schema=False)

    @router.post(m.TOKEN.removeprefix(m.BASE))
    async def cat_token(request: Request) -> Response:
        return await tokens.issue(request.scope, await request.body())

    @router.post("/sections")
    async def cat_create_section(request: Request) -> Response:
        key, data = _key(request, CONFIGURE), await request.body()

        def create() -> str:
            return sections.create(m.parsed(m.NewSection, data).section_configuration, key)

        return _json({"sectionIdentifier": await asyncio.to_thread(create)})

    @router.get("/sections/{section}")
    def cat_get_section(request: Request) -> Response:
        """The configuration given back only names the test, since a model holds secrets."""
        key = _key(request, CONFIGURE)
        section = sections.open(_path_id(request, "section"))
        items = {item: None for each in sections.versions(section, key) for item in each.column_of}
        named = base64.b64encode(section.settings.model_dump_json(exclude_none=True).encode())
        content = {"sectionConfiguration": named.decode()}
        return _json({"section": content, "items": {"itemIdentifiers": list(items)}}, 200)

    @router.delete("/sections/{section}")
    def cat_delete_section(request: Request) -> Response:
        key = _key(request, CONFIGURE)
        sections.delete(_path_id(request, "section"), key)
        return Response(status_code=204)

    return router


def session_routes(service: Service, sections: Sections) -> APIRouter:
    router = APIRouter(prefix=m.BASE, include_in_schema=False)
    sessions = service.sessions

    def translated(section_id: str, data: bytes, key: Key) -> tuple[CatSection, Start]:
        section = sections.open(section_id)
        body = m.parsed(m.NewSession, data)
        versions = sections.versions(section, key) if body.personal_needs_and_preferences else []
        offered = {name for each in versions for name in each.design.accommodations.each}
        return section, start_of(body, section, offered)

    @router.post(f"{_SESSION}/results")
    async def cat_results(request: Request) -> Response:
        key = _key(request, DELIVER)
        section = await sections.known(_path_id(request, "section"))
        report = PlatformReport(await request.body(), key)
        session_id = _path_id(request, "session")
        row = await sessions.catch_up(session_id, section.settings.test, report, key)
        return _json(m.next_step(row) | {"assessmentResult": m.assessment_result(row, section.id)})

    @router.post("/sections/{section}/sessions")
    async def cat_start(request: Request) -> Response:
        key = _key(request, DELIVER)
        section_id, data = _path_id(request, "section"), await request.body()
        section, start = await asyncio.to_thread(translated, section_id, data, key)
        row = await sessions.start(section.settings.test, start, None, key.role, section.version_id)
        return _json({"sessionIdentifier": m.SESSION + row.id} | m.next_step(row))

    @router.delete(_SESSION)
    async def cat_end(request: Request) -> Response:
        _key(request, DELIVER)
        section = await sections.known(_path_id(request, "section"))
        session_id = _path_id(request, "session")
        await sessions.end(session_id, ENDED_BY_PLATFORM, None, test=section.settings.test)
        return Response(status_code=204)

    return router
