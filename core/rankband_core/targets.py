"""From the ladder that a caller names to the ladder that the service knows."""

from typing import NamedTuple

from rankband.v1 import types_pb2 as pb
from rankband_core.boards import NAME, NAME_RULE, Board
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.keys import Layout
from rankband_core.names import ladder_name
from rankband_core.shardmap.entries import BOARDS


class Target(NamedTuple):
    board: Board
    name: str
    layout: Layout
    message: pb.Ladder  # as callers see it, with its period named
    period_end_us: int | None

    def place(self, key: bytes) -> bytes:
        """What a key's rank counts the keys before."""
        return key[: self.layout.score_end] if self.board.shared_ties else key


class Targets:
    def __init__(self, context: Context) -> None:
        self._view = context.view

    async def board(self, name: str) -> Board:
        if name not in self._view.boards:
            await self.learn_of({name})
        return self.known_board(name)

    async def learn_of(self, boards: set[str]) -> None:
        """A board may be missing only because another router created it a moment ago."""
        unknown = [BOARDS + name for name in sorted(boards) if name not in self._view.boards and NAME.fullmatch(name)]
        await self._view.refresh(*unknown)

    def known_board(self, name: str) -> Board:
        if board := self._view.boards.get(name):
            return board
        if not NAME.fullmatch(name):
            raise invalid("board", NAME_RULE)
        self._view.require_founded()
        raise Failure(Reason.BOARD_NOT_FOUND, f"board: there is none named {name}")

    async def find(self, ladder: pb.Ladder) -> Target:
        return self.choose(await self.board(ladder.board), ladder)

    def choose(self, board: Board, ladder: pb.Ladder) -> Target:
        """The ladder of a board that a request's window, period and segment choose."""
        if ladder.period or ladder.window not in (pb.WINDOW_UNSPECIFIED, pb.WINDOW_ALL):
            raise invalid("ladder.window", f"{board.name} has only the all-time window")
        if ladder.segment:
            raise invalid("ladder.segment", f"{board.name} has no segments")
        return self.named(board, ladder_name(board.id))

    def named(self, board: Board, name: str) -> Target:
        return Target(board, name, board.layout(name), pb.Ladder(board=board.name, window=pb.WINDOW_ALL), None)
