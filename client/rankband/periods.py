"""Calls on periods, seasons and final standings."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from hashlib import sha256

from grpc import StatusCode

from rankband.caller import Caller
from rankband.checksum import checksum_line
from rankband.errors import RankbandError
from rankband.messages import Window, enum_number, ladder
from rankband.v1 import leaderboard_pb2 as pb
from rankband.v1.admin_pb2 import CloseSeasonRequest, CloseSeasonResponse
from rankband.v1.types_pb2 import PERIOD_STATE_CLOSING, PERIOD_STATE_OPEN, Period

# A large season takes minutes to store.
_CLOSE_TIMEOUT_S = 3600.0


class PeriodCalls(Caller):
    async def periods(
        self, board: str, *, window: Window | None = None, timeout_s: float | None = None
    ) -> list[Period]:
        """Return a board's periods, the latest first."""
        request = pb.ListPeriodsRequest(board=board, window=enum_number("window", window), page_size=10_000)
        pages = self._paged(request, pb.ListPeriodsResponse, timeout_s, one_deadline=True)
        return [period async for page in pages for period in page.periods]

    async def segments(
        self,
        board: str,
        *,
        window: Window | None = None,
        period: str | None = None,
        revision: int = 0,
        timeout_s: float | None = None,
    ) -> pb.ListSegmentsResponse:
        """Return all the `segments` that have players in a period, each with its `name` and `total`."""
        request = pb.ListSegmentsRequest(ladder=ladder(board, window=window, period=period), revision=revision)
        whole = pb.ListSegmentsResponse()
        async for page in self._paged(request, pb.ListSegmentsResponse, timeout_s):
            whole.MergeFrom(page)
            request.ladder.CopyFrom(page.ladder)
            request.revision = page.revision
        whole.ClearField("next_page_token")
        return whole

    async def close_season(
        self, board: str, season: str, *, skip_grace: bool = False, timeout_s: float | None = None
    ) -> CloseSeasonResponse:
        """End a season now. Its standings are final once the grace has passed, or with `skip_grace` on return."""
        request = CloseSeasonRequest(board=board, season=season, skip_grace=skip_grace)
        attempts = self._attempts(_CLOSE_TIMEOUT_S if timeout_s is None and skip_grace else timeout_s)
        reply = await self._call(request, CloseSeasonResponse, attempts)
        while skip_grace and reply.ended.state in (PERIOD_STATE_OPEN, PERIOD_STATE_CLOSING):
            if not await self._back_off(attempts):
                late = f"{season} has ended, but its standings are not final yet"
                raise RankbandError(StatusCode.DEADLINE_EXCEEDED, "DEADLINE_EXCEEDED", late)
            [ended] = [one for one in await self.periods(board, window="season") if one.name == season]
            reply.ended.CopyFrom(ended)
        return reply

    async def standings(
        self,
        board: str,
        period: str,
        *,
        segment: str | None = None,
        after_position: int = 0,
        revision: int = 0,
        names: bool = False,
    ) -> AsyncGenerator[pb.StreamStandingsResponse, None]:
        """Yield a closed period's final standings in runs, each with `entries`, `position`, `total` and `checksum`.

        A stream that breaks is resumed. Read from the top, the last run comes only if the checksum holds.
        """
        request = pb.StreamStandingsRequest(
            ladder=ladder(board, period=period, segment=segment),
            after_position=after_position,
            revision=revision,
            with_names=names,
        )
        checksum = sha256()
        while True:
            began = request.after_position
            try:
                async with aclosing(self.stream(request, pb.StreamStandingsResponse)) as runs:
                    async for run in runs:
                        for entry in run.entries:
                            checksum.update(
                                checksum_line(entry.rank, entry.score, entry.subscores[:], entry.player.encode())
                            )
                        if run.position == run.total and not after_position and checksum.hexdigest() != run.checksum:
                            raise RankbandError(
                                StatusCode.DATA_LOSS, "BAD_CHECKSUM", "the standings fail their checksum"
                            )
                        request.after_position, request.revision = run.position, run.revision
                        request.ladder.CopyFrom(run.ladder)  # Stay in this period if `previous` moves on.
                        yield run
                return
            except RankbandError as error:
                # `stream` has retried already if nothing came.
                if not error.retryable or request.after_position == began:
                    raise
