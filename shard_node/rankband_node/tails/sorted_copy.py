"""A home's keys of one ladder, as they were at one time, in order.

It takes 21 bytes a key on a board of one column: the score and tie-break, and the player's slot and row. It is only in
memory, so an erasure has nothing to cut from it, and a player who has left the ladder is passed over at once.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankband_core.model.costs import give_way
from rankband_core.model.keys import END, Layout
from rankband_node.state.groups import group_in, players_in
from rankband_node.state.slot import Slot, Slots

R = TypeVar("R")
_CHUNK_KEYS = 4_000
_Column = NDArray[Any]


class SortedCopy:
    def __init__(self, ladder: str, layout: Layout, served: Slots) -> None:
        self._ladder = ladder
        self._layout = layout
        self._width = layout.reached_end
        self._served = served
        self._slots: dict[int, tuple[int, int]] = {}  # by number: the epoch, and how many keys were taken
        self._prefixes: _Column = np.empty(0, f"S{self._width}")
        self._rows: _Column = np.empty(0, np.uint32)
        self._numbers: _Column = np.empty(0, np.uint8)
        self._long: dict[int, bytes] = {}  # by row: those of its ids that the player index keeps apart

    async def fill(self) -> Self:
        """Gives way as it goes, so each key is as of some time during the call."""
        prefixes, rows, numbers, unpaused = [self._prefixes], [self._rows], [self._numbers], 0
        for slot in filter(None, self._served):
            count = 0
            for chunk in players_in(slot, self._ladder, _CHUNK_KEYS):
                if self._served[slot.number] is not slot:
                    break
                group = group_in(slot, chunk)
                keys = np.array(self._layout.key_each(group.values(self._ladder), chunk), self._prefixes.dtype)
                present = keys != b""
                prefixes.append(keys[present])
                rows.append(group.rows[present].astype(np.uint32))
                numbers.append(np.full(len(rows[-1]), slot.number, np.uint8))
                count += len(rows[-1])
                if long := slot.members.long:
                    self._long |= {long[player]: player for player in long.keys() & compress(chunk, present)}
                if (unpaused := unpaused + len(chunk)) >= _CHUNK_KEYS:
                    unpaused = 0
                    await give_way()
            self._slots[slot.number] = slot.epoch, count
        size = sum(map(len, rows))
        self._prefixes, self._rows, self._numbers, tied = await _aside(size, partial(_sorted, prefixes, rows, numbers))
        await self._order_by_id(tied)
        return self

    def strays(self, slots: list[Slot]) -> int | None:
        """How many keys it has of other slots, or lacks of these. None if it lacks most of these slots."""
        same = {slot.number for slot in slots if self._slots.get(slot.number, (-1,))[0] == slot.epoch}
        if 2 * len(same) < len(slots):
            return None
        lacking = sum(len(slot.held(self._ladder)) for slot in slots if slot.number not in same)
        return lacking + sum(count for number, (_, count) in self._slots.items() if number not in same)

    def places(self, keys: list[bytes]) -> list[int]:
        """How many of its keys are before each."""
        asked, width = np.array(keys, self._prefixes.dtype), self._width  # Cut short, or padded with zeros.
        starts, stops = (self._prefixes.searchsorted(asked, side).tolist() for side in ("left", "right"))
        everything = range(len(self._rows))
        return [
            bisect_left(everything, key[width:], start, stop, key=self._player)
            if start < stop and len(key) > width
            else start
            for key, start, stop in zip(keys, starts, stops, strict=True)
        ]

    def scan(self, key: bytes, count: int) -> tuple[list[bytes], bytes]:
        """Up to so many keys from this one on, or if negative before it, and where to read on."""
        [at], size = self.places([key]), len(self._rows)
        stop = min(max(at + count, 0), size)
        keys = [self._key(n) for n in range(min(at, stop), max(at, stop)) if self._is_ranked(n)]
        # Among equal scores and times, the id of a player who has gone is not known, so the order there may be wrong.
        keys = [found for found in keys if (found >= key) == (count > 0)]
        if count > 0:
            edge = self._key(stop) if stop < size else END
            return keys, edge if edge > key else self._layout.cut_after(key)
        edge = self._key(stop) if stop else b""
        return keys, edge if edge < key else edge[: self._width]

    def _slot(self, n: int) -> Slot | None:
        """A row is a player's only for as long as their slot stays here."""
        slot = self._served[number := self._numbers.item(n)]
        return slot if slot and slot.epoch == self._slots[number][0] else None

    def _player(self, n: int) -> bytes:
        return (
            (slot.members.player(row := self._rows.item(n)) or self._long.get(row, b""))
            if (slot := self._slot(n))
            else b""
        )

    def _key(self, n: int) -> bytes:
        prefix: bytes = self._prefixes.item(n)
        return prefix.ljust(self._width, b"\0") + self._player(n)

    def _is_ranked(self, n: int) -> bool:
        return bool((slot := self._slot(n)) and (player := self._player(n)) and slot.value(self._ladder, player))

    async def _order_by_id(self, tied: _Column) -> None:
        players: list[bytes] = []
        for at in range(0, len(tied), _CHUNK_KEYS):
            players += map(self._player, tied[at : at + _CHUNK_KEYS].tolist())
            await give_way()

        def reorder() -> None:
            # NumPy takes an id to be the same with zeros after it, so lengths decide last.
            lengths = np.fromiter(map(len, players), np.uint8, len(players))
            order = tied[np.lexsort((lengths, np.array(players, "S"), self._prefixes[tied]))]
            self._rows[tied], self._numbers[tied] = self._rows[order], self._numbers[order]

        await _aside(len(tied), reorder)


def _sorted(*parts: list[_Column]) -> tuple[_Column, _Column, _Column, _Column]:
    """The columns in the order of the first, and the indexes of its values that are not unique. Empties the lists."""
    columns, order = [], None
    for chunks in parts:
        column = np.concatenate(chunks)
        chunks.clear()
        order = column.argsort(kind="stable") if order is None else order
        columns.append(column[order])
    same = columns[0][1:] == columns[0][:-1]
    return columns[0], columns[1], columns[2], np.flatnonzero(np.append(same, False) | np.append(False, same))


async def _aside(size: int, work: Callable[[], R]) -> R:
    """NumPy lets go of the GIL as it sorts, so in a thread a long sort holds nothing up."""
    return await asyncio.to_thread(work) if size > _CHUNK_KEYS else work()
