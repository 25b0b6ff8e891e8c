"""Serves `Service`s over gRPC, with health and reflection."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from grpc import StatusCode
from grpc_reflection.v1alpha import reflection, reflection_pb2
from h2corn import RequestPolicy

from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.metrics import Meters
from rankband_core.peers.wire.v1 import peer_pb2
from rankband_core.server.admission import InFlight
from rankband_core.server.auth.gate import Gate
from rankband_core.server.auth.settings import OPEN_PORT_SETTINGS, PortSettings
from rankband_core.server.grpc_call import Call
from rankband_core.server.grpc_status import plain_status, status_of
from rankband_core.server.health import Health, IsServing
from rankband_core.server.methods import Method
from rankband_core.server.services import Service
from rankband_core.server.web import HTTP, SILENCE_S, Application, Event, Receive, Send, WebListener

GRACE_S = 10.0
# For the last replies to leave.
_QUIET_S = 1.0
_POLL_S = 0.02
# Of health and reflection, which need no token.
_OPEN_REQUEST_BYTES_MAX = 4 << 10
# With fewer, a client's calls would wait behind its watches. With this many, our limits refuse them first.
_STREAMS_MAX = limits.WATCHERS_MAX + limits.CALLS_IN_FLIGHT_MAX + 2 * limits.HEALTH_WATCHERS_MAX
_REFLECTION: Any = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
_TWO_WAY = (_REFLECTION, peer_pb2.DESCRIPTOR.services_by_name["PeerService"])
# UNIMPLEMENTED would tell a client not to try again.
_STARTING = status_of(Failure(Reason.NOT_READY, "this server is starting; try again"))
_NO_TRAILERS = plain_status(StatusCode.INTERNAL, "gRPC needs the header `te: trailers`, so a proxy must pass it on")
_UNKNOWN = plain_status(StatusCode.UNIMPLEMENTED, "no such method is served here")

# A call checks its own size, and a stream's reader may take as long as it likes.
_policy = partial(RequestPolicy, max_request_body_size=0, h2_timeout_response_stall=0)
_GRPC = replace(
    HTTP,
    grpc=True,
    date_header=False,
    max_concurrent_streams=_STREAMS_MAX,
    # For calls that come faster than they can be refused. One connection alone cannot reach it.
    limit_concurrency=_STREAMS_MAX + 2 * limits.CALLS_IN_FLIGHT_MAX,
    timeout_keep_alive=0,  # A client keeps its connection between calls, however rare they are.
    request_policies=(
        *(_policy(path=f"/{each.full_name}/*", timeout_request_body_idle=0) for each in _TWO_WAY),
        _policy(path="/*", timeout_request_body_idle=SILENCE_S),
    ),
)


class Listener:
    def __init__(
        self,
        host: str,
        port: int,
        request_bytes_max: int = limits.REQUEST_BYTES_MAX,
        port_settings: PortSettings = OPEN_PORT_SETTINGS,
        age_s: float = 0,
    ) -> None:
        """A client looks for new servers only when it loses a connection, so it can be asked to every `age_s`."""
        self._web = WebListener(host, port, port_settings, "address or port", _GRPC, age_s)
        self.port, self.address = self._web.port, self._web.address
        self._port_settings = port_settings
        self._request_bytes_max = request_bytes_max
        self._health = Health()
        self.methods: dict[str, Method] = {}  # by path
        self.web: Application | None = None  # answers what is not gRPC
        self._otherwise = _STARTING
        self._running = AsyncExitStack()

    @asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """Until `serving` begins inside it, health says NOT_SERVING and every call is refused as retryable."""
        async with self._running:
            if not self.methods:
                self._add_open(self._health.service)
                await self._running.enter_async_context(self._web.running(self._route, limits.CONNECTIONS_MAX, 0))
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
        assert gate or self._port_settings.lacks or not services, "a port that claims to have auth needs a gate"
        names, calls = [service.descriptor.full_name for service in services], InFlight()
        gate, meters = gate or Gate(), meters or Meters()
        async with self.starting():
            for service in services:
                self._add(service, self._request_bytes_max, calls, gate, meters)
            self._add_open(_reflection([*names, self._health.service.descriptor.full_name]))
            self._health.begin(names, is_serving)
            self._otherwise = _UNKNOWN
            try:
                yield
            finally:
                self._health.stopping = calls.refusing = True
                self._web.stop_accepting()
                for service in services:
                    service.end_watches()
                # Not for watches: one whose reader is away cannot even be told to go.
                with suppress(TimeoutError):
                    async with asyncio.timeout(grace_s):
                        while calls.finite:
                            await asyncio.sleep(_POLL_S)
                await self._web.ended(min(grace_s, _QUIET_S))

    def _add(self, service: Service, bytes_max: int, calls: InFlight, gate: Gate, meters: Meters) -> None:
        for descriptor, handler in service.methods():
            method = Method(descriptor, handler, bytes_max, calls, gate, meters)
            self.methods[method.path] = method

    def _add_open(self, service: Service) -> None:
        """With room of its own, so that it answers a server's monitors however busy the server is."""
        self._add(service, _OPEN_REQUEST_BYTES_MAX, InFlight(), Gate(), Meters())

    def _route(self, scope: Event, receive: Receive, send: Send) -> Awaitable[None]:
        call = Call(scope, receive, send)
        # A browser speaks no HTTP/2 in plain text, which keeps web pages from gRPC on a port with no auth.
        is_post = scope.get("method") == "POST" and scope.get("http_version", "2") == "2"
        if not (is_post and _is_grpc(call.headers.get(b"content-type", b""))):
            if self._otherwise is _STARTING or scope["type"] != "http":
                return _refuse(scope, send, 503)
            return self.web(scope, receive, send) if self.web else _refuse(scope, send, 415)
        if call.headers.get(b"te") != b"trailers":
            return call.end(_NO_TRAILERS)
        method = self.methods.get(scope["path"])
        return method.answer(call) if method else call.end(self._otherwise)


def _reflection(names: Sequence[str]) -> Service:
    servicer = reflection.aio.ReflectionServicer([*names, _REFLECTION.full_name])
    return Service(
        _REFLECTION, {"ServerReflectionInfo": lambda requests: servicer.ServerReflectionInfo(requests, None)}
    )


def _is_grpc(content_type: bytes) -> bool:
    return content_type == b"application/grpc" or content_type.startswith((b"application/grpc+", b"application/grpc;"))


async def _refuse(scope: Event, send: Send, status: int) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
    else:
        await send({"type": "http.response.start", "status": status})
        await send({"type": "http.response.body"})
