"""Serves an ASGI application on a port, with h2corn. Every port of Rankband is one of these.

An h2corn server keeps its certificate and its connections for as long as it runs. To renew either, another is started
on the same socket, and the old one finishes the calls that it has.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from h2corn import Config, Server, _lib

from rankband_core.errors import Misconfigured, cause_of
from rankband_core.server import unread
from rankband_core.server.auth.settings import PortSettings
from rankband_core.server.sockets import Port, open_files_max

Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
Application = Callable[[Event, Receive, Send], Awaitable[None]]

log = logging.getLogger(__name__)
_HEAD_BYTES_MAX = 64 << 10
SILENCE_S = 20.0
# Longer than a proxy keeps an idle connection, so that it never reuses one that is being closed.
_IDLE_S = 75
_CHECK_S = 1.0
# A router has two public ports, and needs files for other things too.
_FILES_SHARE = 0.4
HTTP = Config(
    lifespan="off",
    access_log=False,
    log_format="json",  # for its own faults, which it writes past our log: one line each, with any text escaped
    limit_request_head_size=_HEAD_BYTES_MAX,
    limit_request_line=_HEAD_BYTES_MAX,
    limit_request_field_size=_HEAD_BYTES_MAX,
    h2_max_header_list_size=_HEAD_BYTES_MAX,
    h2_max_header_block_size=_HEAD_BYTES_MAX,
    max_request_body_size=_HEAD_BYTES_MAX,
    limit_concurrency=10_000,
    timeout_handshake=SILENCE_S,
    timeout_request_body_idle=SILENCE_S,
    timeout_keep_alive=_IDLE_S,
    timeout_request_header=_IDLE_S,  # which also counts the wait for a request
    # A server that was replaced lets its streams run to their ends. A stop has a limit of its own.
    timeout_graceful_shutdown=10 * 365 * 86_400,
)

# It has no setting for this, and would print its name and address at each start.
_lib.emit_banner = lambda config, tls: None


class WebListener:
    def __init__(
        self, host: str, port: int, port_settings: PortSettings, option: str, config: Config = HTTP, age_s: float = 0
    ) -> None:
        """Callers are asked to connect again every `age_s`, if it is given."""
        port_settings.check(host)
        self._port = Port(host, port, option)
        self.port = self._port.number
        self.address = f"{host}:{self.port}"
        self.url = f"{'https' if port_settings.cert_file else 'http'}://{self.address}"
        self._files = [file for file in (port_settings.cert_file, port_settings.key_file) if file]
        self._config = replace(
            config,
            bind=(f"fd://{self._port.socket.fileno()}",),
            certfile=port_settings.cert_file,
            keyfile=port_settings.key_file,
        )
        self._age_s = age_s or math.inf
        self._servers: dict[asyncio.Task[None], Server] = {}  # the newest last
        self._renewing: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def running(self, application: Application, connections_max: int, grace_s: float) -> AsyncIterator[None]:
        """On the way out it takes no more requests, and gives those that it has `grace_s` to finish."""
        # h2corn gives up all its connections if it runs out of files for a new one.
        config = replace(self._config, limit_connections=min(connections_max, int(_FILES_SHARE * open_files_max())))
        bounding = asyncio.create_task(unread.bound(self._port))
        try:
            self._port.listen()
            certificate = self._certificate()
            self._renewing = asyncio.create_task(self._renew(await self._start(application, config), certificate))
            try:
                yield
            finally:
                self.stop_accepting()
                await self.ended(grace_s)
        finally:
            bounding.cancel()
            self.stop_accepting()
            while self._servers:
                self._port.disconnect()
                await self.ended(_CHECK_S)

    def stop_accepting(self) -> None:
        if self._renewing:
            self._renewing.cancel()
        for server in self._servers.values():
            server.shutdown()
        self._port.socket.close()

    async def ended(self, timeout_s: float) -> None:
        if self._servers:
            await asyncio.wait(self._servers, timeout=timeout_s)

    async def _start(self, application: Application, config: Config) -> Server:
        server = Server(application, config)
        task = asyncio.create_task(server.serve())
        self._servers[task] = server
        task.add_done_callback(self._forget)
        try:
            await server.wait_started()
        except (ValueError, OSError, RuntimeError) as error:
            raise Misconfigured(f"cannot serve on {self.address}: {error}") from None
        except asyncio.CancelledError:
            task.cancel()  # It may not have begun, and then `shutdown` would do nothing.
            raise
        return server

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._servers[task]
        if not task.cancelled() and (error := task.exception()):
            log.debug("a server on %s ended: %s", self.address, cause_of(error))

    async def _renew(self, server: Server, certificate: list[bytes]) -> None:
        """Replaces the server when its certificate changes, when it is old, and if it has failed."""
        began_s, told = time.monotonic(), ""
        while True:
            await asyncio.sleep(min(_CHECK_S, self._age_s))
            latest, failed = self._certificate(), server not in self._servers.values()
            if latest == certificate and not failed and time.monotonic() - began_s < self._age_s:
                continue
            try:
                older, server = server, await self._start(server.app, server.config)  # type: ignore[arg-type]
            except Misconfigured as error:  # Perhaps only one of the two files has been written yet.
                if told != str(error):
                    log.warning("%s; it keeps the certificate that it has, and tries again", error)
                told = str(error)
                continue
            older.shutdown()
            if failed:
                log.warning(
                    "the server on %s failed and was started again: check the limit on open files", self.address
                )
            if latest != certificate:
                log.info("%s has a new certificate", self.address)
            certificate, began_s, told = latest, time.monotonic(), ""

    def _certificate(self) -> list[bytes]:
        with suppress(OSError):
            return [file.read_bytes() for file in self._files]
        return []


def for_http(application: Application) -> Application:
    """Counts an application's replies until they are read, and shields it from WebSockets."""

    async def answer(scope: Event, receive: Receive, send: Send) -> None:
        async def counted(event: Event) -> None:
            if body := event.get("body"):
                event = {**event, "body": unread.tracked(body, scope["server"][1], scope["client"])}
            await send(event)

        await (application(scope, receive, counted) if scope["type"] == "http" else send({"type": "websocket.close"}))

    return answer
