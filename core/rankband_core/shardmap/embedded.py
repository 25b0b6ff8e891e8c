"""The registry of a single process: in memory, written through to a SQLite file. Leases end with the process."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from rankband_core.errors import Misconfigured
from rankband_core.shardmap.memory import MemoryRegistry
from rankband_core.shardmap.registry import Item
from rankband_core.store.sqlite.file import Schema, SqliteFile

SCHEMA = Schema(
    "shard map",
    application_id=int.from_bytes(b"RBmp"),
    version=1,
    tables=[
        "CREATE TABLE items (key TEXT PRIMARY KEY, value BLOB, revision INTEGER)",
        "CREATE TABLE reserved (revision INTEGER)",
        "INSERT INTO reserved VALUES (0)",
    ],
    log_pages=32,  # A long log would take the room that the store needs on a full disk.
)


class EmbeddedRegistry(MemoryRegistry):
    def __init__(self, file: SqliteFile, held: contextlib.AsyncExitStack, items: list[Item], revision: int) -> None:
        super().__init__(items, revision)
        self._file = file
        self._held = held
        self._turn = asyncio.Lock()

    @classmethod
    async def open(cls, path: Path | str) -> Self:
        async with contextlib.AsyncExitStack() as held:
            file = await SqliteFile.open(Path(path), SCHEMA)
            held.push_async_callback(file.close)
            lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            held.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Misconfigured(f"the shard map {path} is in use: stop the Rankband that has it open") from None
            # A revision of its own, since the leased keys have gone.
            await file.write(("UPDATE reserved SET revision = revision + 1", ()))
            [(revision,)] = await file.read("SELECT revision FROM reserved")
            items = [Item(*row) for row in await file.read("SELECT key, value, revision FROM items")]
            return cls(file, held.pop_all(), items, revision)

    async def swap(self, expect: Mapping[str, int], change: Mapping[str, bytes | None], lease: int = 0) -> int | None:
        # A swap outlives a cancelled caller, or the file could hold a change that memory lacks. Its turn ends with it.
        await self._turn.acquire()
        swap = asyncio.create_task(super().swap(expect, change, lease))
        swap.add_done_callback(lambda _: self._turn.release())
        return await asyncio.shield(swap)

    async def revoke(self, lease: int) -> None:
        async with self._turn:
            await super().revoke(lease)

    async def close(self) -> None:
        async with self._turn:
            await super().close()
            await self._file.close()
            await self._held.aclose()

    async def _save(self, items: list[Item], leased: bool, revision_max: int) -> None:
        await self._file.write(
            ("UPDATE reserved SET revision = ?", (revision_max,)),
            *(
                ("DELETE FROM items WHERE key = ?", (item.key,))
                if leased or item.value is None
                else ("REPLACE INTO items VALUES (?, ?, ?)", item)
                for item in items
            ),
        )
