"""The ranks that a request's writes led to, and those they came from."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.formats import Effect
from rankband_core.targets import Target
from rankband_router.fields import write_score
from rankband_router.places import Places


class Fed(Struct, gc=False):
    """A write that was accepted, now or earlier."""

    result: api.SubmitResult
    player: bytes
    effects: list[Effect]
    duplicate: bool


class _Shifts:
    """How one request moved the keys of one ladder.

    Bands are asked only after the writes. Taking the request's own moves back out of their counts gives the ranks from
    before it, so every player of a match is told where they stood before that match.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        # Parsing them into each standing is faster than setting them.
        self.shared_fields = api.Standing(ladder=target.message, period_end_us=target.period_end_us).SerializeToString()
        self.first: dict[bytes, bytes] = {}  # each player's key before the request, if they had one
        self.last: dict[bytes, bytes] = {}

    def seal(self) -> None:
        self._firsts = sorted(filter(None, self.first.values()))
        self._lasts = sorted(self.last.values())

    def rank(self, player: bytes, place: bytes, counted: int) -> int:
        # A player who is in the request twice is not ahead of themselves.
        return max(counted - (self.last[player] < place), 1)

    def previous_rank(self, player: bytes, place: bytes, counted: int) -> int:
        moved_in = bisect_left(self._lasts, place) - bisect_left(self._firsts, place)
        return max(counted - moved_in - (b"" < self.first[player] < place), 1)


async def add_standings(fed: Sequence[Fed], target_of: Callable[[str], Target | None], places: Places) -> None:
    ladders: dict[str, _Shifts] = {}
    asks: list[tuple[str, bytes, int]] = []
    rows = []
    for write in fed:
        player = write.player
        for name, before, after in write.effects:
            shifts = ladders.get(name)
            if shifts is None:
                if (target := target_of(name)) is None:
                    continue
                shifts = ladders[name] = _Shifts(target)
            target = shifts.target
            old, new = before and target.layout.key(before, player), target.layout.key(after, player)
            shifts.first.setdefault(player, old)
            shifts.last[player] = new
            place, old_place = new[: target.place_end], b"" if write.duplicate else old[: target.place_end]
            asks.append((name, place, 0))
            if old_place:
                asks.append((name, old_place, 0))
            rows.append((write.result, player, shifts, place, old_place))
    for shifts in ladders.values():
        shifts.seal()
    found = iter(await places.of(asks, api.PRECISION_UNSPECIFIED, optional=True))
    for result, player, shifts, place, old_place in rows:
        target = shifts.target
        standing = result.standings.add()
        standing.MergeFromString(shifts.shared_fields)
        write_score(standing, target.layout, place)
        now, then = next(found), next(found) if old_place else None
        if now:
            standing.rank = rank = shifts.rank(player, place, now.rank)
            standing.total = total = max(now.total, rank)
            standing.top_percent = 100 * rank / total
            standing.exact = now.exact
            if then:
                standing.previous_rank = shifts.previous_rank(player, old_place, then.rank)
