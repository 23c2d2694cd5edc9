"""The FastAPI application: its routes, its errors and its OpenAPI description."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from shadowcat.errors import InputError, Problem, ShadowcatError
from shadowcat.service import routes
from shadowcat.service.gate import Gate, error_reply
from shadowcat.service.messages import Error, Health
from shadowcat.service.parts import Service
from shadowcat.service.refusals import Code, Refusal

_SEE = "see /openapi.json"
_CODES = {404: Code.NOT_FOUND, 405: Code.METHOD_NOT_ALLOWED}


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(service.sweep())
        yield
        sweeper.cancel()

    app = FastAPI(
        title="shadowcat",
        summary="Picks the items of adaptive tests, and scores them.",
        version=version("shadowcat-irt"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for router in (routes.delivery, routes.tests, routes.access, routes.operations):
        app.include_router(router(service))

    @app.get("/health", tags=["operations"], openapi_extra={"security": []})
    async def health() -> Health:
        """Whether this process is up. It needs no key, and does not ask the database."""
        return Health()

    for kind in (ShadowcatError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _refused)
    app.add_middleware(Gate, roles=service.roles, metrics=service.metrics)
    describe = app.openapi
    app.openapi = lambda: _completed(describe())  # type: ignore[method-assign]
    return app


def _completed(description: dict[str, Any]) -> dict[str, Any]:
    """Add what the gate does, which FastAPI does not see."""
    error = Error.model_json_schema(ref_template="#/components/schemas/{model}")
    components = description["components"]
    components["schemas"] |= error.pop("$defs") | {"Error": error}
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return description | {"security": [{"key": []}]}


async def _refused(_: Request, error: Exception) -> Response:
    if isinstance(error, ShadowcatError):
        return error_reply(error)
    if isinstance(error, RequestValidationError):
        return error_reply(InputError.of([_problem(fault) for fault in error.errors()]))
    if isinstance(error, HTTPException):
        code = _CODES.get(error.status_code, Code.MALFORMED)
        reply = error_reply(Refusal(code, error.detail.lower(), _SEE))
        reply.headers.update(error.headers or {})
        return reply
    return error_reply(Refusal(Code.INTERNAL, "the server failed", "report its log"))


def _problem(fault: dict[str, Any]) -> Problem:
    if isinstance(fault.get("input"), bytes) or fault["type"] == "json_invalid":
        return Problem("the body is not JSON", "send JSON, with Content-Type: application/json")
    place = ".".join(str(part)[:60] for part in fault["loc"])
    return Problem(f"{place}: {fault['msg']}", _SEE)
