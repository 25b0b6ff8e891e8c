"""An admin's calls: history, corrections, voids, disqualification, and a player's own data."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Unpack

from rankband.caller import Caller
from rankband.messages import Choice, ladder, new_event_id, one_or_many
from rankband.v1 import audit_pb2 as pb

# These read a long history, or rewrite whole standings.
_LONG_TIMEOUT_S = 600.0


class AuditCalls(Caller):
    async def history(
        self, player: str, *, board: str | None = None, page_size: int = 50, timeout_s: float | None = None
    ) -> AsyncGenerator[pb.Change, None]:
        """Yield a player's changes, the latest first, as far back as the journal is kept."""
        request = pb.ListHistoryRequest(player=player, board=board or "", page_size=page_size)
        async for page in self._paged(request, pb.ListHistoryResponse, timeout_s):
            for change in page.changes:
                yield change

    async def actions(
        self, *, board: str | None = None, page_size: int = 50, timeout_s: float | None = None
    ) -> AsyncGenerator[pb.Action, None]:
        """Yield board edits, season closes, disqualifications and erasures, the latest first."""
        request = pb.ListActionsRequest(board=board or "", page_size=page_size)
        async for page in self._paged(request, pb.ListActionsResponse, timeout_s):
            for action in page.actions:
                yield action

    async def correct(
        self,
        board: str,
        player: str,
        score: int,
        *,
        reason: str,
        subscores: Iterable[int] | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> pb.Effect:
        """Replace a player's score in one ladder. Fails with PLAYER_NOT_RANKED if they have none."""
        request = pb.CorrectScoreRequest(
            ladder=ladder(board, **choice), player=player, subscores=subscores, reason=reason, event_id=new_event_id()
        )
        request.score = score  # The constructor would take None for 0.
        return (await self.call(request, pb.CorrectScoreResponse, timeout_s=timeout_s)).effect

    async def void(
        self,
        board: str,
        player: str,
        event_id: str,
        *,
        reason: str = "",
        dry_run: bool = False,
        timeout_s: float = _LONG_TIMEOUT_S,
    ) -> pb.VoidEventResponse:
        """Recompute a player's ladders as if an event had never come."""
        request = pb.VoidEventRequest(board=board, player=player, event_id=event_id, reason=reason, dry_run=dry_run)
        return await self.call(request, pb.VoidEventResponse, timeout_s=timeout_s)

    async def disqualify(
        self,
        board: str,
        period: str,
        player: str | Iterable[str],
        *,
        reason: str = "",
        timeout_s: float = _LONG_TIMEOUT_S,
    ) -> pb.DisqualifyPlayerResponse:
        """Publish a new revision of a closed period's standings, without a player or several."""
        request = pb.DisqualifyPlayerRequest(board=board, period=period, reason=reason, **one_or_many(player))
        return await self.call(request, pb.DisqualifyPlayerResponse, timeout_s=timeout_s)

    async def merge(
        self, player: str, into: str, *, reason: str = "", dry_run: bool = False, timeout_s: float | None = None
    ) -> pb.MergePlayersResponse:
        """Move a player's scores in every open ladder to another player, joined by each board's operator."""
        request = pb.MergePlayersRequest(player=player, into=into, reason=reason, dry_run=dry_run)
        return await self.call(request, pb.MergePlayersResponse, timeout_s=timeout_s)

    async def erase(self, player: str | Iterable[str], *, timeout_s: float = _LONG_TIMEOUT_S) -> pb.ErasePlayerResponse:
        """Remove all that is held on a player, or on up to 1,000, and return when that is done. It cannot be undone."""
        return await self.call(
            pb.ErasePlayerRequest(**one_or_many(player)), pb.ErasePlayerResponse, timeout_s=timeout_s
        )

    async def holdings(self, player: str) -> list[pb.Holding]:
        """Return all that is held on a player, apart from their `history`."""
        async with aclosing(self.stream(pb.ExportPlayerRequest(player=player), pb.ExportPlayerResponse)) as replies:
            return [holding async for reply in replies for holding in reply.holdings]
