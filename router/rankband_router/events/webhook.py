"""Delivers the feed to the operator's URL, in order and at least once, as Standard Webhooks specifies."""

import asyncio
import hmac
import logging
import random
import time
from base64 import b64decode, b64encode
from contextlib import suppress

import httpx
import msgspec
from msgspec import Struct

from rankband.events import event_fields
from rankband.v1.events_pb2 import FeedEvent
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Misconfigured, Reason, Unreachable, as_failure, cause_of
from rankband_core.metrics import WebhookProgress
from rankband_core.model import formats
from rankband_router.events.feed import Feed

log = logging.getLogger(__name__)
# It would log each request's URL, which may hold a secret.
for _library in ("httpx", "httpcore"):
    logging.getLogger(_library).setLevel(logging.WARNING)
TIMEOUT_S = 15.0
PAUSE_FIRST_S = 0.5
_PAUSE_MAX_S = 300.0
_POLL_S = 0.25
_KEY_BYTES_MIN = 24
_SHELF = _PLACE = "webhook"
# A period may close between a coordinator's start and its webhook's first look.
_SLACK_US = 60 * 10**6


class _Place(Struct, array_like=True):
    since_us: int  # when the cluster first had a webhook; earlier events are not sent
    cursor: str = ""


class Webhook:
    def __init__(self, context: Context, url: str, secrets: str) -> None:
        """Raises `Misconfigured`. With several secrets between spaces, each signs."""
        self._context = context
        self._url = _checked(url)
        self._keys = [_key(secret) for secret in secrets.split() or [""]]
        self._feed = Feed(context)
        self._began_us = context.clock.now_us()

    async def run(self) -> None:
        """Until cancelled."""
        progress = self._context.meters.webhook = WebhookProgress()
        pause_s = PAUSE_FIRST_S
        try:
            async with httpx.AsyncClient(timeout=None, headers={"user-agent": "rankband"}) as client:
                while True:
                    delivered = progress.delivered
                    try:
                        await self._deliver(client, progress)
                    except Exception as error:  # A receiver's fault must not end the coordinator.
                        trouble = str(error if isinstance(error, Unreachable) else as_failure(error))
                        if trouble != progress.trouble:
                            log.warning("could not deliver an event to the webhook, and will keep trying: %s", trouble)
                        progress.trouble = trouble
                    pause_s = PAUSE_FIRST_S if progress.delivered > delivered else min(2 * pause_s, _PAUSE_MAX_S)
                    await asyncio.sleep(pause_s * random.uniform(0.5, 1))
        finally:
            self._context.meters.webhook = None

    async def _deliver(self, client: httpx.AsyncClient, progress: WebhookProgress) -> None:
        """Until something fails."""
        store = self._context.store
        if found := await store.fetch(_SHELF, [_PLACE]):
            place = formats.decode(found[_PLACE], _Place, "the webhook's place in the feed")
        else:
            await self._save(place := _Place(self._began_us - _SLACK_US))
        while True:
            for event in (events := await self._next(place)):
                if event.time_us >= place.since_us:
                    progress.waiting_since_us = event.time_us
                    await self._post(client, event)
                    progress.delivered += 1
                if event.time_us >= place.since_us or event is events[-1]:
                    place.cursor, progress.trouble = event.cursor, ""
                    await self._save(place)
            if not events:
                progress.waiting_since_us, progress.trouble = 0, ""
                await asyncio.sleep(_POLL_S)

    async def _next(self, place: _Place) -> list[FeedEvent]:
        try:
            return await self._feed.read(place.cursor)
        except Failure as failure:
            if failure.reason is not Reason.NOT_POSSIBLE:
                raise
        log.error("the webhook's place in the feed is no longer kept, so it goes on from the oldest event")
        place.cursor = ""
        return await self._feed.read("")

    async def _save(self, place: _Place) -> None:
        await self._context.store.shelve(_SHELF, {_PLACE: formats.encode(place)})

    async def _post(self, client: httpx.AsyncClient, event: FeedEvent) -> None:
        body, now = msgspec.json.encode(event_fields(event)), str(int(time.time()))
        signed = f"{event.id}.{now}.".encode() + body
        signatures = " ".join("v1," + b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self._keys)
        headers = {"webhook-id": event.id, "webhook-timestamp": now, "webhook-signature": signatures}
        headers["content-type"] = "application/json"
        try:
            # As a stream, so that the reply's body is never read. httpx follows no redirect.
            async with (
                asyncio.timeout(TIMEOUT_S),
                client.stream("POST", self._url, content=body, headers=headers) as reply,
            ):
                if not reply.is_success:
                    raise Unreachable(f"its receiver answered with status {reply.status_code}")
        except (httpx.HTTPError, OSError) as error:
            raise Unreachable(f"its receiver did not answer: {cause_of(error)[:200]}") from None


def _checked(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return parsed
    raise Misconfigured("--webhook-url must start with https:// or http://, and name a host")


def _key(secret: str) -> bytes:
    with suppress(ValueError):
        encoded = secret.removeprefix("whsec_").rstrip("=")
        if len(key := b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)) >= _KEY_BYTES_MIN:
            return key
    raise Misconfigured(
        f"--webhook-url needs RANKBAND_WEBHOOK_SECRET, as whsec_ and at least {_KEY_BYTES_MIN} bytes in base64: "
        "make one with `echo whsec_$(openssl rand -base64 32)`"
    )
