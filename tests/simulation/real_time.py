"""Runs the simulated servers on an ordinary event loop, for the contract suites that they share with real ones."""

import asyncio
from types import SimpleNamespace

from tests.simulation.store import Replicas, SimulatedStore
from tests.simulation.world import World


class _RunningLoop:
    def __getattr__(self, name):
        return getattr(asyncio.get_running_loop(), name)

    def outside(self, delay, function, *args):
        self.call_later(delay, function, *args)

    @property
    def now(self):
        return self.time()


def real_time_world():
    world = World(_RunningLoop(), seed=0)
    world.delay_s = 1e-6
    return world


def client_process():
    return SimpleNamespace(name="client", dead=False, context=None)


def simulated_store():
    """Returns what connects a client to it."""
    replicas = Replicas(real_time_world())

    async def connect():
        return SimulatedStore(replicas, client_process())

    return connect
