"""Lists tables that hold few players, such as the quarantine, in the order of table and player."""

from collections.abc import Sequence
from heapq import nsmallest

from rankband_core.calls import Scan, Scanned
from rankband_core.errors import Refused
from rankband_node.state.slot import Slot

_REPLY_BYTES = 1 << 20


def scan(call: Scan, served: Sequence[Slot | None]) -> Scanned:
    slots = [slot for number in call.slots if (slot := served[number])]
    if len(slots) < len(call.slots):
        raise Refused("a slot is not served here")
    rows: list[tuple[int, bytes, bytes]] = []
    size = 0
    for index, name in enumerate(call.tables):
        start = b"" if index else call.start
        found = (
            (player, value)
            for slot in slots
            if name in slot.tables
            for player, value in slot.tables[name].items()
            if player >= start and call.player in (b"", player) and call.containing in value
        )
        for player, value in nsmallest(call.count + 1 - len(rows), found):
            if len(rows) == call.count or size > _REPLY_BYTES:
                return Scanned(rows, more=True)
            rows.append((index, player, value))
            size += len(value)
    return Scanned(rows, more=False)
