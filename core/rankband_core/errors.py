"""Every failure that a caller can see: a stable reason, and the one table that gives its status."""

import logging
from enum import StrEnum

from grpc import StatusCode

DOMAIN = "rankband"


class Reason(StrEnum):
    INVALID_FIELD = "INVALID_FIELD"
    BOARD_NOT_FOUND = "BOARD_NOT_FOUND"
    BOARD_EXISTS = "BOARD_EXISTS"
    PLAYER_NOT_RANKED = "PLAYER_NOT_RANKED"
    PLAYER_ERASED = "PLAYER_ERASED"
    EVENT_NOT_FOUND = "EVENT_NOT_FOUND"
    EVENT_ID_REUSED = "EVENT_ID_REUSED"
    SEGMENT_NOT_FOUND = "SEGMENT_NOT_FOUND"
    CONFIRMATION_NEEDED = "CONFIRMATION_NEEDED"
    NODE_NOT_FOUND = "NODE_NOT_FOUND"
    SCORE_OVERFLOW = "SCORE_OVERFLOW"
    PERIOD_CLOSED = "PERIOD_CLOSED"
    PERIOD_NOT_FINAL = "PERIOD_NOT_FINAL"
    PERIOD_EXPIRED = "PERIOD_EXPIRED"
    LIMIT_REACHED = "LIMIT_REACHED"
    NOT_POSSIBLE = "NOT_POSSIBLE"
    BAD_SIGNATURE = "BAD_SIGNATURE"
    QUARANTINE_FULL = "QUARANTINE_FULL"
    SCORE_NOT_HELD = "SCORE_NOT_HELD"
    CONDITION_FAILED = "CONDITION_FAILED"
    NOT_STARTED = "NOT_STARTED"
    NOT_JOINED = "NOT_JOINED"
    TOURNAMENT_FULL = "TOURNAMENT_FULL"
    NO_ATTEMPTS_LEFT = "NO_ATTEMPTS_LEFT"
    UNAUTHENTICATED = "UNAUTHENTICATED"
    PERMISSION_DENIED = "PERMISSION_DENIED"
    # Nothing was changed, so any call may be sent again.
    NOT_READY = "NOT_READY"
    OVERLOADED = "OVERLOADED"
    RATE_LIMITED = "RATE_LIMITED"
    # A write may have counted: send it again only with its event id or position.
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"
    DATA_DAMAGED = "DATA_DAMAGED"
    INTERNAL = "INTERNAL"


STATUS = {
    Reason.INVALID_FIELD: StatusCode.INVALID_ARGUMENT,
    Reason.BOARD_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.BOARD_EXISTS: StatusCode.ALREADY_EXISTS,
    Reason.PLAYER_NOT_RANKED: StatusCode.NOT_FOUND,
    Reason.PLAYER_ERASED: StatusCode.FAILED_PRECONDITION,
    Reason.EVENT_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.EVENT_ID_REUSED: StatusCode.ALREADY_EXISTS,
    Reason.SEGMENT_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.CONFIRMATION_NEEDED: StatusCode.FAILED_PRECONDITION,
    Reason.NODE_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.SCORE_OVERFLOW: StatusCode.OUT_OF_RANGE,
    Reason.PERIOD_CLOSED: StatusCode.FAILED_PRECONDITION,
    Reason.PERIOD_NOT_FINAL: StatusCode.FAILED_PRECONDITION,
    Reason.PERIOD_EXPIRED: StatusCode.NOT_FOUND,
    Reason.LIMIT_REACHED: StatusCode.RESOURCE_EXHAUSTED,
    Reason.NOT_POSSIBLE: StatusCode.FAILED_PRECONDITION,
    Reason.BAD_SIGNATURE: StatusCode.INVALID_ARGUMENT,
    Reason.QUARANTINE_FULL: StatusCode.FAILED_PRECONDITION,
    Reason.SCORE_NOT_HELD: StatusCode.NOT_FOUND,
    Reason.CONDITION_FAILED: StatusCode.FAILED_PRECONDITION,
    Reason.NOT_STARTED: StatusCode.FAILED_PRECONDITION,
    Reason.NOT_JOINED: StatusCode.FAILED_PRECONDITION,
    Reason.TOURNAMENT_FULL: StatusCode.FAILED_PRECONDITION,
    Reason.NO_ATTEMPTS_LEFT: StatusCode.FAILED_PRECONDITION,
    Reason.UNAUTHENTICATED: StatusCode.UNAUTHENTICATED,
    Reason.PERMISSION_DENIED: StatusCode.PERMISSION_DENIED,
    Reason.NOT_READY: StatusCode.UNAVAILABLE,
    Reason.OVERLOADED: StatusCode.UNAVAILABLE,
    Reason.RATE_LIMITED: StatusCode.UNAVAILABLE,
    Reason.OUTCOME_UNKNOWN: StatusCode.UNAVAILABLE,
    Reason.DATA_DAMAGED: StatusCode.DATA_LOSS,
    Reason.INTERNAL: StatusCode.INTERNAL,
}


class Failure(Exception):
    """A call failed for a reason that its caller is told."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Unreachable(Exception):
    """A peer, the store or the map gave no answer. What was asked of it may still happen."""


class Damaged(Unreachable):
    """The store gave other bytes than it was given. Like an outage, it stops only the work that needs them."""

    def __init__(self, what: str, how: str) -> None:
        super().__init__(f"{what} is damaged: {how}. Repair the store, or restore a backup")


class Denied(Unreachable):
    """A login or a certificate was not accepted. A starting process exits, and a running one keeps trying."""


class Refused(Exception):
    """A peer did nothing: it could not be connected to, or the shard map has moved on."""


class Misconfigured(Exception):
    """A process cannot run as it is set up. The message tells the operator what to do."""


def cause_of(error: BaseException) -> str:
    """Never empty, though a timeout or a reset connection has no text of its own."""
    return str(error) or ("timed out" if isinstance(error, TimeoutError) else type(error).__name__)


def invalid(field: str, problem: str) -> Failure:
    return Failure(Reason.INVALID_FIELD, f"{field}: {problem}")


def as_failure(error: Exception) -> Failure:
    """What a caller is told of any exception. The text of an unexpected one goes to the log, not to the caller."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, Refused):
        return Failure(Reason.NOT_READY, f"{error}; try again")
    if isinstance(error, Damaged):
        return Failure(Reason.DATA_DAMAGED, str(error))
    if isinstance(error, Unreachable):
        return Failure(Reason.OUTCOME_UNKNOWN, f"{error}; try again")
    logging.getLogger(__name__).error("a call failed unexpectedly", exc_info=error)
    return Failure(Reason.INTERNAL, "the server failed; its log has the cause")
