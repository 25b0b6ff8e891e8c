"""Calls on the quarantine, and on hidden players."""

from collections.abc import AsyncGenerator, Iterable

from rankband.caller import Caller
from rankband.messages import new_event_id, one_or_many
from rankband.v1 import moderation_pb2 as pb
from rankband.v1.leaderboard_pb2 import SubmitResult

_PAGE_SIZE = 1_000


class ModerationCalls(Caller):
    async def held_scores(
        self, board: str = "", player: str = "", *, id: str = "", timeout_s: float | None = None
    ) -> AsyncGenerator[pb.HeldScore, None]:
        """Yield the scores in quarantine, by board and player, and each player's oldest first."""
        request = pb.ListHeldScoresRequest(board=board, player=player, id=id, page_size=_PAGE_SIZE)
        async for page in self._paged(request, pb.ListHeldScoresResponse, timeout_s):
            for score in page.scores:
                yield score

    async def approve(
        self, board: str, player: str, id: str, *, reason: str = "", timeout_s: float | None = None
    ) -> SubmitResult:
        """Apply a held score once, at its original time. A period that has closed gets a new revision."""
        request = pb.ApproveScoreRequest(board=board, player=player, id=id, reason=reason)
        return (await self.call(request, pb.ApproveScoreResponse, timeout_s=timeout_s)).result

    async def reject(
        self, board: str, player: str, id: str, *, reason: str = "", timeout_s: float | None = None
    ) -> pb.RejectScoreResponse:
        """Discard a held score."""
        request = pb.RejectScoreRequest(board=board, player=player, id=id, reason=reason)
        return await self.call(request, pb.RejectScoreResponse, timeout_s=timeout_s)

    async def hide(
        self, player: str | Iterable[str], *, reason: str = "", timeout_s: float | None = None
    ) -> pb.HidePlayerResponse:
        """Take a player, or up to 1,000, off the open ladders of all boards. Their scores go on counting, unseen."""
        request = pb.HidePlayerRequest(**one_or_many(player), reason=reason, event_id=new_event_id())
        return await self.call(request, pb.HidePlayerResponse, timeout_s=timeout_s)

    async def unhide(
        self, player: str | Iterable[str], *, reason: str = "", timeout_s: float | None = None
    ) -> pb.UnhidePlayerResponse:
        """Put a hidden player, or up to 1,000, back with their scores. A period that has closed gets a new revision."""
        request = pb.UnhidePlayerRequest(**one_or_many(player), reason=reason, event_id=new_event_id())
        return await self.call(request, pb.UnhidePlayerResponse, timeout_s=timeout_s)

    async def hidden_players(self, *, timeout_s: float | None = None) -> AsyncGenerator[pb.HiddenPlayer, None]:
        """Yield the hidden players, by id."""
        request = pb.ListHiddenPlayersRequest(page_size=_PAGE_SIZE)
        async for page in self._paged(request, pb.ListHiddenPlayersResponse, timeout_s):
            for player in page.players:
                yield player
