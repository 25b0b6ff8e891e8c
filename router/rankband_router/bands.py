"""The router's calls to bands. A key's position is the keys before it in its band plus the counts of those above."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import itemgetter

from rankband_core.calls import Probe, Sounding
from rankband_core.context import Context
from rankband_core.errors import Unreachable
from rankband_core.keys import END
from rankband_core.shardmap.entries import LADDERS, Ladder
from rankband_core.soundings import Gap, count_bands, keys_at, sound
from rankband_router.batcher import Answers, Asker, Batcher
from rankband_router.finals import FinalLadder, Finals
from rankband_router.patience import Patience, bands_not_ready
from rankband_router.spots import Ask, Spot


class Bands:
    def __init__(self, context: Context, finals: Finals) -> None:
        self._context = context
        self._batcher: Batcher[Ask, Spot | Gap] = Batcher(self._ask_batch)
        self._finals = finals
        self._ask_anywhere: Asker[Ask, Spot | Gap] = finals.beside(self._batcher, FinalLadder.spots, Gap.DOWN)

    def close(self) -> None:
        self._batcher.close()

    async def ask(self, asks: list[Ask], exact: bool, can_do_without: Callable[[Ask], bool]) -> Answers[Spot | None]:
        """Waits for a move, and for a band that is down unless the caller can do without. None if it did not come."""
        view, patience = self._context.view, None
        while True:
            revision = view.revision
            spots, stale = await self._ask_anywhere(asks)
            found = [spot if isinstance(spot, Spot) and (spot.whole or not exact) else None for spot in spots]
            if all(found) and not (exact and stale):
                return found, stale
            if not exact and all(
                kept or (spot is Gap.DOWN and can_do_without(ask))
                for ask, spot, kept in zip(asks, spots, found, strict=True)
            ):
                return found, stale
            patience = patience or Patience(self._context)
            if not await patience.again(revision):
                return [None] * len(asks) if exact and stale else found, stale

    async def key_at(self, name: str, offset: int) -> bytes:
        """The key that has this many before it, or a bound past the end."""
        view, peers, patience = self._context.view, self._context.peers, Patience(self._context)
        while True:
            revision = view.revision
            sure = await self._learn_of([name])
            if self._finals.has(name):
                return await (await self._finals.open(name)).key_at(offset)
            ladder = view.ladders.get(name)
            if ladder is None:
                if not sure:
                    raise bands_not_ready()
                return END
            counts = await count_bands(peers, name, ladder)
            keys = counts if isinstance(counts, Gap) else await keys_at(peers, name, ladder, counts, [offset])
            if not isinstance(keys, Gap):
                return keys[0]
            if not await patience.again(revision):
                raise bands_not_ready()

    async def _learn_of(self, names: Sequence[str]) -> bool:
        """A ladder with no entry is empty, unless its first write was a moment ago. False if that is not known."""
        view = self._context.view
        with suppress(Unreachable):
            await view.refresh(*(LADDERS + name for name in names if name not in view.ladders))
            return True
        return False

    async def _ask_batch(self, asks: list[Ask]) -> Answers[Spot | Gap]:
        view = self._context.view
        by_ladder: defaultdict[str, list[Ask]] = defaultdict(list)
        # Identical asks share an answer, and Redis finds sorted keys faster.
        for ask in sorted(dict.fromkeys(asks), key=itemgetter(1)):
            by_ladder[ask[0]].append(ask)
        sure = by_ladder.keys() <= view.ladders.keys() or await self._learn_of(list(by_ladder))
        spots: dict[Ask, Spot | Gap] = {}
        plans = []
        for name, asked in by_ladder.items():
            if ladder := view.ladders.get(name):
                plans.append(_Plan(name, ladder, asked))
            elif view.dropped(name):
                spots |= dict.fromkeys(asked, Gap.MOVED)
            else:
                spots |= {ask: Spot(0, 0, sure, [], END if ask[2] >= 0 else b"") for ask in asked}
        probes = [pair for plan in plans for pair in zip(plan.ladder.bands, plan.probes, strict=True)]
        answers, stale = await sound(self._context.peers, probes)
        at = 0
        for plan in plans:
            plan.read(answers[at : at + len(plan.probes)], spots)
            at += len(plan.probes)
        return list(map(spots.__getitem__, asks)), stale


class _Plan:
    """One ladder's share of a batch: a probe for every band, since each is at least counted."""

    def __init__(self, name: str, ladder: Ladder, asks: list[Ask]) -> None:
        self.ladder = ladder
        self.probes = [Probe(name, band.start, end) for band, end in ladder.spans()]
        self._asks: list[list[Ask]] = [[] for _ in self.probes]
        starts = ladder.starts
        for ask in asks:
            _, key, count = ask
            index = bisect_right(starts, key) - 1
            if count:
                if count < 0 and index and key == starts[index]:
                    index -= 1
                self.probes[index].scans.append((key, count))
            self.probes[index].places.append(key)
            self._asks[index].append(ask)

    def read(self, answers: list[Sounding | Gap], spots: dict[Ask, Spot | Gap]) -> None:
        counts = [answer.count for answer in answers if isinstance(answer, Sounding)]
        total, whole, above = sum(counts), len(counts) == len(answers), 0
        # A band that has only moved is worth waiting for, wherever it is.
        gap = Gap.MOVED if not whole and Gap.MOVED in answers else None
        for probe, asks, answer in zip(self.probes, self._asks, answers, strict=True):
            if gap or isinstance(answer, Gap):
                gap = gap or Gap.DOWN
                spots |= dict.fromkeys(asks, gap)
                continue
            scans = iter(answer.scans)
            for ask, before in zip(asks, answer.places, strict=True):
                if ask[2]:
                    spots[ask] = Spot(
                        above + before, total, whole, next(scans), probe.end if ask[2] > 0 else probe.start
                    )
                else:
                    spots[ask] = Spot(above + before, total, whole)
            above += answer.count
