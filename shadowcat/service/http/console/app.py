"""Takes the console's paths, and passes every other request on.

The console knows a visitor by the cookie alone. A key in a header opens nothing here, so a browser
that holds the password of /operations lends nothing to a forged form.
"""

import asyncio
import re
from functools import cache

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shadowcat.errors import ShadowcatError
from shadowcat.report.page import Page
from shadowcat.service.console import publishing
from shadowcat.service.console.screen import ASSETS, CONSOLE, Screen, static_text, url
from shadowcat.service.core import Service
from shadowcat.service.http.authentication import Authentication
from shadowcat.service.http.console import actions, pages
from shadowcat.service.http.console.visit import COOKIE, Visit
from shadowcat.service.http.errors import code_of
from shadowcat.service.http.middleware import LARGEST_BODY, LARGEST_OPERATOR_BODY, whole_body
from shadowcat.service.refusals import Code, Refusal, Unavailable
from shadowcat.service.store import sign_ins
from shadowcat.service.store.database import log
from shadowcat.service.store.schema import digest

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_OWN_ADDRESS = re.compile(rf"{CONSOLE}/[a-z]*(\?[!-~]*)?")
_WITH_FILES = ("check", "publish")
_REFRESH_SECONDS = 15
_PAGES_AT_ONCE = 2
"""More would take the processor and the database's connections from examinees' answers."""
_UNSETTLED = "It may not have gone through. If the log lacks it, open its page and do it again."
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}


