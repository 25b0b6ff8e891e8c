"""Measures the cluster: sizes, and rates of reads and writes. It works in slices, as its loop may also be serving."""

import asyncio
from collections.abc import AsyncIterator, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from math import exp, inf
from typing import TypeVar

from rankband_coordinator.cutting import CUTTABLE_KEYS
from rankband_coordinator.plans import Picture, Piece, Shape, Weight
from rankband_core.calls import AskUsage, Probe, Sounding, Usage
from rankband_core.context import Context
from rankband_core.histograms import Histograms
from rankband_core.limits import EXACT_TOP
from rankband_core.names import board_of
from rankband_core.reports import ask_all
from rankband_core.shardmap.entries import Ladder
from rankband_core.soundings import sound
from rankband_core.status import REDIS_FILL_MAX

T = TypeVar("T")
_SLICE = 1_000
_SHAPES_AT_ONCE = 100
_MEMORY_S = 15
# A Redis with few keys is mostly overhead.
_KEY_BYTES_MAX = 300


@dataclass(slots=True)
class Meter:
    """The recent rate of a counter, which starts over with each `run`."""

    run: int
    count: int = 0
    _events: float = 0
    _seconds: float = 0

    @property
    def per_s(self) -> float:
        return self._events / max(self._seconds, 1)

    def read(self, count: int, run: int, elapsed_s: float) -> None:
        if run != self.run or count < self.count:
            self.run, self.count, self._events, self._seconds = run, 0, 0, 0
        if elapsed_s < inf:
            kept = exp(-elapsed_s / _MEMORY_S)
            self._events, self._seconds = kept * self._events + count - self.count, kept * self._seconds + elapsed_s
        self.count = count


class Census:
    def __init__(self, context: Context, histograms: Histograms) -> None:
        self.taken_s = -inf
        self._context = context
        self._view = context.view
        self._histograms = histograms
        self._usages: dict[str, Usage] = {}  # by life
        self._bands: dict[tuple[str, bytes], tuple[Meter, Meter]] = {}  # reads and writes
        self._slots: dict[int, Meter] = {}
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
            usages, elapsed_s, bands = await ask_all(self._context, AskUsage()), now_s - self.taken_s, {}
            for usage in usages.values():
                async for part in _sliced(usage.band_traffic, _SLICE):
                    for name, start, reads, writes in part:
                        run = view.ladder_revision(name)
                        meters = bands[name, start] = self._bands.get((name, start)) or (Meter(run), Meter(run))
                        meters[0].read(reads, run, elapsed_s)
                        meters[1].read(writes, run, elapsed_s)
                for slot, traffic in usage.slot_traffic.items() if view.slots else ():
                    self._slots.setdefault(slot, Meter(0)).read(traffic, view.slots[slot].epoch, elapsed_s)
            self._usages, self._bands, self.taken_s = usages, bands, now_s

    def rates(self, ladder: str, start: bytes) -> tuple[float, float]:
        """A band's reads and writes each second."""
        meters = self._bands.get((ladder, start))
        return (meters[0].per_s, meters[1].per_s) if meters else (0, 0)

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
        sizes = tuple(self._usages[band.life].ladder_keys.get(name) for band in ladder.bands)
        return self._view.ladder_revision(name), sizes, tuple(pair[1].count if pair else 0 for pair in meters)

    async def picture(self, board_id: str = "") -> Picture:
        """Of the whole cluster, or of one board's ladders."""
        view = self._view
        lives = [life for _, life in sorted(view.life_of.items()) if life.id in self._usages]
        usages, willing = {life.id: self._usages[life.id] for life in lives}, view.willing_lives()
        picture = Picture(
            takers=[life.node for life in lives if life in willing],
            leavers=[life.node for life in lives if life not in willing],
            wholes={life.node: {} for life in lives},
            shapes=[],
            slots={life.node: {} for life in lives},
            room_keys={life.node: _room_keys(usages[life.id]) for life in lives if usages[life.id].redis_bytes_max},
            unsettled="" if len(lives) == len(view.lives) else "a node does not answer",
        )
        for slot, tenure in enumerate(view.slots):
            usage = usages.get(tenure.life)
            if usage is None or tenure.heir or slot not in usage.slot_values:
                picture.unsettled = "slots are on their way to a node"
            elif not board_id:
                picture.slots[tenure.node][slot] = Weight(usage.slot_values[slot], self._slots[slot].per_s)
        cut: list[tuple[str, Ladder]] = []
        async for names in _sliced(list(view.ladders), _SLICE):
            for name in names:
                ladder = view.ladders.get(name)
                if ladder is None or (board_id and board_of(name) != board_id) or view.dropped(name):
                    continue
                if name in view.loading or ladder.outlives(usages):
                    picture.unsettled = "bands are loading or out of reach"
                    continue
                band = ladder.bands[0]
                keys = usages[band.life].ladder_keys.get(name, 0)
                if len(ladder.bands) > 1 or keys >= CUTTABLE_KEYS:
                    cut.append((name, ladder))
                else:
                    picture.wholes[band.node][name] = Weight(keys, sum(self.rates(name, b"")))
        async for part in _sliced(cut, _SHAPES_AT_ONCE):
            await self._add_shapes(picture, part)
        return picture

    async def _add_shapes(self, picture: Picture, ladders: Sequence[tuple[str, Ladder]]) -> None:
        asks = [(band, Probe(name, band.start, end)) for name, ladder in ladders for band, end in ladder.spans()]
        answers = iter((await sound(self._context.peers, asks))[0])
        for name, ladder in ladders:
            bands = [
                Piece(band.start, end, band.node, answer.count, sum(self.rates(name, band.start)))
                for band, end in ladder.spans()
                if isinstance(answer := next(answers), Sounding)
            ]
            if len(bands) == len(ladder.bands):
                picture.shapes.append(Shape(name, bands, ladder.pins, partial(self._cuts, name)))
            else:
                picture.unsettled = "bands are moving or out of reach"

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
