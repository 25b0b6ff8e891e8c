"""Whether the retention frees Cassandra's disk: a journal turns over several times under each compaction.

Memtables, files and entries are about 80 times smaller than in a deployment, so 64 MiB here stands for 5 GB.
"""

import asyncio
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure, Options
from rankband_core.store import BUCKET_ENTRIES
from rankband_core.store.cassandra.session import make_cluster
from rankband_core.store.cassandra.settings import parse_url
from rankband_core.store.opening import open_store
from tests.harness.cassandra import Cassandra

_SCALE = 80
_ENTRY_BYTES = 8 << 10
_KEPT_BUCKETS = 128
_KEPT_BYTES = _KEPT_BUCKETS * BUCKET_ENTRIES * _ENTRY_BYTES
_TURNOVERS = 3  # under each compaction, once the journal is full
_SMALL = {"memtable_heap_space": "8MiB", "memtable_cleanup_threshold": 0.5, "compaction_throughput": "0MiB/s"}
_TIERED = {"class": "SizeTieredCompactionStrategy", "min_sstable_size": str((50 << 20) // _SCALE)}


def run(options: Options) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        cassandra = Cassandra(Path(folder), tuned=True, config=_SMALL)
        try:
            cassandra.start()
            url = cassandra.url("retention")
            with make_cluster(parse_url(url, {})) as cluster:
                yield from asyncio.run(_compare(_Journal(url, cluster.connect(), Path(folder))))
        finally:
            cassandra.kill()


class _Journal:
    def __init__(self, url: str, admin: Any, folder: Path) -> None:
        self.url, self._admin, self._folder = url, admin, folder
        self._buckets = 0

    def alter(self, compaction: dict[str, str], also: str = "") -> None:
        self._admin.execute(f"ALTER TABLE retention.journal_entries WITH compaction = %s {also}", [compaction])

    def compaction(self) -> dict[str, str]:
        where = "keyspace_name = 'retention' AND table_name = 'journal_entries'"
        return dict(self._admin.execute(f"SELECT compaction FROM system_schema.tables WHERE {where}").one()[0])

    async def turn_over(self, times: int) -> tuple[list[float], float]:
        """Returns the disk in use after each bucket, to what is kept; and the bytes compacted, to those appended."""
        store, used, compacted = await open_store(self.url, {}), [], self._compacted_bytes()
        for _ in range(times * _KEPT_BUCKETS):
            first = self._buckets * BUCKET_ENTRIES + 1
            await store.append("journal", first, os.urandom(_ENTRY_BYTES))
            rest = range(first + 1, first + BUCKET_ENTRIES)
            await asyncio.gather(*(store.append("journal", position, os.urandom(_ENTRY_BYTES)) for position in rest))
            self._buckets += 1
            await store.drop_journal("journal", max(self._buckets - _KEPT_BUCKETS, 0) * BUCKET_ENTRIES + 1)
            # A deployment takes days over a turnover, so its compaction keeps up.
            while self._admin.execute("SELECT * FROM system_views.sstable_tasks"):
                await asyncio.sleep(0.05)
            used.append(self._disk_bytes() / _KEPT_BYTES)
        await store.close()
        return used, (self._compacted_bytes() - compacted) / (times * _KEPT_BYTES)

    def _disk_bytes(self) -> int:
        total = 0
        for file in self._folder.glob("data/retention/journal_entries-*/*.db"):
            with suppress(FileNotFoundError):
                total += file.stat().st_size
        return total

    def _compacted_bytes(self) -> int:
        history = self._admin.execute("SELECT columnfamily_name, bytes_out FROM system.compaction_history")
        return sum(size for table, size in history if table == "journal_entries")


async def _compare(journal: _Journal) -> list[Figure]:
    """One keyspace, first as the last release made it, and then as this one upgrades it."""
    await (await open_store(journal.url, {})).close()
    journal.alter(_TIERED)
    await journal.turn_over(1)
    tiered, tiered_writes = await journal.turn_over(2 * _TURNOVERS)
    journal.alter(_TIERED, "AND comment = ''")
    await (await open_store(journal.url, {})).close()
    journal.alter(journal.compaction() | {"sstable_size_in_mb": str(160 // _SCALE)})
    upgrading, _ = await journal.turn_over(1)
    leveled, leveled_writes = await journal.turn_over(_TURNOVERS)
    baseline, mean = "size tiers", statistics.fmean
    return [
        Figure("Cassandra's disk to the journal kept, at most", max(leveled), "times", baseline, max(tiered)),
        Figure("The same, on average", mean(leveled), "times", baseline, mean(tiered)),
        Figure("The same, one turnover after an upgrade", upgrading[-1], "times", "before it", tiered[-1]),
        Figure("Bytes compacted for each byte appended", leveled_writes, "bytes", baseline, tiered_writes),
    ]
