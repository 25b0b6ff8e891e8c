"""A clone has its board's ladders, once, under the definition that was asked for."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from rankband import RankbandError, submission, tier
from rankband.v1.coordinator_pb2 import GetStatusRequest, GetStatusResponse
from tests.audit.looking import close, files_with, final, ranks, reason_of
from tests.harness.up import wait_for


def rows(client, board, **choice):
    return [(e.player, e.rank, e.score, e.time_us, e.metadata) for e in client.entries(board, details=True, **choice)]


def test_a_renamed_board_ranks_as_before_in_every_ladder(service, client, new_board, board_name, cli):
    board = new_board(operator="add", ties="random", windows=["all", "season"], exclusive=["region"])
    players = [f"{board_name[::-1]}-{number:03}" for number in range(600)]

    def play():
        events = ((player, n % 7, f"region:{n % 2}", "m" * (n % 3)) for n, player in enumerate(players))
        client.submit_many(submission(board, p, s, segments=[region], metadata=text) for p, s, region, text in events)

    play()
    close(client, board)
    final(client, board)
    client.erase(players.pop())
    client.disqualify(board, "S1", players[0])
    play()
    client.hide(players[1])
    held = client.submit(board, players[2], 50, suspect="?").held.id

    done = json.loads(cli("board", "clone", board, board_name, "--scores", "--json").stdout)
    assert (done["name"], done["ties"], done["periods_left_out"]) == (board_name, "random", [])
    assert client.clone_board(board, board_name, scores=True).done
    client.unhide(players[1])
    for name in (board, board_name):
        client.approve(name, players[2], held)
        client.submit(name, players[3], 0, event_id="both", at=datetime.now(UTC) - timedelta(days=1))
    for choice in (
        {"period": period, "segment": segment} for period in ("all", "S1", "S2") for segment in ("", "region:1")
    ):
        assert rows(client, board_name, **choice) == rows(client, board, **choice) != []

    assert "clone" in {change.action for change in client.history(players[4], board=board_name)}
    action = next(client.actions(board=board_name))
    assert (action.method, action.finished) == ("CloneBoard", True)
    client.delete_board(board)
    client.erase(players[5])
    assert (len(final(client, board_name)), files_with(service.data, players[5])) == (597, [])
    # Rewards are paid on these events, so a copy makes none.
    client.disqualify(board_name, "S1", players[6])
    announced = wait_for(lambda: [e for e in client.events() if e.board == board_name and e.type != "score.held"])
    assert [event.type for event in announced] == ["standings.revised"]


def test_a_clone_changes_what_is_fixed_and_keeps_the_rest(client, new_board, board_name, cli):
    board = new_board(windows=["all", "season"], max_score=100, tiers=[tier("gold", "score:5")], description="Laps")
    client.submit_many(submission(board, *row) for row in [("a", 9), ("b", 5), ("c", 5)])
    close(client, board)
    final(client, board)
    for words in (["update", board, "--timezone", "Asia/Tokyo"], ["rename", board, board_name]):
        assert "rankband board clone" in cli("board", *words).stderr

    changes = {"order": "asc", "decimals": 2, "ties": "shared", "timezone": "Asia/Tokyo"}
    new = client.clone_board(board, board_name, scores=True, **changes).board
    assert (new.timezone, new.description, new.max_score, new.tiers[0].score) == ("Asia/Tokyo", "Laps", 10_000, 500)
    assert ranks(client, board_name, window="all") == final(client, board_name) == [("b", 1), ("c", 1), ("a", 3)]
    assert client.rank(board_name, "a", window="all").entry.score == 900

    assert reason_of(client.clone_board, board, board_name, ties="first") == "BOARD_EXISTS"
    assert reason_of(client.clone_board, board, board) == "BOARD_EXISTS"
    assert reason_of(client.clone_board, board_name, f"{board}-2", scores=True, decimals=0) == "NOT_POSSIBLE"
    assert reason_of(client.get_board, f"{board}-2") == "BOARD_NOT_FOUND"


def test_scores_that_are_copied_later_join_those_of_the_clone(client, new_board, board_name):
    board = new_board(operator="add", windows=["all", "season"])
    client.submit(board, "ann", 5)
    assert client.top(client.clone_board(board, board_name).board.name, window="all").total == 0
    client.submit(board_name, "ann", 100, event_id="early")
    close(client, board)
    final(client, board)
    for _ in range(2):
        assert client.clone_board(board, board_name, scores=True).periods_left_out == ["S1"]
        assert client.rank(board_name, "ann", window="all").entry.score == 105
    client.void(board_name, "ann", "early")
    assert client.rank(board_name, "ann", window="all").entry.score == 5


def test_a_clone_that_stops_at_an_overflow_is_in_the_status_and_closes_nothing_until_it_is_done(
    client, new_board, board_name
):
    def warnings():
        return [one for one in client.call(GetStatusRequest(), GetStatusResponse).warnings if board_name in one]

    board = new_board(operator="add", windows=["all", "season"])
    client.clone_board(board, board_name)
    client.submit_many(submission(name, "ann", 2**62) for name in (board, board_name))
    with pytest.raises(RankbandError, match="'ann' on the two boards"):
        client.clone_board(board, board_name, scores=True)
    [warning] = warnings()
    assert f"`rankband board clone {board} {board_name} --scores`" in warning

    for window in ("all", "season"):
        client.correct(board, "ann", 1, window=window, reason="too much")
    assert reason_of(close, client, board_name) == "NOT_POSSIBLE"
    assert client.clone_board(board, board_name, scores=True).done
    close(client, board_name)
    assert (final(client, board_name), warnings()) == ([("ann", 1)], [])
    assert client.rank(board_name, "ann", period="S1").entry.score == 2**62 + 1


def test_a_clone_keeps_groups_attempts_and_places(client, new_board, board_name):
    board = new_board(windows="season", leagues=["low", "high"], group_size=2, max_entrants=40, max_attempts=1)
    client.submit_many(submission(board, f"p{number}", number) for number in range(20))
    client.clone_board(board, board_name, scores=True)

    def group(name, player):
        return {entry.player for entry in client.league(name, player).entries}

    client.submit_many(submission(board_name, f"p{number}", number) for number in range(20, 40))
    assert all(group(board_name, f"p{number}") == group(board, f"p{number}") for number in range(20))
    assert reason_of(client.submit, board_name, "p1", 1) == "NO_ATTEMPTS_LEFT"
    assert reason_of(client.submit, board_name, "p40", 1) == "TOURNAMENT_FULL"
