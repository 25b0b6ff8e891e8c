"""Voids an event: reads the player's chain back to it, replays it without, and commits the difference.

The chain is read while writes go on, and then what they added. Only the last few links are read with the writer held,
so a player who keeps submitting can neither change under the void nor starve it.
"""

from itertools import takewhile

from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.model.names import HIDDEN, UNPUBLISHED, is_ladder, period_of, period_parts
from rankband_core.model.writes import Action, Change, Write
from rankband_core.peers.messages import Voided
from rankband_core.store import journals
from rankband_node.admin.amending import Amender
from rankband_node.home.home import Home
from rankband_node.rules import closed_records, entry_limits, hiding
from rankband_node.rules.closed_records import Closed, periods_in
from rankband_node.rules.replaying import Search, replay, scored_table
from rankband_node.state import erasures
from rankband_node.state.event_ids import digest_of, id_hash
from rankband_node.state.slot import Slot

_CATCH_UPS = 3


class Voider:
    """For one void."""

    def __init__(self, context: Context, home: Home, amender: Amender, slot: Slot, write: Write) -> None:
        self._context = context
        self._view = context.view
        self._home = home
        self._amender = amender
        self._slot = slot
        self._write = write
        self._head = b""  # that the search began from
        self._search = Search(write.event_id)
        self._unread = b""  # where it stopped
        self._taken: list[Change] = []  # the board's changes from there to the head, newest first
        self._entries = 0

    async def void(self, dry_run: bool) -> tuple[Voided, list[str]]:
        """With the closed periods that it changes."""
        slot, player = self._slot, self._write.player
        for _ in range(_CATCH_UPS):
            await self._catch_up()
        periods = self._periods()
        async with self._amender.holding(slot, player, lambda: periods) as closed:
            shut = [period for period in periods if period in self._view.periods]
            await self._catch_up()
            self._home.require(slot)
            if periods != self._periods() or shut != [period for period in periods if period in self._view.periods]:
                raise Failure(Reason.NOT_READY, "player: their history changed meanwhile; try again")
            if self._search.repeated:
                return Voided([], repeated=True, closed=[]), []
            change = closed_records.set_apart(self._decide(closed), slot, closed, self._view)
            if not dry_run:
                await self._home.writer.commit_apart([change])
        await self._home.key_delivery.confirmed()
        effects = [effect for effect in change.all_effects if effect[0] != UNPUBLISHED]
        kept = [period_parts(period)[1] for period in shut if period not in closed]
        return Voided(effects, repeated=False, closed=kept), periods_in(change.amended)

    def _periods(self) -> list[str]:
        """Those that the event changed."""
        return periods_in(self._search.event.all_effects) if self._search.event else []

    async def _catch_up(self) -> None:
        head = self._slot.heads.get(self._write.player, b"")
        erasures.require_none_under_way(self._slot.tables, self._write.player)
        if head == self._head:
            return
        newer: list[Change] = []
        if self._head:
            reached = head
            async for link in journals.chain(self._context.store, self._write.player, head):
                newer += self._of_board(link)
                if (reached := link.previous) == self._head:
                    break
            if reached != self._head:
                raise Failure(Reason.NOT_READY, "player: their history changed meanwhile; try again")
        else:
            self._unread = head
        self._head, self._taken, self._search = head, newer + self._taken, Search(self._write.event_id)
        self._search.take(self._taken)
        if not self._search.done:
            async for link in journals.chain(self._context.store, self._write.player, self._unread):
                self._taken += (older := self._of_board(link))
                self._search.take(older)
                self._unread = link.previous
                if self._search.done:
                    break
        if not self._search.done:
            raise self._not_found()

    def _of_board(self, link: journals.Link) -> list[Change]:
        self._entries += 1
        if self._entries > limits.VOID_ENTRIES_MAX:
            most = f"{limits.VOID_ENTRIES_MAX:,}"
            raise Failure(Reason.LIMIT_REACHED, f"event_id: is not in the player's last {most} batches of changes")
        return [change for change in reversed(link.changes) if change.write.board == self._write.board]

    def _not_found(self) -> Failure:
        if self._search.event:
            why = "an event that was voided after it is past the journal's retention, so correct the score instead"
        elif self._unread:
            why = "no such event counted within the journal's retention; if it is older, correct the score instead"
        else:
            why = "no event with this id has counted for this player on this board"
        return Failure(Reason.EVENT_NOT_FOUND, f"event_id: {why}")

    def _decide(self, closed: Closed) -> Change:
        slot, player, search, view = self._slot, self._write.player, self._search, self._view
        if search.event is None:
            raise self._not_found()
        if (board := view.boards_by_id.get(self._write.board)) is None:
            raise Failure(Reason.BOARD_NOT_FOUND, "board: it has just been deleted")
        later = takewhile(lambda change: change is not search.event, (change for change, _ in search.changes))
        merged = (effect for change in later if change.write.action is Action.MERGE_OUT for effect in change.effects)
        if set(periods_in(merged)).intersection(self._periods()):
            raise Failure(Reason.NOT_POSSIBLE, "event_id: its score was merged into another player; correct theirs")
        held = {stored: table[player] for stored, table in slot.tables.items() if player in table}
        held |= closed_records.lent(slot, player, closed)
        now = {name: value for stored, value in held.items() if (name := scored_table(stored, board))}
        hidden, shut = slot.value(HIDDEN, player), view.periods.keys() - closed.keys()
        effects = [
            (hiding.out_of_sight(name) if hidden else name, now.get(name, b""), value)
            for name, value in replay(search, board, player, now, view, closed).items()
            if value != now.get(name, b"") and not (is_ladder(name) and period_of(name) in shut)
        ]
        effects += entry_limits.given_back(board, search.event.write, lambda table: slot.value(table, player))
        # The mark again, so that the event stays a duplicate for a whole retry window from now.
        mark = id_hash(player, self._write.event_id, board.seed) + digest_of(search.event.write)
        return Change(self._write, effects, self._head, mark)
