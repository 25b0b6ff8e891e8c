"""Makes the `Context` that a process's roles share."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from rankband_cli.running.process import background
from rankband_cli.running.waiting import wait_for
from rankband_core.clock import PROCESS_CLOCK
from rankband_core.cluster.context import Context, Settings
from rankband_core.cluster.timekeeping import Timekeeper
from rankband_core.peers.client import Peers, Transport
from rankband_core.peers.wire.transport import GrpcTransport
from rankband_core.server.auth.settings import NO_SECURITY, Security
from rankband_core.shardmap import entries
from rankband_core.shardmap.etcd import EtcdRegistry, EtcdSettings
from rankband_core.shardmap.registry import Registry
from rankband_core.shardmap.view import ShardMap
from rankband_core.store import Store


@asynccontextmanager
async def following(
    registry: Registry, store: Store, transport: Transport, settings: Settings
) -> AsyncIterator[Context]:
    """A context whose copy of the shard map is loaded and whose time is checked, and which keeps both current."""
    view = ShardMap(registry)
    peers = Peers(view, transport)
    with peers.watching():
        async with background(view.follow()):
            await view.until(lambda: view.loaded)
            timekeeper = Timekeeper(context := Context(PROCESS_CLOCK, store, view, peers, settings))
            await timekeeper.compare()
            async with background(timekeeper.run()):
                yield context


@asynccontextmanager
async def clustered(
    etcd: EtcdSettings, store: Store, settings: Settings, security: Security = NO_SECURITY
) -> AsyncIterator[Context]:
    """The context of one process of a cluster: the map is in etcd, and peers are called over gRPC."""
    async with AsyncExitStack() as stack:
        registry = await wait_for("etcd", lambda: EtcdRegistry.open(etcd))
        stack.push_async_callback(registry.close)
        transport = GrpcTransport(security)
        stack.push_async_callback(transport.close)
        context = await stack.enter_async_context(following(registry, store, transport, settings))
        view = context.view

        def drop_departed(keys: list[str]) -> None:
            if any(key.startswith((entries.INCARNATIONS, entries.LEADER)) for key in keys):
                transport.keep_only(
                    {incarnation.address for incarnation in (view.leader, *view.incarnations.values()) if incarnation}
                )

        with view.listening(drop_departed):
            yield context
