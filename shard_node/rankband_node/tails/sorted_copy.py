"""A home's keys of one ladder, as they were at one time, in order.

It is only in memory, so an erasure has nothing to cut from it, and a player who has left the ladder is passed over at
once.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain, compress
from typing import Self

import numpy as np

from rankband_core.model.costs import give_way
from rankband_core.model.keys import END, Layout
from rankband_core.peers.positions import Scan
from rankband_node.aside import aside
from rankband_node.state.buckets import Indexes
from rankband_node.state.slot import Slot, Slots
from rankband_node.state.sorted_rows import SortedRows

_TIES_AT_ONCE = 2_000


class SortedCopy:
    def __init__(self, ladder: str, layout: Layout, served: Slots) -> None:
        self._ladder = ladder
        self._layout = layout
        self._width = layout.reached_end
        self._served = served
        self._rows = SortedRows(ladder, layout, served)

    async def fill(self) -> Self:
        await self._rows.fill(list(filter(None, self._served)))
        tied = await aside(self._rows.cells.nbytes, self._tied)
        while len(tied):
            [(_, stop)] = self._spans([self._rows.texts.item(tied[:_TIES_AT_ONCE][-1])])
            some, tied = np.split(tied, [tied.searchsorted(stop)])
            await self._order_by_id(some)
        return self

    def strays(self, slots: list[Slot]) -> int | None:
        """How many keys it has of other slots, or lacks of these. None if it lacks most of these slots."""
        counts = self._rows.counts
        new = [slot for slot in slots if slot not in counts]
        if 2 * len(new) > len(slots):
            return None
        lacking = sum([len(slot.held(self._ladder)) for slot in new])
        return lacking + len(self._rows.cells) - sum(filter(None, map(counts.get, slots)))

    def places(self, keys: Sequence[bytes]) -> list[int]:
        """How many of its keys are before each."""
        everything, width = range(len(self._rows.cells)), self._width
        return [
            bisect_left(everything, key[width:], start, stop, key=self._rows.player)
            if start < stop and len(key) > width
            else start
            for key, (start, stop) in zip(keys, self._spans(keys), strict=True)
        ]

    def scans(self, scans: Sequence[Scan]) -> list[tuple[list[bytes], bytes]]:
        """For each, up to so many keys from one on, or if negative before it, and where to read on."""
        if not scans:
            return []
        size, starts = len(self._rows.cells), self.places([key for key, _ in scans])
        stops = [min(max(start + count, 0), size) for start, (_, count) in zip(starts, scans, strict=True)]
        spans = [range(min(ends), max(ends)) for ends in zip(starts, stops, strict=True)]
        keys, records = self._read([*chain.from_iterable(spans), *[min(stop, size - 1) for stop in stops if size]])
        edges, runs, at = iter(keys[-len(stops) :]), [], 0
        for (key, count), stop, span in zip(scans, stops, spans, strict=True):
            own, edge = slice(at, at := at + len(span)), next(edges, b"")
            # Among equal scores and times, the id of a player who has gone is not known, so the order may be wrong.
            found = [one for one in compress(keys[own], records[own]) if (one >= key) == (count > 0)]
            if count > 0:
                edge = edge if stop < size else END
                runs.append((found, edge if edge > key else self._layout.cut_after(key)))
            else:
                edge = edge if stop else b""
                runs.append((found, edge if edge < key else edge[: self._width]))
        return runs

    def _read(self, indexes: list[int]) -> tuple[list[bytes], list[bytes]]:
        """The keys as they were, and the records as they are."""
        cells = self._rows.cells.take(indexes)
        records, players = self._rows.records(cells)
        return list(map(bytes.__add__, cells["prefix"].view(f"V{self._width}").tolist(), players)), records

    def _spans(self, keys: Sequence[bytes]) -> list[list[int]]:
        """Where the cells start and stop that have each key's score and tie-break."""
        texts, prefixes = self._rows.texts, [key[: self._width].ljust(self._width, b"\0") for key in keys]
        bounds = np.array([bound for prefix in prefixes for bound in (prefix, prefix + END)], texts.dtype)
        return texts.searchsorted(bounds).reshape(-1, 2).tolist()

    def _tied(self) -> Indexes:
        prefixes = self._rows.cells["prefix"]
        tied, same = np.zeros(len(prefixes), bool), prefixes[1:] == prefixes[:-1]
        tied[1:] = same
        tied[:-1] |= same
        return np.flatnonzero(tied)

    async def _order_by_id(self, tied: Indexes) -> None:
        cells, players = self._rows.cells.take(tied), list[bytes]()
        for at in range(0, len(tied), _TIES_AT_ONCE):
            players += self._rows.players(cells[at : at + _TIES_AT_ONCE])
            await give_way()

        def reorder() -> None:
            # NumPy takes an id to be the same with zeros after it, so lengths decide last.
            lengths = np.fromiter(map(len, players), np.uint8, len(players))
            self._rows.cells[tied] = cells.take(np.lexsort((lengths, np.array(players, "S"), cells["prefix"])))

        await aside(cells.nbytes, reorder)
