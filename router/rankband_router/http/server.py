"""Serves the web application with uvicorn, on the loop that serves gRPC."""

import asyncio
import ipaddress
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from rankband_core.services import Service
from rankband_core.serving import GRACE_S, listening_socket
from rankband_router.http.app import application

_CONNECTIONS_MAX = 10_000
_HEAD_BYTES_MAX = 64 << 10
# Longer than a proxy keeps an idle connection, so that it never reuses one that is being closed.
_KEEP_ALIVE_S = 75


class HttpListener:
    """A port that is held from the start, as `Listener` holds gRPC's."""

    def __init__(self, host: str, port: int) -> None:
        self._socket = listening_socket(host, port, "--http-port")
        address, port, *_ = self._socket.getsockname()
        self._on_loopback = ipaddress.ip_address(address).is_loopback
        self.url = f"http://{host}:{port}"

    @asynccontextmanager
    async def serving(self, services: Sequence[Service]) -> AsyncIterator[None]:
        config = uvicorn.Config(
            application(services, self._on_loopback),
            # Not httptools, under which uvicorn takes headers of any size.
            http="h11",
            h11_max_incomplete_event_size=_HEAD_BYTES_MAX,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_CONNECTIONS_MAX,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=int(GRACE_S),
        )
        server = _Server(config)
        with self._socket:
            running = asyncio.create_task(server.serve([self._socket]))
            try:
                yield
            finally:
                server.should_exit = True
                await running


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the process's: uvicorn would end it before gRPC had drained."""
        yield
