"""How an admin's change reaches closed periods, which no slot holds.

The player's records there are read from the store and lent to the usual rules. What those make of them is journaled
as *unpublished*, with the rest of the change, until a revision has it.
"""

from collections.abc import Iterable

from rankband_core.model import formats
from rankband_core.model.names import HIDDEN, UNPUBLISHED, hidden_table, is_ladder, period_of, shown_ladder
from rankband_core.model.writes import Change, Effect
from rankband_core.shardmap.view import ShardMap
from rankband_node.state.slot import Slot

# One player's records by ladder, for each closed period that can be revised for them.
Closed = dict[str, dict[str, bytes]]


def unpublished(slot: Slot, player: bytes) -> dict[str, bytes]:
    """By ladder; b"" for a record that is to be removed."""
    value = slot.value(UNPUBLISHED, player)
    return formats.decode(value, dict[str, bytes]) if value else {}


def set_unpublished(slot: Slot, player: bytes, records: dict[str, bytes]) -> Effect:
    return UNPUBLISHED, slot.value(UNPUBLISHED, player), formats.encode(records) if records else b""


def lent(slot: Slot, player: bytes, closed: Closed) -> dict[str, bytes]:
    """The records by table, where the rules will look for them."""
    hidden = slot.value(HIDDEN, player)
    return {hidden_table(name) if hidden else name: one for own in closed.values() for name, one in own.items()}


def set_apart(change: Change, slot: Slot, closed: Closed, view: ShardMap) -> Change:
    """The change with its effects on closed ladders made unpublished."""
    kept, amended = [], []
    for table, before, after in change.effects:
        # A player who was hidden only after the close is still in the standings.
        if (ladder := shown_ladder(table)) and closed.get(period_of(ladder)):
            amended.append((ladder, before, after))
        elif is_ladder(table) and period_of(table) in view.periods:
            amended.append((table, before, after))
        else:
            kept.append((table, before, after))
    player = change.write.player
    if changed := {ladder: after for ladder, before, after in amended if before != after}:
        kept.append(set_unpublished(slot, player, unpublished(slot, player) | changed))
    return Change(change.write, kept, change.previous, change.mark, tuple(amended))


def periods_in(effects: Iterable[Effect]) -> list[str]:
    """Those whose ladders these effects are on, in sight or not."""
    ladders = (table if is_ladder(table) else shown_ladder(table) for table, _, _ in effects)
    return list(dict.fromkeys(map(period_of, filter(None, ladders))))
