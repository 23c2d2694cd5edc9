"""What every request passes before it is routed: the key, the role and the size of the body."""

from __future__ import annotations

import base64
import binascii
import json
import time
from dataclasses import asdict

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shadowcat.errors import MOST_SHOWN, InfeasibleError, ScoringError, ShadowcatError, SolverError
from shadowcat.service.authentication import Roles, WrongKeys
from shadowcat.service.database import log
from shadowcat.service.metrics import Metrics
from shadowcat.service.refusals import STATUS, Code, Refusal

PAGE = "/operations"
ROLE = "shadowcat.role"
"""Where a request's scope holds the role of its key."""
LARGEST_BODY, LARGEST_OPERATOR_BODY = 256_000, 64_000_000
_DELIVERY = ("/v1/sessions/", "/v1/tests/", "/openapi.json")
"""All that a delivery key may reach."""
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


def error_reply(error: ShadowcatError, path: str = "") -> Response:
    code = Code.INFEASIBLE if isinstance(error, InfeasibleError) else Code.INVALID
    if isinstance(error, Refusal):
        code = error.code
    elif isinstance(error, SolverError | ScoringError):
        code = Code.INTERNAL
        log.error("A request failed: %s", error)
    problems = [asdict(problem) for problem in error.problems[:MOST_SHOWN]]
    challenge = 'Basic realm="An operator key as the password"' if path == PAGE else "Bearer"
    headers = {
        Code.UNAUTHORIZED: {"WWW-Authenticate": challenge},
        Code.UNAVAILABLE: {"Retry-After": "1"},
    }
    body = json.dumps({"error": code, "message": str(error), "problems": problems})
    return Response(body, STATUS[code], headers.get(code), "application/json")


class Gate:
    def __init__(self, app: ASGIApp, roles: Roles, metrics: Metrics) -> None:
        self._app, self._roles, self._metrics = app, roles, metrics
        self._wrong_keys = WrongKeys()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        async def replaying() -> Message:
            return held.pop() if held else await receive()

        try:
            held = [await _whole_body(scope, receive, await self._admit(scope))]
        except Refusal as refusal:
            await error_reply(refusal, scope["path"])(scope, receive, sending)
        else:
            await self._app(scope, replaying, sending)
        finally:
            operation = getattr(scope.get("route"), "name", "none")
            self._metrics.time(operation, status, time.perf_counter() - began)

    async def _admit(self, scope: Scope) -> int:
        """Check the key. Returns the largest body that the request may have."""
        key = _presented(scope)
        role = await self._roles.of(key) if key else None
        if role is None:
            if key:
                self._metrics.wrong_keys.inc()
                await self._wrong_keys.hold_back((scope.get("client") or ["an unknown host"])[0])
            raise Refusal(
                Code.UNAUTHORIZED,
                "the key is missing, unknown or revoked",
                "send the header Authorization: Bearer KEY",
            )
        scope[ROLE] = role
        if scope["path"].startswith(_DELIVERY):
            return LARGEST_BODY
        if role != "operator":
            raise Refusal(
                Code.FORBIDDEN,
                "a delivery key reaches only /v1/tests/ and /v1/sessions/",
                "check the path, or use an operator key",
            )
        return LARGEST_OPERATOR_BODY


def _header(scope: Scope, name: bytes) -> str:
    return next((value for key, value in scope["headers"] if key == name), b"").decode("latin-1")


def _presented(scope: Scope) -> str:
    """The key. A browser sends Basic unasked, so that opens the operator's page and no more."""
    scheme, _, value = _header(scope, b"authorization").partition(" ")
    if scheme.lower() == "basic" and scope["path"] == PAGE:
        try:
            return base64.b64decode(value.encode()).decode("latin-1").partition(":")[2]
        except binascii.Error:
            return ""
    return value.strip() if scheme.lower() == "bearer" else ""


async def _whole_body(scope: Scope, receive: Receive, most: int) -> Message:
    chunks, size = [], 0
    declared = int(_header(scope, b"content-length") or 0)
    while max(size, declared) <= most:
        message = await receive()
        if message["type"] != "http.request":
            return message
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size <= most and not message.get("more_body"):
            return {"type": "http.request", "body": b"".join(chunks)}
    raise Refusal(Code.TOO_LARGE, f"the body has more than {most:,} bytes", "send less")
