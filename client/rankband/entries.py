"""The call that reads a whole ladder."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Unpack

from rankband.errors import RankbandError
from rankband.messages import Choice, ladder
from rankband.periods import PeriodCalls
from rankband.sorting import Sorter
from rankband.v1 import leaderboard_pb2 as pb
from rankband.v1.types_pb2 import Entry

_IN_MEMORY_BYTES = 32 << 20


class EntryCalls(PeriodCalls):
    async def entries(
        self,
        board: str,
        *,
        from_rank: int = 0,
        details: bool = False,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> AsyncGenerator[Entry, None]:
        """Yield a ladder in rank order, with each player who is ranked throughout exactly once.

        An open ladder is read whole before its first entry comes. For part of one, use `top` or `pages`.
        """
        request = pb.ScanEntriesRequest(ladder=ladder(board, **choice), with_details=details)
        with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            sorter = Sorter(file)
            if last := await self._scan(request, sorter, timeout_s):
                for entry in islice(sorter.ranked(last.shared_ties), max(from_rank - 1, 0), None):
                    yield entry
                return
        position, where = 0, request.ladder
        async with aclosing(self.standings(board, where.period, segment=where.segment, names=details)) as runs:
            async for run in runs:
                for entry in run.entries:
                    # An erased player leaves a gap.
                    if (position := max(position + 1, entry.rank)) >= from_rank:
                        yield entry if details else _bare(entry)

    async def _scan(
        self, request: pb.ScanEntriesRequest, sorter: Sorter, timeout_s: float | None
    ) -> pb.ScanEntriesResponse | None:
        """Gives the last reply, or None if the period has closed. It names the period in the request."""
        last = pb.ScanEntriesResponse()
        while True:
            began, unconfirmed = request.resume_token, []
            try:
                async with aclosing(self.stream(request, pb.ScanEntriesResponse, opening_s=timeout_s)) as replies:
                    async for last in replies:
                        request.ladder.CopyFrom(last.ladder)  # Stay in this period if midnight passes.
                        unconfirmed.append(last)
                        if last.resume_token:
                            request.resume_token = last.resume_token
                            while unconfirmed:
                                sorter.add(unconfirmed.pop())
                return last
            except RankbandError as error:
                if error.reason == "PERIOD_CLOSED" and request.ladder.period:
                    return None
                # `stream` has retried already if nothing came.
                if not error.retryable or (request.resume_token == began and not unconfirmed):
                    raise


def _bare(entry: Entry) -> Entry:
    for detail in ("time_us", "metadata", "display_name"):
        entry.ClearField(detail)
    return entry
