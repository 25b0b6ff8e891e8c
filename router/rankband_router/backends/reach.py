"""Tells the leading coordinator which nodes this router can call, as no node can find that out."""

import asyncio

from rankband_core.cluster.context import Context
from rankband_core.peers.messages import AskTime, TellReach

_TURN_S = 1.0


async def tell_reach(context: Context) -> None:
    """A node has as long to answer as it has for any call, so one that is only busy is not reported."""
    view, peers, router = context.view, context.peers, context.new_id()
    while True:
        await view.until(lambda: len(view.incarnations) > 1)
        await asyncio.sleep(_TURN_S)
        asked, call = list(view.incarnations), AskTime(context.clock.reading())
        replies = await asyncio.gather(*(peers.attempt(one, call) for one in asked))
        if view.leader:
            answered = dict(zip(asked, map(bool, replies), strict=True))
            await peers.attempt(view.leader.id, TellReach(router, answered), _TURN_S)
