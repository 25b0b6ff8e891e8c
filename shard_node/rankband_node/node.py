"""A shard node: one life after another, for as long as its process runs."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import closing
from itertools import count

from msgspec.structs import replace

from rankband_core.cluster import timekeeping
from rankband_core.cluster.catalog import join
from rankband_core.cluster.context import Context, persist, why_it_ended
from rankband_core.cutoff import Cutoff
from rankband_core.errors import Refused, Unreachable
from rankband_core.peers.client import admit
from rankband_core.peers.messages import AskTime, Envelope
from rankband_core.shardmap.entries import LIVES, Life
from rankband_core.shardmap.lease import Lease, LifeEnded, leased
from rankband_node.bands.sorted_sets import SortedSets
from rankband_node.incarnation import RunningLife
from rankband_node.redis_link import Link

log = logging.getLogger(__name__)
_BETWEEN_LIVES_S = 0.2


class Node:
    def __init__(self, context: Context, name: str, address: str, connect: Callable[[], Awaitable[Link]]) -> None:
        self.name = name
        self._context = context
        self._view = context.view
        self._address = address
        self._connect = connect
        self._running: RunningLife | None = None
        self._answering = Cutoff()

    @property
    def alive(self) -> bool:
        return self._running is not None

    async def run(self) -> None:
        """Until cancelled. Raises `Misconfigured`, in an exception group, if it cannot run as it is set up."""
        while True:
            cause = await why_it_ended(self._live, LifeEnded, Unreachable)
            self._context.meters.lives_ended += 1
            log.warning("%s starts a new life, because %s", self.name, cause)
            await asyncio.sleep(_BETWEEN_LIVES_S)

    async def receive(self, envelope: Envelope) -> object:
        await admit(self._view, envelope)
        if isinstance(envelope.call, AskTime):
            return timekeeping.answer(self._context.clock, envelope.call)
        running = self._running
        if running is None or running.life.id != envelope.life:
            raise Refused("its node is starting")
        return await self._answering.wait(running.answer(envelope.call), math.inf, "its node failed")

    async def leave(self) -> None:
        """Asks to be emptied, and returns when it is, or when no other node is left to take its share."""
        view, running = self._view, self._running
        if running is None:
            return
        life = replace(running.life, leaving=True)
        while view.lives.get(life.id, life) != life:
            await view.swap({LIVES + self.name: life}, lease=running.lease.id)

        def needed() -> bool:
            bands = (band for ladder in view.ladders.values() for band in ladder.bands)
            return any(tenure.life == life.id for tenure in view.slots) or any(band.life == life.id for band in bands)

        while life.id in view.lives and life not in view.willing_lives() and needed():
            await asyncio.sleep(_BETWEEN_LIVES_S)

    async def _live(self) -> None:
        context = self._context
        await persist(lambda: join(context), "read the store")
        if self.name in self._view.life_of:
            log.info("%s waits for the lease of its last life, or of another process with its name, to end", self.name)
            await self._view.until(lambda: self.name not in self._view.life_of)
        with closing(await persist(self._connect, f"connect {self.name} to its Redis")) as link:
            # The lease is given up only after every task of the life has stopped.
            async with (
                leased(self._view.registry, context.clock, context.settings.lease_s) as lease,
                asyncio.TaskGroup() as tasks,
            ):
                tasks.create_task(lease.keep())
                tasks.create_task(link.keep())
                await self._serve(lease, link, tasks)

    async def _serve(self, lease: Lease, link: Link, tasks: asyncio.TaskGroup) -> None:
        life = Life(self._context.new_id(), self.name, self._address)
        sets = SortedSets(link, self.name, life.id)
        await sets.refuse_eviction()
        if self.name in self._view.life_of or not await self._view.swap({LIVES + self.name: life}, lease=lease.id):
            raise LifeEnded("another process has its name")
        await sets.remove_earlier_lives()
        tasks.create_task(_remove_stragglers(sets, lease))
        self._running = RunningLife(self._context, life, lease, sets)
        log.info("%s is up, as life %s", self.name, life.id)
        try:
            await self._running.run()
        finally:
            self._running = None
            self._answering.cut()


async def _remove_stragglers(sets: SortedSets, lease: Lease) -> None:
    """Redis may run an earlier life's last commands late. Nothing else would remove those keys, not even an erasure."""
    for doublings in count():
        await asyncio.sleep(2**doublings)
        await lease.held()
        await sets.remove_earlier_lives()
