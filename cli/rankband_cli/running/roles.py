"""`rankband serve`: one role of a cluster as a process. Each imports only its own code, so that it starts sooner."""

import asyncio
import logging
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rankband_cli.metrics.cluster import of_coordinator
from rankband_cli.metrics.port import serving_metrics
from rankband_cli.metrics.report import Report
from rankband_cli.metrics.roles import of_ingester, of_nodes, of_router
from rankband_cli.output.text import print_line
from rankband_cli.running import addresses
from rankband_cli.running.contexts import clustered
from rankband_cli.running.echo import Echo
from rankband_cli.running.exit_watcher import exit_watcher
from rankband_cli.running.headroom import Headroom
from rankband_cli.running.outbound import outbound
from rankband_cli.running.process import background, forever, until
from rankband_cli.running.waiting import wait_for
from rankband_core.cluster.context import Context, Settings, retry_forever
from rankband_core.cutoff import Cutoff
from rankband_core.peers.wire.frames import MESSAGE_BYTES_MAX
from rankband_core.peers.wire.receiving import peer_service
from rankband_core.server.auth.gate import Gate
from rankband_core.server.auth.settings import HEALTH_PORT_SETTINGS, Security
from rankband_core.server.health import IsServing
from rankband_core.server.services import Service
from rankband_core.server.serving import GRACE_S, Listener
from rankband_core.shardmap.etcd import EtcdSettings
from rankband_core.shardmap.view import ShardMap
from rankband_core.store.opening import open_store
from rankband_core.tls import client_context

if TYPE_CHECKING:
    from rankband_router.ingest.settings import KafkaSettings

log = logging.getLogger(__name__)
_REDIS_CHECK_S = 3.0
_QUIET_START_S = 10.0


@dataclass(frozen=True)
class Setup:
    name: str
    host: str
    port: int
    http_host: str
    http_port: int
    advertise: str | None
    etcd: EtcdSettings
    store: str
    settings: Settings
    redis: str = field(repr=False)
    redis_password: str = field(repr=False)
    redis_tls_files: tuple[Path | None, Path | None, Path | None]  # authorities, certificate, key
    security: Security
    health: tuple[str, int] | None
    metrics: tuple[str, int]
    connection_age_s: float
    drain_timeout_s: float
    recover: bool
    expected_nodes: int
    kafka: "KafkaSettings | None"


async def router(setup: Setup, signals: list[int]) -> None:
    from rankband_router.http.server import HttpListener
    from rankband_router.router import Router

    port_settings = setup.security.port_settings_of("router")
    listener = Listener(setup.host, setup.port, port_settings=port_settings, age_s=setup.connection_age_s)
    http = HttpListener(setup.http_host, setup.http_port, port_settings, listener)
    async with _reporting(setup, "router", listener) as report, _context(setup) as context:
        role = Router(context)

        # Not each node's health too: one that died would take every router out of its load balancer.
        async def is_serving() -> bool:
            return role.ready and bool(context.view.incarnations)

        async with (
            background(role.run()),
            _serving(setup, context, listener, role.services, is_serving, GRACE_S, http.url) as gate,
            http.serving(role.services, gate, context.meters),
        ):
            with report.of_role(context.meters, is_serving, [partial(of_router, context, role.histograms)]):
                await forever()


async def node(setup: Setup, signals: list[int]) -> None:
    from rankband_node.bands.sorted_sets import SortedSets
    from rankband_node.node import Node
    from rankband_node.redis_link import connect

    listener, address = _peer_listener(setup, "node")
    redis_tls = client_context("Redis", *setup.redis_tls_files) if any(setup.redis_tls_files) else None
    connect_redis = partial(connect, setup.redis, setup.redis_password, redis_tls)

    async def check_redis() -> None:
        """The node checks its Redis too, but only once there is a cluster to join."""
        with closing(await connect_redis()) as link:
            check = SortedSets(link, setup.name, "").refuse_eviction()
            await Cutoff().wait(check, _REDIS_CHECK_S, "it has stopped answering")

    async with AsyncExitStack() as stack:
        report = await stack.enter_async_context(_reporting(setup, "node", listener))
        await wait_for("its Redis", check_redis)
        context = await stack.enter_async_context(_context(setup))
        headroom, on_lease = Headroom(context), stack.enter_context(exit_watcher(setup.etcd))
        await stack.enter_async_context(background(headroom.run()))
        role = Node(context, setup.name, address, connect_redis, on_lease, headroom.shortage)

        async def is_serving() -> bool:
            return role.alive and not signals

        echo = Echo(context, role.receive, setup.advertise and address)
        await stack.enter_async_context(_serving(setup, context, listener, [peer_service(echo.receive)], is_serving))
        await stack.enter_async_context(background(echo.then(role.run)))
        stack.enter_context(report.of_role(context.meters, is_serving, [partial(of_nodes, context, [role])]))
        try:
            await forever()
        finally:
            if signals == [signal.SIGTERM]:
                await _drain(role.leave, context.view, setup.name, setup.drain_timeout_s)


