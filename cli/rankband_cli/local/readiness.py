"""Whether a cluster is whole: every node is up, every slot is served, moving or damaged, and no band is loading."""

import asyncio
from collections.abc import Sequence
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from rankband_core.cluster.context import Context
from rankband_core.peers.supervision import AskReport

_HEALTH_TIMEOUT_S = 2.0
_OPTIONS = (("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1))


async def is_whole(context: Context, nodes: Sequence[str], starting: bool = True) -> bool:
    """Once it has started, the refill of a live top is routine."""
    view = context.view

    def is_loading() -> bool:
        return any(starting or ladder.live.loading for ladder in view.loading.values())

    incarnations = list(view.incarnations)
    if (
        not view.founded
        or view.leader is None
        or is_loading()
        or any(node not in view.incarnation_of for node in nodes)
    ):
        return False
    answers = await asyncio.gather(*(context.peers.attempt(incarnation, AskReport()) for incarnation in incarnations))
    serving = {
        incarnation: report.serving | report.damaged
        for incarnation, report in zip(incarnations, answers, strict=True)
        if report
    }
    return (
        len(serving) == len(incarnations)
        and all(
            assignment.incarnation in serving
            and (assignment.by_plan or serving[assignment.incarnation].get(slot) == assignment.epoch)
            for slot, assignment in enumerate(view.slots)
        )
        and not is_loading()
        and not any(ladder.outlives(view.incarnations) for ladder in view.ladders.values())
    )


async def is_healthy(address: str) -> bool:
    async with grpc.aio.insecure_channel(address, _OPTIONS) as channel:
        stub: Any = health_pb2_grpc.HealthStub(channel)
        try:
            reply = await stub.Check(health_pb2.HealthCheckRequest(), timeout=_HEALTH_TIMEOUT_S)
        except grpc.aio.AioRpcError:
            return False
        return bool(reply.status == reply.SERVING)
