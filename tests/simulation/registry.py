"""One process's client of the registry in memory: calls that get lost, and a watch that lags or starts over."""

import asyncio
from contextlib import aclosing


def at_once(call):
    """The result of a coroutine that never suspends."""
    try:
        call.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("the registry in memory suspended")


class SimulatedRegistry:
    def __init__(self, world, server, process):
        self._world = world
        self._server = server
        self._process = process

    async def watch(self):
        world, name = self._world, self._process.name
        while True:
            async with aclosing(self._server.watch()) as updates:
                async for update in updates:
                    if world.chance(0.5):
                        await asyncio.sleep(world.delay("watch"))
                    cut_for_s = max(world.cut_for_s("watch", name), world.cut_for_s("registry", name))
                    if cut_for_s > 0:
                        await asyncio.sleep(cut_for_s)
                        if world.chance(world.skipped_share):
                            break  # Its history is compacted.
                    yield update

    async def swap(self, expect, change, lease=0):
        return await self._ask(self._swap, expect, change, lease)

    async def _swap(self, expect, change, lease):
        revision = await self._server.swap(expect, change, lease)
        self._world.note("swap", self._process.name, revision, change)
        # A client sends a swap again when its connection breaks, and then hears that it lost to itself.
        if self._world.loses("repeat", self._process.name):
            return await self._server.swap(expect, change, lease)
        return revision

    async def revision_of(self, key):
        return await self._ask(self._server.revision_of, key)

    async def grant(self, ttl_s):
        return await self._ask(self._server.grant, ttl_s)

    async def renew(self, lease):
        return await self._ask(self._server.renew, lease)

    async def revoke(self, lease):
        await self._ask(self._server.revoke, lease)

    async def compact(self, revision):
        await self._ask(self._server.compact, revision)

    async def close(self):
        pass

    def _ask(self, verb, *arguments):
        return self._world.ask("registry", self._process, lambda: at_once(verb(*arguments)))
