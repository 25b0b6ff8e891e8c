"""Enters the next period's ladders ahead of time, so that the rush after midnight does not land on one node.

They get the cuts that the last period had early on: those of its end would put every new score in the lowest band.
"""

import asyncio
from collections.abc import Iterator

from msgspec import Struct

from rankband_core import limits
from rankband_core.cluster import catalog
from rankband_core.cluster.context import Context
from rankband_core.model import formats
from rankband_core.model.names import ladder_name, ladder_parts
from rankband_core.model.periods import Period
from rankband_core.shardmap.entries import Band, Ladder

# + board id. An item is named by window and segment, so each period overwrites the last one's.
_CUTS_SHELF = "cuts/"
_TURN_S = 2
_EARLY_SHARE = 0.1
_LEAD_US = 120 * 10**6


class _Cuts(Struct):
    period: str
    ladder: Ladder


class PeriodPrecreation:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._view = context.view
        self._early: dict[str, Ladder] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TURN_S)
            await self.turn(self._context.clock.now_us())

    async def turn(self, now_us: int) -> None:
        view, early, coming = self._view, {}, {}
        for name, period, successor in list(self._cut_ladders(now_us)):
            if ladder := self._early.get(name) or await self._early_cuts(name, period):
                early[name] = ladder
                if period.end_us - now_us <= _LEAD_US and successor not in view.ladders:
                    coming[successor] = ladder
        self._early = early
        if coming and view.incarnations and len(view.ladders) + len(coming) <= limits.LADDERS_MAX:
            await catalog.add_ladders(self._context, {name: self._placed(ladder) for name, ladder in coming.items()})

    def _cut_ladders(self, now_us: int) -> Iterator[tuple[str, Period, str]]:
        """Ladders that have cuts and are past the start of their period, each with the ladder that will follow it."""
        for name, ladder in self._view.ladders.items():
            if len(ladder.bands) == 1:
                continue
            board_id, period_name, segment = ladder_parts(name)
            board = self._view.boards_by_id.get(board_id)
            period = board.calendar.named(period_name) if board else None
            if board is None or period is None or period.known_end_us is None or period.window not in board.windows:
                continue
            early_us = period.start_us + _EARLY_SHARE * (period.end_us - period.start_us)
            if early_us <= now_us < period.end_us and (following := board.calendar.at(period.window, period.end_us)):
                yield name, period, ladder_name(board_id, following.name, segment)

    async def _early_cuts(self, name: str, period: Period) -> Ladder | None:
        """As they were first seen, by this coordinator or an earlier one."""
        board_id, _, segment = ladder_parts(name)
        store, shelf, item = self._context.store, _CUTS_SHELF + board_id, f"{period.window}/{segment}"
        found = await store.fetch(shelf, [item])
        if found and (kept := formats.decode(found[item], _Cuts)).period == period.name:
            return kept.ladder
        if ladder := self._view.ladders.get(name):
            await store.shelve(shelf, {item: formats.encode(_Cuts(period.name, ladder))})
        return ladder

    def _placed(self, ladder: Ladder) -> Ladder:
        incarnations = self._view.willing_incarnations()
        by_node = {incarnation.node: incarnation for incarnation in incarnations}
        homes = [by_node.get(band.node) or incarnations[n % len(incarnations)] for n, band in enumerate(ladder.bands)]
        bands = (
            Band(band.start, incarnation.id, incarnation.node)
            for band, incarnation in zip(ladder.bands, homes, strict=True)
        )
        return Ladder(()).rebanded(bands)
