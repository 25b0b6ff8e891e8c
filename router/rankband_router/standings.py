"""The ranks that a request's writes led to, and those they came from."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.boards import Board
from rankband_core.errors import Failure, Unreachable
from rankband_core.names import board_of
from rankband_core.targets import Target, target_named
from rankband_router.places import Places, Ranking
from rankband_router.spots import Ask

# What accepted writes did to one ladder, as columns: the standing to fill in, the player, their record before and
# after, and whether that was earlier.
Moves = Iterable[Sequence[Any]]


class _Shifts:
    """How one request, or one burst of them, moved the keys of one ladder.

    Bands are asked only after the writes. Taking the request's own moves back out of their counts gives the ranks from
    before it, so every player of a match is told where they stood before that match.
    """

    def __init__(self, target: Target, moves: Moves) -> None:
        self._target = target
        self._standings, self._players, befores, afters, duplicates = moves
        key = target.layout.key
        olds = [before and key(before, player) for before, player in zip(befores, self._players, strict=True)]
        news = list(map(key, afters, self._players))
        # Each player's key before the request, if they had one, and after it.
        self._first = dict(zip(self._players[::-1], olds[::-1], strict=True))
        self._last = dict(zip(self._players, news, strict=True))
        if True in duplicates:
            olds = [b"" if duplicate else old for old, duplicate in zip(olds, duplicates, strict=True)]
        self._places, self._old_places = self._target.places(news), self._target.places(olds)
        self.ask = Ask(self._target.name, [*self._places, *filter(None, self._old_places)])

    def write(self, ranking: Ranking | None) -> None:
        layout, shared = self._target.layout, _shared_fields(self._target.board, self._target.name)
        for standing, score in zip(self._standings, layout.scores(self._places), strict=True):
            standing.MergeFromString(shared)
            standing.score = score
        if layout.score_end > 8:
            for standing, place in zip(self._standings, self._places, strict=True):
                standing.subscores.extend(layout.subscores(place))
        if ranking:
            self._write_ranks(ranking)

    def _write_ranks(self, ranking: Ranking) -> None:
        first, last, exact = self._first, self._last, ranking.exact
        firsts, lasts = sorted(filter(None, first.values())), sorted(last.values())
        # A player who is in the request twice is not ahead of themselves.
        repeats = len(last) < len(self._players)
        old_ranks = iter(ranking.ranks[len(self._places) :])
        columns = self._standings, self._players, self._places, self._old_places, ranking.ranks, ranking.totals
        for standing, player, place, old_place, rank, total, estimate in zip(*columns, ranking.estimates, strict=False):
            old_rank = old_place and next(old_ranks)
            if not rank:
                continue
            if repeats and rank > 1:
                rank -= last[player] < place
            standing.rank = rank
            standing.total = total = total if total > rank else rank
            standing.top_percent = 100 * rank / total
            standing.exact = exact and not estimate
            if old_rank:
                old_rank -= bisect_left(lasts, old_place) - bisect_left(firsts, old_place)
                if repeats:
                    old_rank -= b"" < first[player] < old_place
                standing.previous_rank = old_rank if old_rank > 1 else 1


async def write_standings(moves: Mapping[str, Moves], boards: Mapping[str, Board], places: Places) -> None:
    ladders = [_Shifts(target_named(boards[board_of(name)], name), own) for name, own in moves.items()]
    asks = [shifts.ask for shifts in ladders]
    rankings: Sequence[Ranking | None]
    try:
        rankings = await places.of(asks, api.PRECISION_UNSPECIFIED, optional=True)
    except (Failure, Unreachable):  # The writes have counted, so their callers must not be told to send them again.
        rankings = [None] * len(asks)
    for shifts, ranking in zip(ladders, rankings, strict=True):
        shifts.write(ranking)


@lru_cache(maxsize=1 << 14)
def _shared_fields(board: Board, ladder: str) -> bytes:
    """Parsing them into each standing is faster than setting them."""
    target = target_named(board, ladder)
    return api.Standing(ladder=target.message, period_end_us=target.period_end_us).SerializeToString()
