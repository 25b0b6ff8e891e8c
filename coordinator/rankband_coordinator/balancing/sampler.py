"""Samples the histogram of each large ladder that has changed."""

import asyncio
from collections.abc import Hashable

from rankband_coordinator.balancing.census import Census
from rankband_core.cluster.context import Context
from rankband_core.cluster.histograms import Histograms, sample_offsets
from rankband_core.model.keys import END
from rankband_core.peers.band_queries import Gap, count_bands, keys_at
from rankband_core.peers.messages import Samples

_EVERY_S = 5.0
# Reads queue behind a request, so each is kept to a few milliseconds.
_SAMPLES_AT_ONCE = 250
_ATTEMPTS_MAX = 50
_RETRY_S = 0.05
# A census looks at every ladder, so a long load has no more of them than a short one.
_LOADING_PER_S = 10_000


class Sampler:
    def __init__(self, context: Context, census: Census, histograms: Histograms) -> None:
        self._context = context
        self._view = context.view
        self._census = census
        self._histograms = histograms
        self._versions: dict[str, Hashable] = {}

    async def run(self) -> None:
        clock = self._context.clock
        while True:
            began_s = clock.elapsed_s()
            await self._census.take(age_max_s=1)
            await self.refresh()
            worked_s = clock.elapsed_s() - began_s
            # With many busy ladders the histograms grow older, rather than take over the machine.
            await asyncio.sleep(max(_EVERY_S - worked_s, worked_s, len(self._view.loading) / _LOADING_PER_S))

    async def refresh(self, only_missing: bool = False) -> None:
        """Brings the histograms up to the last census."""
        histograms, clock = self._histograms, self._context.clock
        histograms.forget_dropped()
        self._versions = {name: version for name, version in self._versions.items() if name in histograms.by_ladder}
        # A ladder that has shrunk is still sampled, or routers would keep its last large histogram.
        for name in dict.fromkeys([*self._census.large_ladders(), *histograms.by_ladder]):
            ladder = self._view.ladders.get(name)
            version = ladder and self._census.version(name, ladder)
            if version is None or (only_missing and name in histograms.by_ladder):
                continue
            began_s = clock.elapsed_s()
            if self._versions.get(name) == version:
                histograms.confirm(name, began_s - self._census.taken_s)
            elif samples := await self._sample(name):
                histograms.put(samples, clock.elapsed_s() - began_s)
                self._versions[name] = version

    async def _sample(self, name: str) -> Samples | None:
        """Each request goes by the bands as they are then, so that a move does not make it start over."""
        view, peers = self._view, self._context.peers
        total, offsets, failures, partial = 0, list[int](), 0, False
        prefixes: list[bytes] = []
        while (ladder := view.ladders.get(name)) and (layout := view.layout(name)) and failures < _ATTEMPTS_MAX:
            revision, partial = view.revision, partial or ladder.end < END
            keys: list[bytes] | Gap
            if isinstance(counts := await count_bands(peers, name, ladder), Gap):
                keys = counts
            else:
                if not prefixes:
                    total = sum(counts)
                    offsets = sample_offsets(total).tolist()
                # A ladder that is being loaded grows meanwhile, and the samples must still span all of it.
                some, now = offsets[len(prefixes) : len(prefixes) + _SAMPLES_AT_ONCE], sum(counts)
                wanted = [offset * now // total for offset in some]
                keys = await keys_at(peers, name, ladder, counts, wanted)
            if keys is Gap.DOWN:
                break
            if isinstance(keys, Gap):
                failures += 1
                await view.changed(revision, _RETRY_S)
                continue
            failures, width = 0, layout.reached_end
            prefixes += [key[:width].ljust(width, b"\0") for key in keys]
            if len(prefixes) == len(offsets):
                # Writes between requests may have left them a little out of order.
                return Samples(name, total, b"".join(sorted(prefixes)), partial)
        return None
