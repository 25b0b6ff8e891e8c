"""`rankband up`: what its two forms share."""

import asyncio
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial

from rankband.v1.coordinator_pb2 import ForgetNodeRequest
from rankband_cli.local.demo import show_demo
from rankband_cli.local.folder import RESERVE_FILE, DataFolder, locked, store_url
from rankband_cli.local.plan import Plan
from rankband_cli.local.programs import find_etcd, find_redis
from rankband_cli.local.redis import redis_servers
from rankband_cli.local.reserve import Reserve
from rankband_cli.output.text import counted, print_line
from rankband_cli.running.process import background, forever
from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context, retry_forever
from rankband_core.cluster.forwarding import coordinator_service
from rankband_core.errors import Unreachable
from rankband_core.server.sockets import free_port
from rankband_core.shardmap.entries import NODES, NodeEntry
from rankband_core.store import Store
from rankband_core.store.opening import open_store
from rankband_core.store.sqlite.store import SqliteStore

_KEEP_CUTS_S = 2.0


async def up(plan: Plan) -> None:
    redis = find_redis()
    if plan.cluster:
        find_etcd()
    async with AsyncExitStack() as stack:
        folder = await stack.enter_async_context(locked(plan.data))
        free_port(plan.host, plan.port)
        free_port(plan.host, plan.http_port, "--http-port")
        metrics_port = free_port(*plan.metrics, "--metrics-listen")
        if not plan.cluster:
            plan = replace(plan, metrics=(plan.metrics[0], metrics_port))  # so that a free one is announced too
        folder.check_store(given=bool(plan.store))
        reserve = Reserve(folder.path / RESERVE_FILE, with_etcd=plan.cluster)
        stack.callback(reserve.top_up)
        store = await open_store(plan.store or store_url(folder.path))
        stack.push_async_callback(store.close)
        folder.note_store(given=bool(plan.store))
        await _remove_stale_maps(plan, folder, store)
        redis_urls = await stack.enter_async_context(redis_servers(redis, folder, plan.nodes))
        # Imported late, so that a refusal is quick and a cluster's supervisor loads no role.
        if plan.cluster:
            from rankband_cli.local.cluster import cluster as form
        else:
            from rankband_cli.local.embedded import embedded as form
        context, address, url = await stack.enter_async_context(form(plan, folder, store, redis_urls))
        stack.push_async_callback(_keep_cuts, context)
        await _forget_other_nodes(plan, context)
        if isinstance(store, SqliteStore) and not plan.store:
            await stack.enter_async_context(background(reserve.keep(store)))
        shards = counted(plan.shards, "shard")
        where = plan.store.partition("?")[0] if plan.store else plan.data
        print_line(f"Rankband is serving on {address}, with {shards} and its data in {where}. Ctrl-C stops it.")
        console = f"{url}/console/"
        print_line(f"Watch it in the console at {console}")
        if plan.security.checks_tokens:
            scheme = url.partition(":")[0]
            print_line(f"Approve, hide and void in the console at {scheme}://{address}/console/")
        print_line(f"Read it over HTTP at {url}/v1/boards")
        if plan.metrics[1]:
            print_line(f"Its metrics are at http://{plan.metrics[0]}:{plan.metrics[1]}/metrics")
        sys.stdout.flush()
        if plan.demo:
            await show_demo(address, console)
        await forever()


async def _remove_stale_maps(plan: Plan, folder: DataFolder, store: Store) -> None:
    # An unclaimed store is new or was just restored, so no map describes it.
    afresh = plan.recover or not (plan.store or await catalog.claimant(store))
    if afresh or plan.cluster:
        folder.remove_embedded_map()
    if afresh or not plan.cluster:
        folder.remove_etcd()


async def _forget_other_nodes(plan: Plan, context: Context) -> None:
    """After a run with more shards, they would show as down for ever, and keep their pins."""
    view = context.view
    pinned = {pin.node for ladder in view.ladders.values() for pin in ladder.pins}
    # Not through the port, which may need a token.
    forget = coordinator_service(context).handlers["ForgetNode"]
    for node in sorted((pinned | view.nodes.keys()) - {*plan.nodes, *view.incarnation_of}):
        # Only a node that the map knows can be forgotten, and a rebuilt map has no more than its pins.
        if node not in view.nodes:
            await view.swap({NODES + node: NodeEntry()})
        await retry_forever(partial(forget, ForgetNodeRequest(node=node)), f"forget {node}")


async def _keep_cuts(context: Context) -> None:
    """The coordinator stores cuts and pins only now and then, and the next run may be in the other form."""
    ladders = {name: ladder for name, ladder in context.view.ladders.items() if len(ladder.bands) > 1}
    with suppress(Unreachable, TimeoutError):
        async with asyncio.timeout(_KEEP_CUTS_S):
            await catalog.shelve_ladders(context.store, ladders)
