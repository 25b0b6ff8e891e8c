"""Tells the leading coordinator which nodes this router can call, as no node can find that out."""

import asyncio

from rankband_core.cluster.context import Context
from rankband_core.peers.messages import AskTime, TellReach

_TURN_S = 1.0


async def tell_reach(context: Context) -> None:
    """Reports do not wait for a silent node, or one that is lost would leave the coordinator too long without any."""
    view, router = context.view, context.new_id()
    answered: dict[str, bool] = {}
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_call_nodes(context, answered))
        while True:
            await _next_turn(context)
            if view.leader and answered:
                await context.peers.attempt(view.leader.id, TellReach(router, dict(answered)), _TURN_S)


async def _call_nodes(context: Context, answered: dict[str, bool]) -> None:
    """A node has as long to answer as it has for any call, so one that is only busy is not reported."""
    while True:
        await _next_turn(context)
        asked, call = list(context.view.incarnations), AskTime(context.clock.reading())
        replies = await asyncio.gather(*(context.peers.attempt(one, call) for one in asked))
        answered.clear()
        answered.update(zip(asked, map(bool, replies), strict=True))


async def _next_turn(context: Context) -> None:
    await context.view.until(lambda: len(context.view.incarnations) > 1)
    await asyncio.sleep(_TURN_S)
