"""What a load measures, and which side held it back."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

# Each bucket is 1% wider than the last, so memory does not grow with the run.
_BUCKETS_AN_E = 100
_TIME_MIN_S = 1e-6
# One Python process has one core at most, and queues form well before it is full.
_BUSY_SHARE = 0.8
# A loop that is late adds as much to every call. That matters from this long, and this share of a usual call.
_LAG_MIN_MS, _LAG_SHARE = 5, 0.1
_KEPT_SHARE = 0.95

Limit = Literal["generator", "service"] | None


@dataclass
class Tally:
    """Of the writes or of the reads. Only calls that succeeded whole have a time."""

    items: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # items, by reason
    _buckets: Counter[int] = field(default_factory=Counter)

    def record(self, items: int, took_s: float) -> None:
        self.items += items
        self._buckets[math.ceil(math.log(max(took_s, _TIME_MIN_S)) * _BUCKETS_AN_E)] += 1

    def percentile_ms(self, percent: int) -> float | None:
        buckets, wanted = sorted(self._buckets), self._buckets.total() * percent / 100
        for bucket, seen in zip(buckets, accumulate(self._buckets[one] for one in buckets), strict=True):
            if seen >= wanted:
                return round(1000 * math.exp(bucket / _BUCKETS_AN_E), 2)
        return None


@dataclass
class Results:
    writes: Tally = field(default_factory=Tally)
    reads: Tally = field(default_factory=Tally)
    seconds: float = 0
    # Of the generator: its share of one core, and how late its timers were on average.
    cpu_share: float = 0
    lag_s: float = 0

    def limit(self, updates_per_s: float, reads_per_s: float) -> Limit:
        """None if the rates were kept with ease. A generator that is starved of CPU shows only in its lag."""
        usual_ms = min(filter(None, (self.writes.percentile_ms(50), self.reads.percentile_ms(50))), default=0)
        if self.cpu_share >= _BUSY_SHARE or 1000 * self.lag_s >= max(_LAG_MIN_MS, _LAG_SHARE * usual_ms):
            return "generator"
        asked = ((self.writes, updates_per_s), (self.reads, reads_per_s))
        return "service" if any(tally.items < _KEPT_SHARE * rate * self.seconds for tally, rate in asked) else None
