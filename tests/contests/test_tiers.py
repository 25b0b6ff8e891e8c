"""Tiers in a board's definition, and lists of segments."""

import csv
import io

import pytest

from rankband import ladder, submission, tier
from rankband.v1.leaderboard_pb2 import ListSegmentsRequest, ListSegmentsResponse
from tests.audit.looking import reason_of


@pytest.mark.parametrize("order", ["desc", "asc"])
def test_every_read_gives_the_same_tier(client, new_board, order):
    sign = 1 if order == "desc" else -1
    tiers = [tier("champion", 2), tier("master", "12.5%"), tier("gold", f"score:{sign * 80}")]
    board = new_board(windows="season", order=[order, "desc"], tiers=tiers)
    assert [(one.last_rank, one.HasField("min_score")) for one in client.tiers(board).tiers] == [
        (0, False),
        (0, False),
        (0, True),
    ]
    players = [f"p{n}" for n in range(41)]
    results = client.submit_many(
        [submission(board, one, sign * (100 - n)) for n, one in enumerate(players)], with_rank=True
    )
    expected = ["champion"] * 2 + ["master"] * 4 + ["gold"] * 15 + [""] * 20
    assert [one.standings[0].tier for one in results] == expected
    assert client.rank_for_score(board, sign * 80).entry.tier == "gold"
    for _ in range(2):
        where = {"period": "S1"}
        assert [one.entry.tier for one in client.ranks(board, players, **where)] == expected
        assert [one.tier for page in client.pages(board, 5, **where) for one in page.entries] == expected
        assert [one.tier for one in client.around(board, "p5", **where).entries] == expected[3:8]
        assert [one.tier for one in client.friends(board, "p1", ["p6", "p30"], **where).entries] == [
            "champion",
            "gold",
            "",
        ]
        cutoffs = [(one.name, one.last_rank, sign * one.min_score) for one in client.tiers(board, **where).tiers]
        assert cutoffs == [("champion", 2, 99), ("master", 6, 95), ("gold", 21, 80)]
        client.close_season(board, "S1", skip_grace=True)
    assert [one.tier for run in client.standings(board, "previous") for one in run.entries] == expected


def test_tiers_that_nobody_could_get_are_refused(client, board_name):
    for reaches in ((5, 5), ("10%", 3, "1%"), ("score:1", "score:2")):
        tiers = [tier(f"t{n}", reach) for n, reach in enumerate(reaches)]
        assert reason_of(client.create_board, board_name, tiers=tiers) == "INVALID_FIELD"


def test_the_commands(client, command, board_name):
    command("board", "create", board_name, "--window", "season", "--decimals", 1, "--tier", "best=1")
    updated = command("board", "update", board_name, "--tier", "top=1", "--tier", "gold=score:1.5", "--json")
    assert updated["tiers"] == [{"name": "top", "reach": "1"}, {"name": "gold", "reach": "score:1.5"}]
    client.submit_many(submission(board_name, name, score) for name, score in (("ann", 20), ("bob", 15), ("cy", 14)))
    assert [command("rank", board_name, name, "--json")["tier"] for name in ("ann", "bob", "cy")] == [
        "top",
        "gold",
        None,
    ]
    assert command("tiers", board_name, "--json")["tiers"] == [
        {"name": "top", "last_rank": 1, "min_score": "2.0"},
        {"name": "gold", "last_rank": 2, "min_score": "1.5"},
    ]
    assert "gold" in command("top", board_name)
    assert "gold" in command("tiers", board_name)
    client.close_season(board_name, "S1", skip_grace=True)
    for options, expected in (((), ["top", "gold", ""]), (("--tiers", "50%"), ["50%", "50%", ""])):
        rows = csv.DictReader(io.StringIO(command("standings", board_name, "--period", "S1", "--csv", *options)))
        assert [row["tier"] for row in rows] == expected
    assert "tiers" not in command("board", "update", board_name, "--tier", "", "--json")


@pytest.mark.parametrize("no_global", [False, True])
def test_segments_are_listed_and_covered_at_once(client, new_board, command, no_global):
    board = new_board(windows="season", no_global=no_global)
    scores = [("ann", 3, "=a"), ("bob", 5, "=a"), ("ann", 3, "b,c"), ("gone", 1, "emptied")]
    client.submit_many(submission(board, player, score, segments=segment) for player, score, segment in scores)
    client.delete_score(board, "gone")
    expected = [("1", "bob", "'=a"), ("2", "ann", "'=a"), ("1", "ann", "b,c")]

    def rows(*args):
        printed = command(*args, board, "--period", "S1", "--all-segments")
        return [(row["rank"], row["player"], row["segment"]) for row in csv.DictReader(io.StringIO(printed))]

    assert "still takes events" in command("standings", board, "--period", "S1", "--all-segments", status=1)
    for _ in range(2):
        listed = command("segments", board, "--period", "S1", "--json")["segments"]
        assert listed == [{"name": "=a", "total": 2}, {"name": "b,c", "total": 1}]
        assert rows("export") == expected
        client.close_season(board, "S1", skip_grace=True)
    assert rows("standings", "--csv") == expected
    printed = command("standings", board, "--period", "previous", "--all-segments", "--json")["segments"]
    assert [(one["segment"], one["total"]) for one in printed] == [("=a", 2), ("b,c", 1)]
    assert "0 segments" in command("segments", board)


def test_segments_come_in_pages(client, new_board):
    board = new_board()
    client.submit(board, "ann", 1, segments=["c", "a", "b"])
    request = ListSegmentsRequest(ladder=ladder(board), page_size=2)
    first = client.call(request, ListSegmentsResponse)
    request.page_token = first.next_page_token
    last = client.call(request, ListSegmentsResponse)
    assert ([one.name for one in (*first.segments, *last.segments)], last.next_page_token) == (["a", "b", "c"], "")
