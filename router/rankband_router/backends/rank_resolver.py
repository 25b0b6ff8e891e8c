"""Ranks for keys, as precisely as the caller asked: from the bands, or from the ladder's histogram."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.cluster.context import Context
from rankband_core.cluster.histograms import Counts, Histograms
from rankband_core.limits import EXACT_TOP
from rankband_core.peers.positions import PositionQuery
from rankband_router.backends.bands import Bands

# An older histogram is used only when a band is down. It means that the coordinator is, or cannot keep up.
_AGE_MAX_S = 60

# The best and the worst that a rank can be, and the age of the histogram that says so.
Estimate = tuple[int, int, float]


class Estimates(NamedTuple):
    ranks: Counts
    bests: Counts
    worsts: Counts
    total: int
    age_s: float


def may_estimate(best: Any, age_s: float) -> Any:
    """Takes one best rank, or a column of them."""
    return (best > EXACT_TOP) & (age_s <= _AGE_MAX_S)


class Ranking(Struct, gc=False):
    """Of the keys of one ask, a column for each fact."""

    ranks: list[int]  # 0 where there is no answer in time
    totals: list[int]  # may be less than the rank, if the key is not in its band
    estimates: list[Estimate | None]
    exact: bool = False  # said of those that are not estimates

    def put(self, indexes: Sequence[int], part: "Ranking") -> None:
        self.exact |= part.exact
        for n, rank, total, estimate in zip(indexes, part.ranks, part.totals, part.estimates, strict=True):
            self.ranks[n], self.totals[n], self.estimates[n] = rank, total, estimate


class RankResolver:
    def __init__(self, context: Context, bands: Bands, histograms: Histograms) -> None:
        self._view = context.view
        self._bands = bands
        self._histograms = histograms

    async def of(
        self,
        asks: list[PositionQuery],
        precision: api.Precision.ValueType,
        optional: bool = False,
        no_wait: bool = False,
    ) -> list[Ranking]:
        """If they are optional, it does not wait for a band that is down."""
        if precision != api.PRECISION_APPROXIMATE:
            return await self._from_bands(asks, precision == api.PRECISION_EXACT, optional, no_wait)
        rankings = [self._estimated(ask) or _unknown(len(ask.keys)) for ask in asks]
        rests = [
            (ranking, indexes, _some_of(ask, indexes))
            for ask, ranking in zip(asks, rankings, strict=True)
            if (indexes := _not_to_estimate(ask, ranking))
        ]
        parts = await self._from_bands([ask for _, _, ask in rests], False, optional, no_wait) if rests else []
        for (ranking, indexes, _), part in zip(rests, parts, strict=True):
            ranking.put(indexes, part)
        return rankings

    def total(self, ladder: str, counted: int) -> int:
        """The best guess at a ladder's size, when a band may be missing from the count."""
        histogram = self._histograms.by_ladder.get(ladder)
        return max(counted, histogram.total) if histogram else counted

    async def _from_bands(self, asks: list[PositionQuery], exact: bool, optional: bool, no_wait: bool) -> list[Ranking]:
        held = self._histograms.by_ladder
        found, stale = await self._bands.ask(asks, exact, lambda ladder: optional or ladder in held, no_wait)
        rankings = []
        for ask, positions in zip(asks, found, strict=True):
            ranks = [0 if before is None else before + 1 for before in positions.before]
            total = positions.total if positions.whole else self.total(ask.ladder, positions.total)
            ranking = Ranking(ranks, [total] * len(ranks), [None] * len(ranks), positions.whole and not stale)
            if positions.gap and not exact:
                missing = [n for n, rank in enumerate(ranks) if not rank]
                if estimated := self._estimated(_some_of(ask, missing)):
                    ranking.put(missing, estimated)
            rankings.append(ranking)
        return rankings

    def estimate(self, ask: PositionQuery) -> Estimates | None:
        histogram = self._histograms.by_ladder.get(ask.ladder)
        # A closed period's ranks are final, and come from the store.
        if not histogram or self._view.dropped(ask.ladder):
            return None
        fewest, most = histogram.bounds(ask.keys)
        age_s = self._histograms.age_s(ask.ladder)
        return Estimates((fewest + most) // 2 + 1, fewest + 1, most + 1, histogram.total, age_s)

    def _estimated(self, ask: PositionQuery) -> Ranking | None:
        if not (found := self.estimate(ask)):
            return None
        estimates: list[Estimate | None] = list(zip(found.bests.tolist(), found.worsts.tolist(), repeat(found.age_s)))
        return Ranking(found.ranks.tolist(), [found.total] * len(estimates), estimates)


def _unknown(count: int) -> Ranking:
    return Ranking([0] * count, [0] * count, [None] * count)


def _some_of(ask: PositionQuery, indexes: list[int]) -> PositionQuery:
    return PositionQuery(ask.ladder, [ask.keys[n] for n in indexes])


def _not_to_estimate(ask: PositionQuery, estimated: Ranking) -> list[int]:
    # With no key, only the total is wanted.
    return [
        n
        for n, estimate in enumerate(estimated.estimates)
        if not (estimate and may_estimate(estimate[0] if ask.keys[n] else math.inf, estimate[2]))
    ]
