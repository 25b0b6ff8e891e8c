"""One revision of a closed ladder, read from the store: its whole copy, with the changes since laid over it.

A block of rows stands in for a band, so the reads above `Homes` and `Bands` need not know which kind they have.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence, Set
from contextlib import aclosing
from functools import partial
from hashlib import sha256
from itertools import chain, islice, repeat
from typing import NamedTuple, TypeVar

from rankband.checksum import checksum_line
from rankband_core.cluster.final_standings import finals
from rankband_core.cluster.final_standings.amendments import Changes
from rankband_core.cluster.final_standings.cache import ITEM, Cache
from rankband_core.cluster.final_standings.finals import BLOCK_ROWS, PAGE_FENCES, Kind, Manifest, Row
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.keys import END, Layout
from rankband_core.model.leagues import group_bounds
from rankband_core.model.names import period_of
from rankband_core.peers.band_queries import together
from rankband_core.peers.positions import PositionQuery, Positions, Run, Scan
from rankband_core.shardmap.entries import StandingsVersion

R = TypeVar("R")
_ITEMS_AT_ONCE = 32


class Placed(NamedTuple):
    """A row of a revision."""

    position: int
    rank: int
    player: bytes
    record: bytes
    group_size: int = 0  # on a board with leagues, where the rank is within the group


class Block:
    def __init__(self, layout: Layout, data: bytes) -> None:
        rows = formats.decode(data, list[Row | None], ITEM)
        self.size = len(rows)
        self.offsets = [offset for offset, row in enumerate(rows) if row and row[1]]
        self.rows = [row for row in rows if row and row[1]]
        self.seats = [row[2][: layout.seat_end] for row in rows if row] if layout.seat_end else []  # gaps have theirs
        self.keys = [layout.key(record, player) for _, player, record in self.rows]
        self.index_of = {player: index for index, (_, player, _) in enumerate(self.rows)}


class FinalLadder:
    def __init__(
        self,
        cache: Cache,
        edition: StandingsVersion,
        board: Board,
        name: str,
        manifest: Manifest | None,
        changes: Changes,
    ) -> None:
        """With no manifest, the copy lacks the ladder."""
        self.exists = bool(manifest or changes.any)
        self.manifest = manifest or finals.EMPTY
        self.changes = changes
        self.count = self.manifest.count - len(changes.removed) + len(changes.added)
        self._cache = cache
        self._address = partial(finals.address, edition, name)
        self._board = board
        self._period = period_of(name)
        self._layout = board.layout(name)
        self._blocks = range(-(-self.manifest.count // BLOCK_ROWS) or 1)

    async def records(self, asks: Sequence[tuple[str, bytes]]) -> list[bytes]:
        found = await self.records_of({player for _, player in asks})
        return [found.get(player, b"") for _, player in asks]

    async def records_of(self, players: Set[bytes]) -> dict[bytes, bytes]:
        """Of those who have one."""
        found, changes = {one: record for one, (_, record) in (await self.in_copy(players)).items()}, self.changes
        return found | {one: changes.added[changes.index_of[one]].record for one in changes.index_of.keys() & players}

    async def in_copy(self, players: Set[bytes]) -> dict[bytes, tuple[int, bytes]]:
        """The position and record of each one's row in the copy, unless a revision has removed it."""
        by_block = await self._blocks_of(players)
        found = {}
        async for number, block in self._read(by_block):
            for player in block.index_of.keys() & by_block[number]:
                position = number * BLOCK_ROWS + block.offsets[index := block.index_of[player]]
                if position not in self.changes.removed:
                    found[player] = position, block.rows[index][2]
        return found

    async def _blocks_of(self, players: Set[bytes]) -> Mapping[int, Set[bytes]]:
        """The blocks to look in, each with who may be there. With more players than blocks, the index saves nothing."""
        if len(players) >= len(self._blocks):
            return dict.fromkeys(self._blocks, players)
        by_bucket: defaultdict[int, list[tuple[bytes, bytes]]] = defaultdict(list)
        by_block: defaultdict[int, set[bytes]] = defaultdict(set)
        for player in players:
            number, mark = finals.player_hash(self._board, player, self.manifest.buckets)
            by_bucket[number].append((player, mark))
        async for number, bucket in self._load("players", by_bucket, lambda data: formats.decode(data, bytes, ITEM)):
            for player, mark in by_bucket[number]:
                for candidate in finals.blocks_in(bucket, mark):
                    by_block[candidate].add(player)
        return by_block

    async def positions(self, asks: Sequence[PositionQuery]) -> list[Positions]:
        before = await self._before([key for ask in asks for key in ask.keys])
        runs: dict[Scan, Run] = {}
        by_block = await self._locate([scan for ask in asks for scan in ask.scans])
        async for number, block in self._read(by_block):
            for scan, edge in by_block[number]:
                runs[scan] = self._scan(number, block, scan, edge), edge
        return [Positions([*map(before.get, ask.keys)], [*map(runs.get, ask.scans)], self.count, True) for ask in asks]

    def _scan(self, number: int, block: Block, scan: Scan, edge: bytes) -> list[bytes]:
        (key, count), changes, first = scan, self.changes, number * BLOCK_ROWS
        low, high = (key, edge) if count >= 0 else (edge, key)
        own = range(bisect_left(block.keys, low), bisect_left(block.keys, high))
        keys = [block.keys[index] for index in own if first + block.offsets[index] not in changes.removed]
        added = range(bisect_left(changes.keys, low), bisect_left(changes.keys, high))
        present = (index for index in (added if count >= 0 else reversed(added)) if changes.added[index].player)
        keys += [changes.keys[index] for index in islice(present, abs(count))]
        return sorted(keys, reverse=count < 0)[: abs(count)]

    async def before_in_copy(self, places: Iterable[bytes]) -> dict[bytes, int]:
        """How many rows of the copy are before each key, or before each score."""
        before = {}
        by_block = await self._locate(list(zip(places, repeat(0))))
        async for number, block in self._read(by_block):
            for (key, _), _ in by_block[number]:
                at = bisect_left(block.keys, key)
                if len(key) == self._layout.seat_end:
                    before[key] = number * BLOCK_ROWS + bisect_left(block.seats, key)
                elif at == len(block.keys):
                    before[key] = await self._before_next(number, block, key)
                elif len(key) == self._layout.score_end and block.keys[at].startswith(key):
                    before[key] = block.rows[at][0] - 1
                else:
                    before[key] = number * BLOCK_ROWS + block.offsets[at]
        return before

    async def _before_next(self, number: int, block: Block, key: bytes) -> int:
        """For a key past a block's last row. If the rows after that were erased, a tie may go on in a later block."""
        end = number * BLOCK_ROWS + block.size
        if len(key) == self._layout.score_end and block.size == BLOCK_ROWS and block.offsets[-1:] != [BLOCK_ROWS - 1]:
            async for _, later in self._read(self._blocks[number + 1 :], 1):
                if later.rows:
                    return later.rows[0][0] - 1 if later.keys[0].startswith(key) else end
        return end

    async def open_gaps(self) -> list[int]:
        """The positions of the copy's erased rows that no revision has closed."""
        gaps = self.manifest.gaps or []
        if self.manifest.gaps is None and not self.manifest.checksum:
            async for number, block in self._read(self._blocks):
                gaps += [number * BLOCK_ROWS + offset for offset in set(range(block.size)).difference(block.offsets)]
        return sorted(set(gaps) - self.changes.removed)

    async def count_present(self) -> int:
        """Without the gaps of erased rows."""
        return self.count - len(await self.open_gaps()) - sum(not row.player for row in self.changes.added)

    async def checksum(self, revision: int) -> str:
        """Of the rows that are there. Erasures and revisions store none, as they could not afford to read them all."""

        async def work_out() -> str:
            checksum, layout = sha256(), self._layout
            async for rows in self.rows_from(0, _ITEMS_AT_ONCE):
                for _, rank, player, record, _ in rows:
                    checksum.update(checksum_line(rank, layout.score(record), layout.subscores(record), player))
            return checksum.hexdigest()

        stored = "" if self.changes.any else self.manifest.checksum
        return stored or await self._cache.small((self._address("manifest"), revision), work_out)

    async def key_at(self, position: int) -> bytes:
        async for rows in self.rows_from(position, 1):
            if rows:
                return self._layout.key(rows[0].record, rows[0].player)
        return END

    async def rows_from(self, position: int, at_once: int) -> AsyncGenerator[list[Placed], None]:
        """A block's worth at a time."""
        first = bisect_right(self._blocks, position, key=lambda number: self.changes.shifted(number * BLOCK_ROWS)) - 1
        async for number, block in self._read(self._blocks[first:], at_once):
            rows = self._revised(number, block)
            rows = rows[bisect_left(rows, (position,)) :]
            yield await self._within_groups(rows) if self._layout.seat_end else rows

    async def _within_groups(self, rows: list[Placed]) -> list[Placed]:
        bounds = [group_bounds(row.record) for row in rows]
        before = await self._before(set(chain.from_iterable(bounds)))
        return [
            Placed(row.position, row.rank - before[start], row.player, row.record, before[end] - before[start])
            for row, (start, end) in zip(rows, bounds, strict=True)
        ]

    async def rows_between(self, start: bytes, end: bytes) -> list[Placed]:
        """Those of a few neighbouring groups."""
        found: list[Placed] = []
        async with aclosing(self.rows_from((await self._before([start]))[start], 1)) as blocks:
            async for rows in blocks:
                found += [row for row in rows if row.record < end]
                if rows and rows[-1].record >= end:
                    break
        return found

    async def _before(self, places: Iterable[bytes]) -> dict[bytes, int]:
        return {key: self.changes.before(key, count) for key, count in (await self.before_in_copy(places)).items()}

    def _revised(self, number: int, block: Block) -> list[Placed]:
        changes, first = self.changes, number * BLOCK_ROWS
        rows = [Placed(first + offset, *row) for offset, row in zip(block.offsets, block.rows, strict=True)]
        if not changes.any:
            return rows
        keyed = [(key, row) for key, row in zip(block.keys, rows, strict=True) if row.position not in changes.removed]
        end = bisect_left(changes.positions, first + BLOCK_ROWS) if number < self._blocks[-1] else None
        for row in changes.added[bisect_left(changes.positions, first) : end]:
            if row.player:
                keyed.append((row.key, Placed(row.position, row.tie_position + 1, row.player, row.record)))
        revised, score_end = [], self._layout.score_end
        for key, (in_copy, rank, player, record, _) in sorted(keyed):
            position = changes.before(key, in_copy)
            ahead = changes.before(key[:score_end], rank - 1) if self._board.shared_ties else position
            revised.append(Placed(position, ahead + 1, player, record))
        return revised

    async def _read(self, numbers: Iterable[int], at_once: int = _ITEMS_AT_ONCE) -> AsyncIterator[tuple[int, Block]]:
        if self.manifest.count:
            async for found in self._load("rows", numbers, partial(Block, self._layout), at_once):
                yield found
        else:
            for number in numbers:
                yield number, Block(self._layout, formats.encode([]))

    async def _locate(self, scans: Sequence[Scan]) -> dict[int, list[tuple[Scan, bytes]]]:
        """The scans by block, each with the edge of that block in its direction."""
        if not self.manifest.buckets:
            return {0: [(scan, END if scan[1] >= 0 else b"") for scan in scans]} if scans else {}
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
