"""The pieces that a backup is a stream of. A later snapshot of a slot, or a later copy of an item, supersedes."""

from collections.abc import AsyncIterator

from msgspec import Struct

from rankband_core.store import BLOCK_BYTES_MAX, Header, Store

ITEMS_A_PIECE = 1000


class JournalEntry(Struct, array_like=True, tag=1):
    journal: str
    position: int
    entry: bytes  # empty for one that the store has lost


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


class PlayerCut(Struct, array_like=True, tag=5):
    """An erasure may have cut a player out of entries after they were copied, so a restore cuts them out too."""

    slot: int
    key: bytes
    digest: bytes
    through: dict[str, int]  # by journal. Later entries may hold what the player has sent since.


Piece = JournalEntry | JournalCut | SlotSnapshot | ShelfItems | PlayerCut


def size_of(piece: Piece) -> int:
    match piece:
        case JournalEntry(entry=entry):
            return len(entry)
        case SlotSnapshot(blocks=blocks):
            return sum(map(len, blocks))
        case ShelfItems(items=items):
            return sum(map(len, items.values()))
    return 0


async def shelf_pieces(store: Store, shelf: str) -> AsyncIterator[ShelfItems]:
    items: dict[str, bytes] = {}
    size = 0
    async for name, item in store.read_shelf(shelf):
        items[name] = item
        size += len(item)
        if size >= BLOCK_BYTES_MAX or len(items) == ITEMS_A_PIECE:
            yield ShelfItems(shelf, items)
            items, size = {}, 0
    if items:
        yield ShelfItems(shelf, items)
