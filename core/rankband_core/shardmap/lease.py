"""A lease, and whether its holder can be sure that it still holds."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from rankband_core.clock import Clock
from rankband_core.errors import Unreachable
from rankband_core.shardmap.registry import Registry

# Allows for the registry's clock running faster than ours.
_TRUSTED_SHARE = 0.9
_RENEWALS_A_LEASE = 5
_REVOKE_TIMEOUT_S = 1.0


class IncarnationEnded(Exception):
    """An incarnation lost its lease or its Redis. The message says which."""


class Lease:
    def __init__(self, registry: Registry, clock: Clock, ttl_s: int, lease_id: int, asked_at_s: float) -> None:
        self.id = lease_id
        self._registry = registry
        self._clock = clock
        self._ttl_s = ttl_s
        self._asked_at_s = asked_at_s
        self._renewed = asyncio.Event()

    def holds(self) -> bool:
        # Counted from before the renewal was sent: the registry started its own count later than that.
        return self._clock.elapsed_s() < self._asked_at_s + self._ttl_s * _TRUSTED_SHARE

    async def held(self) -> None:
        """Returns at once if the lease holds, or else when this same lease has been renewed."""
        while not self.holds():
            self._renewed.clear()
            await self._renewed.wait()

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(self._ttl_s / _RENEWALS_A_LEASE)
            asked_at_s = self._clock.elapsed_s()
            with suppress(Unreachable):
                if not await self._registry.renew(self.id):
                    raise IncarnationEnded("its lease ran out")
                self._asked_at_s = asked_at_s
                self._renewed.set()

    async def give_up(self) -> None:
        """Only for a holder that has stopped. Saves the others the wait for the lease to run out."""
        self._asked_at_s = float("-inf")
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(_REVOKE_TIMEOUT_S):
                await self._registry.revoke(self.id)


@asynccontextmanager
async def leased(registry: Registry, clock: Clock, ttl_s: int) -> AsyncIterator[Lease]:
    """A new lease, which the caller must `keep`."""
    asked_at_s = clock.elapsed_s()
    lease = Lease(registry, clock, ttl_s, await registry.grant(ttl_s), asked_at_s)
    try:
        yield lease
    finally:
        await lease.give_up()
