"""Ranks for keys, as precisely as the caller asked: from the bands, or from the ladder's histogram."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.context import Context
from rankband_core.histograms import Histograms
from rankband_core.limits import EXACT_TOP
from rankband_router.bands import Bands
from rankband_router.spots import Ask

# An older histogram is used only when a band is down. It means that the coordinator is, or cannot keep up.
_AGE_MAX_S = 60


class Estimate(Struct, gc=False):
    rank_min: int
    rank_max: int
    age_s: float


class Place(Struct, gc=False):
    rank: int
    total: int  # may be less than the rank, if the key is not in its band
    exact: bool
    estimate: Estimate | None = None


class Places:
    def __init__(self, context: Context, bands: Bands, histograms: Histograms) -> None:
        self._view = context.view
        self._bands = bands
        self._histograms = histograms

    async def of(
        self, asks: list[Ask], precision: api.Precision.ValueType, optional: bool = False
    ) -> list[Place | None]:
        """None where there is no answer in time. If they are optional, it does not wait for a band that is down."""
        if precision != api.PRECISION_APPROXIMATE:
            return await self._from_bands(asks, precision == api.PRECISION_EXACT, optional)
        places: list[Place | None] = [None] * len(asks)
        for n, place, estimate in self._estimates(asks, range(len(asks))):
            # With no key, only the total is wanted.
            if estimate.age_s <= _AGE_MAX_S and (estimate.rank_min > EXACT_TOP or not asks[n][1]):
                places[n] = place
        if rest := [n for n, found in enumerate(places) if found is None]:
            for n, found in zip(rest, await self._from_bands([asks[n] for n in rest], False, optional), strict=True):
                places[n] = found
        return places

    def total(self, ladder: str, counted: int) -> int:
        """The best guess at a ladder's size, when a band may be missing from the count."""
        histogram = self._histograms.by_ladder.get(ladder)
        return max(counted, histogram.total) if histogram else counted

    async def _from_bands(self, asks: list[Ask], exact: bool, optional: bool) -> list[Place | None]:
        held = self._histograms.by_ladder
        spots, stale = await self._bands.ask(asks, exact, lambda ask: optional or ask[0] in held)
        places: list[Place | None] = [
            Place(
                spot.before + 1, spot.total if spot.whole else self.total(ask[0], spot.total), spot.whole and not stale
            )
            if spot
            else None
            for ask, spot in zip(asks, spots, strict=True)
        ]
        if not exact and held and not all(spots):
            for n, place, _ in self._estimates(asks, [n for n, spot in enumerate(spots) if spot is None]):
                places[n] = place
        return places

    def _estimates(self, asks: list[Ask], indexes: Iterable[int]) -> Iterable[tuple[int, Place, Estimate]]:
        """For those of the chosen asks whose ladder has a histogram."""
        by_ladder: defaultdict[str, list[int]] = defaultdict(list)
        for n in indexes:
            by_ladder[asks[n][0]].append(n)
        for ladder, own in by_ladder.items():
            histogram = self._histograms.by_ladder.get(ladder)
            # A closed period's ranks are final, and come from the store.
            if histogram and not self._view.dropped(ladder):
                fewest, most = histogram.bounds([asks[n][1] for n in own])
                age_s = self._histograms.age_s(ladder)
                for n, rank_min, rank_max in zip(own, (fewest + 1).tolist(), (most + 1).tolist(), strict=True):
                    estimate = Estimate(rank_min, rank_max, age_s)
                    yield n, Place((rank_min + rank_max) // 2, histogram.total, False, estimate), estimate
