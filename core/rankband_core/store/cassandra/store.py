"""The store in a Cassandra keyspace.

Cassandra keeps whichever write has the higher timestamp, and the clocks of two machines differ. So no result here
rests on a clock alone:

- A snapshot's name is never used twice, so its rows are written at timestamp 1 and deleted at 2, for good.
- An entry is appended at timestamp 1, so a swap beats it, however late the append is repeated.
- A journal's row takes each bucket number as its own timestamp, which keeps the greatest (or, reversed, the least).
- A shelf remembers its last timestamp, and every write to it takes a higher one.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

from rankband_core.clock import PROCESS_CLOCK
from rankband_core.store import BLOCK_BYTES_MAX, BUCKET_ENTRIES, LAST_CHARACTER, Header
from rankband_core.store.buckets import bucket_of, first_position
from rankband_core.store.cassandra.replicas import OWN_SHELF
from rankband_core.store.cassandra.schema import connect
from rankband_core.store.cassandra.session import Connected, Session
from rankband_core.store.cassandra.settings import CassandraSettings

# The driver's default page is 5,000 rows, and read repair writes at most 16 MiB. Entries and blocks are about 1 MiB,
# and most items far less. A page that is too large all the same is read again a row at a time.
PAGE_ROWS = {"entries": 8, "blocks": 8, "items": 16, "named_items": 16}
BATCH_ROWS = 100
_BUCKET_MAX = 1 << 57
_EARLIER = "USING TIMESTAMP 2 WHERE slot = ? AND (epoch, position, journal) < (?, ?, ?)"
_SNAPSHOT = "slot = ? AND epoch = ? AND position = ? AND journal = ?"

_STATEMENTS = {
    "append": "INSERT INTO journal_entries (journal, bucket, position, entry) VALUES (?, ?, ?, ?) USING TIMESTAMP 1",
    "entry": "SELECT entry FROM journal_entries WHERE journal = ? AND bucket = ? AND position = ?",
    "swap_entry": "UPDATE journal_entries SET entry = ? WHERE journal = ? AND bucket = ? AND position = ? IF entry = ?",
    "last_entry": "SELECT position FROM journal_entries WHERE journal = ? AND bucket = ? "
    "ORDER BY position DESC LIMIT 1",
    "entries": "SELECT position, entry FROM journal_entries WHERE journal = ? AND bucket = ? AND position >= ?",
    "drop_bucket": "DELETE FROM journal_entries WHERE journal = ? AND bucket = ?",
    "journals": "SELECT journal, first, last, kept, swept FROM journals",
    "journal": "SELECT first, last, kept, swept FROM journals WHERE journal = ?",
    **{
        f"mark_{column}": f"UPDATE journals USING TIMESTAMP ? SET {column} = ? WHERE journal = ?"
        for column in ("first", "last", "kept", "swept")
    },
    "put_block": "INSERT INTO blocks (slot, epoch, position, journal, number, block) VALUES (?, ?, ?, ?, ?, ?) "
    "USING TIMESTAMP 1",
    "blocks": f"SELECT block FROM blocks WHERE {_SNAPSHOT}",
    "drop_blocks": f"DELETE FROM blocks {_EARLIER}",
    "put_header": "INSERT INTO headers (slot, epoch, position, journal, blocks) VALUES (?, ?, ?, ?, ?) "
    "USING TIMESTAMP 1",
    "header": "SELECT epoch, position, journal, blocks FROM headers WHERE slot = ? LIMIT 1",
    "drop_headers": f"DELETE FROM headers {_EARLIER}",
    "stamp": "SELECT stamp FROM stamps WHERE shelf = ?",
    "put_stamp": "UPDATE stamps USING TIMESTAMP ? SET stamp = ? WHERE shelf = ?",
    "put_item": "UPDATE items USING TIMESTAMP ? SET item = ? WHERE shelf = ? AND name = ?",
    "drop_item": "DELETE FROM items USING TIMESTAMP ? WHERE shelf = ? AND name = ?",
    "named_items": "SELECT name, item FROM items WHERE shelf = ? AND name IN ?",
    "items": "SELECT name, item FROM items WHERE shelf = ? AND name >= ? AND name < ?",
    "swap_item": "UPDATE items SET item = ? WHERE shelf = ? AND name = ? IF item = ?",
    "shelves": "SELECT DISTINCT shelf FROM items",
    "drop_shelf": "DELETE FROM items USING TIMESTAMP ? WHERE shelf = ?",
}


class _Buckets(NamedTuple):
    """A journal's row, which spares a scan of every bucket."""

    first: int  # that was ever written
    last: int
    kept: int | None  # those before it are given up
    swept: int | None  # and those before this are deleted


