"""The standard gRPC health service."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.statuses import status_of, write

IsServing = Callable[[], Awaitable[bool]]
_POLL_S = 0.2


class Health(health_pb2_grpc.HealthServicer):
    """Asks each time. The library's servicer holds a status that can be stale, and its watches hold up a stop."""

    def __init__(self) -> None:
        self.stopping = False
        self._watchers = 0
        self._names: set[str] = set()
        self._is_serving: IsServing | None = None

    def begin(self, names: Sequence[str], is_serving: IsServing) -> None:
        """Until now, any service was NOT_SERVING."""
        self._names, self._is_serving = {"", *names}, is_serving

    async def Check(self, request: Any, context: Any) -> Any:
        if self._is_serving and request.service not in self._names:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no such service is served here")
        return await self._status(request.service)

    async def Watch(self, request: Any, context: Any) -> None:
        if self._watchers >= limits.HEALTH_WATCHERS_MAX:
            await context.abort(*status_of(Failure(Reason.OVERLOADED, "too many are watching this server's health")))
        self._watchers += 1
        try:
            await self._watch(request, context)
        finally:
            self._watchers -= 1

    async def _watch(self, request: Any, context: Any) -> None:
        last = None
        while True:
            stopping, status = self.stopping, await self._status(request.service)
            if (status != last and not await write(context, status)) or stopping:
                return
            last = status
            await asyncio.sleep(_POLL_S)

    async def _status(self, name: str) -> health_pb2.HealthCheckResponse:
        reply = health_pb2.HealthCheckResponse
        if not self._is_serving:
            return reply(status=reply.NOT_SERVING)
        if name not in self._names:
            return reply(status=reply.SERVICE_UNKNOWN)
        return reply(status=reply.SERVING if not self.stopping and await self._is_serving() else reply.NOT_SERVING)
