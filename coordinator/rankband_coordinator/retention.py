"""Drops the journals' buckets that are past the retention, and that no slot's latest snapshot needs."""

import asyncio
from contextlib import suppress
from itertools import chain, repeat

from rankband_coordinator.assignment import damaged_slots
from rankband_core.cluster.context import Context
from rankband_core.cluster.reports import ask_all
from rankband_core.errors import Damaged
from rankband_core.model.keys import SLOTS
from rankband_core.peers.band_queries import in_groups
from rankband_core.peers.supervision import AskReport, EndBucket, Resnapshot
from rankband_core.store import BUCKET_ENTRIES, Header, journals
from rankband_core.store.buckets import bucket_of, first_position
from rankband_core.store.journals import DAY_US, Kept

_FIRST_TURN_S, _TURN_MAX_S = 10, 60
_SNAPSHOTS_TIMEOUT_S = 120


class Retention:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store
        self._view = context.view
        self._retention_s = context.settings.journal_retention_s

    async def run(self) -> None:
        await self._announce(0)
        # The first turn comes soon, as a shorter retention may be meant to free a full disk.
        for pause_s in chain([_FIRST_TURN_S], repeat(_TURN_MAX_S)):
            await asyncio.sleep(min(self._retention_s, pause_s))
            cutoff_us = self._context.clock.confirmed_us() - self._retention_s * 10**6
            await self._drop_entries(cutoff_us)
            for day, shelf in (await journals.action_shelves(self._store)).items():
                if (day + 1) * DAY_US <= cutoff_us:
                    await self._store.drop_shelf(shelf)

    async def _announce(self, horizon_us: int) -> None:
        old = await journals.kept(self._store)
        if old != (new := Kept(self._retention_s, max(horizon_us, old.horizon_us if old else 0))):
            await journals.keep(self._store, new)

    async def _drop_entries(self, cutoff_us: int) -> None:
        view, store = self._view, self._store
        firsts = await store.journals()
        for journal in [journal for journal in firsts if journal in view.incarnations]:
            await self._end_old_bucket(journal, cutoff_us)
        aged = {journal: await self._aged(journal, first, cutoff_us) for journal, first in firsts.items()}
        aged = {journal: end for journal, end in aged.items() if bucket_of(end) > bucket_of(firsts[journal])}
        if not aged:
            return
        # A slot that nobody writes to is never snapshotted in turn, and its tail would be needed for ever.
        for journal in [journal for journal in aged if journal in view.incarnations]:
            await self._context.peers.attempt(journal, Resnapshot(aged[journal] - 1), _SNAPSHOTS_TIMEOUT_S)
        await view.sync()
        assignments = view.slots
        damaged = damaged_slots(assignments, await ask_all(self._context, AskReport()))
        if damaged:
            # A repair may bring to light a snapshot that a home was writing as it died, and that needs its journal.
            aged = {journal: end for journal, end in aged.items() if journal in view.incarnations}
        headers = [header async for header in in_groups(store.latest_header, range(SLOTS))]
        settled: dict[int, Header] = {
            slot: header
            for slot, header in enumerate(headers)
            if header and (header.epoch >= assignments[slot].epoch or slot in damaged)
        }
        # A slot on its way to a home will have a snapshot that cannot be seen yet, and that needs a tail.
        if len(settled) < SLOTS:
            return
        async for _ in in_groups(lambda slot: store.affirm_header(slot, settled[slot]), settled):
            pass
        await self._announce(cutoff_us)
        for journal, end in aged.items():
            needed = [header.position + 1 for header in settled.values() if header.journal == journal]
            await store.drop_journal(journal, min([end, *needed]))

    async def _end_old_bucket(self, journal: str, cutoff_us: int) -> None:
        """Only whole buckets are dropped, so a quiet node's last changes would be kept for good."""
        first = first_position(bucket_of(await self._store.last_position(journal)))
        with suppress(Damaged):
            async for position, data in self._store.read_journal(journal, first):
                if journals.time_of(data) > cutoff_us:
                    return
                if journals.read_entry(data).changes:
                    await self._context.peers.attempt(journal, EndBucket(position), _SNAPSHOTS_TIMEOUT_S)
                    return

    async def _aged(self, journal: str, first: int, cutoff_us: int) -> int:
        """Where the first bucket begins that is not all as old as the cutoff."""

        async def is_old(position: int) -> bool:
            while (entry := await self._store.read_entry(journal, position)) is not None:
                with suppress(Damaged):
                    return journals.time_of(entry) <= cutoff_us
                # A damaged entry is no younger than the next. Raising would keep every journal for ever.
                position += 1
            return False

        if not await is_old(first):
            return first
        last = await self._store.last_position(journal)
        # An ended journal's last bucket will never fill.
        if journal not in self._view.incarnations and await is_old(last):
            return last + BUCKET_ENTRIES
        low, high = bucket_of(first), bucket_of(last + 1)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if await is_old(first_position(middle + 1) - 1) else (low, middle)
        return first_position(low)
