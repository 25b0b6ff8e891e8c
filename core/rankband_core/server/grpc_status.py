"""How a gRPC caller is told that a call failed."""

from base64 import b64encode
from urllib.parse import quote

from google.rpc import status_pb2
from google.rpc.error_details_pb2 import ErrorInfo
from grpc import StatusCode

from rankband_core.errors import DOMAIN, STATUS, Failure

# A status travels in headers, twice and escaped, and clients drop headers of over 8 KiB.
_MESSAGE_BYTES_MAX = 1024
_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")

# The headers that end a call.
Status = tuple[tuple[bytes, bytes], ...]
OK: Status = ((b"grpc-status", b"0"),)


class Aborted(Exception):
    """Ends a call with a status of gRPC's own, for which the API has no reason."""

    def __init__(self, code: StatusCode, message: str, headers: Status = ()) -> None:
        super().__init__(message)
        self.status = plain_status(code, message) + headers


def plain_status(code: StatusCode, message: str) -> Status:
    return (b"grpc-status", b"%d" % code.value[0]), (b"grpc-message", quote(message, _UNESCAPED).encode())


def status_of(failure: Failure) -> Status:
    code = STATUS[failure.reason]
    # A header may not begin or end with a space, and clients compare its message with that of the details.
    message = str(failure).encode(errors="replace")[:_MESSAGE_BYTES_MAX].decode(errors="ignore").strip()
    details = status_pb2.Status(code=code.value[0], message=message)
    details.details.add().Pack(ErrorInfo(reason=failure.reason.value, domain=DOMAIN))
    encoded = b64encode(details.SerializeToString()).rstrip(b"=")
    return *plain_status(code, message), (b"grpc-status-details-bin", encoded)
