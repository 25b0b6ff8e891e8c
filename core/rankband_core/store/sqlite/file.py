"""A SQLite file for asyncio: one writer thread that commits whatever is queued as one, and readers beside it."""

import asyncio
import contextlib
import os
import queue
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from rankband_core.errors import Damaged, Misconfigured, Unreachable
from rankband_core.store.sqlite.scrub import Scrubber

# How long another process may hold the write lock.
LOCK_TIMEOUT_S = 10.0
READERS = 2
PAGE_BYTES = 4 << 20
PAGE_ROWS = 1000
_MERGED_MAX = 64
_NEARLY_FULL_BYTES = 64 << 20

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[object]]


class Insert(NamedTuple):
    """A statement that can share its execution with others like it."""

    into: str  # such as "REPLACE INTO items"
    row: Sequence[object]


class Schema(NamedTuple):
    name: str
    application_id: int  # tells this kind of file from any other SQLite file
    version: int
    tables: Sequence[str]
    log_pages: int = 1000  # between checkpoints


class Space(NamedTuple):
    """On a file's disk."""

    free_bytes: int  # once the file has grown by what it is owed
    owed_bytes: int  # pages that only its log has so far
    reusable_bytes: int  # within the file, which never shrinks
    margin_bytes: int  # what upkeep needs

    @property
    def is_short(self) -> bool:
        return self.free_bytes + self.reusable_bytes < self.margin_bytes


class _Write(NamedTuple):
    statements: Sequence[Statement]
    done: asyncio.Future[None]
    later: Sequence[Statement] = ()  # each in a transaction of its own


class SqliteFile:
    def __init__(self, path: Path, writer: sqlite3.Connection) -> None:
        self._path = path
        self._writer = writer
        # Callers wait for their writes, which bounds this queue. None ends it.
        self._writes: queue.SimpleQueue[list[_Write] | None] = queue.SimpleQueue()
        self._this_turn: list[_Write] = []
        self._closed = self._nearly_full = False
        self._writing = threading.Lock()
        self._scrubber = Scrubber(path, writer, self._writing)
        self._idle_readers: list[sqlite3.Connection] = []
        self._readers = ThreadPoolExecutor(READERS, "sqlite-read")
        self._loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._write_until_closed, name="sqlite-write", daemon=True)
        self._thread.start()

    @classmethod
    async def open(cls, path: Path, schema: Schema) -> Self:
        try:
            return cls(path, await asyncio.to_thread(_prepare, path, schema))
        except (OSError, sqlite3.Error) as error:
            passing = _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
            raise (Unreachable if passing else Misconfigured)(
                f"cannot open the {schema.name} {path}: {error}"
            ) from error

    async def write(self, *statements: Statement, later: Sequence[Statement] = ()) -> None:
        """Runs the statements atomically and syncs them. They run in their turn even if the caller is cancelled.

        Those of `later` follow one by one, with other callers' writes in between, until one fails.
        """
        self._check_open()
        done = self._loop.create_future()
        if not self._this_turn:
            self._loop.call_soon(self._hand_over)
        self._this_turn.append(_Write(statements, done, later))
        await done

    def _hand_over(self) -> None:
        """Once a turn, so that the nodes of one process share a sync, and then reach each Redis together."""
        if self._this_turn:
            self._writes.put(self._this_turn)
            self._this_turn = []

    async def read(self, sql: str, *values: object) -> list[Row]:
        return await self._read(sql, values, paged=False)

    async def read_page(self, sql: str, *values: object) -> list[Row]:
        """The first rows of a query whose last column is a blob: few enough to hold in memory."""
        return await self._read(sql, values, paged=True)

    async def space(self, margin_bytes: int) -> Space:
        query = "SELECT * FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
        [(page_bytes, pages, free_pages)] = await self.read(query)
        try:
            owed = max(page_bytes * pages - self._path.stat().st_size, 0)
            free = shutil.disk_usage(self._path).free - owed
        except OSError as error:
            raise Unreachable(f"cannot measure {self._path}: {error}") from error
        self._nearly_full = free < _NEARLY_FULL_BYTES
        return Space(free, owed, page_bytes * free_pages, margin_bytes)

    async def scrub(self, text: bytes) -> None:
        """Afterwards, only live rows hold this text, in the file and in its log."""
        self._check_open()
        try:
            await asyncio.to_thread(self._scrubber.scrub, text)
        except (OSError, sqlite3.Error) as error:
            raise Unreachable(f"cannot clear {self._path} of deleted data: {error}") from error

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._hand_over()
            self._writes.put(None)
            await asyncio.to_thread(self._finish)

    def _finish(self) -> None:
        self._readers.shutdown()
        self._thread.join()
        with self._scrubber.closing():
            for connection in (*self._idle_readers, self._writer):
                connection.close()

    def _check_open(self) -> None:
        if self._closed:
            raise Unreachable(f"{self._path} is closed")

    async def _read(self, sql: str, values: Sequence[object], paged: bool) -> list[Row]:
        self._check_open()
        try:
            return await self._loop.run_in_executor(self._readers, self._query, sql, values, paged)
        except sqlite3.DatabaseError as error:
            if _code(error) == sqlite3.SQLITE_CORRUPT:
                raise Damaged(str(self._path), str(error)) from error
            raise Unreachable(f"cannot read {self._path}: {error}") from error

    def _query(self, sql: str, values: Sequence[object], paged: bool) -> list[Row]:
        try:
            connection = self._idle_readers.pop()
        except IndexError:
            connection = _connect(self._path)
        try:
            # A cursor left open would pin its view of the file, and the log would grow without end.
            with contextlib.closing(connection.execute(sql, values)) as cursor:
                return list(_page(cursor) if paged else cursor)
        finally:
            self._idle_readers.append(connection)

    def _write_until_closed(self) -> None:
        closing = False
        while not (closing and self._writes.empty()):
            queued = [self._writes.get()]
            while not self._writes.empty():
                queued.append(self._writes.get())
            with self._writing:
                self._write_group([write for writes in queued for write in writes or ()])
                # A log with more new pages than the disk has room for could never be emptied, not even to delete.
                if self._nearly_full:
                    self._checkpoint("PASSIVE")
            closing |= None in queued

    def _checkpoint(self, mode: str) -> None:
        with contextlib.suppress(sqlite3.Error):  # The next write meets the same trouble, and reports it.
            self._writer.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()

    def _write_group(self, group: list[_Write], log_emptied: bool = False) -> None:
        failure: Exception | None = None
        try:
            _commit(self._writer, [statement for write in group for statement in write.statements])
        except sqlite3.OperationalError as error:
            if _code(error) == sqlite3.SQLITE_FULL and not log_emptied:
                # A write that reuses the file's pages needs room only in the log, and only until it is checkpointed.
                for write in group:
                    self._checkpoint("TRUNCATE")
                    self._write_group([write], log_emptied=True)
                return
            failure = Unreachable(f"cannot write to {self._path}: {error}")
        except Exception as error:
            if len(group) > 1:  # one caller's bad value must not fail the others
                for write in group:
                    self._write_group([write])
                return
            failure = Damaged(str(self._path), str(error)) if _code(error) == sqlite3.SQLITE_CORRUPT else error
        if not failure and (rest := [_Write(later[:1], done, later[1:]) for _, done, later in group if later]):
            self._writes.put(rest)
            group = [write for write in group if not write.later]
        with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            self._loop.call_soon_threadsafe(_settle, group, failure)


