"""Gives each player of a home a row, so that a large table is one array with a cell for each row.

A Python object for each id and value would take three times the memory, and a batch would wait for each in turn.
Row 0 is nobody's, and its cells are empty.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from operator import not_
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankband_core.errors import Refused
from rankband_node.state.blocks import Blocks, discard, grown, zeros
from rankband_node.state.buckets import Indexes, Pool, Table

# Ends an id, which is UTF-8 and has no such byte. Zeros fill the rest of its cell.
ID_END = b"\xff"
_ENTRY = Struct("<II")  # a tag and a row
_TAG_MASK = (1 << 32) - 1
# A slot takes this many rows at a time, so that its snapshot reads whole stretches of memory.
_CHUNK_ROWS = 64
# Some milliseconds of work, for ids of any length.
_STEP_BYTES = 1 << 18
# What an item of a dictionary costs beyond its own bytes.
LOOSE_BYTES = 160


class Column:
    """A cell of zeros is empty. A view must not outlive its statement, as a buffer with a view cannot grow."""

    def __init__(self, name: str, width: int, rows: int) -> None:
        self.name = name
        self.width = width
        self.empty = bytes(width)
        self.data = zeros(width * rows)
        self.users = 0  # slots
        self.cell, self._text = np.dtype(f"V{width}"), np.dtype(f"S{width}")

    @property
    def cells(self) -> NDArray[Any]:
        return np.frombuffer(self.data, self.cell, len(self.data) // self.width)

    @property
    def texts(self) -> NDArray[Any]:
        """The cells without their last zeros."""
        return np.frombuffer(self.data, self._text, len(self.data) // self.width)

    def takes(self, value: bytes) -> bool:
        return len(value) == self.width and value != self.empty

    def set(self, row: int, cells: bytes) -> None:
        self.data[row * self.width : row * self.width + len(cells)] = cells


class PlayerIndex:
    """In its methods for many players, `which` picks the slot of each from `members`."""

    def __init__(self) -> None:
        self.index = Pool(_ENTRY.size)
        self.ids = Column("", _width_for(b""), _CHUNK_ROWS)
        self.columns: dict[str, Column] = {}  # by table, while a slot uses one
        self.chunks = Blocks(reserved=1)
        self.additions = 0  # rows that were given out
        self.long_ids: dict[int, bytes] = {}  # by row: those that did not fit a cell
        self._misfits: Counter[int] = Counter()  # ids that were too long when they came, by the width that they need

    def column(self, table: str, width: int) -> Column:
        """If the table has one already, its width stands."""
        if table not in self.columns:
            self.columns[table] = Column(table, width, self.chunks.count * _CHUNK_ROWS)
        return self.columns[table]

    def rows(self, members: Sequence["Members"], which: Indexes, players: Sequence[bytes]) -> Indexes:
        buckets, hits = self.index.search([one.index.span for one in members], which, _tags(players))
        # Last first, so that a bucket's first match stands: its empty cells match a tag of zero.
        found, rows = hits.ravel().nonzero()[0][::-1], np.zeros(len(players), np.intp)
        rows.put(found // hits.shape[1], np.frombuffer(buckets, "<u4").take(2 * found + 1))
        ids = self.ids.texts.take(rows).tolist()
        if b"".join(ids) != ID_END.join(players) + ID_END:
            # Some have no row, or a long id, or the same tag as another player.
            rows[:] = [
                (row if spelled[:-1] == player else members[n].row(player)) if row else members[n].long.get(player, 0)
                for row, spelled, player, n in zip(rows.tolist(), ids, players, which.tolist(), strict=True)
            ]
        return rows

    def players(self, rows: Indexes) -> list[bytes]:
        """With b"" for one who was removed."""
        players = [cell[:-1] for cell in self.ids.texts.take(rows).tolist()]
        return list(map(self.long_ids.get, rows.tolist(), players)) if self.long_ids else players

    def player(self, row: int) -> bytes:
        player, ended, _ = self.ids.data[row * self.ids.width : (row + 1) * self.ids.width].partition(ID_END)
        return player if ended else self.long_ids.get(row, b"")

    def add(self, members: Sequence["Members"], which: Indexes, players: Sequence[bytes]) -> list[int]:
        """Gives rows to different players who have none."""
        rows = [members[n].next_row() for n in which.tolist()]
        which, entries = self.name(members, which, rows, players)
        self.index.add_each([one.index for one in members], which, entries.tolist())
        return rows

    def name(
        self, members: Sequence["Members"], which: Indexes, rows: list[int], players: Sequence[bytes]
    ) -> tuple[Indexes, NDArray[Any]]:
        """Notes whose these rows are. Gives the entries for the index, and their slots."""
        if not self.fits(players):
            short = [len(player) < self.ids.width for player in players]
            for n in compress(range(len(short)), map(not_, short)):
                members[which[n]].long[players[n]], self.long_ids[rows[n]] = rows[n], players[n]
            which, rows, players = which.compress(short), list(compress(rows, short)), list(compress(players, short))
        entries = np.empty((len(players), 2), "<u4")
        if players:
            self.ids.texts.put(rows, self._spelled(players))
            entries[:, 0], entries[:, 1] = _tags(players), rows
        return which, entries.view(self.index.entry).ravel()

    def _spelled(self, players: Sequence[bytes]) -> NDArray[Any]:
        """As cells."""
        text, length = f"S{self.ids.width}", len(players[0]) + 1
        joined = ID_END.join(players) + ID_END
        # Most games' ids are all of one length.
        if len(joined) == length * len(players) and joined[length - 1 :: length] == ID_END * len(players):
            return np.frombuffer(joined, f"S{length}").astype(text)
        return np.array([player + ID_END for player in players], text)

    def add_chunks(self, owned: "array[int]", least: int) -> None:
        self.chunks.add_to(owned, least)
        for column in (self.ids, *self.columns.values()):
            column.data = grown(column.data, self.chunks.count * _CHUNK_ROWS * column.width)

    def empty_chunk(self, chunk: int) -> None:
        for column in (self.ids, *self.columns.values()):
            column.set(chunk * _CHUNK_ROWS, column.empty * _CHUNK_ROWS)

    def free_chunks(self, owned: "array[int]") -> None:
        ranges = self.chunks.free(owned)
        for column in (self.ids, *self.columns.values()):
            discard(column.data, ranges, _CHUNK_ROWS * column.width)

    def fits(self, players: Sequence[bytes]) -> bool:
        """Whether new ids fit the cells. Those are widened once that costs less than keeping the long ids apart."""
        if (longest := max(map(len, players), default=0)) >= (width := self.ids.width):
            self._misfits.update([_width_for(player) for player in players if len(player) >= width])
            rows = self.chunks.count * _CHUNK_ROWS
            gains = {to: ids * (to + LOOSE_BYTES) - rows * (to - width) for to, ids in self._misfits.items()}
            if (to := max([to for to, gain in gains.items() if gain > 0], default=0)) > width:
                narrow, self.ids = self.ids, Column("", to, rows)
                self.ids.texts[:rows] = narrow.texts[:rows]
        return longest < self.ids.width

    def forget_long(self, rows: Iterable[int]) -> None:
        self._misfits.subtract(map(_width_for, map(self.long_ids.pop, rows)))


class Members:
    """One slot's players. Once it is released, whoever still holds the slot is refused its packed tables."""

    def __init__(self, player_index: PlayerIndex) -> None:
        self.player_index = player_index
        self.size = 0  # rows, with those of players who were removed
        self.removals = 0
        self.long: dict[bytes, int] = {}  # the rows of ids that did not fit a cell, and are not in the index
        self.held = True
        self.index = Table(player_index.index)
        self._chunks = array("I")  # the last few may not be in use yet
        self._columns: list[Column] = []
        self._last_player, self._last_row = b"", 0

    def load(self, ids: bytes) -> Iterator[None]:
        """Takes what a `Listing` gave, if it has no players yet. It yields between steps."""
        player_index, entries, at, done = self.player_index, [], 0, 0
        self.size = ids.count(ID_END)
        if self.size:
            player_index.add_chunks(self._chunks, -(-self.size // _CHUNK_ROWS))
        rows = self.rows()
        while at < len(ids):
            players = ids[at : (at := ids.rindex(ID_END, at, at + _STEP_BYTES) + 1)].split(ID_END)[:-1]
            own = rows[done : (done := done + len(players))]
            for first in own[own % _CHUNK_ROWS == 0].tolist():
                player_index.empty_chunk(first // _CHUNK_ROWS)
            entries.append(player_index.name([self], np.zeros(len(own), np.intp), own.tolist(), players)[1].tobytes())
            if len(ids) > _STEP_BYTES:
                yield
        self.index.free()
        self.index = Table(player_index.index, b"".join(entries))

    def release(self) -> None:
        """Frees its rows for other slots."""
        self.held, self._last_player = False, b""
        for column in list(self._columns):
            self.stop_using(column)
        self.index.free()
        self.player_index.free_chunks(self._chunks)
        self.player_index.forget_long(self.long.values())

    def require_held(self) -> None:
        if not self.held:
            raise Refused("the player's slot has moved on")

    def use(self, column: Column) -> None:
        self._columns.append(column)
        column.users += 1

    def stop_using(self, column: Column) -> None:
        if column in self._columns:
            self._columns.remove(column)
            column.users -= 1
            if not column.users:
                del self.player_index.columns[column.name]
            elif self.held:
                column.cells.put(self.rows(), np.void(column.empty))

    def row(self, player: bytes) -> int:
        # A write asks for the same player several times over.
        if player != self._last_player:
            self._last_player, self._last_row = player, self._find(player)
        return self._last_row

    def _find(self, player: bytes) -> int:
        self.require_held()
        tag, ids = hash(player) & _TAG_MASK, self.player_index.ids
        entries, spelled = self.index.near(tag), tag.to_bytes(4, "little")
        at = entries.find(spelled)
        while at >= 0:
            if not at % _ENTRY.size:
                row: int = _ENTRY.unpack_from(entries, at)[1]
                if ids.data[row * ids.width : row * ids.width + len(player) + 1] == player + ID_END:
                    return row
            at = entries.find(spelled, at + 1)
        return self.long.get(player, 0)

    def add(self, player: bytes) -> int:
        """Of a player who has no row."""
        row = self.next_row()
        if self.player_index.fits([player]):
            self.player_index.ids.set(row, player + ID_END)
            self.index.add(_ENTRY.pack(hash(player) & _TAG_MASK, row))
        else:
            self.long[player], self.player_index.long_ids[row] = row, player
        self._last_player, self._last_row = player, row
        return row

    def next_row(self) -> int:
        chunk, place = divmod(self.size, _CHUNK_ROWS)
        if not place:
            if chunk == len(self._chunks):
                self.player_index.add_chunks(self._chunks, 1)
            self.player_index.empty_chunk(self._chunks[chunk])
        self.size, self._last_player, self._last_row = self.size + 1, b"", 0
        self.player_index.additions += 1
        return self._chunks[chunk] * _CHUNK_ROWS + place

    def remove(self, player: bytes) -> None:
        """Of a player whose cells are empty. The row stays unused until the slot is next loaded."""
        if row := self.row(player):
            self.index.remove(_ENTRY.pack(hash(player) & _TAG_MASK, row))
            self.player_index.ids.set(row, self.player_index.ids.empty)
            if self.long.pop(player, None):
                self.player_index.forget_long([row])
            self.removals, self._last_player, self._last_row = self.removals + 1, b"", 0

    def rows(self) -> Indexes:
        """In the order that the players came, with those who were removed."""
        self.require_held()
        firsts = np.array(self._chunks, np.intp) * _CHUNK_ROWS
        return (firsts[:, None] + np.arange(_CHUNK_ROWS)).ravel()[: self.size]

    @property
    def row_bytes(self) -> int:
        return sum([column.width for column in self._columns], self.player_index.ids.width)

    def row_at(self, n: int) -> int:
        return self._chunks[n // _CHUNK_ROWS] * _CHUNK_ROWS + n % _CHUNK_ROWS

    def cells(self, column: Column, start: int, stop: int) -> NDArray[Any]:
        """Copies those of `rows()[start:stop]`, a chunk at a time."""
        self.require_held()
        chunk_bytes, chunks = _CHUNK_ROWS * column.width, self._chunks[start // _CHUNK_ROWS : -(-stop // _CHUNK_ROWS)]
        copy = np.frombuffer(column.data, f"V{chunk_bytes}", len(column.data) // chunk_bytes).take(chunks)
        return copy.view(column.cell)[start % _CHUNK_ROWS :][: stop - start]

    def players(self, rows: Indexes) -> list[bytes]:
        """Without those who were removed."""
        return list(filter(None, self.player_index.players(rows)))


def _width_for(player: bytes) -> int:
    """In steps of eight, which exactly fit a UUID and the longest 64-bit number."""
    return (len(player) + 3) // 8 * 8 + 5


def _tags(players: Sequence[bytes]) -> Indexes:
    return np.fromiter(map(hash, players), np.int64, len(players)).astype(np.uint32)
