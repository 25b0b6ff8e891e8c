"""Answers from the store, for closed ladders, what homes and bands answer for open ones.

A block of rows stands in for a band, so the reads above `Homes` and `Bands` need not know which kind they have.
"""

from bisect import bisect_left, bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import islice, repeat
from typing import Any, TypeVar

from msgspec.structs import replace

from rankband.checksum import checksum_line
from rankband_core import finals, formats, revisions
from rankband_core.boards import Board
from rankband_core.context import Context
from rankband_core.errors import Damaged, Failure, Reason, Unreachable, invalid
from rankband_core.finals import BLOCK_ROWS, PAGE_FENCES, Kind, Manifest, Row
from rankband_core.keys import END, Layout
from rankband_core.names import board_of, is_ladder, period_of
from rankband_core.shardmap.entries import Edition
from rankband_core.shardmap.view import ShardMap
from rankband_core.soundings import together
from rankband_core.store import Store
from rankband_router.batcher import Answers, Asker
from rankband_router.spots import Ask, Run, Scan, Spots, in_empty_ladder

A = TypeVar("A", bound=tuple[Any, ...])
R = TypeVar("R")
# As stored. Decoded, they take about six times this.
_CACHE_BYTES_MAX = 8 << 20
_ITEM_OVERHEAD_BYTES = 200
_ITEMS_AT_ONCE = 32
_BLOCK = "a block of these final standings"


class _Cache:
    def __init__(self, store: Store, view: ShardMap) -> None:
        self._store = store
        self._view = view
        self._items: OrderedDict[tuple[str, str], tuple[Any, int]] = OrderedDict()
        self._bytes = 0

    def clear(self) -> None:
        self._items, self._bytes = OrderedDict(), 0

    async def get(self, address: tuple[str, str], decode: Callable[[bytes], R]) -> R | None:
        shelf, name = address

        async def fetch() -> bytes | None:
            return (await self._store.fetch(shelf, [name])).get(name)

        return await self._get(address, fetch, decode)

    async def ladders(self, period: str, edition: Edition) -> int | None:
        """How many of an edition's ladders have a manifest."""

        async def count() -> bytes:
            return b"%d" % len(await revisions.manifests(self._store, period, edition))

        return await self._get((period, edition.id), count, int)

    async def lack(self, board: Board, period: str) -> Exception:
        """What to raise for an item that is not there. Standings are dropped only after they leave the map."""
        view = self._view
        with suppress(Unreachable):
            await view.sync()
            if board.id in view.boards_by_id and (entry := view.periods.get(period)) and entry.state == "closed":
                return Damaged(_BLOCK, "it is missing")
        return _gone()

    async def _get(
        self, address: tuple[str, str], fetch: Callable[[], Awaitable[bytes | None]], decode: Callable[[bytes], R]
    ) -> R | None:
        if address not in self._items:
            items = self._items
            try:
                data = await fetch()
            except Damaged:
                raise
            except Unreachable as error:
                raise Failure(Reason.NOT_READY, f"past periods are in the store, which failed: {error}") from None
            if data is None:
                return None
            if items is not self._items:  # cleared meanwhile, so this may hold an erased player
                return decode(data)
            if address not in self._items:
                self._items[address] = decode(data), len(data) + _ITEM_OVERHEAD_BYTES
                self._bytes += self._items[address][1]
        self._items.move_to_end(address)
        value: R = self._items[address][0]
        while self._bytes > _CACHE_BYTES_MAX:
            self._bytes -= self._items.popitem(last=False)[1][1]
        return value


class Block:
    def __init__(self, layout: Layout, data: bytes) -> None:
        rows = formats.decode(data, list[Row | None], _BLOCK)
        self.size = len(rows)
        self.offsets = [offset for offset, row in enumerate(rows) if row]
        self.rows = list(filter(None, rows))
        self.keys = [layout.key(record, player) for _, player, record in self.rows]
        self.records = {player: record for _, player, record in self.rows}


class FinalLadder:
    def __init__(self, cache: _Cache, edition: Edition, board: Board, name: str, manifest: Manifest) -> None:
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
        async for number, bucket in self._load("players", by_bucket, lambda data: formats.decode(data, bytes, _BLOCK)):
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
        async for page, fences in self._load("fences", by_page, lambda data: formats.decode(data, list[bytes], _BLOCK)):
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


class Finals:
    def __init__(self, context: Context) -> None:
        self._view = context.view
        self._cache = _Cache(context.store, context.view)
        self.forget = self._cache.clear

    def has(self, table: str) -> bool:
        """Whether a table is a ladder that has left its homes and bands."""
        return is_ladder(table) and period_of(table) in self._view.periods and self._view.dropped(table)

    async def open(self, name: str, revision: int = 0) -> FinalLadder:
        """Revision 0 is the latest."""
        entry, board = self._view.periods.get(period_of(name)), self._view.boards_by_id.get(board_of(name))
        if board is None or entry is None or entry.state != "closed":
            raise _gone()
        if revision > len(entry.editions):
            raise invalid("revision", f"these standings have none above {len(entry.editions)}")
        revision = revision or len(entry.editions)
        edition = entry.editions[revision - 1]
        manifest = await self._cache.get(
            finals.address(edition, name, "manifest"), partial(formats.decode, kind=Manifest, what=_BLOCK)
        )
        # A ladder that nobody fed has no manifest, so only their number shows that one was lost.
        if manifest is None and await self._cache.ladders(period_of(name), edition) != edition.ladders:
            raise await self._cache.lack(board, period_of(name))
        if manifest is None and self._view.periods.get(period_of(name)) != entry:
            raise _gone()
        return FinalLadder(self._cache, edition, board, name, replace(manifest or finals.EMPTY, revision=revision))

    def beside(
        self,
        live: Asker[A, R],
        final: Callable[[FinalLadder, list[A]], Awaitable[Sequence[R]]],
        failed: Callable[[A], R],
    ) -> Asker[A, R]:
        """Sends each ask, which starts with its table, where that is now. Open ladders never wait for the store."""

        async def split(asks: list[A], closed: list[str]) -> Answers[R]:
            groups: dict[str, list[A]] = {name: [] for name in closed}
            rest: list[A] = []
            for ask in asks:
                groups.get(ask[0], rest).append(ask)
            found, stale = await live(rest) if rest else ([], False)
            answers = {"": iter(found)}
            for name, group in groups.items():
                try:
                    answers[name] = iter(await final(await self.open(name), group))
                except Failure:
                    answers[name] = map(failed, group)
            return [next(answers[ask[0] if ask[0] in groups else ""]) for ask in asks], stale

        def route(asks: list[A]) -> Awaitable[Answers[R]]:
            closed = self._view.periods and sorted(filter(self.has, {ask[0] for ask in asks}))
            return split(asks, closed) if closed else live(asks)

        return route


def _index(fences: list[bytes], scan: Scan) -> int:
    """Reading backward from a fence starts in the block before it."""
    key, count = scan
    return max((bisect_left if count < 0 else bisect_right)(fences, key) - 1, 0)


def _gone() -> Failure:
    return Failure(Reason.NOT_READY, "the store lacks these final standings; they may have just expired")
