"""A watch as server-sent events: the whole page, at once and then whenever it has changed."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Failure, Reason, as_failure
from rankband_core.server.auth.caller import LOCAL, current_caller
from rankband_router.http import errors, queries, routes, shapes

# Half of the requests that the HTTP port takes at once, so that watches leave room for reads.
STREAMS_MAX = 5_000
# Proxies close a connection that is silent for long.
HEARTBEAT_S = 15.0
HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}


class EventStream(StreamingResponse):
    """Closes its events however the response ends, which Starlette leaves to the garbage collector."""

    def __init__(self, first: bytes, events: AsyncGenerator[bytes, None]) -> None:
        super().__init__(self._all(first), headers=HEADERS, media_type="text/event-stream")
        self._events = events

    async def _all(self, first: bytes) -> AsyncIterator[bytes]:
        yield first
        try:
            async for event in self._events:
                yield event
        except Exception as error:
            failure = as_failure(error)
            yield b"event: failure\ndata: %b\n\n" % errors.body(failure.reason, str(failure))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._events):
            if scope["method"] == "HEAD":
                await Response(None, 200, self.headers)(scope, receive, send)
            else:
                # Starlette's own call would turn h2corn's error for a reader who has gone into one that h2corn logs.
                await self.stream_response(send)


class Watches:
    def __init__(self) -> None:
        self._streams = 0
        self.route = routes.Route("/v1/boards/{board}/watch", self.watch, queries.Watch, shapes.Page, False)

    async def watch(self, call: routes.Call, board: pb.Board, query: queries.Watch) -> EventStream:
        """The top or a player's surroundings as server-sent events: a page at once, and another after each change."""
        request = api.WatchEntriesRequest(
            ladder=routes.ladder(board, query),
            page_size=query.n,
            player=query.player,
            league=query.league,
            above=query.above,
            below=query.below,
            with_details=query.details,
        )
        events = self._events(call, request, board)
        # Before the headers, so that a refusal has a status of its own.
        return EventStream(await anext(events), events)

    async def _events(
        self, call: routes.Call, request: api.WatchEntriesRequest, board: pb.Board
    ) -> AsyncGenerator[bytes, None]:
        if self._streams >= STREAMS_MAX:
            raise Failure(Reason.OVERLOADED, f"a port takes at most {STREAMS_MAX:,} watches over HTTP; add a router")
        replies, expires_s, coming = call(request), current_caller().expires_s, None
        # With auth off no scope is checked, and any web page may be reading what began as public.
        open_to_pages = board.public and current_caller() is LOCAL
        self._streams += 1
        try:
            while (left_s := expires_s - time.time()) > 0:
                coming = coming or asyncio.ensure_future(anext(replies))
                if (await asyncio.wait([coming], timeout=min(HEARTBEAT_S, left_s)))[0]:
                    page = coming.result().message.page
                    if open_to_pages and not (await routes.find_board(call, board.name)).public:
                        raise Failure(Reason.NOT_READY, f"{board.name} is no longer public; watch again")
                    yield b"data: %b\n\n" % routes.page_body(page, board).data
                    coming = None
                else:
                    yield b":\n\n"
            raise Failure(Reason.UNAUTHENTICATED, "the token has expired")
        finally:
            self._streams -= 1
            if coming and not coming.done():
                coming.cancel()  # which ends `replies`
            else:
                await replies.aclose()
