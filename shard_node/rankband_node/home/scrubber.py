"""Reads back what a next home would need, and snapshots the slots whose copy in the store is damaged.

While a slot is served its memory is whole, so the damage costs nothing. After a failover it would cost the slot.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from msgspec import Raw

from rankband_core.cluster.context import Context
from rankband_core.errors import Damaged
from rankband_core.model import formats
from rankband_core.store import Header
from rankband_node.aside import aside
from rankband_node.home.home import Home
from rankband_node.state.slot import Slot

log = logging.getLogger(__name__)
_REST_S = 60
_BYTES_PER_S = 1 << 20
# What the smallest read counts as.
_READ_BYTES_MIN = 1 << 10


class Scrubber:
    def __init__(self, context: Context, home: Home) -> None:
        self._store = context.store
        self._home = home

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_REST_S)
            for slot in self._home.serving:
                if not await self._has_snapshot(slot):
                    await self._mend([slot], f"the snapshot of slot {slot.number}")
            await self._check_tail()

    async def _has_snapshot(self, slot: Slot) -> bool:
        header: Header | None = None
        with suppress(Damaged):
            header = await self._store.latest_header(slot.number)
            if (
                header
                and header.epoch >= slot.epoch
                and (blocks := await self._store.read_snapshot(slot.number, header))
            ):
                await _check(await aside(sum(map(len, blocks)), partial(b"".join, blocks)))
                return True
        # A later snapshot may have replaced its blocks.
        return header is not None and header.epoch == slot.epoch and header.position < slot.snapshot_position

    async def _check_tail(self) -> None:
        home, journal, position = self._home, self._home.incarnation.id, 0
        last = home.writer.position
        # Snapshots overtake the check on a busy node, and the entries before them are only history.
        while (
            position := max(position, min([slot.snapshot_position for slot in home.serving], default=last)) + 1
        ) <= last:
            try:
                await _check(await self._store.read_entry(journal, position) or b"")
            except Damaged:
                needing = [slot for slot in home.serving if slot.snapshot_position < position]
                await self._mend(needing, f"entry {position} of journal {journal}")

    async def _mend(self, slots: list[Slot], what: str) -> None:
        if slots := list(filter(self._home.serves, slots)):
            log.warning("%s is damaged in the store, so a new snapshot is written. Check the store's disks", what)
            await self._home.snapshot_again(slots)


async def _check(data: bytes) -> None:
    formats.decode(data, Raw)
    await asyncio.sleep(max(len(data), _READ_BYTES_MIN) / _BYTES_PER_S)
