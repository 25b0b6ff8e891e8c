"""The leader's part in the feed: it looks at the cluster's state, and adds the facts that have no mark.

Nothing is remembered but the marks, so a crash at any point loses no event. A fact stays to be seen until a verdict,
an erasure or a board's deletion, and `Events.announcing` has it announced before those.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import moderation_pb2 as moderation
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings.cache import Cache
from rankband_core.errors import Failure, Reason, Unreachable, as_failure
from rankband_core.model.boards import Board
from rankband_core.model.names import period_parts
from rankband_core.server.services import Handler
from rankband_router.events import facts
from rankband_router.events.feed import BATCH_EVENTS_MAX, Fact, Feed

log = logging.getLogger(__name__)
KEPT_S = 30 * 86_400
_LOOK_EVERY_S = 0.5
# A long look is followed by a pause of so many times its length, so that a large cluster keeps its time for calls.
_PAUSES_A_LOOK = 10
_PAUSE_MAX_S = 15.0
_TIDY_EVERY_S = 600
# A failover explains a shorter failure.
_QUIET_S = 60
_NO_TOP = (Reason.NOT_POSSIBLE, Reason.INVALID_FIELD, Reason.BOARD_NOT_FOUND)
_Look = Callable[[dict[str, str]], Awaitable[set[str]]]


class Announcer:
    def __init__(self, context: Context, handlers: Mapping[str, Handler]) -> None:
        """`handlers` has those of LeaderboardService and ModerationService."""
        self._context = context
        self._view = context.view
        self._handlers = handlers
        self._feed = Feed(context)

    async def run(self) -> None:
        """Until cancelled."""
        looks: dict[str, _Look] = {facts.STANDINGS: self._standings, facts.HELD: self._held, facts.TOP: self._tops}
        async with asyncio.TaskGroup() as tasks:
            for kind, look in looks.items():
                tasks.create_task(self._repeat(kind, look))

    async def announce_held(self, board: str = "", player: str = "", hold_id: str = "") -> None:
        await self._held({}, board, player, hold_id)

    async def announce_standings(self, board: Board) -> None:
        await self._standings(await self._feed.marks(facts.STANDINGS + board.id), board.id)

    async def _repeat(self, kind: str, look: _Look) -> None:
        """`look` is given the marks, and returns the keys of all the facts that still hold."""
        marks: dict[str, str] = {}
        tidy_s, well_s, warned = 0.0, time.monotonic(), False
        while True:
            began_s = time.monotonic()
            try:
                if tidying := began_s >= tidy_s:
                    await self._view.sync()
                    marks = await self._feed.marks(kind)
                    tidy_s = began_s + _TIDY_EVERY_S
                self._view.require_founded()
                holding = await look(marks)
                if tidying:
                    await self._tidy(marks, holding)
                well_s, warned = time.monotonic(), False
            except Exception as error:  # The feed's fault must not end the coordinator.
                cause = error if isinstance(error, Unreachable) else as_failure(error)
                if began_s - well_s > _QUIET_S and not warned:
                    log.warning("events wait to enter the feed: %s", cause)
                    warned = True
            await asyncio.sleep(min(max(_LOOK_EVERY_S, _PAUSES_A_LOOK * (time.monotonic() - began_s)), _PAUSE_MAX_S))

    async def _tidy(self, marks: dict[str, str], holding: set[str]) -> None:
        if gone := marks.keys() - holding:
            await self._feed.unmark(gone)
        for key in gone:
            del marks[key]
        await self._feed.drop_before(self._context.clock.confirmed_us() - KEPT_S * 10**6)

    async def _add(self, marks: dict[str, str], found: list[Fact]) -> None:
        new = [fact for fact in found if marks.get(fact.key) != fact.value]
        await self._feed.add(new)
        marks |= {fact.key: fact.value for fact in new}

    async def _standings(self, marks: dict[str, str], prefix: str = "") -> set[str]:
        holding, waiting = set[str](), []
        for period, entry in self._view.periods.items():
            board = self._view.boards_by_id.get(period_parts(period)[0])
            if board and entry.state == "closed" and period.startswith(prefix):
                wanted = [facts.standings_mark(period, entry, number + 1) for number in range(entry.revision)]
                holding.update(key for key, _ in wanted)
                # A clone's copy is no news, and whoever pays rewards on it would pay them again.
                numbered = list(enumerate(wanted, 1))[entry.cloned :]
                if new := [number for number, (key, value) in numbered if marks.get(key) != value]:
                    waiting.append((board, period, entry, new))
        found, fault = [], None
        for board, period, entry, new in sorted(waiting, key=lambda one: (one[2].closed_us, one[1])):
            # Revisions keep no time. Those that are found with the closing, as after an upgrade, are given its time.
            time_us = entry.closed_us if new[0] == 1 else self._context.clock.now_us()
            try:
                amendments = await Cache(self._context.store, self._view).amendments(board, period, entry.editions[-1])
                for revision in new:
                    run = await self._first_run(board, period, revision)
                    found.append(facts.standings(board, period, entry, revision, amendments, time_us, run))
            except (Failure, Unreachable) as error:  # Damaged standings hold up no other period's.
                fault = error
            if len(found) >= BATCH_EVENTS_MAX:
                await self._add(marks, found)
                found = []
        await self._add(marks, found)
        if fault:
            raise fault
        return holding

    async def _first_run(self, board: Board, period: str, revision: int) -> api.StreamStandingsResponse | None:
        run, ladder = None, pb.Ladder(board=board.name, period=period_parts(period)[1])
        if not board.definition.no_global:
            request = api.StreamStandingsRequest(ladder=ladder, revision=revision)
            async with aclosing(self._handlers["StreamStandings"](request)) as runs:
                run = await anext(runs)
            if board.id not in self._view.boards_by_id:
                raise Failure(Reason.BOARD_NOT_FOUND, "the board was deleted meanwhile")
        return run

    async def _held(self, marks: dict[str, str], board: str = "", player: str = "", hold_id: str = "") -> set[str]:
        request = moderation.ListHeldScoresRequest(board=board, player=player, id=hold_id)
        request.page_size, holding = limits.MODERATION_PAGE_MAX, set[str]()
        while True:
            reply = await self._handlers["ListHeldScores"](request)
            owners = ((self._view.boards.get(score.submission.board), score) for score in reply.scores)
            await self._add(marks, found := [facts.held(owner, score) for owner, score in owners if owner])
            holding.update(fact.key for fact in found)
            if not reply.next_page_token:
                return holding
            request.page_token = reply.next_page_token

    async def _tops(self, marks: dict[str, str]) -> set[str]:
        boards = [board for board in self._view.boards.values() if board.definition.announce_top]
        found, fault = [], None
        for board in boards:
            size, ladder = board.definition.announce_top, pb.Ladder(board=board.name)
            request = api.ListEntriesRequest(ladder=ladder, page_size=size, precision=api.PRECISION_EXACT)
            try:
                page = (await self._handlers["ListEntries"](request)).page
            except Failure as failure:
                fault = fault if failure.reason in _NO_TOP else failure
                continue
            fact = facts.top(board, page, self._context.clock.now_us())
            if page.exact and fact.value != marks.get(fact.key, ""):
                found.append(fact)
        await self._add(marks, found)
        if fault:
            raise fault
        return {facts.TOP + board.id for board in boards}
