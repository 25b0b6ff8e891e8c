"""Reads slots back from the store. Start-up, failover, a planned move and a restore all come this way."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from rankband_core.cluster.context import Context
from rankband_core.errors import Damaged
from rankband_core.model.formats import Entry, Snapshot
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.model.names import pointer
from rankband_core.shardmap.lease import IncarnationEnded
from rankband_core.store import Header, Store, journals
from rankband_core.store.buckets import bucket_of
from rankband_core.store.migration import format_1
from rankband_node.state.entries import KeyStates, apply, note_keys
from rankband_node.state.slot import Memory, Slot

# One is decoded while the others are on their way.
_LOADED_AT_ONCE = 4


class Recovered(NamedTuple):
    slot: Slot
    dirty: KeyStates  # keys that the bands may have wrong; only which keys counts, not their states


async def recover(context: Context, epochs: Mapping[int, int], memory: Memory) -> list[Recovered]:
    """The state of each slot. None of it has counted until it is snapshotted under its new epoch."""
    done: dict[int, Recovered] = {}
    while numbers := [number for number in epochs if number not in done]:
        headers = await _headers(context, numbers)
        loaded: dict[int, Recovered] = {}
        for number, header in headers.items():
            if header and header.epoch >= epochs[number]:
                raise IncarnationEnded(f"slot {number} has had a later home")
        for at in range(0, len(numbers), _LOADED_AT_ONCE):
            group = numbers[at : at + _LOADED_AT_ONCE]
            found = await asyncio.gather(*(_load(context, n, epochs[n], headers[n], memory) for n in group))
            loaded |= {recovered.slot.number: recovered for recovered in found if recovered}
        tails: defaultdict[str, list[tuple[int, Recovered]]] = defaultdict(list)
        for number, recovered in loaded.items():
            if header := headers[number]:
                tails[header.journal].append((header.position, recovered))
        # Each with the slots whose snapshots could have been replaced, which would explain it.
        lacks = [([n], Damaged(_snapshot_name(n), "a block is missing")) for n in numbers if n not in loaded]
        if lost := await _written_to(context.store, [number for number in numbers if not headers[number]]):
            lacks.append((lost, Damaged(_snapshot_name(lost[0]), "it is missing")))
        for journal, starts in tails.items():
            if missing := await _replay(context, journal, starts):
                tailed = [recovered.slot.number for _, recovered in starts]
                lacks.append((tailed, Damaged(journals.entry_name(journal, missing), "it is missing")))
        # A later snapshot may have let the store drop part of what was just read.
        latest = await _headers(context, numbers)
        whole = {number for number in numbers if latest[number] == headers[number]}
        if damage := next((damage for some, damage in lacks if whole.issuperset(some)), None):
            raise damage
        whole.difference_update(*(some for some, _ in lacks))
        done |= {number: recovered for number, recovered in loaded.items() if number in whole}
    return list(done.values())


async def _headers(context: Context, numbers: list[int]) -> dict[int, Header | None]:
    return dict(zip(numbers, await asyncio.gather(*map(context.store.latest_header, numbers)), strict=True))


def _snapshot_name(number: int) -> str:
    return f"the store's snapshot of slot {number}"


async def _written_to(store: Store, numbers: list[int]) -> list[int]:
    """Some of these slots, if any has had a snapshot: each gets one before its first write, or any journal's drop."""
    if not numbers or ((kept := await journals.kept(store)) and kept.horizon_us):
        return numbers
    for journal, first in (await store.journals()).items():
        async for position, data in store.read_journal(journal, first):
            players = journals.read_entry(data, journals.entry_name(journal, position)).changes.writes.players
            if found := set(map(slot_of, players)).intersection(numbers):
                return sorted(found)
    return []


async def _load(context: Context, number: int, epoch: int, header: Header | None, memory: Memory) -> Recovered | None:
    if header is None:
        snapshot = Snapshot(seed=context.clock.random_bits(63))
    else:
        blocks = await context.store.read_snapshot(number, header)
        if blocks is None:
            return None
        snapshot = format_1.read_snapshot(b"".join(blocks), _snapshot_name(number))
    dirty = {ladder: dict.fromkeys(keys, True) for ladder, keys in snapshot.unconfirmed.items()}
    return Recovered(Slot(number, epoch, snapshot, memory), defaultdict(dict, dirty))


async def _replay(context: Context, journal: str, starts: list[tuple[int, Recovered]]) -> int | None:
    """Applies a journal's tail to each slot, from after the position of its snapshot. Returns where it has a gap."""
    waiting = deque(sorted(starts, key=lambda start: start[0]))
    slots: list[Slot | None] = [None] * SLOTS
    unconfirmed: deque[tuple[int, Entry]] = deque()
    reached, newest, last = waiting[0][0], waiting[-1][0], await context.store.last_position(journal)
    async for position, data in context.store.read_journal(journal, reached + 1):
        reached = position
        while waiting and waiting[0][0] < position:
            slot = waiting.popleft()[1].slot
            slots[slot.number] = slot
        entry = journals.read_entry(data, journals.entry_name(journal, position))
        apply(entry, pointer(journal, position), slots)
        unconfirmed.append((position, entry))
        while unconfirmed[0][0] <= entry.confirmed:
            unconfirmed.popleft()
        await asyncio.sleep(0)  # The lease must be renewed meanwhile.
    # Only the last entry can have an unknown outcome. And the bucket that a tail begins in is never dropped.
    if reached + 1 < last or (last < newest and bucket_of(newest) == bucket_of(newest + 1)):
        return min(reached, last) + 1
    layout_of = cache(context.view.layout)
    dirty = {recovered.slot.number: recovered.dirty for _, recovered in starts}
    for _, entry in unconfirmed:
        by_slot: defaultdict[int, list[int]] = defaultdict(list)
        for n, player in enumerate(entry.changes.writes.players):
            by_slot[slot_of(player)].append(n)
        for number in sorted(by_slot.keys() & dirty.keys()):
            note_keys(entry.changes.some(by_slot[number]), layout_of, dirty[number])
    return None
