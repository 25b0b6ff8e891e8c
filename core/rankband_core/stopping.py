"""A graceful stop that waits for calls that will finish, and not for watches, which never do."""

import asyncio
from contextlib import suppress

import grpc

# For the last replies to leave.
_QUIET_S = 1.0
_POLL_S = 0.02


class InFlight:
    def __init__(self) -> None:
        self.finite = 0  # running handlers, other than those of the methods named Watch...
        self.request_bytes = 0  # of the unary ones
        self.refusing = False

    async def drain(self, server: grpc.aio.Server, grace_s: float) -> None:
        """For a server that is not the only one to take these calls."""
        self.refusing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(grace_s):
                while self.finite:
                    await asyncio.sleep(_POLL_S)
        await server.stop(_QUIET_S)

    async def stop(self, server: grpc.aio.Server, grace_s: float) -> None:
        async with asyncio.TaskGroup() as tasks:
            stopped = tasks.create_task(server.stop(grace_s))
            # A watcher who has stopped reading cannot even be told to go, and gRPC cannot drop one call alone.
            while not stopped.done():
                was_quiet = not self.finite
                await asyncio.wait([stopped], timeout=_QUIET_S)
                if was_quiet and not self.finite:
                    await server.stop(None)
