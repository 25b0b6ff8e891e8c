"""The calls of LeaderboardService that list neighbours in a ladder: ListEntries and ListAround."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.keys import END
from rankband_core.targets import Target, Targets
from rankband_router.bands import Bands
from rankband_router.batcher import Answers, Batcher
from rankband_router.fields import at_most, known_precision, new_entries, player_id, ranks_of, write_details
from rankband_router.homes import Homes
from rankband_router.patience import WAIT_S, bands_not_ready, home_not_ready
from rankband_router.places import Places
from rankband_router.tokens import decode_token, encode_token
from rankband_router.walk import Walk

_NEIGHBOURS_DEFAULT = 2
# Top pages that are remembered for when their band is down.
_TOPS_MAX = 1_000
_TOP_SIZE_MAX = 200
# A page that may be marked does not wait out a failover just for its metadata.
_DETAILS_WAIT_S = 2.0


class _Token(NamedTuple):
    ladder: str
    key: bytes
    backward: bool


class _Query(NamedTuple):
    """All that a page depends on. Concurrent calls with equal queries share one answer."""

    ladder: str
    size: int
    start: bytes
    backward: bool
    offset: int
    details: bool
    exact: bool


class Pages:
    def __init__(self, context: Context, targets: Targets, homes: Homes, bands: Bands, places: Places) -> None:
        self._view = context.view
        self._targets = targets
        self._homes = homes
        self._bands = bands
        self._places = places
        self._batcher: Batcher[tuple[_Query, Target], asyncio.Task[api.ListEntriesResponse]] = Batcher(self._share)
        self._reading: dict[asyncio.Task[api.ListEntriesResponse], None] = {}
        self._tops: dict[_Query, api.Page] = {}

    def forget(self) -> None:
        self._tops = {}  # A read that is under way keeps the old one.

    def close(self) -> None:
        self._batcher.close()
        for task in self._reading:
            task.cancel()

    async def list_entries(self, request: api.ListEntriesRequest) -> api.ListEntriesResponse:
        target = await self._targets.find(request.ladder)
        size = at_most(request.page_size, "page_size", limits.PAGE_SIZE_MAX) or limits.PAGE_SIZE_DEFAULT
        start, backward = b"", False
        if request.page_token:
            if request.from_rank:
                raise invalid("from_rank", "cannot be given with a page token")
            name, start, backward = decode_token(request.page_token, _Token)
            target = self._targets.continued(target, request.ladder, name)
            if start > END:
                raise invalid("page_token", "belongs to another ladder")
        offset = max(at_most(request.from_rank, "from_rank", 2**48) - 1, 0)
        exact = known_precision(request.precision) == api.PRECISION_EXACT
        query = _Query(target.name, size, start, backward, offset, request.with_details, exact)
        [reading], _ = await self._batcher([(query, target)])
        return reading.result() if reading.done() else await asyncio.shield(reading)

    async def list_around(self, request: api.ListAroundRequest) -> api.ListAroundResponse:
        target, player = await self._targets.find(request.ladder), player_id(request.player)
        above, below = neighbours(request)
        exact = known_precision(request.precision) == api.PRECISION_EXACT
        [record], stale = await self._homes.lookup([(target.name, player)])
        if record is None or (exact and stale):
            raise home_not_ready()
        if not record:
            if stale:
                raise home_not_ready()
            raise Failure(Reason.PLAYER_NOT_RANKED, f"player: has no score in this ladder of {target.board.name}")
        # The home's record stands for the player, whichever of their keys the bands hold just now.
        key, seen = target.layout.key(record, player), {player}
        up, down = Walk(target, key, above, True, seen), Walk(target, key, below, False, seen)
        stale |= await self._walk([up, down], exact)
        if len(up.keys) + len(down.keys) < above + below:
            up.wanted, down.wanted = above + below - len(down.keys), above + below - len(up.keys)
            stale |= await self._walk([up, down], exact)
        assert up.origin
        reply = api.ListAroundResponse()
        keys = [*reversed(up.keys), key, *down.keys]
        reply.page.exact = up.whole and down.whole and not stale
        await self._fill(reply.page, target, keys, up.origin.before - len(up.keys), up.origin.total, exact)
        if request.with_details:
            await self._add_details(reply.page, target, keys, exact)
        return reply

    async def _share(self, asked: list[tuple[_Query, Target]]) -> Answers[asyncio.Task[api.ListEntriesResponse]]:
        tasks = {query: asyncio.create_task(self._read(query, target)) for query, target in dict(asked).items()}
        for task in tasks.values():
            self._reading[task] = None
            task.add_done_callback(self._forget)
        # Waiting lets the next batch gather; the limit keeps one slow page from holding up the others.
        await asyncio.wait(tasks.values(), timeout=0.02)
        return [tasks[query] for query, _ in asked], False

    def _forget(self, task: asyncio.Task[api.ListEntriesResponse]) -> None:
        del self._reading[task]
        if not task.cancelled():
            task.exception()  # Its callers may all have gone.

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
        assert walk.origin
        keys = walk.keys[::-1] if query.backward else walk.keys
        before = walk.origin.before - (len(keys) if query.backward else 0)
        reply = api.ListEntriesResponse()
        reply.page.exact = walk.whole and not stale
        await self._fill(reply.page, target, keys, before, walk.origin.total, query.exact, start)
        if query.details:
            await self._add_details(reply.page, target, keys, query.exact)
        if reply.page.exact and not (start or query.exact) and query.size <= _TOP_SIZE_MAX:
            tops.pop(query, None)
            tops[query] = reply.page
            if len(tops) > _TOPS_MAX:
                del tops[next(iter(tops))]
        return reply

    async def _walk(self, walks: list[Walk], exact: bool, wait: bool = True) -> bool:
        """Finishes the walks. True if what they read may be stale."""
        any_stale = False
        while going := [walk for walk in walks if not walk.done]:
            spots, stale = await self._bands.ask([walk.ask() for walk in going], exact, lambda _: not wait)
            any_stale |= stale
            for walk, spot in zip(going, spots, strict=True):
                if spot is None:
                    raise bands_not_ready()
                walk.take(spot)
        return any_stale

    async def _fill(
        self,
        page: api.Page,
        target: Target,
        keys: list[bytes],
        before: int,
        total: int,
        exact: bool,
        start: bytes = b"",
    ) -> None:
        """Writes neighbouring keys into a page. With no keys, its tokens lead on from `start`."""
        before = max(before, 0)
        ranks: Sequence[int]
        through = before + len(keys)
        if keys and self._view.dropped(target.name):
            # Final standings have a gap wherever a player was erased, so their ranks cannot be counted on.
            first, through, *ranks = await self._final_ranks(target, [keys[0], keys[-1], *map(target.place, keys)])
            before = first - 1
        else:
            tied = target.board.shared_ties and keys and before
            first = await self._shared_rank(page, target, keys[0], exact) if tied else before + 1
            ranks = ranks_of(target, keys, before + 1, min(first, before + 1))
        for entry, rank in zip(new_entries(page, target.layout, keys), ranks, strict=True):
            entry.rank = rank
        page.total = max(total if page.exact else self._places.total(target.name, total), through)
        page.ladder.CopyFrom(target.message)
        if target.period_end_us is not None:
            page.period_end_us = target.period_end_us
        if before:
            page.previous_page_token = encode_token(_Token(target.name, keys[0] if keys else start, True))
        if through < total or not page.exact:
            page.next_page_token = encode_token(_Token(target.name, keys[-1] + b"\0" if keys else start, False))

    async def _final_ranks(self, target: Target, keys: list[bytes]) -> list[int]:
        places = await self._places.of([(target.name, key, 0) for key in keys], api.PRECISION_EXACT)
        if None in places:
            raise bands_not_ready()
        return [place.rank for place in places if place]

    async def _shared_rank(self, page: api.Page, target: Target, key: bytes, exact: bool) -> int:
        """The first entry's tie may begin on an earlier page, in any band."""
        precision = api.PRECISION_EXACT if exact else api.PRECISION_UNSPECIFIED
        [place] = await self._places.of([(target.name, target.place(key), 0)], precision)
        if place is None:
            raise bands_not_ready()
        page.exact &= place.exact
        return place.rank

    async def _add_details(self, page: api.Page, target: Target, keys: list[bytes], exact: bool) -> None:
        layout = target.layout
        asks = [(target.name, layout.player(key)) for key in keys]
        records, names, stale = await self._homes.lookup_named(asks, True, WAIT_S if exact else _DETAILS_WAIT_S)
        if stale or None in records:
            if exact:
                raise home_not_ready()
            page.exact = False
        for entry, key, (_, player), record in zip(page.entries, keys, asks, records, strict=True):
            if name := names.get(player):
                entry.display_name = name.decode()
            if record and layout.key(record, player) == key:
                write_details(entry, layout, record)
            elif not target.board.random_ties:
                # The score has just changed, and the new one's metadata is not this one's.
                entry.time_us = layout.reached_us(key)


def neighbours(request: api.ListAroundRequest | api.WatchEntriesRequest) -> tuple[int, int]:
    """How many entries are wanted above the player, and below."""
    above = request.above if request.HasField("above") else _NEIGHBOURS_DEFAULT
    below = request.below if request.HasField("below") else _NEIGHBOURS_DEFAULT
    return at_most(above, "above", limits.NEIGHBOURS_MAX), at_most(below, "below", limits.NEIGHBOURS_MAX)
