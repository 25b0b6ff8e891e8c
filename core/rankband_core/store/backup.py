"""Copies a store, while it is in use, as a stream of pieces; and loads such a stream into an empty store.

The copy holds every write that was acknowledged before it began. Each slot is as it was at some one instant after
that, since its snapshot comes with an unbroken tail that was written under the same epoch.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable

from msgspec import Struct

from rankband_core import formats, journals
from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.formats import BOARDS_SHELF, CLAIM_SHELF, FLOORS_SHELF, LADDERS_SHELF, PERIODS_SHELF
from rankband_core.keys import SLOTS
from rankband_core.shardmap.entries import PeriodEntry
from rankband_core.store import BLOCK_BYTES_MAX, BUCKET_ENTRIES, Header, Store

ROUNDS_MAX = 50
ITEMS_A_PIECE = 1000
PIECES_AT_ONCE = 16
# On the claim shelf while a restore is unfinished. It holds the backup's id.
_RESTORING = "restoring"


class JournalEntry(Struct, array_like=True, tag=1):
    journal: str
    position: int
    entry: bytes


class JournalCut(Struct, array_like=True, tag=2):
    """The store dropped entries before they were copied, so those copied earlier would lie before a gap."""

    journal: str
    before: int


class SlotSnapshot(Struct, array_like=True, tag=3):
    slot: int
    header: Header
    blocks: list[bytes]


class ShelfItems(Struct, array_like=True, tag=4):
    shelf: str
    items: dict[str, bytes]


Piece = JournalEntry | JournalCut | SlotSnapshot | ShelfItems


async def copy(store: Store) -> AsyncGenerator[Piece, None]:
    """A slot that changes homes meanwhile is copied again, and its later snapshot supersedes the earlier."""
    progress = _Copy(store)
    slots: Iterable[int] = ()  # the journals can take hours, so most of them go before any snapshot
    for _ in range(ROUNDS_MAX):
        for slot in slots:
            if snapshot := await progress.snapshot(slot):
                yield snapshot
        for journal, first in (await store.journals()).items():
            async for piece in progress.journal(journal, first):
                yield piece
        kept = await store.journals()
        slots = [slot for slot in range(SLOTS) if await progress.is_outdated(slot, kept)]
        if not slots and not progress.was_overtaken(kept):
            break
    else:
        raise Unreachable("slots kept moving throughout the backup: pause the coordinator and try again")
    # Last, since a board or a ladder is on its shelf before any write mentions it.
    async for items in _shelves(store):
        yield items


async def _shelves(store: Store) -> AsyncIterator[ShelfItems]:
    """Each turn lists the shelves afresh, and reads what the store writes before it drops those of an earlier turn.

    A period's standings are whole before it is listed as closed, and only then do its ladders and records go. Its
    standings go only once it is listed as expired, or its board as deleted.
    """
    in_own_turn = (LADDERS_SHELF, PERIODS_SHELF, BOARDS_SHELF)
    for kind in (LADDERS_SHELF, PERIODS_SHELF, ""):
        for shelf in await store.shelves():
            if shelf.startswith(kind) and (kind or not shelf.startswith((*in_own_turn, CLAIM_SHELF))):
                async for items in _shelf(store, shelf):
                    yield items
    for shelf in await store.shelves():
        if shelf.startswith(PERIODS_SHELF):
            # Not those that have closed since, whose standings came too late for the copy.
            async for items in _shelf(store, shelf, lambda item: formats.decode(item, PeriodEntry).state == "expired"):
                yield items
    async for items in _shelf(store, BOARDS_SHELF):
        yield items


class _Copy:
    """What has been copied so far."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._headers: dict[int, Header] = {}
        self._positions: dict[str, range] = {}

    async def snapshot(self, slot: int) -> SlotSnapshot | None:
        for _ in range(ROUNDS_MAX):
            header = await self._store.latest_header(slot)
            if header is None:
                return None
            if (blocks := await self._store.read_snapshot(slot, header)) is not None:
                self._headers[slot] = header
                return SlotSnapshot(slot, header, blocks)
        raise Unreachable(f"the store did not give a whole snapshot of slot {slot}")

    async def journal(self, journal: str, first: int) -> AsyncIterator[Piece]:
        earlier = self._positions.get(journal, range(first, first))
        copied = earlier if first <= earlier.stop else range(first, first)
        last, end = await self._store.last_position(journal), copied.stop
        limit = await self._beyond_end(journal, copied.stop)
        async for position, entry in self._store.read_journal(journal, copied.stop):
            if position == limit:
                break
            yield JournalEntry(journal, position, entry)
            if position == first > earlier.stop:
                yield JournalCut(journal, first)
            self._positions[journal] = range(copied.start, end := position + 1)
        # Or the copy would end at the gap, and look whole.
        await journals.require_dropped(self._store, journal, end, last)
        self._positions.setdefault(journal, copied)

    def was_overtaken(self, kept: dict[str, int]) -> bool:
        """Whether a read may have stopped at a dropped bucket, and not at its journal's end."""
        return any(kept.get(journal, 0) > copied.stop for journal, copied in self._positions.items())

    async def is_outdated(self, slot: int, kept: dict[str, int]) -> bool:
        header, latest = self._headers.get(slot), await self._store.latest_header(slot)
        if header is None or latest is None:
            return latest is not None
        if latest <= header:
            return False
        # The slot may have left and come back to the same journal, whose tail would then skip another home's writes.
        if latest.epoch != header.epoch:
            return True
        # An erasure may have cut changes out of this one's tail.
        for floor in (await self._store.fetch(FLOORS_SHELF, [str(slot)])).values():
            if header < formats.decode(floor, Header):
                return True
        # The later snapshot lets the store drop this one's tail.
        copied = self._positions.get(header.journal)
        return copied is None or header.journal not in kept or copied.start > header.position + 1

    async def _beyond_end(self, journal: str, start: int) -> int:
        """A position not written yet, or a reader slower than the writer would never finish."""
        step = BUCKET_ENTRIES
        while await anext(self._store.read_journal(journal, start + step), None):
            step *= 2
        return start + step


