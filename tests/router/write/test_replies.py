"""Results are encoded without protobuf, and must be what setting each field would give."""

import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.targets import target_named
from rankband_core.limits import SCORE_MAX, SCORE_MIN
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import pack_time
from rankband_core.model.writes import Action, Effects, Write, WriteBatch
from rankband_core.peers.messages import Outcomes
from rankband_router.backends.rank_resolver import Ranking
from rankband_router.write.rank_changes import Standings
from rankband_router.write.replies import Results
from rankband_router.write.validate import Packed

SCORES = st.sampled_from([0, 1, -1, 63, 64, 8191, 8192, -8193, 2**27, SCORE_MIN, SCORE_MAX])
RECORDS = st.tuples(SCORES, SCORES, st.sampled_from([0, 1, 256]), st.sampled_from([b"", b"metadata"]))
RANKS = st.sampled_from([0, 1, 127, 128, 16383, 16384, 2**40])
COLUMNS = st.lists(st.sampled_from([pb.ORDER_ASC, pb.ORDER_DESC]), min_size=1, max_size=2)


def board_with(orders):
    definition = completed(pb.Board(name="b" * 64, columns=[{"order": order} for order in orders]), 0)
    return Board(BoardVersion("0" * 12, 1, 7, definition.SerializeToString()))


def record(board, score, subscore, time, metadata):
    return board.columns.pack(score, [subscore]) + pack_time(time) + pack_time(time + len(metadata)) + metadata


def columns_of(board, fields):
    return {"score": fields[0], "subscores": fields[1 : len(board.definition.columns)]}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(RECORDS, RANKS, RANKS, st.booleans()), max_size=5), COLUMNS)
def test_standings_are_what_protobuf_would_make(rows, orders):
    board, right = board_with(orders), api.SubmitResult()
    target = target_named(board, f"{board.id}/2020-02-29/{'é' * 64}")
    found = Standings(target, [], [], [], [], [], [])
    for fields, rank, previous, exact in rows:
        found.places.append(record(board, *fields))
        values = rank, rank and previous, 3 * rank, exact, None if exact else (rank, 4 * rank, 1.5)
        for column, value in zip(astuple(found)[2:], values, strict=True):
            column.append(value)
        ranks = {"rank": rank, "previous_rank": previous or None, "top_percent": 100 * rank / (3 * rank or 1)}
        estimate = None if exact else {"rank_min": rank, "rank_max": 3 * rank, "age_s": 1.5}
        ranks = ranks | {"total": 3 * rank, "exact": exact, "estimate": estimate} if rank else {}
        shared = {"ladder": target.message, "period_end_us": target.period_end_us}
        right.standings.add(**shared, **columns_of(board, fields), **ranks)
    assert api.SubmitResult.FromString(b"".join(found.encoded())) == right


MOVES = st.tuples(st.sampled_from(["", "eu", "us"]), st.none() | RECORDS, RECORDS)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.lists(MOVES, min_size=1, unique_by=lambda move: move[0]), max_size=5), COLUMNS, st.booleans())
def test_results_are_what_protobuf_would_make(items, orders, with_rank):
    board, right, writes, outcomes = board_with(orders), api.SubmitScoresResponse(), [], []
    for n, moves in enumerate(items):
        effects = [(f"{board.id}//{one}", old and record(board, *old), record(board, *new)) for one, old, new in moves]
        outcomes.append([(ladder, before or b"", after) for ladder, before, after in effects])
        writes.append(Write(Action.SET, b"p%d" % n, board.id, tuple(one[0] for one in effects), b"", b"", True))
        changed = any(
            not old or (*old[: len(orders)], old[2]) != (*new[: len(orders)], new[2]) for _, old, new in moves
        )
        result = right.results.add(**columns_of(board, moves[0][2]), changed=changed)
        for ladder, (_, _, new) in zip(writes[-1].ladders, moves, strict=True) if with_rank else ():
            result.standings.add(ladder=target_named(board, ladder).message, **columns_of(board, new))

    async def unranked(asks, *_, **__):
        return [Ranking([0] * len(ask.keys), [0] * len(ask.keys), [None] * len(ask.keys)) for ask in asks]

    results = Results(Packed(WriteBatch.of(writes), [], {}, set(), {}), {board.id: board}, with_rank)
    rows = asyncio.run(results.rows(Outcomes(Effects.of(outcomes), {}), SimpleNamespace(after_writes=unranked)))
    assert api.SubmitScoresResponse.FromString(b"".join(rows)) == right
    assert [api.SubmitScoreResponse.FromString(row).result for row in rows] == list(right.results)


@pytest.mark.parametrize("size", [1, 200, 201])
def test_a_batch_with_no_event_ids_counts_once_and_is_told_its_ranks(client, new_board, size):
    board = new_board(operator="add")

    def send(gains):
        items = [{"board": board, "player": f"p{n}", "score": gain} for n, gain in enumerate(gains)]
        reply = client.call(api.SubmitScoresRequest(submissions=items, with_rank=True), api.SubmitScoresResponse)
        told = [(result.score, *result.standings) for result in reply.results]
        return [(score, one.rank, one.previous_rank if one.HasField("previous_rank") else None) for score, one in told]

    assert send(range(size)) == [(n, size - n, None) for n in range(size)]
    assert send(range(0, -2 * size, -2)) == [(-n, n + 1, size - n) for n in range(size)]
