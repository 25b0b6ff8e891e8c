"""Asks for what only all homes together know: a period's entrants, its scores in quarantine, or a whole small table."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.model.keys import SLOTS
from rankband_core.peers.band_queries import together
from rankband_core.peers.messages import Call, Counted, CountHeld, Scanned
from rankband_router.scheduler.retry import home_not_ready, retrying

P = TypeVar("P", Counted, Scanned)


async def ask_slots(
    context: Context, call: Callable[[list[int]], Call[P]], slots: Sequence[int], through_failover: bool = True
) -> list[P]:
    """Replies that cover each slot once, or NOT_READY: an answer with a slot missing would pass for whole.

    Only the missing slots are asked for again, since throughout a drain some slot is always moving.
    """
    parts: list[P] = []
    left = list(slots)

    async def attempt(_: float) -> list[P]:
        homes = context.view.slots_by_home(left)
        replies = await together(context.peers.attempt(home, call(own)) for home, own in homes.items())
        if None in replies and not through_failover:
            raise Failure(Reason.NOT_READY, "a node is down or loading")
        parts.extend(filter(None, replies))
        left[:] = [n for own, part in zip(homes.values(), replies, strict=True) for n in (part.moving if part else own)]
        if left:
            raise home_not_ready()
        return parts

    return await retrying(context, attempt)


async def count(context: Context, call: Callable[[list[int]], Call[Counted]], through_failover: bool = True) -> int:
    return sum(part.count for part in await ask_slots(context, call, range(SLOTS), through_failover))


async def count_if_known(context: Context, call: Callable[[list[int]], Call[Counted]]) -> int | None:
    """None if a home is down or a slot damaged, for a reply whose other parts must not wait for that."""
    try:
        return await count(context, call, through_failover=False)
    except Failure:
        return None


async def count_held(context: Context, period: str) -> int | None:
    return await count_if_known(context, partial(CountHeld, period=period, hidden=False))
