"""Measures the cluster: sizes, and rates of reads and writes. It works in slices, as its loop may also be serving."""

import asyncio
from collections.abc import AsyncIterator, Hashable, Sequence
from functools import partial
from math import exp, inf
from typing import TypeVar

from msgspec import Struct

from rankband_coordinator.balancing.cutting import CUTTABLE_KEYS
from rankband_coordinator.balancing.plans import ClusterSnapshot, LadderLayout, Piece, Weight
from rankband_core.cluster.context import Context
from rankband_core.cluster.histograms import Histograms
from rankband_core.cluster.reports import ask_all
from rankband_core.cluster.status import REDIS_FILL_MAX
from rankband_core.limits import EXACT_TOP
from rankband_core.model.keys import SLOTS
from rankband_core.model.names import board_of
from rankband_core.peers.band_queries import query_bands
from rankband_core.peers.messages import BandQuery, BandResult
from rankband_core.peers.supervision import AskUsage, Usage
from rankband_core.shardmap.entries import Ladder

T = TypeVar("T")
_SLICE = 1_000
_SHAPES_AT_ONCE = 100
_MEMORY_S = 15
# A Redis with few keys is mostly overhead.
_KEY_BYTES_MAX = 300


class Meter(Struct, gc=False):
    """The recent rate of a counter, which starts over with each `run`. It need be read only when it has moved."""

    run: int = -1
    count: int = 0
    events: float = 0  # fading, as of read_s
    read_s: float = 0
    began_s: float = 0

    def per_s(self, now_s: float) -> float:
        if not self.events:
            return 0
        return self.events * _fade(now_s - self.read_s) / max(_MEMORY_S * (1 - _fade(now_s - self.began_s)), 0.5)

    def read(self, count: int, run: int, since_s: float, now_s: float) -> None:
        """The counter has moved only since `since_s`. If that is -inf, the move adds nothing to the rate."""
        if run != self.run or count < self.count:
            self.run, self.count, self.events, self.began_s = run, 0, 0, since_s if since_s > -inf else now_s
        # The events are taken to be even over the interval, so the earlier ones have faded a little.
        interval_s = max(now_s - since_s, 0.001)
        kept = _MEMORY_S * (1 - _fade(interval_s)) / interval_s
        self.events = self.events * _fade(now_s - self.read_s) + (count - self.count) * kept
        self.count, self.read_s = count, now_s


def _fade(elapsed_s: float) -> float:
    return exp(-elapsed_s / _MEMORY_S)


