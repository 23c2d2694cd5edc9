"""One request to the console: its fields, its cookie, and the guard against forged forms."""

import hmac
import secrets
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from shadowcat.errors import InputError, Problem
from shadowcat.service.console import screen
from shadowcat.service.console.screen import CONSOLE, Screen
from shadowcat.service.messages import LARGEST_NUMBER, LONGEST_NAME, Key, Name
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store import sign_ins
from shadowcat.service.store.changes import Actor

COOKIE = "shadowcat_console"
Value = TypeVar("Value")
_NAME = TypeAdapter[str](Name)
_NUMBER = TypeAdapter[int](Annotated[int, Field(ge=1, le=LARGEST_NUMBER)])


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.fields: Mapping[str, Any] = request.query_params
        """Of the query, or of a form once that has been read."""
        self.key: Key | None = None
        """With which the visitor has signed in."""
        self.cookie = request.cookies.get(COOKIE) or sign_ins.new_cookie()
        """Before signing in it is only random, and serves to sign the form for that."""

    @property
    def operator(self) -> Key:
        assert self.key, "only the page to sign in is open to others"
        return self.key

    @property
    def by(self) -> Actor:
        return Actor("console", self.operator)

    def value(self, name: str, kind: TypeAdapter[Value], expected: str) -> Value:
        try:
            return kind.validate_python(self.fields.get(name))
        except ValidationError:
            raise InputError(f"the field {name} is missing or wrong", f"give {expected}") from None

    def text(self, name: str) -> str:
        return self.value(name, _NAME, f"one line of text, of 1 to {LONGEST_NAME} characters")

    def optional(self, name: str) -> str | None:
        return self.text(name) if self.fields.get(name) else None

    def number(self, name: str) -> int:
        return self.value(name, _NUMBER, "a whole number from 1")

    def _token(self, form: str) -> str:
        """Another site can read neither the cookie nor the page, so it cannot make this."""
        return f"{form}.{hmac.new(self.cookie.encode(), form.encode(), 'sha256').hexdigest()}"

    def genuine_form(self) -> str:
        """The id of the form that was sent. Refuses one that the console did not give out."""
        token = str(self.fields.get("token", "")).encode("ascii", "replace").decode()
        form = token.partition(".")[0]
        is_ours = self.request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        if not (is_ours and hmac.compare_digest(token, self._token(form))):
            raise Refusal(
                Code.FORBIDDEN,
                "the form is out of date or came from another site, so nothing has changed",
                "open the page again, in a browser that keeps cookies",
            )
        return form

    def show(
        self, shown: Screen, status: int = 200, notice: str = "", problems: Sequence[Problem] = ()
    ) -> Response:
        token = self._token(secrets.token_hex(16))
        path = self.request.scope["path"]
        return HTMLResponse(screen.html(shown, path, self.key, token, notice, problems), status)

    def give_cookie(self, response: Response) -> Response:
        """It goes to the console's paths only, so it can never open a request under /v1."""
        headers = self.request.headers
        # The server itself speaks plain HTTP. A browser's Origin tells of TLS through any proxy.
        hints = headers.get("origin", ""), headers.get("x-forwarded-proto", "")
        response.set_cookie(
            COOKIE,
            self.cookie,
            max_age=sign_ins.LIFETIME,
            path=CONSOLE,
            secure=any(hint.startswith("https") for hint in hints),
            httponly=True,
            samesite="lax",
        )
        return response
