"""Commits an admin's change to one player, which may reach closed periods."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from itertools import islice

from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings import revisions
from rankband_core.cluster.final_standings.cache import Cache
from rankband_core.cluster.final_standings.period import ClosedPeriod
from rankband_core.errors import Failure, Reason
from rankband_core.limits import METADATA_BYTES_AN_ENTRY
from rankband_core.model.costs import STEP_COST, give_way
from rankband_core.model.names import board_of, held_table, period_of, period_parts
from rankband_core.model.writes import Action, Change, Write
from rankband_core.peers.messages import Amended, Declined
from rankband_node.home.home import Home
from rankband_node.rules import closed_records
from rankband_node.rules.closed_records import Closed
from rankband_node.rules.decide import decide_with
from rankband_node.rules.moderation import held_list
from rankband_node.rules.replaying import scored_table
from rankband_node.state.slot import Slot

_OTHERS_MAX = 100
_DECIDING_COST = 20  # of a write by itself, in ladder entries


class Amender:
    def __init__(self, context: Context, home: Home) -> None:
        self._context = context
        self._view = context.view
        self._home = home
        # Nothing else changes a record in a closed period, so what is read under this stays true until the commit.
        self._turn = asyncio.Lock()

    async def amend(self, slot: Slot, write: Write) -> tuple[Amended, list[str]]:
        """With the periods that it touches."""
        view, periods = self._view, _periods_of(slot, write)
        async with self.holding(slot, write.player, lambda: periods) as closed:
            if write.action is Action.CORRECT and (period := periods[0]) in view.periods and period not in closed:
                raise Failure(Reason.PLAYER_NOT_RANKED, f"player: is disqualified from {period_parts(period)[1]}")
            lent = closed_records.lent(slot, write.player, closed)
            outcome, change = decide_with(slot, write, view, view.periods.keys() - closed.keys(), lent)
            assert outcome is not None
            if isinstance(outcome, Declined):
                raise Failure(outcome.reason, outcome.message)
            others = self._others(slot, write, lent) if write.action is Action.CORRECT else {}
            if change:
                change = closed_records.set_apart(change, slot, closed, view)
                await self._home.writer.commit_apart([change])
        await self._home.key_delivery.confirmed()
        return Amended(outcome, others=others), closed_records.periods_in(change.amended if change else ())

    async def unhide(self, slots: list[Slot], writes: list[Write]) -> list[tuple[Amended, list[str]]]:
        """As `amend`, for many. Their records in closed periods are in their slots, so nothing is read first."""
        view, writer, done = self._view, self._home.writer, list[tuple[Amended, list[str]]]()
        while len(done) < len(writes):
            async with self._turn, writer.between_batches:
                changes, cost = list[Change](), 0
                while len(done) < len(writes) and cost < STEP_COST:
                    self._home.require(slot := slots[len(done)])
                    outcome, change = decide_with(slot, writes[len(done)], view, view.periods, {})
                    assert outcome is not None
                    if isinstance(outcome, Declined):
                        raise Failure(outcome.reason, outcome.message)
                    if change:
                        changes.append(change := closed_records.set_apart(change, slot, {}, view))
                        cost += sum(1 + len(after) // METADATA_BYTES_AN_ENTRY for _, _, after in change.all_effects)
                    cost += _DECIDING_COST + len(slot.tables) // 2
                    done.append((Amended(outcome), closed_records.periods_in(change.amended if change else ())))
                    slot.all_seated.clear()
                if changes:
                    await writer.commit_apart(changes)
            await give_way()
        await self._home.key_delivery.confirmed()
        return done

    @asynccontextmanager
    async def holding(self, slot: Slot, player: bytes, periods: Callable[[], Iterable[str]]) -> AsyncIterator[Closed]:
        """Holds the writer, and gives the player's records in those of the periods that are closed."""
        view = self._view
        async with self._turn:
            while True:
                shut = [period for period in periods() if period in view.periods]
                closed = await self._read(slot, player, shut)
                async with self._home.writer.between_batches:
                    self._home.require(slot)
                    if shut == [period for period in periods() if period in view.periods]:
                        if shut:  # A period that has only just closed may still be in memory.
                            slot.drop(view.dropped)
                        yield closed
                        slot.all_seated.clear()  # The change may have made a record that has no seat.
                        return

    async def _read(self, slot: Slot, player: bytes, periods: list[str]) -> Closed:
        view, closed = self._view, {}
        waiting, cache = closed_records.unpublished(slot, player), Cache(self._context.store, view)
        for name in periods:
            if name in view.closing:
                raise Failure(Reason.NOT_READY, f"the standings of {period_parts(name)[1]} are being stored; try again")
            board, entry = view.boards_by_id.get(board_of(name)), view.periods.get(name)
            if board and entry and entry.state == "closed":
                revisions.require_room(period := await ClosedPeriod.open(cache, board, name, entry))
                if not await period.disqualified([player]):
                    own = {ladder: record for ladder, record in waiting.items() if period_of(ladder) == name}
                    closed[name] = (await period.records([player])).get(player, {}) | own
        return closed

    def _others(self, slot: Slot, write: Write, lent: dict[str, bytes]) -> dict[str, bytes]:
        view, board = self._view, self._view.boards_by_id[write.board]
        held = {name: table[write.player] for name, table in slot.tables.items() if write.player in table}
        values = lent | {name: value for name, value in held.items() if not view.dropped(name)}
        named = ((scored_table(table, board), record) for table, record in values.items() if record)
        others = (one for one in named if one[0].startswith(board.id + "/") and one[0] not in write.ladders)
        return dict(islice(sorted(others), _OTHERS_MAX))


def _periods_of(slot: Slot, write: Write) -> list[str]:
    ladders = write.ladders
    if write.action is Action.APPROVE and write.evidence:
        scores = held_list(slot.value(held_table(write.board), write.player))
        ladders = next((held.write.ladders for held in scores if held.id == write.evidence.held_id), ())
    return list(dict.fromkeys(map(period_of, ladders)))
