"""Histograms: a ladder's keys at geometrically spaced ranks, and the copies that routers and standbys keep of them.

A sample is a key's score and tie-break, never its player. A key is surely behind each sample with a lesser prefix and
ahead of each with a greater one, so bounds hold however many players share a prefix; they only widen.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.typing import NDArray

from rankband_core.cluster.context import Context
from rankband_core.limits import EXACT_TOP
from rankband_core.peers.messages import AskHistograms, News, Samples

Counts = NDArray[np.int64]

# Samples are a thousandth of their rank apart, so an estimate is off by less than 0.1%. Those in the top are used
# only while its band is down.
_SPACING = 1_000
_TOP_SPACING = 100
_NEWS_BYTES_MAX = 2 << 20
_NEWS_WAIT_S = 2.0
_RETRY_S = 0.5


@cache
def _all_offsets() -> Counts:
    offsets = [0]
    while (last := offsets[-1]) < 2**40:
        if last < EXACT_TOP - 1:
            offsets.append(min(last + 1 + last // _TOP_SPACING, EXACT_TOP - 1))
        else:
            offsets.append(last + last // _SPACING)
    return np.array(offsets)


def sample_offsets(total: int) -> Counts:
    """Where a ladder of this size is sampled, as the number of keys before each sample. The last key is one."""
    offsets = _all_offsets()
    return np.append(offsets[: np.searchsorted(offsets, total - 1)], total - 1)[:total]


class Histogram:
    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.total = samples.total
        offsets = sample_offsets(self.total)
        self._width = len(samples.prefixes) // len(offsets) if self.total else 1
        self._prefixes = np.frombuffer(samples.prefixes, f"S{self._width}")
        # With a sample before the first key and one after the last: sample n is at _offsets[n + 1].
        self._offsets = np.concatenate(([-1], offsets, [self.total]))

    def bounds(self, keys: Sequence[bytes]) -> tuple[Counts, Counts]:
        """The fewest and the most keys that can be before each of these keys, or scores."""
        prefixes = np.array(keys, self._prefixes.dtype)  # Cut short, or padded with zeros.
        lesser = np.searchsorted(self._prefixes, prefixes, "left")
        not_greater = np.searchsorted(self._prefixes, prefixes, "right")
        return self._offsets[lesser] + 1, self._offsets[not_greater + 1]

    def edges(self, start: bytes, end: bytes, shares: Sequence[float]) -> list[tuple[bytes, float]]:
        """Prefixes near these shares of a range's keys, each with the share that lies up to its last key.

        The prefix before each is given too, since a crowd on one prefix can be cut only at its two ends.
        """
        samples = range(len(self._prefixes))
        first, stop = (bisect_left(samples, key, key=self._prefix) for key in (start, end))
        if first == stop:
            return []
        offsets = self._offsets[1:]
        above, count = offsets[first], offsets[stop] - offsets[first]
        near = self._prefixes[np.searchsorted(offsets, above + np.array(shares) * count).clip(first, stop - 1)]
        ends = np.unique([np.searchsorted(self._prefixes, near, side) - 1 for side in ("left", "right")])
        ends = ends[ends >= first]
        return list(zip(map(self._prefix, ends.tolist()), ((offsets[ends] + 1 - above) / count).tolist(), strict=True))

    def _prefix(self, index: int) -> bytes:
        # NumPy would drop trailing zeros.
        return self.samples.prefixes[index * self._width : (index + 1) * self._width]


class Histograms:
    """The latest histogram of each large ladder. One is kept until a newer comes: it is needed most when none can."""

    def __init__(self, context: Context) -> None:
        self.by_ladder: dict[str, Histogram] = {}  # in the order of their serials
        self._context = context
        self._serials: dict[str, int] = {}
        self._checked_s: dict[str, float] = {}
        self._serial = 0
        self._news = asyncio.Event()

    def age_s(self, ladder: str) -> float:
        return self._context.clock.elapsed_s() - self._checked_s[ladder]

    def put(self, samples: Samples, age_s: float) -> None:
        self._serial += 1
        self.by_ladder.pop(samples.ladder, None)
        self.by_ladder[samples.ladder], self._serials[samples.ladder] = Histogram(samples), self._serial
        self.confirm(samples.ladder, age_s)
        self._news.set()
        self._news = asyncio.Event()

    def confirm(self, ladder: str, age_s: float) -> None:
        """Notes that a histogram was right this long ago."""
        if ladder in self.by_ladder:
            self._checked_s[ladder] = self._context.clock.elapsed_s() - age_s

    def forget_dropped(self) -> None:
        for ladder in list(filter(self._context.view.dropped, self.by_ladder)):
            del self.by_ladder[ladder], self._serials[ladder], self._checked_s[ladder]

    async def tell(self, after: int) -> News:
        if after == self._serial:
            with suppress(TimeoutError):
                async with asyncio.timeout(_NEWS_WAIT_S):
                    await self._news.wait()
        news, size = News(self._serial, [], {}), 0
        for ladder, histogram in self.by_ladder.items():
            if self._serials[ladder] > after:
                if size >= _NEWS_BYTES_MAX:
                    news.serial = self._serials[ladder] - 1
                    break
                news.samples.append(histogram.samples)
                size += len(histogram.samples.prefixes)
            news.ages_s[ladder] = self.age_s(ladder)
        return news

    async def follow(self) -> None:
        """Copies the leader's, until cancelled."""
        view, source, serial = self._context.view, "", 0
        while True:
            await view.until(lambda: view.leader)
            assert view.leader
            if source != view.leader.id:
                source, serial = view.leader.id, 0
            news = await self._context.peers.attempt(source, AskHistograms(serial), 2 * _NEWS_WAIT_S)
            if news:
                serial = news.serial
                for samples in news.samples:
                    self.put(samples, 0)
                for ladder, age_s in news.ages_s.items():
                    self.confirm(ladder, age_s)
                self.forget_dropped()
            # Lets news gather, as each reply lists every ladder's age.
            await asyncio.sleep(_RETRY_S / 10 if news else _RETRY_S)
