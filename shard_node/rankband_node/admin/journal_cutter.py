"""Cuts a player out of the store's journals. Every cut is a compare-and-swap, and can be repeated.

The player's slot has a snapshot past all of these changes, and no other slot's recovery applies them.
"""

import math
from collections.abc import Awaitable, Callable
from functools import partial

from xxhash import xxh3_64_hexdigest

from rankband_core.cluster.context import Context
from rankband_core.model import formats
from rankband_core.model.names import pointer, pointer_parts
from rankband_core.peers.band_queries import in_groups
from rankband_core.store import journals, seals
from rankband_node.admin.rewriting import rewrite

# The pointers that are yet to be cut. A chain with a cut entry in it no longer leads to the earlier ones.
_PLANS_SHELF = "erasing"
_PLAN_POINTERS = 50_000
# How far the clocks of two homes may differ.
_SKEW_US = 10 * 10**6


class JournalCutter:
    """`still_home` raises if the erasure has passed to another home, as the player may then have started afresh."""

    def __init__(self, context: Context, player: bytes, still_home: Callable[[], Awaitable[None]]) -> None:
        self._context = context
        self._store = context.store
        self._view = context.view
        self._player = player
        self._still_home = still_home

    async def cut(self, head: bytes, digest: bytes) -> None:
        store, prefix = self._store, digest.hex()
        kept = await store.journals()
        await self._view.sync()
        ended = [journal for journal in kept if journal not in self._view.incarnations]
        await self._still_home()
        # An append whose outcome was never known may have counted for nothing, so that no chain leads to it.
        seal = partial(seals.seal, store, self._context.clock.now_us())
        found, rest = [last async for last in in_groups(seal, ended)], head
        async for link in journals.chain(store, self._player, head):
            found.append(link.pointer)
            rest = link.previous
        found += await self._stranded(kept, rest)
        await self._still_home()
        plans = [formats.encode(found[at : at + _PLAN_POINTERS]) for at in range(0, len(found), _PLAN_POINTERS)]
        await store.shelve(_PLANS_SHELF, {prefix + xxh3_64_hexdigest(plan): plan for plan in plans})
        planned = {name: plan async for name, plan in store.read_shelf(_PLANS_SHELF, prefix)}
        for plan in planned.values():
            async for _ in in_groups(self._cut_entry, formats.decode(plan, list[bytes])):
                pass
        await store.shelve(_PLANS_SHELF, dict.fromkeys(planned))

    async def _stranded(self, kept: dict[str, int], broken: bytes) -> list[bytes]:
        """Where a link of the chain or its head has been dropped or sealed over, there may still be earlier ones."""
        retention, found = await journals.kept(self._store), []
        sealed = broken and seals.is_seal(await self._store.read_entry(*pointer_parts(broken)))
        horizon_us = math.inf if sealed else retention.horizon_us if retention else 0
        for journal, first in kept.items() if horizon_us else ():
            async for position, entry in self._store.read_journal(journal, first):
                if journals.time_of(entry) > horizon_us + _SKEW_US:
                    break
                if journals.mentions(entry, self._player):
                    found.append(pointer(journal, position))
        return found

    async def _cut_entry(self, pointer: bytes) -> None:
        where = pointer_parts(pointer)
        read, swap = partial(self._store.read_entry, *where), partial(self._store.swap_entry, *where)
        await rewrite(read, swap, lambda entry: journals.without(entry, self._player))
