"""Lets go of players who have nothing left in a slot, such as those of a deleted board, in memory and in snapshots.

A player's head leads to their history, so it stays until the retention has dropped the entry that it points to.
"""

import asyncio
import math

import numpy as np

from rankband_core.cluster.context import Context
from rankband_core.model.names import POINTER_BYTES, pointer
from rankband_core.store import journals
from rankband_node.home.home import Home
from rankband_node.state.slot import Slot

_FIRST_TURN_S = 4
_TURN_MAX_S = 600
_LOOK_S = 2
# The writer waits for this many at most.
_PLAYERS_AT_ONCE = 500
_POSITION_MAX = (1 << 40) - 1


class Pruner:
    def __init__(self, context: Context, home: Home) -> None:
        self._store = context.store
        self._home = home

    async def run(self) -> None:
        pause_s = _FIRST_TURN_S
        while True:
            await self._rest(pause_s)
            if kept := await journals.kept(self._store):
                pause_s = min(kept.retention_s, _TURN_MAX_S)
                await self._turn()

    async def _rest(self, pause_s: float) -> None:
        """On a full disk, the snapshots of a deleted board must not wait for the next turn."""
        home = self._home
        for _ in range(math.ceil(pause_s / _LOOK_S)):
            await asyncio.sleep(min(pause_s, _LOOK_S))
            if home.writer.shortage() and any(slot.snapshot_outdated for slot in home.serving):
                return

    async def _turn(self) -> None:
        home = self._home
        # The slots first, so that no head can be in a journal which began after the list was read.
        slots, firsts = home.serving, {home.incarnation.id: home.writer.position + 1}
        firsts |= await self._store.journals()
        spans = [pointer(journal, at) for journal, first in sorted(firsts.items()) for at in (first, _POSITION_MAX)]
        for slot in slots:
            past = past_players(slot, spans) if home.serves(slot) else []
            for at in range(0, len(past), _PLAYERS_AT_ONCE):
                async with home.writer.between_batches:
                    for player, head in past[at : at + _PLAYERS_AT_ONCE] if home.serves(slot) else ():
                        if slot.heads.get(player) == head:
                            slot.drop_player(player)
                await asyncio.sleep(0)
            await asyncio.sleep(0)
        await home.snapshot_again([slot for slot in home.serving if slot.snapshot_outdated])


def past_players(slot: Slot, spans: list[bytes]) -> list[tuple[bytes, bytes]]:
    """Those with no value in any table and a head outside these ranges of pointers, each with that head."""
    rows = slot.members.rows()
    heads = slot.heads.column.texts.take(rows)
    within = np.array(spans, f"S{POINTER_BYTES}").searchsorted(heads, "right") % 2
    rows = rows.compress((heads != b"") & (within == 0))
    for table in slot.tables.values():
        if not isinstance(table, dict):
            rows = rows.compress(table.column.texts.take(rows) == b"")
    players = set(slot.members.players(rows))
    for table in slot.tables.values() if players else ():
        players.difference_update(table if isinstance(table, dict) else table.loose)
    return [(player, slot.heads[player]) for player in sorted(players)]
