"""Keeps about a board's `live_top` players of each ladder in bands, by moving the start of its tail.

Moving it up is a trim, and moving it down is a refill, so a node needs no other rule. A ladder is first marked as
tiered with an empty tail, and nothing is trimmed until every home has a sorted copy to answer from.
"""

import asyncio
import logging
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from rankband_coordinator.balancing.plans import title
from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context
from rankband_core.model.keys import END
from rankband_core.model.names import board_of, period_of
from rankband_core.peers.band_queries import Gap, count_each, in_groups, keys_at
from rankband_core.peers.copy_queries import copy_key_at, query_copies
from rankband_core.peers.messages import CopyQuery
from rankband_core.shardmap.entries import LADDERS, Ladder

log = logging.getLogger(__name__)
_TURN_S = 0.5
_LADDERS_AT_ONCE = 500
# A refill adds at most this many keys, or as many as the bands have, so the balancer can spread them before the next.
_REFILL_KEYS = 1_000_000


def wanted_keys(live_top: int, count: int, whole: bool) -> int | None:
    """How many keys the bands should have, or None if `count` will do. With `whole`, that is the whole ladder.

    They have a third more than the top, so that players can leave it for a while before a refill is needed.
    """
    most = count + max(count, _REFILL_KEYS)
    if not live_top:
        return None if whole else most
    wanted = live_top + live_top // 3 + 1
    if count > 2 * wanted - live_top or (not whole and count <= live_top + live_top // 8):
        return min(wanted, most)
    return None


class Tiering:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._view = context.view

    async def run(self) -> None:
        view, clock = self._view, self._context.clock
        while True:
            await view.until(lambda: view.tiered or any(board.definition.live_top for board in view.boards.values()))
            began_s, names = clock.elapsed_s(), self._candidates()
            while some := list(islice(names, _LADDERS_AT_ONCE)):
                await self._turn(some)
            await asyncio.sleep(max(_TURN_S, clock.elapsed_s() - began_s))

    def _candidates(self) -> Iterator[str]:
        view = self._view
        boards = {board.id for board in view.boards.values() if board.definition.live_top}
        periods = [names for period, names in view.ladders_of.items() if board_of(period) in boards]
        return iter({**view.tiered, **{name: None for names in periods for name in names}})

    def _is_settled(self, name: str) -> bool:
        view = self._view
        return name in view.ladders and not (
            name in view.loading or period_of(name) in view.periods or view.dropped(name)
        )

    async def _turn(self, names: list[str]) -> None:
        ladders = {name: self._view.ladders[name] for name in names if self._is_settled(name)}
        counted, _ = await count_each(self._context.peers, ladders, checked=False)
        due = []
        for name, counts in counted.items():
            if board := self._view.boards_by_id.get(board_of(name)):
                ladder = ladders[name]
                wanted = wanted_keys(board.definition.live_top, sum(counts), ladder.end == END)
                if wanted is not None or ladder.tail == END:
                    due.append((name, ladder, counts, wanted))
        async for _ in in_groups(lambda arguments: self._change(*arguments), due):
            pass

    async def _change(self, name: str, ladder: Ladder, counts: list[int], wanted: int | None) -> None:
        view = self._view
        tail = None if wanted is None else END
        if wanted is not None and ladder.tail is not None:
            tail = await self._end_after(name, ladder, counts, wanted) or ladder.tail
        # A move changes the entry at every step, so this goes by the entry as it is now.
        if tail == ladder.tail or not self._is_settled(name) or (now := view.ladders[name]).tail != ladder.tail:
            return
        new = now.ending_at(tail) if tail and now.tail else replace(now, tail=tail)
        if await view.swap({LADDERS + name: new}) and (new.end == END) != (now.end == END):
            log.info("%s now has %s", title(view, name), "every player in bands" if new.end == END else "a tail")
            await catalog.shelve_ladders(self._context.store, {name: new})

    async def _end_after(self, name: str, ladder: Ladder, counts: list[int], wanted: int) -> bytes | None:
        """Where the bands must end to have so many keys. None if that cannot be known yet."""
        view, peers = self._view, self._context.peers
        copies = await query_copies(peers, view, [CopyQuery(name)])
        if isinstance(copies, Gap) or copies[0].age_s is None or not (layout := view.layout(name)):
            return None
        if copies[0].count <= wanted:
            return END
        if wanted < sum(counts):
            keys = await keys_at(peers, name, ladder, counts, [wanted - 1])
            return None if isinstance(keys, Gap) else min(layout.cut_after(keys[0]), ladder.end)
        key = await copy_key_at(peers, view, name, ladder.end, wanted - sum(counts))
        # If the copies end too soon, they are out of date.
        return layout.cut_after(key.ljust(layout.reached_end, b"\0")) if key and key != END else None
