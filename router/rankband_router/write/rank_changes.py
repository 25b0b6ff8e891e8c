"""The ranks that a request's writes led to, and those they came from."""

from bisect import bisect_left
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress, repeat
from operator import add, sub
from typing import Any

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.cluster.targets import Target, target_named
from rankband_core.errors import Failure, Unreachable
from rankband_core.model.boards import Board
from rankband_core.model.costs import give_way, steps
from rankband_core.model.leagues import seat_of
from rankband_core.model.names import board_of
from rankband_core.peers.positions import Estimate
from rankband_router.backends.group_ranks import ask_ranks, shown_ranks, write_labels
from rankband_router.backends.rank_resolver import Ranking, RankResolver
from rankband_router.codec.encoding import double, each_message, each_signed, signed_varints, tag, varint, varints
from rankband_router.codec.fields import write_estimate

# What accepted writes did to one ladder, as columns: the player, their record before and after, and whether that was
# earlier.
Moves = Sequence[Sequence[Any]]
_STANDING = tag(api.SubmitResult, "standings")
_SCORE, _SUBSCORE, _RANK, _PREVIOUS_RANK, _TOTAL, _TOP_PERCENT = (
    tag(api.Standing, name) for name in ("score", "subscores", "rank", "previous_rank", "total", "top_percent")
)
_EXACT = api.Standing(exact=True).SerializeToString()
# Asking about a ladder at all costs as much as so many of its entries.
_LADDER_COST = 8


class Standings(Struct, gc=False):
    """In one ladder, a column for each fact. A rank that is not known is 0, and so is its total."""

    target: Target
    places: list[bytes]
    ranks: list[int]
    previous_ranks: list[int]
    totals: list[int]
    exact: list[bool]
    estimates: Sequence[Estimate | None] = ()

    def encoded(self) -> list[bytes]:
        """Each as a field of a `SubmitResult`."""
        layout, shared = self.target.layout, shared_fields(self.target.board, self.target.name)
        starts = [shared + _SCORE] * len(self.places)
        if layout.score_end > 8:
            starts = [shared + each_signed(_SUBSCORE, layout.subscores(place)) + _SCORE for place in self.places]
        if self.target.board.labelled:
            starts = list(map(add, map(self._labels, self.places, self.ranks, self.totals), starts))
        if any(self.estimates):
            starts = list(map(add, map(_estimate, self.estimates, self.ranks, self.totals), starts))
        totals = {total: _TOTAL + varint(total) + _TOP_PERCENT for total in set(self.totals)}
        encoded = starts, signed_varints(layout.scores(self.places)), varints(self.ranks), varints(self.previous_ranks)
        rows = zip(*encoded, self.ranks, self.totals, self.exact, strict=True)
        ranked = [
            b"".join((
                start, score, _RANK, rank, totals[total], double(100 * number / total), _EXACT if exact else b"",
                b"" if previous == b"\0" else _PREVIOUS_RANK + previous,
            )) if number else start + score
            for start, score, rank, previous, number, total, exact in rows
        ]  # fmt: skip
        return each_message(_STANDING, ranked)

    def _labels(self, place: bytes, rank: int, total: int) -> bytes:
        write_labels(labels := api.Standing(), self.target.board, place, rank, total)
        return labels.SerializeToString()


class _Shifts:
    """How one request, or one batch of them, moved the keys of one ladder.

    Bands are asked only after the writes. Taking the request's own moves back out of their counts gives the ranks from
    before it, so every player of a match is told where they stood before that match.
    """

    def __init__(self, target: Target, moves: Moves) -> None:
        self._target = target
        players, befores, afters, duplicates = moves
        olds, news = target.layout.key_each(befores, players), target.layout.key_each(afters, players)
        self._firsts, self._lasts, self._left = olds, news, list[int]()
        if len(set(players)) < len(players) or b"" in news:
            # Each of a player's writes is told where they stood before the first, and after the last.
            first, last = dict(zip(players[::-1], olds[::-1], strict=True)), dict(zip(players, news, strict=True))
            self._firsts, self._lasts = list(first.values()), list(last.values())
            self._left = [n for n, player in enumerate(players) if not last[player]]
            news = [last[player] or new or old for player, old, new in zip(players, olds, news, strict=True)]
            olds = list(map(first.__getitem__, players))
        if True in duplicates:
            olds = [b"" if duplicate else old for old, duplicate in zip(olds, duplicates, strict=True)]
        self._places, self._old_places = target.places(news), target.places(olds)
        self.ask = ask_ranks(target, [*self._places, *filter(None, self._old_places)])

    def standings(self, ranking: Ranking | None) -> Standings:
        places, old_places, count = self._places, self._old_places, len(self._places)
        if not ranking:
            return Standings(self._target, places, [0] * count, [0] * count, [0] * count, [False] * count)
        ranking = shown_ranks(self._target, ranking)
        ranks, old_ranks = ranking.ranks[:count], ranking.ranks[count:]
        if len(old_ranks) < count:
            found = iter(old_ranks)
            old_ranks = [next(found) if place else 0 for place in old_places]
        for n in self._left:  # A later write of the request moved them to another segment.
            ranks[n] = 0
        arrived, left = self._ahead(self._lasts), self._ahead(self._firsts)
        previous_ranks = [
            rank and old_rank and (before if (before := old_rank - more + fewer) > 1 else 1)
            for rank, old_rank, more, fewer in zip(ranks, old_ranks, arrived, left, strict=True)
        ]
        totals = [total if total > rank > 0 else rank for rank, total in zip(ranks, ranking.totals, strict=False)]
        exact = [ranking.exact] * count
        if any(ranking.estimates):
            guessed = set(compress(self.ask.keys, ranking.estimates))
            exact = [ranking.exact and guessed.isdisjoint(pair) for pair in zip(places, old_places, strict=True)]
        return Standings(self._target, places, ranks, previous_ranks, totals, exact, ranking.estimates[:count])

    def _ahead(self, keys: list[bytes]) -> Iterable[int]:
        """How many of these keys rank ahead of each old place."""
        ordered = repeat(sorted(filter(None, keys)))
        ahead = map(bisect_left, ordered, self._old_places)
        if self._target.board.leagues:
            return map(sub, ahead, map(bisect_left, ordered, map(seat_of, self._old_places)))
        return ahead


async def find_standings(
    moves: Mapping[str, Moves], boards: Mapping[str, Board], places: RankResolver
) -> AsyncIterator[Standings]:
    """A step's worth of ladders at a time."""
    names = list(moves)
    for step in steps([_LADDER_COST + len(own[0]) for own in moves.values()]):
        if step.start:
            await give_way()
        ladders = [_Shifts(target_named(boards[board_of(name)], name), moves[name]) for name in names[step]]
        asks = [shifts.ask for shifts in ladders]
        rankings: Sequence[Ranking | None]
        try:
            rankings = await places.after_writes(asks)
        except (Failure, Unreachable):  # The writes have counted, so their callers must not be told to send them again.
            rankings = [None] * len(asks)
        for shifts, ranking in zip(ladders, rankings, strict=True):
            yield shifts.standings(ranking)


def _estimate(estimate: Estimate | None, rank: int, total: int) -> bytes:
    if not (estimate and rank):
        return b""
    write_estimate(bounds := api.Standing(), estimate, total)
    return bounds.SerializeToString()


@lru_cache(maxsize=1 << 14)
def shared_fields(board: Board, ladder: str) -> bytes:
    target = target_named(board, ladder)
    return api.Standing(ladder=target.message, period_end_us=target.period_end_us).SerializeToString()
