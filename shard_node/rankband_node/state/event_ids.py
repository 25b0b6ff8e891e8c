"""A slot's memory of recent event ids: a 64-bit mark for each, packed into buckets, dropped a generation at a time.

A mark is only ever compared with its own bucket, of about 4,096 at most, so a false match is rarer than one in 10^14.
Marks name no player, and one player's spread over all the buckets, so a hot player costs no more than a crowd.
"""

from rankband_core.formats import Generation

BUCKETS = 1024


class EventIds:
    def __init__(self, generations: list[Generation], window_us: int) -> None:
        self.generations = generations  # newest first
        self.count = sum(generation.count for generation in generations)
        self.window_us = window_us

    def has(self, mark: bytes, bucket: int) -> bool:
        for generation in self.generations:  # noqa: SIM110 - any() costs more than the search
            if generation.buckets[bucket].find(mark) >= 0:
                return True
        return False

    def add(self, mark: bytes, bucket: int, now_us: int) -> None:
        if not self.generations or now_us - self.generations[0].first_us >= self.window_us:
            self.forget_old(now_us)
            self.generations.insert(0, Generation(now_us, now_us, 0, [b""] * BUCKETS))
        newest = self.generations[0]
        newest.buckets[bucket] += mark
        newest.count += 1
        if now_us > newest.last_us:
            newest.last_us = now_us
        self.count += 1

    def forget_old(self, now_us: int) -> None:
        while self.generations and now_us - self.generations[-1].last_us > self.window_us:
            self.count -= self.generations.pop().count
