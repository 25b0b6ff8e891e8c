"""Kinds of fault that users of other leaderboards have reported, each with a band boundary through its players."""

import csv
import io
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankband import Client, RankbandError, submission, to_datetime
from rankband.v1 import leaderboard_pb2 as api
from tests.harness.bands import bands, split, wait_ready
from tests.harness.up import Up

NOON = 1_749_556_800_000_000


def listed(client, board):
    """The players in order, once the list and each single rank are seen to agree."""
    entries = list(client.entries(board))
    assert [client.rank(board, entry.player).entry.rank for entry in entries] == [entry.rank for entry in entries]
    return [(entry.player, entry.score) for entry in entries]


def places(page):
    return [(entry.player, entry.rank) for entry in page.entries]


def feed(client, board, *scores):
    return [client.submit(board, player, score).score for player, score in scores]


def fill_ladder(client, board, size):
    client.submit_many(submission(board, f"p{n:02}", 1010 - 10 * n) for n in range(1, size + 1))
    for score in (990, 960, 905):
        split(client, board, score)
    return board


@pytest.mark.parametrize(("order", "score"), [("desc", 50), ("asc", 50), ("desc", 1_000_000_000)])
def test_ties_do_not_go_by_name(client, new_board, order, score):
    board = new_board(order=order)
    feed(client, board, ("mia", score), ("zed", score))
    split(client, board, score + 1 if order == "asc" else score - 1)
    feed(client, board, ("abe", score))
    assert listed(client, board) == [("mia", score), ("zed", score), ("abe", score)]


@pytest.mark.parametrize(("operator", "last"), [("add", 0), ("set", 5)])
def test_a_write_that_changes_nothing_keeps_the_tie(client, new_board, operator, last):
    board = new_board(operator=operator)
    split(client, board, 4)
    feed(client, board, ("ann", 5), ("bob", 5))
    assert not client.submit(board, "ann", last).changed
    assert listed(client, board) == [("ann", 5), ("bob", 5)]


def test_a_worse_score_leaves_no_second_entry(client, new_board):
    board = new_board()
    split(client, board, 80)
    feed(client, board, ("ann", 90), ("bob", 70), ("ann", 20), ("ann", 20))
    assert listed(client, board) == [("ann", 90), ("bob", 70)]


@pytest.mark.parametrize(("order", "scores"), [("desc", [60, 60, 80]), ("asc", [60, 45, 45])])
def test_best_follows_the_order_and_absent_is_not_zero(client, new_board, order, scores):
    board = new_board(order=order)
    split(client, board, 60)
    assert feed(client, board, ("ann", 60), ("ann", 45), ("ann", 80)) == scores
    assert listed(client, board) == [("ann", scores[-1])]


def test_best_does_not_mix_columns_or_metadata(client, new_board):
    board = new_board(order=["desc", "desc"])
    split(client, board, 95)
    client.submit(board, "ann", 100, subscores=[5], metadata="replay-1", at=NOON)
    client.submit(board, "ann", 90, subscores=[9], metadata="replay-2")
    [entry] = client.top(board, details=True).entries
    assert (entry.score, entry.subscores, entry.metadata) == (100, [5], "replay-1")
    assert to_datetime(entry.time_us) == to_datetime(NOON)


def test_a_retry_counts_once(client, new_board):
    board = new_board(operator="add")
    split(client, board, 15)
    results = [client.submit(board, "ann", 10, event_id=event_id) for event_id in ("r1", "r1", "r2")]
    assert [(result.score, result.duplicate) for result in results] == [(10, False), (10, True), (20, False)]


def test_one_match_id_serves_every_player_and_board(client, new_board):
    boards = [new_board(operator="add"), new_board(operator="add")]
    split(client, boards[0], 1)
    match = [submission(board, f"p{n}", 1, event_id="m1") for board in boards for n in range(600)]
    assert [result.duplicate for result in client.submit_many(match + match)] == [False] * 1200 + [True] * 1200
    assert all(result.duplicate for result in client.submit_many(match))
    for board in boards:
        assert [(entry.player, entry.score) for entry in client.entries(board)] == [(f"p{n}", 1) for n in range(600)]


