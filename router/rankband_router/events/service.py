"""EventService, and the rule that a fact is in the feed before a call takes it away."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from rankband.v1 import events_pb2 as api
from rankband.v1.admin_pb2 import DeleteBoardRequest
from rankband.v1.audit_pb2 import ErasePlayerRequest
from rankband.v1.moderation_pb2 import ApproveScoreRequest, RejectScoreRequest
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.errors import Damaged, Failure, Reason, Unreachable
from rankband_core.server.auth.caller import current_caller
from rankband_core.server.services import Handler, Service
from rankband_router.events.announcer import Announcer
from rankband_router.events.feed import Feed

# Each asks the store for itself.
WATCHERS_MAX = 100
_POLL_S = 0.5
_HOMES_WAIT_S = 2.0
# A call ends after so many reads of the store, even if its caller may see none of their events.
READS_MAX = 100


class Events:
    def __init__(self, context: Context, handlers: Mapping[str, Handler]) -> None:
        """`handlers` has those of LeaderboardService and ModerationService."""
        self._context = context
        self._announcer = Announcer(context, handlers)
        self._feed = Feed(context)
        self._watchers = 0
        self._closed = False

    def close(self) -> None:
        self._closed = True

    async def list_events(self, request: api.ListEventsRequest) -> api.ListEventsResponse:
        self._context.view.require_founded()
        reply, caller = api.ListEventsResponse(cursor=request.after), current_caller()
        for _ in range(READS_MAX):
            if reply.events or not (events := await self._feed.read(reply.cursor)):
                break
            reply.events.extend(event for event in events if caller.may_use(event.board))
            reply.cursor = events[-1].cursor
        return reply

    async def watch_events(self, request: api.WatchEventsRequest) -> AsyncIterator[api.WatchEventsResponse]:
        if self._watchers >= WATCHERS_MAX:
            raise Failure(Reason.OVERLOADED, f"a router takes at most {WATCHERS_MAX} watchers of events")
        cursor, first = request.after, True
        self._watchers += 1
        try:
            while not self._closed:
                reply = await self.list_events(api.ListEventsRequest(after=cursor))
                if first or reply.events:
                    yield api.WatchEventsResponse(events=reply.events, cursor=reply.cursor)
                elif reply.cursor == cursor:
                    await asyncio.sleep(_POLL_S)
                cursor, first = reply.cursor, False
            raise Failure(Reason.NOT_READY, "this router is stopping; watch again")
        finally:
            self._watchers -= 1

    def announcing(self, service: Service) -> Service:
        """With each call that takes a fact away made to announce it first, as the leader may not have seen it yet."""
        firsts: dict[str, Handler] = dict.fromkeys(("ApproveScore", "RejectScore"), self._before_verdict)
        firsts |= {"ErasePlayer": self._before_erasure, "DeleteBoard": self._before_deletion}
        handlers = service.handlers
        changed = {name: partial(_after, firsts[name], handlers[name]) for name in firsts if name in handlers}
        return service._replace(handlers=handlers | changed)

    async def _before_verdict(self, request: ApproveScoreRequest | RejectScoreRequest) -> None:
        if request.board and request.player and request.id:
            await self._announcer.announce_held(request.board, request.player, request.id)

    async def _before_erasure(self, request: ErasePlayerRequest) -> None:
        for player in filter(None, [request.player, *request.players[: limits.PLAYERS_AT_ONCE_MAX]]):
            await self._announcer.announce_held(player=player)

    async def _before_deletion(self, request: DeleteBoardRequest) -> None:
        if board := self._context.view.boards.get(request.name):
            # Deleting a board may be the only way to bring back the nodes that it has filled.
            with suppress(Failure, TimeoutError):
                async with asyncio.timeout(_HOMES_WAIT_S):
                    await self._announcer.announce_held(board.name)
            with suppress(Failure):
                await self._announcer.announce_standings(board)


async def _after(announce: Handler, handler: Handler, request: Any) -> Any:
    try:
        await announce(request)
    except Damaged:
        pass  # A damaged feed must stop nothing else.
    except Unreachable as error:
        raise Failure(Reason.NOT_READY, f"the store takes no writes ({error}); try again") from None
    return await handler(request)
