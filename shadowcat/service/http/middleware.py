"""What is done for every request: authentication, the limit on its body, and timing."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shadowcat.service.http.authentication import DELIVERY_PATHS, Authentication, header
from shadowcat.service.http.cat.messages import BASE, TOKEN
from shadowcat.service.http.cat.routes import CLIENT
from shadowcat.service.http.cat.tokens import Tokens
from shadowcat.service.http.errors import refusal_reply
from shadowcat.service.metrics import Metrics
from shadowcat.service.refusals import Code, Refusal

KEY = "shadowcat.key"
"""Where a request's scope holds what is known of its key."""
LARGEST_BODY = 256_000
LARGEST_TOKEN_REQUEST = 4000
LARGEST_PLATFORM_BODY = 16_000_000
LARGEST_OPERATOR_BODY = 64_000_000
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Middleware:
    def __init__(
        self, app: ASGIApp, authentication: Authentication, tokens: Tokens, metrics: Metrics
    ) -> None:
        self._tokens = tokens
        self._app = app
        self._authentication = authentication
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        status = 500

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        async def replaying() -> Message:
            return held.pop() if held else await receive()

        try:
            held = [await whole_body(scope, receive, await self._admit(scope))]
        except Refusal as refusal:
            await refusal_reply(refusal, scope)(scope, receive, sending)
        else:
            await self._app(scope, replaying, sending)
        finally:
            operation = getattr(scope.get("route"), "name", "none")
            self._metrics.time(operation, status, time.perf_counter() - began)

    async def _admit(self, scope: Scope) -> int:
        """Find out whose the request is. Returns how many bytes its body may have."""
        path = scope["path"]
        if path == TOKEN:
            return LARGEST_TOKEN_REQUEST
        if path.startswith(BASE):
            scope[CLIENT] = client = await self._tokens.client(scope)
            if path.endswith("/sessions"):  # A start's prior data are stored with its session.
                return LARGEST_BODY
            return LARGEST_OPERATOR_BODY if client.key.role == "operator" else LARGEST_PLATFORM_BODY
        scope[KEY] = await self._authentication.key(scope)
        return LARGEST_BODY if path.startswith(DELIVERY_PATHS) else LARGEST_OPERATOR_BODY


async def whole_body(scope: Scope, receive: Receive, most: int) -> Message:
    chunks = []
    size = 0
    declared = int(header(scope, b"content-length") or 0)
    while max(size, declared) <= most:
        message = await receive()
        if message["type"] != "http.request":
            return message
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size <= most and not message.get("more_body"):
            return {"type": "http.request", "body": b"".join(chunks)}
    raise Refusal(Code.TOO_LARGE, f"the body has more than {most:,} bytes", "send less")
