"""A file that holds disk space, so that `rankband up` can start and delete data after the disk has filled.

A start needs room, as each slot gets a new snapshot before it is served.
"""

import asyncio
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from rankband_core.errors import Unreachable
from rankband_core.store.sqlite.file import Space
from rankband_core.store.sqlite.store import SqliteStore

_EVERY_S = 0.5
# etcd will not start without room for the next segment of its log.
_ETCD_BYTES = 64_000_000


class Reserve:
    def __init__(self, path: Path, with_etcd: bool) -> None:
        self._etcd_bytes = _ETCD_BYTES * with_etcd
        self._path = path
        self._margin_bytes = 0

    async def keep(self, store: SqliteStore) -> None:
        """Until cancelled."""
        while True:
            with suppress(OSError, Unreachable):
                space = await store.space()
                self._margin_bytes = space.margin_bytes
                await asyncio.to_thread(self._resize, partial(_size_while_running, space, self._etcd_bytes))
            await asyncio.sleep(_EVERY_S)

    def top_up(self) -> None:
        """Takes the room that SQLite's logs gave up as they were closed."""
        if self._margin_bytes:
            most = 2 * self._margin_bytes + self._etcd_bytes
            with suppress(OSError):
                self._resize(lambda size: min(size + shutil.disk_usage(self._path).free, most))

    def _resize(self, wanted_for: Callable[[int], int]) -> None:
        with open(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600), "ab") as file:
            size = file.tell()
            if (wanted := wanted_for(size)) < size:
                file.truncate(wanted)
            elif wanted > size:
                if sys.platform == "linux":
                    os.posix_fallocate(file.fileno(), 0, wanted)
                else:
                    file.write(bytes(wanted - size))


def _size_while_running(space: Space, etcd_bytes: int, size: int) -> int:
    """It leaves room for upkeep but not for scores, and keeps one margin and etcd's room for the next start."""
    wanted = size + space.free_bytes - 3 * space.margin_bytes // 4
    kept = space.margin_bytes + etcd_bytes
    return min(max(wanted, min(size, kept)), kept + space.margin_bytes + space.owed_bytes)
