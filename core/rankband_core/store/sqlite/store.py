"""The store in one SQLite file, which the processes of one machine may share."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from rankband_core.errors import Unreachable
from rankband_core.store import LAST_CHARACTER, Header
from rankband_core.store.buckets import bucket_of, first_position
from rankband_core.store.sqlite.file import Insert, Schema, Space, SqliteFile, Statement

# Than the latest, not than the new one: a snapshot that arrives late may hold a player who has been erased since.
_EARLIER = """slot = new.slot AND (epoch, position, journal) < (SELECT epoch, position, journal FROM headers
    WHERE slot = new.slot ORDER BY epoch DESC, position DESC, journal DESC LIMIT 1)"""

# Tables with large values keep their rowid, so that looking up a key reads a small index.
SCHEMA = Schema(
    "store",
    application_id=int.from_bytes(b"RBst"),
    version=1,
    tables=[
        "CREATE TABLE entries (journal TEXT, position INTEGER, entry BLOB, PRIMARY KEY (journal, position))",
        """CREATE TABLE headers (slot INTEGER, epoch INTEGER, position INTEGER, journal TEXT, blocks INTEGER,
            PRIMARY KEY (slot, epoch, position, journal)) WITHOUT ROWID""",
        """CREATE TABLE blocks (slot INTEGER, epoch INTEGER, position INTEGER, journal TEXT, number INTEGER, block BLOB,
            PRIMARY KEY (slot, epoch, position, journal, number))""",
        "CREATE TABLE items (shelf TEXT, name TEXT, item BLOB, PRIMARY KEY (shelf, name))",
        # A trigger, since each statement sent from Python costs the writer several waits for the GIL.
        f"""CREATE TRIGGER supersede AFTER INSERT ON headers BEGIN
            DELETE FROM headers WHERE {_EARLIER}; DELETE FROM blocks WHERE {_EARLIER}; END""",
    ],
)
_NAMES_A_QUERY = 500
# Appends wait behind each write, so a snapshot of more blocks is written, and the last one deleted, a block at a time.
_BLOCKS_AT_ONCE = 2
# Unlike an insert, this leaves the earlier blocks for now.
_ADVANCE = """UPDATE headers SET epoch = ?2, position = ?3, journal = ?4, blocks = ?5
    WHERE slot = ?1 AND (epoch, position, journal) < (?2, ?3, ?4)"""
_DROP_ONE = f"DELETE FROM blocks WHERE rowid = (SELECT rowid FROM blocks WHERE {_EARLIER.replace('new.slot', '?1')})"
_UNFINISHED = """(slot, epoch, position, journal) = (?1, ?2, ?3, ?4)
    AND NOT EXISTS (SELECT 1 FROM headers WHERE (slot, epoch, position, journal) = (?1, ?2, ?3, ?4))"""
_MARGIN_BYTES_MIN = 4 << 20
# Adding up the snapshots reads a page for each MiB of them, so it is done for a small share of the time.
_MEASURE_REST, _MEASURE_REST_MAX_S = 200, 10


def _distinct(column: str, table: str) -> str:
    """Defines `found(name)` by one seek for each value, where DISTINCT would scan every row."""
    return f"""WITH RECURSIVE found(name) AS (
        SELECT min({column}) FROM {table} UNION ALL
        SELECT (SELECT min({column}) FROM {table} WHERE {column} > found.name) FROM found WHERE found.name NOT NULL)"""


def _put_header(slot: int, header: Header) -> Statement:
    return Insert("REPLACE INTO headers", (slot, *header))


class SqliteStore:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._large_snapshot = asyncio.Lock()  # One at a time, so that each reuses the room that the last one freed.
        self._snapshot_bytes = self._measure_at_s = 0.0

    @classmethod
    async def open(cls, path: Path | str) -> Self:
        return cls(await SqliteFile.open(Path(path), SCHEMA))

    async def append(self, journal: str, position: int, entry: bytes) -> None:
        await self._file.write(Insert("INSERT OR IGNORE INTO entries", (journal, position, entry)))

    async def read_journal(self, journal: str, start: int) -> AsyncIterator[tuple[int, bytes]]:
        query = "SELECT position, entry FROM entries WHERE journal = ? AND position >= ? ORDER BY position"
        while page := await self._file.read_page(query, journal, start):
            for position, entry in page:
                if position != start:
                    return
                yield position, entry
                start += 1

    async def read_entry(self, journal: str, position: int) -> bytes | None:
        rows = await self._file.read("SELECT entry FROM entries WHERE journal = ? AND position = ?", journal, position)
        return rows[0][0] if rows else None

    async def swap_entry(self, journal: str, position: int, old: bytes | None, new: bytes) -> None:
        if old is None:
            return await self.append(journal, position, new)
        query = "UPDATE entries SET entry = ? WHERE journal = ? AND position = ? AND entry = ?"
        return await self._file.write((query, (new, journal, position, old)))

    async def last_position(self, journal: str) -> int:
        return (await self._file.read("SELECT max(position) FROM entries WHERE journal = ?", journal))[0][0] or 0

    async def journals(self) -> dict[str, int]:
        query = "SELECT name, (SELECT min(position) FROM entries WHERE journal = name) FROM found WHERE name NOT NULL"
        return dict(await self._file.read(f"{_distinct('journal', 'entries')} {query}"))

    async def drop_journal(self, journal: str, before: int) -> None:
        # A bucket at a time, so that appends never wait behind days of entries.
        query = "SELECT min(position) FROM entries WHERE journal = ?"
        while (first := (await self._file.read(query, journal))[0][0]) and bucket_of(first) < bucket_of(before):
            kept = first_position(bucket_of(first) + 1)
            await self._delete("entries", "journal = ? AND position < ?", journal, kept)

    async def write_snapshot(self, slot: int, header: Header, blocks: Sequence[bytes | memoryview]) -> None:
        name = (slot, header.epoch, header.position, header.journal)
        # One that comes after a later one is not kept, as it may hold a player who has been erased since.
        put = """REPLACE INTO blocks SELECT ?1, ?2, ?3, ?4, ?5, ?6
            WHERE NOT EXISTS (SELECT 1 FROM headers WHERE slot = ?1 AND (epoch, position, journal) > (?2, ?3, ?4))"""
        puts = [(put, (*name, *block)) for block in enumerate(blocks)]
        if len(puts) <= _BLOCKS_AT_ONCE:
            return await self._file.write(*puts, _put_header(slot, header))
        later = [*puts[1:], (_ADVANCE, (slot, *header)), *[(_DROP_ONE, (slot,))] * len(puts), _put_header(slot, header)]
        async with self._large_snapshot:
            try:
                return await self._file.write(puts[0], later=later)
            except Unreachable:
                await self._delete("blocks", _UNFINISHED, *name)
                raise

    async def latest_header(self, slot: int) -> Header | None:
        rows = await self._file.read(
            """SELECT epoch, position, journal, blocks FROM headers WHERE slot = ?
            ORDER BY epoch DESC, position DESC, journal DESC LIMIT 1""",
            slot,
        )
        return Header(*rows[0]) if rows else None

    async def affirm_header(self, slot: int, header: Header) -> None:
        await self._file.write(_put_header(slot, header))

    async def read_snapshot(self, slot: int, header: Header) -> list[bytes] | None:
        query = "SELECT block FROM blocks WHERE (slot, epoch, position, journal) = (?, ?, ?, ?) ORDER BY number"
        rows = await self._file.read(query, slot, header.epoch, header.position, header.journal)
        return [block for (block,) in rows] if len(rows) == header.blocks else None

    async def shelve(self, shelf: str, items: Mapping[str, bytes | None]) -> None:
        await self._file.write(
            *(
                ("DELETE FROM items WHERE shelf = ? AND name = ?", (shelf, name))
                if item is None
                else Insert("REPLACE INTO items", (shelf, name, item))
                for name, item in items.items()
            )
        )

    async def fetch(self, shelf: str, names: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(names), _NAMES_A_QUERY):
            some = names[start : start + _NAMES_A_QUERY]
            query = f"SELECT name, item FROM items WHERE shelf = ? AND name IN ({','.join('?' * len(some))})"
            found.update(await self._file.read(query, shelf, *some))
        return found

    async def swap_item(self, shelf: str, name: str, old: bytes | None, new: bytes) -> None:
        if old is None:
            return await self._file.write(("INSERT OR IGNORE INTO items VALUES (?, ?, ?)", (shelf, name, new)))
        query = "UPDATE items SET item = ? WHERE shelf = ? AND name = ? AND item = ?"
        return await self._file.write((query, (new, shelf, name, old)))

    async def read_shelf(self, shelf: str, prefix: str = "") -> AsyncIterator[tuple[str, bytes]]:
        query = "SELECT name, item FROM items WHERE shelf = ? AND name {} ? AND name < ? ORDER BY name"
        page = await self._file.read_page(query.format(">="), shelf, prefix, prefix + LAST_CHARACTER)
        while page:
            for name, item in page:
                yield name, item
            page = await self._file.read_page(query.format(">"), shelf, page[-1][0], prefix + LAST_CHARACTER)

    async def shelves(self) -> list[str]:
        rows = await self._file.read(f"{_distinct('shelf', 'items')} SELECT name FROM found WHERE name NOT NULL")
        return [shelf for (shelf,) in rows]

    async def drop_shelf(self, shelf: str) -> None:
        await self._delete("items", "shelf = ?", shelf)

    async def _delete(self, table: str, condition: str, *values: object) -> None:
        try:
            await self._file.write((f"DELETE FROM {table} WHERE {condition}", values))
        except Unreachable:
            # Deleted pages are zeroed by way of the log, and a full disk may not have room for them all at once.
            for (row,) in await self._file.read(f"SELECT rowid FROM {table} WHERE {condition}", *values):
                await self._file.write((f"DELETE FROM {table} WHERE ({condition}) AND rowid = ?", (*values, row)))

    async def space(self) -> Space:
        if (began_s := time.monotonic()) >= self._measure_at_s:
            [(self._snapshot_bytes,)] = await self._file.read("SELECT total(length(block)) FROM blocks")
            self._measure_at_s = began_s + min(_MEASURE_REST * (time.monotonic() - began_s), _MEASURE_REST_MAX_S)
        # A start snapshots every slot, and on a growing board the last snapshots lack a good part of the players.
        return await self._file.space(_MARGIN_BYTES_MIN + int(self._snapshot_bytes / 3))

    async def scrub(self, text: bytes) -> None:
        await self._file.scrub(text)

    async def close(self) -> None:
        await self._file.close()
