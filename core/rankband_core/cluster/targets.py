"""From the ladder that a caller names to the ladder that the service knows."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rankband.times import format_time
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.boards import Board
from rankband_core.model.keys import Layout
from rankband_core.model.names import NAME, NAME_RULE, board_of, is_ladder, ladder_name, ladder_parts, period_name
from rankband_core.model.periods import WINDOW_NAMES, Period
from rankband_core.model.segments import check_segment
from rankband_core.shardmap.entries import BOARDS

_PERIOD_LENGTH_MAX = 80
_FOUND_MAX = 10_000
_FOUND_US = 1_000_000
_SPELLING_BYTES_MAX = 512


class Target(NamedTuple):
    board: Board
    name: str
    layout: Layout
    message: pb.Ladder  # as callers see it, with its period named
    period_end_us: int | None
    place_end: int | None  # where ties are shared, a key counts only up to its score

    def place(self, key: bytes) -> bytes:
        """What a key's rank counts the keys before."""
        return key[: self.place_end]

    def places(self, keys: list[bytes]) -> list[bytes]:
        return list(map(self.place, keys)) if self.place_end else keys


class Targets:
    def __init__(self, context: Context) -> None:
        self._view = context.view
        self._clock = context.clock
        self._found: dict[bytes, tuple[Target, int, int]] = {}  # by the request's bytes, with a span of time
        self._revision = 0

    async def board(self, name: str) -> Board:
        if name not in self._view.boards:
            await self.learn_of({name})
        return self.known_board(name)

    async def learn_of(self, boards: set[str]) -> None:
        """A board may be missing only because another router created it a moment ago."""
        unknown = [BOARDS + name for name in sorted(boards) if name not in self._view.boards and NAME.fullmatch(name)]
        await self._view.refresh(*unknown)

    def known_board(self, name: str) -> Board:
        # During a restore the map has a board before it has that board's ladders, which would read as empty.
        if (board := self._view.boards.get(name)) and self._view.founded:
            return board
        if not NAME.fullmatch(name):
            raise invalid("board", NAME_RULE)
        self._view.require_founded()
        raise Failure(Reason.BOARD_NOT_FOUND, f"board: there is none named {name}")

    async def find(self, ladder: pb.Ladder) -> Target:
        """Remembers each answer for as long as the map and the period stay the same."""
        if self._revision != self._view.revision or len(self._found) >= _FOUND_MAX:
            self._revision, self._found = self._view.revision, {}
        spelling, now_us = ladder.SerializeToString(), self._clock.now_us()
        if (known := self._found.get(spelling)) and known[1] <= now_us < known[2]:
            return known[0]
        target = self.choose(await self.board(ladder.board), ladder)
        if self._revision == self._view.revision and len(spelling) <= _SPELLING_BYTES_MAX:
            self._found[spelling] = target, now_us, min(now_us + _FOUND_US, target.period_end_us or limits.TIME_MAX_US)
        return target

    async def find_each(self, ladders: Sequence[pb.Ladder]) -> list[Target | Failure]:
        await self.learn_of({ladder.board for ladder in ladders})
        found: list[Target | Failure] = []
        for ladder in ladders:
            try:
                self.known_board(ladder.board)  # Or `find` would ask the map about it again.
                found.append(await self.find(ladder))
            except Failure as failure:
                found.append(failure)
        return found

    def choose(self, board: Board, ladder: pb.Ladder) -> Target:
        """The ladder of a board that a request's window, period and segment choose."""
        period, segment = self.period(board, ladder), ladder.segment
        shut = self._view.periods.get(period_name(board.id, period.name)) if period.name else None
        if shut and shut.state == "expired":
            raise Failure(Reason.PERIOD_EXPIRED, f"ladder.period: {period.name} is past the retention of {board.name}")
        name = ladder_name(board.id, period.name, segment)
        # What has scores stays readable after the board stops feeding it.
        if name not in self._view.ladders:
            if not shut:
                check_window(board, period.window)
            if segment:
                (check_segment if shut else board.segments.check)(segment, "ladder.segment")
            else:
                board.segments.require_global("ladder.segment")
        return target_named(board, name)

    def period(self, board: Board, ladder: pb.Ladder) -> Period:
        window, name = ladder.window, ladder.period
        if window and window not in WINDOW_NAMES:
            raise invalid("ladder.window", "is not a known window")
        if not name:
            if period := board.calendar.at(window or board.windows[0], self._clock.now_us()):
                return period
            check_window(board, pb.WINDOW_SEASON)
            if failure := not_started(board, "ladder.period", self._clock.now_us()):
                raise failure
            raise Failure(Reason.NOT_POSSIBLE, f"ladder.period: no season of {board.name} is running, so name one")
        period = board.calendar.named("" if name == "all" else name) if len(name) <= _PERIOD_LENGTH_MAX else None
        if period is None and name in ("previous", "next"):  # Unless a season has that name.
            find = board.calendar.previous if name == "previous" else board.calendar.following
            if (period := find(window or _first_that_ends(board), self._clock.now_us())) is None:
                raise Failure(Reason.NOT_POSSIBLE, f"ladder.period: {board.name} has no {name} period")
        if period is None:
            raise invalid(
                "ladder.period",
                f"is not like 2025-06-10, 2025-W01 or 2025-06, nor `previous`, `next` or a season of {board.name}",
            )
        if window and window != period.window:
            raise invalid("ladder.period", f"{name} is not of the {WINDOW_NAMES[window]} window")
        return period

    def nearest(self, board: Board, ladder: pb.Ladder) -> Period:
        """`period`, but between seasons the default is the next, or else the last."""
        window, calendar, now_us = ladder.window or board.windows[0], board.calendar, self._clock.now_us()
        is_between = not ladder.period and window == pb.WINDOW_SEASON and not calendar.at(window, now_us)
        found = (calendar.following(window, now_us) or calendar.previous(window, now_us)) if is_between else None
        return found or self.period(board, ladder)

    def continued(self, target: Target, ladder: pb.Ladder, name: str) -> Target:
        """The ladder that a page token names, if it is the one chosen or was before its period ended."""
        follows = ladder.period in ("", "previous")
        if name != target.name and follows and is_ladder(name) and board_of(name) == target.board.id:
            period = name.split("/")[1]
            earlier = pb.Ladder(window=target.message.window, period=period, segment=ladder.segment)
            if (found := target.board.calendar.named(period)) and found.window == earlier.window:
                target = self.choose(target.board, earlier)
        if name != target.name:
            raise invalid("page_token", "belongs to another ladder")
        return target


