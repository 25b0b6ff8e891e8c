"""A large run's results are encoded with NumPy, and must be what they would be one by one."""

import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.boards import Board, completed
from rankband_core.formats import BoardVersion, Records
from rankband_core.keys import pack_time
from rankband_core.limits import SCORE_MAX, SCORE_MIN
from rankband_core.targets import target_named
from rankband_router.results import write_results
from rankband_router.run_rows import result_rows
from rankband_router.standings import Standings

SCORES = st.sampled_from([0, 1, -1, 256, SCORE_MIN, SCORE_MAX])
RECORDS = st.tuples(SCORES, st.sampled_from([0, 1, 256]), st.sampled_from([b"", b"metadata"]))
RANKS = st.sampled_from([0, 1, 127, 128, 2**40])
# In one ladder: the record before and after, the rank, the previous one, and whether it is exact.
MOVES = st.tuples(st.none() | RECORDS, RECORDS, RANKS, RANKS, st.booleans())


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(MOVES, MOVES), min_size=1, max_size=5), st.sampled_from([pb.ORDER_ASC, pb.ORDER_DESC]))
def test_results_are_the_same_either_way(moves, order):
    definition = completed(pb.Board(name="b" * 64, columns=[{"order": order}]), 0)
    board = Board(BoardVersion("0" * 12, 1, 7, definition.SerializeToString()))
    records, standings = Records((f"{board.id}//", f"{board.id}/2020-02-29/{'é' * 64}"), [], []), []

    def record(score, time, metadata):
        return board.columns.pack(score) + pack_time(time) + pack_time(time + len(metadata)) + metadata

    for ladder, own in zip(records.ladders, zip(*moves, strict=True), strict=True):
        befores, afters, ranks, previous, exact = map(list, zip(*own, strict=True))
        records.befores.append([record(*before) if before else b"" for before in befores])
        records.afters.append(afters := [record(*after) for after in afters])
        previous = [rank and one for rank, one in zip(ranks, previous, strict=True)]
        standings.append(Standings(target_named(board, ladder), afters, ranks, previous, [3 * n for n in ranks], exact))

    for with_rank in (False, True):
        reply = api.SubmitScoresResponse(results=[{}] * len(moves))
        writes = [SimpleNamespace(board=board.id, ladders=records.ladders, player=b"p")] * len(moves)
        _, wanted = asyncio.run(write_results(reply.results, writes, records, {}, {board.id: board}, with_rank))
        for found, columns in zip(standings, wanted.values(), strict=False):
            found.write(columns[0])
        rows = result_rows(board, records, standings if with_rank else ())
        assert api.SubmitScoresResponse.FromString(b"".join(rows)) == reply
        assert [api.SubmitScoreResponse.FromString(row).result for row in rows] == list(reply.results)


@pytest.mark.parametrize("size", [39, 40, 200, 201])
def test_a_batch_with_no_event_ids_counts_once_and_is_told_its_ranks(client, new_board, size):
    board = new_board(operator="add")

    def send(gains):
        items = [{"board": board, "player": f"p{n}", "score": gain} for n, gain in enumerate(gains)]
        reply = client.call(api.SubmitScoresRequest(submissions=items, with_rank=True), api.SubmitScoresResponse)
        told = [(result.score, *result.standings) for result in reply.results]
        return [(score, one.rank, one.previous_rank if one.HasField("previous_rank") else None) for score, one in told]

    assert send(range(size)) == [(n, size - n, None) for n in range(size)]
    assert send(range(0, -2 * size, -2)) == [(-n, n + 1, size - n) for n in range(size)]
