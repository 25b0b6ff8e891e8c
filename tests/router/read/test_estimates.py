"""Approximate ranks come from a histogram, except near the top or when it is old."""

import asyncio
from bisect import bisect_left
from types import SimpleNamespace

import pytest

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.histograms import Histogram, sample_offsets
from rankband_core.cluster.targets import target_named
from rankband_core.limits import EXACT_TOP, SCORE_MAX, SCORE_MIN
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import pack_time
from rankband_core.peers.messages import Samples
from rankband_core.peers.positions import Positions
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.read.questions import Questions

PLAYERS = 3 * EXACT_TOP


@pytest.mark.parametrize("age_s", [2.5, 61])
@pytest.mark.parametrize("more", [{}, {"ties": pb.TIES_SHARED}, {"columns": [{"order": pb.ORDER_ASC}]}])
@pytest.mark.parametrize("period", ["", "2020-02-29"])
def test_an_estimate_holds_the_true_rank(age_s, more, period):
    board = Board(BoardVersion("0" * 12, 1, 7, completed(pb.Board(name="b", **more), 0).SerializeToString()))
    target = target_named(board, f"{board.id}/{period}/")
    keys = sorted(board.columns.pack(n // 3) + pack_time(n) for n in range(PLAYERS))
    histogram = Histogram(Samples(target.name, PLAYERS, b"".join(keys[n] for n in sample_offsets(PLAYERS))))
    histograms = SimpleNamespace(by_ladder={target.name: histogram}, age_s=lambda _: age_s)

    async def ask(asks, *_):
        return [Positions([bisect_left(keys, key) for key in ask.keys], [], PLAYERS, True) for ask in asks], False

    context = SimpleNamespace(view=SimpleNamespace(dropped=lambda _: False))
    places = RankResolver(context, SimpleNamespace(ask=ask), histograms)
    scores = [SCORE_MIN, SCORE_MAX, *range(-100, PLAYERS // 3 + 200, 97)]
    questions = Questions([(api.Rank(), target, b"", board.columns.pack(score)) for score in scores])
    [ranking] = asyncio.run(places.of([questions.ask()], api.PRECISION_APPROXIMATE, 0))
    questions.write(ranking, False, None)

    for answer, key in zip(questions.answers, questions.ask().keys, strict=True):
        rank, bounds = bisect_left(keys, key) + 1, answer.estimate
        if answer.exact:
            assert answer.entry.rank == rank and not answer.HasField("estimate")
        else:
            assert EXACT_TOP < bounds.rank_min <= rank <= bounds.rank_max and bounds.age_s == age_s
    assert all(answer.exact for answer in questions.answers) == (age_s > 60)
