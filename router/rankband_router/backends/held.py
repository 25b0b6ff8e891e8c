"""Counts what only the homes know of a period: its scores in quarantine, and its entrants."""

from collections.abc import Callable

from rankband_core.cluster.context import Context
from rankband_core.peers.band_queries import together
from rankband_core.peers.messages import Call, CountEntrants, CountHeld


async def count_held(context: Context, period: str, hidden: bool = False) -> int | None:
    """None if a home gave no answer: final standings need only the store, and must not wait for a failover."""
    return await _sum(context, lambda slots: CountHeld(slots, period, hidden))


async def count_entrants(context: Context, period: str) -> int | None:
    """None if a home gave no answer."""
    return await _sum(context, lambda slots: CountEntrants(slots, period))


async def _sum(context: Context, call: Callable[[list[int]], Call[int]]) -> int | None:
    homes = context.view.homes
    counts = await together(context.peers.attempt(incarnation, call(own)) for incarnation, own in homes.items())
    return None if None in counts else sum(filter(None, counts))
