"""A Redis for each node, on a private socket, with nothing on disk."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import quote

from rankband_cli.local.children import Child, supervised
from rankband_cli.local.folder import DataFolder
from rankband_cli.local.socket_folders import socket_folder


@asynccontextmanager
async def redis_servers(program: str, folder: DataFolder, nodes: Sequence[str]) -> AsyncIterator[dict[str, str]]:
    """Gives each node's URL."""
    with socket_folder() as private:
        sockets = {node: private / f"{node}.sock" for node in nodes}

        def start(node: str) -> Child:
            settings = {"port": 0, "unixsocket": sockets[node], "unixsocketperm": 700, "dir": private, "save": ""}
            # Sets of longer keys than the default of 64 bytes would take over twice the memory.
            settings["zset-max-listpack-value"] = 256
            command = [program, *(word for name, value in settings.items() for word in (f"--{name}", str(value)))]
            # Newer servers refuse to start in a locale that is not installed.
            environment = {**os.environ, "LC_ALL": "C"}
            return Child(f"the Redis of {node}", command, folder.lock, folder.log_file(f"{node}-redis"), environment)

        async def listening() -> bool:
            return all(socket.exists() for socket in sockets.values())

        async with supervised([partial(start, node) for node in nodes], listening):
            yield {node: f"unix://{quote(str(socket))}" for node, socket in sockets.items()}
