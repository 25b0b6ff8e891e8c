"""The one way that a journal entry changes slots: the same when serving and when recovering."""

from collections import defaultdict
from collections.abc import Callable
from itertools import repeat

from rankband_core.model.formats import Entry, Refusals
from rankband_core.model.keys import Layout
from rankband_core.model.names import HEADS
from rankband_core.model.writes import Changes, Effects, WriteBatch, picker
from rankband_node.state import erasures, refusals
from rankband_node.state.groups import Group, group_of, served
from rankband_node.state.seats import SeatingEntry
from rankband_node.state.slot import Slots

# By ladder: whether each key should be present.
KeyStates = defaultdict[str, dict[bytes, bool]]


def apply(entry: Entry, pointer: bytes, slots: Slots, group: Group | None = None) -> None:
    """Applies the changes of those slots that are given. `group` saves finding their players again."""
    for one in entry.passes:
        if (slot := slots[one.slot]) and one.refused:
            refusals.add(slot.refusals.setdefault(one.source, Refusals()), one.position, one.refused)
    if entry.changes:
        _apply_changes(entry.changes, group, slots, pointer, entry.time_us)
    if isinstance(entry, SeatingEntry):
        serving = list(filter(None, slots))
        serving[0].open_groups.update(entry.groups)
        for slot in serving if entry.waiting else ():
            slot.all_seated.difference_update(entry.waiting)
    for one in entry.passes:
        if slot := slots[one.slot]:
            slot.sources[one.source] = max(one.position, slot.sources.get(one.source, 0))
            if one.origin:
                refusals.remove(slot.refusals.get(one.origin[0]), one.origin[1])
    for erasure in entry.erasures:
        if slot := slots[erasure.slot]:
            for player in erasures.apply(erasure, slot.erased, slot.tables):
                slot.forget(player)
            slot.erased_until = erasures.horizon(slot.erased, slot.tables)
            slot.unscrubbed |= not erasure.time


def _apply_changes(changes: Changes, group: Group | None, slots: Slots, pointer: bytes, time_us: int) -> None:
    players = changes.writes.players
    if not (group := group or group_of(players, slots)):
        if here := served(players, slots):
            _apply_changes(changes.some(here), None, slots, pointer, time_us)
        return
    _note_changes(group, changes.marks, pointer, time_us)
    group.put_in(changes.effects.tables, changes.effects.owners(), changes.effects.afters)
    _advance_sources(changes.writes, group)


def _advance_sources(writes: WriteBatch, group: Group) -> None:
    rows = zip(writes.positions, writes.each_kind(), group.homes, writes.origins or repeat(None), strict=False)
    for position, kind, slot, origin in rows:
        if kind.source and position > slot.sources.get(kind.source, 0):
            slot.sources[kind.source] = position
        if origin:
            refusals.remove(slot.refusals.get(origin[0]), origin[1])


def _note_changes(group: Group, marks: list[bytes], pointer: bytes, time_us: int) -> None:
    group.put(HEADS, [pointer] * len(marks))
    group.remember(marks, time_us)
    group.count_traffic()
    for slot in group.slots if group.may_have_grown else ():
        # Each new player adds a cell to every packed ladder, and the slot's next snapshot may be far off.
        if slot.members.size > 1.25 * slot.repacked_size:
            slot.repack()


def note_keys(
    changes: Changes,
    layout_of: Callable[[str], Layout | None],
    states: KeyStates,
) -> None:
    """Notes the keys that these remove and add."""
    effects = changes.effects
    # A table that has no keys gets keys of no bytes, which never change.
    ladders = {
        table: (layout.key_end, layout.key_rest, states[table]) if (layout := layout_of(table)) else (0, None, {})
        for table in dict.fromkeys(effects.tables)
    }
    columns = picker(effects.owners())(changes.writes.players), effects.befores, effects.afters
    for (end, rest_of, keys), rest, before, after in zip(
        map(ladders.__getitem__, effects.tables), *columns, strict=True
    ):
        if (old := before[:end]) != (new := after[:end]):
            if rest_of:
                rest = rest_of(rest)
            if old:
                keys[old + rest] = False
            if new:
                keys[new + rest] = True


def count_key_changes(effects: Effects, layout_of: Callable[[str], Layout | None], counts: dict[str, int]) -> None:
    """Adds one for each player who moves in, enters or leaves a ladder that is counted."""
    ends = {name: layout.key_end for name in counts.keys() & effects.tables if (layout := layout_of(name))}
    for table, before, after in zip(effects.tables, effects.befores, effects.afters, strict=True) if ends else ():
        if (end := ends.get(table)) and before[:end] != after[:end]:
            counts[table] += 1
