"""How an HTTP caller is told that a request failed."""

import msgspec
from grpc import StatusCode
from starlette.responses import Response

from rankband_core import errors
from rankband_core.errors import Failure, Reason
from rankband_router.http import headers

STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.INTERNAL: 500,
    StatusCode.DATA_LOSS: 500,
    StatusCode.UNAVAILABLE: 503,
}


def status_of(failure: Failure) -> int:
    return 429 if failure.reason is Reason.RATE_LIMITED else STATUS[errors.STATUS[failure.reason]]


def body(reason: str, message: str) -> bytes:
    return msgspec.json.encode({"error": {"reason": reason, "message": message}})


def response(status: int, reason: str, message: str, more: dict[str, str]) -> Response:
    return Response(body(reason, message), status, more | headers.of_uncached(status), "application/json")
