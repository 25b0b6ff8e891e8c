"""How a failure travels over gRPC."""

from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode

from rankband_core.errors import DOMAIN, STATUS, Failure, Reason

# A status travels in headers, twice and escaped, and clients drop headers of over 8 KiB.
_MESSAGE_BYTES_MAX = 1024


def grpc_status(failure: Failure) -> tuple[StatusCode, str, tuple[tuple[str, bytes]]]:
    """The code, the message and the trailers."""
    code = STATUS[failure.reason]
    message = str(failure).encode(errors="replace")[:_MESSAGE_BYTES_MAX].decode(errors="ignore")
    status = Status(code=code.value[0], message=message)
    status.details.add().Pack(ErrorInfo(reason=failure.reason.value, domain=DOMAIN))
    return code, message, (("grpc-status-details-bin", status.SerializeToString()),)


def too_many_calls() -> Failure:
    return Failure(Reason.OVERLOADED, "this server has too many calls in flight; try again")
