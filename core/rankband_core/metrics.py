"""What a process counts as it works, for its metrics.

These are plain numbers in the `Context`. prometheus-client's own take a lock and over a microsecond for each
observation, and are global to a process that may hold many clusters. Gauges are not here: a scrape reads them.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_SIZES = (1, 4, 16, 64, 256, 1_000, 4_000)


class Distribution:
    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float] = _SECONDS) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)  # up to and including each bound, and past the last
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class WebhookProgress:
    def __init__(self) -> None:
        self.delivered = 0
        self.waiting_since_us = 0  # the time of the event that is being delivered, if any
        self.trouble = ""

    def lag_s(self, now_us: int) -> float:
        return max(now_us - self.waiting_since_us, 0) / 1e6 if self.waiting_since_us else 0.0


class Meters:
    def __init__(self) -> None:
        self.webhook: WebhookProgress | None = None  # while this process delivers events
        # By protocol and method, which the API bounds: no key may come from a caller.
        self.call_s: defaultdict[tuple[str, str], Distribution] = defaultdict(Distribution)
        self.failures: Counter[tuple[str, str, str]] = Counter()  # and by reason
        self.scores_failed: Counter[str] = Counter()  # by reason
        self.batch_writes = Distribution(_SIZES)
        self.append_s = Distribution()
        self.journal_bytes = 0
        self.moved_keys = 0
        self.move_steps = 0
        self.move_steps_failed = 0
        self.incarnations_ended = 0
