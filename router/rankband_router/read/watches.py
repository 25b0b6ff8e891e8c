"""WatchEntries. Watchers of one view share one poll and one serialized reply, and nothing is queued for any of them."""

import asyncio
from collections.abc import AsyncIterator
from typing import NamedTuple

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.targets import Target, Targets
from rankband_core.errors import Failure, Reason, as_failure, invalid
from rankband_router.codec.fields import at_most, player_id
from rankband_router.read.leagues import LeagueGroups, leagues_in
from rankband_router.read.pages import Pages, neighbours
from rankband_router.read.ranks import Ranks

_POLL_S = 0.25
# Polls slow down so as to read no more entries than this a second, which leaves most of a core for other calls.
_ENTRIES_PER_S = 40_000
_POLL_COST_ENTRIES = 20
_STOPPING = "this router is stopping; watch again"
# The last two are the gap between two seasons or rounds.
_PASSING = (Reason.NOT_READY, Reason.OVERLOADED, Reason.OUTCOME_UNKNOWN, Reason.NOT_POSSIBLE, Reason.NOT_STARTED)


class _Query(NamedTuple):
    board_id: str
    window: pb.Window.ValueType
    period: str  # empty follows the current one
    segment: str
    player: str
    above: int
    size: int
    details: bool
    league: bool


class SharedReply(NamedTuple):
    message: api.WatchEntriesResponse
    data: bytes

    def SerializeToString(self) -> bytes:
        return self.data


class _View:
    def __init__(self) -> None:
        self.state: SharedReply | Failure | None = None
        self.watchers: set[asyncio.Event] = set()
        self.polling: asyncio.Task[None]

    def show(self, state: SharedReply | Failure) -> None:
        self.state = state
        for changed in self.watchers:
            changed.set()

    def show_page(self, page: api.Page) -> None:
        reply = api.WatchEntriesResponse(page=page)
        data = reply.SerializeToString()
        if not isinstance(self.state, SharedReply) or self.state.data != data:
            self.show(SharedReply(reply, data))


