"""An erased player is gone from every answer and every file, for good, and nobody else notices."""

import json
import signal
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from rankband import Client, submission
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1.audit_pb2 import ErasePlayerRequest
from rankband.v1.audit_pb2_grpc import AuditServiceStub
from rankband_core.model.keys import slot_of
from tests.audit import dying
from tests.audit.looking import close, files_with, final, ranks, reason_of
from tests.harness import up as harness
from tests.harness.cluster import Cluster
from tests.harness.servers import uses_cassandra
from tests.harness.up import Up, run_cli, wait_for


def test_an_erased_player_keeps_no_place_and_may_start_afresh(client, new_board, cli, ann):
    board, earlier_us = new_board(windows=["all", "season"]), time.time_ns() // 1000
    for player, score in ((ann, 90), ("bob", 70), ("cy", 50)):
        client.submit(board, player, score, event_id="match")
    client.set_name(ann, "Ann")
    assert "--yes" in cli("erase", ann).stderr
    assert json.loads(cli("erase", ann, "--yes", "--json").stdout) == {"player": ann, "erased": True}

    for window in ("all", "season"):
        assert ranks(client, board, window=window) == [("bob", 1), ("cy", 2)]
    assert (client.names([ann]), list(client.history(ann))) == ({}, [])
    assert [holding.value.fact for holding in client.holdings(ann)] == ["erased"]
    assert client.submit(board, ann, 90, event_id="match").duplicate
    assert reason_of(client.submit, board, ann, 90, at=earlier_us) == "PLAYER_ERASED"
    row = submission(board, ann, 90, at=earlier_us, position=1)
    [result] = client.call(api.SubmitScoresRequest(submissions=[row], source="file"), api.SubmitScoresResponse).results
    assert result.error.reason == "PLAYER_ERASED"

    client.submit(board, ann, 10)
    assert ranks(client, board) == [("bob", 1), ("cy", 2), (ann, 3)]
    assert [change.sent.score for change in client.history(ann)] == [10]
    assert reason_of(client.submit, board, ann, 90, at=earlier_us) == "PLAYER_ERASED"


def test_a_watch_lets_go_and_a_new_watcher_never_sees_the_player(client, nine, ann):
    for player in (f"{ann}-1", f"{ann}-2", f"{ann}-3"):  # Thrice, as a poll may happen to come first.
        client.submit(nine, player, 500)
        with closing(client.watch_top(nine, 1)) as pages:
            next(page for page in pages if page.entries[0].player == player)
            client.erase(player)
            with closing(client.watch_top(nine, 1)) as later:
                assert next(later).entries[0].player == "p1"
            assert next(pages).entries[0].player == "p1"


def test_the_id_is_in_no_file_and_others_keep_their_final_ranks(service, client, new_board, ann):
    board, deleted = new_board(windows=["all", "season"], operator="add"), new_board(windows="season")
    # All tie, and two blocks of the standings meet between ids that differ only at their ends.
    victim, crowd = f"{ann}-255b", [f"{ann}-{number:03}a" for number in range(600)]
    client.submit_many(submission(board, player, 1, at=5, segments=["eu"]) for player in [*crowd, victim])
    client.submit(deleted, victim, 1)
    close(client, board)
    close(client, deleted)
    client.delete_board(deleted)
    client.disqualify(board, "S1", crowd[400])
    # Enough journal for every slot to be snapshotted.
    client.submit_many(submission(board, f"p{number}", 1, metadata="x" * 1000) for number in range(1200))
    for _ in range(40):
        client.submit_many(submission(board, player, 1) for player in (victim, crowd[0]))
    client.submit(board, victim, 1, suspect="too fast")
    client.hide(victim)
    where = [{"revision": 1}, {"revision": 2}, {"segment": "eu"}]
    before, others_history = [final(client, board, **one) for one in where], list(client.history(crowd[0]))
    assert before[0][256] == (victim, 257)
    assert files_with(service.data, victim)

    client.erase(victim)
    assert files_with(service.data, victim) == []
    assert [final(client, board, **one) for one in where] == [[r for r in rows if r[0] != victim] for rows in before]
    assert ranks(client, board, period="S1") == final(client, board)
    assert [rank.entry.rank for rank in client.ranks(board, crowd[255:257], period="S1")] == [256, 258]
    assert list(client.history(crowd[0])) == others_history


