"""Whether a process is about to run out of memory, or its SQLite store out of disk. Its nodes then refuse writes."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from rankband_core.cluster.context import Context
from rankband_core.errors import Unreachable
from rankband_core.store.sqlite.store import SqliteStore

log = logging.getLogger(__name__)
_EVERY_S = 0.25
_MARGIN_SHARE, _MARGIN_BYTES_MAX = 0.15, 1 << 30
_LAST_MARGIN_SHARE = 1 / 3
_NO_MEMORY = "a node is short of memory; give it more, add a node, or shorten --retry-window"
_NO_DISK = "the store's disk is full; free some space, delete a board, or shorten --journal-retention"


class Memory(NamedTuple):
    used_bytes: int
    limit_bytes: int

    @property
    def margins_left(self) -> float:
        return (self.limit_bytes - self.used_bytes) / min(_MARGIN_SHARE * self.limit_bytes, _MARGIN_BYTES_MAX)


class Cgroup(NamedTuple):
    """A control group's folder, and what its version calls the files and counters."""

    folder: Path
    limit: str
    usage: str
    cache: tuple[str, str]

    def read(self) -> Memory | None:
        """None if it has no limit. Cached files do not count, as the kernel drops them before it kills."""
        try:
            limit, usage = (int((self.folder / name).read_text()) for name in (self.limit, self.usage))
            counters = dict(map(str.split, (self.folder / "memory.stat").read_text().splitlines()))
        except (OSError, ValueError):
            return None
        return Memory(usage - sum(int(counters.get(name, 0)) for name in self.cache), limit)


def cgroups(root: Path = Path("/")) -> Iterator[Cgroup]:
    """This process's, and those above it. In a container, its own is often mounted as the topmost."""
    listing, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, path = line.split(":", 2)
        for group in (own := Path(path.lstrip("/")), *own.parents):
            if not controllers:
                yield Cgroup(mount / group, "memory.max", "memory.current", ("active_file", "inactive_file"))
            elif "memory" in controllers.split(","):
                cache = "total_active_file", "total_inactive_file"
                yield Cgroup(mount / "memory" / group, "memory.limit_in_bytes", "memory.usage_in_bytes", cache)


class MemoryMargin:
    """The memory to keep free. It shrinks to a third over two retry windows, for as long as memory is short.

    A node reuses the room of expired event ids without giving it back, so a fixed margin could refuse writes for good.
    """

    def __init__(self, retry_window_s: float) -> None:
        self._retry_window_s = retry_window_s
        self._roomy_at_s: float | None = None

    def is_short(self, memories: list[Memory], now_s: float) -> bool:
        left = min(memory.margins_left for memory in memories)
        if left >= 1 or self._roomy_at_s is None:
            self._roomy_at_s = now_s
        spent = min((now_s - self._roomy_at_s) / (2 * self._retry_window_s), 1)
        return left < 1 - spent * (1 - _LAST_MARGIN_SHARE)


class Headroom:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._cgroups = [group for group in cgroups() if (group.folder / group.limit).exists()]
        self._margin = MemoryMargin(context.settings.retry_window_s)
        self._shortage = self._logged = ""

    def shortage(self) -> str:
        """Why writes must be refused, or ""."""
        return self._shortage

    async def run(self) -> None:
        while True:
            with suppress(Unreachable):
                self._shortage = await self._look()
            if self._shortage and self._shortage != self._logged:
                self._logged = self._shortage
                log.warning("writes are refused while %s", self._shortage)
            await asyncio.sleep(_EVERY_S)

    async def _look(self) -> str:
        host, store = psutil.virtual_memory(), self._context.store
        memories = [Memory(host.total - host.available, host.total), *filter(None, map(Cgroup.read, self._cgroups))]
        if self._margin.is_short(memories, self._context.clock.elapsed_s()):
            return _NO_MEMORY
        return _NO_DISK if isinstance(store, SqliteStore) and (await store.space()).is_short else ""
