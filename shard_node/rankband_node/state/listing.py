"""A slot's ids and columns, as its snapshot stores them.

A snapshot is of one instant, so the loop waits for it. But a row keeps its id, so most ids can be listed beforehand.
"""

from bisect import bisect_left
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankband_node.aside import Priority
from rankband_node.state.buffer import Buffer
from rankband_node.state.player_index import ID_END, Column, Members

# A few milliseconds of work.
_STEP_ROWS = 30_000
# A removal spoils what was listed. If they never stop, the snapshot must still be written.
_TRIES = 3


class Listing:
    def __init__(self, members: Members) -> None:
        self.buffer = Buffer()
        self._members = members
        self._begin()

    async def prepare(self, priority: Priority, size_bytes: int) -> None:
        """Makes room for a snapshot of about this size, lists all but the last step's ids, and gives way as it goes."""
        await self.buffer.reserve(size_bytes + size_bytes // 16)
        for _ in range(_TRIES):
            self._begin_if_outdated()
            while self._members.held and self._members.size > self._size + _STEP_ROWS:
                self._list(self._size + _STEP_ROWS)
                await priority.give_way()

    def ids(self) -> bytes:
        self._begin_if_outdated()
        self._list(self._members.size)
        return self.buffer.take()

    def cells(self, column: Column) -> bytes:
        """One for each of the last `ids`."""
        return self.buffer.take(map(partial(self._cells, column), range(0, self._size, _STEP_ROWS)))

    def _cells(self, column: Column, start: int) -> NDArray[Any]:
        cells = self._members.cells(column, start, stop := min(start + _STEP_ROWS, self._size))
        gaps = self._gaps[bisect_left(self._gaps, start) : bisect_left(self._gaps, stop)]
        return np.delete(cells, np.subtract(gaps, start)) if gaps else cells

    def _begin_if_outdated(self) -> None:
        if self._removals != self._members.removals:
            self._begin()

    def _begin(self) -> None:
        self.buffer.clear()
        self._size, self._removals = 0, self._members.removals
        self._gaps: list[int] = []  # where the players who were removed had their rows

    def _list(self, stop: int) -> None:
        members, start, self._size = self._members, self._size, stop
        column = members.player_index.ids
        ids = members.cells(column, start, stop).view(f"S{column.width}")
        length, cells = len(ids[0]) if len(ids) else 0, ids.view(np.uint8).reshape(-1, column.width)
        if length and (cells[:, length - 1] == ord(ID_END)).all():  # Most games' ids are all of one length.
            self.buffer.add(cells[:, :length].tobytes())
            return
        listed, long = ids.tolist(), members.player_index.long_ids
        # The rows with no id in their cells are few: those of long ids, and of players who were removed.
        for n in (ids == b"").nonzero()[0].tolist():
            if player := long.get(members.row_at(start + n)):
                listed[n] = player + ID_END
            else:
                self._gaps.append(start + n)
        self.buffer.add(b"".join(listed))
