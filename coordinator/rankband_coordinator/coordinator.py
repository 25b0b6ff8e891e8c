"""A coordinator: stands by, and when it wins the election, runs the cluster's duties.

Every change that it makes is a compare-and-swap, so even two leaders are safe. The election only saves work.
"""

import asyncio
import logging
from functools import partial

from rankband_coordinator.bootstrap import bootstrap
from rankband_coordinator.leader import Leader
from rankband_core.cluster import timekeeping
from rankband_core.cluster.audit_log import Recorder
from rankband_core.cluster.context import Context, retry_forever, why_it_ended
from rankband_core.cluster.forwarding import coordinator_service
from rankband_core.cluster.histograms import Histograms
from rankband_core.errors import Refused, Unreachable
from rankband_core.peers.client import admit
from rankband_core.peers.messages import AskHistograms, AskTime, Envelope, Forward, TellReach
from rankband_core.shardmap.entries import LEADER, Incarnation
from rankband_core.shardmap.lease import IncarnationEnded, Lease, leased

log = logging.getLogger(__name__)
_BETWEEN_TERMS_S = 0.2


class Coordinator:
    def __init__(
        self, context: Context, name: str, address: str, expected_nodes: int = 0, recover_after_s: float | None = None
    ) -> None:
        """`expected_nodes` spares a cold start the wait for stragglers. For `recover_after_s`, see `bootstrap`."""
        self.services = [Recorder(context).recording(coordinator_service(context))]
        self._histograms = Histograms(context)
        self._leader: Leader | None = None
        self._context = context
        self._view = context.view
        self._name = name
        self._address = address
        self._expected_nodes = expected_nodes
        self._recover_after_s = recover_after_s

    @property
    def leading(self) -> bool:
        return self._leader is not None

    async def run(self) -> None:
        """Until cancelled. Raises `Misconfigured`, in an exception group, if it cannot run as it is set up."""
        view = self._view
        while True:
            async with asyncio.TaskGroup() as tasks:
                # A band that is down when this one takes over cannot be sampled.
                copying = tasks.create_task(self._histograms.follow())
                await view.until(lambda: view.loaded and view.leader is None)
                copying.cancel()
            log.info(
                "%s stands by, because %s", self._name, await why_it_ended(self._stand, IncarnationEnded, Unreachable)
            )
            await asyncio.sleep(_BETWEEN_TERMS_S)

    async def receive(self, envelope: Envelope) -> object:
        await admit(self._view, envelope)
        if isinstance(envelope.call, AskTime):
            return timekeeping.answer(self._context.clock, envelope.call)
        if self._leader is None:
            raise Refused("the coordinator is starting, or no longer leads")
        match envelope.call:
            case Forward() as call:
                return await self._leader.answer(call)
            case TellReach() as call:
                self._leader.routers.hear(call)
                return None
            case AskHistograms(after):
                return await self._histograms.tell(after)
        raise Refused(f"a coordinator takes no {type(envelope.call).__name__}")

    async def _stand(self) -> None:
        try:
            async with leased(self._view.registry, self._context.clock, self._context.settings.lease_s) as lease:
                await self._term(lease)
        finally:
            self._leader = None

    async def _term(self, lease: Lease) -> None:
        view, me = self._view, Incarnation(self._context.new_id(), self._name, self._address)
        if view.leader or not await view.swap({LEADER: me}, lease=lease.id):
            raise IncarnationEnded("another coordinator leads")
        log.info("%s leads", self._name)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(lease.keep())
            tasks.create_task(self._lead(tasks))
            await view.until(lambda: view.leader != me)
            raise IncarnationEnded("its lease ran out")

    async def _lead(self, tasks: asyncio.TaskGroup) -> None:
        context = self._context
        await retry_forever(partial(bootstrap, context, self._recover_after_s), "found the cluster")
        # Taking over a store is for start-up only: a map that is wiped later needs an operator's word again.
        self._recover_after_s = None
        self._leader = Leader(context, self._histograms, self._expected_nodes)
        for what, duty in self._leader.duties.items():
            tasks.create_task(retry_forever(duty, what))
