"""What would silently strand scores, or pay nobody, is refused."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from rankband import RankbandError, season
from rankband.v1.admin_pb2 import BeginImportRequest, BeginImportResponse
from tests.audit.looking import final, reason_of
from tests.harness.up import wait_for


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"windows": "daily"}, "the window `all`"),
        ({"segments": ["region:us"]}, "region:eu"),
        ({"segments_max": 0}, "region:eu"),
        ({"exclusive": ["clan"]}, "`region`"),
    ],
)
def test_an_update_that_strands_scores_needs_force(client, new_board, change, named):
    board, empty = new_board(exclusive="region"), new_board(exclusive="region")
    client.submit(board, "ann", 1, segments=["region:eu"])
    before = client.get_board(board)
    with pytest.raises(RankbandError, match=named) as refusal:
        client.update_board(board, **change)
    assert (refusal.value.reason, client.get_board(board)) == ("CONFIRMATION_NEEDED", before)
    assert client.update_board(empty, **change).windows == client.update_board(board, force=True, **change).windows
    client.update_board(board, description="The next update is not asked about again.")


def test_a_retention_that_drops_standings_needs_force(client, new_board):
    board = new_board(windows="season")
    client.submit(board, "ann", 1)
    closed_us = client.close_season(board, "S1", skip_grace=True).ended.closes_us
    client.update_board(board, retention=timedelta(days=1))
    wait_for(lambda: datetime.now(UTC).timestamp() > closed_us / 10**6 + 1)
    assert reason_of(client.update_board, board, retention=timedelta(seconds=1)) == "CONFIRMATION_NEEDED"
    assert final(client, board) == [("ann", 1)]


@pytest.mark.parametrize("how", ["held", "hidden"])
def test_dropping_a_season_whose_scores_are_out_of_sight_needs_force(client, new_board, how):
    cup, next_cup = (season(name, datetime(year, 1, 1, tzinfo=UTC)) for name, year in [("a", 2020), ("b", 2999)])
    board = new_board(seasons=[cup, next_cup])
    if how == "hidden":
        client.hide(board)
    client.submit(board, board, 1, suspect="?" if how == "held" else None)
    assert reason_of(client.update_board, board, seasons=[next_cup]) == "CONFIRMATION_NEEDED"
    client.update_board(board, seasons=[cup])


def test_the_command_line_asks(client, new_board, cli):
    board = new_board()
    client.submit(board, "ann", 1)
    refused = cli("board", "update", board, "--window", "daily")
    assert refused.returncode == 1 and "will not stop feeding" in refused.stderr and "--yes" in refused.stderr
    assert cli("board", "update", board, "--window", "all", "--window", "daily").returncode == 0
    assert cli("board", "update", board, "--window", "daily", "--yes").returncode == 0


def test_a_mistyped_segment_has_no_standings(client, new_board, cli):
    board = new_board(windows="season", segments=["region:*", "mode:duel"])
    client.submit(board, "ann", 1, segments=["region:eu"])
    for name in ("S1", "S2"):
        client.close_season(board, name, skip_grace=True)
        for segment in ("region:ue", "regoin:eu"):
            assert reason_of(final, client, board, name, segment=segment) in ("SEGMENT_NOT_FOUND", "INVALID_FIELD")
        assert final(client, board, name, segment="mode:duel") == []
    for command in ("standings", "export"):
        refused = cli(command, board, "--period", "S1", "--segment", "region:ue")
        assert (refused.returncode, refused.stdout, "'region:ue'" in refused.stderr) == (1, "", True)
    assert final(client, board, segment="region:eu") == [("ann", 1)]


def test_standings_are_final_when_a_close_with_no_grace_returns(client, new_board):
    board = new_board(windows="season")
    client.submit(board, "ann", 1)
    assert client.close_season(board, "S1", skip_grace=True).ended.revision == 1
    assert client.rank(board, "ann", period="S1", details=True).entry.time_us
    assert client.disqualify(board, "S1", "ann").revision == 2


def test_a_season_that_has_not_begun_says_when_it_opens(client, new_board, cli):
    board = new_board(seasons=[season("cup", datetime(2999, 3, 1, tzinfo=UTC), datetime(2999, 4, 1, tzinfo=UTC))])
    refused = cli("submit", board, "ann", 1).stderr
    assert "cup opens at 2999-03-01" in refused and "grace" not in refused
    assert "upcoming" in cli("periods", board).stdout
    assert reason_of(final, client, board, "cup") == "PERIOD_NOT_FINAL"


def test_imports_that_begin_together_get_one_time(client, new_board):
    board = new_board()
    with ThreadPoolExecutor(8) as pool:
        for name in "abcde":
            request = BeginImportRequest(board=board, import_id=name)
            assert (
                len({reply.began_us for reply in pool.map(client.call, [request] * 8, [BeginImportResponse] * 8)}) == 1
            )
