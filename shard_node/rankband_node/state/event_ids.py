"""A slot's memory of recent event ids: a mark for each, dropped a generation at a time.

A mark is a 72-bit hash of the id, then a digest that tells a retry from a reuse: three bytes for the write's score or
text, and one for its segments. A retry may well have another time or metadata, so those are left out.

A slot has about four million at most, so a false match is rarer than one in 10^14. Marks name no player, and one
player's spread over all the buckets, so a hot player costs no more than a crowd.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING
from zlib import crc32

from msgspec import Struct
from xxhash import xxh3_128_digest, xxh32_digest

from rankband_core.model.formats import ID_HASH_BYTES, MARK_BYTES, Generation
from rankband_core.model.segments import named_segments
from rankband_core.model.writes import Action, Write, WriteBatch
from rankband_node.state.buckets import SPAN_BYTES, Indexes, Pool, Table, read_tag
from rankband_node.state.buffer import Buffer

if TYPE_CHECKING:
    from rankband_node.state.slot import Slot

_UNKNOWN, _NO_SEGMENTS = bytes(MARK_BYTES - ID_HASH_BYTES), b"\0"
_TEXTS = (Action.RENAME, Action.ANNOTATE)


def id_hash(player: bytes, event_id: bytes, seed: int) -> bytes:
    # The length in the seed keeps ("ab", "c") apart from ("a", "bc").
    return xxh3_128_digest(player + event_id, seed + len(player))[:ID_HASH_BYTES]


def digest_of(write: Write) -> bytes:
    return xxh32_digest(write.metadata if write.action in _TEXTS else write.score)[:3] + _segments_digest(write.ladders)


def marks_of(writes: WriteBatch, seeds: Sequence[int | None], slots: Iterable["Slot"]) -> list[bytes]:
    """`id_hash` and `digest_of`, or b"" with no event id. A kind that has no seed takes each write's slot's."""
    kinds = [
        (kind.action in _TEXTS, _segments_digest(kind.ladders), seed)
        for kind, seed in zip(writes.kinds, seeds, strict=True)
    ]
    columns = map(kinds.__getitem__, writes.which), writes.players, writes.event_ids, writes.scores, writes.metadata
    return [
        event_id
        and id_hash(player, event_id, slot.seed if seed is None else seed)
        + xxh32_digest(text if is_text else score)[:3]
        + segments
        for (is_text, segments, seed), player, event_id, score, text, slot in zip(*columns, slots, strict=True)
    ]


def is_reuse(first: bytes, again: bytes) -> bool:
    """Of two digests. A repeat that names no segment asks for nothing that the first has not done."""
    return first not in (again, _UNKNOWN) and again != first[:3] + _NO_SEGMENTS


@lru_cache(maxsize=1 << 14)
def _segments_digest(ladders: tuple[str, ...]) -> bytes:
    named = sorted(named_segments(ladders))
    return bytes([1 + crc32("\n".join(named).encode()) % 255]) if named else _NO_SEGMENTS


class _Generation(Struct, gc=False):
    first_us: int
    last_us: int
    count: int
    marks: Table


class EventIds:
    def __init__(self, pool: Pool, window_us: int) -> None:
        self.pool = pool
        self.generations: list[_Generation] = []  # newest first
        self.count = 0
        self.window_us = window_us

    def load(self, stored: Generation) -> None:
        """Takes a generation that is older than those it has."""
        count = len(stored.marks) // MARK_BYTES
        self.generations.append(_Generation(stored.first_us, stored.last_us, count, Table(self.pool, stored.marks)))
        self.count += count

    def stored(self, buffer: Buffer) -> list[Generation]:
        return [Generation(one.first_us, one.last_us, buffer.take(one.marks.entries())) for one in self.generations]

    def digest(self, hashed: bytes) -> bytes | None:
        """That of the write which had this id, if it is remembered."""
        [tag] = read_tag(hashed)
        for generation in self.generations:
            if (at := (marks := generation.marks.near(tag)).find(hashed)) >= 0:
                return marks[at + ID_HASH_BYTES : at + MARK_BYTES]
        return None

    def room_for(self, count: int, now_us: int) -> Table:
        """Counts this many new marks, and gives the table to add them to."""
        if not self.generations or now_us - self.generations[0].first_us >= self.window_us:
            self.forget_old(now_us)
            self.generations.insert(0, _Generation(now_us, now_us, 0, Table(self.pool)))
        newest = self.generations[0]
        if now_us > newest.last_us:
            newest.last_us = now_us
        newest.count += count
        self.count += count
        return newest.marks

    def shift(self, by_us: int) -> None:
        """When the clock jumps, so that ids go on ageing by elapsed time."""
        for generation in self.generations:
            generation.first_us += by_us
            generation.last_us += by_us

    def forget_old(self, now_us: int) -> None:
        # A snapshot may be from before the clock was set back, and its newest would grow until the clock caught up.
        for generation in self.generations:
            generation.first_us, generation.last_us = min(generation.first_us, now_us), min(generation.last_us, now_us)
        while self.generations and now_us - self.generations[-1].last_us > self.window_us:
            self._forget_oldest()

    def release(self) -> None:
        while self.generations:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        oldest = self.generations.pop()
        self.count -= oldest.count
        oldest.marks.free()


def remembered(memories: Sequence[EventIds], which: Indexes, marks: Sequence[bytes]) -> dict[bytes, bytes]:
    """By hash, the digest of each mark whose id is in the memory that `which` picks for it. They share a pool."""
    pool, most, found = memories[0].pool, max([len(memory.generations) for memory in memories]), {}
    if most:
        # A slot with fewer generations looks in the pool's first bucket, in vain.
        spans = [b"".join([one.marks.span for one in memory.generations]) for memory in memories]
        _, hits = pool.search(
            [span.ljust(most * SPAN_BYTES, b"\0") for span in spans], which, pool.tags(b"".join(marks))
        )
        for n in (hits.ravel().nonzero()[0] // hits.shape[1]).tolist():
            if digest := memories[which[n]].digest(hashed := marks[n][:ID_HASH_BYTES]):
                found[hashed] = digest
    return found
