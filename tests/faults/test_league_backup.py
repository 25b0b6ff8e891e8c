"""Leagues and a cap on entrants, through a backup and a restore."""

from datetime import timedelta

from rankband import Client
from tests.audit.looking import reason_of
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
