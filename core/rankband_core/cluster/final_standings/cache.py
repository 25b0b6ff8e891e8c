"""The items of final standings that were read last, and what it means when the store lacks one."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

from rankband_core import limits
from rankband_core.cluster.final_standings import amendments, finals
from rankband_core.cluster.final_standings.amendments import Amendments
from rankband_core.cluster.final_standings.finals import Manifest
from rankband_core.errors import Damaged, Failure, Reason, Unreachable
from rankband_core.model.boards import Board
from rankband_core.shardmap.entries import StandingsVersion
from rankband_core.shardmap.view import ShardMap
from rankband_core.store import Store

R = TypeVar("R")
# As stored. Decoded, they take about six times this.
_CACHE_BYTES_MAX = 8 << 20
_ITEM_OVERHEAD_BYTES = 200
ITEM = "a block of these final standings"


class _Recent:
    """The values that were used last, up to a size. The very last one stays, however large."""

    def __init__(self, bytes_max: int) -> None:
        self._bytes_max = bytes_max
        self._items: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0

    async def get(self, key: Hashable, load: Callable[[], Awaitable[tuple[R, int]]]) -> R:
        """`load` gives the value and its size. None is not kept."""
        if key not in self._items:
            try:
                value, size = await load()
            except Damaged:
                raise
            except Unreachable as error:
                raise Failure(Reason.NOT_READY, f"past periods are in the store, which failed: {error}") from None
            if value is None:
                return value
            if key not in self._items:
                self._items[key] = value, size + _ITEM_OVERHEAD_BYTES
                self._bytes += size + _ITEM_OVERHEAD_BYTES
        self._items.move_to_end(key)
        while self._bytes > self._bytes_max and len(self._items) > 1:
            self._bytes -= self._items.popitem(last=False)[1][1]
        kept: R = self._items[key][0]
        return kept


class Cache:
    def __init__(self, store: Store, view: ShardMap) -> None:
        self._store = store
        self._view = view
        self.clear()

    def clear(self) -> None:
        """A read that is under way may hold an erased player, and fills the old cache."""
        self._items, self._amendments = _Recent(_CACHE_BYTES_MAX), _Recent(limits.REVISIONS_BYTES_MAX)

    async def get(self, address: tuple[str, str], decode: Callable[[bytes], R]) -> R | None:
        shelf, name = address

        async def load() -> tuple[R | None, int]:
            data = (await self._store.fetch(shelf, [name])).get(name)
            return (None, 0) if data is None else (decode(data), len(data))

        return await self._items.get(address, load)

    async def small(self, key: Hashable, work_out: Callable[[], Awaitable[R]]) -> R:
        """A small value that takes many reads."""

        async def load() -> tuple[R, int]:
            return await work_out(), 0

        return await self._items.get(key, load)

    async def manifests(self, period: str, edition: StandingsVersion) -> dict[str, Manifest]:
        """By ladder."""

        async def load() -> tuple[dict[str, Manifest], int]:
            found = await finals.manifests(self._store, period, edition)
            return found, len(found) * _ITEM_OVERHEAD_BYTES

        return await self._items.get((period, edition.id), load)

    async def amendments(self, board: Board, period: str, edition: StandingsVersion) -> Amendments:
        async def load() -> tuple[Amendments, int]:
            items = {name: item async for name, item in self._store.read_shelf(amendments.shelf_of(period, edition))}
            found = Amendments(items, edition)
            return found, found.size_bytes

        try:
            return await self._amendments.get(edition, load) if edition.last else Amendments({}, edition)
        except Damaged as damage:
            raise damage if isinstance(lack := await self.lack(board, period), Damaged) else lack from None

    async def lack(self, board: Board, period: str) -> Exception:
        """What to raise for an item that is not there. Standings are dropped only after they leave the map."""
        view = self._view
        with suppress(Unreachable):
            await view.sync()
            if board.id in view.boards_by_id and (entry := view.periods.get(period)) and entry.state == "closed":
                return Damaged(ITEM, "it is missing")
        return gone()


def gone() -> Failure:
    return Failure(Reason.NOT_READY, "the store lacks these final standings; they may have just expired")
