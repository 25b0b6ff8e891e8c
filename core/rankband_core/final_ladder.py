"""One closed ladder, read from the store.

A block of rows stands in for a band, so the reads above `Homes` and `Bands` need not know which kind they have.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from hashlib import sha256
from itertools import islice, repeat
from typing import TypeVar

from rankband.checksum import checksum_line
from rankband_core import finals, formats
from rankband_core.boards import Board
from rankband_core.final_cache import ITEM, Cache
from rankband_core.finals import BLOCK_ROWS, PAGE_FENCES, Kind, Manifest, Row
from rankband_core.keys import END, Layout
from rankband_core.names import period_of
from rankband_core.shardmap.entries import Edition
from rankband_core.soundings import together
from rankband_core.spots import Ask, Run, Scan, Spots, in_empty_ladder

R = TypeVar("R")
_ITEMS_AT_ONCE = 32


class Block:
    def __init__(self, layout: Layout, data: bytes) -> None:
        rows = formats.decode(data, list[Row | None], ITEM)
        self.size = len(rows)
        self.offsets = [offset for offset, row in enumerate(rows) if row]
        self.rows = list(filter(None, rows))
        self.keys = [layout.key(record, player) for _, player, record in self.rows]
        self.records = {player: record for _, player, record in self.rows}


class FinalLadder:
    def __init__(self, cache: Cache, edition: Edition, board: Board, name: str, manifest: Manifest) -> None:
        self.manifest = manifest
        self._cache = cache
        self._address = partial(finals.address, edition, name)
        self._board = board
        self._period = period_of(name)
        self._layout = board.layout(name)

    async def records(self, asks: Sequence[tuple[str, bytes]]) -> list[bytes]:
        by_bucket: defaultdict[int, list[tuple[bytes, bytes]]] = defaultdict(list)
        by_block: defaultdict[int, list[bytes]] = defaultdict(list)
        for _, player in asks if self.manifest.count else ():
            if self.manifest.buckets:
                number, mark = finals.player_hash(self._board, player, self.manifest.buckets)
                by_bucket[number].append((player, mark))
            else:
                by_block[0].append(player)
        async for number, bucket in self._load("players", by_bucket, lambda data: formats.decode(data, bytes, ITEM)):
            for player, mark in by_bucket[number]:
                for candidate in finals.blocks_in(bucket, mark):
                    by_block[candidate].append(player)
        found: dict[bytes, bytes] = {}
        async for number, block in self.blocks(by_block):
            found.update((player, block.records[player]) for player in by_block[number] if player in block.records)
        return [found.get(player, b"") for _, player in asks]

    async def spots(self, asks: Sequence[Ask]) -> list[Spots]:
        total = self.manifest.count
        if not total:
            return list(map(in_empty_ladder, asks))
        before: dict[bytes, int] = {}
        runs: dict[Scan, Run] = {}
        # A scan of no keys stands for a key's place.
        by_block = await self._locate([scan for ask in asks for scan in (*zip(ask.keys, repeat(0)), *ask.scans)])
        async for number, block in self.blocks(by_block):
            for (key, count), edge in by_block[number]:
                at = bisect_left(block.keys, key)
                if count:
                    keys = block.keys[at : at + count] if count > 0 else block.keys[max(at + count, 0) : at][::-1]
                    runs[key, count] = keys, edge
                elif at == len(block.keys):
                    before[key] = await self._before_next(number, block, key)
                elif len(key) == self._layout.score_end and block.keys[at].startswith(key):
                    before[key] = block.rows[at][0] - 1
                else:
                    before[key] = number * BLOCK_ROWS + block.offsets[at]
        return [Spots([*map(before.get, ask.keys)], [*map(runs.get, ask.scans)], total, True) for ask in asks]

    async def _before_next(self, number: int, block: Block, key: bytes) -> int:
        """For a key past a block's last row. If the rows after that were erased, a tie may go on in a later block."""
        end = number * BLOCK_ROWS + block.size
        if len(key) == self._layout.score_end and block.size == BLOCK_ROWS and block.offsets[-1:] != [BLOCK_ROWS - 1]:
            async for _, later in self.blocks_from(end, 1):
                if later.rows:
                    return later.rows[0][0] - 1 if later.keys[0].startswith(key) else end
        return end

    async def checksum(self) -> str:
        """Of the rows that are there. An erasure clears the stored one, as it could not afford to read them all."""
        if self.manifest.checksum:
            return self.manifest.checksum
        checksum, layout = sha256(), self._layout
        async for _, block in self.blocks_from(0, _ITEMS_AT_ONCE):
            for rank, player, record in block.rows:
                checksum.update(checksum_line(rank, layout.score(record), layout.subscores(record), player))
        return checksum.hexdigest()

    async def key_at(self, offset: int) -> bytes:
        async for number, block in self.blocks_from(offset, 1):
            at = bisect_left(block.offsets, offset - number * BLOCK_ROWS)
            if at < len(block.keys):
                return block.keys[at]
        return END

    def blocks(self, numbers: Iterable[int], at_once: int = _ITEMS_AT_ONCE) -> AsyncIterator[tuple[int, Block]]:
        return self._load("rows", numbers, partial(Block, self._layout), at_once)

    def blocks_from(self, offset: int, at_once: int) -> AsyncIterator[tuple[int, Block]]:
        return self.blocks(range(offset // BLOCK_ROWS, -(-self.manifest.count // BLOCK_ROWS)), at_once)

    async def _locate(self, scans: Sequence[Scan]) -> dict[int, list[tuple[Scan, bytes]]]:
        """The scans by block, each with the edge of that block in its direction."""
        if not self.manifest.buckets:
            return {0: [(scan, END if scan[1] >= 0 else b"") for scan in scans]}
        by_page: defaultdict[int, list[Scan]] = defaultdict(list)
        for scan in scans:
            by_page[_index(self.manifest.fences, scan)].append(scan)
        by_block: defaultdict[int, list[tuple[Scan, bytes]]] = defaultdict(list)
        async for page, fences in self._load("fences", by_page, lambda data: formats.decode(data, list[bytes], ITEM)):
            edges = [*fences, *self.manifest.fences[page + 1 : page + 2], END]
            for scan in by_page[page]:
                index = _index(fences, scan)
                by_block[page * PAGE_FENCES + index].append((scan, edges[index + (scan[1] >= 0)]))
        return by_block

    async def _load(
        self, kind: Kind, numbers: Iterable[int], decode: Callable[[bytes], R], at_once: int = _ITEMS_AT_ONCE
    ) -> AsyncIterator[tuple[int, R]]:
        left = iter(numbers)
        while some := list(islice(left, at_once)):
            items = await together(self._cache.get(self._address(kind, number), decode) for number in some)
            for number, item in zip(some, items, strict=True):
                if item is None:
                    raise await self._cache.lack(self._board, self._period)
                yield number, item


def _index(fences: list[bytes], scan: Scan) -> int:
    """Reading backward from a fence starts in the block before it."""
    key, count = scan
    return max((bisect_left if count < 0 else bisect_right)(fences, key) - 1, 0)
