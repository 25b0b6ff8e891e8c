"""The router's HTTP port, and its HTTP beside gRPC on the API port."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from rankband_core import limits
from rankband_core.metrics import Meters
from rankband_core.server.auth.gate import Gate
from rankband_core.server.auth.settings import PortSettings
from rankband_core.server.services import Service
from rankband_core.server.serving import GRACE_S, Listener
from rankband_core.server.web import WebListener, for_http
from rankband_router.http.api_port import ApiPort
from rankband_router.http.app import application, caller


class HttpListener(WebListener):
    def __init__(self, host: str, port: int, port_settings: PortSettings, api: Listener) -> None:
        super().__init__(host, port, port_settings, "--http-port")
        self._api = api

    @asynccontextmanager
    async def serving(self, services: Sequence[Service], gate: Gate, meters: Meters) -> AsyncIterator[None]:
        call = caller(services, gate)
        beside_api, alone = (application(services, call, gate, meters, on_api_port) for on_api_port in (True, False))
        self._api.web = ApiPort(self._api.methods, call, beside_api, bool(gate.identify))
        async with self.running(for_http(alone), limits.CONNECTIONS_MAX, GRACE_S):
            try:
                yield
            finally:
                for service in services:
                    service.end_watches()
