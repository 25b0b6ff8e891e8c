"""A private temporary folder for Unix sockets."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# A socket's path may have 104 bytes. This leaves room for two folders' names and the socket's.
_TEMPORARY_BYTES_MAX = 48


@contextmanager
def socket_folder() -> Iterator[Path]:
    """Not in the data folder, which may be deep. A shell removes it once this process lets go, even by dying."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= _TEMPORARY_BYTES_MAX
    path = tempfile.mkdtemp(prefix="rankband-", dir=None if fits else "/tmp")
    remove = ["/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$1"', "rankband-sockets", path]
    with subprocess.Popen(remove, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield Path(path)
