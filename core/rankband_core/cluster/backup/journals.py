"""Copies the journals, a stretch at a time, while the retention drops their oldest buckets."""

from collections.abc import AsyncIterator

from rankband_core.cluster.backup.pieces import JournalCut, JournalEntry
from rankband_core.store import Header, Store
from rankband_core.store.buckets import bucket_of, first_position


class JournalCopy:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._copied: dict[str, range] = {}

    @property
    def ends(self) -> dict[str, int]:
        return {journal: copied.stop - 1 for journal, copied in self._copied.items()}

    def has_tail(self, header: Header, ends: dict[str, int]) -> bool:
        copied, end = self._copied.get(header.journal), ends.get(header.journal)
        return copied is not None and end is not None and copied.start <= header.position + 1 and end < copied.stop

    async def extend(self, journal: str, end: int) -> AsyncIterator[JournalEntry | JournalCut]:
        position = self._copied[journal].stop if journal in self._copied else 1
        while position <= end:
            async for _, entry in self._store.read_journal(journal, position):
                for piece in self._add(journal, position, entry):
                    yield piece
                if (position := position + 1) > end:
                    return
            # Asked after the read, so that an entry which was dropped is never taken for one that is lost.
            if (first := (await self._store.journals()).get(journal)) is None:
                return
            if bucket_of(first) > bucket_of(position):
                position = first_position(bucket_of(first))
            elif position == end:
                return  # A write of unknown outcome is seen by some reads only.
            else:
                # It fails its checksum in place of being missing. Cassandra cannot list a journal with some gaps.
                for piece in self._add(journal, position, b""):
                    yield piece
                position += 1

    def _add(self, journal: str, position: int, entry: bytes) -> list[JournalEntry | JournalCut]:
        earlier = self._copied.get(journal, range(position, position))
        piece = JournalEntry(journal, position, entry)
        if position == earlier.stop:
            self._copied[journal] = range(earlier.start, position + 1)
            return [piece]
        self._copied[journal] = range(position, position + 1)
        return [piece, JournalCut(journal, position)]
