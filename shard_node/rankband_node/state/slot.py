"""A slot's state, and the one way that a journal entry changes it: the same when serving and when recovering."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from zlib import crc32

from rankband_core.formats import Change, Entry, Refusals, RunChanges, Snapshot
from rankband_core.keys import Layout
from rankband_core.names import HEADS, HIDDEN
from rankband_node.state import erasures, refusals
from rankband_node.state.event_ids import EventIds

# By ladder: whether each key should be present.
KeyStates = defaultdict[str, dict[bytes, bool]]


class Slot:
    def __init__(self, number: int, epoch: int, snapshot: Snapshot, retry_window_s: int) -> None:
        self.number = number
        self.epoch = epoch
        heads = snapshot.tables.pop(HEADS, {})
        # Decoding makes an object of every occurrence. One for each player and pointer saves a third of the memory.
        players, pointers = dict(zip(heads, heads, strict=True)), dict(zip(heads.values(), heads.values(), strict=True))
        self.heads = dict(zip(heads, map(pointers.__getitem__, heads.values()), strict=True))
        self.tables: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
        for name, table in snapshot.tables.items():
            self.tables[name] = dict(zip(map(players.get, table, table), table.values(), strict=True))
        self.event_ids = EventIds(snapshot.generations, retry_window_s * 10**6)
        self.sources = snapshot.sources
        self.refusals = snapshot.refusals
        self.erased = snapshot.erased
        self.erased_until = erasures.horizon(self.erased, self.tables)
        self.unscrubbed = False  # an erasure has ended, and the store may still have a snapshot with the id
        self.snapshot_position = -1
        self.traffic = 0

    def value(self, table: str, player: bytes) -> bytes:
        values = self.tables.get(table)
        return values.get(player, b"") if values else b""

    def hides(self, player: bytes) -> bool:
        return HIDDEN in self.tables and player in self.tables[HIDDEN]

    def snapshot(self, unconfirmed: dict[str, list[bytes]]) -> Snapshot:
        """Shares this slot's containers, so encode it before anything else runs."""
        tables = {**self.tables, HEADS: self.heads}
        return Snapshot(tables, self.event_ids.generations, self.sources, unconfirmed, self.refusals, self.erased)

    def drop(self, dropped: Callable[[str], bool]) -> None:
        for values in (self.tables, self.sources):
            for name in list(filter(dropped, values)):
                del values[name]


def apply(entry: Entry, pointer: bytes, slots: Sequence[Slot | None]) -> None:
    """Applies the changes of those slots that are given."""
    for one in entry.passes:
        if (slot := slots[one.slot]) and one.refused:
            refusals.add(slot.refusals.setdefault(one.source, Refusals()), one.position, one.refused)
    for run in entry.runs:
        _apply_run(run, entry.time_us, pointer, slots)
    for change in entry.changes:
        write = change.write
        player = write.player
        slot = slots[crc32(player) & 255]
        if slot is None:
            continue
        for table, _, after in change.effects:
            if after:
                slot.tables[table][player] = after
            else:
                slot.tables[table].pop(player, None)
        slot.heads[player] = pointer
        slot.traffic += 1
        if change.mark:
            slot.event_ids.add(change.mark, entry.time_us)
        if write.source:
            slot.sources[write.source] = write.position
            if write.origin:
                refusals.remove(slot.refusals.get(write.origin[0]), write.origin[1])
    for one in entry.passes:
        if slot := slots[one.slot]:
            slot.sources[one.source] = max(one.position, slot.sources.get(one.source, 0))
            if one.origin:
                refusals.remove(slot.refusals.get(one.origin[0]), one.origin[1])
    for erasure in entry.erasures:
        if slot := slots[erasure.slot]:
            erasures.apply(erasure, slot.erased, slot.tables, slot.heads)
            slot.erased_until = erasures.horizon(slot.erased, slot.tables)
            slot.unscrubbed |= not erasure.time


def _apply_run(changes: RunChanges, time_us: int, pointer: bytes, slots: Sequence[Slot | None]) -> None:
    players, records = changes.run.players, changes.records
    homes = [slots[checksum & 255] for checksum in map(crc32, players)]
    for ladder, afters in zip(records.ladders, records.afters, strict=True):
        for slot, player, after in zip(homes, players, afters, strict=True):
            if slot:
                slot.tables[ladder][player] = after
    for slot, player, mark in zip(homes, players, changes.marks, strict=True):
        if slot:
            slot.heads[player] = pointer
            slot.traffic += 1
            if mark:
                slot.event_ids.add(mark, time_us)


def note_keys(
    runs: Iterable[RunChanges], changes: Iterable[Change], layout_of: Callable[[str], Layout | None], states: KeyStates
) -> None:
    """Notes the keys that these remove and add."""
    for run in runs:
        for ladder, befores, afters in zip(run.records.ladders, run.records.befores, run.records.afters, strict=True):
            if layout := layout_of(ladder):
                _note(zip(run.run.players, befores, afters, strict=True), layout, states[ladder])
    moves: defaultdict[str, list[tuple[bytes, bytes, bytes]]] = defaultdict(list)
    for change in changes:
        for table, before, after in change.effects:
            moves[table].append((change.write.player, before, after))
    for table, own in moves.items():
        if layout := layout_of(table):
            _note(own, layout, states[table])


def _note(moves: Iterable[tuple[bytes, bytes, bytes]], layout: Layout, keys: dict[bytes, bool]) -> None:
    key = layout.key
    for player, before, after in moves:
        old, new = before and key(before, player), after and key(after, player)
        if old != new:
            if old:
                keys[old] = False
            if new:
                keys[new] = True
