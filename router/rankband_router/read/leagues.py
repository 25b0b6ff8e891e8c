"""LeaderboardService's GetLeague: a player's group, and who would move."""

from collections.abc import Sequence
from functools import partial

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings.ladder import FinalLadder, Placed
from rankband_core.cluster.targets import Target, Targets
from rankband_core.errors import Failure, Reason
from rankband_core.model.leagues import Leagues, group_bounds, group_name, is_seated, stored_league
from rankband_core.model.names import league_table, period_of
from rankband_router.backends.closed import Finals
from rankband_router.backends.homes import Homes
from rankband_router.codec.fields import player_id
from rankband_router.read.pages import Pages
from rankband_router.scheduler.retry import Again, home_not_ready, retrying


class LeagueGroups:
    def __init__(self, context: Context, targets: Targets, homes: Homes, finals: Finals, pages: Pages) -> None:
        self._context = context
        self._targets = targets
        self._homes = homes
        self._finals = finals
        self._pages = pages

    async def get_league(self, request: api.GetLeagueRequest) -> api.GetLeagueResponse:
        return api.GetLeagueResponse(page=await retrying(self._context, partial(self._attempt, request)))

    async def find(self, ladder: pb.Ladder) -> Target:
        """A player has a league between rounds too, so the default is then the next round."""
        board = await self._targets.board(ladder.board)
        period = self._targets.nearest(board, ladder).name or "all"
        return self._targets.choose(board, pb.Ladder(period=period, segment=ladder.segment))

    async def _attempt(self, request: api.GetLeagueRequest, left_s: float) -> api.Page:
        target, player = await self.find(request.ladder), player_id(request.player)
        leagues, is_final = leagues_in(target), self._finals.has(target.name)
        has_ended = target.period_end_us is not None and target.period_end_us <= self._context.clock.now_us()
        tables = [target.name] if is_final else [target.name, league_table(target.board.id)]
        values, stale = await self._homes.lookup([(table, player) for table in tables])
        if stale or None in values:
            raise home_not_ready()
        if is_seated(record := values[0] or b""):
            return await self._group(request, target, leagues, record)
        if is_final or (request.ladder.period and has_ended and not record):
            message = f"player: had no group in {target.message.period} of {target.board.name}"
            raise Failure(Reason.PLAYER_NOT_RANKED, message)
        page = api.Page(ladder=target.message, period_end_us=target.period_end_us, exact=True, waiting=bool(record))
        page.league = "" if record else leagues.names[stored_league(values[1] or b"")]
        return page

    async def _group(self, request: api.GetLeagueRequest, target: Target, leagues: Leagues, record: bytes) -> api.Page:
        size, details = leagues.group_size, request.with_details
        around = api.ListAroundRequest(ladder=target.message, player=request.player, above=size, with_details=details)
        try:
            page = (await self._pages.list_around(around)).page
        except Failure as failure:
            raise _left() if failure.reason is Reason.PLAYER_NOT_RANKED else failure from None
        page.league, page.group = leagues.name(record), group_name(record)
        if page.entries[0].group != page.group:
            raise _left()
        made = None
        if self._finals.has(target.name) and (period := await self._finals.period(period_of(target.name))).revision > 1:
            made = await moves_made(leagues, await period.at(1).ladder(target.name), record, record)
        for entry in page.entries:
            move = leagues.move(record, entry.rank, page.total)
            entry.move = move if made is None else made.get(entry.player.encode(), pb.MOVE_STAY)
        return page


def _left() -> Again:
    return Again(Reason.NOT_READY, "the player has just left their group; try again")


def leagues_in(target: Target) -> Leagues:
    if not target.board.leagues:
        raise Failure(Reason.NOT_POSSIBLE, f"board: {target.board.name} has no leagues")
    return target.board.leagues


async def moves_made(leagues: Leagues, first: FinalLadder, start: bytes, end: bytes) -> dict[bytes, pb.Move.ValueType]:
    """By player, in the groups from one record's to another's. Players move by a period's `first` revision."""
    return moves_of(leagues, await first.rows_between(group_bounds(start)[0], group_bounds(end)[1]))


def moves_of(leagues: Leagues, rows: Sequence[Placed]) -> dict[bytes, pb.Move.ValueType]:
    return {row.player: leagues.move(row.record, row.rank, row.group_size) for row in rows}