def test_concurrent_writes_keep_ranks_and_pages_clean(client, new_board):
    board = new_board(operator="add")
    feed(client, board, ("bob", 100))
    split(client, board, 200)
    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(feed, client, board, *[("ann", 1)] * 50) for _ in range(8)]
        while not all(writer.done() for writer in writers):
            players = [entry.player for entry in client.top(board).entries]
            assert (players.count("bob"), players.count("ann") <= 1) == (1, True)
    assert sorted(score for writer in writers for score in writer.result()) == list(range(1, 401))
    assert listed(client, board) == [("ann", 400), ("bob", 100)]


def test_large_scores_keep_every_digit(client, cli, new_board):
    board = new_board(operator="add")
    split(client, board, 2**53)
    assert feed(client, board, ("zed", 2**53), ("abe", 2**53 + 1), ("max", 2**62), ("max", 1))[-1] == 2**62 + 1
    assert listed(client, board) == [("max", 2**62 + 1), ("abe", 2**53 + 1), ("zed", 2**53)]
    rows = csv.DictReader(io.StringIO(cli("export", board).stdout))
    assert [row["score"] for row in rows] == ["4611686018427387905", "9007199254740993", "9007199254740992"]


def test_zero_has_a_rank(client, new_board):
    board = new_board(operator="add")
    split(client, board, -1)
    feed(client, board, ("ann", 0), ("bob", 0), ("cy", -4))
    assert places(client.top(board)) == [("ann", 1), ("bob", 2), ("cy", 3)]


@pytest.mark.parametrize("size", [0, 3])
def test_an_unknown_player_is_not_ranked(client, new_board, size):
    board = fill_ladder(client, new_board(), size) if size else new_board()
    rank = client.call(api.GetRankRequest(ladder={"board": board}, player="nobody9"), api.GetRankResponse).rank
    assert (rank.HasField("entry"), rank.total, rank.exact) == (False, size, True)
    assert client.top(board).total == size


@pytest.mark.parametrize("player", ["p01", "p02"])
def test_around_keeps_the_leader(client, new_board, player):
    board = fill_ladder(client, new_board(), 9)
    assert places(client.around(board, player)) == [(f"p0{n}", n) for n in range(1, 6)]


def test_paging_back_has_the_right_ranks(client, new_board):
    board = fill_ladder(client, new_board(), 10)
    pages = [client.top(board, 3)]
    for way in ("next", "next", "previous", "previous"):
        pages.append(client.top(board, 3, page_token=getattr(pages[-1], f"{way}_page_token")))
    assert [places(page) for page in pages] == [[(f"p0{n}", n) for n in range(a, a + 3)] for a in (1, 4, 7, 4, 1)]


def test_friends_without_scores_are_left_out(client, new_board):
    page = client.friends(fill_ladder(client, new_board(), 9), "p05", ["p08", "nobody9", "p02", "p08"])
    assert [(entry.player, entry.friend_rank, entry.rank) for entry in page.entries] == [
        ("p02", 1, 2),
        ("p05", 2, 5),
        ("p08", 3, 8),
    ]


def test_a_deleted_player_keeps_no_place(client, new_board):
    board = new_board()
    split(client, board, 60)
    feed(client, board, ("ann", 90), ("bob", 70), ("cy", 50))
    client.delete_score(board, "ann")
    assert places(client.top(board)) == [("bob", 1), ("cy", 2)]
    feed(client, board, ("ann", 10))
    assert listed(client, board) == [("bob", 70), ("cy", 50), ("ann", 10)]


