"""Asks every node how it is doing."""

import asyncio
from typing import TypeVar

from rankband_core.cluster.context import Context
from rankband_core.peers.messages import Call

R = TypeVar("R")
_TIMEOUT_S = 2.0


async def ask_all(context: Context, call: Call[R]) -> dict[str, R]:
    """The replies of those lives that gave one."""
    lives = list(context.view.lives)
    replies = await asyncio.gather(*(context.peers.attempt(life, call, _TIMEOUT_S) for life in lives))
    return {life: reply for life, reply in zip(lives, replies, strict=True) if reply is not None}
