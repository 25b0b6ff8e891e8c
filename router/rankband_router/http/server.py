"""The router's HTTP port."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from rankband_core import limits
from rankband_core.metrics import Meters
from rankband_core.server.auth.gate import Gate
from rankband_core.server.auth.settings import OPEN_PORT_SETTINGS, PortSettings
from rankband_core.server.services import Service
from rankband_core.server.serving import GRACE_S
from rankband_core.server.web import WebListener, for_http
from rankband_router.http.app import application


class HttpListener(WebListener):
    def __init__(self, host: str, port: int, port_settings: PortSettings = OPEN_PORT_SETTINGS) -> None:
        super().__init__(host, port, port_settings, "--http-port")

    def serving(self, services: Sequence[Service], gate: Gate, meters: Meters) -> AbstractAsyncContextManager[None]:
        return self.running(for_http(application(services, gate, meters)), limits.CONNECTIONS_MAX, GRACE_S)
