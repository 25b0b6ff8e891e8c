"""The router's calls to bands. A key's position is the keys before it in its band plus the counts of those above."""

import asyncio
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat

from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings.ladder import FinalLadder
from rankband_core.errors import Unreachable
from rankband_core.model.keys import END
from rankband_core.model.names import board_of
from rankband_core.peers.band_queries import Gap, count_bands, keys_at, query_bands
from rankband_core.peers.copy_queries import copy_key_at, query_copies
from rankband_core.peers.messages import BandQuery, BandResult
from rankband_core.peers.positions import PositionQuery, Positions, Run, Scan, in_empty_ladder, unanswered
from rankband_core.shardmap.entries import LADDERS, Ladder
from rankband_router.backends.closed import Answers, Finals
from rankband_router.backends.tails import TailPlan, is_in_tail


class Bands:
    def __init__(self, context: Context, finals: Finals) -> None:
        self._context = context
        self._finals = finals
        self._ask_anywhere = finals.beside(FinalLadder.positions, lambda ask: unanswered(ask, Gap.DOWN))

    async def ask(
        self, asks: list[PositionQuery], exact: bool, patient: bool, refills: bool = True
    ) -> Answers[Positions]:
        """With `exact`, a ladder that cannot be counted in full gives no answer.

        Without `refills`, the part of a live top that waits for its refill is estimated, however `patient` the caller.
        """
        found, stale = await self._ask_anywhere(partial(self._ask_open, patient or exact, refills), asks)
        for n, positions in enumerate(found) if exact else ():
            if stale or not positions.whole:
                found[n] = unanswered(asks[n], Gap.DOWN)
        return found, stale

    async def key_at(self, name: str, offset: int) -> bytes | None:
        """The key that has this many before it, or a bound past the end. None if a band gave no answer."""
        peers, sure = self._context.peers, await self._learn_of([name])
        if self._finals.has(name):
            return await (await self._finals.open(name)).key_at(offset)
        if (ladder := self._context.view.ladders.get(name)) is None:
            return END if sure else None
        counts = await count_bands(peers, name, ladder := ladder.live)
        if ladder.end < END and not isinstance(counts, Gap) and offset >= sum(counts):
            return await copy_key_at(peers, self._context.view, name, ladder.end, offset - sum(counts), partial=True)
        keys = counts if isinstance(counts, Gap) else await keys_at(peers, name, ladder, counts, [offset])
        return None if isinstance(keys, Gap) else keys[0]

    async def _learn_of(self, names: Sequence[str]) -> bool:
        """A ladder with no entry is empty, unless its first write was a moment ago. False if that is not known."""
        view = self._context.view
        with suppress(Unreachable):
            await view.refresh(*(LADDERS + name for name in names if name not in view.ladders))
            return True
        return False

    async def _ask_open(self, patient: bool, refills: bool, asks: list[PositionQuery]) -> Answers[Positions]:
        view = self._context.view
        by_ladder: defaultdict[str, list[PositionQuery]] = defaultdict(list)
        for ask in asks:
            by_ladder[ask.ladder].append(ask)
        sure = by_ladder.keys() <= view.ladders.keys() or await self._learn_of(list(by_ladder))
        plans = {
            name: _Plan(name, view.ladders[name].live, own) for name, own in by_ladder.items() if name in view.ladders
        }
        dropped = {name for name in by_ladder if name not in plans and view.dropped(name)}
        band_queries = [
            pair for plan in plans.values() for pair in zip(plan.ladder.bands, plan.band_queries, strict=True)
        ]
        tails = {
            name: TailPlan(name, plan.ladder.end, board.definition.live_top if refills else 0, by_ladder[name])
            for name, plan in plans.items()
            if plan.ladder.end < END and (board := view.boards_by_id.get(board_of(name)))
        }
        asking = query_bands(self._context.peers, band_queries)
        answers, stale = (await asyncio.gather(asking, self._ask_tails(tails)))[0] if tails else await asking
        at = 0
        for plan in plans.values():
            plan.read(answers[at : at + len(plan.band_queries)])
            at += len(plan.band_queries)

        def answer(ask: PositionQuery) -> Positions:
            if plan := plans.get(ask.ladder):
                found = plan.positions(ask)
                return tails[ask.ladder].complete(ask, found, patient) if ask.ladder in tails else found
            return unanswered(ask, Gap.MOVED) if ask.ladder in dropped else in_empty_ladder(ask, sure)

        return list(map(answer, asks)), stale

    async def _ask_tails(self, tails: dict[str, TailPlan]) -> None:
        results = await query_copies(
            self._context.peers, self._context.view, [plan.query for plan in tails.values()], partial=True
        )
        for n, plan in enumerate(tails.values()):
            plan.read(results if isinstance(results, Gap) else results[n])


class _Plan:
    """One ladder's share of a batch: a probe for every band, since each is at least counted."""

    def __init__(self, name: str, ladder: Ladder, asks: list[PositionQuery]) -> None:
        self.ladder = ladder
        starts = ladder.starts
        # Identical questions share an answer, and Redis finds sorted keys faster.
        keys = sorted(set(chain.from_iterable([ask.keys for ask in asks])))
        tiered = ladder.end < END
        edges = [*map(bisect_left, repeat(keys), starts), bisect_left(keys, ladder.end) if tiered else len(keys)]
        self.band_queries = [
            BandQuery(name, band.start, end, keys[edges[n] : edges[n + 1]], checked=False)
            for n, (band, end) in enumerate(ladder.spans())
        ]
        for scan in dict.fromkeys(chain.from_iterable([ask.scans for ask in asks])):
            if tiered and is_in_tail(scan, ladder.end):
                continue
            key, count = scan
            # Reading backward from a band's start begins in the band before it.
            index = (bisect_left if count < 0 and key else bisect_right)(starts, key) - 1
            self.band_queries[index].scans.append(scan)
        self._before: dict[bytes, int] = {}
        self._runs: dict[Scan, Run] = {}

    def read(self, answers: list[BandResult | Gap]) -> None:
        counts = [answer.count for answer in answers if isinstance(answer, BandResult)]
        self._total, self._whole, above = sum(counts), len(counts) == len(answers), 0
        # A band that has only moved is worth waiting for, wherever it is.
        self._gap = Gap.MOVED if not self._whole and Gap.MOVED in answers else Gap.DOWN
        for band_query, answer in zip(self.band_queries, answers, strict=True):
            if self._gap is Gap.MOVED or isinstance(answer, Gap):
                break
            self._before.update(zip(band_query.places, [above + before for before in answer.places], strict=True))
            for scan, keys in zip(band_query.scans, answer.scans, strict=True):
                self._runs[scan] = keys, band_query.end if scan[1] > 0 else band_query.start
            above += answer.count

    def positions(self, ask: PositionQuery) -> Positions:
        before, runs = list(map(self._before.get, ask.keys)), list(map(self._runs.get, ask.scans))
        answered = self._whole or not (None in before or None in runs)
        return Positions(before, runs, self._total, self._whole, None if answered else self._gap)
