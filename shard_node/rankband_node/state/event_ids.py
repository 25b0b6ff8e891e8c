"""A slot's memory of recent event ids: a 72-bit mark for each, packed into buckets, dropped a generation at a time.

A slot has about four million at most, so a false match is rarer than one in 10^14. Marks name no player, and one
player's spread over all the buckets, so a hot player costs no more than a crowd.
"""

from struct import Struct
from zlib import crc32

from xxhash import xxh3_128_digest

from rankband_core.formats import Generation

_MARK_BYTES = 9
# On average. Smaller buckets would come from Python's own allocator, and leave holes that slow every other object.
_BUCKET_MARKS = 80
_unpack_marks = Struct(f"{_MARK_BYTES}s").iter_unpack


def mark_of(player: bytes, event_id: bytes, seed: int) -> bytes:
    # The length in the seed keeps ("ab", "c") apart from ("a", "bc").
    return xxh3_128_digest(player + event_id, seed + len(player))[:_MARK_BYTES]


class EventIds:
    def __init__(self, generations: list[Generation], window_us: int) -> None:
        self.generations = generations  # newest first
        self.count = sum(generation.count for generation in generations)
        self.window_us = window_us

    def has(self, mark: bytes) -> bool:
        for generation in self.generations:  # noqa: SIM110 - any() costs more than the search
            if _bucket(generation, mark).find(mark) >= 0:
                return True
        return False

    def add(self, mark: bytes, now_us: int) -> None:
        if not self.generations or now_us - self.generations[0].first_us >= self.window_us:
            self.forget_old(now_us)
            self.generations.insert(0, Generation(now_us, now_us, 0, 0, [bytearray()]))
        newest = self.generations[0]
        bucket = _bucket(newest, mark)
        bucket += mark
        newest.count += 1
        if not newest.count % _BUCKET_MARKS:
            _split(newest)
        if now_us > newest.last_us:
            newest.last_us = now_us
        self.count += 1

    def forget_old(self, now_us: int) -> None:
        while self.generations and now_us - self.generations[-1].last_us > self.window_us:
            self.count -= self.generations.pop().count


def _bucket(generation: Generation, mark: bytes) -> bytearray:
    index, buckets = crc32(mark) & generation.mask, generation.buckets
    return buckets[index if index < len(buckets) else index & generation.mask >> 1]


def _split(generation: Generation) -> None:
    """Linear hashing: it grows by one bucket at a time, so nothing ever waits for a large copy."""
    buckets, new = generation.buckets, len(generation.buckets)
    mask = generation.mask = (1 << new.bit_length()) - 1
    stay, go = bytearray(), bytearray()
    for (mark,) in _unpack_marks(buckets[new & mask >> 1]):
        (go if crc32(mark) & mask == new else stay).extend(mark)
    buckets[new & mask >> 1] = stay
    buckets.append(go)
