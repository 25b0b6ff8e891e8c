"""What the leading coordinator tells the world: events, webhooks and published tops.

It reads the cluster as a router does, so the two roles are joined here.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from prometheus_client.core import Metric

from rankband_cli.metrics.families import Source, gauge
from rankband_cli.running.process import background
from rankband_core.cluster.context import Context, Settings

if TYPE_CHECKING:
    from rankband_router.router import Router

_LOOK_EVERY_S = 0.2
Duty = Callable[[], Coroutine[Any, Any, None]]


def outbound_variables(settings: Settings) -> dict[str, str | None]:
    """What gives a child process these settings. None is for a variable that must not be set."""
    return {"RANKBAND_PUBLISH_URL": settings.publish_url or None, "RANKBAND_WEBHOOK_URL": settings.webhook_url or None}


@asynccontextmanager
async def outbound(
    context: Context, leads: Callable[[], bool], public_top: int, running: "Router | None" = None
) -> AsyncIterator[Source]:
    """Gives the source of its metrics. Raises `Misconfigured` for a bad setting. `running` is the process's router."""
    from rankband_router.events.announcer import Announcer
    from rankband_router.router import Router

    settings, router, publisher = context.settings, running or Router(context), None
    handlers = router.leaderboard.handlers | router.moderation.handlers
    duties: list[Duty] = [Announcer(context, handlers).run]
    if settings.publish_url:
        from rankband_router.edge.bucket import Bucket
        from rankband_router.edge.publisher import Publisher

        publisher = Publisher(context.view, handlers, Bucket(settings.publish_url), public_top)
        duties.append(publisher.run)
    if settings.webhook_url:
        from rankband_router.events.webhook import Webhook

        duties.append(Webhook(context, settings.webhook_url, settings.webhook_secret).run)

    async def metrics() -> list[Metric]:
        failing_s, webhook = publisher.failing_s if publisher else 0, context.meters.webhook
        lag_s = webhook.lag_s(context.clock.now_us()) if webhook else 0
        return [
            gauge("publish_failing_seconds", "How long some public top has not been kept current.", failing_s),
            gauge("webhook_lag_seconds", "The age of the oldest event that the webhook has yet to take.", lag_s),
        ]

    async def run_router() -> None:
        """Not before the coordinator has led, which settles whose store this is."""
        await _until(leads)
        await router.run()

    async with AsyncExitStack() as stack:
        if not running:
            await stack.enter_async_context(background(run_router()))
        await stack.enter_async_context(background(_while(lambda: leads() and router.ready, duties)))
        yield metrics


async def _while(condition: Callable[[], bool], duties: Sequence[Duty]) -> None:
    while True:
        await _until(condition)
        async with AsyncExitStack() as stack:
            for duty in duties:
                await stack.enter_async_context(background(duty()))
            await _until(lambda: not condition())


async def _until(condition: Callable[[], bool]) -> None:
    while not condition():
        await asyncio.sleep(_LOOK_EVERY_S)
