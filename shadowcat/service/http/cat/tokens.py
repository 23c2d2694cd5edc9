"""OAuth 2 client credentials. The client's secret is a key, and a token lives only while that does.

Tokens are random, and only their digests are stored.
"""

import asyncio
import base64
import secrets
import time
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, unquote_plus, urlencode

from oauthlib.oauth2 import BackendApplicationServer, OAuth2Error, RequestValidator
from sqlalchemy import select
from starlette.responses import Response
from starlette.types import Scope

from shadowcat.service.http.authentication import Authentication, header
from shadowcat.service.messages import Key
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import digest, tokens

SCOPE = "https://purl.imsglobal.org/cat/v1p0/scope/"
API, CONFIGURE, DELIVER = SCOPES = tuple(SCOPE + name for name in ("api", "configure", "deliver"))
LIFETIME = 3600
"""In seconds."""
_PREFIX = "sct_"
_KEPT = 4096
"""How many tokens stay in memory."""


class Client(NamedTuple):
    key: Key
    scopes: frozenset[str] = frozenset([API])

    def require(self, scope: str) -> Key:
        if self.scopes.isdisjoint([API, scope]):
            cause = f"the token lacks the scope {scope}"
            raise Refusal(Code.FORBIDDEN, cause, "ask for a token that has it")
        return self.key


class _Token(NamedTuple):
    key_digest: str
    scopes: frozenset[str]
    expires: float


class _OfOneKey(RequestValidator):
    """For a request whose secret has been looked up already, and is that of `key` if of any."""

    def __init__(self, database: Database, key: Key | None, client_id: str, secret: str) -> None:
        self._database = database
        self._is_known = key is not None and client_id in (key.name, str(key.id))
        self._client_id = client_id
        self._key_digest = digest(secret)

    def authenticate_client(self, request: Any, *_: Any, **__: Any) -> bool:
        request.client = SimpleNamespace(client_id=request.client_id or self._client_id)
        return self._is_known

    def validate_grant_type(self, *_: Any, **__: Any) -> bool:
        return True

    def get_default_scopes(self, *_: Any, **__: Any) -> list[str]:
        return [API]

    def validate_scopes(self, client_id: str, scopes: list[str], *_: Any, **__: Any) -> bool:
        return set(scopes) <= set(SCOPES)

    def save_bearer_token(self, token: Any, *_: Any, **__: Any) -> None:
        now = time.time()
        new = tokens.insert().values(digest=digest(token["access_token"]), scopes=token["scope"])
        with self._database.writing() as connection:
            connection.execute(tokens.delete().where(tokens.c.expires < now))
            connection.execute(new, {"key_digest": self._key_digest, "expires": now + LIFETIME})


class Tokens:
    def __init__(self, database: Database, authentication: Authentication) -> None:
        self._database = database
        self._authentication = authentication
        self._known: dict[str, _Token] = {}

    async def client(self, scope: Scope) -> Client:
        """Whose token a request carries. A key is a token too, with every scope."""
        scheme, _, presented = header(scope, b"authorization").partition(" ")
        presented = presented.strip() if scheme.lower() == "bearer" else ""
        token = await self._look_up(presented) if presented.startswith(_PREFIX) else None
        key = None
        if token is None:
            key = await self._authentication.holder(presented and digest(presented), scope)
        elif token.expires > time.time():
            key = await self._authentication.holder(token.key_digest, scope)
        if key is None:
            cause = "the token is missing, unknown, expired or revoked"
            raise Refusal(Code.UNAUTHORIZED, cause, "get one from the token endpoint")
        return Client(key, token.scopes) if token else Client(key)

    async def _look_up(self, presented: str) -> _Token | None:
        if presented not in self._known:
            if (token := await asyncio.to_thread(self._read, digest(presented))) is None:
                return None
            self._known = dict([*self._known.items()][-_KEPT:]) | {presented: token}
        return self._known[presented]

    def _read(self, token_digest: str) -> _Token | None:
        with self._database.reading() as connection:
            row = connection.execute(select(tokens).filter_by(digest=token_digest)).first()
        return _Token(row.key_digest, frozenset(row.scopes.split()), row.expires) if row else None

    async def issue(self, scope: Scope, form: bytes) -> Response:
        """The reply to a request for a token. Its errors are OAuth's."""
        # This drops blank fields, which OAuth counts as left out and oauthlib does not.
        fields = parse_qsl(form.decode("latin-1"))
        body = urlencode(fields)
        client_id, secret = _credentials(header(scope, b"authorization"), dict(fields))
        key = await self._authentication.holder(secret and digest(secret), scope)
        server = BackendApplicationServer(
            _OfOneKey(self._database, key, client_id, secret),
            token_generator=lambda _: _PREFIX + secrets.token_urlsafe(32),
            token_expires_in=LIFETIME,
        )
        try:
            reply = await asyncio.to_thread(server.create_token_response, "/", "POST", body)
        except OAuth2Error as error:
            reply = {}, error.json, error.status_code
        headers, content, status = reply
        return Response(content, status, headers, "application/json")


def _credentials(authorization: str, form: dict[str, str]) -> tuple[str, str]:
    """The client's id and secret, from the header or else from the form."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "basic":
        return form.get("client_id", ""), form.get("client_secret", "")
    try:
        client_id, _, secret = base64.b64decode(value).decode().partition(":")
    except ValueError:
        return "", ""
    return unquote_plus(client_id), unquote(secret)
