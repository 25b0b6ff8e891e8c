"""The calls on a period that limits entry: JoinPeriod, GetTournament and GrantAttempts."""

from functools import partial

from rankband.v1 import admin_pb2
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Targets, check_window
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.boards import Board
from rankband_core.model.entrants import Entrant
from rankband_core.model.names import entrant_table, ladder_name, period_name
from rankband_core.model.periods import Period
from rankband_core.model.writes import Action, Terms
from rankband_core.peers.messages import CountEntrants, Duplicate
from rankband_router.backends.all_slots import count_if_known
from rankband_router.backends.edits import edit
from rankband_router.backends.homes import Homes
from rankband_router.codec.fields import player_id, short_text
from rankband_router.read.periods import describe
from rankband_router.scheduler.retry import home_not_ready, retrying
from rankband_router.write.fan_out import require_open
from rankband_router.write.rulings import entrant_in

_RUNNING = (pb.PERIOD_STATE_UPCOMING, pb.PERIOD_STATE_OPEN)


class Tournaments:
    def __init__(self, context: Context, targets: Targets, homes: Homes) -> None:
        self._context = context
        self._targets = targets
        self._homes = homes

    async def join_period(self, request: api.JoinPeriodRequest) -> api.JoinPeriodResponse:
        board, now_us = await self._board(request.ladder), self._context.clock.now_us()
        period = self._open_period(board, request.ladder, now_us)
        if not board.entry:
            raise Failure(Reason.NOT_POSSIBLE, f"board: {board.name} is open to all, so there is nothing to join")
        ladders = (ladder_name(board.id, period.name),)
        outcome = await self._homes.edit(edit(Action.JOIN, player_id(request.player), now_us, board.id, ladders))
        assert isinstance(outcome, list)
        before, after = map(Entrant.unpack, outcome[0][1:])
        return api.JoinPeriodResponse(entrant=_message(board, period, after), duplicate=before.joined)

    async def grant_attempts(self, request: admin_pb2.GrantAttemptsRequest) -> admin_pb2.GrantAttemptsResponse:
        board, now_us = await self._board(request.ladder), self._context.clock.now_us()
        period = self._open_period(board, request.ladder, now_us)
        if not (board.entry and board.entry.max_attempts):
            raise Failure(Reason.NOT_POSSIBLE, f"board: {board.name} has no limit on attempts")
        if not 0 < request.attempts <= limits.ATTEMPTS_MAX:
            raise invalid("attempts", f"must be 1 to {limits.ATTEMPTS_MAX:,}")
        ladders, why = (
            (ladder_name(board.id, period.name),),
            short_text(request.reason, "reason", limits.REASON_BYTES_MAX),
        )
        write = edit(Action.GRANT, player_id(request.player), now_us, board.id, ladders, request.event_id, why)
        write.terms = Terms(attempts=request.attempts)
        outcome = await self._homes.edit(write)
        entrant = _message(board, period, entrant_in(outcome) or Entrant())
        return admin_pb2.GrantAttemptsResponse(entrant=entrant, duplicate=isinstance(outcome, Duplicate))

    async def get_tournament(self, request: api.GetTournamentRequest) -> api.GetTournamentResponse:
        period = self._targets.nearest(board := await self._board(request.ladder), request.ladder)
        check_window(board, period.window)
        reply = api.GetTournamentResponse(period=describe(self._context, board, period))
        if board.entry and reply.period.state in _RUNNING:
            name = period_name(board.id, period.name)
            if request.player:
                value = await retrying(
                    self._context, partial(self._value, entrant_table(name), player_id(request.player))
                )
                reply.entrant.CopyFrom(_message(board, period, Entrant.unpack(value)))
            if (entrants := await count_if_known(self._context, partial(CountEntrants, period=name))) is not None:
                reply.entrants = entrants
        return reply

    async def _value(self, table: str, player: bytes, left_s: float) -> bytes:
        [value], stale = await self._homes.lookup([(table, player)])
        if value is None or stale:
            raise home_not_ready()
        return value

    async def _board(self, ladder: pb.Ladder) -> Board:
        if ladder.segment:
            raise invalid("ladder.segment", "cannot be given, as a player enters a whole period")
        return await self._targets.board(ladder.board)

    def _open_period(self, board: Board, ladder: pb.Ladder, now_us: int) -> Period:
        check_window(board, (period := self._targets.period(board, ladder)).window)
        require_open(self._context.view, board, period, now_us)
        # Each period that is entered takes a table in the homes until it is over.
        if (coming := board.calendar.following(period.window, now_us)) and period.start_us > coming.start_us:
            raise Failure(Reason.NOT_STARTED, f"ladder.period: is not open to entry yet, as the next is {coming.name}")
        return period


def _message(board: Board, period: Period, entrant: Entrant) -> pb.Entrant:
    return pb.Entrant(
        period=period.name or "all",
        joined=entrant.joined,
        attempts_used=min(entrant.used, 2**32 - 1),
        attempts_left=entrant.attempts_left(board.entry),
    )
