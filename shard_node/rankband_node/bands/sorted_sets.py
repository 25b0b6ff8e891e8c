"""An incarnation's keys in Redis: one sorted set for each ladder, every score 0, so that order is the keys' own.

Commands on a set end by asking its size. Only this incarnation writes it, so any size but the one expected means that
Redis lost or gained keys behind its back, and that ends the incarnation.
"""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from hiredis import ReplyError

from rankband_core.errors import Misconfigured
from rankband_core.model.keys import END
from rankband_core.peers.messages import BandQuery, BandResult, Part
from rankband_core.shardmap.lease import IncarnationEnded
from rankband_node.redis_link import Command, ForEach, Link, WithAll

# In Redis 7.0 a LIMIT offset walks every key that it skips, and an index does not. The flag lets it run when full.
KEY_AT_OFFSET = b"""#!lua flags=no-writes
local at = redis.call('ZLEXCOUNT', KEYS[1], '-', ARGV[1]) + ARGV[2]
return redis.call('ZRANGE', KEYS[1], at, at)[1] or ''"""


class SortedSets:
    def __init__(self, link: Link, node: str, incarnation: str) -> None:
        self.sizes: dict[str, int] = {}  # as of the replies read so far
        self._bounds: dict[str, tuple[bytes, bytes]] = {}  # likewise: a range that is known to hold all of a set
        self._trims = 0  # sent and not yet answered
        self._link = link
        self._node_prefix = f"rankband:{node}:"
        self._prefix = f"{self._node_prefix}{incarnation}:"
        self._written: set[str] = set()  # as of the commands sent so far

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
        [text] = await self._link.send([(b"INFO", b"memory")], _checked)
        return dict(line.split(":", 1) for line in text.decode().splitlines() if ":" in line)

    async def remove_earlier_incarnations(self) -> None:
        cursor, pattern = b"0", f"{self._node_prefix}*".encode()
        while True:
            [(cursor, names)] = await self._link.send([(b"SCAN", cursor, b"MATCH", pattern, b"COUNT", 1000)], _checked)
            if names := [name for name in names if not name.startswith(self._prefix.encode())]:
                await self._link.send([(b"UNLINK", *names)], _checked)
            if cursor == b"0":
                return

    def change(self, parts: Sequence[Part]) -> asyncio.Future[list[Part]]:
        """Gives the parts that Redis had no memory for. Their removals are made all the same."""
        commands: list[Command] = []
        for part in parts:
            name = self._name(part.ladder)
            if part.absent:
                commands.append(WithAll((b"ZREM", name), (), part.absent))
            if part.present:
                commands.append(WithAll((b"ZADD", name), (b"0",), part.present))
                self._written.add(part.ladder)
            commands.append((b"ZCARD", name))

        def read(replies: list[Any]) -> list[Part]:
            unfit, reply = [], iter(replies)
            for part in parts:
                removed, added = next(reply) if part.absent else 0, next(reply) if part.present else 0
                if isinstance(added, ReplyError) and str(added).startswith("OOM"):
                    unfit.append(part)
                    added = 0
                removed, added, size = _checked([removed, added, next(reply)])
                self._expect(part.ladder, added - removed, size)
                start, end = self._bounds.get(part.ladder, (b"", END))
                if added and not (start <= part.present[0] and part.present[-1] < end):
                    del self._bounds[part.ladder]
            return unfit

        return self._link.send(commands, read)

    def keep_only(self, ladder: str, ranges: Sequence[tuple[bytes, bytes]]) -> None:
        """Removes every key outside these ranges, which are in order."""
        if ladder not in self._written:
            return
        name = self._name(ladder)
        self._trims += 1
        if not ranges:
            self._written.remove(ladder)
            self._link.send([(b"UNLINK", name)], partial(self._forget, ladder))
            return
        edges = [b"", *(edge for span in ranges for edge in span), END]
        gaps = [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
        commands: list[Command] = [(b"ZREMRANGEBYLEX", name, b"[" + start, b"(" + end) for start, end in gaps]
        self._link.send([*commands, (b"ZCARD", name)], partial(self._shrink, ladder))

    def _shrink(self, ladder: str, replies: list[Any]) -> None:
        self._expect(ladder, -sum(_checked(replies)[:-1]), replies[-1])
        self._trims -= 1

    def query_bands(self, band_queries: Sequence[BandQuery]) -> asyncio.Future[list[BandResult]]:
        if all(map(self._needs_only_size, band_queries)):
            counted: asyncio.Future[list[BandResult]] = asyncio.Future()
            counted.set_result(
                [BandResult(self.sizes.get(band_query.ladder, 0), [], [], []) for band_query in band_queries]
            )
            return counted
        commands: list[Command] = []
        for band_query in band_queries:
            name, start, end = self._name(band_query.ladder), b"[" + band_query.start, b"(" + band_query.end
            if band_query.places:
                # A script that loops over them costs Redis a quarter more, and ZRANK is no quicker.
                commands.append(ForEach((b"ZLEXCOUNT", name, start), b"(", band_query.places))
            for key, count in band_query.scans:
                if count >= 0:
                    commands.append((b"ZRANGE", name, b"[" + key, end, b"BYLEX", b"LIMIT", b"0", count))
                else:
                    commands.append((b"ZRANGE", name, b"(" + key, start, b"BYLEX", b"REV", b"LIMIT", b"0", -count))
            commands += [
                (b"EVAL", KEY_AT_OFFSET, b"1", name, b"(" + band_query.start, offset) for offset in band_query.offsets
            ]
            commands += [(b"ZLEXCOUNT", name, start, end), (b"ZCARD", name)]
        return self._link.send(commands, lambda replies: list(self._band_results(band_queries, _checked(replies))))

    def _needs_only_size(self, band_query: BandQuery) -> bool:
        """Most bands of a read are only counted. What Redis has not yet answered is a write in flight."""
        asks_more = band_query.checked or band_query.places or band_query.scans or band_query.offsets
        return not (asks_more or self._trims) and self._bounds.get(band_query.ladder) == (
            band_query.start,
            band_query.end,
        )

    def _band_results(self, band_queries: Sequence[BandQuery], replies: list[Any]) -> Iterator[BandResult]:
        at = 0
        for band_query in band_queries:
            scans_at = at + len(band_query.places)
            offsets_at = scans_at + len(band_query.scans)
            count_at = offsets_at + len(band_query.offsets)
            self._expect(band_query.ladder, 0, replies[count_at + 1])
            if 0 < replies[count_at] == replies[count_at + 1]:
                self._bounds[band_query.ladder] = band_query.start, band_query.end
            offsets = [key if key < band_query.end else b"" for key in replies[offsets_at:count_at]]
            yield BandResult(replies[count_at], replies[at:scans_at], replies[scans_at:offsets_at], offsets)
            at = count_at + 2

    def _forget(self, ladder: str, replies: list[Any]) -> None:
        _checked(replies)
        self.sizes.pop(ladder, None)
        self._bounds.pop(ladder, None)
        self._trims -= 1

    def _name(self, ladder: str) -> bytes:
        return (self._prefix + ladder).encode()

    def _expect(self, ladder: str, growth: int, size: int) -> None:
        expected = self.sizes.get(ladder, 0) + growth
        if size != expected:
            raise IncarnationEnded(f"its Redis holds {size} keys of a ladder that should have {expected}")
        if growth:
            self.sizes[ladder] = size


def _checked(replies: list[Any]) -> list[Any]:
    if ReplyError in map(type, replies):
        raise IncarnationEnded(f"its Redis failed: {next(reply for reply in replies if isinstance(reply, ReplyError))}")
    return replies
