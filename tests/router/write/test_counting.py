"""What counts once, what is refused, and which rank a batch reports."""

from datetime import UTC, datetime, timedelta

import pytest

from rankband import BatchError, RankbandError, submission
from rankband.v1 import leaderboard_pb2 as api


def reason_of(call, *args, **options):
    with pytest.raises(RankbandError) as refusal:
        call(*args, **options)
    return refusal.value.reason


def test_an_event_id_with_other_content_is_refused_and_a_retry_is_a_duplicate(client, new_board):
    board = new_board(operator="add", order=["desc", "desc"])
    first = {"event_id": "m1", "subscores": [1], "segments": ["a", "b"]}
    client.submit(board, "ann", 10, **first)
    for score, change in [(11, {}), (10, {"subscores": [2]}), (10, {"segments": ["a"]})]:
        assert reason_of(client.submit, board, "ann", score, **first | change) == "EVENT_ID_REUSED"
    for change in ({}, {"segments": ["b", "a"]}, {"at": datetime.now(UTC), "metadata": "attempt 2"}):
        assert client.submit(board, "ann", 10, **first | change).duplicate
    assert [(entry.score, *entry.subscores) for entry in client.top(board).entries] == [(10, 1)]


@pytest.mark.parametrize("crowd", [2, 100])
def test_a_reused_id_fails_alone_in_a_batch_of_any_size(client, new_board, crowd):
    board = new_board(operator="add")
    items = [submission(board, f"p{number}", 5, event_id="m1") for number in range(crowd)]
    for batch in (
        [*items, submission(board, "p0", 6, event_id="m1")],
        [*items, submission(board, "p1", 7, event_id="m1")],
    ):
        with pytest.raises(BatchError) as failure:
            client.submit_many(batch)
        assert {index: error.reason for index, error in failure.value.errors.items()} == {crowd: "EVENT_ID_REUSED"}
    assert all(result.duplicate for result in failure.value.results[:crowd])
    assert {entry.score for entry in client.top(board, crowd).entries} == {5}


def test_a_held_scores_id_and_a_names_cannot_be_reused_either(client, new_board, board_name):
    board = new_board(max_score=10)
    assert client.submit(board, "ann", 99, event_id="m1").held.id
    assert reason_of(client.submit, board, "ann", 9, event_id="m1") == "EVENT_ID_REUSED"

    def rename(name):
        names = [api.DisplayName(player=board_name, display_name=name)]
        client.call(api.SetDisplayNamesRequest(names=names, event_id="n1"), api.SetDisplayNamesResponse)

    rename("Ann")
    rename("Ann")
    assert reason_of(rename, "Bea") == "EVENT_ID_REUSED"


@pytest.mark.parametrize("crowd", [0, 60])
def test_a_player_twice_in_a_batch_is_ranked_as_of_after_it(client, new_board, crowd):
    board = new_board(operator="add")
    client.submit_many([submission(board, "ann", 1), submission(board, "bob", 50), submission(board, "cy", 70)])
    rest = [submission(board, f"p{number}", -1) for number in range(crowd)]
    batch = [submission(board, "ann", 9), submission(board, "bob", 1), submission(board, "ann", 90), *rest]
    results = client.submit_many(batch, with_rank=True)[:3]
    told = [(it.previous_rank, it.rank, it.score, it.exact) for result in results for it in result.standings]
    assert told == [(3, 1, 100, True), (2, 3, 51, True), (3, 1, 100, True)]
    assert [result.score for result in results] == [10, 51, 100]


def test_a_move_within_a_batch_counts_in_its_ranks(client, new_board):
    board = new_board(operator="add", no_global=True, exclusive="clan")
    client.submit_many(submission(board, *row, segments=["clan:a"]) for row in [("ann", 9), ("bob", 5)])
    batch = [("ann", "clan:a"), ("bob", "clan:a"), ("ann", "clan:b")]
    results = client.submit_many([submission(board, who, 1, segments=[clan]) for who, clan in batch], with_rank=True)
    told = [(it.previous_rank, it.rank, it.exact) for result in results for it in result.standings]
    assert told == [(0, 0, False), (2, 1, True), (0, 1, True)]


def test_a_sources_refused_items_count_once_the_cause_is_mended(client, new_board):
    board, past = new_board(operator="add", windows="daily", segments=["eu"]), datetime(2020, 1, 1, tzinfo=UTC)
    items = [
        submission(board, "ann", 1, at=past, position=1),
        submission(board, "ann", 10, segments=["us"], position=2),
        submission(board, "ann", 100, position=3),
    ]

    def send():
        request = api.SubmitScoresRequest(submissions=items, source="file")
        results = client.call(request, api.SubmitScoresResponse).results
        return [result.error.reason or ("duplicate" if result.duplicate else "counted") for result in results]

    assert send() == ["PERIOD_CLOSED", "INVALID_FIELD", "counted"]
    assert send() == ["PERIOD_CLOSED", "INVALID_FIELD", "duplicate"]
    client.update_board(board, grace=timedelta(days=100_000), segments=["eu", "us"])
    assert send() == ["counted", "counted", "duplicate"]
    assert send() == ["duplicate"] * 3
    assert client.rank(board, "ann", period="2020-01-01").entry.score == 1
