"""The FastAPI application: its routes, its errors and its OpenAPI description."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from shadowcat.errors import ShadowcatError
from shadowcat.service.core import Service
from shadowcat.service.http import errors, routes
from shadowcat.service.http.authentication import Authentication
from shadowcat.service.http.cat.routes import section_routes, session_routes
from shadowcat.service.http.cat.sections import Sections
from shadowcat.service.http.cat.tokens import Tokens
from shadowcat.service.http.console.app import ConsoleMiddleware
from shadowcat.service.http.middleware import Middleware
from shadowcat.service.messages import Error, Health


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the middleware does, which FastAPI does not see."""
        description = super().openapi()
        error = Error.model_json_schema(ref_template="#/components/schemas/{model}")
        error["$defs"]["Problem"].pop("description", None)  # the library's own docstring
        components = description["components"]
        components["schemas"] |= error.pop("$defs") | {"Error": error}
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return description | {"security": [{"key": []}]}


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(service.sweep())
        checker = asyncio.create_task(service.checker.run())
        yield
        sweeper.cancel()
        checker.cancel()

    app = _App(
        title="shadowcat",
        summary="Picks the items of adaptive tests, and scores them.",
        version=version("shadowcat-irt"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    authentication = Authentication(service.database, service.metrics)
    app.include_router(routes.delivery(service))
    sections = Sections(service.catalogue)
    tokens = Tokens(service.database, authentication)
    app.include_router(session_routes(service, sections))
    app.include_router(section_routes(sections, tokens))
    app.include_router(routes.tests(service))
    app.include_router(routes.withdrawals(service))
    app.include_router(routes.access(service, authentication))
    app.include_router(routes.operations(service))

    @app.get("/health", tags=["operations"], openapi_extra={"security": []})
    async def health() -> Health:
        """Whether this process is up. It needs no key, and does not ask the database."""
        return Health()

    for kind in (ShadowcatError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, errors.handle)
    app.add_middleware(
        Middleware, authentication=authentication, tokens=tokens, metrics=service.metrics
    )
    app.add_middleware(ConsoleMiddleware, service=service, authentication=authentication)
    return app
