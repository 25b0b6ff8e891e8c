"""Calls that read ranks. A player who is not ranked is None, never rank 0."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from typing import Unpack

from rankband.caller import Caller
from rankband.errors import BatchError, RankbandError, from_item
from rankband.messages import Choice, Precision, enum_number, ladder, listed
from rankband.v1 import leaderboard_pb2 as pb
from rankband.v1.types_pb2 import Ladder

RANK_QUERIES_MAX = 1_000
PAGE_SIZE_MAX = 2_000


class ReadCalls(Caller):
    async def rank(
        self,
        board: str,
        player: str,
        *,
        details: bool = True,
        precision: Precision | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> pb.Rank | None:
        """Return a player's place, or None if they have no score. It always has its details."""
        request = pb.GetRankRequest(
            ladder=ladder(board, **choice), player=player, precision=enum_number("precision", precision)
        )
        rank = (await self._call(request, pb.GetRankResponse, self._attempts(timeout_s))).rank
        return rank if rank.HasField("entry") else None

    async def ranks(
        self,
        board: str,
        players: Iterable[str],
        *,
        details: bool = False,
        precision: Precision | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> list[pb.Rank | None]:
        """Return the places of any number of players in one ladder. BatchError says which questions were bad."""
        queries = [pb.RankQuery(player=player) for player in listed(players)]
        return await self._ranks(queries, ladder(board, **choice), details, precision, timeout_s)

    async def ranks_across(
        self,
        pairs: Iterable[tuple[str | Ladder, str]],
        *,
        details: bool = False,
        precision: Precision | None = None,
        timeout_s: float | None = None,
    ) -> list[pb.Rank | None]:
        """Like `ranks`, for pairs of a board (or a `ladder()`) and a player."""
        queries = [
            pb.RankQuery(ladder=ladder(where) if isinstance(where, str) else where, player=player)
            for where, player in pairs
        ]
        return await self._ranks(queries, None, details, precision, timeout_s)

    async def _ranks(
        self,
        queries: list[pb.RankQuery],
        default: Ladder | None,
        details: bool,
        precision: Precision | None,
        timeout_s: float | None,
    ) -> list[pb.Rank | None]:
        results: list[pb.Rank | None] = [None] * len(queries)
        errors: dict[int, RankbandError] = {}
        for start in range(0, len(queries), RANK_QUERIES_MAX):
            pending: Sequence[int] = range(len(queries))[start : start + RANK_QUERIES_MAX]
            attempts = self._attempts(timeout_s)
            while pending:
                request = pb.GetRanksRequest(
                    queries=[queries[index] for index in pending],
                    ladder=default,
                    precision=enum_number("precision", precision),
                    with_details=details,
                )
                reply = await self._call(request, pb.GetRanksResponse, attempts)
                failed = {}
                for index, rank in zip(pending, reply.ranks, strict=True):
                    if rank.HasField("entry"):
                        results[index] = rank
                    elif rank.HasField("error"):
                        failed[index] = from_item(rank.error)
                pending = [index for index, error in failed.items() if error.retryable]
                errors.update((index, error) for index, error in failed.items() if not error.retryable)
                if pending and not await self._back_off(attempts):
                    errors.update(failed)
                    break
        if errors:
            raise BatchError(results, errors)
        return results

    async def rank_for_score(
        self,
        board: str,
        score: int,
        *,
        subscores: Iterable[int] | None = None,
        precision: Precision | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> pb.Rank:
        """Return the place that a newcomer would get with a score."""
        request = pb.GetRankForScoreRequest(
            ladder=ladder(board, **choice),
            score=score,
            subscores=subscores,
            precision=enum_number("precision", precision),
        )
        return (await self.call(request, pb.GetRankForScoreResponse, timeout_s=timeout_s)).rank

    async def top(
        self,
        board: str,
        size: int = 10,
        *,
        from_rank: int = 0,
        page_token: str = "",
        details: bool = False,
        precision: Precision | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> pb.Page:
        """Return a page of up to 2,000 entries: the top, or from a rank, or by a token of an earlier page."""
        request = pb.ListEntriesRequest(
            ladder=ladder(board, **choice),
            page_size=size,
            from_rank=from_rank,
            page_token=page_token,
            with_details=details,
            precision=enum_number("precision", precision),
        )
        return (await self.call(request, pb.ListEntriesResponse, timeout_s=timeout_s)).page

    async def pages(
        self,
        board: str,
        size: int = PAGE_SIZE_MAX,
        *,
        from_rank: int = 0,
        details: bool = False,
        precision: Precision | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> AsyncGenerator[pb.Page, None]:
        """Yield pages to the end of the ladder, each with its own deadline. For each player once, use `entries`."""
        request = pb.ListEntriesRequest(
            ladder=ladder(board, **choice),
            page_size=size,
            from_rank=from_rank,
            with_details=details,
            precision=enum_number("precision", precision),
        )
        while True:
            page = (await self.call(request, pb.ListEntriesResponse, timeout_s=timeout_s)).page
            request.from_rank, request.page_token = 0, page.next_page_token
            if page.ladder.period:
                request.ladder.CopyFrom(page.ladder)  # Stay in this period if midnight passes.
            yield page
            if not request.page_token:
                return

    async def around(
        self,
        board: str,
        player: str,
        *,
        above: int = 2,
        below: int = 2,
        details: bool = False,
        precision: Precision | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> pb.Page | None:
        """Return a player and their neighbours, or None if the player has no score."""
        request = pb.ListAroundRequest(
            ladder=ladder(board, **choice),
            player=player,
            above=above,
            below=below,
            with_details=details,
            precision=enum_number("precision", precision),
        )
        try:
            return (await self.call(request, pb.ListAroundResponse, timeout_s=timeout_s)).page
        except RankbandError as error:
            if error.reason != "PLAYER_NOT_RANKED":
                raise
            return None

    async def friends(
        self,
        board: str,
        player: str,
        friends: Iterable[str],
        *,
        limit: int = 0,
        friend_ranks_only: bool = False,
        details: bool = False,
        precision: Precision | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> pb.Page:
        """Rank a player among up to 10,000 friends. Those with no score are left out."""
        request = pb.ListFriendsRequest(
            ladder=ladder(board, **choice),
            player=player,
            friends=listed(friends),
            limit=limit,
            friend_ranks_only=friend_ranks_only,
            with_details=details,
            precision=enum_number("precision", precision),
        )
        return (await self.call(request, pb.ListFriendsResponse, timeout_s=timeout_s)).page

    async def player_entries(
        self, player: str, *, board: str = "", timeout_s: float | None = None
    ) -> list[pb.PlayerEntry]:
        """Return a player's places in the open ladders of every board, or of one."""
        request = pb.ListPlayerEntriesRequest(player=player, board=board, page_size=PAGE_SIZE_MAX)
        pages = self._paged(request, pb.ListPlayerEntriesResponse, timeout_s, one_deadline=True)
        return [entry async for page in pages for entry in page.entries]
