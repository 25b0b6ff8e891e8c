"""A unary call in JSON, which a `Method` answers exactly as it does one in gRPC.

A subclass turns the request into protobuf and the reply into JSON. Tokens, scopes, limits and metrics are the method's.
"""

import asyncio
from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import unquote

from google.rpc import status_pb2
from google.rpc.error_details_pb2 import ErrorInfo
from grpc import StatusCode

from rankband_core.errors import Failure, Reason
from rankband_core.server import framing
from rankband_core.server.auth.caller import Scope, current_caller
from rankband_core.server.grpc_call import Call
from rankband_core.server.grpc_status import Aborted, Status
from rankband_core.server.web import Event, Receive, Send
from rankband_router.http import headers

T = TypeVar("T")
# JSON takes many times its size once it is parsed, and is parsed before the token's scope is held against it.
BODY_BYTES_MAX = 4 << 20
LESSER_BODY_BYTES_MAX = 256 << 10
_CODES = {code.value[0]: code for code in StatusCode}
# The reasons for gRPC's own statuses, which have none.
_REASONS = {StatusCode.RESOURCE_EXHAUSTED: Reason.LIMIT_REACHED, StatusCode.DEADLINE_EXCEEDED: Reason.OUTCOME_UNKNOWN}
# One thread, so that however many large bodies come, only one is held as objects at a time.
_converting = ThreadPoolExecutor(1, "json")


class JsonCall(Call):
    protocol = "http"
    # Past these sizes, converting a message would hold up other calls.
    inline_request_bytes_max = inline_reply_bytes_max = 128 << 10

    def __init__(self, scope: Event, receive: Receive, send: Send, access: dict[str, str]) -> None:
        super().__init__(scope, receive, send)
        self._access = access

    async def prepare(self) -> None:
        """Runs once the caller is known, before the body is read."""

    def to_protobuf(self, body: bytes) -> bytes:
        raise NotImplementedError

    def to_json(self, reply: bytes) -> tuple[int, bytes]:
        """The HTTP status and the body."""
        raise NotImplementedError

    def failed(self, code: StatusCode, failure: Failure) -> tuple[int, bytes]:
        raise NotImplementedError

    async def read(self, bytes_max: int, hold: Callable[[int], None]) -> bytes:
        await self.prepare()
        most = min(bytes_max, BODY_BYTES_MAX if current_caller().scope >= Scope.SERVICE else LESSER_BODY_BYTES_MAX)
        while self._more:
            await self._fill(hold)
            if len(self._buffer) > most:
                raise Aborted(StatusCode.INVALID_ARGUMENT, f"request: is larger than {most:,} bytes; send less at once")
        body, self._buffer = bytes(self._buffer), b""
        if (encoding := self.headers.get(b"content-encoding", b"identity")) != b"identity":
            size, body = len(body), await framing.inflated(body, encoding, most)
            hold(len(body) - size)
        return await _converted(self.to_protobuf, body.removeprefix(BOM_UTF8), self.inline_request_bytes_max)

    async def reply(self, message: bytes) -> None:
        await self.respond(*await _converted(self.to_json, message, self.inline_reply_bytes_max))

    async def end(self, status: Status) -> None:
        self.interruption, fields = None, dict(status)
        code, info = _CODES[int(fields[b"grpc-status"])], ErrorInfo()
        if details := fields.get(b"grpc-status-details-bin"):
            status_pb2.Status.FromString(b64decode(details + b"==")).details[0].Unpack(info)
        reason = Reason(info.reason) if info.reason else _REASONS.get(code, Reason.INVALID_FIELD)
        await self.respond(*self.failed(code, Failure(reason, unquote(fields[b"grpc-message"]))))

    async def respond(self, status: int, body: bytes) -> None:
        sent = headers.of_uncached(status) | self._access
        sent |= {"content-type": "application/json", "content-length": str(len(body))}
        listed = [(name.encode(), value.encode()) for name, value in sent.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": listed})
        await self._send({"type": "http.response.body", "body": self._tracked(body)})


async def _converted(convert: Callable[[bytes], T], data: bytes, inline_bytes_max: int) -> T:
    if len(data) <= inline_bytes_max:
        return convert(data)
    return await asyncio.get_running_loop().run_in_executor(_converting, convert, data)
