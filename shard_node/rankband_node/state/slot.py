"""A slot's state, as it is held in memory and as a snapshot."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from rankband_core.model.formats import MARK_BYTES, Erased, Refusals, Snapshot
from rankband_core.model.names import HEADS, HIDDEN, POINTER_BYTES, is_uniform
from rankband_node.state import erasures
from rankband_node.state.buckets import Pool
from rankband_node.state.event_ids import EventIds
from rankband_node.state.listing import Listing
from rankband_node.state.packed import Packed
from rankband_node.state.player_index import LOOSE_BYTES, Members, PlayerIndex
from rankband_node.state.seats import OpenGroups

Values = dict[bytes, bytes] | Packed
_NO_VALUES: Values = {}
_PACKED_MIN = 32
_LARGE_TABLE, _STEP_VALUES = 20_000, 5_000


class Memory:
    """What the slots of one home share, so that a batch can be looked up in them all at once."""

    def __init__(self, retry_window_s: int) -> None:
        self.player_index = PlayerIndex()
        self.marks = Pool(MARK_BYTES)
        self.slots: list[Slot] = []  # all that were loaded and are not released
        self.retry_window_us = retry_window_s * 10**6
        self.open_groups: OpenGroups = {}

    def release(self, slot: "Slot") -> None:
        """Frees the rows and the event ids of a slot that is not served. Its packed tables then raise `Refused`."""
        self.slots.remove(slot)
        slot.members.release()
        slot.event_ids.release()


class Slot:
    def __init__(self, number: int, epoch: int, memory: Memory, seed: int = 0) -> None:
        self.number = number
        self.epoch = epoch
        self.seed = seed
        self.members = Members(memory.player_index)
        self.tables: defaultdict[str, Values] = defaultdict(dict)
        self.heads = self._packed(HEADS, POINTER_BYTES)
        self.event_ids = EventIds(memory.marks, memory.retry_window_us)
        memory.slots.append(self)
        self.sources: dict[str, int] = {}
        self.refusals: dict[str, Refusals] = {}
        self.erased = Erased()
        self.erased_until = b""
        self.unscrubbed = False  # an erasure has ended, and the store may still have a snapshot with the id
        self.snapshot_position = -1
        self.snapshotting = asyncio.Lock()
        self.snapshot_outdated = False  # it has tables or players that were dropped with no journal entry
        self.repacked_size = 0
        self.traffic = 0
        self.open_groups = memory.open_groups
        self.all_seated: set[str] = set()  # league ladders in which none of its players waits for a group

    def load(self, snapshot: Snapshot) -> Iterator[None]:
        """Into a new slot. It yields between the steps of a large one, and raises `Refused` if released meanwhile."""
        for _ in chain(self.members.load(snapshot.players), self._load_tables(snapshot)):
            yield
            self.members.require_held()
        self.seed, self.sources, self.refusals = snapshot.seed, snapshot.sources, snapshot.refusals
        self.erased, self.erased_until = snapshot.erased, erasures.horizon(snapshot.erased, self.tables)
        self.repacked_size = self.members.size

    def _load_tables(self, snapshot: Snapshot) -> Iterator[None]:
        rows = self.members.rows()
        for name, cells in snapshot.columns.items():
            if len(rows) > _LARGE_TABLE:
                yield
            if name == HEADS:
                self.heads.load(rows, cells)
            else:
                self.tables[name] = packed = self._packed(name, len(cells) // len(rows))
                packed.load(rows, cells)
        # Decoding makes an object of every occurrence of an id, and one is enough.
        same: dict[bytes, bytes] = {}
        for name, values in snapshot.tables.items():
            table, pairs = self.table(name), zip(map(same.setdefault, values, values), values.values(), strict=True)
            for _ in range(0, len(values), _STEP_VALUES):
                if len(values) > _STEP_VALUES:
                    yield
                table.update(islice(pairs, _STEP_VALUES))
        for generation in snapshot.generations:
            if len(generation.marks) > _LARGE_TABLE * MARK_BYTES:
                yield
            self.event_ids.load(generation)

    def held(self, name: str) -> Values:
        """To read from. The heads go by a name too."""
        return self.heads if name == HEADS else self.tables.get(name, _NO_VALUES)

    def table(self, name: str) -> Values:
        """To write to."""
        return self.heads if name == HEADS else self.tables[name]

    def put(self, table: str, player: bytes, value: bytes) -> None:
        """An empty value removes."""
        values = self.heads if table == HEADS else self.tables[table]
        if value:
            values[player] = value
        else:
            values.pop(player, None)

    def value(self, table: str, player: bytes) -> bytes:
        return self.tables.get(table, _NO_VALUES).get(player, b"")

    def hides(self, player: bytes) -> bool:
        return HIDDEN in self.tables and player in self.tables[HIDDEN]

    def forget(self, player: bytes) -> None:
        for table in self.tables.values():
            table.pop(player, None)
        self.drop_player(player)

    def drop_player(self, player: bytes) -> None:
        """One who has no value in any table."""
        self.heads.pop(player, None)
        self.members.remove(player)
        self.snapshot_outdated = True

    @property
    def packed_bytes(self) -> int:
        """About the size of a snapshot's arrays."""
        return self.members.size * self.members.row_bytes + self.event_ids.count * MARK_BYTES

    def snapshot(self, unconfirmed: dict[str, list[bytes]], listing: Listing) -> Snapshot:
        """Shares this slot's containers, so encode it before anything else runs."""
        players, tables, columns = listing.ids(), {}, {}
        for name, table in {**self.tables, HEADS: self.heads}.items():
            tables[name] = table if isinstance(table, dict) else table.loose
            if not isinstance(table, dict) and table.filled:
                columns[name] = listing.cells(table.column)
        generations, rest = (
            self.event_ids.stored(listing.buffer),
            (self.sources, unconfirmed, self.refusals, self.erased),
        )
        return Snapshot(tables, generations, *rest, players, columns, self.seed)

    def repack(self) -> None:
        """Packs each ladder that has enough of the slot's players for that to save memory, and unpacks the rest."""
        self.repacked_size = self.members.size
        for name, table in self.tables.items():
            if not isinstance(table, dict):
                # Not at the same size as it was packed at, or it could go to and fro.
                if not self._worth_packing(2 * table.filled, table.column.width):
                    self.tables[name] = table.copy()
                    table.clear()
            elif len(table) >= _PACKED_MIN and is_uniform(name):
                widths, column = Counter(map(len, table.values())), self.members.player_index.columns.get(name)
                width = column.width if column else widths.most_common(1)[0][0]
                if self._worth_packing(widths[width], width):
                    self.tables[name] = self._packed(name, width)
                    self.tables[name].update(table)

    def _worth_packing(self, values: int, width: int) -> bool:
        return values >= _PACKED_MIN and values * (width + LOOSE_BYTES) >= self.members.size * width

    def _packed(self, name: str, width: int) -> Packed:
        return Packed(self.members, self.members.player_index.column(name, width))

    def drop_tables(self, dropped: Callable[[str], bool]) -> None:
        for name in list(filter(dropped, self.tables)):
            self.snapshot_outdated = True
            if isinstance(table := self.tables.pop(name), Packed):
                table.clear()

    def drop(self, dropped: Callable[[str], bool]) -> None:
        self.drop_tables(dropped)
        for name in list(filter(dropped, self.sources)):
            del self.sources[name]
            self.refusals.pop(name, None)


# By number. None for those that are not served here.
Slots = Sequence[Slot | None]
