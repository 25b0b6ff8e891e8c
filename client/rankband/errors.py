"""What a failed call raises, and how a gRPC failure becomes one."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from grpc import StatusCode

from rankband.v1.leaderboard_pb2 import Submission
from rankband.v1.types_pb2 import Error

# Reasons that the client gives. The others come from the service.
UNREACHABLE = "UNREACHABLE"
CONNECTION_LOST = "CONNECTION_LOST"
NOT_SENT = "NOT_SENT"
OVERTAKEN = "OVERTAKEN"

_CODES = {code.value[0]: code for code in StatusCode}
# gRPC tells a call that never left from one that was cut off only by these words.
_NEVER_SENT = ("failed to connect to all addresses", "errors resolving", "DNS resolution failed")
_TLS_CAUSES = {
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted: set RANKBAND_CA_FILE",
    "Hostname Verification": "its certificate is for another name",
    "WRONG_VERSION_NUMBER": "it does not use TLS",
    "Socket closed": "it hung up: if it uses TLS, set RANKBAND_TLS=1 or RANKBAND_CA_FILE",
}
_UNSURE_CODES = (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED, StatusCode.INTERNAL)
_NOTHING_DONE = (UNREACHABLE, NOT_SENT, "NOT_READY", "OVERLOADED", "RATE_LIMITED")


class RankbandError(Exception):
    """A call, or one item of a batch, failed."""

    def __init__(self, code: StatusCode, reason: str, message: str) -> None:
        super().__init__(code, reason, message)
        self.code = code
        self.reason = reason
        """A stable name such as BOARD_NOT_FOUND. The code's name, if the service gave none."""
        self.message = message
        self.maybe_applied = code in _UNSURE_CODES and reason not in _NOTHING_DONE
        """Whether some attempt at a write may have taken effect."""
        self.submission: Submission | None = None
        """The score that failed, with its event id, so that sending it again is safe."""

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"

    @property
    def retryable(self) -> bool:
        return self.code is StatusCode.UNAVAILABLE


class BatchError(RankbandError):
    """Some items of a batch failed; the others were carried out. Code and reason are those of the first."""

    def __init__(self, results: Sequence[Any], errors: dict[int, RankbandError]) -> None:
        index = min(errors)
        first = errors[index]
        message = f"{len(errors):,} of {len(results):,} items failed, the first at index {index}: {first.message}"
        super().__init__(first.code, first.reason, message)
        self.args = (results, errors)
        self.maybe_applied = any(error.maybe_applied for error in errors.values())
        self.results = results
        """One for each item, in order; None for those that failed."""
        self.errors = dict(sorted(errors.items()))
        """Why each failed, by its index."""


class SubmitterError(RankbandError):
    """Scores that a submitter had taken failed. Code and reason are those of the first."""

    def __init__(self, errors: list[RankbandError]) -> None:
        first = errors[0]
        super().__init__(first.code, first.reason, f"{len(errors):,} of the scores failed, the first: {first.message}")
        self.args = (errors,)
        self.maybe_applied = any(error.maybe_applied for error in errors)
        self.errors = errors
        """Each has its `submission`."""


def from_item(error: Error) -> RankbandError:
    return RankbandError(_CODES.get(error.code, StatusCode.UNKNOWN), error.reason, error.message)


def from_rpc(error: grpc.RpcError, address: str) -> RankbandError:
    call = cast(grpc.Call, error)
    code, details = call.code(), call.details() or ""
    if reason := _reason(call):
        return RankbandError(code, reason, details)
    # A server that stops or lags cancels calls that it has not yet taken in. A caller's own cancelling has other words.
    if code is StatusCode.CANCELLED and details == code.name:
        code, details = StatusCode.UNAVAILABLE, "the server is stopping or overloaded"
    if code is StatusCode.UNAVAILABLE:
        if details.startswith(_NEVER_SENT):
            cause = details.rpartition(": ")[2] if details.startswith(_NEVER_SENT[0]) else "the name does not resolve"
            cause = next((plain for words, plain in _TLS_CAUSES.items() if words in details), cause)
            return RankbandError(code, UNREACHABLE, f"cannot connect to {address} ({cause})")
        return RankbandError(code, CONNECTION_LOST, f"the connection to {address} was lost ({details})")
    if code is StatusCode.DEADLINE_EXCEEDED:
        details = f"{address} did not answer in time"
    return RankbandError(code, code.name, details)


def _reason(call: grpc.Call) -> str:
    """Reads google.rpc.Status and its ErrorInfo by field number, which spares the client two packages."""
    data = next((value for name, value in call.trailing_metadata() or () if name == "grpc-status-details-bin"), b"")
    with suppress(DecodeError, UnicodeDecodeError):
        # A proxy may have changed the status but not its details.
        if _field(data, 1) == [call.code().value[0]]:
            for detail in map(Packed.FromString, _field(data, 3)):
                if detail.TypeName() == "google.rpc.ErrorInfo":
                    return b"".join(_field(detail.value, 1)).decode()
    return ""


def _field(data: Any, number: int) -> list[Any]:
    fields: Any = UnknownFieldSet(Empty.FromString(data))
    return [field.data for field in fields if field.field_number == number]
