"""One gRPC call over ASGI: its request's messages, its replies, and its status.

h2corn runs each call in a task, and cancels the task if the caller gives up or goes.
"""

import asyncio
import math
from collections.abc import Callable

from grpc import StatusCode

from rankband_core.server import framing, unread
from rankband_core.server.framing import PREFIX
from rankband_core.server.grpc_status import OK, Aborted, Status, plain_status
from rankband_core.server.sockets import Peer
from rankband_core.server.web import Event, Receive, Send

_HEADERS = ((b"content-type", b"application/grpc"),)
_START: Event = {"type": "http.response.start", "status": 200, "headers": _HEADERS, "trailers": True}
_NO_MORE: Event = {"type": "http.response.body"}
_SUCCESS: Event = {"type": "http.response.trailers", "headers": OK}
_LATE = plain_status(StatusCode.DEADLINE_EXCEEDED, "the deadline has passed")
# h2corn closes a connection whose caller cancels 200 calls in ten seconds, and a client cancels a call at its deadline.
# So the server ends the call a little sooner.
_EARLY_SHARE = 0.1
_EARLY_MAX_S = 0.05
# All the calls of a connection share h2corn's 2 MiB for replies. A stream whose reader is away holds only this much.
_PIECE_BYTES = 128 << 10


class Call:
    protocol = "grpc"  # for metrics
    __slots__ = (
        *("_buffer", "_more", "_receipt", "_receive", "_scope", "_send", "_sending", "_started", "_timer", "_unsent"),
        *("abandoned", "closed", "headers", "interruption", "peer"),
    )

    def __init__(self, scope: Event, receive: Receive, send: Send) -> None:
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.interruption: Status | None = None  # why its task was cancelled, if the caller is still there
        self.closed: OSError | None = None  # h2corn's error for a caller who has gone, which only it should handle
        self.abandoned = False  # h2corn has said that its caller is gone, and is about to cancel its task
        self.peer: Peer = scope["client"]
        self._scope = scope
        self._receive = receive
        self._send = send
        self._buffer: bytes | bytearray = b""
        self._more = True
        self._started = self._sending = False
        self._unsent: bytes | memoryview = b""
        self._receipt: unread.Receipt | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def time_left_s(self) -> float:
        """At the call's start."""
        if header := self.headers.get(b"grpc-timeout"):
            timeout_s = framing.timeout_s(header)
            return timeout_s - min(_EARLY_SHARE * timeout_s, _EARLY_MAX_S)
        return math.inf

    def interrupt_after(self, delay_s: float, status: Status = _LATE) -> None:
        """Cancels the current task then, unless the call has ended."""
        if delay_s != math.inf:
            self._timer = asyncio.get_running_loop().call_later(
                delay_s, self._interrupt, asyncio.current_task(), status
            )

    def stop_timing(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def read(self, bytes_max: int, hold: Callable[[int], None]) -> bytes | None:
        """The next message, if there is one. `hold` is told of its bytes as they come, and may raise."""
        while len(self._buffer) < PREFIX.size:
            if not (self._more or self._buffer):
                return None
            await self._fill(hold)
        compressed, size = PREFIX.unpack_from(self._buffer)
        if size > bytes_max:
            raise framing.too_large(bytes_max)
        while len(self._buffer) < (end := PREFIX.size + size):
            await self._fill(hold)
        message, self._buffer = bytes(self._buffer[PREFIX.size : end]), self._buffer[end:]
        if compressed:
            message = await framing.inflated(message, self.headers.get(b"grpc-encoding", b""), bytes_max)
            hold(len(message) - size)
        return message

    async def read_end(self) -> None:
        """For a call that may last long, in which h2corn would hold whatever more the caller sent."""
        while self._more and not self._buffer:
            await self._fill(lambda size: None)
        if self._buffer:
            raise Aborted(StatusCode.UNIMPLEMENTED, "this method takes only one request")

    async def reply(self, message: bytes) -> None:
        """Ends a call that has one reply."""
        await self._send(_START)
        await self._send({"type": "http.response.body", "body": self._tracked(framing.framed(message))})
        await self._send(_SUCCESS)

    async def write(self, message: bytes, shares_connection: bool) -> None:
        """Adds to a stream, and waits if its reader is behind."""
        if not self._started:
            self._started = True
            await self._send_whole(_START)
        if shares_connection:
            self._unsent = memoryview(framing.framed(message))
            await self._send_pieces()
        else:
            await self._send_whole({"type": "http.response.body", "body": framing.framed(message), "more_body": True})

    async def end(self, status: Status) -> None:
        """Ends a stream, or any call that failed."""
        self.interruption = None
        if self._started:
            await self._send_pieces()
            await self._send(_NO_MORE)
            await self._send({"type": "http.response.trailers", "headers": status})
        else:
            await self._send({"type": "http.response.start", "status": 200, "headers": (*_HEADERS, *status)})
            await self._send(_NO_MORE)

    async def _fill(self, hold: Callable[[int], None]) -> None:
        if not self._more:
            raise Aborted(StatusCode.INTERNAL, "the request ends in the middle of a message")
        event = await self._receive()
        if event["type"] != "http.request":
            self.abandoned = True
            raise Aborted(StatusCode.CANCELLED, "the caller has gone")
        data, self._more = event.get("body", b""), event.get("more_body", False)
        hold(len(data))
        if not self._buffer:
            self._buffer = data
        elif isinstance(self._buffer, bytearray):
            self._buffer += data
        else:
            self._buffer = bytearray(self._buffer) + data

    async def _send_pieces(self) -> None:
        while self._unsent:
            if self._receipt:
                await self._receipt.written()
            await self._send_whole(self._next_piece())

    def _next_piece(self) -> Event:
        body, self._unsent = self._tracked(self._unsent[:_PIECE_BYTES]), self._unsent[_PIECE_BYTES:] or b""
        self._receipt = unread.Receipt(body)
        return {"type": "http.response.body", "body": body, "more_body": True}

    async def _send_whole(self, event: Event) -> None:
        """An interruption waits for it, as nobody could tell whether a cancelled `send` had taken the event."""
        self._sending = True
        try:
            await self._send(event)
        except OSError as error:
            self.closed = error
            raise
        self._sending = False
        if self.interruption:
            raise asyncio.CancelledError

    def _tracked(self, data: bytes | memoryview) -> bytes:
        return unread.tracked(data, self._scope["server"][1], self.peer)

    def _interrupt(self, task: asyncio.Task[None] | None, status: Status) -> None:
        self.interruption = status
        if task and not self._sending:
            task.cancel()
