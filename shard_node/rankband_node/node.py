"""A shard node: one incarnation after another, for as long as its process runs."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import closing
from itertools import count

from msgspec.structs import replace

from rankband_core.cluster import timekeeping
from rankband_core.cluster.catalog import join
from rankband_core.cluster.context import Context, retry_forever, why_it_ended
from rankband_core.cutoff import Cutoff
from rankband_core.errors import Refused, Unreachable
from rankband_core.peers.client import admit
from rankband_core.peers.messages import AskTime, Envelope
from rankband_core.shardmap.entries import INCARNATIONS, Incarnation
from rankband_core.shardmap.lease import IncarnationEnded, Lease, leased
from rankband_node.bands.sorted_sets import SortedSets
from rankband_node.incarnation import RunningIncarnation
from rankband_node.redis_link import Link

log = logging.getLogger(__name__)
_BETWEEN_INCARNATIONS_S = 0.2


class Node:
    def __init__(
        self,
        context: Context,
        name: str,
        address: str,
        connect: Callable[[], Awaitable[Link]],
        on_lease: Callable[[int], None] = lambda lease: None,
        shortage: Callable[[], str] = lambda: "",
    ) -> None:
        """`shortage` says why the process has no room for writes, if it has none."""
        self.name = name
        self._context = context
        self._view = context.view
        self._address = address
        self._connect = connect
        self._on_lease = on_lease
        self._shortage = shortage
        self._running: RunningIncarnation | None = None
        self._answering = Cutoff()

    @property
    def alive(self) -> bool:
        return self._running is not None

    async def run(self) -> None:
        """Until cancelled. Raises `Misconfigured`, in an exception group, if it cannot run as it is set up."""
        while True:
            cause = await why_it_ended(self._run_incarnation, IncarnationEnded, Unreachable)
            self._context.meters.incarnations_ended += 1
            log.warning("%s starts a new incarnation, because %s", self.name, cause)
            await asyncio.sleep(_BETWEEN_INCARNATIONS_S)

    async def receive(self, envelope: Envelope) -> object:
        await admit(self._view, envelope)
        if isinstance(envelope.call, AskTime):
            return timekeeping.answer(self._context.clock, envelope.call)
        running = self._running
        if running is None or running.incarnation.id != envelope.incarnation:
            raise Refused("its node is starting")
        return await self._answering.wait(running.answer(envelope.call), math.inf, "its node failed")

    async def leave(self) -> None:
        """Asks to be emptied, and returns when it is, or when no other node is left to take its share."""
        view, running = self._view, self._running
        if running is None:
            return
        incarnation = replace(running.incarnation, leaving=True)
        while view.incarnations.get(incarnation.id, incarnation) != incarnation:
            await view.swap({INCARNATIONS + self.name: incarnation}, lease=running.lease.id)
        while (
            incarnation.id in view.incarnations
            and incarnation not in view.willing_incarnations()
            and view.has_work(incarnation.id)
        ):
            await asyncio.sleep(_BETWEEN_INCARNATIONS_S)

    async def _run_incarnation(self) -> None:
        context = self._context
        await retry_forever(lambda: join(context), "read the store")
        if self.name in self._view.incarnation_of:
            log.info(
                "%s waits for the lease of its last incarnation, or of another process with its name, to end", self.name
            )
            await self._view.until(lambda: self.name not in self._view.incarnation_of)
        with closing(await retry_forever(self._connect, f"connect {self.name} to its Redis")) as link:
            # The lease is given up only after every task of the incarnation has stopped.
            async with (
                leased(self._view.registry, context.clock, context.settings.lease_s) as lease,
                asyncio.TaskGroup() as tasks,
            ):
                self._on_lease(lease.id)
                tasks.create_task(lease.keep())
                tasks.create_task(link.keep())
                await self._serve(lease, link, tasks)

    async def _serve(self, lease: Lease, link: Link, tasks: asyncio.TaskGroup) -> None:
        incarnation = Incarnation(self._context.new_id(), self.name, self._address)
        sets = SortedSets(link, self.name, incarnation.id, self._context.view.loading)
        await sets.refuse_eviction()
        if self.name in self._view.incarnation_of or not await self._view.swap(
            {INCARNATIONS + self.name: incarnation}, lease=lease.id
        ):
            raise IncarnationEnded("another process has its name")
        await sets.remove_earlier_incarnations()
        tasks.create_task(_remove_stragglers(sets, lease))
        self._running = RunningIncarnation(self._context, incarnation, lease, sets, self._shortage)
        log.info("%s is up, as incarnation %s", self.name, incarnation.id)
        try:
            await self._running.run()
        finally:
            self._running = None
            self._answering.cut()


async def _remove_stragglers(sets: SortedSets, lease: Lease) -> None:
    """Redis may run an earlier incarnation's last commands late. Not even an erasure would remove those keys."""
    for doublings in count():
        await asyncio.sleep(2**doublings)
        await lease.held()
        await sets.remove_earlier_incarnations()
