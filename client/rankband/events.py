"""Calls on the feed of events."""

import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from rankband.caller import Attempts, Caller
from rankband.errors import RankbandError
from rankband.times import to_datetime
from rankband.v1 import events_pb2 as pb


class EventCalls(Caller):
    async def events(self, after: str = "", *, timeout_s: float | None = None) -> AsyncGenerator[pb.FeedEvent, None]:
        """Yield the events after a cursor, up to the latest. Keep each one's `cursor` once it has been handled."""
        while True:
            reply = await self.call(pb.ListEventsRequest(after=after), pb.ListEventsResponse, timeout_s=timeout_s)
            if reply.cursor == after:
                return
            for event in reply.events:
                yield event
            after = reply.cursor

    async def watch_events(self, after: str = "") -> AsyncGenerator[pb.FeedEvent, None]:
        """Like `events`, but wait for each new one. It rides out any outage, and yields no event twice."""
        outage = None
        while True:
            opened = False
            try:
                async with aclosing(self.stream(pb.WatchEventsRequest(after=after), pb.WatchEventsResponse)) as replies:
                    async for reply in replies:
                        opened, outage = True, Attempts(math.inf)
                        for event in reply.events:
                            yield event
                        after = reply.cursor
            except RankbandError as error:
                # A token has expired, and its function may have a new one.
                renews = opened and error.reason == "UNAUTHENTICATED"
                if outage is None or not (error.retryable or renews):
                    raise
                await self._back_off(outage)


def event_fields(event: pb.FeedEvent) -> dict[str, Any]:
    """An event as plain data: what the command line prints, and what HTTP and webhooks send."""
    time = to_datetime(event.time_us).isoformat().replace("+00:00", "Z")
    fields = {field.name: value for field, value in event.ListFields() if field.name != "time_us"}
    return {"id": event.id, "type": event.type, "time": time} | fields