class ConsoleMiddleware:
    def __init__(self, app: ASGIApp, service: Service, authentication: Authentication) -> None:
        self._app = app
        self._service = service
        self._database = service.database
        self._authentication = authentication
        self._turn = asyncio.Semaphore(_PAGES_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if not (path in ("/", CONSOLE) or path.startswith(url())):
            return await self._app(scope, receive, send)
        visit = Visit(Request(scope, receive))
        try:
            response = await self._respond(visit, path.removeprefix(url()))
        except ShadowcatError as error:
            response = _refused(visit, error)
        except ClientDisconnect:
            return None
        except Exception:
            log.exception("A page of the console failed.")
            response = _refused(
                visit, Refusal(Code.INTERNAL, "the server failed", "report its log")
            )
        if path == url() and "watch" in visit.fields:  # Also after an error, which may pass.
            response.headers["Refresh"] = str(_REFRESH_SECONDS)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return await response(scope, receive, send)

    async def _respond(self, visit: Visit, page: str) -> Response:
        request = visit.request
        if request.method not in ("GET", "HEAD", "POST"):
            raise Refusal(Code.METHOD_NOT_ALLOWED, "the console takes no such request", "use /v1")
        if page in ("/", CONSOLE):
            return _go(url())
        if (name := page.removeprefix("static/")) in ASSETS:
            return await run_in_threadpool(_asset, name, request.headers.get("if-none-match"))
        if COOKIE in request.cookies:
            visit.key = await run_in_threadpool(sign_ins.key_of, self._database, visit.cookie)
        if request.method == "POST":
            return await self._post(visit, page)
        if page == "sign-in":
            return _go(_next(visit)) if visit.key else _sign_in_form(visit)
        if visit.key is None:
            wanted = f"{url(page)}?{request.scope['query_string'].decode('latin-1')}".rstrip("?")
            return _go(url("sign-in", next=wanted if page else None))
        return await self._get(visit, page)

    async def _get(self, visit: Visit, page: str) -> Response:
        if page == "download":
            return await pages.download(self._service, visit)
        if page not in pages.PAGES:
            raise Refusal(Code.NOT_FOUND, "there is no such page", "use the menu")
        async with self._turn:
            return await run_in_threadpool(self._page, visit, page)

    def _page(self, visit: Visit, page: str) -> Response:
        shown = pages.PAGES[page](self._service, visit)
        if isinstance(shown, Response):
            return shown
        form = visit.optional("sent")
        return visit.show(shown, notice=sign_ins.outcome_of(self._database, form) if form else "")

    async def _post(self, visit: Visit, page: str) -> Response:
        if page == "sign-in":
            return await self._sign_in(visit)
        if visit.key is None:
            if page == "sign-out":
                return _go(url("sign-in"))
            cause = "you are no longer signed in, so nothing has changed"
            return _sign_in_form(visit, Refusal(Code.FORBIDDEN, cause, "sign in, and do it again"))
        fields = await _read_form(visit, page in _WITH_FILES)
        try:
            form = visit.genuine_form()
            if page == "sign-out":
                await run_in_threadpool(sign_ins.sign_out, self._database, visit.cookie)
                response = _go(url("sign-in"))
                response.delete_cookie(COOKIE, CONSOLE)
                return response
            if page == "check":
                return await run_in_threadpool(self._check_upload, visit, fields)
            return await self._act_once(visit, page, form)
        finally:
            await fields.close()

    def _check_upload(self, visit: Visit, fields: FormData) -> Response:
        test = visit.text("test")
        try:
            return visit.show(actions.check_upload(self._service, test, fields))
        except ShadowcatError as error:
            return _refused(visit, error, publishing.upload_screen(self._database, test))

    async def _act_once(self, visit: Visit, page: str, form: str) -> Response:
        """A form that comes again must not undo what has been done since, or make a second key."""
        if page not in actions.ACTIONS:
            raise Refusal(Code.NOT_FOUND, "there is no such form", "use the menu")
        if (earlier := await run_in_threadpool(sign_ins.claim, self._database, form)) is not None:
            notice = f"The first time: {earlier}" if earlier else _UNSETTLED
            title = "This form was sent before, so nothing more was done"
            return visit.show(Screen(Page(title, {}), "way_out"), notice=notice)
        try:
            done = await actions.ACTIONS[page](self._service, visit)
        except ShadowcatError as error:
            if not isinstance(error, Unavailable):  # Then it may have been stored.
                await run_in_threadpool(sign_ins.release, self._database, form)
            raise
        self._authentication.forget()
        await run_in_threadpool(sign_ins.settle, self._database, form, done.outcome.strip())
        if isinstance(done.then, Screen):
            return visit.show(done.then)
        return _go(f"{done.then}{'&' if '?' in done.then else '?'}sent={form}")

    async def _sign_in(self, visit: Visit) -> Response:
        try:
            await (await _read_form(visit, with_files=False)).close()
            visit.genuine_form()
            secret = str(visit.fields.get("key", "")).strip()
            key = await self._authentication.holder(secret and digest(secret), visit.request.scope)
            if key is None:
                cause = "that key is unknown, or has been revoked"
                raise Refusal(Code.FORBIDDEN, cause, "paste the whole of an operator key")
            if key.role != "operator":
                cause = "that is a delivery key, which only gives tests"
                raise Refusal(Code.FORBIDDEN, cause, "use an operator key")
        except Refusal as refusal:
            return _sign_in_form(visit, refusal)
        visit.cookie = await run_in_threadpool(
            sign_ins.sign_in, self._database, secret, key, visit.cookie
        )
        return visit.give_cookie(_go(_next(visit)))


async def _read_form(visit: Visit, with_files: bool) -> FormData:
    most = LARGEST_OPERATOR_BODY if with_files else LARGEST_BODY
    body = await whole_body(visit.request.scope, visit.request.receive, most)

    async def replaying() -> Message:
        return body

    try:
        visit.fields = fields = await Request(visit.request.scope, replaying).form(
            max_part_size=most
        )
    except (HTTPException, ValueError):
        raise Refusal(Code.MALFORMED, "the form cannot be read", "open its page again") from None
    return fields


def _go(address: str) -> Response:
    return RedirectResponse(address, 303)


def _next(visit: Visit) -> str:
    """Where to go after signing in. A link cannot make that another site."""
    wanted = str(visit.fields.get("next", ""))
    return wanted if _OWN_ADDRESS.fullmatch(wanted) else url()


def _sign_in_form(visit: Visit, error: ShadowcatError | None = None) -> Response:
    form = Screen(Page("Sign in", {}), "sign_in", {"next": _next(visit)})
    response = _refused(visit, error, form) if error else visit.show(form)
    return response if visit.request.cookies.get(COOKIE) else visit.give_cookie(response)


def _refused(visit: Visit, error: ShadowcatError, form: Screen | None = None) -> Response:
    """The problems, above the `form` in which they can be mended if there is one."""
    code = code_of(error)
    title = "Not found" if code is Code.NOT_FOUND else "That did not work"
    shown = form or Screen(Page(title, {}), "way_out")
    return visit.show(shown, code.status, problems=error.problems)


@cache
def _tagged(name: str) -> tuple[bytes, str]:
    text = static_text(name)
    return text.encode(), f'"{digest(text)[:32]}"'


def _asset(name: str, held: str | None) -> Response:
    """A browser may keep one, and asks each time whether it has changed."""
    content, tag = _tagged(name)
    headers = {"ETag": tag, "Cache-Control": "no-cache"}
    if held and tag in held:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _MEDIA_TYPES[name.rpartition(".")[2]])
