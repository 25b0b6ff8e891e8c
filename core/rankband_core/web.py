"""Serves a web application with uvicorn, on the loop that serves gRPC."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rankband_core.auth.settings import Door
from rankband_core.serving import listening_socket

_REQUEST_BYTES_MAX = 64 << 10
# From a connection's start, or a later request's first byte, until the request is whole.
_REQUEST_S_MAX = 20.0
# Longer than a proxy keeps an idle connection, so that it never reuses one that is being closed.
_KEEP_ALIVE_S = 75


class WebListener:
    """A port that is held from the start, as `Listener` holds gRPC's."""

    def __init__(self, host: str, port: int, door: Door, option: str) -> None:
        door.check(host)
        self._door = door
        self._socket = listening_socket(host, port, option)
        self.address = f"{host}:{self._socket.getsockname()[1]}"
        self.url = f"{'https' if door.cert_file else 'http'}://{self.address}"

    @asynccontextmanager
    async def running(self, application: ASGIApp, connections_max: int, grace_s: int) -> AsyncIterator[None]:
        config = uvicorn.Config(
            application,
            ssl_certfile=self._door.cert_file,
            ssl_keyfile=self._door.key_file,
            http=_BoundedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=connections_max,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=grace_s,
        )
        server = _Server(config)
        with self._socket:
            running = asyncio.create_task(server.serve([self._socket]))
            try:
                yield
            finally:
                server.should_exit = True
                await running


class _BoundedProtocol(HttpToolsProtocol):
    """httptools nearly halves the cost of a request, but under it uvicorn takes headers and bodies of any size.

    Nor does uvicorn time a request, so clients that never finished theirs would come to hold every connection.
    """

    _request_bytes = 0
    _giving_up: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timing()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._start_timing()
        self._request_bytes += len(data)
        if self._request_bytes > _REQUEST_BYTES_MAX:
            self.send_400_response(f"A request may have at most {_REQUEST_BYTES_MAX:,} bytes.")
        else:
            super().data_received(data)

    def on_message_complete(self) -> None:
        self._stop_timing()
        self._request_bytes = 0
        super().on_message_complete()

    def _start_timing(self) -> None:
        self._giving_up = self._giving_up or self.loop.call_later(_REQUEST_S_MAX, self.transport.abort)

    def _stop_timing(self) -> None:
        if self._giving_up:
            self._giving_up.cancel()
            self._giving_up = None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the process's: uvicorn would end it before gRPC had drained."""
        yield
