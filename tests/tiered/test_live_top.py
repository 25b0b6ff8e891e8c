"""Boards with a live top, through the real service: exact at the top, bounded below, and whole when they close."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from rankband import Client, RankbandError, Season, ladder, submission
from rankband.v1 import coordinator_pb2 as pb
from tests.harness.bands import split, wait_ready
from tests.harness.up import Up, run_cli, wait_for

TOP, PLAYERS = 60, 900


def listed(client, board, **choice):
    return client.call(pb.ListBandsRequest(ladder=ladder(board, **choice)), pb.ListBandsResponse)


def live(client, board):
    return sum(band.count for band in listed(client, board).bands)


def settle(client, board, top=TOP):
    """Waits until the bands hold about the top, and the sorted copy is up to date."""

    def settled():
        reply = listed(client, board)
        count = sum(band.count for band in reply.bands)
        return (
            reply.tail.HasField("count")
            and top * 1.125 < count < 2 * top
            and reply.tail.HasField("age_s")
            and not reply.tail.age_s
        )

    wait_for(settled)


def fill(client, board):
    """With ids of many lengths, and a crowd in the tail who share both score and time."""
    rng, then = random.Random(3), datetime.now(UTC)
    players = [f"p{n}" + "x" * (n % 97 == 0) * 40 + "\0" * (n % 2) for n in range(PLAYERS)]
    client.submit_many(
        submission(board, player, 100, at=then) if n % 4 == 0 else submission(board, player, rng.randrange(400))
        for n, player in enumerate(players)
    )


def rows(entries):
    return [(entry.rank, entry.player, entry.score) for entry in entries]


def agrees(client, board, top=TOP):
    """Compares every read with the export, which the homes give and the client sorts."""
    right = rows(client.entries(board))
    for (rank, _, score), found in zip(right, client.ranks(board, [row[1] for row in right]), strict=True):
        assert (found.entry.rank, found.entry.score, found.total) == (rank, score, len(right))
        assert found.exact or (rank > top and found.estimate.rank_min == rank == found.estimate.rank_max)
        assert rank < 2 * top or not found.exact
    pages = list(client.pages(board, 50))
    assert [row for page in pages for row in rows(page.entries)] == right
    assert pages[0].exact and not pages[0].HasField("age_s") and not pages[-1].exact and pages[-1].HasField("age_s")
    for earlier, page in pairwise(pages):
        assert rows(client.top(board, 50, page_token=page.previous_page_token).entries) == rows(earlier.entries)
    for at in range(3, len(right) - 3, 37):
        assert rows(client.around(board, right[at][1], above=3, below=3).entries) == right[at - 3 : at + 4]
        assert rows(client.top(board, 3, from_rank=at + 1).entries) == right[at : at + 3]
    assert not client.top(board, from_rank=len(right) + 1).entries
    return right


@pytest.mark.parametrize("ties", ["first", "shared", "random"])
def test_a_quiet_board_reads_as_its_export_does(client, new_board, ties):
    board = new_board(live_top=TOP, ties=ties)
    fill(client, board)
    settle(client, board)
    right = agrees(client, board)
    assert client.top(board, TOP, precision="exact").exact
    friends = client.friends(board, right[-1][1], [right[0][1], right[500][1]])
    assert [(entry.friend_rank, entry.player) for entry in friends.entries] == [
        (n + 1, right[at][1]) for n, at in enumerate((0, 500, -1))
    ]
    for read in client.rank, client.around, lambda board, player, **more: client.friends(board, player, [], **more):
        with pytest.raises(RankbandError, match="below the board's live top"):
            read(board, right[-1][1], precision="exact")


def test_the_top_stays_exact_and_bounds_hold_as_scores_change(client, new_board):
    board, rng = new_board(live_top=TOP, operator="set"), random.Random(5)
    fill(client, board)
    settle(client, board)
    split(client, board, 390)
    for _ in range(3):
        leaders = [entry.player for entry in client.top(board, 50).entries]
        client.submit_many(submission(board, player, rng.randrange(100)) for player in leaders)
        right = rows(client.entries(board))
        for (rank, _, score), found in zip(right, client.ranks(board, [row[1] for row in right]), strict=True):
            bounds = (found.entry.rank,) * 2 if found.exact else (found.estimate.rank_min, found.estimate.rank_max)
            assert bounds[0] <= rank <= bounds[1] and found.entry.score == score
        page = client.top(board, TOP)
        assert page.exact and rows(page.entries) == right[:TOP]
    gone = right[500][1]
    client.hide(gone)
    assert gone not in [entry.player for entry in client.around(board, right[501][1]).entries]
    client.unhide(gone)
    [standing] = client.submit(board, gone, 999, with_rank=True).standings
    assert standing.rank == 1 and not standing.exact and standing.previous_rank > TOP


def test_a_write_and_a_list_of_friends_say_why_they_are_not_exact(client, cli, new_board):
    board = new_board(live_top=TOP)
    client.submit_many(submission(board, f"p{n}", PLAYERS - n) for n in range(1, PLAYERS))
    settle(client, board)
    assert "below the live top" in cli("friends", board, "p500", "p4").stdout
    assert not client.friends(board, "p5", ["p4"]).HasField("age_s")
    assert "between #500 and #500" in cli("submit", board, "p500", 1).stdout
    newcomer = json.loads(cli("submit", board, "new", 0, "--json").stdout)
    assert newcomer["rank_min"] <= PLAYERS == newcomer["rank_max"]
    assert cli("submit", board, "p600", 999).stdout.endswith("the earlier rank was below the live top.\n")


def test_it_is_turned_on_up_down_and_off_while_serving(client, cli, new_board):
    board = new_board()
    fill(client, board)
    for top in TOP, 300, 52:
        assert json.loads(cli("board", "update", board, "--live-top", top, "--json").stdout)["live_top"] == top
        settle(client, board, top)
    right = agrees(client, board, 52)
    rank = json.loads(
        cli("rank", board, next(player for _, player, _ in right[::-1] if "\0" not in player), "--json").stdout
    )
    assert not rank["exact"] and rank["rank_min"] == rank["rank"] == rank["rank_max"]
    assert json.loads(cli("coordinator", "bands", board, "--json").stdout)["tail"]["count"] == PLAYERS - live(
        client, board
    )
    assert "from 1 to" in cli("board", "update", board, "--live-top", "0").stderr
    cli("board", "update", board, "--live-top", "off")
    wait_for(lambda: live(client, board) == PLAYERS and not listed(client, board).HasField("tail"))
    assert rows(client.top(board, PLAYERS, precision="exact").entries) == right


def test_a_restart_loads_only_the_top_and_a_closed_period_is_exact(tmp_path):
    with Up(tmp_path) as up:
        with Client(up.address) as client:
            client.create_board(
                "laps", live_top=TOP, seasons=[Season(name="S1", start_us=0, end_us=2**52)], grace=timedelta(0)
            )
            fill(client, "laps")
            settle(client, "laps")
        up.restart(kill=True)
        with Client(up.address) as client:
            wait_ready(client)
            assert live(client, "laps") < 2 * TOP
            settle(client, "laps")
            agrees(client, "laps")
            assert run_cli("coordinator", "verify", RANKBAND_ADDRESS=up.address).returncode == 0
            client.submit("laps", "late", 7)
            right = rows(client.entries("laps"))
            client.close_season("laps", "S1", skip_grace=True)
            wait_for(lambda: client.periods("laps", window="season")[-1].revision)
            assert [row for run in client.standings("laps", "S1") for row in rows(run.entries)] == right
            assert client.rank("laps", right[-1][1], period="S1", precision="exact").entry.rank == len(right)


def test_an_announced_top_must_lie_within_the_live_top(client, new_board):
    board = new_board(live_top=10, announce_top=10)
    for change in {"live_top": 9}, {"announce_top": 11}:
        with pytest.raises(RankbandError, match="at most the live top"):
            client.update_board(board, **change)
    client.delete_board(board)
