"""Counts a period's scores that are still in quarantine, which may yet change who won."""

from rankband_core.cluster.context import Context
from rankband_core.model.keys import SLOTS
from rankband_core.peers.band_queries import together
from rankband_core.peers.messages import CountHeld
from rankband_router.backends.homes import slots_by_home


async def count_held(context: Context, period: str, hidden: bool = False) -> int | None:
    """None if a home gave no answer: final standings need only the store, and must not wait for a failover."""
    homes = slots_by_home(context.view, range(SLOTS))
    counts = await together(
        context.peers.attempt(incarnation, CountHeld(own, period, hidden)) for incarnation, own in homes.items()
    )
    return None if None in counts else sum(filter(None, counts))
