"""How a ladder's final standings lie in the store, as items spread over the shelves of their period's edition.

rows N       256 rows in rank order. Each holds its rank, so one can become None and leave the others as they were.
             A league's erased row keeps its seat, with no player, so that the gap stays in its group.
fences N     the least key that each of 1,024 blocks of rows may hold
players N    a bucket of eight-byte entries: half of a player's hash, and their block of rows
manifest     written last. A ladder with none is empty; one with a single block has no fences and no buckets.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import pairwise, repeat
from operator import itemgetter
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
        self._last_firsts: dict[int, int] = {}  # what `_firsts` gave for that key, by length

    def add(self, keys: Sequence[bytes], records: Sequence[bytes]) -> list[Item]:
        if not keys:
            return []
        layout, board, buckets = self.layout, self._board, self._buckets
        done, previous = self._count - self.left, [self._last_key, *keys]
        players = list(map(itemgetter(slice(layout.reached_end, None)), keys))
        ranks = self._firsts(previous, layout.score_end) if board.shared_ties else range(done + 1, done + len(keys) + 1)
        shown = ranks
        if layout.seat_end:
            groups = self._firsts(previous, layout.seat_end)
            shown = [rank - first + 1 for rank, first in zip(ranks, groups, strict=True)]
        subscores = map(layout.subscores, keys) if len(layout.descending) > 1 else repeat(())
        self._checksum.update(b"".join(map(checksum_line, shown, layout.scores(keys), subscores, players)))
        for n in range(-done % BLOCK_ROWS if done else BLOCK_ROWS, len(keys), BLOCK_ROWS):
            # No longer than it takes to tell the blocks apart, so it seldom reaches into an id.
            self._fences.append(keys[n][: len(commonprefix(previous[n : n + 2])) + 1])  # noqa: RUF071 - not paths
        for before, player in enumerate(players if buckets else (), done):
            bucket, mark = player_hash(board, player, len(buckets))
            buckets[bucket] += mark + (before // BLOCK_ROWS).to_bytes(4)
        rows = [*self._rows, *zip(ranks, players, records, strict=True)]
        self._last_key, self.left = keys[-1], self.left - len(keys)
        stop = len(rows) - (len(rows) % BLOCK_ROWS if self.left else 0)
        self._rows, starts = rows[stop:], enumerate(range(0, stop, BLOCK_ROWS), done // BLOCK_ROWS)
        return [self._item("rows", block, rows[at : at + BLOCK_ROWS]) for block, at in starts]

    def _firsts(self, keys: list[bytes], length: int) -> Sequence[int]:
        """Takes the last key and the new ones. For each new one, the rank of the first key that begins as it does."""
        first, firsts = self._last_firsts.get(length, 0), []
        for rank, (last, key) in enumerate(pairwise(keys), self._count - self.left + 1):
            firsts.append(first := first if last.startswith(key[:length]) else rank)
        self._last_firsts[length] = first
        return firsts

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
