"""Why a request is refused: a code for programs, and the cause and fix for people."""

from __future__ import annotations

from enum import StrEnum

from shadowcat.errors import InputError


class Code(StrEnum):
    MALFORMED = "malformed", 400
    UNAUTHORIZED = "unauthorized", 401
    FORBIDDEN = "forbidden", 403
    NOT_FOUND = "not_found", 404
    METHOD_NOT_ALLOWED = "method_not_allowed", 405
    STALE_ANSWER = "stale_answer", 409
    SESSION_OVER = "session_over", 409
    SESSION_OPEN = "session_open", 409
    KEY_REUSED = "idempotency_key_reused", 409
    CLOSED = "test_closed", 409
    LATER_FORMAT = "later_format", 409
    TOO_LARGE = "too_large", 413
    INVALID = "invalid", 422
    INFEASIBLE = "infeasible", 422
    INTERNAL = "internal", 500
    UNAVAILABLE = "unavailable", 503

    status: int

    def __new__(cls, text: str, status: int) -> Code:
        code = str.__new__(cls, text)
        code._value_ = text
        code.status = status
        return code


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