def _settle(group: list[_Write], failure: Exception | None) -> None:
    for _, done, _ in group:
        if done.cancelled():
            continue
        if failure:
            done.set_exception(failure)
        else:
            done.set_result(None)


def _commit(connection: sqlite3.Connection, statements: list[Statement]) -> None:
    # Every call into SQLite gives up the GIL and may wait to get it back, so a lone statement commits itself.
    if len(merged := list(_merged(statements))) == 1:
        connection.execute(*merged[0])
    elif merged:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement in merged:
                connection.execute(*statement)


def _merged(statements: list[Statement]) -> Iterator[Statement]:
    """Joins like inserts that follow each other, since each execution costs this thread a wait for the GIL."""
    for (is_insert, text), alike in groupby(statements, lambda one: (isinstance(one, Insert), one[0])):
        if not is_insert:
            yield from alike
        while rows := [row for _, row in islice(alike, _MERGED_MAX)]:
            places = f"({', '.join('?' * len(rows[0]))})"
            yield f"{text} VALUES {', '.join([places] * len(rows))}", list(chain.from_iterable(rows))


def _page(cursor: sqlite3.Cursor) -> Iterator[Row]:
    size = 0
    for count, row in enumerate(cursor, 1):
        yield row
        size += len(row[-1])
        if size >= PAGE_BYTES or count >= PAGE_ROWS:
            return


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path.absolute(), timeout=LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False)


def _prepare(path: Path, schema: Schema) -> sqlite3.Connection:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    # SQLite gives its side files this mode too. An existing file is not opened, since closing it would drop the
    # locks that this process holds on it.
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    connection = _connect(path)
    try:
        for pragma in ("page_size=16384", "synchronous=FULL", "fullfsync=ON", f"journal_size_limit={64 << 20}"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute(f"PRAGMA wal_autocheckpoint={schema.log_pages}")
        # Always, since a player who is erased today was in the snapshots that were deleted yesterday.
        connection.execute("PRAGMA secure_delete=ON")
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            _create_or_check(connection, path, schema)
        _use_log(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _create_or_check(connection: sqlite3.Connection, path: Path, schema: Schema) -> None:
    found = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application_id, version, tables = connection.execute(found).fetchone()
    if not (application_id or tables):
        for table in schema.tables:
            connection.execute(table)
        connection.execute(f"PRAGMA application_id={schema.application_id}")
        connection.execute(f"PRAGMA user_version={schema.version}")
    elif application_id != schema.application_id:
        raise Misconfigured(f"{path} is not a Rankband {schema.name}: name another file")
    elif version != schema.version:
        raise Misconfigured(
            f"{path} has format version {version} and this Rankband reads version {schema.version}: "
            "run the release that wrote it"
        )


def _use_log(connection: sqlite3.Connection) -> None:
    # This one statement ignores the busy timeout when two processes open a new file together.
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
