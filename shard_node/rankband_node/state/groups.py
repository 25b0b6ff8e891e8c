"""Reads and writes the slots of a batch's players, a column at a time.

A call of NumPy costs as much as twenty steps of a loop, and a single score pays for each, so the calls are kept few.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import TypeVar, cast

import numpy as np

from rankband_core.model.keys import slots_of
from rankband_node.state.buckets import Indexes
from rankband_node.state.event_ids import remembered
from rankband_node.state.player_index import Column
from rankband_node.state.slot import Slot, Slots

T = TypeVar("T")


def group_of(players: Sequence[bytes], slots: Slots) -> "Group | None":
    """None unless all of their slots are given."""
    numbers = bytes(slots_of(players))
    homes = list(map(slots.__getitem__, numbers))
    return Group(players, numbers, cast(list[Slot], homes)) if all(homes) else None


def group_in(slot: Slot, players: Sequence[bytes]) -> "Group":
    """Of players who are all that slot's."""
    slot.members.require_held()
    return Group(players, bytes([slot.number]) * len(players), [slot] * len(players))


def players_in(slot: Slot, name: str, count: int) -> Iterator[list[bytes]]:
    """Yields a table's players a few at a time, perhaps among others. It ends early if the slot is released."""
    members, table = slot.members, slot.held(name)
    listed = list(table) if isinstance(table, dict) else members.rows() if members.held else []
    for at in range(0, len(listed), count):
        if not members.held:
            return
        some = listed[at : at + count]
        if players := some if isinstance(some, list) else members.players(some):
            yield players


def served(players: Iterable[bytes], slots: Slots) -> list[int]:
    """The indexes of those whose slots are given."""
    return [n for n, number in enumerate(slots_of(players)) if slots[number]]


