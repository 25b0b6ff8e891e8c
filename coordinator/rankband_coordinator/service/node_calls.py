"""The calls of CoordinatorService about nodes and the whole cluster."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from msgspec.structs import replace

from rankband.v1 import coordinator_pb2 as api
from rankband_coordinator.balancing.balancer import Balancer
from rankband_coordinator.service import pins
from rankband_core.cluster import topics
from rankband_core.cluster.context import Context
from rankband_core.cluster.reports import ask_all
from rankband_core.cluster.status import cluster_status
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.keys import SLOTS
from rankband_core.model.names import NAME, NAME_RULE
from rankband_core.peers.supervision import AskReport
from rankband_core.shardmap.entries import CLUSTER, INCARNATIONS, NODES, NodeEntry
from rankband_core.shardmap.view import ShardMap

_FOLLOW_S = 1.0
_POLL_S = 0.2
# The status looks at every ladder.
_POLL_PER_BAND_S = 0.001


async def follow(work: Awaitable[object]) -> None:
    """Waits for long work for as long as one call does."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_FOLLOW_S):
            await work


def known_node(view: ShardMap, name: str) -> str:
    if not NAME.fullmatch(name):
        raise invalid("node", NAME_RULE)
    if name not in view.nodes and name not in view.incarnation_of:
        raise Failure(Reason.NODE_NOT_FOUND, f"node: there is none named {name}")
    return name


class NodeCalls:
    def __init__(self, context: Context, balancer: Balancer) -> None:
        self._context = context
        self._view = context.view
        self._balancer = balancer

    async def get_status(self, request: api.GetStatusRequest) -> api.GetStatusResponse:
        return await cluster_status(self._context)

    async def drain(self, request: api.DrainRequest) -> api.DrainResponse:
        view, name = self._view, known_node(self._view, request.node)
        others = [
            incarnation
            for incarnation in view.incarnation_of.values()
            if incarnation.node != name and not incarnation.leaving
        ]
        if all(view.nodes.get(incarnation.node, NodeEntry()).draining for incarnation in others):
            raise Failure(Reason.NOT_POSSIBLE, f"node: no other is up to take the share of {name}; add or undrain one")
        await self._set_draining(name, True)
        self._balancer.wake()
        reply = api.DrainResponse()
        await follow(self._watch_drain(name, reply.progress))
        if not reply.progress.done:
            if hindrance := self._balancer.stuck or self._balancer.no_room:
                raise Failure(Reason.NOT_POSSIBLE, f"{hindrance}. {name} stays draining until you undrain it")
            self._balancer.require_settled()
        return reply

    async def undrain(self, request: api.UndrainRequest) -> api.UndrainResponse:
        await self._set_draining(known_node(self._view, request.node), False)
        return api.UndrainResponse()

    async def forget_node(self, request: api.ForgetNodeRequest) -> api.ForgetNodeResponse:
        view, name = self._view, known_node(self._view, request.node)
        while name in view.nodes or name in view.incarnation_of:
            if name in view.incarnation_of:
                raise Failure(Reason.NOT_POSSIBLE, f"node: {name} is up; drain it and stop it first")
            for ladder in [key for key, ladder in view.ladders.items() if any(p.node == name for p in ladder.pins)]:
                await pins.edit(self._context, ladder, lambda old: [pin for pin in old if pin.node != name])
            if name not in view.incarnation_of:
                await view.swap({NODES + name: None}, also=[INCARNATIONS + name])
        return api.ForgetNodeResponse()

    async def forget_topic(self, request: api.ForgetTopicRequest) -> api.ForgetTopicResponse:
        await topics.forget(self._context, request.topic)
        return api.ForgetTopicResponse()

    async def pause(self, request: api.PauseRequest) -> api.PauseResponse:
        await self._set_paused(True)
        return api.PauseResponse()

    async def resume(self, request: api.ResumeRequest) -> api.ResumeResponse:
        await self._set_paused(False)
        return api.ResumeResponse()

    async def _watch_drain(self, name: str, progress: api.Progress) -> None:
        """Done only once the slots are served again, so that the node can be stopped at once."""
        while True:
            status = await cluster_status(self._context)
            node = next((node for node in status.nodes if node.id == name), api.NodeStatus())
            progress.keys_left, progress.slots_left = node.keys, node.slots
            if not (node.slots or node.bands):
                reports = (await ask_all(self._context, AskReport())).values()
                if sum(len(report.serving) + len(report.damaged) for report in reports) == SLOTS:
                    progress.done = True
                    return
            await asyncio.sleep(_POLL_S + _POLL_PER_BAND_S * node.bands)

    async def _set_draining(self, name: str, draining: bool) -> None:
        view = self._view
        while (entry := view.nodes.get(name, NodeEntry())).draining != draining:
            await view.swap({NODES + name: replace(entry, draining=draining)})

    async def _set_paused(self, paused: bool) -> None:
        view = self._view
        while view.cluster and view.cluster.paused != paused:
            await view.swap({CLUSTER: replace(view.cluster, paused=paused)})
