"""Any unary method in protobuf's JSON, by the Connect protocol: https://connectrpc.com/docs/protocol."""

import math
from base64 import b64encode

import msgspec
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass
from google.rpc.error_details_pb2 import ErrorInfo
from grpc import StatusCode

from rankband_core.errors import DOMAIN, Failure, invalid
from rankband_router.codec import proto_json
from rankband_router.http import errors
from rankband_router.http.json_call import JsonCall

# Where the protocol's statuses differ from those of the other paths.
STATUS = errors.STATUS | {StatusCode.FAILED_PRECONDITION: 400, StatusCode.UNIMPLEMENTED: 501}
STATUS |= {StatusCode.CANCELLED: 499, StatusCode.DEADLINE_EXCEEDED: 504}


def is_unary(method: MethodDescriptor) -> bool:
    return not (method.client_streaming or method.server_streaming)


class ConnectCall(JsonCall):
    method: MethodDescriptor
    inline_request_bytes_max, inline_reply_bytes_max = 64 << 10, 8 << 10

    @property
    def time_left_s(self) -> float:
        digits = self.headers.get(b"connect-timeout-ms", b"")
        return int(digits) / 1000 if digits.isdigit() and len(digits) <= 10 else math.inf

    async def prepare(self) -> None:
        if b"idempotency-key" in self.headers:
            raise invalid("Idempotency-Key", "is only for /v1/boards/BOARD/scores; give the request an eventId")

    def to_protobuf(self, body: bytes) -> bytes:
        try:
            return bytes(proto_json.parse(body, self.method.input_type).SerializeToString())
        except ValueError as error:
            raise invalid("request", str(error)) from None

    def to_json(self, reply: bytes) -> tuple[int, bytes]:
        return 200, msgspec.json.encode(MessageToDict(GetMessageClass(self.method.output_type).FromString(reply)))

    def failed(self, code: StatusCode, failure: Failure) -> tuple[int, bytes]:
        info = ErrorInfo(reason=failure.reason.value, domain=DOMAIN)
        value = b64encode(info.SerializeToString()).rstrip(b"=").decode()
        details = [{"type": info.DESCRIPTOR.full_name, "value": value, "debug": MessageToDict(info)}]
        name = code.name.lower().replace("cancelled", "canceled")
        return STATUS[code], msgspec.json.encode({"code": name, "message": str(failure), "details": details})