class Group:
    """A player may be in it twice. An owner is the index of a player."""

    def __init__(
        self, players: Sequence[bytes], numbers: bytes, homes: list[Slot], rows: Indexes | None = None
    ) -> None:
        """`rows` saves finding them."""
        self.players = players
        self.homes = homes  # each player's slot
        self.slots = list(dict.fromkeys(homes))
        places = bytearray(256)
        for place, slot in enumerate(self.slots):
            places[slot.number] = place
        self._which = np.frombuffer(numbers.translate(places), np.uint8)  # picks each player's from `slots`
        self.may_have_grown = False  # a write may have added players to its slots
        self._columns = homes[0].members.player_index.columns if homes else {}
        self._rows = rows
        self._additions = homes[0].members.player_index.additions if homes else 0  # when the rows were found

    @property
    def rows(self) -> Indexes:
        """Each player's, or 0."""
        player_index = self.homes[0].members.player_index
        if self._rows is None or self._additions != player_index.additions:
            self._rows = player_index.rows([slot.members for slot in self.slots], self._which, self.players)
            self._additions = player_index.additions
        return self._rows

    def count_traffic(self) -> None:
        for slot in self.homes:
            slot.traffic += 1

    def remembered(self, marks: Sequence[bytes]) -> dict[bytes, bytes]:
        """By hash, the digest of each mark whose id its slot remembers."""
        which, marks = self._marked(marks)
        return remembered([slot.event_ids for slot in self.slots], which, marks) if marks else {}

    def remember(self, marks: Sequence[bytes], now_us: int) -> None:
        which, marks = self._marked(marks)
        if marks:
            counts = zip(self.slots, np.bincount(which).tolist(), strict=False)
            tables = [slot.event_ids.room_for(count, now_us) if count else None for slot, count in counts]
            self.slots[0].event_ids.pool.add_each(tables, which, marks)

    def _marked(self, marks: Sequence[bytes]) -> tuple[Indexes, Sequence[bytes]]:
        """Leaves out the writes that have no event id."""
        return (self._which, marks) if all(marks) else (self._which[list(map(bool, marks))], list(filter(None, marks)))

    def values(self, name: str) -> list[bytes]:
        return self.values_in([name] * len(self.players), range(len(self.players)))

    def put(self, name: str, values: Sequence[bytes]) -> None:
        self.put_in([name] * len(self.players), range(len(self.players)), values)

    def values_in(self, tables: Sequence[str], owners: Sequence[int]) -> list[bytes]:
        """For each table, the value of the owner beside it."""
        (packed, apart), values = self._places(tables), [b""] * len(tables)
        for column, places in packed:
            cells: list[bytes] = column.cells.take(self._rows_of(_picked(owners, places))).tolist()
            if len(cells) == len(values):
                values = cells
            else:
                for at, cell in zip(places, cells, strict=True):
                    values[at] = cell
            if column.empty in cells:
                apart += compress(places, map(column.empty.__eq__, cells))
        for at in apart:
            table = self.homes[n := owners[at]].held(tables[at])
            values[at] = (table if isinstance(table, dict) else table.loose).get(self.players[n], b"")
        return values

    def put_in(self, tables: Sequence[str], owners: Sequence[int], values: Sequence[bytes]) -> None:
        """In order. An empty value removes."""
        players, (packed, apart) = self.players, self._places(tables)
        for column, places in packed:
            own = _picked(values, places)
            if set(map(len, own)) != {column.width} or column.empty in own:
                # All the values of a player who has one that is not a cell go one by one, to keep their order.
                odd = {players[owners[at]] for at in places if not column.takes(values[at])}
                apart += [at for at in places if players[owners[at]] in odd]
                places = [at for at in places if players[owners[at]] not in odd]
                own = _picked(values, places)
            if places:
                self._put_cells(column, _picked(owners, places), own)
        for at in apart:
            self.homes[n := owners[at]].put(tables[at], players[n], values[at])
            self.may_have_grown = True

    def _places(self, tables: Sequence[str]) -> tuple[list[tuple[Column, Sequence[int]]], list[int]]:
        """Returns the indexes of each table that has a column, and those of all the others."""
        if tables and tables[0] in self._columns and tables.count(tables[0]) == len(tables):
            return [(self._columns[tables[0]], range(len(tables)))], []
        packed, apart = defaultdict[str, list[int]](list), list[int]()
        for at, table in enumerate(tables):
            (packed[table] if table in self._columns else apart).append(at)
        return [(self._columns[table], places) for table, places in packed.items()], apart

    def _put_cells(self, column: Column, owners: Sequence[int], values: Sequence[bytes]) -> None:
        old = column.texts.take(rows := self._rows_of(owners))
        if np.count_nonzero(old) < len(old):
            rows, values = self._count_in(column.name, owners, values, (old == b"").nonzero()[0].tolist())
        column.cells.put(rows, np.frombuffer(b"".join(values), column.cell))

    def _count_in(
        self, name: str, owners: Sequence[int], values: Sequence[bytes], fresh: list[int]
    ) -> tuple[Indexes, Sequence[bytes]]:
        """Prepares the empty cells, and returns what is left to write. A slot may not have packed the table."""
        homes, players, left, new = self.homes, self.players, [True] * len(values), dict[bytes, int]()
        for at in fresh:
            table, player = homes[n := owners[at]].held(name), players[n]
            if isinstance(table, dict):
                homes[n].put(name, player, values[at])
                left[at] = False
            elif player not in new:
                new[player] = n
                table.loose.pop(player, None)
                table.filled += 1
        known, self.may_have_grown = self.rows.tolist(), True
        if missing := [player for player, n in new.items() if not known[n]]:
            player_index, members = homes[0].members.player_index, [slot.members for slot in self.slots]
            rows = player_index.add(members, self._which.take([new[player] for player in missing]), missing)
            given = dict(zip(missing, rows, strict=True))
            self._rows, self._additions = np.array(list(map(given.get, players, known))), player_index.additions
        return self._rows_of(owners).compress(left), list(compress(values, left))

    def _rows_of(self, owners: Sequence[int]) -> Indexes:
        return self.rows if owners == range(len(self.players)) else self.rows.take(owners)


def _picked(column: Sequence[T], places: Sequence[int]) -> Sequence[T]:
    """The places rise."""
    return column if len(places) == len(column) else [column[at] for at in places]
