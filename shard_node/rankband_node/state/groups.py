"""Reads and writes the slots of a batch's players: one at a time if they are few, and a column at a time if not."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import cast
from zlib import crc32

import numpy as np

from rankband_core.model.formats import ID_HASH_BYTES
from rankband_node.state.event_ids import remembered
from rankband_node.state.slot import Slot, Slots

# With fewer, NumPy costs more than it saves.
MANY = 32


def group_of(players: Sequence[bytes], slots: Slots) -> "Group | None":
    """None unless all of their slots are given."""
    if len(players) < MANY:
        homes = [slots[checksum & 255] for checksum in map(crc32, players)]
        return Group(players, cast(list[Slot], homes)) if all(homes) else None
    numbers = np.fromiter(map(crc32, players), np.intp, len(players)) & 255
    counts = np.bincount(numbers)
    homes = [slots[number] for number in counts.nonzero()[0].tolist()]
    which = (counts.astype(bool).cumsum() - 1).take(numbers)
    return _Many(players, cast(list[Slot], homes), which) if all(homes) else None


def group_in(slot: Slot, players: Sequence[bytes]) -> "Group":
    """Of players who are all that slot's."""
    many = len(players) >= MANY
    return _Many(players, [slot], np.zeros(len(players), np.intp)) if many else Group(players, [slot] * len(players))


def served(players: Iterable[bytes], slots: Slots) -> list[int]:
    """The indexes of those whose slots are given."""
    return [n for n, checksum in enumerate(map(crc32, players)) if slots[checksum & 255]]


class Group:
    """A player may be in it twice."""

    may_have_grown = True  # a write may have added players to its slots

    def __init__(self, players: Sequence[bytes], slots: list[Slot]) -> None:
        self.players = players
        self.slots = slots  # every one that has a player of the group

    @cached_property
    def homes(self) -> list[Slot]:
        """Each player's slot."""
        return self.slots

    def count_traffic(self) -> None:
        for slot in self.slots:
            slot.traffic += 1

    def remembered(self, marks: Sequence[bytes]) -> dict[bytes, bytes]:
        """By hash, the digest of each mark whose id its slot remembers."""
        hashes = [(slot, mark[:ID_HASH_BYTES]) for slot, mark in zip(self.homes, marks, strict=True) if mark]
        return {hashed: digest for slot, hashed in hashes if (digest := slot.event_ids.digest(hashed))}

    def remember(self, marks: Sequence[bytes], now_us: int) -> None:
        for slot, mark in zip(self.homes, marks, strict=True):
            if mark:
                slot.event_ids.room_for(1, now_us).add(mark)

    def values(self, name: str) -> list[bytes]:
        return [slot.held(name).get(player, b"") for slot, player in zip(self.homes, self.players, strict=True)]

    def put(self, name: str, values: Sequence[bytes]) -> None:
        """In order."""
        for slot, player, value in zip(self.homes, self.players, values, strict=True):
            slot.put(name, player, value)

    def values_in(self, tables: Sequence[str], owners: Sequence[int]) -> list[bytes]:
        """For each table, the value of the player whose index is beside it. Those rise, and no pair comes twice."""
        packed, values, by_table = self._packed(), [b""] * len(tables), defaultdict[str, list[int]](list)
        if tables and tables[0] in packed and tables.count(tables[0]) == len(tables):
            return self._some(owners).values(tables[0])
        for at, table in enumerate(tables):
            if table in packed:
                by_table[table].append(at)
            else:
                values[at] = self.homes[owners[at]].value(table, self.players[owners[at]])
        for table, places in by_table.items():
            for at, value in zip(places, self._some([owners[at] for at in places]).values(table), strict=True):
                values[at] = value
        return values

    def put_in(self, tables: Sequence[str], owners: Sequence[int], values: Sequence[bytes]) -> None:
        """In order."""
        packed, by_table = self._packed(), defaultdict[str, dict[int, bytes]](dict)
        for table, n, value in zip(tables, owners, values, strict=True):
            if table in packed:
                by_table[table][n] = value
            else:
                self.homes[n].put(table, self.players[n], value)
        for table, own in by_table.items():
            self._some(list(own)).put(table, list(own.values()))

    def _packed(self) -> Container[str]:
        """The tables that are quicker to read or write for many players together."""
        return ()

    def _some(self, indexes: Sequence[int]) -> "Group":
        """The indexes rise."""
        return Group([self.players[n] for n in indexes], [self.homes[n] for n in indexes])


