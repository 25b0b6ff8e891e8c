"""ListFriends: a player among their friends."""

from functools import partial
from itertools import chain, repeat

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Targets
from rankband_core.model.leagues import is_seated
from rankband_router.backends.group_ranks import ask_ranks, labels_of, precision_for, shown_ranks
from rankband_router.backends.homes import Homes
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.entries import add_entries, details_of, entries_of, friend_ranks_of
from rankband_router.codec.fields import (
    at_most,
    below_live_top,
    known_precision,
    player_id,
    ranks_of,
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
        page.exact, ranks = not stale, [0] * len(keys)
        page.ladder.CopyFrom(target.message)
        if target.period_end_us is not None:
            page.period_end_us = target.period_end_us
        if not request.friend_ranks_only:
            ask = ask_ranks(target, target.places(keys or [b""]))
            [found] = await self._places.of([ask], precision_for(target, precision), left_s)
            if precision == api.PRECISION_EXACT and any(found.estimates):
                raise below_live_top()
            ranking = shown_ranks(target, found)
            if 0 in ranking.ranks:
                raise bands_not_ready()
            ranks = ranking.ranks[: len(keys)]
            total = max(ranking.totals[-1], ranks[-1] if ranks else 0)
            page.total = found.totals[0] if target.board.leagues else total
            page.exact &= ranking.exact and not any(ranking.estimates)
        friends = list(map(layout.player, keys))
        parts = [entries_of(layout, keys, friends, ranks), friend_ranks_of(friend_ranks)]
        if request.with_details:
            record_of = dict(zip(players, records, strict=True))
            parts.append([details_of(layout, record_of[friend] or b"", names.get(friend)) for friend in friends])
        if target.board.labelled and not request.friend_ranks_only:
            parts.append(list(map(partial(labels_of, pb.Entry, target.board), keys, ranks, repeat(total))))
        add_entries(page, list(map(b"".join, zip(*parts, strict=True))))
        return reply
