"""The standard gRPC health service."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

from grpc import StatusCode
from grpc_health.v1.health_pb2 import DESCRIPTOR, HealthCheckRequest, HealthCheckResponse

from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.server.grpc_status import Aborted
from rankband_core.server.services import Service

IsServing = Callable[[], Awaitable[bool]]
_POLL_S = 0.2


class Health:
    """Asks each time. The library's servicer holds a status that can be stale, and its watches hold up a stop."""

    def __init__(self) -> None:
        descriptor: Any = DESCRIPTOR.services_by_name["Health"]
        self.service = Service(descriptor, {"Check": self.check, "Watch": self.watch})
        self.stopping = False
        self._watchers = 0
        self._names: set[str] = set()
        self._is_serving: IsServing | None = None

    def begin(self, names: Sequence[str], is_serving: IsServing) -> None:
        """Until now, any service was NOT_SERVING."""
        self._names, self._is_serving = {"", *names}, is_serving

    async def check(self, request: HealthCheckRequest) -> HealthCheckResponse:
        status = await self._status(request.service)
        if status == HealthCheckResponse.SERVICE_UNKNOWN:
            raise Aborted(StatusCode.NOT_FOUND, "no such service is served here")
        return HealthCheckResponse(status=status)

    async def watch(self, request: HealthCheckRequest) -> AsyncIterator[HealthCheckResponse]:
        if self._watchers >= limits.HEALTH_WATCHERS_MAX:
            raise Failure(Reason.OVERLOADED, "too many are watching this server's health")
        self._watchers += 1
        try:
            last = None
            while True:
                stopping, status = self.stopping, await self._status(request.service)
                if status != last:
                    yield HealthCheckResponse(status=status)
                if stopping:
                    return
                last = status
                await asyncio.sleep(_POLL_S)
        finally:
            self._watchers -= 1

    async def _status(self, name: str) -> Any:
        if self._is_serving and name not in self._names:
            return HealthCheckResponse.SERVICE_UNKNOWN
        serving = self._is_serving and not self.stopping and await self._is_serving()
        return HealthCheckResponse.SERVING if serving else HealthCheckResponse.NOT_SERVING
