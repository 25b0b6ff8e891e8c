"""Which ladders a submission feeds, and whether there is room for those that are new."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, KeysView
from contextlib import suppress
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from rankband.times import format_time
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.targets import not_started
from rankband_core.errors import Failure, Reason, Unreachable, invalid
from rankband_core.model.boards import Board
from rankband_core.model.names import ladder_name, ladder_parts, period_name
from rankband_core.model.periods import ALWAYS_US, NEVER_US, Period
from rankband_core.model.segments import is_omitted
from rankband_core.shardmap.entries import LADDERS
from rankband_core.shardmap.view import ShardMap


class Span(NamedTuple):
    """A stretch of event times that fall in the same periods."""

    start_us: int
    end_us: int
    open: tuple[str, ...]
    missed: tuple[str, ...]


def span_at(board: Board, windows: Iterable[pb.Window.ValueType], time_us: int, now_us: int, view: ShardMap) -> Span:
    found = [board.calendar.at(window, time_us) for window in windows]
    periods = list(filter(None, found))
    if not periods:
        if failure := not_started(board, "time_us", time_us):
            raise failure
        following = (
            board.calendar.at(pb.WINDOW_SEASON, end_us)
            if (end_us := board.calendar.gap_at(time_us)[1]) < NEVER_US
            else None
        )
        when = (
            f"{following.name} opens at {format_time(end_us, board.definition.timezone)}"
            if following
            else "none is to come"
        )
        raise Failure(Reason.PERIOD_CLOSED, f"time_us: falls in no season of {board.name}, and {when}")
    start_us, end_us = board.calendar.gap_at(time_us) if None in found else (ALWAYS_US, NEVER_US)
    for period in periods:
        start_us, end_us = max(start_us, period.start_us), min(end_us, period.end_us)
    return span_of(board, periods, now_us, view, start_us, end_us)


def span_of(
    board: Board, periods: list[Period], now_us: int, view: ShardMap, start_us: int = ALWAYS_US, end_us: int = NEVER_US
) -> Span:
    """A period is shut when its grace ends, whether or not the coordinator has marked it yet."""
    taking: list[str] = []
    missed: list[str] = []
    for period in periods:
        shut = period.name and (
            now_us >= board.calendar.closes_us(period) or period_name(board.id, period.name) in view.periods
        )
        (missed if shut else taking).append(period.name)
    return Span(start_us, end_us, tuple(taking), tuple(missed))


@lru_cache(maxsize=1 << 14)
def ladders_fed(board: Board, periods: tuple[str, ...], segments: tuple[str, ...]) -> tuple[str, ...]:
    if len(segments) > 2 * limits.SUBMISSION_SEGMENTS_MAX:  # Repeats are allowed, but must not fill this cache.
        raise invalid("segments", f"a submission names at most {limits.SUBMISSION_SEGMENTS_MAX}")
    fed = board.segments.fed(segments)
    # Interned, or each combination of segments would keep its own copies of up to 85 names.
    return tuple([intern(ladder_name(board.id, period, segment)) for segment in fed for period in periods])


class ClusterFull(Failure):
    """No fault of the submission's: it can count once there is room."""


class LadderQuota:
    """Holds the caps on segments and ladders.

    A ladder enters the map only with its first key, so those of the writes in flight here are counted as well.
    """

    def __init__(self, view: ShardMap) -> None:
        self._view = view
        self._ladders: Counter[str] = Counter()
        self._segments: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by board

    def reserve(self, board: Board, ladders: Iterable[str], held: dict[str, None]) -> None:
        """Adds the new ladders to `held`: all of them, or none."""
        view, coming = self._view, self._segments[board.id]
        new = [one for one in ladders if not (one in view.ladders or one in held or is_omitted(one))]
        if not new:
            return
        live = view.segments.get(board.id, {})
        segments = [ladder_parts(ladder)[2] for ladder in new]
        unknown = {segment for segment in segments if segment and segment not in live and segment not in coming}
        if unknown and _over(live.keys(), coming.keys(), board.segments.cap - len(unknown)):
            raise Failure(
                Reason.LIMIT_REACHED,
                f"segments: {min(unknown)} would pass the cap of {board.segments.cap:,} on {board.name}; "
                "check its spelling, or raise the board's segments_max",
            )
        added = sum(ladder not in self._ladders for ladder in new)
        if added and _over(view.ladders.keys(), self._ladders.keys(), limits.LADDERS_MAX - added):
            raise ClusterFull(Reason.LIMIT_REACHED, f"ladder: a cluster holds at most {limits.LADDERS_MAX:,} open ones")
        held.update(dict.fromkeys(new))
        self.hold(new)

    def hold(self, ladders: Iterable[str]) -> None:
        """Counts ladders that have room, until they are released."""
        for ladder in ladders:
            board_id, _, segment = ladder_parts(ladder)
            self._ladders[ladder] += 1
            if segment:
                self._segments[board_id][segment] += 1

    async def settle(self, held: Collection[str]) -> None:
        """Releases the ladders of writes that have their outcomes, once this process's map shows them."""
        try:
            with suppress(Unreachable):
                if not ((task := asyncio.current_task()) and task.cancelling()):
                    await self._view.refresh(*(LADDERS + name for name in held if name not in self._view.ladders))
        finally:
            self.release(held)

    def release(self, held: Iterable[str]) -> None:
        for ladder in held:
            board_id, _, segment = ladder_parts(ladder)
            _count_down(self._ladders, ladder)
            if segment:
                _count_down(self._segments[board_id], segment)


def _over(live: KeysView[str], coming: KeysView[str], count_max: int) -> bool:
    """Whether the two together are too many. Their overlap is only worked out near the cap."""
    both = len(live) + len(coming)
    return both > count_max and both - len(coming & live) > count_max


def _count_down(counts: Counter[str], name: str) -> None:
    counts[name] -= 1
    if not counts[name]:
        del counts[name]


def require_open(view: ShardMap, board: Board, period: Period, now_us: int) -> None:
    if span_of(board, [period], now_us, view).missed:
        raise Failure(Reason.PERIOD_CLOSED, f"ladder.period: {period.name} has closed, so its entries are final")
