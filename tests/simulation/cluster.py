"""The real roles, each in a simulated process with its own clock, clients and copy of the shard map."""

import asyncio
from functools import partial

from rankband_coordinator.coordinator import Coordinator
from rankband_core.clock import Clock
from rankband_core.cluster.context import Context, Settings
from rankband_core.cluster.timekeeping import Timekeeper
from rankband_core.errors import Failure, Reason, Refused, Unreachable, as_failure
from rankband_core.peers.client import Peers
from rankband_core.server.services import decoding
from rankband_core.shardmap.memory import MemoryRegistry
from rankband_core.shardmap.view import ShardMap
from rankband_node.node import Node
from rankband_router.router import Router
from tests.simulation.loop import Process
from tests.simulation.network import Network, SimulatedTransport
from tests.simulation.redis import SimulatedRedis
from tests.simulation.registry import SimulatedRegistry
from tests.simulation.store import Replicas, SimulatedStore
from tests.simulation.world import WallClock

LEASE_S = 2
NODES = ("node-1", "node-2", "node-3")
ROUTERS = ("router-1", "router-2")
COORDINATORS = ("coordinator-1", "coordinator-2")
EVERYONE = NODES + ROUTERS + COORDINATORS


class Cluster:
    def __init__(self, world, on_submit):
        self.world = world
        self.network = Network(world, on_submit)
        self.replicas = Replicas(world)
        self.redis = {name: SimulatedRedis(world) for name in NODES}
        self.processes = {}
        self.contexts = {}  # of each name's latest process
        self.shortages = {}  # why a node has no room for writes
        self.stopped = False
        self._handlers = {}
        self._observer = None
        self._new_registry()

    def _new_registry(self):
        """`view` follows it with no lag, for the faults to aim by."""
        self.registry, self._leases = MemoryRegistry(), {}
        self.view = ShardMap(self.registry)
        if self._observer:
            self._observer.cancel()
        self._observer = self.world.loop.nobody.spawn(self.view.follow())

    def start(self, *names, wrong_clock=False):
        """A step of a process's clock ends with it, unless `wrong_clock`: a cluster's first has nobody to ask."""
        for name in names:
            if not self.stopped and (name not in self.processes or self.processes[name].dead):
                self.world.note("start", name)
                if not wrong_clock:
                    self.world.clock_steps.pop(name, None)
                process = self.processes[name] = Process(self.world.loop, name)
                self.contexts.pop(name, None)
                process.spawn(self._main(process)).add_done_callback(partial(_never_ends, process))

    def crash(self, *names):
        for name in names:
            self.world.note("crash", name)
            self.processes[name].crash()

    def report_exit(self, name):
        """As a crashed node's exit watcher does."""
        if lease := self._leases.pop(name, None):
            self.world.loop.nobody.spawn(self.registry.revoke(lease))

    def pause(self, name, seconds):
        self.world.note("pause", name, seconds)
        self.processes[name].pause(seconds)

    async def restore(self):
        """Loses everything but the store."""
        if self.stopped:
            return
        self.world.note("restore")
        self.crash(*EVERYONE)
        self.stopped = True
        await asyncio.sleep(0.1)
        for redis in self.redis.values():
            redis.hang_up()
            redis.flushall()
        await self.registry.close()
        self._new_registry()
        self.stopped = False
        self.start(*EVERYONE)

    async def routers_caught_up(self):
        """Returns when each router has the map as it is now, or has been started again."""
        revision = self.view.revision
        for process, context in [(self.processes[name], self.contexts.get(name)) for name in ROUTERS]:
            while not process.dead and context and context.view.revision < revision:
                await asyncio.sleep(0.1)

    def places_with(self, text):
        """Where these bytes are, on any replica of the store or in any Redis."""
        in_redis = [f"the Redis of {name}" for name, redis in self.redis.items() if redis.holds(text)]
        return self.replicas.places_with(text) + in_redis

    async def call(self, router, method, request, timeout_s=4.0):
        """Calls the public API as a client does. Anything but a reply is a `Failure`."""
        process, handlers = self.processes[router], self._handlers.get(self.processes[router])
        if process.dead or not handlers:
            raise Failure(Reason.NOT_READY, "the router is down")
        task = process.spawn(handlers[method](request))
        await asyncio.wait([task], timeout=timeout_s)
        if task.cancel() or task.cancelled() or process.dead:
            raise Failure(Reason.OUTCOME_UNKNOWN, "the router did not answer")
        if isinstance(task.exception(), Refused | Unreachable):
            raise as_failure(task.exception())
        return task.result()

    async def _main(self, process):
        world, name = self.world, process.name
        view = ShardMap(SimulatedRegistry(world, self.registry, process))
        peers = Peers(view, SimulatedTransport(self.network, process))
        clock = Clock(WallClock(world, name), name)
        context = Context(clock, SimulatedStore(self.replicas, process), view, peers, Settings(lease_s=LEASE_S))
        self.contexts[name] = context
        if name in ROUTERS:
            role = Router(context)
            self._handlers[process] = {
                method.name: decoding(method, it) for part in role.services for method, it in part.methods()
            }
        else:
            if name in NODES:
                role = Node(
                    context,
                    name,
                    name,
                    partial(self.redis[name].connect, process),
                    partial(self._leases.__setitem__, name),
                    lambda: self.shortages.get(name, ""),
                )
            else:
                role = Coordinator(context, name, name, len(NODES), recover_after_s=LEASE_S)
            self.network.listeners[name] = process, role.receive
        with peers.watching():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(view.follow())
                tasks.create_task(Timekeeper(context).run())
                await role.run()


def _never_ends(process, main):
    if not process.dead:
        main.result()
        raise AssertionError(f"{process.name} stopped by itself")
