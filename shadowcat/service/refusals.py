"""Why a request is refused: a code for programs, and the cause and fix for people."""

from __future__ import annotations

from enum import StrEnum

from shadowcat.errors import InputError


class Code(StrEnum):
    MALFORMED = "malformed"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    NOT_FOUND = "not_found"
    METHOD_NOT_ALLOWED = "method_not_allowed"
    STALE_ANSWER = "stale_answer"
    SESSION_OVER = "session_over"
    KEY_REUSED = "idempotency_key_reused"
    CLOSED = "test_closed"
    LATER_FORMAT = "later_format"
    TOO_LARGE = "too_large"
    INVALID = "invalid"
    INFEASIBLE = "infeasible"
    INTERNAL = "internal"
    UNAVAILABLE = "unavailable"


STATUS = {
    Code.MALFORMED: 400,
    Code.UNAUTHORIZED: 401,
    Code.FORBIDDEN: 403,
    Code.NOT_FOUND: 404,
    Code.METHOD_NOT_ALLOWED: 405,
    Code.STALE_ANSWER: 409,
    Code.SESSION_OVER: 409,
    Code.KEY_REUSED: 409,
    Code.CLOSED: 409,
    Code.LATER_FORMAT: 409,
    Code.TOO_LARGE: 413,
    Code.INVALID: 422,
    Code.INFEASIBLE: 422,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
}


class Refusal(InputError):
    """An error with a code of its own. Any other InputError is `invalid`."""

    def __init__(self, code: Code, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.code = code


class Unavailable(Refusal):
    """The request may or may not have taken effect, and is safe to send again."""

    exit_status = 1

    def __init__(self, cause: str, fix: str = "try again") -> None:
        super().__init__(Code.UNAVAILABLE, cause, fix)
