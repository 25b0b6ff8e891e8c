"""A player is in one segment of an exclusive dimension at a time."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from rankband import RankbandError, ladder, submission

LONG = timedelta(days=100_000)


def scores(client, board, segment, **choice):
    return [(entry.player, entry.score) for entry in client.top(board, segment=segment, **choice).entries]


def day(number, hour=0):
    return datetime(2020, 1, number, hour, tzinfo=UTC)


def test_a_new_seasons_score_leaves_the_last_season_alone(client, new_board):
    board = new_board(operator="add", windows="season", no_global=True, exclusive="group")
    client.submit(board, "ann", 900, segments=["group:a"])
    client.submit(board, "bob", 100, segments=["group:a"])
    client.close_season(board, "S1")
    client.submit(board, "ann", 1, segments=["group:b"])
    client.close_season(board, "S1", skip_grace=True)
    assert scores(client, board, "group:a", period="S1") == [("ann", 900), ("bob", 100)]
    assert scores(client, board, "group:b", period="S1") == []
    assert scores(client, board, "group:b") == [("ann", 1)]


def test_every_order_of_arrival_leaves_each_day_in_its_own_segment(client, new_board):
    board = new_board(operator="add", windows=["all", "daily"], grace=LONG, exclusive="region")
    events = [(1, day(1, 1), "us"), (10, day(1, 2), "us"), (100, day(2, 1), "eu"), (1000, day(3, 1), "asia")]
    players = [f"p{number:02}" for number in range(24)]
    client.submit_many(
        submission(board, player, score, at=at, segments=[f"region:{region}"])
        for player, order in zip(players, permutations(events), strict=True)
        for score, at, region in order
    )
    wanted = {("2020-01-01", "us"): 11, ("2020-01-02", "eu"): 100, ("2020-01-03", "asia"): 1000, ("all", "asia"): 1111}
    for period in ("2020-01-01", "2020-01-02", "2020-01-03", "all"):
        for region in ("eu", "us", "asia"):
            found = client.top(board, 30, period=period, segment=f"region:{region}").entries
            score = wanted.get((period, region))
            assert {entry.player: entry.score for entry in found} == (dict.fromkeys(players, score) if score else {})


@pytest.mark.parametrize("crowd", [1, 50])
def test_a_submission_that_omits_the_dimension_feeds_the_players_segment(client, new_board, crowd):
    board, players = new_board(operator="set", exclusive=["region", "clan"]), [f"p{n:02}" for n in range(crowd)]
    client.submit_many(submission(board, player, 2000, segments=["region:eu"]) for player in players)
    later = [submission(board, player, 1950, event_id="m2") for player in [*players, "nowhere"]]
    for results in (client.submit_many(later, with_rank=True), client.submit_many(later, with_rank=True)):
        assert [(one.ladder.segment, one.score) for one in results[0].standings] == [("", 1950), ("region:eu", 1950)]
        assert [one.ladder.segment for one in results[-1].standings] == [""]
        assert not any(result.missed_periods for result in results)
    assert scores(client, board, "region:eu") == [(player, 1950) for player in players[:10]]

    client.submit(board, players[0], 1900, segments=["clan:red"])
    assert client.rank(board, players[0], segment="region:eu").entry.score == 1900
    client.submit_many([submission(board, players[0], 5)], only=ladder(board))
    assert client.rank(board, players[0], segment="region:eu").entry.score == 1900


def test_with_no_global_ranking_only_a_newcomer_must_name_a_segment(client, new_board):
    board = new_board(operator="add", no_global=True, exclusive="group", max_gain=50)
    with pytest.raises(RankbandError, match="in no segment yet") as refusal:
        client.submit(board, "ann", 1)
    assert refusal.value.reason == "INVALID_FIELD"
    client.submit(board, "ann", 2, segments=["group:a"])
    assert client.submit(board, "ann", 3, event_id="three").score == 5
    held = client.submit(board, "ann", 100).held
    assert [list(one.submission.segments) for one in client.held_scores(board)] == [[]]
    client.approve(board, "ann", held.id)
    client.void(board, "ann", "three")
    assert scores(client, board, "group:a") == [("ann", 102)]


@pytest.mark.parametrize("how", ["late", "approved"])
def test_an_old_event_does_not_move_a_player_back_in_an_ended_period(client, new_board, how):
    board = new_board(windows="daily", grace=LONG, exclusive="region")
    client.submit(board, "ann", 900, at=day(1, 1), segments="region:eu")
    client.submit(board, "bob", 800, at=day(1, 1), segments="region:eu")
    client.submit(board, "ann", 20, at=day(1, 3), segments="region:na")
    client.submit(board, "ann", 5, at=day(2), segments="region:na")
    suspect = "?" if how == "approved" else None
    result = client.submit(board, "ann", 50, at=day(1, 2), segments="region:eu", suspect=suspect, with_rank=True)
    if suspect:
        client.approve(board, "ann", result.held.id)
    else:
        assert [(one.ladder.segment, one.exact) for one in result.standings] == [("", True), ("region:na", True)]
    assert scores(client, board, "region:eu", period="2020-01-01") == [("bob", 800)]
    assert scores(client, board, "region:na", period="2020-01-01") == [("ann", 900)]


def test_a_late_event_with_no_segment_counts_where_the_player_was_then(client, new_board):
    board = new_board(operator="add", windows="daily", grace=LONG, exclusive="region")
    for number, region in [(1, "eu"), (3, "na"), (5, "asia")]:
        client.submit(board, "ann", 1, at=day(number), segments=f"region:{region}")
    for number, region in [(2, "eu"), (4, "na"), (6, "asia")]:
        result = client.submit(board, "ann", 500, at=day(number), with_rank=True)
        assert [one.ladder.segment for one in result.standings] == ["", f"region:{region}"]
