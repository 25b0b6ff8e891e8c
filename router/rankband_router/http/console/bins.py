"""Where a histogram's bins begin, and how to count the players before each with a newcomer's rank."""

from collections.abc import Iterator
from itertools import chain, count, takewhile

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.limits import SCORE_MAX, SCORE_MIN

_BINS_MIN, _BINS_MAX = 20, 80
_CLOCK_WIDTHS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


def edges(low: int, high: int, second: int | None = None) -> list[int]:
    """Evenly spaced round scores, from `low` or less to past `high`. Being round, they stay put as scores change.

    `second` is one second in the units of a column of times.
    """
    width = next(width for width in _widths(second) if high // width - low // width < _BINS_MAX)
    first, last = low // width, high // width
    # A few scores get room on both sides, though none below zero unless they are there.
    spare = max(_BINS_MIN - (last - first + 1), 0)
    below = spare // 2 if first < 0 else min(spare // 2, first)
    return [step * width for step in range(first - below, last + spare - below + 2)]


def _widths(second: int | None) -> Iterator[int]:
    decimal = (digit * 10**power for power in count() for digit in (1, 2, 5))
    if second is None:
        return decimal
    fractions = takewhile(lambda width: width < second, decimal)
    hours = (3600 * second * width for width in _widths(None))
    return chain(fractions, (second * width for width in _CLOCK_WIDTHS_S), hours)


def query_ahead_of(edge: int, board: pb.Board) -> api.RankQuery | bool:
    """A newcomer who has ahead of them just the players on the better side of an edge.

    An edge lies between its score and the one below. Past the column's range no score can say that, so the answer is
    given instead: whether everyone is on the better side.
    """
    descending, *others = (column.order != pb.ORDER_ASC for column in board.columns)
    if not SCORE_MIN < edge <= SCORE_MAX:
        return (edge <= SCORE_MIN) == descending
    better, worse = (edge, edge - 1) if descending else (edge - 1, edge)
    # A newcomer is last among equals, unless they share a rank.
    first = board.ties == pb.TIES_SHARED
    subscores = [SCORE_MAX if down == first else SCORE_MIN for down in others]
    return api.RankQuery(score=worse if first else better, subscores=subscores)
