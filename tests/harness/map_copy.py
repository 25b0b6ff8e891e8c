"""A copy of a registry's keys, which moves on only when a test asks."""

import asyncio


class MapCopy:
    def __init__(self, registry):
        self._watch = registry.watch()
        self.updates = []
        self.items = {}
        self.revision = 0

    async def __aenter__(self):
        await self.until(lambda: self.updates)
        return self

    async def __aexit__(self, *_):
        await self._watch.aclose()

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                update = await anext(self._watch)
                assert update.whole or update.revision > self.revision
                self.updates.append(update)
                self.revision = update.revision
                merged = ({} if update.whole else self.items) | {item.key: item for item in update.items}
                self.items = {key: item for key, item in merged.items() if item.value is not None}

    async def reach(self, revision):
        await self.until(lambda: self.revision >= revision)
        return self.items
