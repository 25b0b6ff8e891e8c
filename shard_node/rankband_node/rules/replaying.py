"""Works out a player's records on one board as if an event had never come. It does no I/O.

Their changes are taken newest first, back to that event. A later void of an earlier event reaches further, back to
that one, because the records before the first event still held it.
"""

from collections.abc import Collection, Container, Iterable, Mapping
from functools import partial

from rankband_core.model.boards import Board
from rankband_core.model.names import is_ladder, membership_table, shown_ladder
from rankband_core.model.writes import Action, Change
from rankband_core.peers.messages import Declined
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules.closed_records import periods_in
from rankband_node.rules.hiding import open_tables
from rankband_node.rules.joining import absorbed, carried_by
from rankband_node.rules.operators import SCORING_ACTIONS
from rankband_node.rules.overlay import effects_of
from rankband_node.state.slot import Memory, Slot

_REPLAYED = (*SCORING_ACTIONS, Action.DELETE, Action.ANNOTATE, Action.CORRECT)
_JOINS = (Action.MERGE_OUT, Action.MERGE_IN, Action.CLONE)


class Search:
    """Which changes a void needs, and which of them no longer count."""

    def __init__(self, event_id: bytes) -> None:
        self.event: Change | None = None
        self.repeated = False
        self.changes: list[tuple[Change, bool]] = []  # newest first, each with whether it counts
        self._event_id = event_id
        self._sought = {event_id}

    @property
    def done(self) -> bool:
        return self.repeated or not self._sought

    def take(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if self.done:
                return
            write = change.write
            voided = write.action in SCORING_ACTIONS and write.event_id in self._sought
            if voided:
                self._sought.remove(write.event_id)
                if write.event_id == self._event_id:
                    self.event = self.event or change
            elif write.action is Action.VOID:
                self.repeated = write.event_id == self._event_id and self.event is None
                self._sought.add(write.event_id)
            self.changes.append((change, write.action in _REPLAYED and not voided))


def scored_table(table: str, board: Board) -> str:
    """The ladder or membership that a table stands for, be its player hidden or not. "" for any other."""
    if not table.startswith(board.id):
        return ""
    return table if is_ladder(table) or table.startswith(membership_table(board.id, "")) else shown_ladder(table)


def replay(
    search: Search, board: Board, player: bytes, now: Mapping[str, bytes], view: ShardMap, closed: Collection[str]
) -> dict[str, bytes]:
    """The player's values by table, from those that they have `now`. Of closed periods, only these come out right."""
    values = dict(now)
    for change, _ in search.changes:
        values.update((name, before) for table, before, _ in change.all_effects if (name := scored_table(table, board)))
    slot = Slot(0, 0, Memory(0))
    for name, value in values.items():
        slot.table(name)[player] = value
    for change, counts in reversed(search.changes):
        # A change that left a period alone may have come after its close.
        shut = set(closed).difference(periods_in(change.all_effects)) if closed else ()
        if change.write.action in _JOINS:
            for table, after in _joined_again(change, board, slot, shut).items():
                slot.tables[table][player] = after
        # What would have been refused, such as a sum that overflows without the event, counts for nothing.
        elif counts and not isinstance(effects := effects_of(slot, board, change.write, view, shut), Declined):
            for table, _, after in effects:
                slot.tables[table][player] = after
    replayed = {name: table[player] for name, table in slot.tables.items()}
    if end := board.columns.seat_end:  # Whatever is left of a score stays in its group.
        return {name: record and (now.get(name) or record)[:end] + record[end:] for name, record in replayed.items()}
    return replayed


def _joined_again(change: Change, board: Board, slot: Slot, shut: Container[str]) -> dict[str, bytes]:
    """The values that a merge or a clone leaves, by table."""
    carried = {name: value for table, value in carried_by(change).items() if (name := scored_table(table, board))}
    if change.write.action is Action.MERGE_OUT:
        return carried
    value, tables = partial(slot.value, player=change.write.player), partial(open_tables, slot.tables, shut)
    return {table: after for table, _, after in absorbed(board, carried, value, tables)}
