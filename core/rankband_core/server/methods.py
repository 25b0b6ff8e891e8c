"""One gRPC method, from a call's headers to its status: the token, the limits, parsing and metrics."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from rankband_core import limits
from rankband_core.errors import Failure, Reason, as_failure, invalid
from rankband_core.metrics import Meters
from rankband_core.model.costs import give_way
from rankband_core.server.admission import Crowded, InFlight, Room
from rankband_core.server.auth.caller import CALLER, LOCAL
from rankband_core.server.auth.gate import Gate
from rankband_core.server.auth.peers import PEER_SERVICE
from rankband_core.server.grpc_call import Call
from rankband_core.server.grpc_status import OK, Aborted, Status, status_of
from rankband_core.server.method_table import policy_of
from rankband_core.server.services import Handler

_STREAM_STEP_S = 0.02
_CROWDED = status_of(Failure(Reason.OVERLOADED, "this server has too many calls in flight; try again"))
_EXPIRED = status_of(Failure(Reason.UNAUTHENTICATED, "the token has expired"))
_CANCELLED_WITHIN_S = 1.0


class Method:
    def __init__(
        self, method: MethodDescriptor, handler: Handler, bytes_max: int, calls: InFlight, gate: Gate, meters: Meters
    ) -> None:
        self.path = f"/{method.containing_service.full_name}/{method.name}"
        self.descriptor = method
        self._streams = method.server_streaming
        self._takes_many = method.client_streaming
        self._finite = not policy_of(method).endless
        self._decode = GetMessageClass(method.input_type).FromString
        self._identify = gate.identifier(method)
        self._handler = gate.guard(method, handler)
        self._bytes_max = bytes_max
        self._calls = calls
        self._meters = meters
        self._name = method.name
        # Calls that share a reply end one after another, and it is serialized once.
        self._last_reply: tuple[object, bytes] = None, b""

    async def answer(self, call: Call) -> None:
        began_s = time.perf_counter()
        self._calls.arrive()
        try:
            if self._calls.unsent_bytes.get(call.peer, 0) > limits.CONNECTION_UNREAD_BYTES_MAX:
                raise Failure(Reason.OVERLOADED, "this connection has not read its earlier replies; try again")
            caller = LOCAL
            if self._identify:
                caller = await self._identify(call.headers.get(b"authorization", b"").decode("latin-1"))
            CALLER.set(caller)
            room, left_s = Room(self._calls, caller), call.time_left_s
            if self._streams and (valid_s := caller.expires_s - time.time()) < left_s:
                call.interrupt_after(valid_s, _EXPIRED)
            else:
                call.interrupt_after(left_s)
            outcome = await self._run(call, room)
        except asyncio.CancelledError:
            if not call.interruption:
                raise
            outcome = call.interruption
            if outcome is _EXPIRED:
                self._meters.failures[call.protocol, self._name, Reason.UNAUTHENTICATED] += 1
        except Exception as error:
            if error is call.closed:
                raise
            outcome = self._failed(call, error)
        finally:
            call.stop_timing()
            if not self._streams:
                self._meters.call_s[call.protocol, self._name].observe(time.perf_counter() - began_s)
        if call.abandoned:
            # While it closes a stream, h2corn still takes a status, and then logs that it could not write it.
            await asyncio.sleep(_CANCELLED_WITHIN_S)
        # The call has given up its room, so a caller who does not read takes none.
        await (self._reply(call, outcome) if isinstance(outcome, bytes) else call.end(outcome))

    async def _reply(self, call: Call, message: bytes) -> None:
        unsent, peer = self._calls.unsent_bytes, call.peer
        if (earlier := unsent.get(peer, 0)) > limits.UNREAD_BYTES_MAX:
            dropped = Failure(Reason.OUTCOME_UNKNOWN, "this connection has not read its replies, so this one is lost")
            return await call.end(self._failed(call, dropped))
        unsent[peer] = earlier + len(message)
        try:
            return await call.reply(message)
        finally:
            if left := unsent.pop(peer, 0) - len(message):
                unsent[peer] = left

    async def _run(self, call: Call, room: Room) -> bytes | Status:
        try:
            data = b"" if self._takes_many else await call.read(self._bytes_max, room.hold)
            if data is None:
                raise invalid("request", "is missing")
            room.begin(self._finite)
            if delay := self._calls.delay(self.path):
                await delay
            request = self._requests(call) if self._takes_many else self._parse(data)
            if self._streams:
                return await self._stream(call, request)
            reply = await self._handler(request)
            if isinstance(reply, bytes):
                return reply
            if reply is not self._last_reply[0]:
                self._last_reply = reply, reply.SerializeToString()
            return self._last_reply[1]
        finally:
            room.leave()

    async def _stream(self, call: Call, request: Any) -> Status:
        if not self._takes_many:
            await call.read_end()
        shares_connection = self.descriptor.containing_service.name != PEER_SERVICE
        paused_s = time.perf_counter()
        async with aclosing(self._handler(request)) as replies:
            async for reply in replies:
                await call.write(reply.SerializeToString(), shares_connection)
                # If its reader keeps up and its replies are at hand, nothing else makes a stream wait.
                if self._finite and time.perf_counter() - paused_s > _STREAM_STEP_S:
                    await give_way()
                    paused_s = time.perf_counter()
        return OK

    async def _requests(self, call: Call) -> AsyncIterator[Any]:
        """Only one is held at a time."""
        while (data := await call.read(self._bytes_max, lambda size: None)) is not None:
            yield self._parse(data)

    def _parse(self, data: bytes) -> Any:
        try:
            return self._decode(data)
        except DecodeError:
            raise invalid("request", f"is not a valid {self.descriptor.input_type.name}; text must be UTF-8") from None

    def _failed(self, call: Call, error: Exception) -> Status:
        if isinstance(error, Aborted):
            return error.status
        if isinstance(error, Crowded):
            self._meters.failures[call.protocol, self._name, Reason.OVERLOADED] += 1
            return _CROWDED
        failure = as_failure(error)
        self._meters.failures[call.protocol, self._name, failure.reason] += 1
        return status_of(failure)
