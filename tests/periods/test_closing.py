"""Closed periods: the same answers as before, equal to what was acknowledged, through failures and restores."""

import hashlib
import itertools
import os
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankband import Client, submission
from tests.harness.bands import split, wait_ready
from tests.harness.up import Up, run_cli, wait_for


def final(client, board, period="S1", **options):
    return [entry for run in client.standings(board, period, **options) for entry in run.entries]


def close(client, board):
    client.close_season(board, "S1", skip_grace=True)
    wait_for(lambda: client.periods(board, window="season")[-1].revision)


def every_read(client, board, players):
    where = {"period": "S1", "precision": "exact"}
    pages = list(client.pages(board, 300, details=True, **where))
    return [
        pages,
        [client.top(board, 300, page_token=page.previous_page_token, **where) for page in pages],
        [client.top(board, 3, from_rank=rank, **where) for rank in (2, 256, 257, len(players), len(players) + 1)],
        client.ranks(board, [*players, "nobody"], details=True, **where),
        [client.rank_for_score(board, score, subscores=[1], **where) for score in range(-1, 14)],
        [client.around(board, entry.player, details=True, **where) for entry in pages[0].entries[::51]],
        client.around(board, pages[-1].entries[-1].player, above=400, **where),
        client.friends(board, players[0], [*players[::7], "nobody"], details=True, **where),
        client.top(board, segment="unfed", **where),
    ]


@pytest.mark.parametrize(("ties", "count"), [("first", 1300), ("shared", 1024), ("random", 257), ("shared", 40)])
def test_a_closed_ladder_answers_every_read_as_it_did(client, new_board, ties, count):
    board, chance = new_board(windows="season", ties=ties, order=["desc", "asc"]), random.Random(count)
    players = [f"p{number}é" for number in range(count)]
    client.submit_many(
        submission(board, player, chance.randrange(12), subscores=[chance.randrange(2)], metadata=player, at=5)
        for player in players
    )
    split(client, board, 5)
    client.close_season(board, "S1")
    before = every_read(client, board, players)
    close(client, board)
    assert every_read(client, board, players) == before
    assert final(client, board) == [entry for page in before[0] for entry in page.entries]
    assert client.player_entries(players[0], board=board) == []


def test_standings_resume_and_carry_the_documented_checksum(client, new_board):
    board = new_board(windows="season")
    client.submit_many(submission(board, f"p{number:04}", -number) for number in range(5000))
    close(client, board)
    runs = list(client.standings(board, "S1"))
    assert [run.position for run in runs] == [2048, 4096, 5000]
    lines = "".join(f"{number + 1},{-number},5:p{number:04}\n" for number in range(5000))
    assert {(run.total, run.checksum) for run in runs} == {(5000, hashlib.sha256(lines.encode()).hexdigest())}
    for position in (1, 2048, 4999, 5000):
        resumed = final(client, board, after_position=position, revision=1)
        assert [entry.rank for entry in resumed] == list(range(position + 1, 5001))


def test_a_season_closed_under_writes_with_a_node_killed_is_what_was_acknowledged(tmp_path):
    stop, acknowledged = threading.Event(), []

    def write(client, lane):
        for number in itertools.takewhile(lambda _: not stop.wait(0.01), itertools.count()):
            items = [submission("cup", f"p{(number * 37 + n) % 900}", lane + n) for n in range(30)]
            for item, result in zip(items, client.submit_many(items, with_rank=True, timeout_s=90), strict=True):
                acknowledged.append((item, result))

    def totals(client):
        """Each season's. A duplicate's reply may speak of the next season, so a player's sum says where it counted."""
        return [Counter({e.player: e.score for e in client.entries("cup", period=name)}) for name in ("S1", "S2")]

    with Up(tmp_path / "first") as up, Client(up.address, token="") as client, ThreadPoolExecutor() as pool:
        client.create_board("cup", operator="add", windows="season")
        writers = [pool.submit(write, client, lane) for lane in (1, 2, 3)]
        try:
            wait_for(lambda: len(acknowledged) > 2000)
            split(client, "cup", 30)
            client.close_season("cup", "S1", skip_grace=True)
            os.kill(up.redis_pids()[0], signal.SIGKILL)
            wait_for(lambda: client.periods("cup")[-1].revision)
            standings, seen = final(client, "cup"), len(acknowledged)
            wait_for(lambda: len(acknowledged) > seen + 200)
        finally:
            stop.set()
        for writer in writers:
            writer.result()
        wait_ready(client)
        first, second = totals(client)
        everything, told = Counter(), {"S1": Counter(), "S2": Counter()}
        for item, result in acknowledged:
            everything[item.player] += item.score
            if not result.duplicate:
                told[result.standings[0].ladder.period][item.player] += item.score
        assert first == Counter({entry.player: entry.score for entry in standings})
        assert first + second == everything
        assert told["S1"] <= first
        assert Counter() < told["S2"] <= second
        assert run_cli("backup", tmp_path / "saved", "--address", up.address).returncode == 0
        up.restart(kill=True)
        assert final(client, "cup") == standings

    restored = Up(tmp_path / "second")
    assert run_cli("restore", tmp_path / "saved", "--data", restored.data).returncode == 0
    with restored, Client(restored.address, token="") as client:
        assert [(period.name, period.revision) for period in client.periods("cup")] == [("S2", 0), ("S1", 1)]
        assert (final(client, "cup"), totals(client)) == (standings, [first, second])
