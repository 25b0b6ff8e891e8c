"""How a gRPC caller is told that a call failed."""

import asyncio
from typing import Any, NamedTuple

import grpc
from google.rpc import status_pb2
from google.rpc.error_details_pb2 import ErrorInfo

from rankband_core.errors import DOMAIN, STATUS, Failure

# A status travels in headers, twice and escaped, and clients drop headers of over 8 KiB.
_MESSAGE_BYTES_MAX = 1024


class Status(NamedTuple):
    code: grpc.StatusCode
    message: str
    trailers: tuple[tuple[str, bytes], ...] = ()


def status_of(failure: Failure) -> Status:
    code = STATUS[failure.reason]
    message = str(failure).encode(errors="replace")[:_MESSAGE_BYTES_MAX].decode(errors="ignore")
    details = status_pb2.Status(code=code.value[0], message=message)
    details.details.add().Pack(ErrorInfo(reason=failure.reason.value, domain=DOMAIN))
    return Status(code, message, (("grpc-status-details-bin", details.SerializeToString()),))


async def write(context: Any, data: object) -> bool:
    """Adds to a stream. False if the caller has gone, which is no fault of the server's."""
    try:
        await context.write(data)
    except (grpc.aio.BaseError, asyncio.InvalidStateError):
        return False
    return True
