"""Seats the players who scored while a league's last period was not final, and moves players at a close."""

import asyncio
from collections.abc import Sequence

from rankband_core.cluster.context import Context
from rankband_core.cluster.league_order import awaits_earlier
from rankband_core.errors import Refused
from rankband_core.model.boards import Board
from rankband_core.model.keys import NO_SEAT, pack_time
from rankband_core.model.leagues import league_of, league_value
from rankband_core.model.names import HEADS, board_of, hidden_table, league_table, period_of
from rankband_core.model.writes import Action, Change, Effect, Write
from rankband_core.peers.supervision import ChangeLeagues, SeatWaiting
from rankband_core.shardmap.lease import Lease
from rankband_node.admin.scanning import all_served
from rankband_node.home.home import Home
from rankband_node.rules.seating import next_seat, with_seat
from rankband_node.state.groups import group_of
from rankband_node.state.slot import Slot

_TURN_S = 0.5
# With the longest metadata, this many fit in a journal entry.
_SEATS_AT_ONCE = 300
_ANSWER_WITHIN_S = 1.0


class Seater:
    def __init__(self, context: Context, home: Home, lease: Lease) -> None:
        self._context = context
        self._view = context.view
        self._home = home
        self._lease = lease

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TURN_S)
            if boards := {board.id for board in self._view.boards.values() if board.leagues}:
                await self._turn(boards)

    async def _turn(self, boards: set[str]) -> None:
        view, slots = self._view, self._home.serving
        periods = [period for period in view.ladders_of if board_of(period) in boards]
        ladders = {period + "/" for period in periods}
        ready = {period + "/" for period in periods if not (period in view.periods or awaits_earlier(view, period))}
        for slot in slots:
            slot.all_seated &= ladders
            for ladder in sorted(ready - slot.all_seated):
                await self._seat(slot, ladder, closing=False)
        for key in [key for key in slots[0].open_groups if view.dropped(key[0])] if slots else ():
            del slots[0].open_groups[key]

    async def seat_waiting(self, call: SeatWaiting) -> bool:
        clock, slots = self._context.clock, all_served(call.slots, self._home.slots)
        deadline_s = clock.elapsed_s() + _ANSWER_WITHIN_S
        for slot in slots:
            await self._seat(slot, call.ladder, closing=True)
            if call.ladder not in slot.all_seated or clock.elapsed_s() > deadline_s:
                return False
        await self._home.key_delivery.confirmed()
        return self._lease.holds() and all(map(self._home.serves, slots))

    async def _seat(self, slot: Slot, ladder: str, closing: bool) -> None:
        """Once a period is closing, only its coordinator has players seated, since that must come before the copy."""
        view, writer, tables = self._view, self._home.writer, (ladder, hidden_table(ladder))
        if slot.tables.keys().isdisjoint(tables):
            slot.all_seated.add(ladder)
        while ladder not in slot.all_seated:
            await asyncio.sleep(0)
            async with writer.between_batches:
                period, board = period_of(ladder), view.boards_by_id.get(board_of(ladder))
                in_turn = (
                    period in view.closing if closing else not (period in view.periods or awaits_earlier(view, period))
                )
                if not (board and in_turn and self._home.serves(slot)):
                    return
                waiting = [
                    (player, table)
                    for table in tables
                    for player, record in slot.held(table).copy().items()
                    if record.startswith(NO_SEAT)
                ]
                for at in range(0, min(len(waiting), 10 * _SEATS_AT_ONCE), _SEATS_AT_ONCE):
                    some = waiting[at : at + _SEATS_AT_ONCE]
                    await writer.commit_apart([self._seating(slot, board, ladder, *one) for one in some])
                if len(waiting) <= 10 * _SEATS_AT_ONCE:
                    slot.all_seated.add(ladder)

    def _seating(self, slot: Slot, board: Board, ladder: str, player: bytes, table: str) -> Change:
        assert board.leagues
        seat = next_seat(slot.open_groups, slot, ladder, board.leagues, slot.value(league_table(board.id), player))
        effect = table, (record := slot.value(table, player)), with_seat(record, seat)
        return self._change(Action.SEAT, ladder, player, effect, slot.heads.get(player, b""))

    async def change_leagues(self, call: ChangeLeagues) -> bool:
        """Only while the ladder is closing and has the player, so a late call undoes no later move and no erasure."""
        async with self._home.writer.between_batches:
            if period_of(call.ladder) in self._view.closing and not self._view.dropped(call.ladder):
                changes = [*self._moves(call.ladder, call.up, 1), *self._moves(call.ladder, call.down, -1)]
                if changes:
                    await self._home.writer.commit_apart(changes)
        return self._lease.holds()

    def _moves(self, ladder: str, players: Sequence[bytes], step: int) -> list[Change]:
        if not (group := group_of(players, self._home.slots)):
            raise Refused("a player's slot is not served here")
        table, action = league_table(board_of(ladder)), Action.PROMOTE if step > 0 else Action.DEMOTE
        rows = zip(players, group.values(ladder), group.values(table), group.values(HEADS), strict=True)
        return [
            self._change(action, ladder, player, (table, before, after), head)
            for player, record, before, head in rows
            if record and before != (after := league_value(league_of(record) + step))
        ]

    def _change(self, action: Action, ladder: str, player: bytes, effect: Effect, head: bytes) -> Change:
        time = pack_time(self._context.clock.now_us())
        return Change(Write(action, player, board_of(ladder), (ladder,), b"", time, True), [effect], head, b"")
