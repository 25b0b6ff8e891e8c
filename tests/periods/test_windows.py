"""Windows and segments through the real service, whose own zone must not matter."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from rankband import BatchError, Client, RankbandError, ladder, season, submission, to_microseconds
from tests.harness.up import Up, wait_for

pytestmark = pytest.mark.xdist_group("tokyo")
LONG = timedelta(days=100_000)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with Up(tmp_path_factory.mktemp("tokyo"), TZ="Asia/Tokyo") as up:
        yield up.address


@pytest.fixture(scope="module")
def client(address):
    with Client(address, token="") as client:
        yield client


def at(text):
    return datetime.fromisoformat(text + "Z")


def scores(client, board, **choice):
    return [(entry.player, entry.score) for entry in client.entries(board, **choice)]


def refusal(call, *args, **options):
    with pytest.raises(RankbandError) as caught:
        call(*args, **options)
    return caught.value.reason


def wait_closed(client, board, name):
    wait_for(lambda: any(period.name == name and period.revision for period in client.periods(board)))


def test_the_hosts_zone_does_not_move_the_reset(client, new_board):
    board = new_board(operator="add", windows="daily", grace=LONG)
    client.submit(board, "ann", 1, at=at("2025-06-10T23:59:59.999"))
    [standing] = client.submit(board, "ann", 2, at=at("2025-06-11T00:00:00"), with_rank=True).standings
    assert (standing.ladder.period, standing.period_end_us) == ("2025-06-11", to_microseconds(at("2025-06-12T00")))
    assert scores(client, board, period="2025-06-10") == [("ann", 1)]
    assert scores(client, board, period="2025-06-11") == [("ann", 2)]


def test_daylight_saving_does_not_move_the_reset(client, new_board):
    board = new_board(windows="daily", timezone="America/New_York", grace=LONG)
    times = ["2025-03-10T04:30", "2025-11-03T04:30", "2025-11-03T05:00"]
    results = client.submit_many([submission(board, "ann", 1, at=at(time)) for time in times], with_rank=True)
    assert [result.standings[0].ladder.period for result in results] == ["2025-03-10", "2025-11-02", "2025-11-03"]


def test_one_submission_feeds_every_window_and_segment_and_delete_covers_them(client, new_board):
    board = new_board(windows=["all", "weekly", "season"])
    assert len(client.submit(board, "ann", 5, segments=["region:eu", "a/b"], with_rank=True).standings) == 9
    assert len(client.player_entries("ann", board=board)) == 9
    assert client.delete_score(board, "ann", window="season", segment="a/b").deleted == 1
    assert client.delete_score(board, "ann").deleted == 8
    assert client.player_entries("ann", board=board) == []


def test_a_late_event_feeds_what_is_open_and_a_closed_period_stays_closed(client, new_board):
    board, old = new_board(operator="add", windows=["all", "daily"], grace=LONG), at("1950-07-16T12:00")
    client.submit(board, "ann", 1, at=old)
    client.update_board(board, grace=timedelta(0))
    assert client.submit(board, "ann", 2, at=old).missed_periods == ["1950-07-16"]
    wait_closed(client, board, "1950-07-16")
    client.update_board(board, grace=LONG)
    assert client.submit(board, "ann", 4, at=old).missed_periods == ["1950-07-16"]
    assert client.submit(board, "ann", 8, at=old + timedelta(1)).missed_periods == []
    assert (scores(client, board), scores(client, board, period="1950-07-16")) == ([("ann", 15)], [("ann", 1)])
    assert refusal(client.delete_score, board, "ann", period="1950-07-16") == "PERIOD_CLOSED"
    assert client.delete_score(board, "ann").deleted == 2


def test_a_retry_after_the_close_is_a_duplicate_and_not_a_refusal(client, new_board):
    board, old = new_board(windows="daily", grace=LONG), at("2020-01-01T12:00")
    client.submit(board, "ann", 1, at=old, event_id="e1")
    client.update_board(board, grace=timedelta(0))
    assert client.submit(board, "ann", 1, at=old, event_id="e1").duplicate
    assert refusal(client.submit, board, "ann", 1, at=old, event_id="e2") == "PERIOD_CLOSED"
    assert refusal(client.submit, board, "ann", 1, at=datetime.now(UTC) + timedelta(hours=1)) == "INVALID_FIELD"


def test_an_expired_period_says_so_and_stays_shut(client, new_board):
    board, old = new_board(windows="daily", grace=LONG), at("2020-01-01T12:00")
    client.submit(board, "ann", 1, at=old)
    client.update_board(board, grace=timedelta(0))
    wait_closed(client, board, "2020-01-01")
    client.update_board(board, grace=LONG, retention=timedelta(seconds=1))
    wait_for(lambda: not client.periods(board)[-1].revision)
    assert refusal(client.top, board, period="2020-01-01") == "PERIOD_EXPIRED"
    assert refusal(client.submit, board, "bob", 1, at=old) == "PERIOD_CLOSED"


def test_a_page_token_keeps_its_period(client, new_board):
    board = new_board(windows=["season", "all"])
    client.submit_many(submission(board, f"p{n}", -n) for n in range(4))
    token = client.top(board, 2).next_page_token
    client.close_season(board, "S1")
    page = client.top(board, 2, page_token=token)
    assert (page.ladder.period, [entry.player for entry in page.entries]) == ("S1", ["p2", "p3"])
    assert refusal(client.top, board, page_token=token, window="all") == "INVALID_FIELD"
    assert refusal(client.top, board, page_token=token, period="S2") == "INVALID_FIELD"


def test_a_season_that_has_ended_cannot_be_recut(client, new_board):
    board = new_board(windows="season")
    client.submit(board, "ann", 1)
    assert refusal(client.update_board, board, seasons=[season("other")]) == "NOT_POSSIBLE"
    client.close_season(board, "S1")
    assert refusal(client.update_board, board, seasons=[season("S1")]) == "NOT_POSSIBLE"
    assert refusal(next, client.standings(board, "S1")) == "PERIOD_NOT_FINAL"


def test_only_fills_one_ladder(client, new_board):
    board = new_board(windows=["weekly", "all"])
    client.submit_many([submission(board, "ann", 900)], only=ladder("", window="all", segment="region:eu"))
    [entry] = client.player_entries("ann", board=board)
    assert entry.ladder == ladder(board, window="all", segment="region:eu")


def test_typos_cannot_pass_a_cap_and_a_refused_item_changes_nothing(client, new_board):
    board = new_board(segments_max=3, windows=["all", "season"])
    items = [submission(board, "", 1, segments=["never"])]
    items += [submission(board, f"p{n}", 1, segments=["typo0", f"typo{n}"]) for n in range(50)]
    with pytest.raises(BatchError) as caught:
        client.submit_many(items)
    assert list(caught.value.errors) == [0, *range(4, 51)]
    assert caught.value.errors[4].reason == "LIMIT_REACHED"
    assert client.top(board).total == client.top(board, segment="typo0").total == 3
    assert refusal(client.submit, board, "ann", 1, segments=["typo9"]) == "LIMIT_REACHED"
    assert client.submit(board, "ann", 1, segments=["typo2"]).changed


def test_declared_segments_and_no_global_ladder(client, new_board):
    board = new_board(segments=["mode:ranked", "track:*"], no_global=True)
    assert len(client.submit(board, "ann", 1, segments=["track:9", "mode:ranked"], with_rank=True).standings) == 2
    for segments in ([], ["mode:rankd"], ["track:"], ["track:1", "trak:1"], [f"track:{n}" for n in range(17)]):
        assert refusal(client.submit, board, "bob", 1, segments=segments) == "INVALID_FIELD"
    assert refusal(client.top, board) == refusal(client.top, board, segment="mode:rankd") == "INVALID_FIELD"
    assert client.top(board, segment="track:1").total == 0


def test_a_change_of_region_takes_along_the_scores_of_periods_that_have_not_ended(client, new_board):
    board = new_board(operator="add", windows=["all", "daily"], grace=LONG, exclusive="region")
    client.submit(board, "ann", 1, at=at("2020-01-01T01:00"), segments=["region:eu"])
    client.update_board(board, grace=timedelta(0))
    wait_closed(client, board, "2020-01-01")
    client.update_board(board, grace=LONG)
    client.submit(board, "ann", 2, at=at("2020-01-02T01:00"), segments=["region:eu"], metadata="kept")
    moved = client.submit(board, "ann", 0, at=at("2020-01-03T01:00"), segments=["region:us"], with_rank=True)
    assert [standing.score for standing in moved.standings] == [3, 0, 3, 0]
    entry = client.rank(board, "ann", period="2020-01-02", segment="region:eu").entry
    assert (entry.score, entry.time_us, entry.metadata) == (2, to_microseconds(at("2020-01-02T01:00")), "kept")
    assert scores(client, board, segment="region:eu") == []
    assert scores(client, board, period="2020-01-02", segment="region:us") == []
    assert scores(client, board, period="2020-01-01", segment="region:eu") == [("ann", 1)]

    # An event from before the move counts where she is now.
    client.submit(board, "ann", 4, at=at("2020-01-02T02:00"), segments=["region:eu"])
    assert (scores(client, board, segment="region:eu"), scores(client, board, segment="region:us")) == (
        [],
        [("ann", 7)],
    )
    assert refusal(client.submit, board, "ann", 1, segments=["region:eu", "region:us"]) == "INVALID_FIELD"


def test_a_season_from_the_command_line(client, cli, board_name):
    def run(*args):
        result = cli(*args, "--json")
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)

    run("board", "create", board_name, "--window", "season", "--ties", "shared")
    points = {"ann": 9, "bob": 7, "=cy": 7, "dee": 5, "eve": 1}
    client.submit_many(submission(board_name, player, score) for player, score in points.items())
    closed = run("season", "close", board_name, "--now")
    assert (closed["ended"]["name"], closed["ended"]["state"], closed["current"]["name"]) == ("S1", "closed", "S2")
    final = run("standings", board_name, "--period", "S1", "--tiers", "1,2,70%")
    assert [(row["rank"], row["tier"]) for row in final["entries"]] == [
        (1, "1"),
        (2, "2"),
        (2, "2"),
        (4, "70%"),
        (5, None),
    ]
    assert (final["total"], final["revision"]) == (5, 1)
    lines = cli("standings", board_name, "--period", "S1", "--tiers", "2", "--csv").stdout.splitlines()
    assert (lines[0], lines[3][:9], lines[3][-2:]) == ("rank,player,score,time,metadata,tier", "2,'=cy,7,", ",2")
    updated = run("board", "update", board_name, "--season", "cup=2999-03-01..2999-05-31")
    assert updated["seasons"][1]["end"] == "2999-03-01T00:00:00Z"
    assert updated["seasons"][2] == {"name": "cup", "start": "2999-03-01T00:00:00Z", "end": "2999-06-01T00:00:00Z"}
    assert [row["state"] for row in run("periods", board_name)["periods"]] == ["upcoming", "open", "closed"]


def test_a_period_that_has_not_begun_cannot_be_filled(client, new_board):
    board = new_board(windows="weekly")
    with pytest.raises(BatchError) as caught:
        client.submit_many([submission(board, "ann", 1)], only=ladder("", period="2999-W01"))
    assert caught.value.errors[0].message == "only.period: 2999-W01 has not begun"
    assert client.player_entries("ann", board=board) == []
