"""Schedules, joining, the cap on entrants, and attempts."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from rankband import BatchError, RankbandError, season, submission
from rankband.v1.types_pb2 import PERIOD_STATE_UPCOMING
from tests.audit.looking import reason_of


def test_between_rounds_calls_say_when_the_next_opens(client, new_board, command):
    opens = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(hours=12)
    board = new_board(schedule=f"0 {opens.hour} * * *", duration=timedelta(hours=1), grace=timedelta(2), max_attempts=1)
    last = opens - timedelta(1)
    for call, args in ((client.top, ()), (client.rank, ("ann",)), (client.submit, ("ann", 1)), (client.join, ("ann",))):
        with pytest.raises(RankbandError, match=f"NOT_STARTED.* opens at {opens:%Y-%m-%dT%H:%M}"):
            call(board, *args)
    client.submit(board, "ann", 7, at=last + timedelta(minutes=59))
    page = client.top(board, period="previous")
    assert (page.ladder.period, page.entries[0].score) == (f"{last:%Y-%m-%dT%H%MZ}", 7)
    assert [one.name for one in client.periods(board)] == [f"{opens:%Y-%m-%dT%H%MZ}", page.ladder.period]
    assert client.join(board, "ann", period="next").entrant.attempts_left == 1
    coming = client.tournament(board, "ann")
    assert (coming.period.state, coming.entrants, coming.entrant.joined) == (PERIOD_STATE_UPCOMING, 1, True)
    assert reason_of(client.close_season, board, page.ladder.period) == "NOT_POSSIBLE"
    client.update_board(board, grace=timedelta(0))
    assert command("standings", board, "--period", "previous", "--json")["entries"][0]["player"] == "ann"


def test_a_watch_that_reconnects_between_rounds_keeps_its_last_page(client, new_board, monkeypatch):
    monkeypatch.setattr("rankband.watching._BEHIND_S", -1)  # So it reconnects after each page.
    board = new_board(seasons=[season("one", end=2**52), season("two", start=2**53)], max_attempts=1)
    client.submit(board, "ann", 1)
    with closing(client.watch_top(board)) as watch:
        assert next(watch).exact
        client.close_season(board, "one", skip_grace=True)
        page = next(page for page in watch if not page.exact)
    assert (page.ladder.period, page.entries[0].player) == ("one", "ann")


def test_joining_puts_no_score_on_the_board_and_is_for_one_period(client, new_board):
    board = new_board(windows="season", join=True)
    assert reason_of(client.submit, board, "ann", 5) == "NOT_JOINED"
    assert [client.join(board, "ann").duplicate for _ in range(2)] == [False, True]
    assert client.top(board).total == 0
    assert not client.submit(board, "ann", 5).HasField("attempts_left")
    client.close_season(board, "S1", skip_grace=True)
    assert reason_of(client.submit, board, "ann", 5) == "NOT_JOINED"
    assert reason_of(client.join, board, "bob", period="previous") == "PERIOD_CLOSED"
    assert reason_of(client.join, new_board(), "ann") == "NOT_POSSIBLE"


def test_entry_is_for_the_boards_own_periods_up_to_the_next(client, new_board):
    board = new_board(windows="weekly", max_attempts=1)
    for call in (client.join, client.grant_attempts):
        call(board, "ann", period="next")
        assert reason_of(call, board, "ann", period="2999-W05") == "NOT_STARTED"
    for call in (client.join, client.grant_attempts, client.tournament):
        assert reason_of(call, board, "ann", period="all") == "INVALID_FIELD"


@pytest.mark.parametrize("join", [False, True])
def test_the_cap_is_exact_under_a_race(client, new_board, join):
    board = new_board(max_entrants=25, join=join)

    def enter(number):
        player = f"p{number % 60}"
        try:
            client.join(board, player) if join else client.submit(board, player, number)
        except RankbandError as error:
            return player, error.reason
        return player, "in"

    with ThreadPoolExecutor(12) as pool:
        fates = set(pool.map(enter, range(120)))
    assert Counter(fate for _, fate in fates) == {"in": 25, "TOURNAMENT_FULL": 35}
    assert (client.tournament(board).entrants, client.top(board).total) == (25, 0 if join else 25)


def test_a_large_batch_fills_the_cap_and_a_refused_write_takes_no_place(client, new_board):
    board = new_board(max_entrants=1_500, operator="add")
    assert reason_of(client.submit, board, "ann", 1, if_score=3) == "CONDITION_FAILED"
    with pytest.raises(BatchError) as failed:
        client.submit_many((submission(board, f"p{n // 2}", 1, position=n + 1) for n in range(3_200)), source="file")
    assert Counter(error.reason for error in failed.value.errors.values()) == {"TOURNAMENT_FULL": 200}
    assert Counter(entry.score for entry in client.entries(board)) == {2: 1_500}
    client.update_board(board, max_entrants=1_501)
    client.submit(board, "ann", 1)
    assert reason_of(client.submit, board, "bob", 1) == "TOURNAMENT_FULL"
    assert reason_of(client.update_board, new_board(), max_entrants=5) == "NOT_POSSIBLE"


def test_a_full_period_refuses_every_row_of_a_source_for_that_reason(client, new_board):
    board = new_board(max_entrants=1, max_attempts=1)
    client.grant_attempts(board, "ann")
    with pytest.raises(BatchError) as failed:
        client.submit_many((submission(board, "bob", n, position=n) for n in (1, 2, 3)), source="file")
    assert [error.reason for error in failed.value.errors.values()] == ["TOURNAMENT_FULL"] * 3
    assert reason_of(client.grant_attempts, board, "bob") == "TOURNAMENT_FULL"


def test_attempts(client, new_board, ann):
    board = new_board(windows="season", max_attempts=2, max_score=100)
    assert [client.submit(board, ann, 5, event_id="one").attempts_left for _ in range(2)] == [1, 1]
    held = [client.submit(board, ann, 500, event_id="two") for _ in range(2)]
    assert [(one.HasField("attempts_left"), one.attempts_left) for one in held] == [(True, 0)] * 2
    assert reason_of(client.submit, board, ann, 6) == "NO_ATTEMPTS_LEFT"
    assert client.approve(board, ann, held[0].held.id).score == 500
    for _ in range(2):
        client.void(board, ann, "two")
        assert client.tournament(board, ann).entrant.attempts_left == 1
    assert [client.grant_attempts(board, ann, 2, event_id="sorry").attempts_left for _ in range(2)] == [3, 3]
    client.hide(ann)
    assert client.submit(board, ann, 7).attempts_left == 2
    client.unhide(ann)
    with pytest.raises(BatchError) as failed:
        client.submit_many([submission(board, ann, score) for score in (8, 9, 10)], with_rank=True)
    assert [one and (one.attempts_left, one.standings[0].rank) for one in failed.value.results] == [
        (1, 1),
        (0, 1),
        None,
    ]
    assert "grant" in [change.action for change in client.history(ann)]
    client.close_season(board, "S1", skip_grace=True)
    assert client.submit(board, ann, 1).attempts_left == 1


def test_an_erased_entrant_leaves_nothing_and_keeps_their_place(client, new_board, ann):
    board = new_board(max_entrants=1, max_attempts=1)
    client.submit(board, ann, 1)
    client.erase(ann)
    assert [one.value.fact for one in client.holdings(ann)] == ["erased"]
    assert reason_of(client.submit, board, "bob", 1) == "TOURNAMENT_FULL"
    assert client.submit(board, ann, 1).changed


def test_the_commands(command, board_name):
    options = "--schedule", "0 0 1 1 *", "--join", "--max-entrants", 1, "--max-attempts", 1
    assert "by joining, at most 1 entrant, at most 1 attempt\n" in command("board", "create", board_name, *options)
    assert command("board", "show", board_name, "--json")["schedule"] == "0 0 1 1 *"
    assert "rankband join" in command("submit", board_name, "ann", 1, status=1)
    assert "and has 1 attempt left" in command("join", board_name, "ann")
    assert "all the entrants" in command("join", board_name, "bob", status=1)
    assert command("submit", board_name, "ann", 1, "--json")["attempts_left"] == 0
    assert command("grant", board_name, "ann", 2, "--json")["attempts_left"] == 2
    assert "It has 1 entrant, of at most 1." in command("tournament", board_name, "ann")
    assert "one window" in command("board", "update", board_name, "--window", "season", "--window", "all", status=1)