async def coordinator(setup: Setup, signals: list[int]) -> None:
    from rankband_coordinator.coordinator import Coordinator

    listener, address = _peer_listener(setup, "coordinator")
    async with _reporting(setup, "coordinator", listener) as report, _context(setup) as context:
        recover_after_s = setup.settings.lease_s if setup.recover else None
        role = Coordinator(context, setup.name, address, setup.expected_nodes, recover_after_s)

        async def is_serving() -> bool:
            return context.view.founded and context.view.leader is not None

        echo = Echo(context, role.receive, setup.advertise and address)
        services = [*role.services, peer_service(echo.receive)]
        async with (
            outbound(context, lambda: role.leading, setup.security.public_top) as of_outbound,
            _serving(setup, context, listener, services, is_serving),
            background(echo.then(role.run)),
        ):
            with report.of_role(context.meters, is_serving, [partial(of_coordinator, context, role), of_outbound]):
                await forever()


async def ingest(setup: Setup, signals: list[int]) -> None:
    from rankband_router.ingest.ingester import Ingester

    assert setup.kafka
    listener = Listener(setup.host, setup.port, port_settings=HEALTH_PORT_SETTINGS)
    async with _reporting(setup, "ingest", listener) as report, _context(setup) as context:
        role = Ingester(context, setup.kafka)

        async def is_serving() -> bool:
            return role.ready

        # It raises `Unreachable` only before it has read anything.
        async with _serving(setup, context, listener, [], is_serving), background(wait_for("Kafka", role.run)):
            with report.of_role(context.meters, is_serving, [partial(of_ingester, role, setup.kafka.topics)]):
                await forever()


ROLES = {"router": router, "node": node, "coordinator": coordinator, "ingest": ingest}


def _peer_listener(setup: Setup, role: str) -> tuple[Listener, str]:
    listener = Listener(setup.host, setup.port, MESSAGE_BYTES_MAX, setup.security.port_settings_of(role))
    return listener, addresses.advertised(setup.advertise, setup.host, listener.port)


@asynccontextmanager
async def _reporting(setup: Setup, role: str, listener: Listener) -> AsyncIterator[Report]:
    """Answers health checks and scrapes from the start, as the role may have long to wait for its servers."""
    report = Report()
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(serving_metrics(setup.metrics, role, report))
        if setup.health:
            await stack.enter_async_context(
                Listener(*setup.health, port_settings=HEALTH_PORT_SETTINGS).serving([], report.is_serving, 0)
            )
        await stack.enter_async_context(listener.starting())
        yield report


@asynccontextmanager
async def _context(setup: Setup) -> AsyncIterator[Context]:
    store = await wait_for("the store", lambda: open_store(setup.store))
    try:
        async with clustered(setup.etcd, store, setup.settings, setup.security) as context:
            yield context
    finally:
        await store.close()


@asynccontextmanager
async def _serving(
    setup: Setup,
    context: Context,
    listener: Listener,
    services: Sequence[Service],
    is_serving: IsServing,
    grace_s: float = 0,
    http_url: str = "",
) -> AsyncIterator[Gate]:
    """Peers' streams never end by themselves, so only a router has a use for grace."""

    async def announce() -> None:
        waiting = "%s is not serving yet: check that a coordinator and a node are running, with the same --etcd"
        reminder = asyncio.get_running_loop().call_later(_QUIET_START_S, log.warning, waiting, setup.name)
        try:
            await until(is_serving)
        finally:
            reminder.cancel()
        print_line(f"{setup.name} is serving on {listener.address}" + (http_url and f" and {http_url}"))
        sys.stdout.flush()

    gate = Gate(setup.security, context.view)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(background(gate.follow_keys()))
        await stack.enter_async_context(listener.serving(services, is_serving, grace_s, gate, context.meters))
        await stack.enter_async_context(background(announce()))
        yield gate


async def _drain(leave: Callable[[], Awaitable[None]], view: ShardMap, name: str, timeout_s: float) -> None:
    async def tell_if_stuck() -> None:
        # It waits all the same: it serves meanwhile, and with no leader nobody would take over its share.
        await view.until(lambda: view.leader is None)
        log.warning("no coordinator leads, so %s cannot be emptied: start one, or send a second signal", name)

    log.info("%s hands its share to the other nodes; a second signal stops it at once", name)
    try:
        async with asyncio.timeout(timeout_s), background(tell_if_stuck()):
            await retry_forever(leave, "ask to be emptied")
    except TimeoutError:
        log.warning("%s was not emptied in %g s, so the rest of its share will fail over", name, timeout_s)
