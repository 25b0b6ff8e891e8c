"""The calls of LeaderboardService about periods: ListPeriods and StreamStandings."""

from collections.abc import AsyncIterator
from copy import copy

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings.finals import EMPTY
from rankband_core.cluster.targets import Targets
from rankband_core.cluster.topics import read_through_us
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.boards import Board
from rankband_core.model.names import period_name, period_of, period_parts
from rankband_core.model.periods import WINDOW_NAMES, Period
from rankband_core.shardmap.entries import PERIODS
from rankband_core.shardmap.view import ShardMap
from rankband_router.backends.all_slots import count_held
from rankband_router.backends.closed import Finals
from rankband_router.backends.group_ranks import write_labels
from rankband_router.backends.homes import Homes
from rankband_router.codec.fields import at_most, write_details, write_score
from rankband_router.codec.page_tokens import decode_token, encode_token
from rankband_router.read.leagues import moves_made, moves_of
from rankband_router.scheduler.retry import Again, retrying

_PAGE_SIZE_MAX = 10_000
_PAGE_SIZE_DEFAULT = 1_000
# So many of the largest rows stay under the 4 MiB that gRPC clients accept by default.
_ENTRIES_A_REPLY = 2_048
_BLOCKS_AHEAD = 8


class Periods:
    def __init__(self, context: Context, targets: Targets, finals: Finals, homes: Homes) -> None:
        self._homes = homes
        self._context = context
        self._view = context.view
        self._targets = targets
        self._finals = finals

    async def list_periods(self, request: api.ListPeriodsRequest) -> api.ListPeriodsResponse:
        board, view = await self._targets.board(request.board), self._view
        size = at_most(request.page_size, "page_size", _PAGE_SIZE_MAX) or _PAGE_SIZE_DEFAULT
        after = decode_token(request.page_token, tuple[int, int]) if request.page_token else ()
        if request.window and request.window not in WINDOW_NAMES:
            raise invalid("window", "is not a known window")
        now_us, prefix = self._context.clock.now_us(), period_name(board.id, "")
        used = [period_parts(name)[1] for name in (*view.ladders_of, *view.periods) if name.startswith(prefix)]
        known = {*map(board.calendar.named, used), *(board.calendar.at(window, now_us) for window in board.windows)}
        if board.calendar.schedule:
            known |= {find(pb.WINDOW_SEASON, now_us) for find in (board.calendar.previous, board.calendar.following)}
        ordered = sorted(
            ((-period.end_us, period.window), period)
            for period in filter(None, {*known, *board.calendar.listed})
            if request.window in (pb.WINDOW_UNSPECIFIED, period.window) and (-period.end_us, period.window) > after
        )
        return api.ListPeriodsResponse(
            periods=[describe(self._context, board, period) for _, period in ordered[:size]],
            next_page_token=encode_token(ordered[size - 1][0]) if len(ordered) > size else "",
        )

    async def stream_standings(self, request: api.StreamStandingsRequest) -> AsyncIterator[api.StreamStandingsResponse]:
        if not request.ladder.period:
            raise invalid("ladder.period", "is needed, since the current period is never final")
        target = await self._targets.find(request.ladder)
        board, segment, name = target.board, request.ladder.segment, period_of(target.name)
        facts = api.StreamStandingsResponse(ladder=target.message, checksum=EMPTY.checksum)
        ladder = first = None
        if await is_stored(self._context, board, self._targets.period(board, target.message)):
            period = await self._finals.period(name, request.revision)
            ladder, facts.revision = await period.ladder(target.name), period.revision
            first = await period.at(1).ladder(target.name) if board.leagues and ladder.changes.any else None
        # Empty standings for a mistyped name would have a payout job pay nobody, and succeed.
        if segment and not (ladder and ladder.exists) and segment not in board.segments.declared:
            where = f"{target.message.period} of {board.name}"
            raise Failure(Reason.SEGMENT_NOT_FOUND, f"ladder.segment: {segment!r} had no score in {where}")
        if (held := await count_held(self._context, name)) is not None:
            facts.held = held
        if ladder is None:
            yield facts
            return
        facts.total, facts.checksum = ladder.count, await ladder.checksum(facts.revision)
        reply, layout = copy(facts), target.layout
        async for rows in ladder.rows_from(
            at_most(request.after_position, "after_position", ladder.count), _BLOCKS_AHEAD
        ):
            moves = {}
            if board.leagues and rows:
                ends = rows[0].record, rows[-1].record
                moves = await moves_made(board.leagues, first, *ends) if first else moves_of(board.leagues, rows)
            for position, rank, player, record, _ in rows:
                if len(reply.entries) == _ENTRIES_A_REPLY:
                    reply.position = position
                    yield await self._named(reply) if request.with_names else reply
                    reply = copy(facts)
                entry = reply.entries.add(player=player.decode(), rank=rank)
                write_score(entry, layout, record)
                write_details(entry, layout, record)
                if board.labelled:
                    write_labels(entry, board, record, rank, ladder.count)
                if board.leagues and entry.group:
                    entry.move = moves.get(player, pb.MOVE_STAY)
        reply.position = ladder.count
        yield await self._named(reply) if request.with_names else reply

    async def _named(self, reply: api.StreamStandingsResponse) -> api.StreamStandingsResponse:
        names = await self._homes.names([entry.player.encode() for entry in reply.entries])
        for entry, name in zip(reply.entries, names, strict=True):
            entry.display_name = name
        return reply


