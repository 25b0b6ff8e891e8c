"""Snapshots the slots in turn, off the commit path: a byte of snapshot for each byte of journal.

So an update costs two sequential writes at any board size, and a journal's tail is never much longer than the state.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from operator import attrgetter

from rankband_core.cluster.context import Context, retry_forever
from rankband_core.model.keys import SLOTS
from rankband_core.shardmap.lease import IncarnationEnded
from rankband_core.store import BLOCK_BYTES_MAX, Header
from rankband_node.aside import LowPriority, Priority
from rankband_node.home.key_delivery import KeyDelivery
from rankband_node.state.listing import Listing
from rankband_node.state.slot import Slot
from rankband_node.state.snapshot_blocks import blocks_of

# What the smallest snapshot counts as, or a nearly empty slot would be written again for every few scores.
_COST_MIN_BYTES = 32 << 10
# Encoding holds up the loop, so no more than this is encoded at once, beyond one slot.
_TURN_BYTES = 1 << 20
_Unconfirmed = Mapping[int, dict[str, list[bytes]]]  # by slot and ladder


class Snapshots:
    def __init__(
        self,
        context: Context,
        incarnation: str,
        slots: Sequence[Slot | None],
        key_delivery: KeyDelivery,
        position: Callable[[], int],
    ) -> None:
        self.owed_bytes = 0
        self._context = context
        self._incarnation = incarnation
        self._slots = slots
        self._key_delivery = key_delivery
        self._position = position
        self._costs = [_COST_MIN_BYTES] * SLOTS
        self._next = 0
        self._next_cost = _COST_MIN_BYTES
        self._wake = asyncio.Event()

    def owe(self, journal_bytes: int) -> None:
        self.owed_bytes += journal_bytes
        if self.owed_bytes >= self._next_cost:
            self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            # A full turn pays any debt.
            self.owed_bytes = min(self.owed_bytes, sum(self._costs[slot.number] for slot in self._slots if slot))
            due = self._due()
            if due:
                await self.write(due, priority=LowPriority())
            else:
                self._wake.clear()

    def _due(self) -> list[Slot]:
        due: list[Slot] = []
        spent = 0
        for _ in range(SLOTS):
            if slot := self._slots[self._next]:
                cost = self._next_cost = self._costs[slot.number]
                if cost > self.owed_bytes or spent >= _TURN_BYTES:
                    break
                self.owed_bytes -= cost
                spent += cost
                due.append(slot)
            self._next = (self._next + 1) % SLOTS
        return due

    async def write(
        self, slots: Iterable[Slot], unconfirmed: _Unconfirmed | None = None, priority: Priority | None = None
    ) -> None:
        """Returns once the store has a snapshot of each slot from no earlier than now, whichever call wrote it.

        Unless their unconfirmed keys are given, it first waits for those to be confirmed.
        """
        async with AsyncExitStack() as held:
            for slot in (slots := sorted(slots, key=attrgetter("number"))):
                await held.enter_async_context(slot.snapshotting)
            await self._write(slots, unconfirmed, priority or Priority())

    async def _write(self, slots: Iterable[Slot], unconfirmed: _Unconfirmed | None, priority: Priority) -> None:
        writes, encoded_bytes = [], 0
        for slot in slots:
            if encoded_bytes > _TURN_BYTES:
                encoded_bytes = 0
                await asyncio.sleep(0)  # Many large slots may leave at once, and the lease must be renewed meanwhile.
            listing = Listing(slot.members)
            if slot.snapshot_position < self._position():
                await listing.prepare(priority, slot.packed_bytes)
            if self._incarnation not in self._context.view.incarnations:
                # The map may be another cluster's by now, and the slots would have dropped the boards that it lacks.
                raise IncarnationEnded("it is no longer in the shard map")
            if slot.members.held and slot.snapshot_position < (position := self._position()):
                slot.snapshot_position, slot.snapshot_outdated = position, False
                slot.repack()
                snapshot = slot.snapshot(unconfirmed.get(slot.number, {}) if unconfirmed else {}, listing)
                blocks = await blocks_of(snapshot, BLOCK_BYTES_MAX)
                encoded_bytes += (size := sum(map(len, blocks)))
                self._costs[slot.number] = max(size, _COST_MIN_BYTES)
                header = Header(slot.epoch, position, self._incarnation, len(blocks))
                writes.append(partial(self._context.store.write_snapshot, slot.number, header, blocks))
        if unconfirmed is None:
            await self._key_delivery.confirmed()
        await asyncio.gather(*(retry_forever(write, "write a snapshot") for write in writes))
