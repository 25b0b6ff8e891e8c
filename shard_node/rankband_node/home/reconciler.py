"""What the map asks of every slot: refill the loading bands, refuse the closing periods, drop what is gone.

The coordinator lets a band go live, or copies a period out, only when every slot has reported this done.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np

from rankband_core.cluster.context import Context
from rankband_core.shardmap import entries
from rankband_node.aside import Priority
from rankband_node.home.home import Home
from rankband_node.ranges import REFILL_SLOTS, within
from rankband_node.state.slot import Slot
from rankband_node.state.sorted_rows import SortedRows

# Writes share rounds with a refill, so this bounds how long it delays them.
_CHUNK_KEYS = 10_000
_SLOT_KEYS = 20  # To look into a slot takes as long as to send so many.
_BANDS_AT_ONCE = 8


class Reconciler:
    def __init__(self, context: Context, home: Home) -> None:
        self._view = context.view
        self._home = home
        self._done: dict[int, int] = {}
        self._done_revision = 0
        self._changed: dict[str, None] = {}  # ladders whose entries have changed since the last turn began
        self._may_drop = False
        self._scanned = 0

    @property
    def settled(self) -> tuple[dict[int, int], int]:
        """Slots with their epochs, and the revision up to which their work is done."""
        return self._done, self._done_revision

    async def run(self) -> None:
        with self._view.listening(self._notice):
            while True:
                self._home.slots_changed.clear()
                await self._do_all()
                await self._home.slots_changed.wait()

    def _notice(self, keys: list[str]) -> None:
        self._may_drop |= any(key.startswith((entries.BOARDS, entries.PERIODS)) for key in keys)
        self._changed |= {key.removeprefix(entries.LADDERS): None for key in keys if key.startswith(entries.LADDERS)}
        self._home.slots_changed.set()

    async def _do_all(self) -> None:
        view, home = self._view, self._home
        revision, slots = view.revision, home.serving
        has_work = bool(view.loading or view.closing)
        # Only a new slot looks at every loading ladder, or each change of the map would cost as much as all of them.
        changed, self._changed = self._generations(self._changed), {}
        new = {slot.number for slot in slots if self._done.get(slot.number) != slot.epoch}
        every = self._generations(view.loading) if new else {}
        for at in range(0, len(slots), REFILL_SLOTS):
            holders: defaultdict[str, list[Slot]] = defaultdict(list)
            for slot in slots[at : at + REFILL_SLOTS]:
                for ladder in (every if slot.number in new else changed).keys() & slot.tables.keys():
                    holders[ladder].append(slot)
            for ladder in sorted(holders):
                await self._refill(holders[ladder], ladder, (every or changed)[ladder])
        if has_work:
            # A batch that was decided by an earlier map may still be on its way to the journal.
            async with home.writer.between_batches:
                pass
            await home.key_delivery.confirmed()
        self._done = {slot.number: slot.epoch for slot in slots if home.serves(slot)}
        self._done_revision = revision
        if self._may_drop:
            self._may_drop = False
            dropped = cache(view.dropped)
            for slot in home.serving:
                slot.drop(dropped)
                await asyncio.sleep(0)

    def _generations(self, ladders: Iterable[str]) -> dict[str, int]:
        return {name: self._view.ladder_revision(name) for name in ladders if name in self._view.loading}

    async def _refill(self, slots: list[Slot], name: str, generation: int) -> None:
        """Sends the keys in about their order, so that the band's node and Redis pass over their sets once."""
        view, key_delivery = self._view, self._home.key_delivery
        await self._make_room(_SLOT_KEYS * len(slots))
        if not (layout := view.layout(name)) or view.ladder_revision(name) != generation:
            return
        spans = [(band.start, end) for band, end in view.ladders[name].spans() if band.loading]
        rows = SortedRows(name, layout, self._home.slots)
        await rows.fill(slots, Priority(), spans[0][0], spans[-1][1])
        # Each chunk has a part for several bands, so that their Redis servers work at the same time.
        parts = np.array_split(rows.cells, min(len(spans), _BANDS_AT_ONCE))
        for at in range(0, len(parts[0]), step := -(-_CHUNK_KEYS // len(parts))):
            await self._make_room(len(cells := np.concatenate([part[at : at + step] for part in parts])))
            if view.ladder_revision(name) != generation:
                return
            # Read and queued with no await between, so no key is queued after the write that removed it.
            keys = sorted(layout.keys(*rows.records(cells)))
            for span in spans:
                key_delivery.queue[name].update(dict.fromkeys(within(keys, *span), True))
            key_delivery.send()

    async def _make_room(self, keys: int) -> None:
        if self._scanned >= _CHUNK_KEYS:
            self._scanned = 0
            await asyncio.sleep(0)
            await self._home.key_delivery.room(_CHUNK_KEYS)
        self._scanned += keys
