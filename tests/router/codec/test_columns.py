"""A batch that is read as columns must give what it gives item by item."""

import asyncio
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Reason
from rankband_core.model.boards import Board, completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import pack_time
from rankband_core.model.writes import Action, Evidence, Write
from rankband_core.shardmap.memory import MemoryRegistry
from rankband_core.shardmap.view import ShardMap
from rankband_router.codec.columns import Columns
from rankband_router.write.fan_out import LadderQuota
from rankband_router.write.validate import Packer

COLUMNS = Columns(api.SubmitScoresRequest, "submissions")


def test_a_field_sent_twice_or_in_another_form_shifts_no_column():
    twice, packed = b"\x0a\x04\x18\x02\x18\x04", b"\x0a\x03\x1a\x01\x02"
    assert COLUMNS.every(api.SubmitScoresRequest.FromString(twice + b"\x0a\x00" + twice)) == {"score": [2, 0, 2]}
    assert COLUMNS.every(api.SubmitScoresRequest.FromString(packed + twice)) == {"score": [0, 2]}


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


DAY_US = 86_400 * 10**6
ITEMS = st.fixed_dictionaries(
    {"board": st.sampled_from(["b", "b", "c"]), "player": st.sampled_from(["ann", "星", "ann", "", "x" * 129])},
    optional={
        "score": st.sampled_from([0, -3, 2**63 - 1]),
        "subscores": st.sampled_from([[], [0], [4], [1, 2]]),
        "event_id": st.sampled_from(["e", "e" * 129]),
        "time_us": st.sampled_from([0, DAY_US, DAY_US - 1, 2 * DAY_US, 3 * DAY_US, -(2**63), 2**63 - 1]),
        "metadata": st.sampled_from(["m", "m" * 1025]),
        "segments": st.sampled_from([["eu"], ["eu", "us"], [" "]]),
        "suspect": st.just("why"),
    },
)


def board_of(name, **fields):
    definition = completed(pb.Board(name=name, windows=[pb.WINDOW_DAILY], grace_s=10**7, **fields), 0)
    return Board(BoardVersion(name * 12, 1, 7, definition.SerializeToString()))


BOARDS = {"b": board_of("b", columns=[{}, {}]), "c": board_of("c", columns=[{"order": pb.ORDER_ASC}])}


def pack(items, now_us, source=""):
    view, targets = ShardMap(MemoryRegistry()), SimpleNamespace(known_board=BOARDS.get)
    request = api.SubmitScoresRequest(submissions=items, source=source)
    packer = Packer(view, targets, LadderQuota(view), request, now_us)
    return asyncio.run(packer.pack([f"game-{n % 2}" for n in range(len(items))]))


def naive(item, n, now_us):
    """The twin: one item's write, or None if it is wrong."""
    board, timed = BOARDS[item.board], item.HasField("time_us")
    time_us, player = item.time_us if timed else now_us + n, item.player.encode()
    if not (0 < len(player) <= 128 and len(item.event_id) <= 128 and len(item.metadata) <= 1024):
        return None
    if not 0 <= time_us <= now_us + 300 * 10**6 or " " in item.segments:
        return None
    if len(item.subscores) not in (0, len(board.definition.columns) - 1):
        return None
    ladders = tuple(f"{board.id}/1970-01-0{1 + time_us // DAY_US}/{segment}" for segment in ["", *item.segments])
    packed = board.columns.pack(item.score, item.subscores), pack_time(time_us)
    texts = item.event_id.encode(), item.metadata.encode()
    evidence = Evidence(now_us, now_us, item.suspect) if item.suspect else None
    return Write(
        board.action, player, board.id, ladders, *packed, not timed, *texts, caller=f"game-{n % 2}", evidence=evidence
    )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(ITEMS, max_size=6), st.integers(1, 6))
def test_a_batch_is_packed_as_its_items_would_be_although_a_day_ends_within_it(items, before_midnight):
    packed = pack(items, now_us := 2 * DAY_US - before_midnight)
    right = [naive(api.Submission(**item), n, now_us) for n, item in enumerate(items)]
    assert [None if n in packed.failures else write for n, write in enumerate(packed.writes)] == right
    assert {failure.reason for failure in packed.failures.values()} <= {Reason.INVALID_FIELD}
    assert packed.held.keys() == {ladder for write in right if write for ladder in write.ladders}


def test_a_field_that_is_repeated_without_end_is_refused_unread():
    items = [{"board": "b", "player": "ann", "segments": ["eu"] * 10_000}, {"board": "b", "player": "bob"}]
    columns = Columns(api.SubmitScoresRequest, "submissions").every(api.SubmitScoresRequest(submissions=items))
    assert len(columns["segments"][0]) < 100
    assert list(pack(items, 0).failures) == [0]


def test_a_source_tells_homes_only_of_the_refusals_that_have_a_place_in_it():
    fields = [{}, {"metadata": "m" * 1025}, {"position": 2}, {"player": ""}, {"position": 4}, {}]
    packed = pack([{"board": "b", "player": "ann", "position": n} | own for n, own in enumerate(fields, 1)], 0, "file")
    assert (sorted(packed.failures), sorted(packed.unsent)) == ([1, 2, 3, 4], [2, 3, 4])
    refusal = list(packed.writes)[1]
    assert (refusal.action, refusal.source, refusal.position) == (Action.REFUSE, "b" * 12 + ":file", 2)
