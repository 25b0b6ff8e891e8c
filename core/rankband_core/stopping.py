"""A graceful stop that waits for calls that will finish, and not for watches, which never do."""

import asyncio
from collections.abc import Sequence

import grpc

from rankband_core.services import Service

# For the last replies to leave.
_QUIET_S = 1.0


class InFlight:
    def __init__(self) -> None:
        self.finite = 0  # running handlers, other than those of the methods named Watch...
        self.request_bytes = 0  # of the unary ones

    async def stop(self, server: grpc.aio.Server, services: Sequence[Service], grace_s: float) -> None:
        for service in services:
            service.end_watches()
        async with asyncio.TaskGroup() as tasks:
            stopped = tasks.create_task(server.stop(grace_s))
            # A watcher who has stopped reading cannot even be told to go, and gRPC cannot drop one call alone.
            while not stopped.done():
                was_quiet = not self.finite
                await asyncio.wait([stopped], timeout=_QUIET_S)
                if was_quiet and not self.finite:
                    await server.stop(None)
