"""Estimates that are encoded as columns must be those that are written one by one."""

import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.histograms import Histogram, sample_offsets
from rankband_core.cluster.targets import target_named
from rankband_core.limits import EXACT_TOP, SCORE_MAX, SCORE_MIN
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import pack_time
from rankband_core.peers.messages import Samples
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.rows import encode_rows, encoded
from rankband_router.read.estimates import estimated_rows
from rankband_router.read.questions import Asked, newcomers_ask

PLAYERS = 3 * EXACT_TOP


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(SCORE_MIN, SCORE_MAX), st.integers(0, SCORE_MAX), st.floats(0, 100)), min_size=1))
def test_rows_parse_as_the_messages_that_they_stand_for(rows):
    scores, ranks, percents = map(list, zip(*rows, strict=True))
    fields = {"ranks": [{"entry": [{"score": scores, "rank": ranks}], "top_percent": percents, "total": 300}]}
    right = [{"entry": {"score": s, "rank": r}, "top_percent": p, "total": 300} for s, r, p in rows]
    data = b"".join(encode_rows(api.GetRanksResponse.DESCRIPTOR, fields, len(rows)))
    assert api.GetRanksResponse.FromString(data) == api.GetRanksResponse(ranks=right)


@pytest.mark.parametrize("age_s", [2.5, 61])
@pytest.mark.parametrize("more", [{}, {"ties": pb.TIES_SHARED}, {"columns": [{"order": pb.ORDER_ASC}]}])
@pytest.mark.parametrize("period", ["", "2020-02-29"])
def test_estimates_are_the_same_either_way(age_s, more, period):
    board = Board(BoardVersion("0" * 12, 1, 7, completed(pb.Board(name="b", **more), 0).SerializeToString()))
    target = target_named(board, f"{board.id}/{period}/")
    keys = sorted(board.columns.pack(n // 3) + pack_time(n) for n in range(PLAYERS))
    histogram = Histogram(Samples(target.name, PLAYERS, b"".join(keys[n] for n in sample_offsets(PLAYERS))))
    histograms = SimpleNamespace(by_ladder={target.name: histogram}, age_s=lambda _: age_s)
    places = RankResolver(SimpleNamespace(view=SimpleNamespace(dropped=lambda _: False)), None, histograms)
    scores = [SCORE_MIN, SCORE_MAX, *range(-100, PLAYERS // 3 + 200, 97)]
    rows, near = estimated_rows(target, scores, places)

    bests = places.estimate(newcomers_ask(target, map(board.columns.pack, scores))).bests
    far = [n for n, best in enumerate(bests) if best > EXACT_TOP and age_s < 60]
    assert sorted(near + far) == list(range(len(scores)))
    one_by_one, answers = Asked(), [api.Rank() for _ in far]
    for n, answer in zip(far, answers, strict=True):
        one_by_one.score(answer, target, board.columns.pack(scores[n]))
    for questions in one_by_one.scores.values():
        [ranking] = asyncio.run(places.of([questions.ask()], api.PRECISION_APPROXIMATE))
        questions.write(ranking, False, None)
    assert [api.GetRanksResponse.FromString(rows[n]).ranks[0] for n in far] == answers


def test_an_encoded_reply_keeps_what_is_done_to_it():
    data = api.GetRanksResponse(ranks=[{"total": 1}, {"total": 2}]).SerializeToString()
    reply = encoded(api.GetRanksResponse, data)
    assert reply.SerializeToString() is data
    del reply.ranks[0]
    assert reply.SerializeToString() == api.GetRanksResponse(ranks=[{"total": 2}]).SerializeToString()
