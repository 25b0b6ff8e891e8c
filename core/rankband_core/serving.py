"""Serves `Service`s over gRPC, with health and reflection."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from rankband_core import limits, native_server
from rankband_core.auth.gate import Gate
from rankband_core.auth.settings import OPEN_DOOR, Door
from rankband_core.errors import Failure, Misconfigured, Reason
from rankband_core.health import Health, IsServing
from rankband_core.meters import Meters
from rankband_core.methods import Method
from rankband_core.services import Service
from rankband_core.statuses import status_of
from rankband_core.stopping import InFlight

GRACE_S = 10.0
_AGE_MAX_S = 20 * 86_400  # as gRPC takes 32 bits of milliseconds
_KEEPALIVE_MS = 30_000
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server would silently take half of the calls
    # Past these, gRPC cancels calls that the loop has not yet taken in. Its own bound is reached by one burst.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
    # Clients ping to tell a frozen server from a slow call, and so does this server.
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", _KEEPALIVE_MS),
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
        native = busy and not aging and native_server.suits(door)  # it has no connection age
        if busy and not native:
            # It takes in one call a turn, so an excess waits where no limit of ours sees it. This cancels those calls.
            options.append(("grpc.server_max_unrequested_time_in_server", limits.GRPCIO_QUEUE_S))
        self._server, self._native = grpc.aio.server(options=options), None
        try:
            if native:
                self._native = native_server.NativeServer(f"{host}:{port}", request_bytes_max, _KEEPALIVE_MS)
                self.port = self._native.port
            elif door.cert_file and door.key_file:
                credentials = grpc.ssl_server_credentials([(door.key_file.read_bytes(), door.cert_file.read_bytes())])
                self.port = self._server.add_secure_port(f"{host}:{port}", credentials)
            else:
                self.port = self._server.add_insecure_port(f"{host}:{port}")
        except (RuntimeError, OSError):
            raise Misconfigured(f"cannot listen on {host}:{port}: choose another port") from None
        self.address = f"{host}:{self.port}"
        self._door = door
        self._health = Health()
        self._refusal = _Starting()
        self._started = False

    @asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """Until `serving` begins inside it, health says NOT_SERVING and every call is refused as retryable."""
        if self._started:
            yield
            return
        self._started = True
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        self._server.add_generic_rpc_handlers([self._refusal])
        async with AsyncExitStack() as held:
            await (
                held.enter_async_context(self._native.serving(self._server)) if self._native else self._server.start()
            )
            held.push_async_callback(self._server.stop, None)
            yield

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
        server, names, health = self._server, [service.descriptor.full_name for service in services], self._health
        assert gate or self._door.lacks or not services, "a port that claims to have auth needs a gate"
        calls, gate, meters = InFlight(), gate or Gate(), meters or Meters()
        async with self.starting():
            methods: list[Method] = []
            for name, service in zip(names, services, strict=True):
                own = {each.name: Method(each, handler, calls, gate, meters) for each, handler in service.methods()}
                handlers = {method_name: method.for_grpcio() for method_name, method in own.items()}
                server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
                methods += own.values()
            if self._native:
                await self._native.add(methods)
            health_name = health_pb2.DESCRIPTOR.services_by_name["Health"].full_name
            listing = reflection.aio.ReflectionServicer([*names, health_name, reflection.SERVICE_NAME])
            handlers = {
                "ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(
                    listing.ServerReflectionInfo,
                    reflection_pb2.ServerReflectionRequest.FromString,
                    reflection_pb2.ServerReflectionResponse.SerializeToString,
                )
            }
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(reflection.SERVICE_NAME, handlers)])
            health.begin(names, is_serving)
            self._refusal.over = True
            try:
                yield
            finally:
                health.stopping = True
                for service in services:
                    service.end_watches()
                try:
                    await (calls.drain if self._native else calls.stop)(server, grace_s)
                except asyncio.CancelledError:
                    await server.stop(None)
                    raise


class _Starting(grpc.GenericRpcHandler):
    """UNIMPLEMENTED would tell a client not to try again."""

    over = False

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        return None if self.over else grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, requests: Any, context: Any) -> None:
        await context.abort(*status_of(Failure(Reason.NOT_READY, "this server is starting; try again")))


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
