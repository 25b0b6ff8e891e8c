"""The calls of LeaderboardService that list neighbours in a ladder: ListEntries and ListAround."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Target, Targets
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.keys import END
from rankband_core.model.leagues import is_seated
from rankband_core.peers.band_queries import Gap, in_groups
from rankband_core.peers.positions import PositionQuery
from rankband_router.backends.bands import Bands
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.fields import at_most, below_live_top, known_precision, player_id
from rankband_router.codec.page_tokens import decode_token
from rankband_router.read.page_builder import PageBuilder, Token
from rankband_router.read.page_reader import Walk
from rankband_router.scheduler.retry import WAIT_S, bands_not_ready, home_not_ready
from rankband_router.scheduler.scheduler import Scheduler

_NEIGHBOURS_DEFAULT = 2
# Top pages that are remembered for when their band is down.
_TOPS_MAX = 1_000
_TOP_SIZE_MAX = 200
# A page that may be marked does not wait out a failover just for its metadata.
_DETAILS_WAIT_S = 2.0
# So many entries of a page cost about as much as one rank.
_ENTRIES_AN_ITEM = 8
# Whether it must be exact, whether details are wanted, and what names its period: that may be in the store, which calls
# about other periods must not wait for.
_Kind = tuple[bool, bool, str | bool]


class _Query(NamedTuple):
    """All that a page depends on. Concurrent calls with equal queries share one answer."""

    ladder: str
    size: int
    start: bytes
    backward: bool
    offset: int
    details: bool
    exact: bool


class _Around(NamedTuple):
    target: Target
    player: bytes
    above: int
    below: int


class _Reading(Struct, eq=False):
    """One page on its way through the stages. Each stage passes over a reading that has failed."""

    page: api.Page
    target: Target
    walks: list[Walk] = []
    builder: PageBuilder | None = None
    failure: Failure | None = None
    gap: Gap | None = None  # why a walk failed
    age_s: float | None = None  # of the tail, if a walk has read it


class Pages:
    def __init__(self, context: Context, targets: Targets, homes: Homes, bands: Bands, places: RankResolver) -> None:
        self._view = context.view
        self._targets = targets
        self._homes = homes
        self._bands = bands
        self._places = places
        self._tops: dict[_Query, api.Page] = {}
        self._lists: Scheduler[_Kind, tuple[_Query, Target], api.ListEntriesResponse]
        self._arounds: Scheduler[_Kind, _Around, api.ListAroundResponse]
        self._lists, self._arounds = Scheduler(context, self._attempt_lists), Scheduler(context, self._attempt_arounds)

    def forget(self) -> None:
        self._tops = {}  # A read that is under way keeps the old one.

    def close(self) -> None:
        self._lists.close()
        self._arounds.close()

    async def list_entries(self, request: api.ListEntriesRequest) -> api.ListEntriesResponse:
        query, target = self._query(request, await self._targets.find(ladder := request.ladder))
        kind = query.exact, query.details, ladder.period or bool(query.start)
        return await self._lists.run(kind, (query, target), 1 + query.size // _ENTRIES_AN_ITEM, shared=query)

    async def list_around(self, request: api.ListAroundRequest) -> api.ListAroundResponse:
        kind = known_precision(request.precision) == api.PRECISION_EXACT, request.with_details, request.ladder.period
        call = _Around(await self._targets.find(request.ladder), player_id(request.player), *neighbours(request))
        return await self._arounds.run(kind, call, 1 + (call.above + call.below) // _ENTRIES_AN_ITEM)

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

    async def _attempt_lists(
        self, kind: _Kind, calls: list[tuple[_Query, Target]], left_s: float
    ) -> list[api.ListEntriesResponse | Failure]:
        tops, targets = self._tops, dict(calls)
        replies = {query: api.ListEntriesResponse() for query in targets}
        readings = {query: _Reading(replies[query].page, target) for query, target in targets.items()}
        by_rank = [query for query in targets if query.offset]
        found = in_groups(lambda query: self._bands.key_at(query.ladder, query.offset), by_rank)
        starts = dict(zip(by_rank, [key async for key in found], strict=True))
        for query, reading in readings.items():
            if (start := starts.setdefault(query, query.start)) is None:
                reading.failure = bands_not_ready()
            else:
                reading.walks = [Walk(reading.target, start, query.size, query.backward, set())]
        stale = await self._walk(readings.values(), kind[0], left_s)
        for query, reading in readings.items():
            if not reading.failure:
                [walk] = reading.walks
                assert walk.before is not None
                keys, before = (
                    (walk.keys[::-1], walk.before - len(walk.keys)) if query.backward else (walk.keys, walk.before)
                )
                exact, start = walk.whole and not stale, starts[query] or b""
                reading.builder = PageBuilder(reading.page, reading.target, keys, before, walk.total, exact, start)
        await self._finish(readings.values(), kind, left_s)
        for query, reading in readings.items():
            if reading.gap and (reading.gap is Gap.DOWN or not left_s) and query in tops and tops is self._tops:
                reading.page.CopyFrom(tops[query])
                reading.page.exact, reading.failure = False, None
            elif (
                reading.page.exact
                and not (reading.failure or starts[query] or query.exact)
                and query.size <= _TOP_SIZE_MAX
            ):
                tops.pop(query, None)
                tops[query] = reading.page
                if len(tops) > _TOPS_MAX:
                    del tops[next(iter(tops))]
        return [readings[query].failure or replies[query] for query, _ in calls]

    async def _attempt_arounds(
        self, kind: _Kind, calls: list[_Around], left_s: float
    ) -> list[api.ListAroundResponse | Failure]:
        replies, exact = [api.ListAroundResponse() for _ in calls], kind[0]
        readings = [_Reading(reply.page, call.target) for call, reply in zip(calls, replies, strict=True)]
        records, stale = await self._homes.lookup([(call.target.name, call.player) for call in calls])
        if stale and len(calls) > 1:  # It may be only one call's home that is.
            raise home_not_ready()
        going = []
        for (target, player, above, below), reading, record in zip(calls, readings, records, strict=True):
            if record is None or (stale and (exact or not record)):
                reading.failure = home_not_ready()
            elif not record:
                message = f"player: has no score in this ladder of {target.board.name}"
                reading.failure = Failure(Reason.PLAYER_NOT_RANKED, message)
            elif target.board.leagues and not is_seated(record):
                message = f"player: gets a group once the last period of {target.board.name} is final"
                reading.failure = Failure(Reason.PLAYER_NOT_RANKED, message)
            else:
                window = above, below
                if target.board.leagues:  # The whole group is read, so that its ranks are of one instant.
                    above = below = target.board.leagues.group_size - 1
                # The home's record stands for the player, whichever of their keys the bands hold just now.
                key, seen = target.layout.key(record, player), {player}
                reading.walks = [Walk(target, key, above, True, seen), Walk(target, key, below, False, seen)]
                going.append((reading, key, above + below, window))
        stale |= await self._walk(readings, exact, left_s)
        short = []
        for reading, _, size, _ in going:
            up, down = reading.walks
            if len(up.keys) + len(down.keys) < size:
                up.wanted, down.wanted = size - len(down.keys), size - len(up.keys)
                short.append(reading)
        stale |= await self._walk(short, exact, left_s)
        for reading, key, _, window in going:
            if not reading.failure:
                up, down = reading.walks
                assert up.before is not None
                keys, whole = [*up.keys[::-1], key, *down.keys], up.whole and down.whole and not stale
                reading.builder = PageBuilder(
                    reading.page, reading.target, keys, up.before - len(up.keys), up.total, whole
                )
                if reading.target.board.leagues:
                    reading.builder.keep_group(key, *window)
        await self._finish(readings, kind, left_s)
        return [reading.failure or reply for reading, reply in zip(readings, replies, strict=True)]

    async def _walk(self, readings: Iterable[_Reading], exact: bool, left_s: float) -> bool:
        """Finishes the walks. True if what they read may be stale."""
        going, any_stale = [(one, walk) for one in readings for walk in one.walks], False
        while going := [pair for pair in going if not pair[0].failure and (pair[1].before is None or not pair[1].done)]:
            by_ladder: defaultdict[str, list[tuple[_Reading, Walk]]] = defaultdict(list)
            for pair in going:
                by_ladder[pair[0].target.name].append(pair)
            asks = [
                PositionQuery(
                    name, [walk.cursor for _, walk in own if walk.before is None], [walk.scan() for _, walk in own]
                )
                for name, own in by_ladder.items()
            ]
            found, stale = await self._bands.ask(asks, exact, bool(left_s))
            any_stale |= stale
            for own, positions in zip(by_ladder.values(), found, strict=True):
                before = iter(positions.before)
                for (reading, walk), run in zip(own, positions.runs, strict=True):
                    if walk.before is None:
                        walk.before, walk.total = next(before), positions.total
                    if run is None or walk.before is None:
                        reading.failure, reading.gap = bands_not_ready(), positions.gap
                    else:
                        walk.whole &= positions.whole
                        walk.take(run)
                for (reading, walk), age_s in zip(own, positions.ages_s, strict=False):
                    if age_s is not None:
                        reading.age_s, walk.whole = age_s, False
                        reading.failure = below_live_top() if exact else reading.failure
        return any_stale

    async def _finish(self, readings: Iterable[_Reading], kind: _Kind, left_s: float) -> None:
        """Writes the pages whose keys have been read."""
        (exact, details, _), going = kind, [(one, one.builder) for one in readings if one.builder]
        final = {name for name in {builder.target.name for _, builder in going} if self._view.dropped(name)}
        asks = [builder.ask(builder.target.name in final) for _, builder in going]
        precision, wanted = api.PRECISION_EXACT if exact else api.PRECISION_UNSPECIFIED, list(filter(None, asks))
        rankings = iter(await self._places.of(wanted, precision, left_s) if wanted else ())
        for (reading, builder), ask in zip(going, asks, strict=True):
            if (ranking := ask and next(rankings)) and not builder.can_use(ranking):
                reading.failure = bands_not_ready()
            elif exact and ranking and any(ranking.estimates):  # The live top has shrunk since the keys were read.
                reading.failure = below_live_top()
            else:
                if reading.age_s is not None:  # A guessed position must not take the page past the last rank.
                    builder.before = min(builder.before, builder.total - len(builder.keys))
                builder.write(ranking, self._places.total(builder.target.name, builder.total))
                if reading.age_s is not None:
                    builder.write_age(reading.age_s, ended=reading.walks[-1].cursor == END)
        if details:
            await self._add_details([pair for pair in going if not pair[0].failure], exact, left_s)

    async def _add_details(self, going: list[tuple[_Reading, PageBuilder]], exact: bool, left_s: float) -> None:
        asks = [(one.target.name, one.target.layout.player(key)) for _, one in going for key in one.keys]
        records, names, stale = await self._homes.lookup_named(asks, True)
        found, patient = iter(records), exact or left_s > WAIT_S - _DETAILS_WAIT_S
        for reading, builder in going:
            builder.write_details(own := list(islice(found, len(builder.keys))), names)
            if stale or None in own:
                builder.page.exact = False
                reading.failure = home_not_ready() if patient else None


def neighbours(request: api.ListAroundRequest | api.WatchEntriesRequest) -> tuple[int, int]:
    """How many entries are wanted above the player, and below."""
    above = request.above if request.HasField("above") else _NEIGHBOURS_DEFAULT
    below = request.below if request.HasField("below") else _NEIGHBOURS_DEFAULT
    return at_most(above, "above", limits.NEIGHBOURS_MAX), at_most(below, "below", limits.NEIGHBOURS_MAX)
