"""Copies frozen periods to the store: the order from their bands or sorted copies, and the records from the homes.

Nothing can change a frozen ladder, so any answer is good whenever it comes, and a move or a failover only means
asking again. Many small ladders share each round, so that thousands of periods take no more calls than one large one.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

from rankband_coordinator.periods.promotion import Promotion
from rankband_core.cluster.catalog import shelve_items
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings.finals import SHELF_ROWS, FinalsWriter, Item
from rankband_core.errors import Unreachable
from rankband_core.model.keys import END, slots_of
from rankband_core.model.names import board_of, period_of
from rankband_core.model.writes import picker
from rankband_core.peers.band_queries import Gap, count_each, query_bands, together
from rankband_core.peers.copy_queries import query_copies
from rankband_core.peers.messages import BandQuery, BandResult, CopyQuery, CopyResult, Lookup
from rankband_core.peers.positions import Run
from rankband_core.shardmap.entries import Ladder, StandingsVersion

log = logging.getLogger(__name__)
# Each round holds up whatever shares this process for a few tens of milliseconds.
_ROUND_ROWS = 4_096
_ROUND_LADDERS = 512
_RETRY_S = 0.1


@dataclass
class _Job:
    name: str
    writer: FinalsWriter
    cursor: bytes = b""

    @property
    def wanted(self) -> int:
        return min(self.writer.left, _ROUND_ROWS)


class Copier:
    """Raises `Unreachable` if a ladder leaves the map meanwhile: another coordinator won, or its board is deleted."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._view = context.view
        self._spoilt: set[str] = set()
        self._promotions: dict[str, Promotion] = {}  # by ladder

    async def copy(self, periods: Sequence[str]) -> dict[str, StandingsVersion]:
        """Writes a new edition of each period that is sound. Nothing reads one until the map names it."""
        view = self._view
        names = [name for period in periods for name in view.ladders_of.get(period, ())]
        for name in names:
            if (board := view.boards_by_id.get(board_of(name))) and board.leagues:
                self._promotions[name] = Promotion(self._context, board, name)
                await self._promotions[name].seat_waiting()
        counts = await self._count(names)
        sizes: dict[str, list[int]] = {period: [] for period in periods}
        for name, count in counts.items():
            sizes[period_of(name)].append(count)
        editions = {
            period: StandingsVersion(self._context.new_id(), 1 + sum(rows) // SHELF_ROWS, len(rows))
            for period, rows in sizes.items()
        }
        waiting, jobs, rows = deque(counts), list[_Job](), list[Item]()
        while waiting or jobs:
            while waiting and len(jobs) < _ROUND_LADDERS and sum(job.writer.left for job in jobs) < _ROUND_ROWS:
                self._ladder(name := waiting.popleft())
                board = view.boards_by_id[board_of(name)]
                jobs.append(_Job(name, FinalsWriter(editions[period_of(name)], board, name, counts[name])))
            # The store takes one round's rows while the next round's are read.
            both: list[Awaitable[Any]] = [self._round(jobs), self._shelve(rows)]
            rows, _ = await together(both)
            jobs = [job for job in jobs if period_of(job.name) not in self._spoilt]
            done, jobs = [job.writer for job in jobs if not job.writer.left], [job for job in jobs if job.writer.left]
            if done:
                await self._shelve(chain(rows, (item for writer in done for item in writer.indexes())))
                await self._shelve(writer.manifest() for writer in done)
                rows = []
        return {period: edition for period, edition in editions.items() if period not in self._spoilt}

    def _ladder(self, name: str) -> Ladder:
        if self._view.dropped(name) or name not in self._view.ladders:
            raise Unreachable("a ladder was dropped while it was being copied")
        return self._view.ladders[name]

    async def _count(self, names: list[str]) -> dict[str, int]:
        """The size of each ladder that is not empty."""
        counts: dict[str, int] = {}
        waiting = deque(names)
        while waiting:
            some = {name: self._ladder(name) for name in [waiting.popleft() for _ in range(min(len(waiting), 512))]}
            tiered = [name for name, ladder in some.items() if ladder.tail is not None]
            for name, copy in zip(tiered, await self._ask_copies([CopyQuery(name) for name in tiered]), strict=True):
                counts.update({name: copy.count}) if copy else waiting.append(name)
            plain = {name: ladder for name, ladder in some.items() if ladder.tail is None}
            counted, stale = await count_each(self._context.peers, plain)
            for name in plain:
                # A ladder that lacks a damaged slot's keys gives stale answers.
                if name in counted and not stale:
                    counts[name] = sum(counted[name])
                else:
                    waiting.append(name)
            if not counts.keys() >= some.keys():
                await asyncio.sleep(_RETRY_S)
        return {name: count for name, count in counts.items() if count}

    async def _ask_copies(self, queries: list[CopyQuery]) -> list[CopyResult | None]:
        """None for a ladder whose copies are not all up to date."""
        results = await query_copies(self._context.peers, self._view, queries) if queries else []
        if isinstance(results, Gap):
            return [None] * len(queries)
        return [result if result.age_s is not None and not result.changes else None for result in results]

    async def _scan(self, jobs: list[_Job]) -> Iterator[tuple[_Job, Run]]:
        """The next keys of those jobs that get an answer."""
        asks, queries, plain, tiered = [], [], [], []
        for job in jobs:
            ladder, scans = self._ladder(job.name), [(job.cursor, job.wanted)]
            if ladder.tail is None:
                band, end = ladder.bands[index := ladder.index(job.cursor)], ladder.ends[index]
                asks.append((band, BandQuery(job.name, band.start, end, scans=scans)))
                plain.append(job)
            else:
                queries.append(CopyQuery(job.name, scans=scans))
                tiered.append(job)
        answers = zip(plain, asks, (await query_bands(self._context.peers, asks))[0], strict=True)
        copies = zip(tiered, await self._ask_copies(queries), strict=True)
        return chain(
            ((job, (found.scans[0], ask.end)) for job, (_, ask), found in answers if isinstance(found, BandResult)),
            ((job, copy.scans[0]) for job, copy in copies if copy),
        )

    async def _round(self, jobs: list[_Job]) -> list[Item]:
        read = []
        for job, (keys, edge) in await self._scan(jobs):
            job.cursor = keys[-1] + b"\0" if len(keys) == job.wanted else edge
            read.append((job, list(keys)))
        if len(read) < len(jobs):
            await asyncio.sleep(_RETRY_S)
        players = [list(map(job.writer.layout.player, keys)) for job, keys in read]
        asks = [(job.name, player) for (job, _), own in zip(read, players, strict=True) for player in own]
        found, items = iter(await self._records(asks)), []
        for (job, keys), own in zip(read, players, strict=True):
            records = list(islice(found, len(keys)))
            if job.writer.layout.key_each(records, own) != keys or job.cursor == END:
                log.error("%s cannot close, as its bands do not match its homes: run `verify --repair`", job.name)
                self._spoilt.add(period_of(job.name))
            else:
                items += job.writer.add(keys, records)
                if promotion := self._promotions.get(job.name):
                    await promotion.move(keys, last=not job.writer.left)
        return items

    async def _records(self, asks: list[tuple[str, bytes]]) -> list[bytes]:
        records, slots = [b""] * len(asks), slots_of(map(itemgetter(1), asks))
        left: Sequence[int] = range(len(asks))
        while left:
            by_home = self._view.by_home(left, slots.__getitem__)
            replies = await together(
                self._context.peers.attempt(incarnation, Lookup(picker(own)(asks)))
                for incarnation, own in by_home.items()
            )
            left = []
            for own, reply in zip(by_home.values(), replies, strict=True):
                for n, record in zip(own, reply.values if reply else repeat(None), strict=False):
                    if record is None:
                        left.append(n)
                    else:
                        records[n] = record
            if left:
                self._ladder(asks[left[0]][0])
                await asyncio.sleep(_RETRY_S)
        return records

    async def _shelve(self, items: Iterable[Item]) -> None:
        left = iter(items)
        while some := list(islice(left, _ROUND_LADDERS)):
            await shelve_items(self._context.store, some)
