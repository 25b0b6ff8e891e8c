"""Publishes a home's unpublished records as revisions, all of a period's in one.

They are whole records, so publishing one again changes nothing, and any later home takes up what this one left.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings import revisions
from rankband_core.cluster.final_standings.revisions import Wanted
from rankband_core.errors import Failure, Reason, Unreachable
from rankband_core.model.keys import pack_time, slot_of
from rankband_core.model.names import UNPUBLISHED, board_of, period_of
from rankband_core.model.writes import Action, Change, Write
from rankband_core.shardmap.lease import Lease
from rankband_node.home.home import Home
from rankband_node.home.writer import ENTRY_BYTES_MAX
from rankband_node.rules.closed_records import set_unpublished, unpublished
from rankband_node.state.slot import Slot

log = logging.getLogger(__name__)
_RETRY_S = 1.0
_WAIT_S = 25.0
_CLEARED_AT_ONCE = 200
# By player and ladder.
_Records = dict[bytes, dict[str, bytes]]


class Publisher:
    def __init__(self, context: Context, home: Home, lease: Lease) -> None:
        self._context = context
        self._view = context.view
        self._home = home
        self._lease = lease
        self._wake = asyncio.Event()
        self._turn_done = asyncio.Event()
        self._trouble = ""

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_S):
                    await self._wake.wait()
            self._wake.clear()
            published: defaultdict[bytes, dict[str, bytes]] = defaultdict(dict)
            for period in dict.fromkeys(period_of(name) for own in self._waiting().values() for name in own):
                for player, own in (await self._publish(period)).items():
                    published[player] |= own
            await self._clear(published)
            self._turn_done.set()
            self._turn_done = asyncio.Event()

    async def published(self, slot: Slot, player: bytes, periods: Collection[str]) -> dict[str, int]:
        """Waits until none of the player's records is unpublished. Gives the revision of each period then."""
        periods = dict.fromkeys([*periods, *map(period_of, unpublished(slot, player))])
        if slot.value(UNPUBLISHED, player):
            self._wake.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_S):
                while slot.value(UNPUBLISHED, player) and self._home.serves(slot):
                    await self._turn_done.wait()
        if slot.value(UNPUBLISHED, player):
            raise Failure(
                Reason.OUTCOME_UNKNOWN, "it is recorded, and a closed period has yet to be revised; try again"
            )
        entries = {period: self._view.periods.get(period) for period in periods}
        return {period: entry.revision for period, entry in entries.items() if entry and entry.state == "closed"}

    def _waiting(self) -> _Records:
        return {one: unpublished(slot, one) for slot in self._home.serving for one in slot.tables.get(UNPUBLISHED, ())}

    async def _publish(self, period: str) -> _Records:
        """Gives the records that need no more publishing."""
        taken: _Records = {}

        async def wanted(*_: object) -> Wanted:
            # A home that has been replaced must not publish records that the next one has changed.
            await self._lease.held()
            by_ladder: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
            taken.clear()
            for player, own in self._waiting().items():
                taken[player] = {ladder: record for ladder, record in own.items() if period_of(ladder) == period}
                for ladder, record in taken[player].items():
                    by_ladder[ladder][player] = record
            return Wanted(by_ladder)

        board, entry = self._view.boards_by_id.get(board_of(period)), self._view.periods.get(period)
        try:
            if not board or (entry and entry.state == "expired"):
                await wanted()
            elif entry and entry.state == "closed":
                await revisions.revise(self._context, board, period, wanted)
        except (Failure, Unreachable) as error:
            if str(error) != self._trouble:
                log.warning("could not revise a closed period, and will keep trying: %s", error)
            self._trouble = str(error)
            return {}
        return taken

    async def _clear(self, published: _Records) -> None:
        writer, time = self._home.writer, pack_time(self._context.clock.now_us())
        left = iter(published.items())
        while some := list(islice(left, _CLEARED_AT_ONCE)):
            async with writer.between_batches:
                changes, size = [], 0
                for player, done in some:
                    if slot := self._home.slots[slot_of(player)]:
                        own = unpublished(slot, player)
                        if (rest := dict(item for item in own.items() if item not in done.items())) != own:
                            write = Write(Action.PUBLISH, player, "", (), b"", time, True)
                            effect = set_unpublished(slot, player, rest)
                            changes.append(Change(write, [effect], slot.heads[player], b""))
                            size += len(effect[1])
                for part in [[one] for one in changes] if size > ENTRY_BYTES_MAX else filter(None, [changes]):
                    await writer.commit_apart(part)
