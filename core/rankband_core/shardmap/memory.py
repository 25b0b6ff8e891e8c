"""A registry in memory, on the asyncio loop's clock. It uses no thread and no file, so a simulation can run it."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field

from rankband_core.shardmap.registry import SWAP_KEYS_MAX, Item, Update

# A watcher that falls further behind than this gets the whole map instead.
BACKLOG_MAX = 1000


@dataclass
class _Lease:
    ttl_s: int
    expiry: asyncio.TimerHandle


@dataclass(eq=False)
class _Watcher:
    backlog: deque[Update] = field(default_factory=deque)
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    behind: bool = True


class MemoryRegistry:
    def __init__(self, items: Iterable[Item] = (), revision: int = 1) -> None:
        self._items = {item.key: item for item in items}
        self._revision = revision
        self._leases: dict[int, _Lease] = {}
        self._last_lease = revision << 20  # so that a later run, at a later revision, has other ids
        self._lease_of: dict[str, int] = {}
        self._watchers: list[_Watcher] = []
        self._saving = False

    async def watch(self) -> AsyncIterator[Update]:
        watcher = _Watcher()
        self._watchers.append(watcher)
        try:
            while True:
                if watcher.behind:
                    watcher.behind = False
                    watcher.backlog.clear()
                    yield Update(self._revision, sorted(self._items.values()), whole=True)
                elif watcher.backlog:
                    yield watcher.backlog.popleft()
                else:
                    watcher.woken.clear()
                    await watcher.woken.wait()
        finally:
            self._watchers.remove(watcher)

    async def swap(self, expect: Mapping[str, int], change: Mapping[str, bytes | None], lease: int = 0) -> int | None:
        if max(len(expect), len(change)) > SWAP_KEYS_MAX:
            raise ValueError(f"a swap takes at most {SWAP_KEYS_MAX} keys")
        if lease and lease not in self._leases:
            return None
        if any(self._revision_of(key) != revision for key, revision in expect.items()):
            return None
        revision = self._revision + 1
        items = [Item(key, value, revision) for key, value in change.items() if value is not None or key in self._items]
        if not items:
            return self._revision
        self._saving = True
        try:
            await self._save(items, leased=bool(lease), revision_max=revision + len(self._leases))
            self._apply(items, lease)
        finally:
            self._saving = False
            self._drop_orphans()
        return revision

    async def revision_of(self, key: str) -> int:
        return self._revision_of(key)

    async def grant(self, ttl_s: int) -> int:
        self._last_lease += 1
        self._start(self._last_lease, ttl_s)
        return self._last_lease

    async def renew(self, lease: int) -> bool:
        if held := self._leases.get(lease):
            held.expiry.cancel()
            self._start(lease, held.ttl_s)
        return held is not None

    async def revoke(self, lease: int) -> None:
        self._end(lease)

    async def compact(self, revision: int) -> None:
        """No history is kept."""

    async def close(self) -> None:
        for held in self._leases.values():
            held.expiry.cancel()

    async def _save(self, items: list[Item], leased: bool, revision_max: int) -> None:
        """Runs before a change can be seen. A subclass that suspends here must make its swaps take turns.

        Leases that end can raise the revision as far as `revision_max` before the next call.
        """

    def _revision_of(self, key: str) -> int:
        return self._items[key].revision if key in self._items else 0

    def _start(self, lease: int, ttl_s: int) -> None:
        self._leases[lease] = _Lease(ttl_s, asyncio.get_running_loop().call_later(ttl_s, self._end, lease))

    def _end(self, lease: int) -> None:
        if held := self._leases.pop(lease, None):
            held.expiry.cancel()
            if not self._saving:  # the swap being saved has the next revision
                self._drop_orphans()

    def _drop_orphans(self) -> None:
        if orphans := [key for key, lease in self._lease_of.items() if lease not in self._leases]:
            self._apply([Item(key, None, self._revision + 1) for key in orphans], lease=0)

    def _apply(self, items: list[Item], lease: int) -> None:
        self._revision += 1
        for item in items:
            self._lease_of.pop(item.key, None)
            if item.value is None:
                del self._items[item.key]
                continue
            self._items[item.key] = item
            if lease:
                self._lease_of[item.key] = lease
        for watcher in self._watchers:
            if len(watcher.backlog) < BACKLOG_MAX:
                watcher.backlog.append(Update(self._revision, items, whole=False))
            else:
                watcher.behind = True
            watcher.woken.set()
