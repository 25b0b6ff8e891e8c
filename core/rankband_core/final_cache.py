"""The items of final standings that were read last, and what it means when the store lacks one."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from rankband_core import revisions
from rankband_core.boards import Board
from rankband_core.errors import Damaged, Failure, Reason, Unreachable
from rankband_core.shardmap.entries import Edition
from rankband_core.shardmap.view import ShardMap
from rankband_core.store import Store

R = TypeVar("R")
# As stored. Decoded, they take about six times this.
_CACHE_BYTES_MAX = 8 << 20
_ITEM_OVERHEAD_BYTES = 200
ITEM = "a block of these final standings"


class Cache:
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
                return Damaged(ITEM, "it is missing")
        return gone()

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


def gone() -> Failure:
    return Failure(Reason.NOT_READY, "the store lacks these final standings; they may have just expired")
