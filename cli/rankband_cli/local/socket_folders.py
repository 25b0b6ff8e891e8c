"""A private temporary folder for Unix sockets."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# A socket's path may have 104 bytes. This leaves room for two folders' names and the socket's.
_TEMPORARY_BYTES_MAX = 48


@contextmanager
def socket_folder() -> Iterator[Path]:
    """Not in the data folder, which may be deep."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= _TEMPORARY_BYTES_MAX
    with tempfile.TemporaryDirectory(prefix="rankband-", dir=None if fits else "/tmp") as path:
        yield Path(path)