class CassandraStore:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._run = session.run
        self._last_stamp = 0

    @classmethod
    async def open(cls, settings: CassandraSettings, create: bool = True) -> Self:
        connected = await asyncio.to_thread(_connect, settings, create)
        return cls(Session(connected, partial(_connect, settings, create=False)))

    async def append(self, journal: str, position: int, entry: bytes) -> None:
        await self._mark_bucket(journal, position)
        await self._run("append", journal, bucket_of(position), position, entry)

    async def _mark_bucket(self, journal: str, position: int) -> None:
        bucket = bucket_of(position)
        if position == first_position(bucket):
            await self._session.run_together(
                [
                    ("mark_first", (_BUCKET_MAX - bucket, bucket, journal)),
                    ("mark_last", (bucket, bucket, journal)),
                ]
            )

    async def read_journal(self, journal: str, start: int) -> AsyncIterator[tuple[int, bytes]]:
        while True:
            bucket = bucket_of(start)
            async for position, entry in self._session.rows("entries", journal, bucket, start):
                if position != start:
                    return
                yield position, entry
                start += 1
            if start != first_position(bucket) + BUCKET_ENTRIES:
                return

    async def read_entry(self, journal: str, position: int) -> bytes | None:
        rows = await self._run("entry", journal, bucket_of(position), position)
        return rows[0][0] if rows else None

    async def swap_entry(self, journal: str, position: int, old: bytes | None, new: bytes) -> None:
        if old is None:
            await self._mark_bucket(journal, position)
        await self._session.run_transaction("swap_entry", new, journal, bucket_of(position), position, old)

    async def last_position(self, journal: str) -> int:
        for _, last, *_ in await self._run("journal", journal):
            # A bucket is marked before its first entry is written.
            for bucket in (last, last - 1):
                if rows := await self._run("last_entry", journal, bucket):
                    return int(rows[0][0])
        return 0

    async def journals(self) -> dict[str, int]:
        return {
            journal: first_position(kept)
            for journal, first, last, given_up, _ in await self._run("journals")
            if (kept := max(first, given_up or 0)) <= last
        }

    async def drop_journal(self, journal: str, before: int) -> None:
        for row in await self._run("journal", journal):
            buckets = _Buckets(*row)
            start = max(buckets.first, buckets.swept or 0)
            end = max(min(bucket_of(before), buckets.last + 1), buckets.kept or 0)
            if start >= end:
                return
            # First, so that `journals` never points at a hole, even if this is interrupted.
            await self._run("mark_kept", end, end, journal)
            for bucket in range(start, end):
                await self._run("drop_bucket", journal, bucket)
                if bucket + 1 == end or bucket % BATCH_ROWS == 0:
                    await self._run("mark_swept", bucket + 1, bucket + 1, journal)

    async def write_snapshot(self, slot: int, header: Header, blocks: Sequence[bytes | memoryview]) -> None:
        name = (slot, header.epoch, header.position, header.journal)
        for number, block in enumerate(blocks):
            await self._run("put_block", *name, number, block)
        await self.affirm_header(slot, header)
        await self._run("drop_blocks", *name)

    async def latest_header(self, slot: int) -> Header | None:
        rows = await self._run("header", slot)
        return Header(*rows[0]) if rows else None

    async def affirm_header(self, slot: int, header: Header) -> None:
        await self._session.run_together([("put_header", (slot, *header)), ("drop_headers", (slot, *header[:3]))])

    async def read_snapshot(self, slot: int, header: Header) -> list[bytes] | None:
        rows = await self._run("blocks", slot, header.epoch, header.position, header.journal)
        return [block for (block,) in rows] if len(rows) == header.blocks else None

    async def shelve(self, shelf: str, items: Mapping[str, bytes | None]) -> None:
        stamp = await self._next_stamp(shelf)
        for batch in _batches(items):
            await self._session.run_together(
                [
                    ("drop_item", (stamp, shelf, name)) if item is None else ("put_item", (stamp, item, shelf, name))
                    for name, item in batch
                ]
            )

    async def fetch(self, shelf: str, names: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        size = PAGE_ROWS["named_items"]
        for start in range(0, len(names), size):
            found.update(await self._run("named_items", shelf, names[start : start + size]))
        return found

    async def swap_item(self, shelf: str, name: str, old: bytes | None, new: bytes) -> None:
        await self._session.run_transaction("swap_item", new, shelf, name, old)

    async def read_shelf(self, shelf: str, prefix: str = "") -> AsyncIterator[tuple[str, bytes]]:
        async for name, item in self._session.rows("items", shelf, prefix, prefix + LAST_CHARACTER):
            yield name, item

    async def shelves(self) -> list[str]:
        return sorted(shelf for (shelf,) in await self._run("shelves") if shelf != OWN_SHELF)

    async def drop_shelf(self, shelf: str) -> None:
        await self._run("drop_shelf", await self._next_stamp(shelf), shelf)

    async def scrub(self, text: bytes) -> None:
        """Only compaction drops the bytes."""

    async def close(self) -> None:
        await self._session.close()

    async def _next_stamp(self, shelf: str) -> int:
        """A timestamp above that of every write to the shelf that has returned, on any machine."""
        seen = [stamp for (stamp,) in await self._run("stamp", shelf)]
        stamp = self._last_stamp = max(PROCESS_CLOCK.now_us(), max([self._last_stamp, *seen]) + 1)
        await self._run("put_stamp", stamp, stamp, shelf)
        return stamp


def _connect(settings: CassandraSettings, create: bool) -> Connected:
    connected = connect(settings, _STATEMENTS, create)
    for name, rows in PAGE_ROWS.items():
        connected.statements[name].fetch_size = rows
    return connected


def _batches(items: Mapping[str, bytes | None]) -> Iterator[list[tuple[str, bytes | None]]]:
    """Each stays far under Cassandra's 16 MiB for one write."""
    batch: list[tuple[str, bytes | None]] = []
    size = 0
    for name, item in items.items():
        batch.append((name, item))
        size += len(item or b"")
        if size >= BLOCK_BYTES_MAX or len(batch) == BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
