"""The metrics port. It is served on the roles' own loop, so a scrape reads their state with no lock."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from prometheus_client import ProcessCollector, make_asgi_app
from prometheus_client.core import Metric
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rankband.security import is_loopback
from rankband_cli.metrics.families import counter, gauge, histogram
from rankband_cli.metrics.report import Report
from rankband_cli.running.process import background, until
from rankband_core.clock import PROCESS_CLOCK
from rankband_core.server.auth.settings import HEALTH_PORT_SETTINGS
from rankband_core.server.web import WebListener, for_http

log = logging.getLogger(__name__)
_CONNECTIONS_MAX = 5_000
# A scrape of the leader asks every node, and the port needs no token.
_REUSE_S = 0.5


@asynccontextmanager
async def serving_metrics(address: tuple[str, int], role: str, report: Report) -> AsyncIterator[None]:
    listener = WebListener(*address, HEALTH_PORT_SETTINGS, "--metrics-listen")

    async def announce() -> None:
        # Not sooner, so that a process which cannot start says one line.
        await until(report.is_serving, _REUSE_S)
        log.info("its metrics are at %s/metrics", listener.address)

    scrapes = _Scrapes(role, report, is_loopback(address[0]))
    async with listener.running(for_http(scrapes.application()), _CONNECTIONS_MAX, grace_s=1), background(announce()):
        yield


class _Scrapes:
    def __init__(self, role: str, report: Report, loopback: bool) -> None:
        self._info = gauge("info", "Always 1.", {(role, version("rankband")): 1}, "role", "version")
        self._report = report
        self._loopback = loopback
        self._process = ProcessCollector(registry=None)
        self._gathering = asyncio.Lock()
        self._latest: list[Metric] = []
        self._fresh_until_s = 0.0

    def collect(self) -> list[Metric]:
        return self._latest

    def application(self) -> ASGIApp:
        expose = make_asgi_app(self)

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            # As on the HTTP port: a web page can point its own host name at 127.0.0.1.
            if self._loopback and not is_loopback(Headers(scope=scope).get("host", "localhost")):
                reply: ASGIApp = PlainTextResponse("On loopback, the Host header must be a loopback address.\n", 403)
            elif scope["path"] == "/metrics":
                await self._refresh()
                reply = expose
            elif scope["path"] == "/live":
                reply = PlainTextResponse("The loop turns.\n")
            else:
                reply = PlainTextResponse("This port serves /metrics and /live.\n", 404)
            await reply(scope, receive, send)

        return answer

    async def _refresh(self) -> None:
        async with self._gathering:
            if time.monotonic() >= self._fresh_until_s:
                # Together, as each may wait for a node that does not answer.
                found = await asyncio.gather(self._of_process(), *(source() for source in self._report.sources))
                self._latest = [family for families in found for family in families]
                self._fresh_until_s = time.monotonic() + _REUSE_S

    async def _of_process(self) -> list[Metric]:
        meters, clock, labels = self._report.meters, PROCESS_CLOCK, ("protocol", "method")
        return [
            self._info,
            gauge("serving", "1 while its health says SERVING.", await self._report.is_serving()),
            histogram("call_seconds", "Time to answer a call that is not a stream.", meters.call_s, *labels),
            counter("call_failures", "Calls that ended in an error.", meters.failures, *labels, "reason"),
            gauge(
                "clock_ahead_seconds", "How far its wall clock is from its time.", clock.reading().wall_ahead_us / 1e6
            ),
            counter("clock_steps", "Jumps of its wall clock.", clock.steps),
            *self._process.collect(),
        ]
