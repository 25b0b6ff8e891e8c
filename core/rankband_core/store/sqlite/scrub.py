"""Clears a SQLite file of deleted values.

`secure_delete` zeroes what is freed, which leaves two places: the log, and the unused middle of a page whose rows
were moved. Only VACUUM clears the second, and it rewrites the whole file, so it runs only if the text is found there.
"""

import os
import sqlite3
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankband_core.store.compression import remains_in

# A page starts with its kind, its first free block, its number of rows and where they begin.
_PAGE_HEADER = struct.Struct(">BHHH")
# Of a table's leaf, and of an inner page, which may have been a leaf. No overflow page starts so in under 1 TB.
_HEADER_BYTES = {13: 8, 5: 12}


class Scrubber:
    """Blocks, so run it in a thread. Whoever uses `connection` holds `writing`."""

    def __init__(self, path: Path, connection: sqlite3.Connection, writing: threading.Lock) -> None:
        self._path = path.absolute()
        self._connection = connection
        self._writing = writing
        self._scrubbing = threading.Lock()
        self._file: int | None = None

    def scrub(self, text: bytes) -> None:
        with self._scrubbing:
            self._empty_log()
            if any(text in gap or text in remains_in(gap) for gap in self._gaps()):
                self._run("VACUUM")
                self._empty_log()

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Close the connections within this: to close the file any sooner would drop this process's locks on it."""
        with self._scrubbing:
            yield
            if self._file is not None:
                os.close(self._file)

    def _run(self, sql: str) -> int:
        with self._writing:
            rows = self._connection.execute(sql).fetchall()
        return int(rows[0][0]) if rows else 0

    def _empty_log(self) -> None:
        if self._run("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise sqlite3.OperationalError("another program is reading it")

    def _gaps(self) -> Iterator[bytes]:
        """Those that are not blank."""
        if self._file is None:
            self._file = os.open(self._path, os.O_RDONLY)
        file, size = self._file, self._run("PRAGMA page_size")
        for page in range(size, os.fstat(file).st_size, size):
            kind, _, rows, end = _PAGE_HEADER.unpack(os.pread(file, _PAGE_HEADER.size, page).ljust(_PAGE_HEADER.size))
            if kind in _HEADER_BYTES and (start := _HEADER_BYTES[kind] + 2 * rows) < end:
                gap = os.pread(file, end - start, page + start)
                if gap.count(0) < len(gap):
                    yield gap
