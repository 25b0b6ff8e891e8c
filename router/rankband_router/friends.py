"""ListFriends: a player among their friends."""

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.targets import Targets
from rankband_router.fields import at_most, known_precision, player_id, write_details, write_score
from rankband_router.homes import Homes
from rankband_router.patience import bands_not_ready, home_not_ready
from rankband_router.places import Places


class Friends:
    def __init__(self, targets: Targets, homes: Homes, places: Places) -> None:
        self._targets = targets
        self._homes = homes
        self._places = places

    async def list_friends(self, request: api.ListFriendsRequest) -> api.ListFriendsResponse:
        target, player = await self._targets.find(request.ladder), player_id(request.player)
        at_most(len(request.friends), "friends", limits.FRIENDS_MAX)
        limit_max = limits.PAGE_SIZE_MAX if request.with_details else limits.FRIENDS_MAX + 1
        limit = at_most(request.limit, "limit", limit_max) or limit_max
        precision = known_precision(request.precision)
        players = list(dict.fromkeys([player, *map(str.encode, request.friends[:])]))
        for extreme in (min(players, key=len), max(players, key=len)):
            player_id(extreme.decode(), "friends")

        lookups = [(target.name, friend) for friend in players]
        records, names, stale = await self._homes.lookup_named(lookups, request.with_details)
        if None in records or (stale and precision == api.PRECISION_EXACT):
            raise home_not_ready()
        layout = target.layout
        ranked = {layout.key(record, friend): record for friend, record in zip(players, records, strict=True) if record}
        own_key = records[0] and layout.key(records[0], player)

        reply = api.ListFriendsResponse()
        page, new_entry, details, asks = reply.page, reply.page.entries.add, request.with_details, []
        last_place, friend_rank = b"", 0
        for position, key in enumerate(sorted(ranked), 1):
            if (place := key[: target.place_end]) != last_place:
                last_place, friend_rank = place, position
            if position <= limit or key == own_key:
                entry = new_entry()
                entry.player, entry.friend_rank = key[layout.reached_end :].decode(), friend_rank
                write_score(entry, layout, key)
                if details:
                    write_details(entry, layout, ranked[key], names.get(layout.player(key)))
                asks.append((target.name, place, 0))
        page.exact = not stale
        page.ladder.CopyFrom(target.message)
        if target.period_end_us is not None:
            page.period_end_us = target.period_end_us
        if not request.friend_ranks_only:
            await self._add_ranks(page, asks or [(target.name, b"", 0)], precision)
        return reply

    async def _add_ranks(
        self, page: api.Page, asks: list[tuple[str, bytes, int]], precision: api.Precision.ValueType
    ) -> None:
        places = [place for place in await self._places.of(asks, precision) if place]
        if len(places) < len(asks):
            raise bands_not_ready()
        for entry, place in zip(page.entries, places, strict=False):
            entry.rank = place.rank
        page.total = max(places[-1].total, page.entries[-1].rank if page.entries else 0)
        page.exact &= all(place.exact for place in places)
