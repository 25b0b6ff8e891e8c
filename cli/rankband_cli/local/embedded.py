"""The embedded form: every role in this process, calling each other directly."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from rankband_cli.local.folder import DataFolder
from rankband_cli.local.plan import Plan
from rankband_cli.local.readiness import is_whole
from rankband_cli.metrics.cluster import of_coordinator
from rankband_cli.metrics.families import Source
from rankband_cli.metrics.port import serving_metrics
from rankband_cli.metrics.report import Report
from rankband_cli.metrics.roles import of_nodes, of_router
from rankband_cli.running.contexts import following
from rankband_cli.running.headroom import Headroom
from rankband_cli.running.outbound import outbound
from rankband_cli.running.process import background, until
from rankband_coordinator.coordinator import Coordinator
from rankband_core.cluster.context import Context
from rankband_core.peers.client import DirectTransport
from rankband_core.server.auth.gate import Gate
from rankband_core.server.serving import Listener
from rankband_core.shardmap.embedded import EmbeddedRegistry
from rankband_core.store import Store
from rankband_node.node import Node
from rankband_node.redis_link import connect
from rankband_router.http.server import HttpListener
from rankband_router.router import Router

_COORDINATOR = "coordinator"


@asynccontextmanager
async def embedded(
    plan: Plan, folder: DataFolder, store: Store, redis_urls: Mapping[str, str]
) -> AsyncIterator[tuple[Context, str, str]]:
    """Gives the context, the address and the HTTP port's URL, once it is serving."""
    async with AsyncExitStack() as stack:
        port_settings = plan.security.api_port_settings
        listener = Listener(plan.host, plan.port, port_settings=port_settings)
        http = HttpListener(plan.host, plan.http_port, port_settings, listener)
        registry = await EmbeddedRegistry.open(folder.embedded_map)
        stack.push_async_callback(registry.close)
        transport = DirectTransport()
        context = await stack.enter_async_context(following(registry, store, transport, plan.settings))

        headroom = Headroom(context)
        nodes = [
            Node(context, name, name, partial(connect, url), shortage=headroom.shortage)
            for name, url in redis_urls.items()
        ]
        coordinator = Coordinator(context, _COORDINATOR, _COORDINATOR, plan.shards, recover_after_s=0)
        router, gate = Router(context), Gate(plan.security, context.view)
        transport.receivers = {_COORDINATOR: coordinator.receive} | {node.name: node.receive for node in nodes}
        # They stop in reverse, so the coordinator does not take the nodes' going for a failure.
        for work in (gate.follow_keys, headroom.run, *(node.run for node in nodes), coordinator.run, router.run):
            await stack.enter_async_context(background(work()))

        starting = True

        async def is_serving() -> bool:
            return router.ready and await is_whole(context, plan.nodes, starting)

        sources: list[Source] = [
            partial(of_router, context, router.histograms),
            partial(of_nodes, context, nodes),
            partial(of_coordinator, context, coordinator),
            await stack.enter_async_context(
                outbound(context, lambda: coordinator.leading, plan.security.public_top, router)
            ),
        ]
        report = Report()
        stack.enter_context(report.of_role(context.meters, is_serving, sources))
        await stack.enter_async_context(serving_metrics(plan.metrics, "up", report))
        await stack.enter_async_context(listener.serving(router.services, is_serving, gate=gate, meters=context.meters))
        await stack.enter_async_context(http.serving(router.services, gate, context.meters))
        await until(is_serving, every_s=0.02)
        starting = False
        yield context, listener.address, http.url
