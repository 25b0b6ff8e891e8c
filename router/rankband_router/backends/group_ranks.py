"""Ranks within a league's group: a key's position in its ladder, less that of its group's start."""

from collections.abc import Sequence
from itertools import chain

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.targets import Target
from rankband_core.model.boards import Board
from rankband_core.model.keys import END
from rankband_core.model.leagues import group_bounds, group_name
from rankband_core.peers.positions import PositionQuery
from rankband_router.backends.rank_resolver import Ranking


def ask_ranks(target: Target, places: Sequence[bytes]) -> PositionQuery:
    """Give its answer to `shown_ranks`."""
    if not target.board.leagues:
        return PositionQuery(target.name, places)
    bounds = [group_bounds(place) if place else (b"", END) for place in places]
    return PositionQuery(target.name, [*places, *chain.from_iterable(zip(*bounds, strict=True))])


def shown_ranks(target: Target, ranking: Ranking) -> Ranking:
    """A histogram is far coarser than a group, so on a board with leagues an estimate is no answer."""
    if not target.board.leagues:
        return ranking
    known = [0 if estimate else rank for rank, estimate in zip(ranking.ranks, ranking.estimates, strict=True)]
    count = len(known) // 3
    rows = list(zip(known[:count], known[count : 2 * count], known[2 * count :], strict=True))
    ranks = [max(own - start + 1, 1) if own and start and end else 0 for own, start, end in rows]
    return Ranking(ranks, [max(end - start, 0) for _, start, end in rows], [None] * count, ranking.exact, ranking.moved)


def precision_for(target: Target, precision: api.Precision.ValueType) -> api.Precision.ValueType:
    return api.PRECISION_UNSPECIFIED if target.board.leagues and precision == api.PRECISION_APPROXIMATE else precision


def write_labels(place: pb.Entry | api.Standing, board: Board, key: bytes, rank: int, total: int) -> None:
    """Names the tier, or the league and group, of a key or a record. Only a `labelled` board has any."""
    if board.leagues:
        place.league, place.group = board.leagues.name(key), group_name(key)
    elif board.tiers and rank:
        place.tier = board.tiers.name(rank, total, board.columns.score(key))