def test_text_is_not_mangled(client, cli, new_board, tmp_path):
    ids = ["星野", "fox🦊", "a:b {c}", "Kit", "kit", "Vale, Jo", "007", "=1+1"]
    board, copy = new_board(), new_board()
    split(client, board, 6)
    feed(client, board, *((player, 7) for player in ids))
    (tmp_path / "board.csv").write_text(cli("export", board).stdout)
    assert cli("import", copy, tmp_path / "board.csv").returncode == 0
    assert listed(client, board) == listed(client, copy) == [(player, 7) for player in ids]


def test_random_ties_are_stable_and_follow_neither_name_nor_time(client, new_board):
    board, names = new_board(ties="random"), [f"p{n:02}" for n in range(40)]
    client.submit_many(submission(board, name, 7) for name in names)
    order = [player for player, _ in listed(client, board)]
    split(client, board, 6)
    client.submit_many(submission(board, name, 7) for name in reversed(names))
    assert [player for player, _ in listed(client, board)] == order != sorted(order) == names


def test_order_and_neighbours_survive_a_restart(tmp_path):
    with Up(tmp_path) as up, Client(up.address, token="") as client:
        for board in ("tied", "ladder"):
            client.create_board(board)
        client.submit_many(submission("tied", f"t{n * 7 % 25}", 7, at=NOON) for n in range(25))
        split(client, "tied", 6)
        feed(client, fill_ladder(client, "ladder", 20), ("new1", 905))
        for _ in range(2):
            players = [entry.player for page in client.pages("tied", 10) for entry in page.entries]
            assert players == sorted(f"t{n}" for n in range(25))
            assert places(client.around("ladder", "new1", above=1, below=1)) == [("p10", 10), ("new1", 11), ("p11", 12)]
            assert len({band.node for band in bands(client, "ladder")}) == 3
            up.restart()


def test_a_retry_counts_once_when_a_reply_from_redis_is_lost(tmp_path):
    with Up(tmp_path) as up, Client(up.address, token="") as client:
        client.create_board("b", operator="add")
        split(client, "b", 5, "node-1")
        redis = up.redis_pids()[0]
        os.kill(redis, signal.SIGSTOP)
        with pytest.raises(RankbandError):
            client.submit("b", "ann", 10, event_id="r1", timeout_s=0.5)
        os.kill(redis, signal.SIGKILL)
        assert [client.submit("b", "ann", 10, event_id=event_id).score for event_id in ("r1", "r1", "r2")] == [
            10,
            10,
            20,
        ]
        wait_ready(client)
        assert listed(client, "b") == [("ann", 20)]


def test_no_rank_is_wrong_and_unmarked_while_loading(tmp_path):
    size = 100_000
    with Up(tmp_path) as up, Client(up.address, token="") as client:
        client.create_board("b")
        split(client, "b", size // 2)
        client.submit_many(submission("b", f"p{n}", n) for n in range(size))
        up.kill()
        up.launch()
        # Asked from before the port opens until the first exact answer, with no waiting on this side.
        rank = None
        while not (rank and rank.exact):
            with Client(up.address, token="", wait_for_service=False) as eager:
                try:
                    rank = eager.rank("b", "p0", timeout_s=0.2)
                    assert rank is not None
                except RankbandError as error:
                    assert error.code.name in ("UNAVAILABLE", "DEADLINE_EXCEEDED")
        assert (rank.entry.rank, rank.total) == (size, size)


@pytest.mark.parametrize(
    ("player", "kept"), [("p2", ["p1", "p2"]), ("p7", ["p1", "p2", "p7"]), ("nobody", ["p1", "p2"])]
)
def test_a_limit_on_friends_keeps_the_best_and_the_player(client, nine, player, kept):
    page = client.friends(nine, player, [f"p{n}" for n in range(1, 10)], limit=2, details=True)
    assert [(entry.player, entry.friend_rank, entry.rank) for entry in page.entries] == [
        (name, int(name[1]), int(name[1])) for name in kept
    ]
    assert all(entry.HasField("time_us") for entry in page.entries)
