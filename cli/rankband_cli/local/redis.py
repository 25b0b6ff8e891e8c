"""A Redis for each node, on a private socket, with nothing on disk."""

import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

from rankband_cli.local.children import Child, supervised
from rankband_cli.local.folder import DataFolder

# A socket's path may have 104 bytes. This leaves room for the folder's name and the socket's.
_TEMPORARY_BYTES_MAX = 64


@asynccontextmanager
async def redis_servers(program: str, folder: DataFolder, nodes: Sequence[str]) -> AsyncIterator[dict[str, str]]:
    """Gives each node's URL."""
    with socket_folder() as private:
        sockets = {node: private / f"{node}.sock" for node in nodes}

        def start(node: str) -> Child:
            settings = {"port": 0, "unixsocket": sockets[node], "unixsocketperm": 700, "dir": private, "save": ""}
            command = [program, *(word for name, value in settings.items() for word in (f"--{name}", str(value)))]
            # Newer servers refuse to start in a locale that is not installed.
            environment = {**os.environ, "LC_ALL": "C"}
            return Child(f"the Redis of {node}", command, folder.lock, folder.log_file(f"{node}-redis"), environment)

        async def listening() -> bool:
            return all(socket.exists() for socket in sockets.values())

        async with supervised([partial(start, node) for node in nodes], listening):
            yield {node: f"unix://{quote(str(socket))}" for node, socket in sockets.items()}


@contextmanager
def socket_folder() -> Iterator[Path]:
    """Not in the data folder, which may be deep. A shell removes it once this process lets go, even by dying."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= _TEMPORARY_BYTES_MAX
    path = tempfile.mkdtemp(prefix="rankband-", dir=None if fits else "/tmp")
    remove = ["/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$1"', "rankband-sockets", path]
    with subprocess.Popen(remove, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield Path(path)
