"""The calls of LeaderboardService that list neighbours in a ladder: ListEntries and ListAround."""

import asyncio
from collections import defaultdict
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Target, Targets
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.keys import END
from rankband_core.peers.positions import PositionQuery
from rankband_router.backends.bands import Bands
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.fields import at_most, known_precision, player_id
from rankband_router.codec.page_tokens import decode_token
from rankband_router.read.page_builder import PageBuilder, Token
from rankband_router.read.page_reader import Walk
from rankband_router.scheduler.bursts import Bursts
from rankband_router.scheduler.scheduler import too_many_waiting
from rankband_router.scheduler.retry import WAIT_S, NoTime, bands_not_ready, home_not_ready

_NEIGHBOURS_DEFAULT = 2
# Top pages that are remembered for when their band is down.
_TOPS_MAX = 1_000
_TOP_SIZE_MAX = 200
# A page that may be marked does not wait out a failover just for its metadata.
_DETAILS_WAIT_S = 2.0
# Waiting for a burst's pages lets the next burst gather; the limit keeps one slow page from holding up the others.
_SHARED_WAIT_S = 0.02

_Reading = asyncio.Task[api.ListEntriesResponse]


class _Query(NamedTuple):
    """All that a page depends on. Concurrent calls with equal queries share one answer."""

    ladder: str
    size: int
    start: bytes
    backward: bool
    offset: int
    details: bool
    exact: bool


class _Around(Struct, gc=False):
    index: int
    target: Target
    player: bytes
    above: int
    below: int


