"""A cluster whose roles are separate `rankband serve` processes, which a test adds and harms one by one.

Every process, be it a role, a node's `redis` or a member of `etcd`, has `stop` (SIGTERM), `kill`, `freeze`, `thaw` and
`start`. Nothing is restarted unasked.
"""

import asyncio
import contextlib
import shutil
import socket
import tempfile
from pathlib import Path

import uvloop

from rankband import Client
from rankband_cli.local.programs import find_redis
from rankband_cli.local.readiness import is_whole
from rankband_cli.running.contexts import clustered
from rankband_core.cluster.context import Settings, retry_forever
from rankband_core.store.opening import open_store
from tests.harness.etcd import Etcd
from tests.harness.server_process import ServerProcess
from tests.harness.up import RankbandProcess, run_cli, wait_for


class Redis(ServerProcess):
    def __init__(self, folder, name, *flags):
        self.socket = folder / f"{name}.sock"
        self.url = f"unix://{self.socket}"
        command = [find_redis(), "--port", "0", "--unixsocket", self.socket, "--dir", folder, "--save", "", *flags]
        super().__init__(command, folder / f"{name}.log")

    def start(self):
        self.launch()
        self.wait_ready()
        return self

    def wait_ready(self):
        self.wait_until(self._listens)

    def _listens(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0


class Role(RankbandProcess):
    """`flags` may be changed between starts. `launch` does not wait; `start` waits until it is serving."""

    def __init__(self, folder, role, name, flags, variables):
        super().__init__(folder / f"{name}.log", variables)
        self.role = role
        self.name = name
        self.flags = list(flags)
        self.redis = None

    def arguments(self):
        return ["serve", self.role, "--name", self.name, "--listen", self.address, *self.flags]

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None


class Cluster:
    """A context manager, which starts these many of each role and waits until the cluster is whole.

    `store` is a URL, such as the fixture `cassandra_url`; the default is SQLite in `folder`.
    """

    def __init__(self, folder, nodes=2, routers=1, coordinators=1, etcd_members=1, store=None, lease_s=5, **etcd):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.store = store or f"sqlite://{folder}/store.db"
        self.lease_s = lease_s
        self.etcd = Etcd(folder, etcd_members, **etcd)
        self.nodes, self.routers, self.coordinators, self.ingesters = [], [], [], []
        self._counts = (nodes, routers, coordinators)
        self._held = contextlib.ExitStack()

    @property
    def roles(self):
        return [*self.coordinators, *self.nodes, *self.routers, *self.ingesters]

    @property
    def address(self):
        """Of every router, for a client."""
        return ",".join(router.address for router in self.routers)

    def add_node(self, *flags, wait=True, redis_flags=()):
        name = f"node-{len(self.nodes) + 1}"
        redis = Redis(self.sockets, name, *redis_flags)
        self._held.callback(redis.kill)
        node = self._add(self.nodes, "node", ["--redis", redis.start().url, *flags], wait)
        node.redis = redis
        return node

    def add_router(self, *flags, wait=True):
        return self._add(self.routers, "router", flags, wait)

    def add_coordinator(self, *flags, wait=True):
        return self._add(self.coordinators, "coordinator", flags, wait)

    def add_ingester(self, *flags, wait=True):
        return self._add(self.ingesters, "ingest", flags, wait)

    def variables(self):
        """What every role is given."""
        etcd = self.etcd.settings()
        given = {"ETCD": ",".join(etcd.endpoints), "STORE": self.store, "LEASE": self.lease_s}
        for name in ("user", "password", "ca_file", "cert_file", "key_file"):
            given[f"ETCD_{name.upper()}"] = getattr(etcd, name)
        return {f"RANKBAND_{name}": str(value) for name, value in given.items() if value}

    def client(self, **options):
        return self._held.enter_context(Client(self.address, token="", **options))

    def cli(self, *args, **options):
        return run_cli(*args, RANKBAND_ADDRESS=self.address, **options)

    def inspect(self, look):
        """Runs `async def look(context)` as a process of the cluster would, and returns its result."""

        async def run():
            async with asyncio.timeout(120):
                store = await retry_forever(lambda: open_store(self.store, {}), "open the store")
            try:
                return await self._joined(look, store)
            finally:
                await store.close()

        return uvloop.run(run())

    async def _joined(self, look, store=None):
        async with clustered(self.etcd.settings(), store, Settings()) as context:
            return await look(context)

    def view(self):
        """A copy of the shard map as it is now."""

        async def copy(context):
            return context.view

        return uvloop.run(self._joined(copy))

    def leader(self):
        name = wait_for(lambda: self.view().leader).node
        return next(coordinator for coordinator in self.coordinators if coordinator.name == name)

    def wait_whole(self, timeout_s=120):
        """Until every running node is up and answers, every slot is served and no band is loading."""

        async def wait(context):
            async with asyncio.timeout(timeout_s):
                while not await is_whole(context, [node.name for node in self.nodes if node.running]):
                    await asyncio.sleep(0.05)

        uvloop.run(self._joined(wait))

    def logs(self):
        return "\n".join(f"== {role.name}\n{role.output()}" for role in self.roles)

    def __enter__(self):
        nodes, routers, coordinators = self._counts
        with contextlib.ExitStack() as self._held:
            # pytest's folders can be too deep for a socket.
            self.sockets = Path(tempfile.mkdtemp(prefix="rankband-", dir="/tmp"))
            self._held.callback(shutil.rmtree, self.sockets)
            self._held.enter_context(self.etcd)
            for _ in range(coordinators):
                self.add_coordinator("--expect-nodes", nodes, wait=False)
            for add in [self.add_node] * nodes + [self.add_router] * routers:
                add(wait=False)
            for role in self.roles:
                role.wait_ready()
            if nodes:
                self.wait_whole()
            self._held = self._held.pop_all()
        return self

    def __exit__(self, kind, *_):
        if kind:
            print(self.logs())
        self._held.close()

    def _add(self, others, role, flags, wait):
        added = Role(self.folder, role, f"{role}-{len(others) + 1}", flags, self.variables())
        others.append(added)
        self._held.callback(added.kill)
        added.start() if wait else added.launch()
        return added
