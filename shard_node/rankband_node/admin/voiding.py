"""Voids an event: reads the player's chain back to it, replays it without, and commits the difference.

The chain is read while writes go on, and then what they added. Only the last few links are read with the writer held,
so a player who keeps submitting can neither change under the void nor starve it.
"""

from rankband_core import journals, limits
from rankband_core.boards import Board
from rankband_core.calls import Voided
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.formats import Change, Write
from rankband_core.names import HIDDEN, is_ladder, ladder_parts
from rankband_node.home.home import Home
from rankband_node.rules import hiding
from rankband_node.rules.replaying import Search, replay, scored_table
from rankband_node.state import erasures
from rankband_node.state.slot import Slot

_CATCH_UPS = 3


class Voider:
    """For one void."""

    def __init__(self, context: Context, home: Home, slot: Slot, write: Write) -> None:
        self._context = context
        self._view = context.view
        self._home = home
        self._slot = slot
        self._write = write
        self._head = b""  # that the search began from
        self._search = Search(write.event_id)
        self._unread = b""  # where it stopped
        self._taken: list[Change] = []  # the board's changes from there to the head, newest first
        self._entries = 0

    async def void(self, dry_run: bool) -> Voided:
        for _ in range(_CATCH_UPS):
            await self._catch_up()
        async with self._home.writer.between_batches:
            await self._catch_up()
            self._home.require(self._slot)
            voided = self._decide()
            if (event := self._search.event) and not dry_run:
                # The mark again, so that the event stays a duplicate for a whole retry window from now.
                change = Change(self._write, voided.effects, self._head, event.mark.ljust(12, b"\0"))
                await self._home.writer.commit_apart([change])
        await self._home.courier.confirmed()
        return voided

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

    def _decide(self) -> Voided:
        slot, player, search = self._slot, self._write.player, self._search
        if search.repeated:
            return Voided([], repeated=True, closed=[])
        if search.event is None:
            raise self._not_found()
        if (board := self._view.boards_by_id.get(self._write.board)) is None:
            raise Failure(Reason.BOARD_NOT_FOUND, "board: it has just been deleted")
        now = {
            name: table[player]
            for stored, table in slot.tables.items()
            if player in table and (name := scored_table(stored, board))
        }
        hidden = slot.value(HIDDEN, player)
        effects = [
            (hiding.out_of_sight(name) if hidden else name, now.get(name, b""), value)
            for name, value in replay(search, board, player, now, self._view).items()
            if value != now.get(name, b"") and self._is_open(name)
        ]
        return Voided(effects, repeated=False, closed=self._closed(search.event, board))

    def _is_open(self, table: str) -> bool:
        return not is_ladder(table) or hiding.is_open(table, self._view, self._context.clock.now_us())

    def _closed(self, event: Change, board: Board) -> list[str]:
        fed = [scored_table(table, board) for table, _, _ in event.effects]
        return list(dict.fromkeys(ladder_parts(name)[1] for name in fed if not self._is_open(name)))
