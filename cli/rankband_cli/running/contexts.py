"""Makes the `Context` that a process's roles share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rankband_cli.running.process import background
from rankband_core.clock import SystemClock
from rankband_core.context import Context, Settings
from rankband_core.peers import Peers, Transport
from rankband_core.shardmap.registry import Registry
from rankband_core.shardmap.view import ShardMap
from rankband_core.store import Store


@asynccontextmanager
async def following(
    registry: Registry, store: Store, transport: Transport, settings: Settings
) -> AsyncIterator[Context]:
    """A context whose copy of the shard map is loaded, and is kept current."""
    view = ShardMap(registry)
    peers = Peers(view, transport)
    with peers.watching():
        async with background(view.follow()):
            await view.until(lambda: view.loaded)
            yield Context(SystemClock(), store, view, peers, settings)
