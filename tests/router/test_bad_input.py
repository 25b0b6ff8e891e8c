"""Bad input gets the right status and a message that names the field, and changes nothing."""

import pytest
from grpc import StatusCode
from hypothesis import given
from hypothesis import strategies as st

from rankband import RankbandError
from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband_core.errors import Failure
from rankband_router.codec.page_tokens import decode_token, encode_token


def ask(client, request):
    module = api if request.DESCRIPTOR.file is api.DESCRIPTOR else admin
    return client.call(request, getattr(module, type(request).__name__.replace("Request", "Response")))


def refusal(client, request):
    with pytest.raises(RankbandError) as caught:
        ask(client, request)
    return caught.value.code, caught.value.reason, caught.value.message.partition(":")[0]


BAD_SUBMISSIONS = [
    ("player", {"player": ""}),
    ("player", {"player": "é" * 65}),
    ("board", {"board": "a/b"}),
    ("board", {"board": ""}),
    ("subscores", {"subscores": [1]}),
    ("event_id", {"event_id": "e" * 129}),
    ("metadata", {"metadata": "é" * 513}),
    ("time_us", {"time_us": 2**62}),
    ("time_us", {"time_us": -(2**63)}),
    ("position", {"position": 1}),
]


@pytest.mark.parametrize(("field", "change"), BAD_SUBMISSIONS)
def test_a_bad_submission_is_refused(client, new_board, field, change):
    board = new_board()
    request = api.SubmitScoreRequest(submission={"board": board, "player": "ann", "score": 1} | change)
    assert refusal(client, request) == (StatusCode.INVALID_ARGUMENT, "INVALID_FIELD", field)
    assert client.top(board).total == 0


def test_bad_items_fail_alone(client, new_board):
    board = new_board(operator="add")
    good = {"board": board, "player": "é" * 64, "score": 2**62, "metadata": "m" * 1024}
    items = [
        good,
        *(good | change for _, change in BAD_SUBMISSIONS),
        good | {"board": "gone"},
        good,
        good | {"score": 1},
    ]
    results = ask(client, api.SubmitScoresRequest(submissions=items, with_rank=True)).results
    reasons = ["", *["INVALID_FIELD"] * len(BAD_SUBMISSIONS), "BOARD_NOT_FOUND", "SCORE_OVERFLOW", ""]
    assert [result.error.reason for result in results] == reasons
    assert [(entry.player, entry.score) for entry in client.top(board).entries] == [("é" * 64, 2**62 + 1)]


def test_an_overflow_does_not_use_up_its_event_id(client, new_board):
    board = new_board(operator="add", order=["desc", "asc"])
    client.submit(board, "ann", 1, subscores=[-(2**63)])
    with pytest.raises(RankbandError) as caught:
        client.submit(board, "ann", 1, subscores=[-1], event_id="e")
    assert caught.value.code == StatusCode.OUT_OF_RANGE
    result = client.submit(board, "ann", 1, subscores=[1], event_id="e")
    assert (result.score, result.subscores, result.duplicate) == (2, [1 - 2**63], False)


@pytest.mark.parametrize(
    ("field", "kind", "fields"),
    [
        ("page_size", api.ListEntriesRequest, {"page_size": 2001}),
        ("from_rank", api.ListEntriesRequest, {"from_rank": 2**64 - 1}),
        ("page_token", api.ListEntriesRequest, {"page_token": "星"}),
        ("precision", api.ListEntriesRequest, {"precision": 9}),
        ("above", api.ListAroundRequest, {"player": "p1", "above": 501}),
        ("below", api.ListAroundRequest, {"player": "p1", "below": 501}),
        ("friends", api.ListFriendsRequest, {"player": "p1", "friends": ["p2"] * 10_001}),
        ("friends", api.ListFriendsRequest, {"player": "p1", "friends": [""]}),
        ("queries", api.GetRanksRequest, {"queries": [{"player": "p1"}] * 1001}),
        ("player", api.GetRankRequest, {}),
        ("player", api.DeleteScoreRequest, {}),
        ("subscores", api.GetRankForScoreRequest, {"subscores": [1, 2]}),
    ],
)
def test_a_bad_read_is_refused(client, nine, field, kind, fields):
    request = kind(ladder={"board": nine}, **fields)
    assert refusal(client, request) == (StatusCode.INVALID_ARGUMENT, "INVALID_FIELD", field)