class Census:
    def __init__(self, context: Context, histograms: Histograms) -> None:
        self.taken_s = -inf
        self._context = context
        self._view = context.view
        self._histograms = histograms
        self._usages: dict[str, Usage] = {}  # by incarnation
        self._bands: dict[tuple[str, bytes], tuple[Meter, Meter]] = {}  # reads and writes
        self._traffic: set[tuple[str, bytes, int, int]] = set()
        self._slots = [Meter() for _ in range(SLOTS)]
        self._turn = asyncio.Lock()

    @property
    def keys(self) -> int:
        return sum(sum(usage.ladder_keys.values()) for usage in self._usages.values())

    async def take(self, age_max_s: float = 0) -> None:
        view, clock = self._view, self._context.clock
        oldest_s = clock.elapsed_s() - age_max_s
        async with self._turn:
            if self.taken_s > oldest_s:
                return
            now_s = clock.elapsed_s()
            usages = await ask_all(self._context, AskUsage())
            # Most bands of a large cluster are idle, and sets pass over those in C.
            traffic = {row for usage in usages.values() for row in usage.band_traffic}
            await asyncio.sleep(0)
            moved, gone = sorted(traffic - self._traffic), self._traffic - traffic
            # What a node counted before it was last heard from is no rate.
            unheard = {
                row[0]
                for incarnation, usage in usages.items()
                if incarnation not in self._usages
                for row in usage.band_traffic
            }
            async for part in _sliced(moved, _SLICE):
                for name, start, *counts in part:
                    meters = self._bands.setdefault((name, start), (Meter(), Meter()))
                    for meter, count in zip(meters, counts, strict=True):
                        meter.read(count, view.ladder_revision(name), -inf if name in unheard else self.taken_s, now_s)
            for band in {row[:2] for row in gone} - {row[:2] for row in moved}:
                self._bands.pop(band, None)
            for usage in usages.values() if view.slots else ():
                for slot, count in usage.slot_traffic.items():
                    self._slots[slot].read(count, view.slots[slot].epoch, self.taken_s, now_s)
            self._usages, self._traffic, self.taken_s = usages, traffic, now_s

    def rates(self, ladder: str, start: bytes) -> tuple[float, float]:
        """A band's reads and writes each second."""
        meters = self._bands.get((ladder, start))
        return (meters[0].per_s(self.taken_s), meters[1].per_s(self.taken_s)) if meters else (0, 0)

    def large_ladders(self) -> list[str]:
        usages = self._usages.values()
        least = EXACT_TOP // max(len(usages), 1)
        names = {name: None for usage in usages for name, keys in usage.ladder_keys.items() if keys >= least}
        return [name for name in names if sum(usage.ladder_keys.get(name, 0) for usage in usages) > EXACT_TOP]

    def version(self, name: str, ladder: Ladder) -> Hashable | None:
        """Differs from one census to the next if the ladder was written between. None if that is not known."""
        if ladder.loading or ladder.outlives(self._usages):
            return None
        meters = [self._bands.get((name, start)) for start in ladder.starts]
        sizes = tuple(self._usages[band.incarnation].ladder_keys.get(name) for band in ladder.bands)
        return self._view.ladder_revision(name), sizes, tuple(pair[1].count if pair else 0 for pair in meters)

    async def cluster_snapshot(self, board_id: str = "") -> ClusterSnapshot:
        """Of the whole cluster, or of one board's ladders."""
        view = self._view
        incarnations = [
            incarnation for _, incarnation in sorted(view.incarnation_of.items()) if incarnation.id in self._usages
        ]
        usages, willing = (
            {incarnation.id: self._usages[incarnation.id] for incarnation in incarnations},
            view.willing_incarnations(),
        )
        cluster_snapshot = ClusterSnapshot(
            takers=[incarnation.node for incarnation in incarnations if incarnation in willing],
            leavers=[incarnation.node for incarnation in incarnations if incarnation not in willing],
            wholes={incarnation.node: {} for incarnation in incarnations},
            shapes=[],
            slots={incarnation.node: {} for incarnation in incarnations},
            room_keys={
                incarnation.node: _room_keys(usages[incarnation.id])
                for incarnation in incarnations
                if usages[incarnation.id].redis_bytes_max
            },
            unsettled="a node does not answer"
            if any(one.id not in usages and not view.unfit(one.node) for one in view.incarnations.values())
            else "",
        )
        for slot, assignment in enumerate(view.slots):
            usage = usages.get(assignment.incarnation)
            if usage is None or assignment.next_home or slot not in usage.slot_values:
                cluster_snapshot.unsettled = "slots are on their way to a node"
            elif not board_id:
                cluster_snapshot.slots[assignment.node][slot] = Weight(
                    usage.slot_values[slot], self._slots[slot].per_s(self.taken_s)
                )
        cut: list[tuple[str, Ladder]] = []
        async for names in _sliced(list(view.ladders), _SLICE):
            for name in names:
                ladder = view.ladders.get(name)
                if ladder is None or (board_id and board_of(name) != board_id) or view.dropped(name):
                    continue
                if name in view.loading or ladder.outlives(usages):
                    cluster_snapshot.unsettled = "bands are loading or out of reach"
                    continue
                band = ladder.bands[0]
                keys = usages[band.incarnation].ladder_keys.get(name, 0)
                if len(ladder.bands) > 1 or keys >= CUTTABLE_KEYS:
                    cut.append((name, ladder))
                else:
                    cluster_snapshot.wholes[band.node][name] = Weight(keys, sum(self.rates(name, b"")))
        async for part in _sliced(cut, _SHAPES_AT_ONCE):
            await self._add_shapes(cluster_snapshot, part)
        return cluster_snapshot

    async def _add_shapes(self, cluster_snapshot: ClusterSnapshot, ladders: Sequence[tuple[str, Ladder]]) -> None:
        asks = [(band, BandQuery(name, band.start, end)) for name, ladder in ladders for band, end in ladder.spans()]
        answers = iter((await query_bands(self._context.peers, asks))[0])
        for name, ladder in ladders:
            bands = [
                Piece(band.start, end, band.node, answer.count, sum(self.rates(name, band.start)))
                for band, end in ladder.spans()
                if isinstance(answer := next(answers), BandResult)
            ]
            if len(bands) == len(ladder.bands):
                cluster_snapshot.shapes.append(LadderLayout(name, bands, ladder.pins, partial(self._cuts, name)))
            else:
                cluster_snapshot.unsettled = "bands are moving or out of reach"

    def _cuts(self, name: str, start: bytes, end: bytes, shares: Sequence[float]) -> list[tuple[bytes, float]]:
        histogram, layout = self._histograms.by_ladder.get(name), self._view.layout(name)
        if histogram is None or layout is None:
            return []
        return [(layout.cut_after(prefix), share) for prefix, share in histogram.edges(start, end, shares)]


def _room_keys(usage: Usage) -> float:
    key_bytes = min(usage.redis_bytes / max(sum(usage.ladder_keys.values()), 1), _KEY_BYTES_MAX)
    return max(REDIS_FILL_MAX * usage.redis_bytes_max - usage.redis_bytes, 0) / key_bytes


async def _sliced(items: Sequence[T], size: int) -> AsyncIterator[Sequence[T]]:
    for at in range(0, len(items), size):
        yield items[at : at + size]
        await asyncio.sleep(0)
