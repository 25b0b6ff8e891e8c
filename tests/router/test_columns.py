"""A batch that is read as columns must give what it gives item by item."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.boards import Board, completed
from rankband_core.formats import BoardVersion, Run
from rankband_core.shardmap.memory import MemoryRegistry
from rankband_core.shardmap.view import ShardMap
from rankband_router.columns import Columns
from rankband_router.feeds import Room
from rankband_router.submissions import Packer

COLUMNS = Columns(api.SubmitScoresRequest, "submissions", "player", "score")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["ann", "星", ""]), st.integers(-2, 2**63 - 1)), min_size=8, max_size=10))
def test_columns_are_whole_or_absent(rows):
    request = api.SubmitScoresRequest(submissions=[{"player": player, "score": score} for player, score in rows])
    columns = {"player": [player.encode() for player, _ in rows], "score": [score for _, score in rows]}
    columns = {name: column for name, column in columns.items() if any(column)}
    assert COLUMNS.of(request) == (columns if all(map(all, columns.values())) else {})


def test_one_field_that_is_not_plain_gives_no_columns():
    request = api.SubmitScoresRequest(submissions=[{"player": "ann"}] * 8)
    assert COLUMNS.of(request) == {"player": [b"ann"] * 8}
    request.submissions[3].time_us = 0
    assert COLUMNS.of(request) == {}


def test_a_field_sent_twice_or_in_another_form_shifts_no_column():
    twice, packed = b"\x0a\x04\x18\x02\x18\x04", b"\x0a\x03\x1a\x01\x02"
    assert COLUMNS.of(api.SubmitScoresRequest.FromString(twice + b"\x0a\x00" + twice * 6)) == {}
    assert COLUMNS.of(api.SubmitScoresRequest.FromString(packed + twice * 7)) == {}


def test_a_plain_batch_counts_and_fails_as_its_items_would(client, new_board):
    board = new_board(operator="add")
    players = [f"p{n}" for n in range(9)]

    def send(players, event_id):
        items = [{"board": board, "player": player, "score": 5, "event_id": event_id} for player in players]
        return client.call(api.SubmitScoresRequest(submissions=items), api.SubmitScoresResponse).results

    assert [result.score for result in send([*players, "p0"], "first")] == [5] * 10
    results = send([*players[:4], "x" * 129, *players[4:]], "second")
    assert [result.error.reason or result.score for result in results] == [10] * 4 + ["INVALID_FIELD"] + [10] * 5
    assert all(result.error.reason == "INVALID_FIELD" for result in send(players, "e" * 129))
    assert [entry.player for entry in client.entries(board)] == players

    queries = [{"player": player} for player in [*players, "nobody", "x" * 129]]
    for count in (10, 11):
        request = api.GetRanksRequest(ladder={"board": board}, queries=queries[:count])
        ranks = client.call(request, api.GetRanksResponse).ranks
        assert [rank.error.reason or rank.entry.rank for rank in ranks] == [*range(1, 10), 0, "INVALID_FIELD"][:count]


@pytest.mark.parametrize("before_midnight", [1, 7, 8])
async def test_a_day_may_end_within_a_batch(before_midnight):
    definition = completed(pb.Board(name="b", windows=[pb.WINDOW_DAILY], columns=[{}, {}]), 0)
    board = Board(BoardVersion("0" * 12, 1, 7, definition.SerializeToString()))
    view, targets = ShardMap(MemoryRegistry()), SimpleNamespace(known_board=lambda name: board)
    items = [{"board": "b", "player": f"p{n}", "score": n - 3, "metadata": f"m{n}", "position": n} for n in range(1, 9)]
    request, now_us = api.SubmitScoresRequest(submissions=items), 86_400 * 10**6 - before_midnight
    one, other = (Packer(view, targets, Room(view), now_us, "game", "file") for _ in range(2))
    writes = list(await one.pack_request(request))
    assert (writes, one.held) == (await other.pack_all(request.submissions), other.held)
    assert ["1970-01-01" in write.ladders[0] for write in writes] == [n < before_midnight for n in range(8)]


DAY_US = 86_400 * 10**6


@pytest.mark.parametrize("odd_us", [DAY_US, 0, DAY_US - 1, 2 * DAY_US, 3 * DAY_US, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("at", [0, 5])
async def test_a_batch_with_times_is_a_run_only_within_one_period(odd_us, at):
    definition = completed(pb.Board(name="b", windows=[pb.WINDOW_DAILY]), 0)
    board = Board(BoardVersion("0" * 12, 1, 7, definition.SerializeToString()))
    view, targets = ShardMap(MemoryRegistry()), SimpleNamespace(known_board=lambda name: board)
    items = [{"board": "b", "player": f"p{n}", "time_us": odd_us if n == at else DAY_US + 99 - n} for n in range(8)]
    request = api.SubmitScoresRequest(submissions=items)
    one, other = (Packer(view, targets, Room(view), 2 * DAY_US - 1, "game") for _ in range(2))
    packed = await one.pack_request(request)
    assert isinstance(packed, Run) == (odd_us == DAY_US)
    assert list(packed) == await other.pack_all(request.submissions)
    assert (one.held, list(one.missed.values())) == (other.held, list(other.missed.values()))