async def is_stored(context: Context, board: Board, period: Period) -> bool:
    """False for a past period that never had a score. Fails for one whose standings are not final."""
    view, name = context.view, period_name(board.id, period.name)
    # An approval can give a past period its first ladder, in any segment.
    await (view.refresh(PERIODS + name) if name in view.periods or name in view.ladders_of else view.sync())

    async def attempt(_: float) -> bool:
        if period.name and view.dropped(f"{name}/"):
            if (entry := view.periods.get(name)) and entry.state == "expired":
                raise Failure(Reason.PERIOD_EXPIRED, f"period: {period.name} is past the retention of {board.name}")
            return True
        state = describe(context, board, period).state
        if state in (pb.PERIOD_STATE_OPEN, pb.PERIOD_STATE_UPCOMING):
            why = "still takes events" if state == pb.PERIOD_STATE_OPEN else "has not begun"
            raise Failure(Reason.PERIOD_NOT_FINAL, f"period: {period.name or 'all'} {why}")
        if state == pb.PERIOD_STATE_CLOSED:
            return False
        if name not in view.periods and _is_held(view, board.calendar.closes_us(period)):
            raise Again(
                Reason.PERIOD_NOT_FINAL, f"period: {period.name} waits for events in Kafka; see `rankband status`"
            )
        raise Again(Reason.NOT_READY, f"the standings of {period.name} are being stored; try again")

    return await retrying(context, attempt)


def _is_held(view: ShardMap, closes_us: int) -> bool:
    return read_through_us(view, closes_us) < closes_us


def describe(context: Context, board: Board, period: Period) -> pb.Period:
    name, closes_us = period_name(board.id, period.name), board.calendar.closes_us(period)
    entry, ladders = context.view.periods.get(name), len(context.view.ladders_of.get(name, ()))
    now_us = context.clock.now_us()
    message = pb.Period(
        name=period.name or "all",
        window=period.window,
        start_us=period.known_start_us,
        end_us=period.known_end_us,
        closes_us=None if period.known_end_us is None else closes_us,
        ladders=ladders,
        current=period.window in board.windows and period.start_us <= now_us < period.end_us,
    )
    if entry and entry.state == "expired":
        message.state, message.closes_us = pb.PERIOD_STATE_EXPIRED, entry.closed_us
    elif entry and entry.state == "closed":
        message.state, message.closes_us = pb.PERIOD_STATE_CLOSED, entry.closed_us
        message.ladders, message.revision = entry.editions[-1].ladders + entry.editions[-1].new_ladders, entry.revision
    elif entry or now_us >= closes_us:
        held = _is_held(context.view, closes_us)
        message.state = pb.PERIOD_STATE_CLOSING if entry or ladders or held else pb.PERIOD_STATE_CLOSED
    else:
        message.state = pb.PERIOD_STATE_UPCOMING if now_us < period.start_us else pb.PERIOD_STATE_OPEN
    return message
