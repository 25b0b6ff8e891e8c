"""What goes wrong. Each seed draws its own few kinds, since a run with every kind at once spends its time down."""

import asyncio

from rankband_core.shardmap.entries import LEADER
from tests.simulation.cluster import COORDINATORS, EVERYONE, LEASE_S, NODES
from tests.simulation.world import Noise

_SEAMS = ("network", "store", "registry", "watch", "repeat")


class Faults:
    def __init__(self, cluster):
        self._cluster = cluster
        self._world = cluster.world
        self._random = cluster.world.random
        self._running = True

    def make_noise(self):
        random = self._random
        self._world.delay_s = random.choice([0.0005, 0.003, 0.015])
        for seam in _SEAMS:
            level = random.choice([0, 0, 0.01, 0.04]) * (1 if seam == "network" else 2)
            self._world.noise[seam] = Noise(lost=level * random.random(), late=level, repeated=4 * level)

    async def run(self, pause_s, before_each):
        kinds = self._random.sample(_KINDS, self._random.randint(1, 5))
        while self._running:
            kind = self._random.choice(kinds)
            self._world.note("fault", kind.__name__)
            before_each()
            await asyncio.sleep(self._random.uniform(0, 6 * self._world.delay_s))
            await kind(self)
            await self._world.pause(pause_s)

    def stop(self):
        self._running = False
        self._world.noise.clear()
        for process in self._cluster.processes.values():
            process.fuse = 0

    def _victim(self):
        return self._random.choice(NODES * 2 + EVERYONE)

    def _while_s(self):
        """As often shorter than a lease as longer."""
        return self._random.uniform(0, 2 * LEASE_S)

    def _soon(self, name, act):
        self._cluster.processes[name].after_steps(self._random.randint(1, 60), act)

    def _restart(self, *names):
        self._cluster.crash(*names)
        for name in names if self._world.chance(0.5) else ():
            self._cluster.report_exit(name)
        self._world.loop.outside(self._while_s(), self._cluster.start, *names)

    async def crash(self):
        name = self._victim()
        self._soon(name, lambda: self._restart(name))

    async def crash_in_recovery(self):
        """One node, and another while it takes over."""
        first, second = self._random.sample(NODES, 2)
        self._restart(first)
        self._world.loop.nobody.spawn(self._crash_next_home(second))

    async def _crash_next_home(self, name):
        view, assignments = self._cluster.view, self._cluster.view.slots
        await view.until(lambda: view.slots is not assignments)
        if self._running:
            self._soon(name, lambda: self._restart(name))

    async def crash_all(self):
        self._restart(*EVERYONE)
        await asyncio.sleep(LEASE_S)

    async def pause(self):
        name = self._victim()
        self._soon(name, lambda: self._cluster.pause(name, self._while_s() + 1))

    async def step_clock(self):
        name, world = self._random.choice(EVERYONE), self._world
        world.clock_steps[name] = self._random.choice([-1, 1]) * self._random.choice([3, 600, 2 * 86_400]) * 10**6
        world.loop.outside(world.late(self._while_s()), world.clock_steps.pop, name, None)

    async def cut_link(self):
        self._world.cut(self._random.choice(["network", "store", "registry", "watch"]), self._victim(), self._while_s())

    async def isolate(self):
        """For long enough that the node may be failed over, though it keeps its lease."""
        seconds = 2 * LEASE_S + self._while_s()
        self._world.cut(self._random.choice(["network", "store"]), self._random.choice(NODES), seconds)

    async def misdirect(self):
        self._cluster.network.misdirect(*self._random.sample(NODES, 2), self._while_s())

    async def leave_behind(self):
        """A node and a router that go on talking, and do not hear that the node has been replaced."""
        seconds = LEASE_S + self._while_s()
        self._world.cut("registry", self._random.choice(NODES), seconds)
        self._world.cut("watch", "router-1", seconds)

    async def outage(self):
        self._world.cut(self._random.choice(["store", "registry"]), None, self._while_s())

    async def lose_redis(self):
        redis = self._cluster.redis[self._random.choice(NODES)]
        redis.hang_up()
        redis.flushall()
        redis.down_until = self._world.loop.now + self._while_s() / 2

    async def flush_redis(self):
        self._cluster.redis[self._random.choice(NODES)].flushall()

    async def fill_redis(self):
        self._cluster.redis[self._random.choice(NODES)].full_until = self._world.loop.now + self._while_s() / 2

    async def stall_redis(self):
        self._cluster.redis[self._random.choice(NODES)].stalled_until = self._world.loop.now + self._while_s()

    async def second_leader(self):
        """The leader keeps its lease, and does not hear that the other has been elected."""
        if (leader := self._cluster.view.leader) and leader.node in COORDINATORS:
            self._world.cut("watch", leader.node, self._while_s())
            await self._cluster.registry.swap({}, {LEADER: None})
            await self.lose_redis()

    async def restore(self):
        await self._cluster.restore()
        await asyncio.sleep(2 * LEASE_S)


_KINDS = [
    Faults.crash,
    Faults.crash_in_recovery,
    Faults.crash_all,
    Faults.pause,
    Faults.step_clock,
    Faults.cut_link,
    Faults.isolate,
    Faults.misdirect,
    Faults.leave_behind,
    Faults.outage,
    Faults.lose_redis,
    Faults.flush_redis,
    Faults.fill_redis,
    Faults.stall_redis,
    Faults.second_leader,
    Faults.restore,
]