def test_a_tie_keeps_its_shared_rank_when_its_first_player_is_erased(client, new_board, ann):
    board, scores = new_board(windows="season", ties="shared"), [*range(999, 744, -1), 5, 5, 5, 1]
    client.submit_many(submission(board, f"{ann}-{number}", score) for number, score in enumerate(scores))
    close(client, board)
    client.erase(f"{ann}-255")
    last = [(f"{ann}-256", 256), (f"{ann}-257", 256), (f"{ann}-258", 259)]
    assert final(client, board)[255:] == ranks(client, board, period="S1")[255:] == last
    around = client.around(board, f"{ann}-256", above=1, below=1, period="S1")
    assert [entry.rank for entry in around.entries] == [255, 256, 256]


def test_a_period_that_is_closing_does_not_keep_the_player(service, client, new_board, ann):
    board = new_board(windows="season")
    client.submit_many(submission(board, f"p{number}", -number) for number in range(1, 6000))
    client.submit(board, ann, 0)
    client.close_season(board, "S1", skip_grace=True)
    wait_for(lambda: _is_shut(service, board))
    client.erase(ann)
    assert files_with(service.data, ann) == []
    assert final(client, board)[:2] == [("p1", 2), ("p2", 3)]


def _is_shut(service, board):
    """Whether the shard map has marked the board's season, which no call tells apart from its grace having ended."""
    with closing(sqlite3.connect(service.data / "store.db")) as store:
        rows = store.execute("SELECT name FROM items WHERE shelf = 'boards' AND instr(item, ?)", [board.encode()])
        board_id = rows.fetchone()[0].partition("/")[0]
    return any(name.startswith("map.db") for name in files_with(service.data, f"periods/{board_id}/S1"))


def test_players_who_share_entries_and_blocks_can_be_erased_at_once(service, client, new_board, ann):
    board, players = new_board(windows=["all", "season"], operator="add"), [f"{ann}-{n}" for n in range(8)]
    for _ in range(10):
        client.submit_many(submission(board, player, 1) for player in [*players, f"stays-{ann}"])
    client.close_season(board, "S1", skip_grace=True)
    wait_for(lambda: client.periods(board, window="season")[-1].revision)
    with ThreadPoolExecutor(9) as pool:
        list(pool.map(client.erase, [*players, players[0]]))
    assert files_with(service.data, f"{ann}-") == []
    assert final(client, board) == [(f"stays-{ann}", 9)]
    assert len(list(client.history(f"stays-{ann}"))) == 10


def test_an_erasure_survives_a_crash_at_each_step_and_a_restore(tmp_path, monkeypatch, ann):
    with Up(tmp_path, "--shards", 2) as up, Client(up.address, token="") as client:
        client.create_board("cup", windows=["all", "season"], operator="add")
        for _ in range(40):
            client.submit_many(submission("cup", *row) for row in ((ann, 3), ("bob", 2), ("cy", 1)))
        close(client, "cup")
        up.kill()
        for step in dying.ERASURE_STEPS:
            up.variables = {"DIE_AFTER": step}
            with monkeypatch.context() as patch:
                patch.setattr(harness, "RANKBAND", [sys.executable, dying.__file__])
                up.launch()
            if step == "change":  # It is asked for once only.
                up.wait_ready()
                with grpc.insecure_channel(up.address) as channel, pytest.raises(grpc.RpcError):
                    AuditServiceStub(channel).ErasePlayer(ErasePlayerRequest(player=ann), timeout=60)
            assert up.wait() == -signal.SIGKILL, up.output()
            if step == "entry":
                assert run_cli("backup", tmp_path / "half", "--data", up.data).returncode == 0
        up.start()
        wait_for(lambda: not files_with(up.data, ann))
        up.kill()
        up.flags = [*up.flags, "--recover"]
        _is_gone(up.start(), ann)

    restored = Up(tmp_path / "restored", "--shards", 1)
    assert run_cli("restore", tmp_path / "half", "--data", restored.data).returncode == 0
    with restored:
        wait_for(lambda: not files_with(restored.data, ann))
        _is_gone(restored, ann)


