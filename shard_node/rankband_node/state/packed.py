"""A slot's part of a table that is packed: a mapping whose values are in a column of the player index."""

from collections.abc import Iterator, MutableMapping
from typing import Any

import numpy as np

from rankband_node.state.buckets import Indexes
from rankband_node.state.player_index import Column, Members


class Packed(MutableMapping[bytes, bytes]):
    def __init__(self, members: Members, column: Column) -> None:
        self.column = column
        self.loose: dict[bytes, bytes] = {}  # the values of another width, such as records with metadata
        self.filled = 0  # cells
        self._members = members
        members.use(column)

    def load(self, rows: Indexes, stored: bytes) -> None:
        """Into an empty table, a cell for each row."""
        cells = np.frombuffer(stored, f"V{len(stored) // len(rows)}")
        used = _used(cells)
        if cells.itemsize == self.column.width:
            self.column.cells.put(rows, cells)
            self.filled = int(used.sum())
        else:
            self.update(zip(self._members.players(rows.compress(used)), cells.compress(used).tolist(), strict=True))

    def get(self, player: bytes, default: Any = None) -> Any:
        column = self.column
        start = self._members.row(player) * column.width
        cell = column.data[start : start + column.width]
        return self.loose.get(player, default) if cell == column.empty else cell

    def __getitem__(self, player: bytes) -> bytes:
        return self.get(player) or self.loose[player]

    def __contains__(self, player: Any) -> bool:
        return self.get(player) is not None

    def __setitem__(self, player: bytes, value: bytes) -> None:
        column, row = self.column, self._members.row(player) or self._members.add(player)
        start, end = row * column.width, (row + 1) * column.width
        was_empty = column.data[start:end] == column.empty
        if not column.takes(value):
            self.loose[player], value = value, column.empty
            self.filled -= not was_empty
        elif was_empty:
            self.loose.pop(player, None)
            self.filled += 1
        column.data[start:end] = value

    def __delitem__(self, player: bytes) -> None:
        if player not in self:
            raise KeyError(player)
        self[player] = b""
        del self.loose[player]

    def __len__(self) -> int:
        return self.filled + len(self.loose)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.copy())

    def copy(self) -> dict[bytes, bytes]:
        cells = self.column.cells.take(rows := self._members.rows())
        used = _used(cells)
        players = self._members.players(rows.compress(used))
        return dict(zip(players, cells.compress(used).tolist(), strict=True)) | self.loose

    def clear(self) -> None:
        """Ends the table. One that is dropped must be cleared, as other slots may keep the column."""
        self._members.stop_using(self.column)
        self.loose, self.filled = {}, 0


def _used(cells: Any) -> Any:
    return cells.view(f"S{cells.itemsize}") != b""
