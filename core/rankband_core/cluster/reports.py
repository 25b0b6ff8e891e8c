"""Asks every node how it is doing."""

import asyncio
from typing import TypeVar

from rankband_core.cluster.context import Context
from rankband_core.peers.messages import Call

R = TypeVar("R")
_TIMEOUT_S = 2.0


async def ask_all(context: Context, call: Call[R], unfit_too: bool = False) -> dict[str, R]:
    """The replies of those incarnations that gave one. An unfit node has no work, and would hold up the answer."""
    view = context.view
    willing = view.willing_incarnations()
    incarnations = [
        one.id for one in view.incarnations.values() if unfit_too or one in willing or not view.unfit(one.node)
    ]
    replies = await asyncio.gather(
        *(context.peers.attempt(incarnation, call, _TIMEOUT_S) for incarnation in incarnations)
    )
    return {incarnation: reply for incarnation, reply in zip(incarnations, replies, strict=True) if reply is not None}
