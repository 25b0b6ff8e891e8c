"""What the leading coordinator sends out of the cluster. It reads as a router does, so the two are joined here."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from prometheus_client.core import Metric

from rankband_cli.metrics.families import Source, gauge
from rankband_cli.running.process import background, until
from rankband_core.cluster.context import Context, Settings

if TYPE_CHECKING:
    from rankband_router.edge.publisher import Publisher

_LOOK_EVERY_S = 0.2


def outbound_variables(settings: Settings) -> dict[str, str | None]:
    """What gives a child process these settings. None is for a variable that must not be set."""
    return {"RANKBAND_PUBLISH_URL": settings.publish_url or None}


@asynccontextmanager
async def outbound(context: Context, leads: Callable[[], bool], public_top: int) -> AsyncIterator[Source]:
    """Gives the source of its metrics. Raises `Misconfigured` for a bad setting."""
    publisher = None

    async def metrics() -> list[Metric]:
        failing_s = publisher.failing_s if publisher else 0
        return [gauge("publish_failing_seconds", "How long some public top has not been kept current.", failing_s)]

    async with AsyncExitStack() as stack:
        if url := context.settings.publish_url:
            from rankband_router.edge.bucket import Bucket
            from rankband_router.edge.publisher import Publisher
            from rankband_router.router import Router

            router = Router(context)
            publisher = Publisher(context.view, router.leaderboard.handlers, Bucket(url), public_top)
            await stack.enter_async_context(background(router.run()))
            await stack.enter_async_context(background(_while(lambda: leads() and router.ready, publisher)))
        yield metrics


async def _while(condition: Callable[[], bool], publisher: "Publisher") -> None:
    async def holds() -> bool:
        return condition()

    async def has_ended() -> bool:
        return not condition()

    while True:
        await until(holds, _LOOK_EVERY_S)
        async with background(publisher.run()):
            await until(has_ended, _LOOK_EVERY_S)
