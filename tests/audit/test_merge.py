"""A merge leaves one player with the scores that the events of both would have made."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from rankband import submission
from tests.audit.looking import close, files_with, final, ranks, reason_of
from tests.harness.up import wait_for

EARLIER = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.fixture
def guest(ann):
    return f"guest-{ann[:3:-1]}"


def records(client, board, player, **choice):
    entry = client.rank(board, player, details=True, **choice).entry
    return entry.score, list(entry.subscores), entry.time_us, entry.metadata


@pytest.mark.parametrize("operator", ["best", "set", "add"])
def test_two_players_become_what_one_with_all_their_events_is(client, new_board, ann, guest, operator):
    board, chance = new_board(operator=operator, order=["desc", "asc"]), random.Random(1)
    for case in range(8):
        one, other, both = (f"{name}-{case}" for name in (guest, ann, f"both-{ann}"))
        for minute, score in enumerate(chance.sample(range(1, 50), 5)):
            event = {"subscores": [minute], "at": EARLIER + timedelta(minutes=minute), "metadata": f"m{minute}"}
            player = (one, other)[minute % 2 if minute < 2 else chance.random() < 0.5]
            client.submit_many(submission(board, it, score, **event) for it in (player, both))
        client.merge(one, other)
        assert records(client, board, other) == records(client, board, both)
    assert client.top(board).total == 16


def test_a_merge_passes_the_rules_and_is_in_both_histories_until_an_erasure(
    service, client, new_board, cli, ann, guest
):
    board = new_board(operator="add", windows=["all", "season"], max_gain=10, exclusive=["region"])
    client.submit(board, guest, 3, segments=["region:us"])
    close(client, board)
    assert final(client, board) == [(guest, 1)]
    for _ in range(2):
        client.submit(board, guest, 10, segments=["mode:duo"])
    client.submit(board, ann, 1, segments=["region:eu"])

    assert "nothing was changed" in cli("merge", guest, ann, "--dry-run").stdout
    assert "--yes" in cli("merge", guest, ann).stderr
    assert client.rank(board, ann).entry.score == 1
    done = json.loads(cli("merge", guest, ann, "--reason", "one person", "--yes", "--json").stdout)
    assert {"board": board, "period": "all"}.items() <= done["effects"][0].items()
    assert not client.merge(guest, ann).effects
    scores = {(e.ladder.period, e.ladder.segment): e.rank.entry.score for e in client.player_entries(ann)}
    assert scores == {
        **{("", segment): score for segment, score in [("", 24), ("region:eu", 24), ("mode:duo", 20)]},
        **{("S2", segment): score for segment, score in [("", 21), ("region:eu", 21), ("mode:duo", 20)]},
    }
    assert (ranks(client, board, window="all"), final(client, board)) == ([(ann, 1)], [(guest, 1)])

    out, into = next(client.history(guest)), next(client.history(ann))
    assert (out.action, out.other_player, out.reason) == ("merge_out", ann, "one person")
    assert (into.action, into.other_player, into.event_id) == ("merge_in", guest, out.event_id)
    assert f"merge_in from {guest}" in cli("history", ann).stdout
    assert "merges" in cli("player", "export", guest).stdout
    client.erase(guest)
    assert (next(client.history(ann)).other_player, files_with(service.data, guest)) == ("", [])
    client.merge(ann, third := f"third-{guest[::-1]}")
    client.erase(third)
    assert (next(client.history(ann)).other_player, files_with(service.data, third)) == ("", [])


def test_a_void_keeps_what_was_merged_in_and_refuses_what_was_merged_out(client, new_board, ann, guest):
    board = new_board(operator="add")
    for player, score in ((guest, 5), (ann, 100)):
        client.submit(board, player, score, event_id="before")
    client.merge(guest, ann)
    client.submit(board, guest, 7, event_id="after")
    assert reason_of(client.void, board, guest, "before") == "NOT_POSSIBLE"
    client.void(board, ann, "before")
    client.void(board, guest, "after")
    assert [(entry.player, entry.score) for entry in client.entries(board)] == [(ann, 5)]


def test_a_merge_that_is_refused_changes_nothing(client, new_board, ann, guest):
    board = new_board(operator="add")
    assert reason_of(client.merge, guest, ann) == "PLAYER_NOT_RANKED"
    client.submit_many(submission(board, player, 2**62) for player in (guest, ann))
    assert [reason_of(client.merge, guest, into) for into in (guest, "", ann)] == [
        *["INVALID_FIELD"] * 2,
        "SCORE_OVERFLOW",
    ]
    assert client.merge(guest, f"{ann}-typo", dry_run=True).into_unknown
    client.correct(board, ann, 1, reason="a test")
    held = client.submit(board, guest, 1, suspect="?").held.id
    assert reason_of(client.merge, guest, ann) == "NOT_POSSIBLE"
    client.reject(board, guest, held)
    client.hide([guest, ann])
    assert reason_of(client.merge, guest, ann) == "NOT_POSSIBLE"
    client.unhide(guest)
    client.merge(guest, ann)
    assert ranks(client, board) == []
    client.unhide(ann)
    assert client.rank(board, ann).entry.score == 2**62 + 1


def test_attempts_add_up_within_the_cap_and_the_higher_league_stays(client, new_board, ann, guest):
    cup = new_board(windows="season", max_entrants=1, max_attempts=2)
    league = new_board(windows="season", operator="add", leagues=["low", "high"], promote=1, demote=0)
    client.submit(league, ann, 1)
    close(client, league)
    final(client, league)
    for board in (cup, cup, league):
        client.submit(board, guest, 5)
    assert reason_of(client.merge, guest, ann) == "TOURNAMENT_FULL"
    client.update_board(cup, max_entrants=2)
    client.merge(guest, ann)
    assert reason_of(client.submit, cup, ann, 9) == "NO_ATTEMPTS_LEFT"
    wait_for(lambda: client.league(league, ann).league == "high")
    assert client.rank(league, ann).entry.score == 5
