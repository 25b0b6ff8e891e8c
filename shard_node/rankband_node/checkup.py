"""What a node can reach. The coordinator compares that with what the others can."""

import asyncio

from rankband_core.cluster.context import Context
from rankband_core.errors import Unreachable
from rankband_core.model import formats
from rankband_core.peers.supervision import AskReport, Checkup, Examine

# One shelf for all, so that every node tries the same replicas.
_PROBES_SHELF = "probes"


async def checkup(context: Context, node: str, call: Examine) -> Checkup:
    has_store, replies = await asyncio.gather(
        _can_write(context, node, call.timeout_s),
        asyncio.gather(*(context.peers.attempt(other, AskReport(), call.timeout_s) for other in call.others)),
    )
    return Checkup(has_store, [other for other, reply in zip(call.others, replies, strict=True) if reply is None])


async def _can_write(context: Context, node: str, timeout_s: float) -> bool:
    try:
        async with asyncio.timeout(timeout_s):
            await context.store.shelve(_PROBES_SHELF, {node: formats.encode(context.clock.now_us())})
    except (Unreachable, TimeoutError):
        return False
    return True
