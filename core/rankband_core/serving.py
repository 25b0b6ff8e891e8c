"""Serves `Service`s over gRPC, with health and reflection."""

import asyncio
import math
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from rankband_core import limits, native_server
from rankband_core.auth.caller import CALLER, LOCAL, Caller, Scope
from rankband_core.auth.gate import Gate
from rankband_core.auth.settings import OPEN_DOOR, Door
from rankband_core.errors import Failure, Misconfigured, Reason, as_failure, invalid
from rankband_core.grpc_status import grpc_status, too_many_calls
from rankband_core.meters import Meters
from rankband_core.services import Handler, Service
from rankband_core.stopping import InFlight

IsServing = Callable[[], Awaitable[bool]]
GRACE_S = 10.0
_HEALTH_POLL_S = 0.2
_AGE_MAX_S = 20 * 86_400  # as gRPC takes 32 bits of milliseconds
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server would silently take half of the calls
    # Past these, gRPC cancels calls that the loop has not yet taken in. Its own bound is reached by one burst.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
    # Clients ping to tell a frozen server from a slow call, and so does this server.
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.ping_timeout_ms", 30_000),
)


class Listener:
    """A port that is held from the start, so that a taken one fails early and a free one can be advertised."""

    def __init__(
        self,
        host: str,
        port: int,
        request_bytes_max: int = limits.REQUEST_BYTES_MAX,
        door: Door = OPEN_DOOR,
        age_s: float = 0,
        busy: bool = False,
    ) -> None:
        """A `busy` port takes many small calls."""
        door.check(host)
        free_port(host, port)  # gRPC would not say why it failed
        # A client looks for new servers only when it loses a connection. Its calls and watches go on to their ends.
        aging = [("grpc.max_connection_age_ms", int(min(age_s, _AGE_MAX_S) * 1000))] if age_s else []
        options = [*_OPTIONS, *aging, ("grpc.max_receive_message_length", request_bytes_max)]
        self._native = busy and not aging and native_server.suits(door)  # it has no connection age
        self._server = native_server.create(options) if self._native else grpc.aio.server(options=options)
        try:
            if door.cert_file and door.key_file:
                credentials = grpc.ssl_server_credentials([(door.key_file.read_bytes(), door.cert_file.read_bytes())])
                self.port = self._server.add_secure_port(f"{host}:{port}", credentials)
            else:
                self.port = self._server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise Misconfigured(f"cannot listen on {host}:{port}: choose another port") from None
        self.address = f"{host}:{self.port}"
        self._door = door

    @asynccontextmanager
    async def serving(
        self,
        services: Sequence[Service],
        is_serving: IsServing,
        grace_s: float = GRACE_S,
        gate: Gate | None = None,
        meters: Meters | None = None,
    ) -> AsyncIterator[None]:
        """On the way out it takes no more calls, and gives those that it has `grace_s` to finish."""
        server, names = self._server, [service.descriptor.full_name for service in services]
        assert gate or self._door.lacks or not services, "a port that claims to have auth needs a gate"
        calls, gate, meters = InFlight(), gate or Gate(), meters or Meters()
        for name, service in zip(names, services, strict=True):
            handlers = {
                method.name: _rpc_handler(method, handler, calls, gate, meters) for method, handler in service.methods()
            }
            unary = {method: handler for method, handler in handlers.items() if handler.unary_unary}
            server.add_registered_method_handlers(name, unary)
            server.add_generic_rpc_handlers([_LeftToGrpcio(name, handlers)])
        health = _Health(names, is_serving)
        health_pb2_grpc.add_HealthServicer_to_server(health, server)
        health_name = health_pb2.DESCRIPTOR.services_by_name["Health"].full_name
        reflection.enable_server_reflection([*names, health_name, reflection.SERVICE_NAME], server)
        with ExitStack() as held:
            await (native_server.start(server, meters, held) if self._native else server.start())
            try:
                yield
            finally:
                health.stopping = True
                for service in services:
                    service.end_watches()
                try:
                    await (calls.stop_native if self._native else calls.stop)(server, grace_s)
                except asyncio.CancelledError:
                    await server.stop(None)
                    raise


def free_port(host: str, port: int = 0, option: str = "address or port") -> int:
    """The port if it can be listened on, or for 0 one that can."""
    with listening_socket(host, port, option) as held:
        return int(held.getsockname()[1])


