"""pygrpc-native, which takes in several times the calls that grpcio does."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import grpc

from rankband_core import limits
from rankband_core.auth.settings import Door
from rankband_core.meters import Meters
from rankband_core.socket_folders import socket_folder

# Its own 1,024 would hold up a client's calls behind its watches. With this, our limits refuse them first.
_STREAMS_MAX = 2 * (limits.WATCHERS_MAX + limits.CALLS_IN_FLIGHT_MAX)


def suits(door: Door) -> bool:
    """It has no TLS. And it holds a request whole before it checks the size, so strangers must not reach it."""
    default = "native" if door.lacks else "grpcio"
    return not door.cert_file and (os.environ.get("RANKBAND_GRPC_SERVER") or default) == "native"


def create(options: Sequence[tuple[str, int]]) -> grpc.aio.Server:
    from rankband_core.native_shedding import SheddingServer

    return SheddingServer([*options, ("grpc.max_concurrent_streams", _STREAMS_MAX)])


async def start(server: Any, meters: Meters, held: ExitStack) -> None:
    """It makes a socket in the temporary folder, which may be too deep for one, and where a kill would leave it."""
    server.meters = meters
    folder = held.enter_context(socket_folder())
    usual, tempfile.tempdir = tempfile.tempdir, str(folder)
    try:
        await server.start()
    finally:
        tempfile.tempdir = usual