class Watches:
    def __init__(self, targets: Targets, pages: Pages, ranks: Ranks, leagues: LeagueGroups) -> None:
        self._leagues = leagues
        self._targets = targets
        self._pages = pages
        self._ranks = ranks
        self._views: dict[_Query, _View] = {}
        self._watchers = 0
        self._entries = 0
        self._erasures = 0
        self._closed = False

    def forget(self) -> None:
        """After an erasure, no page that was read before it is sent again, even as the last known."""
        self._erasures += 1
        for view in () if self._closed else self._views.values():
            view.state = None

    def close(self) -> None:
        self._closed = True
        for view in self._views.values():
            view.polling.cancel()
            view.show(Failure(Reason.NOT_READY, _STOPPING))

    async def watch_entries(self, request: api.WatchEntriesRequest) -> AsyncIterator[SharedReply]:
        target = await (self._leagues if request.league else self._targets).find(request.ladder)
        query = _query(request, target)
        if self._closed:
            raise Failure(Reason.NOT_READY, _STOPPING)
        if self._watchers >= limits.WATCHERS_MAX:
            raise Failure(Reason.OVERLOADED, f"a router takes at most {limits.WATCHERS_MAX:,} watchers; add a router")
        view, changed = self._views.get(query) or self._open(query, target.board.name), asyncio.Event()
        view.watchers.add(changed)
        self._watchers += 1
        sent = None
        try:
            while True:
                changed.clear()
                if isinstance(view.state, Failure):
                    raise Failure(view.state.reason, str(view.state))
                if view.state and view.state.data != sent:
                    sent = view.state.data
                    yield view.state
                await changed.wait()
        finally:
            self._watchers -= 1
            view.watchers.remove(changed)
            if not view.watchers:
                view.polling.cancel()
                self._forget(query, view)

    def _open(self, query: _Query, board: str) -> _View:
        if len(self._views) >= limits.WATCHED_VIEWS_MAX or self._entries + query.size > limits.WATCHED_ENTRIES_MAX:
            most = f"{limits.WATCHED_VIEWS_MAX:,} different views, of {limits.WATCHED_ENTRIES_MAX:,} entries in all"
            raise Failure(Reason.OVERLOADED, f"a router watches at most {most}; add a router")
        view = self._views[query] = _View()
        self._entries += query.size
        ladder = pb.Ladder(board=board, window=query.window, period=query.period, segment=query.segment)
        view.polling = asyncio.create_task(self._poll(query, ladder, view))
        return view

    def _forget(self, query: _Query, view: _View) -> None:
        if self._views.get(query) is view:
            del self._views[query]
            self._entries -= query.size

    async def _poll(self, query: _Query, ladder: pb.Ladder, view: _View) -> None:
        while True:
            try:
                erasures, page = self._erasures, await self._read(query, ladder)
                if erasures == self._erasures:
                    view.show_page(page)
            except Exception as error:  # It is the watchers' to report.
                failure = as_failure(error)
                if failure.reason not in _PASSING or not isinstance(view.state, SharedReply):
                    self._forget(query, view)
                    view.show(failure)
                    return
                last_known = api.Page()
                last_known.CopyFrom(view.state.message.page)
                last_known.exact = False
                view.show_page(last_known)
            load_s = (self._entries + _POLL_COST_ENTRIES * len(self._views)) / _ENTRIES_PER_S
            await asyncio.sleep(max(_POLL_S, load_s))

    async def _read(self, query: _Query, ladder: pb.Ladder) -> api.Page:
        """The ladder is chosen anew each time, which is how a watch follows the current period."""
        if (await self._targets.board(ladder.board)).id != query.board_id:
            raise Failure(Reason.BOARD_NOT_FOUND, f"board: {ladder.board} was deleted, and another has its name")
        if query.league:
            own = api.GetLeagueRequest(ladder=ladder, player=query.player, with_details=query.details)
            return (await self._leagues.get_league(own)).page
        if not query.player:
            top = api.ListEntriesRequest(ladder=ladder, page_size=query.size, with_details=query.details)
            return (await self._pages.list_entries(top)).page
        target, below = await self._targets.find(ladder), query.size - query.above - 1
        around = api.ListAroundRequest(
            ladder=target.message, player=query.player, above=query.above, below=below, with_details=query.details
        )
        try:
            return (await self._pages.list_around(around)).page
        except Failure as failure:
            if failure.reason is not Reason.PLAYER_NOT_RANKED:
                raise
        rank = (await self._ranks.get_rank(api.GetRankRequest(ladder=target.message, player=query.player))).rank
        return api.Page(total=rank.total, exact=rank.exact, ladder=target.message, period_end_us=target.period_end_us)


def _query(request: api.WatchEntriesRequest, target: Target) -> _Query:
    """With the defaults filled in, so that two spellings of a view share it."""
    if request.league:
        player_id(request.player)
        if request.page_size or request.HasField("above") or request.HasField("below"):
            raise invalid("league", "watches a whole group, so it takes no size")
        above, size = 0, leagues_in(target).group_size
    elif request.player:
        player_id(request.player)
        if request.page_size:
            raise invalid("page_size", "cannot be given with a player: use `above` and `below`")
        above, below = neighbours(request)
        size = above + below + 1
    elif request.HasField("above") or request.HasField("below"):
        raise invalid("player", "is needed with `above` or `below`")
    else:
        above, size = 0, at_most(request.page_size, "page_size", limits.PAGE_SIZE_MAX) or limits.PAGE_SIZE_DEFAULT
    ladder = target.message
    period = ladder.period if request.ladder.period else ""
    return _Query(
        target.board.id,
        ladder.window,
        period,
        ladder.segment,
        request.player,
        above,
        size,
        request.with_details,
        request.league,
    )
