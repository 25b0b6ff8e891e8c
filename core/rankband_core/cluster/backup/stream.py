"""Copies a store, while it is in use, as a stream of pieces; and loads such a stream into an empty store.

The copy shows one moment, which is after it began. Its reader may pause for any time between two pieces, so it goes in
rounds. A round copies the snapshots that it lacks, fixes a moment, and copies the journals and final standings as far
as that moment. If the store has meanwhile lost something that the moment needs, the next round moves it on. Nothing
in the stream is later than the last moment, so no piece has to be taken back.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable

from rankband_core.cluster.backup.checks import snapshot_name
from rankband_core.cluster.backup.erasures import Erasures, cut_players
from rankband_core.cluster.backup.finals import FinalsCopy
from rankband_core.cluster.backup.journals import JournalCopy
from rankband_core.cluster.backup.moment import LATE_SHELVES, Moment, read_moment
from rankband_core.cluster.backup.pieces import (
    JournalCut,
    JournalEntry,
    Piece,
    PlayerCut,
    ShelfItems,
    SlotSnapshot,
    shelf_pieces,
    size_of,
)
from rankband_core.errors import Damaged, Misconfigured, Unreachable
from rankband_core.model.formats import CLAIM_SHELF, FLOORS_SHELF
from rankband_core.model.keys import SLOTS
from rankband_core.store import Header, Store
from rankband_core.store.restoring import RESTORING, unfinished_restore

ROUNDS_MAX = 50
# How often erasures may have all final standings read again. Unbounded, a steady run of them would never end.
REREADS_MAX = 8
AHEAD_BYTES = 32 << 20
PIECES_AT_ONCE = 16


async def copy(store: Store) -> AsyncGenerator[Piece, None]:
    """The first round has no snapshots: the journals can take hours, and the tails would be dropped meanwhile."""
    progress = _Copy(store)
    for number in range(ROUNDS_MAX):
        # A round that only catches up is small. At the store's speed, it is seldom overtaken in its turn.
        async for piece in _ahead(progress.round(), AHEAD_BYTES if number > 1 else 0):
            yield piece
        if progress.whole:
            break
    else:
        raise Unreachable("slot moves, erasures or the retention kept overtaking the backup: give it a faster link")
    for items in progress.whole.items:
        yield items
    for shelf in await store.shelves():
        if shelf.startswith(LATE_SHELVES):
            async for items in shelf_pieces(store, shelf):
                yield items


async def _ahead(pieces: AsyncIterator[Piece], bytes_max: int) -> AsyncIterator[Piece]:
    """Reads so many bytes before it waits for its reader."""
    held: list[Piece] = []
    size = 0
    async for piece in pieces:
        held.append(piece)
        if (size := size + size_of(piece)) >= bytes_max:
            for one in held:
                yield one
            held, size = [], 0
    for one in held:
        yield one


class _Copy:
    """What has been copied so far."""

    def __init__(self, store: Store) -> None:
        self.whole: Moment | None = None  # the moment that the copy shows, once it has all of it
        self._store = store
        self._journals = JournalCopy(store)
        self._finals = FinalsCopy(store)
        self._erasures = Erasures()
        self._headers: dict[int, Header] = {}
        self._floors: dict[int, bytes | None] = {}  # as each was before the slot's snapshot was read
        self._outdated: list[int] = []
        self._rereads = 0

    async def round(self) -> AsyncIterator[Piece]:
        # Before the moment, as a later snapshot may lack the tables of a period that the moment has as open.
        for slot in self._outdated:
            if snapshot := await self._snapshot(slot):
                self._erasures.note_snapshot(snapshot)
                yield snapshot
        moment, earlier, erased = await read_moment(self._store), self._journals.ends, False
        for journal, end in moment.ends.items():
            async for piece in self._journals.extend(journal, end):
                yield piece
                for ended in self._erasures.ended_in(piece) if isinstance(piece, JournalEntry) and earlier else ():
                    erased = True
                    yield PlayerCut(ended.slot, ended.key, ended.digest, earlier)
        unfinished = self._erasures.unfinished()
        reread = (erased or bool(unfinished)) and self._rereads < REREADS_MAX
        self._rereads += reread
        async for items in self._finals.extend(moment, reread):
            yield items
        floors = {name: floor async for name, floor in self._store.read_shelf(FLOORS_SHELF)}
        self._outdated = [slot for slot in range(SLOTS) if await self._is_outdated(slot, moment, floors.get(str(slot)))]
        # An erasure that is at work may have cut a row after its manifest was copied.
        mixed = reread and unfinished and self._finals.changed
        if not (self._outdated or mixed or await self._finals.was_overtaken()):
            for one in unfinished:
                yield PlayerCut(one.slot, one.key, one.digest, moment.ends)
            self.whole = moment

    async def _snapshot(self, slot: int) -> SlotSnapshot | None:
        self._floors[slot] = (await self._store.fetch(FLOORS_SHELF, [str(slot)])).get(str(slot))
        tried = None
        for _ in range(ROUNDS_MAX):
            header = await self._store.latest_header(slot)
            if header is None:
                return None
            if header == tried:
                raise Damaged(snapshot_name(slot), "a block is missing")
            if (blocks := await self._store.read_snapshot(slot, tried := header)) is not None:
                self._headers[slot] = header
                return SlotSnapshot(slot, header, blocks)
        raise Unreachable(f"the store did not give a whole snapshot of slot {slot}")

    async def _is_outdated(self, slot: int, moment: Moment, floor: bytes | None) -> bool:
        header, then = self._headers.get(slot), moment.headers[slot]
        if header is None:
            return then is not None
        # The slot may have left and come back to the same journal, whose tail would then skip another home's writes.
        if then and then.epoch > header.epoch:
            return True
        # An erasure sets the floor before it cuts anything out of this one's tail, or out of final standings.
        if floor != self._floors[slot]:
            return True
        # A later snapshot lets the store drop this one's tail. With none, what is lacking is damage.
        return not self._journals.has_tail(header, moment.ends) and await self._store.latest_header(slot) != header


async def load(store: Store, backup_id: str, pieces: Iterable[Piece]) -> None:
    """Fills an empty store, or one that an interrupted load of the same backup left."""
    unfinished = await unfinished_restore(store)
    if unfinished is None and not await _is_empty(store):
        raise Misconfigured("the store is not empty: restore into a new folder or keyspace")
    if unfinished not in (None, backup_id):
        raise Misconfigured("the store holds part of another backup: restore into a new folder or keyspace")
    await store.shelve(CLAIM_SHELF, {RESTORING: backup_id.encode()})
    group: list[Piece] = []
    cuts: list[PlayerCut] = []
    for piece in pieces:
        if isinstance(piece, PlayerCut):
            cuts.append(piece)
            continue
        if len(group) == PIECES_AT_ONCE or _must_follow(piece, group):
            await _load_together(store, group)
            group = []
        group.append(piece)
    await _load_together(store, group)
    if cuts:
        await cut_players(store, cuts)
    await store.shelve(CLAIM_SHELF, {RESTORING: None})


async def _is_empty(store: Store) -> bool:
    if await store.shelves() or await store.journals():
        return False
    return not any([await store.latest_header(slot) for slot in range(SLOTS)])


def _must_follow(piece: Piece, group: list[Piece]) -> bool:
    if isinstance(piece, ShelfItems):
        return any(isinstance(other, ShelfItems) and other.shelf == piece.shelf for other in group)
    return isinstance(piece, JournalCut)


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
