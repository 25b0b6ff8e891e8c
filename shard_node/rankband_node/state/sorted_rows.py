"""Some slots' players of one ladder, in the order that they had at one time.

A cell takes 21 bytes on a board of one column: the score and tie-break, and the player's row and slot. They are sorted
in place, and no Python object is made for a player of a packed ladder.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from rankband_core.model.keys import END, Layout
from rankband_node.aside import Priority
from rankband_node.state.groups import Group, players_in
from rankband_node.state.slot import Slot, Slots

Cells = NDArray[Any]
# About two milliseconds of work: so many players one by one, or that many times more from a column.
_STEP_PLAYERS, _ROWS_FOR_A_PLAYER = 1_000, 32


class SortedRows:
    def __init__(self, ladder: str, layout: Layout, served: Slots) -> None:
        self.cells: Cells = np.empty(0, _cell(layout.reached_end))
        self.counts: dict[int, int] = {}  # by slot: the cells that it gave
        self._ladder = ladder
        self._layout = layout
        self._served = served
        self._slots: dict[int, ref[Slot]] = {}  # A slot that leaves must free its tables.

    @property
    def texts(self) -> Cells:
        """The cells as bytes, whose plain order is that of their keys, but for ties."""
        return self.cells.view(f"S{self.cells.itemsize}")

    async def fill(self, slots: Sequence[Slot], priority: Priority, start: bytes = b"", end: bytes = END) -> None:
        """Takes at least the keys in a range. It gives way as it goes, so each is as of some time during the call."""
        width, size, work = self._layout.reached_end, 0, 0
        self.cells = np.empty(sum([len(slot.held(self._ladder)) for slot in slots]), self.cells.dtype)
        if is_whole := not start and end == END:  # The first write to a page is slow, so a thread makes it.
            await priority.aside(self.cells.nbytes, partial(self.cells.view(np.uint8).fill, 0))
        for slot in slots:
            self._slots[slot.number], before = ref(slot), size
            for cells, cost in self._chunks(slot):
                if not is_whole:
                    cells = cells.compress((cells["prefix"] >= start[:width]) & (cells["prefix"] <= end[:width]))
                if (stop := size + len(cells)) > len(self.cells):  # Players have come meanwhile.
                    self.cells.resize(stop + _STEP_PLAYERS, refcheck=False)
                self.texts[size:stop], size = cells.view(f"S{cells.itemsize}"), stop
                if (work := work + cost) >= _STEP_PLAYERS:
                    work = 0
                    await priority.give_way()
            self.counts[slot.number] = size - before
        self.cells.resize(size, refcheck=False)
        await priority.aside(self.cells.nbytes, self.texts.sort)

    def players(self, cells: Cells) -> list[bytes]:
        """With b"" for one who was removed, or whose slot has left."""
        return self._group(cells)[0]

    def records(self, cells: Cells) -> tuple[list[bytes], list[bytes]]:
        """The records as they are now, with b"" for none, and their players."""
        players, group = self._group(cells)
        return group.values(self._ladder) if group else players, players

    def player(self, n: int) -> bytes:
        """`players`, of one cell."""
        _, row, number = self.cells.item(n)
        return slot.members.player_index.player(row) if (slot := self.slot(number)) else b""

    def slot(self, number: int) -> Slot | None:
        """None unless it gave cells and is still served, as its rows are its players' only for so long."""
        slot = self._slots[number]() if number in self._slots else None
        return slot if slot is self._served[number] else None

    def _group(self, cells: Cells) -> tuple[list[bytes], Group | None]:
        numbers, rows = cells["slot"].tobytes(), cells["row"].astype(np.intp)
        homes = {number: slot for number in set(numbers) if (slot := self.slot(number))}
        if not homes:
            return [b""] * len(cells), None
        if len(homes) < len(set(numbers)):
            rows *= np.isin(cells["slot"], list(homes))  # Row 0 is nobody's, in any slot.
            numbers = bytes([number if number in homes else min(homes) for number in numbers])
        players = homes[numbers[0]].members.player_index.players(rows)
        return players, Group(players, numbers, list(map(homes.__getitem__, numbers)), rows)

    def _chunks(self, slot: Slot) -> Iterator[tuple[Cells, int]]:
        """Yields a slot's cells, with what they cost. Between two, its table may be packed or unpacked."""
        name, members = self._ladder, slot.members
        if isinstance(slot.held(name), dict) or self._layout.key_rest:
            for players in players_in(slot, name, _STEP_PLAYERS):
                yield self._spelled(slot, players), len(players)
            return
        every = members.rows() if members.held else np.empty(0, np.intp)
        for at in range(0, len(every), _STEP_PLAYERS):
            if not members.held:
                return
            table, rows = slot.held(name), every[at : at + _STEP_PLAYERS]
            cells = np.zeros(len(rows), self.cells.dtype)
            cells["row"], cells["slot"] = rows, slot.number
            if not isinstance(table, dict):
                cells["prefix"] = table.column.texts.take(rows)
            empty = cells["prefix"] == b""
            apart = members.players(rows.compress(empty)) if isinstance(table, dict) or table.loose else []
            cells = cells.compress(~empty)
            cost = 1 + len(apart) + len(rows) // _ROWS_FOR_A_PLAYER
            yield np.append(cells, self._spelled(slot, apart)) if apart else cells, cost

    def _spelled(self, slot: Slot, players: list[bytes]) -> Cells:
        key, row, table = self._layout.key, slot.members.row, slot.held(self._ladder)
        cells = [(key(record, one), row(one), slot.number) for one in players if (record := table.get(one))]
        return np.array(cells, self.cells.dtype)


@cache
def _cell(width: int) -> np.dtype[Any]:
    return np.dtype([("prefix", f"S{width}"), ("row", np.uint32), ("slot", np.uint8)])
