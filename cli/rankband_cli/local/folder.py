"""The data folder of `rankband up`.

It holds a store and at most one shard map: in SQLite for the embedded form, or in etcd for a cluster. A map that
sat idle while the other form ran would be stale, so each form first removes the other's. A missing map is rebuilt
from the store, which is safe because the folder's lock proves that all who used that store have stopped.
"""

import asyncio
import fcntl
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from rankband_cli.failures import CommandError

STORE_FILE = "store.db"
RESERVE_FILE = "reserve"
# The children of a process that was killed hold its lock for a moment longer.
_LOCK_TRIES = 20
_LOCK_PAUSE_S = 0.05


def store_url(data: Path) -> str:
    """The URL of a data folder's own store."""
    return f"sqlite://{data.absolute() / STORE_FILE}"


class DataFolder:
    def __init__(self, path: Path, lock: int) -> None:
        self.path = path
        self.lock = lock
        self.embedded_map = path / "map.db"
        self.etcd = path / "etcd"
        self._elsewhere = path / "store-is-elsewhere"

    def log_file(self, name: str) -> Path:
        (self.path / "logs").mkdir(0o700, exist_ok=True)
        return self.path / "logs" / f"{name}.log"

    def check_store(self, given: bool) -> None:
        """Refuses to start on an empty store in place of the one that this folder was used with."""
        own = self.path / STORE_FILE
        has_own = own.exists() and own.stat().st_size > 0  # SQLite takes an empty file for a new one
        if given and has_own:
            raise CommandError(f"{self.path} has a store of its own. Leave out --store, or choose another --data.")
        if given or has_own:
            return
        if self._elsewhere.exists():
            raise CommandError(f"{self.path} was used with --store. Give that again, or choose another --data.")
        if self.embedded_map.exists() or self._has_etcd():
            raise CommandError(
                f"{own} is missing or empty. Restore it from a backup, or remove the folder to start empty."
            )

    def note_store(self, given: bool) -> None:
        if given:
            self._elsewhere.touch()

    def remove_embedded_map(self) -> None:
        for suffix in ("-wal", "-shm", ".lock", ""):
            Path(f"{self.embedded_map}{suffix}").unlink(missing_ok=True)

    def remove_etcd(self) -> None:
        if self._has_etcd():
            shutil.rmtree(self.etcd)

    def _has_etcd(self) -> bool:
        return (self.etcd / "member").exists()


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[DataFolder]:
    if path.exists() and not path.is_dir():
        raise CommandError(f"{path} is a file. Give --data a folder.")
    path.mkdir(0o700, parents=True, exist_ok=True)
    with open(path / "lock", "a+") as file:
        for _ in range(_LOCK_TRIES):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(_LOCK_PAUSE_S)
        else:
            file.seek(0)
            raise CommandError(
                f"{path} is in use by another `rankband up` (process {file.read(20).strip()}). "
                "Stop it, or choose another --data."
            )
        (path / RESERVE_FILE).unlink(missing_ok=True)  # Its room is for this start, if the disk is full.
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        # Children inherit it, and their shell uses the low numbers.
        lock = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 10)
        try:
            yield DataFolder(path.absolute(), lock)
        finally:
            os.close(lock)
