"""Calls that follow a page as it changes."""

import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from copy import copy
from typing import Unpack

from rankband.caller import Attempts, Caller
from rankband.errors import RankbandError
from rankband.messages import Choice, ladder
from rankband.v1 import leaderboard_pb2 as pb

# A router sends no more than a page in this time, so a reader who is quicker never falls behind.
_BEHIND_S = 0.2
# With no router for this long, the reader is told.
_REOPENING_S = 1.0


class WatchCalls(Caller):
    def watch_top(
        self, board: str, size: int = 10, *, details: bool = False, **choice: Unpack[Choice]
    ) -> AsyncGenerator[pb.Page, None]:
        """Yield the top at once, and again whenever it has changed. It rides out any outage, with `exact` false."""
        return self._watch(pb.WatchEntriesRequest(ladder=ladder(board, **choice), page_size=size, with_details=details))

    def watch_around(
        self,
        board: str,
        player: str,
        *,
        above: int = 2,
        below: int = 2,
        details: bool = False,
        **choice: Unpack[Choice],
    ) -> AsyncGenerator[pb.Page, None]:
        """Like `watch_top`, for a player and their neighbours. While the player has no score, a page is empty."""
        return self._watch(
            pb.WatchEntriesRequest(
                ladder=ladder(board, **choice), player=player, above=above, below=below, with_details=details
            )
        )

    def watch_league(self, board: str, player: str, *, details: bool = False) -> AsyncGenerator[pb.Page, None]:
        """Like `watch_top`, for the page that `league` gives. It follows the player into each new period."""
        return self._watch(
            pb.WatchEntriesRequest(ladder=ladder(board), player=player, league=True, with_details=details)
        )

    async def _watch(self, request: pb.WatchEntriesRequest) -> AsyncGenerator[pb.Page, None]:
        last: pb.Page | None = None
        outage = Attempts(math.inf)
        while True:
            opened = False
            try:
                opening_s = None if last is None else _REOPENING_S
                async with aclosing(self.stream(request, pb.WatchEntriesResponse, opening_s=opening_s)) as replies:
                    async for reply in replies:
                        opened, outage = True, Attempts(math.inf)
                        if reply.page == last:
                            continue
                        last, began_s = copy(reply.page), time.monotonic()
                        yield reply.page
                        if time.monotonic() - began_s > _BEHIND_S:
                            break  # gRPC has buffered old pages meanwhile. A new stream starts with the latest.
            except RankbandError as error:
                if opened and error.reason == "UNAUTHENTICATED":
                    continue  # The token has expired, and its function may have a new one.
                # A stream cannot be opened again between a tournament's rounds, so the watch waits for the next.
                if last is None or not (error.retryable or error.reason == "NOT_STARTED"):
                    raise
                # One failure may be a router handing over to the next, which is no outage.
                outage.failures += 1
                if last.exact and outage.failures > 1:
                    last.exact = False
                    yield copy(last)
                await self._back_off(outage)
