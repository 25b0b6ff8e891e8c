"""What a coordinator does and answers while it leads."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from google.protobuf.message_factory import GetMessageClass

from rankband_coordinator.balancing.balancer import Balancer
from rankband_coordinator.balancing.census import Census
from rankband_coordinator.balancing.sampler import Sampler
from rankband_coordinator.failover import Failover
from rankband_coordinator.fitness import Fitness, Routers
from rankband_coordinator.janitor import Janitor
from rankband_coordinator.periods.closing import Closing
from rankband_coordinator.periods.precreation import PeriodPrecreation
from rankband_coordinator.retention import Retention
from rankband_coordinator.service.band_calls import BandCalls
from rankband_coordinator.service.node_calls import NodeCalls
from rankband_coordinator.service.verifier import Verifier
from rankband_coordinator.tiering import Tiering
from rankband_core.cluster.context import Context
from rankband_core.cluster.forwarding import COORDINATOR_SERVICE
from rankband_core.cluster.histograms import Histograms
from rankband_core.errors import Unreachable
from rankband_core.peers.messages import Forward
from rankband_core.server.services import service

log = logging.getLogger(__name__)
_AFTER_FAULT_S = 5


class Leader:
    def __init__(self, context: Context, histograms: Histograms, expected_nodes: int) -> None:
        census = Census(context, histograms)
        sampler = Sampler(context, census, histograms)
        balancer, verifier = Balancer(context, census, sampler), Verifier(context)
        self.routers = Routers(context.clock)
        self.duties: dict[str, Callable[[], Awaitable[None]]] = {
            "fail over": lambda: Failover(context, expected_nodes).run(),
            "examine the nodes": lambda: Fitness(context, self.routers).run(),
            "close periods": Closing(context).run,
            "prepare the next periods": PeriodPrecreation(context).run,
            "keep the live tops": partial(_contained, Tiering(context).run),
            "tidy up": Janitor(context).run,
            "drop old journal entries": partial(_contained, Retention(context).run),
            "sample histograms": partial(_contained, sampler.run),
            "balance": partial(_contained, balancer.run),
            "verify": partial(_contained, verifier.run),
        }
        parts = BandCalls(context, census, balancer), NodeCalls(context, balancer), verifier
        self._service = service(COORDINATOR_SERVICE, *parts)

    async def answer(self, call: Forward) -> bytes:
        request = GetMessageClass(COORDINATOR_SERVICE.methods_by_name[call.method].input_type).FromString(call.request)
        reply: bytes = (await self._service.handlers[call.method](request)).SerializeToString()
        return reply


async def _contained(duty: Callable[[], Awaitable[None]]) -> None:
    """For a duty that the cluster can do without: its failure must not stop failover, or an embedded service."""
    while True:
        try:
            return await duty()
        except Unreachable:
            raise
        except Exception:
            log.exception("a duty of the coordinator failed, and will start again")
        await asyncio.sleep(_AFTER_FAULT_S)
