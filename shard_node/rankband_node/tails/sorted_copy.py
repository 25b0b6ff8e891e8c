"""A home's keys of one ladder, as they were at one time, in order.

It is only in memory, so an erasure has nothing to cut from it, and a player who has left the ladder is passed over at
once.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, compress
from typing import Self

import numpy as np

from rankband_core.model.keys import END, Layout
from rankband_core.peers.positions import Scan
from rankband_node.aside import Priority
from rankband_node.state.buckets import Indexes
from rankband_node.state.slot import Slot, Slots
from rankband_node.state.sorted_rows import SortedRows

_TIES_AT_ONCE = 2_000


class SortedCopy:
    def __init__(self, ladder: str, layout: Layout, served: Slots) -> None:
        self._width = layout.reached_end
        self._served = served
        self._rows = SortedRows(ladder, layout, served)

    async def fill(self, priority: Priority) -> Self:
        await self._rows.fill(list(filter(None, self._served)), priority)
        tied = await priority.aside(self._rows.cells.nbytes, self._tied)
        while len(tied):
            [(_, stop)] = self._spans([self._rows.texts.item(tied[:_TIES_AT_ONCE][-1])])
            some, tied = np.split(tied, [tied.searchsorted(stop)])
            await self._order_by_id(some, priority)
        return self

    def __len__(self) -> int:
        return len(self._rows.cells)

    def strays(self, slots: list[Slot]) -> tuple[int, list[Slot]]:
        """How many keys it has of other slots, and which of these it lacks."""
        same = {slot.number for slot in slots if self._rows.slot(slot.number)}
        missing = [slot for slot in slots if slot.number not in same]
        return len(self) - sum(map(self._rows.counts.__getitem__, same)), missing

    def places(self, keys: Sequence[bytes]) -> list[int]:
        """How many of its keys are before each."""
        everything, width = range(len(self._rows.cells)), self._width
        return [
            bisect_left(everything, key[width:], start, stop, key=partial(self._last_known, start))
            if start < stop and len(key) > width
            else start
            for key, (start, stop) in zip(keys, self._spans(keys), strict=True)
        ]

    def scans(self, scans: Sequence[Scan]) -> list[tuple[list[bytes], bytes]]:
        """For each, up to so many keys from one on, or if negative before it, and where to read on."""
        if not scans:
            return []
        size, starts = len(self._rows.cells), self.places([key for key, _ in scans])
        stops = [self._stop(start, count) for start, (_, count) in zip(starts, scans, strict=True)]
        spans = [range(min(ends), max(ends)) for ends in zip(starts, stops, strict=True)]
        keys, records = self._read([*chain.from_iterable(spans), *[stop for stop in stops if 0 < stop < size]])
        edges, runs, at = iter(keys[sum(map(len, spans)) :]), [], 0
        for (_, count), stop, span in zip(scans, stops, spans, strict=True):
            own = slice(at, at := at + len(span))
            edge = next(edges) if 0 < stop < size else END if count > 0 else b""
            runs.append((list(compress(keys[own], records[own])), edge))
        return runs

    def _stop(self, start: int, count: int) -> int:
        """Where a scan stops. It goes on past players who have gone, as their ids no longer give a place."""
        stop, size = start + count, len(self._rows.cells)
        while 0 < stop < size and not self._rows.player(stop):
            stop += 1 if count > 0 else -1
        return min(max(stop, 0), size)

    def _last_known(self, start: int, n: int) -> bytes:
        """The id of a cell in a tie. A player who has gone takes that of the one before, which keeps the order."""
        while not (player := self._rows.player(n)) and n > start:
            n -= 1
        return player

    def _read(self, indexes: list[int]) -> tuple[list[bytes], list[bytes]]:
        """The keys as they were, and the records as they are."""
        cells = self._rows.cells.take(indexes)
        records, players = self._rows.records(cells)
        return list(map(bytes.__add__, cells["prefix"].view(f"V{self._width}").tolist(), players)), records

    def _spans(self, keys: Sequence[bytes]) -> Iterator[tuple[int, int]]:
        """Where the cells start and stop that have each key's score and tie-break."""
        texts, prefixes = self._rows.texts, [key[: self._width].ljust(self._width, b"\0") for key in keys]
        starts = texts.searchsorted(np.array(prefixes, texts.dtype))
        stops, ends = starts.copy(), np.array([prefix + END for prefix in prefixes], texts.dtype)
        if len(texts):
            # A search of millions misses the cache at every step, and most spans have one cell or none.
            stops += (stops < len(texts)) & (texts.take(stops, mode="clip") < ends)
            longer = texts.take(stops, mode="clip") < ends
            stops[longer] = texts.searchsorted(ends[longer])
        return zip(starts.tolist(), stops.tolist(), strict=True)

    def _tied(self) -> Indexes:
        prefixes = self._rows.cells["prefix"]
        tied, same = np.zeros(len(prefixes), bool), prefixes[1:] == prefixes[:-1]
        tied[1:] = same
        tied[:-1] |= same
        return np.flatnonzero(tied)

    async def _order_by_id(self, tied: Indexes, priority: Priority) -> None:
        ids, lengths = [], []
        for at in range(0, len(tied), _TIES_AT_ONCE):
            players = self._rows.players(self._rows.cells.take(tied[at : at + _TIES_AT_ONCE]))
            ids.append(np.array(players, "S"))
            # NumPy takes an id to be the same with zeros after it, so lengths decide last.
            lengths.append(np.fromiter(map(len, players), np.uint8, len(players)))
            await priority.give_way()

        def reorder() -> None:
            cells = self._rows.cells.take(tied)
            order = np.lexsort((np.concatenate(lengths), np.concatenate(ids), cells["prefix"]))
            self._rows.texts[tied] = cells.view(self._rows.texts.dtype).take(order)

        await priority.aside(len(tied) * self._rows.cells.itemsize, reorder)
