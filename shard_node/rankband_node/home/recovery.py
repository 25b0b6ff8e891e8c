"""Reads slots back from the store. Start-up, failover, a planned move and a restore all come this way."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

from rankband_core.cluster.context import Context
from rankband_core.errors import Damaged
from rankband_core.model.costs import give_way
from rankband_core.model.formats import Entry
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.model.names import pointer
from rankband_core.shardmap.lease import IncarnationEnded
from rankband_core.store import Header, Store, journals, seals
from rankband_core.store.buckets import bucket_of
from rankband_core.store.migration import format_1
from rankband_node.aside import aside
from rankband_node.state.entries import KeyStates, apply, note_keys
from rankband_node.state.slot import Memory, Slot

# One is decoded while the others are on their way.
_LOADED_AT_ONCE = 4


class Recovered(NamedTuple):
    slot: Slot
    dirty: KeyStates  # keys that the bands may have wrong; only which keys counts, not their states


async def recover(
    context: Context, epochs: Mapping[int, int], memory: Memory
) -> tuple[list[Recovered], dict[int, Damaged]]:
    """The state of each slot, or why it has none. None has counted until it is snapshotted under its new epoch."""
    done: dict[int, Recovered] = {}
    damage: dict[int, Damaged] = {}
    while numbers := [number for number in epochs if number not in done and number not in damage]:
        headers = await _headers(context, numbers)
        for number, header in headers.items():
            if header and header.epoch >= epochs[number]:
                raise IncarnationEnded(f"slot {number} has had a later home")
        loaded, lacks = await _read(context, epochs, headers, memory)
        # A later snapshot may have let the store drop part of what was just read.
        latest = await _headers(context, numbers)
        whole = {number for number in numbers if latest[number] == headers[number]}
        for some, error in lacks:
            damage |= dict.fromkeys(some if whole.issuperset(some) else (), error)
            whole.difference_update(some)
        done |= {number: recovered for number, recovered in loaded.items() if number in whole}
    return list(done.values()), damage


async def _read(
    context: Context, epochs: Mapping[int, int], headers: Mapping[int, Header | None], memory: Memory
) -> tuple[dict[int, Recovered], list[tuple[list[int], Damaged]]]:
    """What it has loaded, and what it could not read, with the slots that need that."""
    numbers, loaded, in_turn = list(headers), dict[int, Recovered](), asyncio.Lock()
    lacks: list[tuple[list[int], Damaged]] = []

    async def load(number: int) -> None:
        try:
            loaded[number] = await _load(context, number, epochs[number], headers[number], memory, in_turn)
        except Damaged as error:
            lacks.append(([number], error))

    for at in range(0, len(numbers), _LOADED_AT_ONCE):
        await asyncio.gather(*map(load, numbers[at : at + _LOADED_AT_ONCE]))
    for number in await _written_to(context.store, [number for number in numbers if not headers[number]]):
        lacks.append(([number], Damaged(_snapshot_name(number), "it is missing")))
    tails: defaultdict[str, list[tuple[int, Recovered]]] = defaultdict(list)
    for number, header in headers.items():
        if header and number in loaded:
            tails[header.journal].append((header.position, loaded[number]))
    for journal, starts in tails.items():
        while starts and (gap := await _replay(context, journal, starts)):
            # Nothing says whose changes a damaged entry held, so it costs each slot that has no later snapshot.
            hit = [start for start in starts if start[0] < gap[0]] or starts
            lacks.append(([recovered.slot.number for _, recovered in hit], gap[1]))
            starts = [] if hit is starts else [start for start in starts if start[0] >= gap[0]]
    return loaded, lacks


async def _headers(context: Context, numbers: list[int]) -> dict[int, Header | None]:
    return dict(zip(numbers, await asyncio.gather(*map(context.store.latest_header, numbers)), strict=True))


def _snapshot_name(number: int) -> str:
    return f"the store's snapshot of slot {number}"


async def _written_to(store: Store, numbers: list[int]) -> list[int]:
    """Those of these slots that may have had a snapshot: each gets one before its first write or a journal's drop."""
    if not numbers or ((kept := await journals.kept(store)) and kept.horizon_us):
        return numbers
    written: set[int] = set()
    try:
        for journal, first in (await store.journals()).items():
            async for _, data in store.read_journal(journal, first):
                written.update(map(slot_of, journals.read_entry(data).changes.writes.players))
                if written.issuperset(numbers):
                    return numbers
    except Damaged:
        return numbers
    return [number for number in numbers if number in written]


async def _load(
    context: Context, number: int, epoch: int, header: Header | None, memory: Memory, in_turn: asyncio.Lock
) -> Recovered:
    if header is None:
        return Recovered(Slot(number, epoch, memory, context.clock.random_bits(63)), defaultdict(dict))
    blocks = await context.store.read_snapshot(number, header)
    if blocks is None:
        raise Damaged(_snapshot_name(number), "a block is missing")
    async with in_turn:  # No two are decoded in one turn of the loop.
        await asyncio.sleep(0)
        data = await aside(sum(map(len, blocks)), partial(b"".join, blocks))
        snapshot, slot = format_1.read_snapshot(data, _snapshot_name(number)), Slot(number, epoch, memory)
        for _ in slot.load(snapshot):
            await give_way()
    dirty = {ladder: dict.fromkeys(keys, True) for ladder, keys in snapshot.unconfirmed.items()}
    return Recovered(slot, defaultdict(dict, dirty))


async def _replay(context: Context, journal: str, starts: list[tuple[int, Recovered]]) -> tuple[int, Damaged] | None:
    """Applies a journal's tail to each slot, from after its snapshot. Returns where the tail is damaged, and how."""
    waiting = deque(sorted(starts, key=lambda start: start[0]))
    slots: list[Slot | None] = [None] * SLOTS
    unconfirmed: deque[tuple[int, Entry]] = deque()
    reached, newest, last = waiting[0][0], waiting[-1][0], await context.store.last_position(journal)
    try:
        async for position, data in context.store.read_journal(journal, reached + 1):
            entry, reached = journals.read_entry(data, journals.entry_name(journal, position)), position
            while waiting and waiting[0][0] < position:
                slot = waiting.popleft()[1].slot
                slots[slot.number] = slot
            apply(entry, pointer(journal, position), slots)
            unconfirmed.append((position, entry))
            while unconfirmed[0][0] <= entry.confirmed:
                unconfirmed.popleft()
            await asyncio.sleep(0)  # The lease must be renewed meanwhile.
    except Damaged as error:
        return reached + 1, error
    # Only the last entry can have an unknown outcome. And the bucket that a tail begins in is never dropped.
    if reached + 1 < last or (last < newest and bucket_of(newest) == bucket_of(newest + 1)):
        missing = min(reached, last) + 1
        return missing, Damaged(journals.entry_name(journal, missing), "it is missing")
    read_final_entry = unconfirmed and reached >= last and journal not in context.view.incarnations
    if read_final_entry and any(slots[slot_of(player)] for player in entry.changes.writes.players):
        # These players' histories now pass through an entry that one replica alone may have.
        await seals.keep_last(context.store, journal, reached, data)
    layout_of = cache(context.view.layout)
    dirty = {recovered.slot.number: recovered.dirty for _, recovered in starts}
    for _, entry in unconfirmed:
        by_slot: defaultdict[int, list[int]] = defaultdict(list)
        for n, player in enumerate(entry.changes.writes.players):
            by_slot[slot_of(player)].append(n)
        for number in sorted(by_slot.keys() & dirty.keys()):
            note_keys(entry.changes.some(by_slot[number]), layout_of, dirty[number])
    return None
