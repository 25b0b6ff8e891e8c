"""A slot's memory of recent event ids: a 72-bit mark for each, dropped a generation at a time.

A slot has about four million at most, so a false match is rarer than one in 10^14. Marks name no player, and one
player's spread over all the buckets, so a hot player costs no more than a crowd.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from msgspec import Struct
from xxhash import xxh3_128_digest

from rankband_core.formats import Generation
from rankband_node.state.buckets import Indexes, Pool, Table, read_tag, tags_of

MARK_BYTES = 9


def mark_of(player: bytes, event_id: bytes, seed: int) -> bytes:
    # The length in the seed keeps ("ab", "c") apart from ("a", "bc").
    return xxh3_128_digest(player + event_id, seed + len(player))[:MARK_BYTES]


class _Generation(Struct, gc=False):
    first_us: int
    last_us: int
    count: int
    marks: Table


class EventIds:
    def __init__(self, pool: Pool, stored: list[Generation], window_us: int) -> None:
        self.pool = pool
        self.generations = [  # newest first
            _Generation(one.first_us, one.last_us, len(one.marks) // MARK_BYTES, Table(pool, one.marks))
            for one in stored
        ]
        self.count = sum(generation.count for generation in self.generations)
        self.window_us = window_us

    def stored(self) -> list[Generation]:
        return [Generation(one.first_us, one.last_us, one.marks.entries()) for one in self.generations]

    def has(self, mark: bytes) -> bool:
        [tag] = read_tag(mark)
        for generation in self.generations:  # noqa: SIM110 - any() costs more than the search
            if mark in generation.marks.near(tag):
                return True
        return False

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

    def forget_old(self, now_us: int) -> None:
        while self.generations and now_us - self.generations[-1].last_us > self.window_us:
            self.count -= self.generations.pop().count


def any_known(memories: Sequence[EventIds], which: Indexes, marks: Sequence[bytes]) -> bool:
    """Whether any mark is in the memory that `which` picks for it. They share a pool."""
    pool = memories[0].pool
    tags = tags_of(np.frombuffer(b"".join(marks), pool.entry))
    for generations in zip_longest(*[memory.generations for memory in memories]):
        # A slot with fewer generations looks in another's, in vain.
        other = next(filter(None, generations))
        suspects, _ = pool.matches([(own or other).marks for own in generations], which, tags)
        if any(memories[which[n]].has(marks[n]) for n in suspects.tolist()):
            return True
    return False
