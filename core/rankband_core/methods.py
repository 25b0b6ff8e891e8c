"""One gRPC method, from a request's bytes to a reply's: admission, parsing and metrics, the same on either server."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from rankband_core import limits
from rankband_core.auth.caller import CALLER, LOCAL, Caller, Scope
from rankband_core.auth.gate import Gate
from rankband_core.errors import Failure, Reason, as_failure, invalid
from rankband_core.meters import Meters
from rankband_core.services import Handler, Joinable
from rankband_core.statuses import Status, status_of, write
from rankband_core.stopping import InFlight

# Takes a call's id and how it ended.
Respond = Callable[[int, bytes | Status], None]
_CROWDED = status_of(Failure(Reason.OVERLOADED, "this server has too many calls in flight; try again"))


class Method:
    def __init__(self, method: MethodDescriptor, handler: Handler, calls: InFlight, gate: Gate, meters: Meters) -> None:
        self.path = f"/{method.containing_service.full_name}/{method.name}"
        self.streams = method.client_streaming or method.server_streaming
        self._method = method
        self._decode = GetMessageClass(method.input_type).FromString
        self._identify = gate.identifier(method)
        self._handler = gate.guard(method, handler)
        self._calls = calls
        self._meters = meters
        self._labels = ("grpc", method.name)
        # Calls that share a reply end one after another, and it is serialized once.
        self._last_reply: tuple[object, bytes] = None, b""
        self.joinable = isinstance(self._handler, Joinable) and not self._identify

    def for_grpcio(self) -> "grpc.RpcMethodHandler[Any, Any]":
        if self._method.client_streaming:
            return grpc.stream_stream_rpc_method_handler(self._stream)
        if self._method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self._stream)
        return grpc.unary_unary_rpc_method_handler(self._unary)

    def refusal(self, starting: int, starting_bytes: int) -> Status | None:
        """If there is no room, with so much yet to begin. It costs next to nothing, so overload can be shed."""
        calls = self._calls
        if (
            calls.finite + starting < limits.CALLS_IN_FLIGHT_MAX
            and calls.request_bytes + starting_bytes <= limits.BYTES_IN_FLIGHT_MAX
        ):
            return None
        self._meters.failures[*self._labels, Reason.OVERLOADED] += 1
        return _CROWDED

    async def answer(self, data: bytes, authorization: str) -> bytes | Status:
        began_s = self._begin(len(data))
        try:
            await self._admit(authorization)
            return self._serialize(await self._handler(self._parse(data)))
        except Exception as error:
            return self._failed(error)
        finally:
            self._end(len(data), began_s)

    def join(self, data: bytes, call_id: int, respond: Respond) -> None:
        """`answer` with no task, for a method that is `joinable`."""
        settle = partial(self._settle, respond, call_id, len(data), self._begin(len(data)))
        try:
            self._check_room(1)
            self._handler.join(self._parse(data), settle)  # type: ignore[attr-defined]
        except Exception as error:
            settle(error)

    def _settle(self, respond: Respond, call_id: int, size: int, began_s: float, reply: Any) -> None:
        try:
            respond(call_id, self._failed(reply) if isinstance(reply, Exception) else self._serialize(reply))
        except Exception as error:  # Raised from here, it would leave the rest of a burst unanswered for ever.
            respond(call_id, self._failed(error))
        finally:
            self._end(size, began_s)

    async def _unary(self, data: bytes, context: Any) -> bytes:
        reply = await self.answer(data, self._authorization(context))
        if isinstance(reply, Status):
            await context.abort(*reply)
        return reply  # type: ignore[return-value]

    async def _stream(self, given: Any, context: Any) -> None:
        finite = not self._method.name.startswith("Watch")
        self._calls.finite += finite
        try:
            caller = await self._admit(self._authorization(context))
            request = (
                (self._parse(data) async for data in given) if self._method.client_streaming else self._parse(given)
            )
            async with _while_valid(caller), aclosing(self._handler(request)) as replies:
                async for reply in replies:
                    if not await write(context, reply.SerializeToString()):
                        # On a return, gRPC would try to send a status, and could log a traceback.
                        raise asyncio.CancelledError
        except Exception as error:
            await context.abort(*self._failed(error))
        finally:
            self._calls.finite -= finite

    def _authorization(self, context: Any) -> str:
        return str(dict(context.invocation_metadata()).get("authorization", "")) if self._identify else ""

    def _begin(self, size: int) -> float:
        self._calls.finite += 1
        self._calls.request_bytes += size
        return time.perf_counter()

    def _end(self, size: int, began_s: float) -> None:
        self._meters.call_s[self._labels].observe(time.perf_counter() - began_s)
        self._calls.finite -= 1
        self._calls.request_bytes -= size

    async def _admit(self, authorization: str) -> Caller:
        caller = LOCAL
        if self._identify:
            caller = await self._identify(authorization)
            CALLER.set(caller)
        self._check_room(1 if caller.scope >= Scope.SERVICE else 2)
        return caller

    def _check_room(self, weight: int) -> None:
        calls = self._calls
        if calls.refusing:
            raise Failure(Reason.NOT_READY, "this server is stopping; try again")
        if (
            weight * calls.finite > limits.CALLS_IN_FLIGHT_MAX
            or weight * calls.request_bytes > limits.BYTES_IN_FLIGHT_MAX
        ):
            raise Failure(Reason.OVERLOADED, _CROWDED.message)

    def _parse(self, data: bytes) -> Any:
        """Done here, because gRPC would answer a malformed request with UNKNOWN and log a traceback."""
        try:
            return self._decode(data)
        except DecodeError:
            raise invalid("request", f"is not a valid {self._method.input_type.name}; text must be UTF-8") from None

    def _serialize(self, reply: Any) -> bytes:
        if reply is not self._last_reply[0]:
            self._last_reply = reply, reply.SerializeToString()
        return self._last_reply[1]

    def _failed(self, error: Exception) -> Status:
        failure = as_failure(error)
        self._meters.failures[*self._labels, failure.reason] += 1
        return status_of(failure)


@asynccontextmanager
async def _while_valid(caller: Caller) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(
            None if caller.expires_s == math.inf else caller.expires_s - time.time()
        ) as validity:
            yield
    except TimeoutError:
        if validity.expired():
            raise Failure(Reason.UNAUTHENTICATED, "the token has expired") from None
        raise
