"""EventService, and the rule that a held score is in the feed before it leaves the quarantine."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from rankband.v1 import events_pb2 as api
from rankband.v1.moderation_pb2 import ListHeldScoresRequest
from rankband_core.cluster.context import Context
from rankband_core.errors import Damaged, Failure, Reason, Unreachable
from rankband_core.server.auth.caller import current_caller
from rankband_core.server.services import Handler, Service
from rankband_router.events.announcer import held_facts
from rankband_router.events.feed import Feed

# Each asks the store for itself.
WATCHERS_MAX = 100
_POLL_S = 0.5


class Events:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._feed = Feed(context)
        self._watchers = 0
        self._closed = False

    def close(self) -> None:
        self._closed = True

    async def list_events(self, request: api.ListEventsRequest) -> api.ListEventsResponse:
        self._context.view.require_founded()
        reply, caller = api.ListEventsResponse(cursor=request.after), current_caller()
        while not reply.events and (events := await self._feed.read(reply.cursor)):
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
                else:
                    await asyncio.sleep(_POLL_S)
                cursor, first = reply.cursor, False
            raise Failure(Reason.NOT_READY, "this router is stopping; watch again")
        finally:
            self._watchers -= 1

    def announcing(self, moderation: Service) -> Service:
        handlers = moderation.handlers
        verdicts = {
            name: partial(self._verdict, handlers["ListHeldScores"], handlers[name])
            for name in ("ApproveScore", "RejectScore")
        }
        return moderation._replace(handlers=handlers | verdicts)

    async def _verdict(self, list_held: Handler, handler: Handler, request: Any) -> Any:
        if request.board and request.player and request.id:
            held = await list_held(ListHeldScoresRequest(board=request.board, player=request.player, id=request.id))
            try:
                await self._feed.add(held_facts(self._context, held))
            except Damaged:
                pass  # A damaged feed must not stop moderation.
            except Unreachable as error:
                raise Failure(Reason.NOT_READY, f"the store takes no writes ({error}); try again") from None
        return await handler(request)
