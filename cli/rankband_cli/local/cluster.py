"""The cluster form: each role as a process of its own, with a real etcd. This process only watches over them."""

import os
import secrets
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from rankband_cli.failures import CommandError
from rankband_cli.local.children import Child, supervised
from rankband_cli.local.etcd import private_etcd_command
from rankband_cli.local.folder import DataFolder, store_url
from rankband_cli.local.plan import HOST, Plan
from rankband_cli.local.readiness import is_healthy, is_whole
from rankband_cli.local.socket_folders import socket_folder
from rankband_cli.running.contexts import clustered
from rankband_cli.running.outbound import outbound_variables
from rankband_cli.running.security import variables
from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context
from rankband_core.errors import Unreachable
from rankband_core.server.sockets import free_port
from rankband_core.shardmap.etcd import EtcdRegistry, EtcdSettings
from rankband_core.store import Store

# Settings of `rankband serve` that would be meant for some other cluster.
_NOT_INHERITED = ("RANKBAND_ETCD", "RANKBAND_REDIS", "RANKBAND_ADVERTISE", "RANKBAND_RECOVER", "RANKBAND_HEALTH")


@asynccontextmanager
async def cluster(
    plan: Plan, folder: DataFolder, store: Store, redis_urls: Mapping[str, str]
) -> AsyncIterator[tuple[Context, str, str]]:
    """Gives a context and the router's address and URL, once it is serving."""
    plan = replace(plan, security=replace(plan.security, cluster_secret=secrets.token_hex(32)))
    async with AsyncExitStack() as stack:
        etcd = await stack.enter_async_context(_etcd(folder))
        context = await stack.enter_async_context(clustered(etcd, store, plan.settings, plan.security))
        # The folder's lock shows that nobody else uses its own store. Of any other, only the operator can say so.
        recover = ["--recover"] if plan.recover or not plan.store else []
        await _check_map(context, bool(recover))
        start = partial(_role, plan, folder, etcd)

        nodes = [partial(start, "node", name, 0, f"--redis={url}") for name, url in redis_urls.items()]
        coordinator = partial(start, "coordinator", "coordinator", 0, f"--expect-nodes={plan.shards}", *recover)
        incarnations_before = set(context.view.incarnations)

        async def whole() -> bool:
            return incarnations_before.isdisjoint(context.view.incarnations) and await is_whole(context, plan.nodes)

        *_, leader = await stack.enter_async_context(supervised([*nodes, coordinator], whole))
        if plan.store:
            leader.command = [word for word in leader.command if word != "--recover"]

        # Last, so that whoever waits for the port or for health finds the cluster whole.
        host, ports = plan.host, [0]
        while len(set(ports)) < 3:
            ports = [free_port(host, plan.port), free_port(host, plan.http_port, "--http-port"), free_port(HOST)]
        port, http_port, health = ports[0], ports[1], f"{HOST}:{ports[2]}"
        flags = (f"--http-host={host}", f"--http-port={http_port}", f"--health-listen={health}")
        router = partial(start, "router", "router", port, *flags)
        [child] = await stack.enter_async_context(supervised([router], partial(is_healthy, health)))
        # Only the first start needs that port, and a restart might find it taken.
        child.command = [word for word in child.command if not word.startswith("--health-listen")]
        yield context, f"{host}:{port}", f"{'https' if plan.security.tls_cert_file else 'http'}://{host}:{http_port}"


@asynccontextmanager
async def _etcd(folder: DataFolder) -> AsyncIterator[EtcdSettings]:
    with socket_folder() as private:
        command, endpoint = private_etcd_command(folder.etcd, private)
        settings = EtcdSettings((endpoint,))

        async def answers() -> bool:
            try:
                await (await EtcdRegistry.open(settings)).close()
            except Unreachable:
                return False
            return True

        async with supervised([partial(Child, "etcd", command, folder.lock, folder.log_file("etcd"))], answers):
            yield settings


async def _check_map(context: Context, recover: bool) -> None:
    """Each role would find this out too, and say it in the terms of `rankband serve`."""
    cluster, claimant = context.view.cluster, await catalog.claimant(context.store)
    if (cluster is None and claimant and not recover) or (cluster and cluster.founded and cluster.id != claimant):
        raise CommandError(
            "the store does not belong to the cluster of this data folder. Check --store and --data, "
            "or if every process that used the store has stopped, add --recover."
        )


def _role(plan: Plan, folder: DataFolder, etcd: EtcdSettings, role: str, name: str, port: int, *flags: str) -> Child:
    metrics_host, first_port = plan.metrics
    metrics_port = first_port and first_port + ["router", "coordinator", *plan.nodes].index(name)
    # -P: a module in the user's working folder must not take the place of one of ours.
    command = [
        *(sys.executable, "-P", "-m", "rankband_cli", "serve", role),
        f"--name={name}",
        f"--listen={plan.host if role == 'router' else HOST}:{port}",
        f"--etcd={etcd.endpoints[0]}",
        f"--store={plan.store or store_url(folder.path)}",
        f"--lease={plan.settings.lease_s}",
        f"--retry-window={plan.settings.retry_window_s}",
        f"--journal-retention={plan.settings.journal_retention_s}",
        f"--log-level={plan.log_level}",
        f"--log-format={plan.log_format}",
        f"--metrics-listen={metrics_host}:{metrics_port}",
        *flags,
    ]
    # The other roles are on loopback, where the router's certificate would not name them.
    security = plan.security if role == "router" else replace(plan.security, tls_cert_file=None, tls_key_file=None)
    inherited = {variable: value for variable, value in os.environ.items() if not variable.startswith(_NOT_INHERITED)}
    given = inherited | variables(security) | outbound_variables(plan.settings)
    environment = {variable: value for variable, value in given.items() if value is not None}
    return Child(name, command, folder.lock, environment=environment)
