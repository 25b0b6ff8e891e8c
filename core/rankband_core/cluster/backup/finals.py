"""Copies the final standings of a moment's closed periods, and again those parts that have changed since."""

from collections.abc import AsyncIterator

from xxhash import xxh3_128_digest

from rankband_core.cluster.backup.moment import Moment, read_catalog
from rankband_core.cluster.backup.pieces import ShelfItems, shelf_pieces
from rankband_core.model import formats
from rankband_core.shardmap.entries import PeriodEntry
from rankband_core.store import Store


class FinalsCopy:
    def __init__(self, store: Store) -> None:
        self.changed = False  # the last pass copied something
        self._store = store
        self._entries: dict[str, PeriodEntry] = {}  # as each period was when its shelves were read
        self._digests: dict[str, set[bytes]] = {}  # by shelf, of its pieces
        self._read: list[str] = []  # the periods of the last pass

    async def extend(self, moment: Moment, read_all: bool) -> AsyncIterator[ShelfItems]:
        """Reads the periods that are new or revised, or all of them."""
        periods = moment.catalog.periods
        closed = filter(moment.catalog.is_closed, periods)
        self._read = [period for period in closed if read_all or self._entries.get(period) != periods[period]]
        self.changed = False
        for period in self._read:
            for shelf in moment.finals.get(period, ()):
                digests = set()
                async for piece in shelf_pieces(self._store, shelf):
                    digests.add(digest := xxh3_128_digest(formats.encode(piece)))
                    if digest not in self._digests.get(shelf, ()):
                        self.changed = True
                        yield piece
                self._digests[shelf] = digests
            self._entries[period] = periods[period]

    async def was_overtaken(self) -> bool:
        """Whether the last pass may have lost a race with a drop, which the store hears of before it happens."""
        return bool(self._read) and not all(map((await read_catalog(self._store)).is_closed, self._read))
