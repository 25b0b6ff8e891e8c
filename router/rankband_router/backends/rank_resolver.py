"""Ranks for keys, as precisely as the caller asked: from the bands, or from the ladder's histogram."""

from collections.abc import Sequence
from itertools import repeat

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.cluster.context import Context
from rankband_core.cluster.histograms import Histograms
from rankband_core.limits import EXACT_TOP
from rankband_core.peers.band_queries import Gap
from rankband_core.peers.positions import Estimate, PositionQuery
from rankband_router.backends.bands import Bands
from rankband_router.scheduler.retry import bands_not_ready, retrying

# An older histogram is used only when a band is down. It means that the coordinator is, or cannot keep up.
_AGE_MAX_S = 60


class Ranking(Struct, gc=False):
    """Of the keys of one ask, a column for each fact."""

    ranks: list[int]  # 0 where there is no answer
    totals: list[int]  # may be less than the rank, if the key is not in its band
    estimates: list[Estimate | None]
    exact: bool = False  # said of those that are not estimates
    moved: bool = False  # a band has only moved, so an answer that is missing will soon be had

    def put(self, indexes: Sequence[int], part: "Ranking") -> None:
        self.exact, self.moved = self.exact | part.exact, self.moved | part.moved
        for n, rank, total, estimate in zip(indexes, part.ranks, part.totals, part.estimates, strict=True):
            self.ranks[n], self.totals[n], self.estimates[n] = rank, total, estimate


class RankResolver:
    def __init__(self, context: Context, bands: Bands, histograms: Histograms) -> None:
        self._context = context
        self._view = context.view
        self._bands = bands
        self._histograms = histograms

    async def of(self, asks: list[PositionQuery], precision: api.Precision.ValueType, left_s: float) -> list[Ranking]:
        """While there is time to ask again, a band that has only moved is not estimated."""
        if precision != api.PRECISION_APPROXIMATE:
            return await self._from_bands(asks, precision == api.PRECISION_EXACT, left_s)
        rankings = [self._estimated(ask) or _unknown(len(ask.keys)) for ask in asks]
        rests = [
            (ranking, indexes, _some_of(ask, indexes))
            for ask, ranking in zip(asks, rankings, strict=True)
            if (indexes := _not_to_estimate(ask, ranking))
        ]
        parts = await self._from_bands([ask for _, _, ask in rests], False, left_s)
        for (ranking, indexes, _), part in zip(rests, parts, strict=True):
            ranking.put(indexes, part)
        return rankings

    async def after_writes(self, asks: list[PositionQuery]) -> list[Ranking]:
        """Waits for a move, but not for a refill or a band that is down: the writes have counted, and share a batch."""

        async def attempt(left_s: float) -> list[Ranking]:
            rankings = await self._from_bands(asks, False, left_s, refills=False)
            if left_s and any(ranking.moved for ranking in rankings):
                raise bands_not_ready()
            return rankings

        return await retrying(self._context, attempt)

    def total(self, ladder: str, counted: int) -> int:
        """The best guess at a ladder's size, when a band may be missing from the count."""
        histogram = self._histograms.by_ladder.get(ladder)
        return max(counted, histogram.total) if histogram else counted

    async def _from_bands(
        self, asks: list[PositionQuery], exact: bool, left_s: float, refills: bool = True
    ) -> list[Ranking]:
        found, stale = await self._bands.ask(asks, exact, bool(left_s), refills)
        rankings = []
        for ask, positions in zip(asks, found, strict=True):
            ranks = [0 if before is None else before + 1 for before in positions.before]
            total = positions.total if positions.whole else self.total(ask.ladder, positions.total)
            estimates = list(positions.estimates) or [None] * len(ranks)
            ranking = Ranking(ranks, [total] * len(ranks), estimates, positions.whole and not stale)
            ranking.moved = positions.gap is Gap.MOVED
            if positions.gap and not exact and not (ranking.moved and left_s):
                missing = [n for n, rank in enumerate(ranks) if not rank]
                if estimated := self._estimated(_some_of(ask, missing)):
                    ranking.put(missing, estimated)
            rankings.append(ranking)
        return rankings

    def _estimated(self, ask: PositionQuery) -> Ranking | None:
        histogram = self._histograms.by_ladder.get(ask.ladder)
        # A closed period's ranks are final, and come from the store.
        if not histogram or histogram.samples.partial or self._view.dropped(ask.ladder):
            return None
        fewest, most = histogram.bounds(ask.keys)
        age_s = self._histograms.age_s(ask.ladder)
        estimates: list[Estimate | None] = list(zip((fewest + 1).tolist(), (most + 1).tolist(), repeat(age_s)))
        return Ranking(((fewest + most) // 2 + 1).tolist(), [histogram.total] * len(estimates), estimates)


def _unknown(count: int) -> Ranking:
    return Ranking([0] * count, [0] * count, [None] * count)


def _some_of(ask: PositionQuery, indexes: list[int]) -> PositionQuery:
    return PositionQuery(ask.ladder, [ask.keys[n] for n in indexes])


def _not_to_estimate(ask: PositionQuery, estimated: Ranking) -> list[int]:
    # With no key, only the total is wanted.
    return [
        n
        for n, (key, estimate) in enumerate(zip(ask.keys, estimated.estimates, strict=True))
        if not estimate or estimate[2] > _AGE_MAX_S or (key and estimate[0] <= EXACT_TOP)
    ]
