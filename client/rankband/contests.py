"""Calls on leagues, tournaments and tiers."""

from typing import Unpack

from rankband.caller import Caller
from rankband.messages import Choice, ladder, new_event_id
from rankband.v1 import leaderboard_pb2 as pb
from rankband.v1.admin_pb2 import GrantAttemptsRequest, GrantAttemptsResponse
from rankband.v1.types_pb2 import Entrant


class ContestCalls(Caller):
    async def league(
        self,
        board: str,
        player: str,
        *,
        period: str | None = None,
        details: bool = False,
        timeout_s: float | None = None,
    ) -> pb.Page:
        """Return a player's `league` and `group`, with the group's `entries`, each of which has its `move`.

        Until the player has a score in the period and is seated, there is no group and there are no entries.
        """
        request = pb.GetLeagueRequest(ladder=ladder(board, period=period), player=player, with_details=details)
        return (await self.call(request, pb.GetLeagueResponse, timeout_s=timeout_s)).page

    async def join(
        self, board: str, player: str, *, period: str | None = None, timeout_s: float | None = None
    ) -> pb.JoinPeriodResponse:
        """Enter a player in the period that is running, or ahead of time with `period="next"`. Safe to repeat."""
        request = pb.JoinPeriodRequest(ladder=ladder(board, period=period), player=player)
        return await self.call(request, pb.JoinPeriodResponse, timeout_s=timeout_s)

    async def tournament(
        self, board: str, player: str = "", *, period: str | None = None, timeout_s: float | None = None
    ) -> pb.GetTournamentResponse:
        """Return the round that is running, or else the next, with its `entrants` and a player's part as `entrant`."""
        request = pb.GetTournamentRequest(ladder=ladder(board, period=period), player=player)
        return await self.call(request, pb.GetTournamentResponse, timeout_s=timeout_s)

    async def grant_attempts(
        self,
        board: str,
        player: str,
        attempts: int = 1,
        *,
        period: str | None = None,
        reason: str = "",
        event_id: str | None = None,
        timeout_s: float | None = None,
    ) -> Entrant:
        """Give a player more attempts in one period."""
        request = GrantAttemptsRequest(
            ladder=ladder(board, period=period),
            player=player,
            attempts=attempts,
            reason=reason,
            event_id=event_id or new_event_id(),
        )
        return (await self.call(request, GrantAttemptsResponse, timeout_s=timeout_s)).entrant

    async def tiers(
        self, board: str, *, timeout_s: float | None = None, **choice: Unpack[Choice]
    ) -> pb.ListTiersResponse:
        """Return how far each of the board's `tiers` reaches now: its `last_rank` and `min_score`."""
        request = pb.ListTiersRequest(ladder=ladder(board, **choice))
        return await self.call(request, pb.ListTiersResponse, timeout_s=timeout_s)
