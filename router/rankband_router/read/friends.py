"""ListFriends: a player among their friends."""

from functools import partial
from itertools import chain, repeat

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Targets
from rankband_core.model.leagues import is_seated
from rankband_router.backends.group_ranks import ask_ranks, precision_for, shown_ranks, write_labels
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import Ranking, RankResolver
from rankband_router.codec.fields import (
    add_entries,
    at_most,
    below_live_top,
    known_precision,
    player_id,
    ranks_of,
    write_details,
)
from rankband_router.scheduler.retry import bands_not_ready, home_not_ready, retrying


class Friends:
    def __init__(self, context: Context, targets: Targets, homes: Homes, places: RankResolver) -> None:
        self._context = context
        self._targets = targets
        self._homes = homes
        self._places = places

    async def list_friends(self, request: api.ListFriendsRequest) -> api.ListFriendsResponse:
        return await retrying(self._context, partial(self._attempt, request))

    async def _attempt(self, request: api.ListFriendsRequest, left_s: float) -> api.ListFriendsResponse:
        target, player = await self._targets.find(request.ladder), player_id(request.player)
        at_most(len(request.friends), "friends", limits.FRIENDS_MAX)
        limit_max = limits.PAGE_SIZE_MAX if request.with_details else limits.FRIENDS_MAX + 1
        limit = at_most(request.limit, "limit", limit_max) or limit_max
        precision = known_precision(request.precision)
        players = list(dict.fromkeys(chain([player], map(str.encode, request.friends))))
        for length in set(map(len, players)):
            player_id("." * length, "friends")

        lookups = list(zip(repeat(target.name), players))
        records, names, stale = await self._homes.lookup_named(lookups, request.with_details)
        if None in records or (stale and precision == api.PRECISION_EXACT):
            raise home_not_ready()
        layout = target.layout
        keys = layout.keys(records, players)
        keys.sort()
        if layout.seat_end:  # Friends are compared by league and score, whatever their groups.
            keys.sort(key=lambda key: (not is_seated(key), key[:1], key[layout.seat_end :]))
        friend_ranks = ranks_of(target, keys, 1, 1)
        if len(keys) > limit:
            own = keys.index(layout.key(records[0], player)) if records[0] else 0
            kept = [*range(limit), own] if own >= limit else range(limit)
            keys, friend_ranks = [keys[n] for n in kept], [friend_ranks[n] for n in kept]

        reply = api.ListFriendsResponse()
        page = reply.page
        add_entries(page, layout, keys, friend_ranks, among_friends=True)
        if request.with_details:
            record_of = dict(zip(players, records, strict=True))
            for entry, friend in zip(page.entries, map(layout.player, keys), strict=True):
                write_details(entry, layout, record_of[friend] or b"", names.get(friend))
        page.exact = not stale
        page.ladder.CopyFrom(target.message)
        if target.period_end_us is not None:
            page.period_end_us = target.period_end_us
        if not request.friend_ranks_only:
            ask = ask_ranks(target, target.places(keys or [b""]))
            [found] = await self._places.of([ask], precision_for(target, precision), left_s)
            if precision == api.PRECISION_EXACT and any(found.estimates):
                raise below_live_top()
            _add_ranks(page, shown_ranks(target, found))
            if found.exact and target.name in self._context.view.tiered and any(found.estimates):
                page.age_s = max([estimate[2] for estimate in found.estimates if estimate])
            for entry, key in zip(page.entries, keys, strict=True) if target.board.labelled else ():
                write_labels(entry, target.board, key, entry.rank, page.total)
            if target.board.leagues:
                page.total = found.totals[0]
        return reply


def _add_ranks(page: api.Page, ranking: Ranking) -> None:
    if 0 in ranking.ranks:
        raise bands_not_ready()
    for entry, rank in zip(page.entries, ranking.ranks, strict=False):
        entry.rank = rank
    page.total = max(ranking.totals[-1], page.entries[-1].rank if page.entries else 0)
    page.exact &= ranking.exact and not any(ranking.estimates)