class Pages:
    def __init__(self, context: Context, targets: Targets, homes: Homes, bands: Bands, places: RankResolver) -> None:
        self._view = context.view
        self._targets = targets
        self._homes = homes
        self._bands = bands
        self._places = places
        self._reading: dict[_Reading, None] = {}
        self._tops: dict[_Query, api.Page] = {}
        self.list_entries: Bursts[None, api.ListEntriesRequest, api.ListEntriesResponse]
        self.list_entries = Bursts(lambda _: None, self._list_each)
        # A period that is named may be in the store, which calls about others must not wait for.
        kind_of = attrgetter("precision", "with_details", "ladder.period")
        self.list_around = Bursts(kind_of, self._around_each, _around_size)

    def forget(self) -> None:
        self._tops = {}  # A read that is under way keeps the old one.

    def close(self) -> None:
        for task in self._reading:
            task.cancel()

    async def _list_each(
        self, _: None, requests: list[api.ListEntriesRequest], no_wait: bool
    ) -> list[_Reading | Failure]:
        spellings = [request.SerializeToString() for request in requests]
        different = dict(zip(spellings, requests, strict=True))
        targets = await self._targets.find_each([request.ladder for request in different.values()], no_wait)
        readings: dict[_Query, _Reading] = {}
        replies: dict[bytes, _Reading | Failure] = {}
        for (spelling, request), found in zip(different.items(), targets, strict=True):
            try:
                if isinstance(found, Failure):
                    raise found.with_traceback(None)
                query, target = self._query(request, found)
                if len(self._reading) >= limits.CALLS_IN_FLIGHT_MAX:  # They go on when their callers give up.
                    raise too_many_waiting()
            except Failure as failure:
                replies[spelling] = failure
                continue
            if query not in readings:
                task = readings[query] = asyncio.create_task(self._read(query, target))
                self._reading[task] = None
                task.add_done_callback(self._reading.pop)
            replies[spelling] = readings[query]
        if readings:
            await asyncio.wait(readings.values(), timeout=_SHARED_WAIT_S)
        return list(map(replies.__getitem__, spellings))

    def _query(self, request: api.ListEntriesRequest, target: Target) -> tuple[_Query, Target]:
        size = at_most(request.page_size, "page_size", limits.PAGE_SIZE_MAX) or limits.PAGE_SIZE_DEFAULT
        start, backward = b"", False
        if request.page_token:
            if request.from_rank:
                raise invalid("from_rank", "cannot be given with a page token")
            name, start, backward = decode_token(request.page_token, Token)
            target = self._targets.continued(target, request.ladder, name)
            if start > END:
                raise invalid("page_token", "belongs to another ladder")
        offset = max(at_most(request.from_rank, "from_rank", 2**48) - 1, 0)
        exact = known_precision(request.precision) == api.PRECISION_EXACT
        return _Query(target.name, size, start, backward, offset, request.with_details, exact), target

    async def _read(self, query: _Query, target: Target) -> api.ListEntriesResponse:
        tops = self._tops
        start = await self._bands.key_at(target.name, query.offset) if query.offset else query.start
        walk, last_known = Walk(target, start, query.size, query.backward, set()), tops.get(query)
        try:
            stale = await self._walk([walk], query.exact, wait=last_known is None)
        except Failure:
            if last_known is None or tops is not self._tops:
                raise
            reply = api.ListEntriesResponse(page=last_known)
            reply.page.exact = False
            return reply
        assert walk.before is not None
        keys, before = (walk.keys[::-1], walk.before - len(walk.keys)) if query.backward else (walk.keys, walk.before)
        reply = api.ListEntriesResponse()
        draft = PageBuilder(reply.page, target, keys, before, walk.total, walk.whole and not stale, start)
        await self._finish([draft], query.exact, query.details)
        if reply.page.exact and not (start or query.exact) and query.size <= _TOP_SIZE_MAX:
            tops.pop(query, None)
            tops[query] = reply.page
            if len(tops) > _TOPS_MAX:
                del tops[next(iter(tops))]
        return reply

    async def _around_each(
        self, kind: tuple[api.Precision.ValueType, bool, str], requests: list[api.ListAroundRequest], no_wait: bool
    ) -> list[api.ListAroundResponse | Failure]:
        exact = known_precision(kind[0]) == api.PRECISION_EXACT
        targets = await self._targets.find_each([request.ladder for request in requests], no_wait)
        replies: dict[int, api.ListAroundResponse | Failure] = {}
        calls = []
        for n, (request, target) in enumerate(zip(requests, targets, strict=True)):
            try:
                if isinstance(target, Failure):
                    raise target.with_traceback(None)
                calls.append(_Around(n, target, player_id(request.player), *neighbours(request)))
            except Failure as failure:
                replies[n] = failure
        asks = [(call.target.name, call.player) for call in calls]
        records, stale = await self._homes.lookup(asks, 0 if no_wait else WAIT_S) if asks else ([], False)
        going = []
        for call, record in zip(calls, records, strict=True):
            if record is None or (stale and (exact or not record)):
                replies[call.index] = home_not_ready()
            elif not record:
                message = f"player: has no score in this ladder of {call.target.board.name}"
                replies[call.index] = Failure(Reason.PLAYER_NOT_RANKED, message)
            else:
                # The home's record stands for the player, whichever of their keys the bands hold just now.
                key, seen = call.target.layout.key(record, call.player), {call.player}
                up, down = (
                    Walk(call.target, key, call.above, True, seen),
                    Walk(call.target, key, call.below, False, seen),
                )
                going.append((call, key, up, down))
        stale |= await self._walk([walk for _, _, up, down in going for walk in (up, down)], exact, no_wait=no_wait)
        short = []
        for call, _, up, down in going:
            if len(up.keys) + len(down.keys) < (size := call.above + call.below):
                up.wanted, down.wanted = size - len(down.keys), size - len(up.keys)
                short += [walk for walk in (up, down) if not walk.done]
        stale |= await self._walk(short, exact, no_wait=no_wait)
        drafts = []
        for call, key, up, down in going:
            assert up.before is not None
            replies[call.index] = reply = api.ListAroundResponse()
            keys, whole = [*up.keys[::-1], key, *down.keys], up.whole and down.whole and not stale
            drafts.append(PageBuilder(reply.page, call.target, keys, up.before - len(up.keys), up.total, whole))
        await self._finish(drafts, exact, kind[1], no_wait)
        return [replies[n] for n in range(len(requests))]

    async def _walk(self, walks: list[Walk], exact: bool, wait: bool = True, no_wait: bool = False) -> bool:
        """Finishes the walks. True if what they read may be stale."""
        any_stale = False
        while walks:
            by_ladder: defaultdict[str, list[Walk]] = defaultdict(list)
            for walk in walks:
                by_ladder[walk.target.name].append(walk)
            asks = [
                PositionQuery(name, [walk.cursor for walk in own if walk.before is None], [walk.scan() for walk in own])
                for name, own in by_ladder.items()
            ]
            found, stale = await self._bands.ask(asks, exact, lambda _: not wait, no_wait)
            any_stale |= stale
            for own, positions in zip(by_ladder.values(), found, strict=True):
                before = iter(positions.before)
                for walk, run in zip(own, positions.runs, strict=True):
                    if positions.gap or not run:
                        raise bands_not_ready()
                    if walk.before is None:
                        walk.before, walk.total = next(before), positions.total
                    walk.whole &= positions.whole
                    walk.take(run)
            walks = [walk for walk in walks if not walk.done]
        return any_stale

    async def _finish(self, drafts: list[PageBuilder], exact: bool, details: bool, no_wait: bool = False) -> None:
        final = {name for name in {draft.target.name for draft in drafts} if self._view.dropped(name)}
        asks = [draft.ask(draft.target.name in final) for draft in drafts]
        precision, wanted = api.PRECISION_EXACT if exact else api.PRECISION_UNSPECIFIED, list(filter(None, asks))
        rankings = await self._places.of(wanted, precision, no_wait=no_wait) if wanted else []
        if any(0 in ranking.ranks for ranking in rankings):
            raise bands_not_ready()
        found = iter(rankings)
        for draft, ask in zip(drafts, asks, strict=True):
            draft.write(ask and next(found), self._places.total(draft.target.name, draft.total))
        if details:
            await self._add_details(drafts, exact, no_wait)

    async def _add_details(self, drafts: list[PageBuilder], exact: bool, no_wait: bool) -> None:
        asks = [(draft.target.name, draft.target.layout.player(key)) for draft in drafts for key in draft.keys]
        wait_s = 0 if no_wait else WAIT_S if exact else _DETAILS_WAIT_S
        records, names, stale = await self._homes.lookup_named(asks, True, wait_s)
        stale |= None in records
        if stale and (no_wait or exact):
            raise NoTime if no_wait else home_not_ready()
        found = iter(records)
        for draft in drafts:
            draft.write_details(list(islice(found, len(draft.keys))), names)
            if stale:
                draft.page.exact = False


def _around_size(request: api.ListAroundRequest) -> int:
    """Keeps a burst of large pages short."""
    return 1 + min(request.above + request.below, 2 * limits.NEIGHBOURS_MAX) // 4


def neighbours(request: api.ListAroundRequest | api.WatchEntriesRequest) -> tuple[int, int]:
    """How many entries are wanted above the player, and below."""
    above = request.above if request.HasField("above") else _NEIGHBOURS_DEFAULT
    below = request.below if request.HasField("below") else _NEIGHBOURS_DEFAULT
    return at_most(above, "above", limits.NEIGHBOURS_MAX), at_most(below, "below", limits.NEIGHBOURS_MAX)