def listening_socket(host: str, port: int, option: str) -> socket.socket:
    """An IPv6 host is in brackets. `option` is what to change if it fails."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Misconfigured(
            f"cannot listen on {host}:{port} ({cause}): stop what is using it, or choose another {option}"
        ) from None


class _LeftToGrpcio(grpc.GenericRpcHandler):
    """The native server passes these on to a grpcio behind it. It would hold a thread for each stuck watcher."""

    def __init__(self, name: str, handlers: "dict[str, grpc.RpcMethodHandler[Any, Any]]") -> None:
        self._handlers = {f"/{name}/{method}": handler for method, handler in handlers.items()}

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        return self._handlers.get(handler_call_details.method)


def _rpc_handler(
    method: MethodDescriptor, handler: Handler, calls: InFlight, gate: Gate, meters: Meters
) -> "grpc.RpcMethodHandler[Any, Any]":
    decode, finite = GetMessageClass(method.input_type).FromString, not method.name.startswith("Watch")
    identify, handler = gate.identifier(method), gate.guard(method, handler)
    labels = ("grpc", method.name)

    async def fail(context: Any, error: Exception) -> None:
        failure = as_failure(error)
        meters.failures[*labels, failure.reason] += 1
        await _abort(context, failure)

    async def admit(context: Any) -> Caller:
        if calls.refusing:
            raise Failure(Reason.NOT_READY, "this server is stopping; try again")
        caller = LOCAL
        if identify:
            caller = await identify(dict(context.invocation_metadata()).get("authorization", ""))
            CALLER.set(caller)
        weight = 1 if caller.scope >= Scope.SERVICE else 2
        if (
            weight * calls.finite > limits.CALLS_IN_FLIGHT_MAX
            or weight * calls.request_bytes > limits.BYTES_IN_FLIGHT_MAX
        ):
            raise too_many_calls()
        return caller

    # Parsed here, because gRPC would answer a malformed request with UNKNOWN and log a traceback.
    def parse(data: bytes) -> Any:
        try:
            return decode(data)
        except DecodeError:
            raise invalid("request", f"is not a valid {method.input_type.name}; text must be UTF-8") from None

    async def unary(data: bytes, context: Any) -> Any:
        calls.finite += 1
        calls.request_bytes += len(data)
        began_s = time.perf_counter()
        try:
            await admit(context)
            return (await handler(parse(data))).SerializeToString()
        except Exception as error:
            await fail(context, error)
        finally:
            meters.call_s[labels].observe(time.perf_counter() - began_s)
            calls.finite -= 1
            calls.request_bytes -= len(data)

    async def stream(given: Any, context: Any) -> None:
        calls.finite += finite
        try:
            caller = await admit(context)
            request = (parse(data) async for data in given) if method.client_streaming else parse(given)
            async with _while_valid(caller), aclosing(handler(request)) as replies:
                async for reply in replies:
                    if not await _write(context, reply.SerializeToString()):
                        # On a return, gRPC would try to send a status, and could log a traceback.
                        raise asyncio.CancelledError
        except Exception as error:
            await fail(context, error)
        finally:
            calls.finite -= finite

    if method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(stream)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream)
    return grpc.unary_unary_rpc_method_handler(unary)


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


async def _write(context: Any, data: object) -> bool:
    """False if the caller has gone, which is no fault of the server's."""
    try:
        await context.write(data)
    except (grpc.aio.BaseError, asyncio.InvalidStateError):
        return False
    return True


async def _abort(context: Any, error: Exception) -> None:
    await context.abort(*grpc_status(as_failure(error)))


class _Health(health_pb2_grpc.HealthServicer):
    """Asks each time. The library's servicer holds a status that can be stale, and its watches hold up a stop."""

    def __init__(self, names: Sequence[str], is_serving: IsServing) -> None:
        self.stopping = False
        self._watchers = 0
        self._names = {"", *names}
        self._is_serving = is_serving

    async def Check(self, request: Any, context: Any) -> Any:
        if request.service not in self._names:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no such service is served here")
        return await self._status(request.service)

    async def Watch(self, request: Any, context: Any) -> None:
        if self._watchers >= limits.HEALTH_WATCHERS_MAX:
            await _abort(context, Failure(Reason.OVERLOADED, "too many are watching this server's health"))
        self._watchers += 1
        try:
            await self._watch(request, context)
        finally:
            self._watchers -= 1

    async def _watch(self, request: Any, context: Any) -> None:
        last = None
        while True:
            stopping, status = self.stopping, await self._status(request.service)
            if (status != last and not await _write(context, status)) or stopping:
                return
            last = status
            await asyncio.sleep(_HEALTH_POLL_S)

    async def _status(self, name: str) -> health_pb2.HealthCheckResponse:
        reply = health_pb2.HealthCheckResponse
        if name not in self._names:
            return reply(status=reply.SERVICE_UNKNOWN)
        return reply(status=reply.SERVING if not self.stopping and await self._is_serving() else reply.NOT_SERVING)
