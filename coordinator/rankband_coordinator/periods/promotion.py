"""What the close of a league's period asks of the homes: to seat whoever still waits, and to move players.

Moves are made before the period is final, from its frozen ladder, so any coordinator makes the same ones and no later
revision changes them.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rankband.v1.types_pb2 import MOVE_DOWN, MOVE_UP
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Unreachable
from rankband_core.model.boards import Board
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.model.leagues import is_seated, seat_of
from rankband_core.peers.band_queries import together
from rankband_core.peers.messages import Call
from rankband_core.peers.supervision import ChangeLeagues, SeatWaiting

T = TypeVar("T")
_RETRY_S = 0.1


class Promotion:
    """For one ladder. Raises `Unreachable` if it leaves the map meanwhile."""

    def __init__(self, context: Context, board: Board, ladder: str) -> None:
        assert board.leagues
        self._context = context
        self._board = board
        self._leagues = board.leagues
        self._ladder = ladder
        self._group: list[bytes] = []  # the keys of the last group, which may go on

    async def seat_waiting(self) -> None:
        await self._tell_homes(range(SLOTS), int, lambda slots: SeatWaiting(slots, self._ladder))

    async def move(self, keys: Sequence[bytes], last: bool) -> None:
        """Takes all of the ladder's keys in order, some at a time."""
        moves: dict[bytes, int] = {}
        for key in filter(is_seated, keys):
            if self._group and not key.startswith(seat_of(self._group[0])):
                self._end_group(moves)
            self._group.append(key)
        if last:
            self._end_group(moves)

        def call(players: list[bytes]) -> ChangeLeagues:
            up, down = ([one for one in players if moves[one] == move] for move in (MOVE_UP, MOVE_DOWN))
            return ChangeLeagues(self._ladder, up, down)

        await self._tell_homes(moves, slot_of, call)

    def _end_group(self, moves: dict[bytes, int]) -> None:
        layout, keys, rank = self._board.columns, self._group, 0
        for before, key in enumerate(keys):
            if not (self._board.shared_ties and before and key.startswith(keys[before - 1][: layout.score_end])):
                rank = before + 1
            if (move := self._leagues.move(key, rank, len(keys))) in (MOVE_UP, MOVE_DOWN):
                moves[layout.player(key)] = move
        self._group = []

    async def _tell_homes(
        self, items: Iterable[T], slot: Callable[[T], int], call: Callable[[list[T]], Call[bool]]
    ) -> None:
        """Until each item's home has answered True."""
        view, left = self._context.view, list(items)
        while left:
            if view.dropped(self._ladder):
                raise Unreachable("a ladder was dropped while its players were being moved")
            by_home = view.by_home(left, slot)
            done = await together(self._tell(home, call(own)) for home, own in by_home.items())
            if left := [
                item for own, is_done in zip(by_home.values(), done, strict=True) if not is_done for item in own
            ]:
                await asyncio.sleep(_RETRY_S)

    async def _tell(self, home: str, call: Call[bool]) -> bool:
        try:
            return bool(await self._context.peers.attempt(home, call))
        except Failure:  # It is busy, or its store is down.
            return False