def test_a_batch_over_the_limit_is_refused_whole(client, new_board):
    board = new_board()
    request = api.SubmitScoresRequest(submissions=[{"board": board, "player": "ann"}] * 10_001)
    assert refusal(client, request) == (StatusCode.INVALID_ARGUMENT, "INVALID_FIELD", "submissions")
    assert client.top(board).total == 0


def test_the_largest_batch_page_and_friend_list_work(client, new_board):
    board, names = new_board(), [f"{n:0128}" for n in range(10_000)]
    items = [{"board": board, "player": name, "metadata": "m" * 1024, "event_id": "e" * 128} for name in names]
    assert all(result.changed for result in ask(client, api.SubmitScoresRequest(submissions=items)).results)
    page = client.top(board, 2000, details=True)
    assert [entry.player for entry in page.entries] == names[:2000]
    assert page.ByteSize() < 4 << 20
    assert [entry.rank for entry in client.friends(board, "nobody", names).entries] == list(range(1, 10_001))


def test_bad_questions_fail_alone(client, nine):
    queries = [{"player": "p2"}, {}, {"player": "p1", "ladder": {"board": "gone"}}, {"player": "p1", "score": 1}]
    ranks = ask(client, api.GetRanksRequest(ladder={"board": nine}, queries=[*queries, {"score": 95}])).ranks
    assert [rank.error.reason or rank.entry.rank for rank in ranks] == [
        2,
        "INVALID_FIELD",
        "BOARD_NOT_FOUND",
        "INVALID_FIELD",
        6,
    ]


def test_a_token_serves_only_its_own_ladder(client, nine, new_board):
    request = api.ListEntriesRequest(ladder={"board": new_board()}, page_token=client.top(nine, 2).next_page_token)
    assert refusal(client, request) == (StatusCode.INVALID_ARGUMENT, "INVALID_FIELD", "page_token")


@given(st.tuples(st.text(max_size=40), st.binary(max_size=170), st.booleans()), st.data())
def test_a_token_reads_back_whole_or_not_at_all(value, data):
    token, kind = encode_token(value), tuple[str, bytes, bool]
    assert decode_token(token, kind) == value
    with pytest.raises(Failure, match="page_token"):
        decode_token(data.draw(st.text() | st.integers(0, len(token) - 1).map(lambda n: token[:n])), kind)


@pytest.mark.parametrize(
    ("field", "board"),
    [
        ("board.name", {"name": "-x"}),
        ("board.name", {"name": "x" * 65}),
        ("board.operator", {"operator": 9}),
        ("board.ties", {"ties": 9}),
        ("board.columns", {"columns": [{}] * 5}),
        ("board.columns.decimals", {"columns": [{"decimals": 19}]}),
        ("board.description", {"description": "x" * 257}),
    ],
)
def test_a_bad_board_is_refused(client, board_name, field, board):
    request = admin.CreateBoardRequest(board={"name": board_name} | board)
    assert refusal(client, request) == (StatusCode.INVALID_ARGUMENT, "INVALID_FIELD", field)


def test_how_a_board_ranks_cannot_be_changed(client, nine):
    request = admin.UpdateBoardRequest(
        board={"name": nine, "operator": "OPERATOR_ADD"}, update_mask={"paths": ["operator"]}
    )
    assert refusal(client, request) == (StatusCode.INVALID_ARGUMENT, "INVALID_FIELD", "update_mask")
    assert refusal(client, admin.CreateBoardRequest(board={"name": nine}))[:2] == (
        StatusCode.ALREADY_EXISTS,
        "BOARD_EXISTS",
    )


def test_a_board_created_again_is_a_new_board(client, new_board):
    board = new_board(operator="add")
    client.submit(board, "ann", 5, event_id="e")
    client.delete_board(board)
    assert refusal(client, api.ListEntriesRequest(ladder={"board": board}))[:2] == (
        StatusCode.NOT_FOUND,
        "BOARD_NOT_FOUND",
    )
    client.create_board(board, operator="add")
    assert client.top(board).total == 0
    assert client.submit(board, "ann", 7, event_id="e").score == 7
