"""Whether a cluster is whole: every node is up, every slot is served, and no band is loading."""

import asyncio
from collections.abc import Sequence
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from rankband_core.cluster.context import Context
from rankband_core.peers.messages import AskReport

_HEALTH_TIMEOUT_S = 2.0
_OPTIONS = (("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1))


async def is_whole(context: Context, nodes: Sequence[str]) -> bool:
    view = context.view
    lives = list(view.lives)
    if not view.founded or view.leader is None or view.loading or any(node not in view.life_of for node in nodes):
        return False
    answers = await asyncio.gather(*(context.peers.attempt(life, AskReport()) for life in lives))
    serving = {life: report.serving for life, report in zip(lives, answers, strict=True) if report}
    return (
        len(serving) == len(lives)
        and all(serving.get(tenure.life, {}).get(slot) == tenure.epoch for slot, tenure in enumerate(view.slots))
        and not view.loading
        and not any(ladder.outlives(view.lives) for ladder in view.ladders.values())
    )


async def is_healthy(address: str) -> bool:
    async with grpc.aio.insecure_channel(address, _OPTIONS) as channel:
        stub: Any = health_pb2_grpc.HealthStub(channel)
        try:
            reply = await stub.Check(health_pb2.HealthCheckRequest(), timeout=_HEALTH_TIMEOUT_S)
        except grpc.aio.AioRpcError:
            return False
        return bool(reply.status == reply.SERVING)
