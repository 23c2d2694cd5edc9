"""What can stand in place of a score, and the negative codes by which arrays hold that."""

from typing import Literal

Score = int | Literal["pending"] | None
"""As it is given: None for a skip, and "pending" for a rating that is still to come."""

SKIPPED, PENDING, NOT_REACHED = -1, -2, -3
STATUSES = {SKIPPED: "skipped", PENDING: "pending", NOT_REACHED: "not-reached"}
"""Each code, as the column `status` of a table of answers spells it."""
ANSWERED = "answered"


def coded(score: Score, lowest: int = 0) -> int:
    """A score counted from 0 instead of from `lowest`, or the code of what stands in its place."""
    if score is None:
        return SKIPPED
    return PENDING if isinstance(score, str) else score - lowest


def decoded(code: int, lowest: int = 0) -> Score:
    if code >= 0:
        return code + lowest
    return "pending" if code == PENDING else None


def spelt(score: Score) -> str:
    """For a reader: the number, "skipped" or "pending"."""
    return STATUSES.get(coded(score), str(score))