@uses_cassandra
def test_on_cassandra_no_read_gives_the_id(tmp_path, cassandra_url, ann):
    with (
        Up(tmp_path, "--cluster", "--shards", 2, "--store", cassandra_url) as up,
        Client(up.address, token="") as client,
    ):
        client.create_board("cup", windows=["all", "season"], operator="add")
        players = [f"{ann}-{number}" for number in range(3)]
        crowd = [submission("cup", f"p{number}", 1, metadata="x" * 1000) for number in range(300)]
        client.submit_many([*(submission("cup", player, 2) for player in players), *crowd])
        close(client, "cup")
        client.disqualify("cup", "S1", "p0")
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(client.erase, players))
        assert final(client, "cup")[0] == ("p1", 4)
        assert run_cli("backup", tmp_path / "copy", RANKBAND_ADDRESS=up.address).returncode == 0
    assert (files_with(tmp_path / "copy", ann), files_with(tmp_path / "copy", "p299")) == ([], ["store.bin"])


def test_another_node_finishes_it_and_every_router_lets_go(tmp_path, ann):
    with Cluster(tmp_path, nodes=2, routers=2, lease_s=3) as cluster:
        client, other = (Client(router.address, token="") for router in cluster.routers)
        with client, other, ThreadPoolExecutor(1) as pool:
            client.create_board("cup", windows=["all", "season"], operator="add")
            client.submit_many(submission("cup", *row, event_id="e") for row in ((ann, 3), ("bob", 2)))
            client.submit("cup", "bob", 5, event_id="cheat")
            assert client.void("cup", "bob", "cheat").effects[0].after.score == 2
            close(client, "cup")
            assert final(other, "cup") == [(ann, 1), ("bob", 2)]
            wait_for(lambda: other.top("cup", 5).exact)

            # With no Redis the keys cannot be confirmed, so the erasure stays in its first step.
            view = cluster.view()
            home = next(node for node in cluster.nodes if node.name == view.slots[slot_of(ann.encode())].node)
            for node in cluster.nodes:
                node.redis.freeze()
            erasing = pool.submit(client.erase, ann)
            wait_for(lambda: files_with(tmp_path, ":erasing"))
            home.kill()
            for node in cluster.nodes:
                node.redis.thaw()
            erasing.result()
            wait_for(lambda: final(other, "cup") == [("bob", 2)])
            assert files_with(tmp_path, ann) == []
            assert (ranks(other, "cup"), len(list(other.history("bob")))) == ([("bob", 1)], 3)

            # With no band left, the last known top of 4 is served, and the one from before the erasure is not.
            wait_for(lambda: other.top("cup", 4).exact)
            next(node for node in cluster.nodes if node is not home).kill()
            last_known = other.top("cup", 4)
            assert ([entry.player for entry in last_known.entries], last_known.exact) == (["bob"], False)
            with Client(cluster.routers[1].address, token="", timeout_s=1) as hasty:
                assert reason_of(hasty.top, "cup", 5) in ("NOT_READY", "DEADLINE_EXCEEDED")


def _is_gone(up, player):
    with Client(up.address, token="") as client:
        assert [(entry.player, entry.score) for entry in client.entries("cup")] == [("bob", 80), ("cy", 40)]
        assert final(client, "cup") == [("bob", 2), ("cy", 3)]
        assert len(list(client.history("bob"))) == 40
        assert reason_of(client.submit, "cup", player, 1, at=5) == "PLAYER_ERASED"
    assert files_with(up.data, player) == []
