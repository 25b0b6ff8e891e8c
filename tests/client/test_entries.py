"""`entries` reads a whole ladder from the homes, and sorts it."""

from contextlib import closing
from itertools import count, islice

import pytest

from rankband import RankbandError, ladder, sorting, submission
from rankband.v1 import leaderboard_pb2 as api
from rankband_core.model.keys import slot_of


@pytest.mark.parametrize("ties", ["first", "shared", "random"])
def test_entries_equal_the_pages_of_a_quiet_ladder_open_or_closed(client, new_board, monkeypatch, ties):
    monkeypatch.setattr(sorting, "_RUN_ENTRIES", 300)
    board = new_board(ties=ties, order=["asc", "desc"], windows="season")
    client.submit_many(submission(board, f"p{n}", n % 7, subscores=[n % 2], metadata=f"m{n}") for n in range(1_100))
    for closed in (False, True):
        for options in ({}, {"details": True}, {"from_rank": 500}, {"from_rank": 5_000}):
            paged = [entry for page in client.pages(board, period="S1", **options) for entry in page.entries]
            assert list(client.entries(board, period="S1", **options)) == paged, (closed, options)
        client.close_season(board, "S1", skip_grace=True)


def test_a_slot_that_is_too_large_for_one_reply_comes_whole(client, new_board):
    board = new_board()
    players = list(islice((name for n in count() if slot_of((name := f"big-{n}").encode()) == 9), 5_500))
    client.submit_many(submission(board, player, -number) for number, player in enumerate([*players, "other"]))
    assert [entry.player for entry in client.entries(board)] == [*players, "other"]


def test_a_scan_resumes_with_the_rest_whoever_has_climbed_or_fallen(client, new_board):
    board, players = new_board(operator="set"), [f"p{number}" for number in range(200)]
    client.submit_many(submission(board, player, number) for number, player in enumerate(players))
    request = api.ScanEntriesRequest(ladder=ladder(board))
    with closing(client.stream(request, api.ScanEntriesResponse)) as replies:
        first = next(replies)
    client.submit_many(submission(board, player, -number) for number, player in enumerate(players))
    request.resume_token = first.resume_token
    rest = list(client.stream(request, api.ScanEntriesResponse))
    assert rest and sorted(entry.player for reply in [first, *rest] for entry in reply.entries) == sorted(players)

    request.ladder.board = new_board()
    with pytest.raises(RankbandError, match="another ladder"):
        list(client.stream(request, api.ScanEntriesResponse))