class _Many(Group):
    def __init__(self, players: Sequence[bytes], slots: list[Slot], which: np.ndarray) -> None:
        super().__init__(players, slots)
        self.may_have_grown = False
        self._which = which  # picks each player's slot
        self._player_index = slots[0].members.player_index
        self._members = [slot.members for slot in slots]

    @cached_property
    def homes(self) -> list[Slot]:
        return list(map(self.slots.__getitem__, self._which.tolist()))

    @cached_property
    def _counts(self) -> list[int]:
        return cast(list[int], np.bincount(self._which).tolist())

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._player_index.rows(self._members, self._which, self.players)

    def count_traffic(self) -> None:
        for slot, count in zip(self.slots, self._counts, strict=True):
            slot.traffic += count

    def remembered(self, marks: Sequence[bytes]) -> dict[bytes, bytes]:
        if not all(marks):
            return super().remembered(marks)
        return remembered([slot.event_ids for slot in self.slots], self._which, marks)

    def remember(self, marks: Sequence[bytes], now_us: int) -> None:
        if all(marks):
            pool, counts = self.slots[0].event_ids.pool, zip(self.slots, self._counts, strict=True)
            tables = [slot.event_ids.room_for(count, now_us) for slot, count in counts]
            pool.add_each(tables, self._which, np.frombuffer(b"".join(marks), pool.entry))
        elif any(marks):
            super().remember(marks, now_us)

    def values(self, name: str) -> list[bytes]:
        if not (column := self._player_index.columns.get(name)):
            return super().values(name)
        cells, empty = cast(list[bytes], column.cells.take(self._rows).tolist()), column.empty
        if empty not in cells:
            return cells
        tables = [slot.held(name) for slot in self.slots]
        loose = [table if isinstance(table, dict) else table.loose for table in tables]
        columns = cells, self._which.tolist(), self.players
        return [loose[n].get(player, b"") if cell == empty else cell for cell, n, player in zip(*columns, strict=True)]

    def put(self, name: str, values: Sequence[bytes]) -> None:
        column = self._player_index.columns.get(name)
        if not column or set(map(len, values)) != {column.width} or column.empty in values:
            self.may_have_grown = True
            super().put(name, values)
            return
        rows, cells = self._rows_for_all(), np.frombuffer(b"".join(values), f"V{column.width}")
        fresh = (column.texts.take(rows) == b"").nonzero()[0]
        if len(fresh) and (unpacked := self._count_in(name, fresh.tolist(), values)):
            rows, cells = np.delete(rows, unpacked), np.delete(cells, unpacked)
        column.cells.put(rows, cells)

    def _packed(self) -> Container[str]:
        return set(self._player_index.columns)

    def _some(self, indexes: Sequence[int]) -> Group:
        if len(indexes) == len(self.players):
            return self
        if len(indexes) < MANY:
            return super()._some(indexes)
        part = _Many([self.players[n] for n in indexes], self.slots, self._which.take(indexes))
        part._rows = self._rows.take(indexes)
        return part

    def _count_in(self, name: str, fresh: list[int], values: Sequence[bytes]) -> list[int]:
        """For those whose cells are empty. Gives those that it has written, as their slots' tables are not packed."""
        tables, which, unpacked, seen = [slot.held(name) for slot in self.slots], self._which.tolist(), [], set()
        for n in fresh:
            table, player = tables[which[n]], self.players[n]
            if isinstance(table, dict):
                self.slots[which[n]].put(name, player, values[n])
                unpacked.append(n)
            elif player not in seen:
                seen.add(player)
                table.loose.pop(player, None)
                table.filled += 1
        return unpacked

    def _rows_for_all(self) -> np.ndarray:
        if not self._rows.all():
            self.may_have_grown = True
            del self._rows  # Another group may have given some their rows since.
            missing = (self._rows == 0).nonzero()[0].tolist()
            if new := {self.players[n]: n for n in missing}:
                rows = self._player_index.add(self._members, self._which.take(list(new.values())), list(new))
                given = dict(zip(new, rows, strict=True))
                self._rows.put(missing, [given[self.players[n]] for n in missing])
        return self._rows
