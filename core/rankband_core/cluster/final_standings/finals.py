"""How a ladder's final standings lie in the store, as items spread over the shelves of their period's edition.

rows N       256 rows in rank order. Each holds its rank, so one can become None and leave the others as they were.
             A league's erased row keeps its seat, with no player, so that the gap stays in its group.
fences N     the least key that each of 1,024 blocks of rows may hold
players N    a bucket of eight-byte entries: half of a player's hash, and their block of rows
manifest     written last. A ladder with none is empty; one with a single block has no fences and no buckets.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from os.path import commonprefix
from typing import Literal
from zlib import crc32

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from rankband.checksum import checksum_line
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.names import ladder_parts, period_of
from rankband_core.shardmap.entries import StandingsVersion
from rankband_core.store import Store

FINALS_SHELF = "finals/"  # + period / edition / number
BLOCK_ROWS = 256
PAGE_FENCES = 1024
# The largest rows are 1.3 kB, which keeps a shelf under 100 MB.
SHELF_ROWS = 50_000
_BUCKET_PLAYERS = 1024
_MANIFESTS = "manifest/0/"

Kind = Literal["manifest", "rows", "fences", "players"]
Row = tuple[int, bytes, bytes]  # rank, player, record
Item = tuple[str, str, bytes]  # shelf, name, data


class Manifest(Struct, array_like=True):
    count: int
    checksum: str
    unused: int
    fences: list[bytes]  # the first of each page
    buckets: int
    gaps: list[int] | None = None  # the positions of erased rows; None if a format 1 erasure may have left some


EMPTY = Manifest(0, sha256().hexdigest(), 1, [b""], 0, [])


def shelf_name(period: str, edition: StandingsVersion, number: int) -> str:
    return f"{FINALS_SHELF}{period}/{edition.id}/{number}"


def address(edition: StandingsVersion, ladder: str, kind: Kind, number: int = 0) -> tuple[str, str]:
    """An item's shelf and name."""
    name = f"{kind}/{number}/{ladder_parts(ladder)[2]}"
    return shelf_name(period_of(ladder), edition, crc32(name.encode()) % edition.shelves), name


async def manifests(store: Store, period: str, edition: StandingsVersion) -> dict[str, Manifest]:
    """By ladder."""
    return {
        f"{period}/{name.removeprefix(_MANIFESTS)}": formats.decode(data, Manifest)
        for number in range(edition.shelves)
        async for name, data in store.read_shelf(shelf_name(period, edition, number), _MANIFESTS)
    }


def shelf_owner(shelf: str) -> tuple[str, str]:
    """The period and the edition's id."""
    period, edition, _ = shelf.removeprefix(FINALS_SHELF).rsplit("/", 2)
    return period, edition


def player_hash(board: Board, player: bytes, buckets: int) -> tuple[int, bytes]:
    """A player's bucket, and what their entry starts with. It is keyed, so chosen ids cannot crowd one bucket."""
    high, low = divmod(xxh3_64_intdigest(player, board.seed), 1 << 32)
    return high % buckets, low.to_bytes(4)


def blocks_in(bucket: bytes, mark: bytes) -> Iterator[int]:
    """The blocks that may hold the player with this mark."""
    at = -1
    while (at := bucket.find(mark, at + 1)) >= 0:
        if not at % 8:
            yield int.from_bytes(bucket[at + 4 : at + 8])


class FinalsWriter:
    """Turns a ladder's records, given in rank order, into items. It keeps about nine bytes a player until the end."""

    def __init__(self, edition: StandingsVersion, board: Board, ladder: str, count: int) -> None:
        self.layout = board.layout(ladder)
        self.left = count
        self._edition = edition
        self._board = board
        self._ladder = ladder
        self._count = count
        self._rows: list[Row] = []
        self._fences = [b""]
        self._buckets = [bytearray() for _ in range(0, count if count > BLOCK_ROWS else 0, _BUCKET_PLAYERS)]
        self._checksum = sha256()
        self._last_key = b""
        self._rank = 0
        self._above_group = 0  # rows

    def add(self, keys: Sequence[bytes], records: Sequence[bytes]) -> list[Item]:
        layout, board, buckets, items = self.layout, self._board, self._buckets, []
        for key, record in zip(keys, records, strict=True):
            block, offset = divmod(before := self._count - self.left, BLOCK_ROWS)
            if block and not offset:
                # No longer than it takes to tell the blocks apart, so it seldom reaches into an id.
                self._fences.append(key[: len(commonprefix([self._last_key, key])) + 1])  # noqa: RUF071 - not paths
            if not (board.shared_ties and self._last_key.startswith(key[: layout.score_end])):
                self._rank = before + 1
            if layout.seat_end and not self._last_key.startswith(key[: layout.seat_end]):
                self._above_group = before
            player, shown_rank = layout.player(key), self._rank - self._above_group
            self._rows.append((self._rank, player, record))
            self._checksum.update(checksum_line(shown_rank, layout.score(key), layout.subscores(key), player))
            if buckets:
                bucket, mark = player_hash(board, player, len(buckets))
                buckets[bucket] += mark + block.to_bytes(4)
            self._last_key = key
            self.left -= 1
            if len(self._rows) == BLOCK_ROWS or not self.left:
                items.append(self._item("rows", block, self._rows))
                self._rows = []
        return items

    def indexes(self) -> Iterator[Item]:
        """Once every record has been added."""
        for number, bucket in enumerate(self._buckets):
            yield self._item("players", number, bucket)
        for at in range(0, len(self._fences) if self._buckets else 0, PAGE_FENCES):
            yield self._item("fences", at // PAGE_FENCES, self._fences[at : at + PAGE_FENCES])

    def manifest(self) -> Item:
        fences = self._fences[::PAGE_FENCES]
        manifest = Manifest(self._count, self._checksum.hexdigest(), 1, fences, len(self._buckets), [])
        return self._item("manifest", 0, manifest)

    def _item(self, kind: Kind, number: int, value: object) -> Item:
        return *address(self._edition, self._ladder, kind, number), formats.encode(value)