async def _shelf(
    store: Store, shelf: str, wanted: Callable[[bytes], bool] = lambda _: True
) -> AsyncIterator[ShelfItems]:
    items: dict[str, bytes] = {}
    size = 0
    async for name, item in store.read_shelf(shelf):
        if not wanted(item):
            continue
        items[name] = item
        size += len(item)
        if size >= BLOCK_BYTES_MAX or len(items) == ITEMS_A_PIECE:
            yield ShelfItems(shelf, items)
            items, size = {}, 0
    if items:
        yield ShelfItems(shelf, items)


async def load(store: Store, backup_id: str, pieces: Iterable[Piece]) -> None:
    """Fills an empty store, or one that an interrupted load of the same backup left."""
    unfinished = await _unfinished_restore(store)
    if unfinished is None and not await _is_empty(store):
        raise Misconfigured("the store is not empty: restore into a new folder or keyspace")
    if unfinished not in (None, backup_id):
        raise Misconfigured("the store holds part of another backup: restore into a new folder or keyspace")
    await store.shelve(CLAIM_SHELF, {_RESTORING: backup_id.encode()})
    group: list[Piece] = []
    for piece in pieces:
        if isinstance(piece, JournalCut) or len(group) == PIECES_AT_ONCE:
            await _load_together(store, group)
            group = []
        group.append(piece)
    await _load_together(store, group)
    await store.shelve(CLAIM_SHELF, {_RESTORING: None})


async def require_whole(store: Store) -> None:
    if await _unfinished_restore(store) is not None:
        raise Misconfigured("a restore into this store did not finish: run the same `rankband restore` again")


async def _unfinished_restore(store: Store) -> str | None:
    found = await store.fetch(CLAIM_SHELF, [_RESTORING])
    return found[_RESTORING].decode() if found else None


async def _is_empty(store: Store) -> bool:
    if await store.shelves() or await store.journals():
        return False
    return not any([await store.latest_header(slot) for slot in range(SLOTS)])


async def _load_together(store: Store, pieces: list[Piece]) -> None:
    for outcome in await asyncio.gather(*(_load(store, piece) for piece in pieces), return_exceptions=True):
        if outcome:
            raise outcome


async def _load(store: Store, piece: Piece) -> None:
    match piece:
        case JournalEntry(journal, position, entry):
            await store.append(journal, position, entry)
        case JournalCut(journal, before):
            await store.drop_journal(journal, before)
        case SlotSnapshot(slot, header, blocks):
            await store.write_snapshot(slot, header, blocks)
        case ShelfItems(shelf, items):
            await store.shelve(shelf, items)