def _first_that_ends(board: Board) -> pb.Window.ValueType:
    return next((window for window in board.windows if window != pb.WINDOW_ALL), pb.WINDOW_ALL)


def not_started(board: Board, field: str, time_us: int) -> Failure | None:
    """For a time between the seasons of a tournament: a board with a schedule, or with limits on entry."""
    coming = board.calendar.following(pb.WINDOW_SEASON, time_us) if board.calendar.schedule or board.entry else None
    if coming is None:
        return None
    opens = format_time(coming.start_us, board.definition.timezone)
    return Failure(Reason.NOT_STARTED, f"{field}: no round of {board.name} is running, and the next opens at {opens}")


def check_window(board: Board, window: pb.Window.ValueType) -> None:
    if window not in board.windows:
        kept = ", ".join(WINDOW_NAMES[kept] for kept in board.windows)
        raise invalid("ladder.window", f"{board.name} has no {WINDOW_NAMES.get(window, 'such')} window, only {kept}")


@lru_cache(maxsize=1 << 14)
def target_named(board: Board, name: str) -> Target:
    _, period_name, segment = ladder_parts(name)
    # A season can be unknown to a router that has not yet seen the edit that added it.
    period = board.calendar.named(period_name)
    window = period.window if period else pb.WINDOW_SEASON
    message = pb.Ladder(board=board.name, window=window, period=period_name, segment=segment)
    place_end = board.columns.score_end if board.shared_ties else None
    return Target(board, name, board.layout(name), message, period.known_end_us if period else None, place_end)
