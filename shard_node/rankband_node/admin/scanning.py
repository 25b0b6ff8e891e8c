"""Reads whole tables of a home's slots: the quarantine, the hidden players, or a ladder for an export."""

import asyncio
from collections.abc import Sequence
from heapq import nsmallest
from itertools import compress, takewhile

from rankband_core.errors import Refused
from rankband_core.model.names import DISPLAY_NAMES, board_of, entrant_table, held_table, shown_ladder
from rankband_core.peers.messages import Counted, CountEntrants, CountHeld, Dump, Dumped, Scan, Scanned
from rankband_node.home.home import Home
from rankband_node.rules.moderation import held_list
from rankband_node.state.groups import group_in
from rankband_node.state.slot import Slot

_REPLY_BYTES = 1 << 20
# A reply ends after this many rows, and has under twice as many: 14 MB of the largest, and a few milliseconds of work.
_DUMP_ROWS = 5_000


def scan(call: Scan, home: Home) -> Scanned:
    """In the order of table and player, for tables that hold few."""
    slots, moving = home.served_and_moving(call.slots)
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
                return Scanned(rows, more=True, moving=moving)
            rows.append((index, player, value))
            size += len(value)
    return Scanned(rows, more=False, moving=moving)


async def count_held(call: CountHeld, home: Home) -> Counted:
    table, prefix, count = held_table(board_of(call.period)), call.period + "/", 0
    slots, moving = home.served_and_moving(call.slots)
    for slot in slots:
        if call.hidden:
            count += sum(len(values) for name, values in slot.tables.items() if shown_ladder(name).startswith(prefix))
        if values := slot.tables.get(table):
            scores = [held for value in values.values() for held in held_list(value)]
            count += sum(any(ladder.startswith(prefix) for ladder in held.write.ladders) for held in scores)
            await asyncio.sleep(0)
    return Counted(count, moving)


def count_entrants(call: CountEntrants, home: Home) -> Counted:
    table, (slots, moving) = entrant_table(call.period), home.served_and_moving(call.slots)
    return Counted(sum(len(slot.held(table)) for slot in slots), moving)


def dump(call: Dump, served: Sequence[Slot | None]) -> Dumped:
    """A large slot is read by rows, which a player keeps for as long as the slot stays here, whatever their score."""
    reply, (epoch, start), looked_at = Dumped([], [], [], 0, (0, 0)), call.resume, 0
    leading = list(takewhile(served.__getitem__, call.slots))
    for slot in all_served(leading or call.slots, served):
        if start and slot.epoch != epoch:
            raise Refused("the slot has been loaded again")
        table, end = slot.held(call.ladder), start + _DUMP_ROWS
        whole = not start and len(table) <= _DUMP_ROWS
        players = list(table) if whole else slot.members.players(slot.members.rows()[start:end])
        group = group_in(slot, players)
        records = group.values(call.ladder)
        reply.players += compress(players, records)
        reply.records += filter(None, records)
        reply.names += compress(group.values(DISPLAY_NAMES), records) if call.names else ()
        if not whole and end < slot.members.size:
            reply.resume = slot.epoch, end
            break
        reply.slots, start, looked_at = reply.slots + 1, 0, looked_at + len(players)
        if looked_at >= _DUMP_ROWS:
            break
    return reply


def all_served(numbers: list[int], served: Sequence[Slot | None]) -> list[Slot]:
    slots = [slot for number in numbers if (slot := served[number])]
    if len(slots) < len(numbers):
        raise Refused("a slot is not served here")
    return slots
