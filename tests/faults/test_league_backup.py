"""Leagues and a cap on entrants, in the store: through a backup and a restore, and after an erasure."""

from datetime import timedelta

from rankband import Client
from tests.audit.looking import files_with, reason_of
from tests.contests.test_leagues import LEAGUES, STEPS, final, full_group
from tests.harness.up import Up, run_cli, wait_for


def test_a_backup_has_leagues_seats_and_places(tmp_path):
    with Up(tmp_path / "old", "--shards", 2) as up, Client(up.address, token="") as client:
        client.create_board("cup", windows="season", leagues=LEAGUES, group_size=6, max_entrants=30, grace=timedelta(1))
        winner, *_ = full_group(client, "cup", "p")
        client.close_season("cup", "S1", skip_grace=True)
        full_group(client, "cup", "p")
        seats = list(client.entries("cup"))
        client.close_season("cup", "S2")
        client.submit("cup", winner, 3)
        assert not run_cli("backup", tmp_path / "backup", RANKBAND_ADDRESS=up.address).returncode
    restored = Up(tmp_path / "new", "--shards", 1)
    assert not run_cli("restore", tmp_path / "backup", "--data", restored.data).returncode
    with restored, Client(restored.address, token="") as client:
        assert list(client.entries("cup", period="S2")) == seats
        ends_us = client.periods("cup")[1].end_us
        assert reason_of(client.submit, "cup", "late", 1, at=ends_us - 1) == "TOURNAMENT_FULL"
        client.close_season("cup", "S2", skip_grace=True)
        [was] = [entry for entry in final(client, "cup", "S2") if entry.player == winner]
        assert (was.league, wait_for(lambda: client.league("cup", winner).league)) == (
            "silver",
            LEAGUES[1 + STEPS[was.move]],
        )


def test_an_erased_player_is_in_no_file_of_a_league_or_a_tournament(tmp_path):
    with Up(tmp_path, "--shards", 2) as up, Client(up.address, token="") as client:
        client.create_board("cup", windows="season", leagues=LEAGUES, max_entrants=30, join=True, grace=timedelta(1))
        for season in ("S1", "S2"):
            client.join("cup", "leaver-7")
            client.submit("cup", "leaver-7", 3)
            client.close_season("cup", season)
        client.update_board("cup", grace=timedelta(0))
        assert [entry.league for entry in final(client, "cup", "S2")] == ["silver"]
        assert {"join", "seat", "promote"} <= {change.action for change in client.history("leaver-7")}
        assert files_with(up.data, "leaver-7")
        client.erase("leaver-7")
        assert not files_with(up.data, "leaver-7")
