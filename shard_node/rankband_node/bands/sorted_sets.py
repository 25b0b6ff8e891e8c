"""An incarnation's keys in Redis. Every score is 0, so that order is the keys' own.

A ladder is many small sorted sets, which Redis packs into under half the memory of a large one. The node holds an index
of them, and commands are made from it. So while a write is unanswered, and the index may be wrong, other work waits.
"""

import asyncio
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from rankband_core.errors import Misconfigured
from rankband_core.peers.messages import BandQuery, BandResult, Part
from rankband_core.shardmap.entries import Ladder
from rankband_node.bands.set_reads import Reading
from rankband_node.bands.set_writes import Exchange, SetWriter
from rankband_node.redis_link import Link, checked, facts_of

T = TypeVar("T")


class _Change(Struct):
    parts: Sequence[Part]
    unfit: asyncio.Future[list[Part]]


class _Read(Struct):
    queries: Sequence[BandQuery]
    results: asyncio.Future[list[BandResult]]


class _Trim(Struct):
    ladder: str
    ranges: Sequence[tuple[bytes, bytes]]


class SortedSets:
    """Work is done in the order of asking, even if nobody waits for it, except that a change may pass a read."""

    def __init__(self, link: Link, node: str, incarnation: str, loading: Mapping[str, Ladder] = {}) -> None:
        """`loading` has the ladders that are being refilled."""
        self._link = link
        self._node_prefix = f"rankband:{node}:"
        self._prefix = f"{self._node_prefix}{incarnation}:"
        self._writer = SetWriter(link, self._prefix.encode(), loading)
        self.sizes = self._writer.sizes  # by ladder, as of the replies read so far
        self._waiting: deque[_Change | _Read | _Trim] = deque()
        self._working: Exchange[None] | None = None
        self._trims = 0  # asked for and not yet done

    async def memory(self) -> tuple[int, int]:
        """Bytes used, and allowed (0: no limit)."""
        facts = await self._memory_facts()
        return int(facts["used_memory"]), int(facts["maxmemory"])

    async def refuse_eviction(self) -> None:
        """If eviction is turned on later, its first victim ends the incarnation, and the next stops here."""
        facts = await self._memory_facts()
        if int(facts["maxmemory"]) and facts["maxmemory_policy"].startswith("allkeys"):
            raise Misconfigured("this node's Redis may evict keys: set its maxmemory-policy to noeviction")

    async def _memory_facts(self) -> dict[str, str]:
        [text] = await self._link.send([(b"INFO", b"memory")], checked)
        return facts_of(text)

    async def remove_earlier_incarnations(self) -> None:
        cursor, pattern = b"0", f"{self._node_prefix}*".encode()
        while True:
            [(cursor, names)] = await self._link.send([(b"SCAN", cursor, b"MATCH", pattern, b"COUNT", 1000)], checked)
            if names := [name for name in names if not name.startswith(self._prefix.encode())]:
                await self._link.send([(b"UNLINK", *names)], checked)
            if cursor == b"0":
                return

    def change(self, parts: Sequence[Part]) -> asyncio.Future[list[Part]]:
        """Gives the parts that Redis had no memory for. Their removals are made all the same."""
        self._queue(change := _Change(parts, asyncio.Future()))
        return change.unfit

    def keep_only(self, ladder: str, ranges: Sequence[tuple[bytes, bytes]]) -> None:
        """Removes every key outside these ranges, which are in order."""
        self._trims += 1
        self._queue(_Trim(ladder, ranges))

    def query_bands(self, band_queries: Sequence[BandQuery]) -> asyncio.Future[list[BandResult]]:
        read = _Read(band_queries, asyncio.Future())
        if all(map(self._needs_only_size, band_queries)):
            read.results.set_result([BandResult(self.sizes.get(one.ladder, 0), [], [], []) for one in band_queries])
        else:
            self._queue(read)
        return read.results

    def _needs_only_size(self, query: BandQuery) -> bool:
        """Most bands of a read are only counted. What Redis has not yet answered is a write in flight."""
        if self._trims or not query.only_counts:
            return False
        index = self._writer.indexes.get(query.ladder)
        return not index or (query.start <= index.start and index.end <= query.end)

    def _queue(self, job: _Change | _Read | _Trim) -> None:
        self._waiting.append(job)
        if not self._working:
            self._working = self._work()
            if isinstance(job, _Change):  # Other homes' deliveries often come in the same turn, and can join it.
                asyncio.get_running_loop().call_soon(self._begin)
            else:
                self._begin()

    def _begin(self) -> None:
        try:
            self._resume(None)
        except Exception:
            self._link.close()  # No later work could run.
            raise

    def _resume(self, replies: Any) -> None:
        """Runs `_work` until it needs Redis. As a task, it would lose a turn of the loop at each reply."""
        assert self._working
        try:
            while not (commands := self._working.send(replies)):
                replies = []
        except StopIteration:
            self._working = None
        else:
            self._link.send(commands, self._resume)

    def _work(self) -> Exchange[None]:
        while self._waiting:
            job = self._waiting.popleft()
            if isinstance(job, _Read):
                yield from self._read(job)
            elif isinstance(job, _Trim):
                yield from self._writer.trim(job.ladder, job.ranges)
                self._trims -= 1
            else:
                changes = [job, *self._take_changes()] if self._waiting else [job]
                unfit = yield from self._writer.change([change.parts for change in changes])
                for change, parts in zip(changes, unfit, strict=True):
                    _settle(change.unfit, parts)
            while self._writer.due:
                yield from self._writer.resize()

    def _take_changes(self) -> list[_Change]:
        """Takes those before the next trim, so that many homes' deliveries share a round trip."""
        jobs = []
        while self._waiting and not isinstance(self._waiting[0], _Trim):
            jobs.append(self._waiting.popleft())
        self._waiting.extendleft([job for job in reversed(jobs) if isinstance(job, _Read)])
        return [job for job in jobs if isinstance(job, _Change)]

    def _read(self, read: _Read) -> Exchange[None]:
        """Holds up later work only to find where the ranges start, which offsets need."""
        indexes, starts = self._writer.indexes, []
        if any(query.offsets for query in read.queries):
            above = Reading(indexes, [BandQuery(one.ladder, b"", one.start, checked=False) for one in read.queries], [])
            starts = [result.count for result in above.results((yield above.commands))]
        reading = Reading(indexes, read.queries, starts)
        if reading.commands:
            self._link.send(reading.commands, lambda replies: _settle(read.results, reading.results(replies)))
        else:
            _settle(read.results, reading.results([]))


def _settle(future: asyncio.Future[T], result: T) -> None:
    if not future.cancelled():
        future.set_result(result)
