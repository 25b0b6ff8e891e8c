"""The one way that a journal entry changes slots: the same when serving and when recovering."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from rankband_core.formats import Change, Entry, Refusals, RunChanges
from rankband_core.keys import Layout
from rankband_core.names import HEADS
from rankband_node.state import erasures, refusals
from rankband_node.state.groups import Group, group_of, served
from rankband_node.state.slot import Slots

# By ladder: whether each key should be present.
KeyStates = defaultdict[str, dict[bytes, bool]]


def apply(entry: Entry, pointer: bytes, slots: Slots, groups: Sequence[Group] = ()) -> None:
    """Applies the changes of those slots that are given. `groups` saves finding the players of each run again."""
    for one in entry.passes:
        if (slot := slots[one.slot]) and one.refused:
            refusals.add(slot.refusals.setdefault(one.source, Refusals()), one.position, one.refused)
    for run, group in zip_longest(entry.runs, groups):
        _apply_run(run, group, slots, pointer, entry.time_us)
    if entry.changes:
        _apply_changes(entry.changes, slots, pointer, entry.time_us)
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


def _apply_run(changes: RunChanges, group: Group | None, slots: Slots, pointer: bytes, time_us: int) -> None:
    if not (group := group or group_of(changes.run.players, slots)):
        _apply_run(changes.some(served(changes.run.players, slots)), None, slots, pointer, time_us)
        return
    _note_changes(group, changes.marks, pointer, time_us)
    for ladder, afters in zip(changes.records.ladders, changes.records.afters, strict=True):
        group.put(ladder, afters)
    if source := changes.run.like.source:
        for slot, position in zip(group.homes, changes.run.positions, strict=True):
            slot.sources[source] = position


def _apply_changes(changes: list[Change], slots: Slots, pointer: bytes, time_us: int) -> None:
    players = [change.write.player for change in changes]
    if not (everyone := group_of(players, slots)):
        _apply_changes([changes[n] for n in served(players, slots)], slots, pointer, time_us)
        return
    _note_changes(everyone, [change.mark for change in changes], pointer, time_us)
    packed = everyone.packed()
    columns: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
    for n, (change, slot) in enumerate(zip(changes, everyone.homes, strict=True)):
        write = change.write
        for table, _, after in change.effects:
            if table in packed:
                columns[table][n] = after
            else:
                slot.put(table, write.player, after)
        if write.source:
            slot.sources[write.source] = max(write.position, slot.sources.get(write.source, 0))
            if write.origin:
                refusals.remove(slot.refusals.get(write.origin[0]), write.origin[1])
    for table, values in columns.items():
        everyone.some(list(values)).put(table, list(values.values()))


def _note_changes(group: Group, marks: list[bytes], pointer: bytes, time_us: int) -> None:
    group.put(HEADS, [pointer] * len(marks))
    group.remember(marks, time_us)
    group.count_traffic()
    for slot in group.slots if group.may_have_grown else ():
        # Each new player adds a cell to every packed ladder, and the slot's next snapshot may be far off.
        if slot.members.size > 1.25 * slot.repacked_size:
            slot.repack()


def note_keys(
    runs: Iterable[RunChanges], changes: Iterable[Change], layout_of: Callable[[str], Layout | None], states: KeyStates
) -> None:
    """Notes the keys that these remove and add."""
    for run in runs:
        for ladder, befores, afters in zip(run.records.ladders, run.records.befores, run.records.afters, strict=True):
            if layout := layout_of(ladder):
                olds, news = layout.key_each(befores, run.run.players), layout.key_each(afters, run.run.players)
                _note(zip(olds, news, strict=True), states[ladder])
    layouts: dict[str, Layout | None] = {}
    moves: defaultdict[str, list[tuple[bytes, bytes]]] = defaultdict(list)
    for change in changes:
        player = change.write.player
        for table, before, after in change.effects:
            if layout := layouts.get(table) or layouts.setdefault(table, layout_of(table)):
                moves[table].append((before and layout.key(before, player), after and layout.key(after, player)))
    for ladder, own in moves.items():
        _note(own, states[ladder])


def _note(moves: Iterable[tuple[bytes, bytes]], keys: dict[bytes, bool]) -> None:
    for old, new in moves:
        if old != new:
            if old:
                keys[old] = False
            if new:
                keys[new] = True
