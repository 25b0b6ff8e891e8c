"""A player's history, the log of admins' actions, the export, and how long they are kept."""

import json
import sqlite3
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from rankband import Client, submission
from rankband.v1 import audit_pb2 as api
from rankband.v1 import coordinator_pb2 as cluster
from rankband_router.codec.page_tokens import encode_token
from tests.audit.looking import close, files_with, reason_of
from tests.harness.up import Up, run_cli, wait_for

HOSTILE = "\x1b[2J\r\n\u202e"


def test_history_has_who_when_before_after_and_why(client, new_board, cli, ann):
    board, other = new_board(decimals=1), new_board()
    client.submit(board, ann, 50, event_id="first")
    client.submit(board, ann, 30, event_id="worse")
    client.submit(other, ann, 1)
    assert "from 5.0 to 4.5" in cli("correct", board, ann, "4.5", "--reason", "a bug").stdout
    client.delete_score(board, ann)
    client.delete_board(other)

    changes = json.loads(cli("history", ann, "--board", board, "--json").stdout)["changes"]
    sides = [[(one["effects"][0][side] or {}).get("score") for side in ("before", "after")] for one in changes]
    assert sides == [["4.5", None], ["5.0", "4.5"], ["5.0", "5.0"], [None, "5.0"]]
    assert [one["action"] for one in changes] == ["delete", "correct", "submit", "submit"]
    assert (changes[1]["reason"], changes[2]["event_id"], changes[2]["sent"]["score"]) == ("a bug", "worse", "3.0")
    assert {one["caller"] for one in changes} == {"local"}
    assert [change.board for change in client.history(ann, board=other)] == [other]
    assert reason_of(client.correct, board, ann, 1, reason="none left") == "PLAYER_NOT_RANKED"
    assert reason_of(client.correct, board, ann, 1, reason=" ") == "INVALID_FIELD"


def test_pages_of_any_size_give_each_change_once(client, new_board, ann):
    board = new_board(operator="set")
    for batch in (range(7), range(7, 8), range(8, 12)):
        client.submit_many(submission(board, player, score) for score in batch for player in (ann, ann + "x"))
    for size in (1, 3, 4, 5, 12, 13):
        assert [change.sent.score for change in client.history(ann, page_size=size)] == list(range(11, -1, -1))
    token = client.call(api.ListHistoryRequest(player=ann, page_size=1), api.ListHistoryResponse).next_page_token

    @settings(max_examples=30)
    @given(st.text() | st.just(token) | st.tuples(st.integers(0, 9), st.binary(), st.integers(-9, 9)).map(encode_token))
    def is_refused(token):
        request = api.ListHistoryRequest(player=ann + "x", page_token=token or "?")
        assert reason_of(client.call, request, api.ListHistoryResponse) == "INVALID_FIELD"

    is_refused()


def test_the_export_has_every_table_and_hostile_text_stays_text(client, new_board, cli, ann):
    board, player = new_board(windows=["all", "season"], exclusive=["region"]), ann + HOSTILE
    client.submit(board, player, 5, event_id=HOSTILE, metadata=HOSTILE, segments=["region:eu"])
    close(client, board)
    client.set_name(player, HOSTILE)
    client.submit(board, player, 99, suspect="too fast")
    client.hide(player, reason=HOSTILE)
    shown = cli("history", player).stdout
    assert shown.count(r"\x1b[2J") >= 3
    assert not set(shown) & set("\x1b\r\u202e")

    exported = json.loads(cli("player", "export", player).stdout)
    facts = {one["fact"]: one["value"] for one in exported["held"] if "fact" in one}
    assert (facts["names"], facts["in:region"], "too fast" in facts["held"]) == (HOSTILE, "region:eu", True)
    scores = [(one["period"], one.get("rank"), one["metadata"]) for one in exported["held"] if "score" in one]
    assert scores == [("all", None, HOSTILE)] * 2 + [("S1", 1, HOSTILE)] * 2
    assert [one["action"] for one in exported["history"]] == ["hide", "hold", "rename", "submit"]
    [held], (hide, hold, *_) = json.loads(facts["held"]), exported["history"]
    assert (held["submission"]["score"], json.loads(facts["hidden"])["reason"]) == ("99", HOSTILE)
    assert (hold["reason"], hold["effects"][0]["after"]) == ("too fast", held["hold"]["id"])
    assert (hide["event_id"].isalnum(), hide["effects"][0]["after"]) == (True, "yes")


def test_what_admins_do_is_logged_and_names_no_player(client, new_board, cli, ann):
    board = new_board(windows="season")
    client.submit(board, ann, 1)
    client.update_board(board, description="new")
    assert reason_of(client.create_board, board) == "BOARD_EXISTS"
    close(client, board)
    client.disqualify(board, "S1", ann, reason=ann)
    client.delete_board(board)
    client.erase(ann)

    logged = json.loads(cli("actions", "--board", board, "--json").stdout)["actions"]
    methods = ["DeleteBoard", "DisqualifyPlayer", "CloseSeason", "UpdateBoard", "CreateBoard"]
    assert [(one["action"], one["caller"], one["finished"]) for one in logged] == [(m, "local", True) for m in methods]
    assert (logged[1]["revision"], logged[3]["before"], logged[3]["after"]) == (2, {}, {"description": "new"})
    assert [action.method for action in client.actions(board=board, page_size=2)] == methods
    assert next(client.actions()).method == "ErasePlayer"
    assert ann not in cli("actions").stdout


def test_cluster_commands_and_backups_are_logged_but_not_looks_or_mistakes(client, nine, cli, tmp_path):
    ladder = {"board": nine}
    while not client.call(
        cluster.SplitRequest(ladder=ladder, score=95, node="node-2"), cluster.SplitResponse
    ).progress.done:
        pass
    client.call(cluster.UnpinRequest(ladder=ladder), cluster.UnpinResponse)
    client.call(cluster.RebalanceRequest(board=nine, dry_run=True), cluster.RebalanceResponse)
    assert reason_of(client.call, cluster.DrainRequest(node="typo"), cluster.DrainResponse) == "NODE_NOT_FOUND"
    assert cli("backup", tmp_path / "copy").returncode == 0

    logged = json.loads(cli("actions", "-n", 4, "--json").stdout)["actions"]
    assert [(one["action"], one["finished"]) for one in logged] == [
        (method, True) for method in ("ReadBackup", "Unpin", "Split", "CreateBoard")
    ]
    assert (logged[2]["board"], 'score: 95 node: "node-2"' in logged[2]["details"]) == (nine, True)


def test_old_entries_go_and_no_score_with_them(tmp_path, ann):
    def positions():
        with closing(sqlite3.connect(up.data / "store.db")) as store:
            return [position for (position,) in store.execute("SELECT position FROM entries")]

    with Up(tmp_path, "--shards", 1, "--journal-retention", "1s") as up, Client(up.address, token="") as client:
        client.create_board("kills", operator="add")
        client.submit("kills", "idle", 1, event_id="old")
        for _ in range(140):
            client.submit("kills", ann, 1)
        # The last bucket goes too, although no more changes come to fill it.
        wait_for(lambda: not list(client.history(ann)))
        assert client.call(api.ListHistoryRequest(player=ann), api.ListHistoryResponse).truncated
        refused = run_cli("void", "kills", "idle", "--event-id", "old", "--yes", RANKBAND_ADDRESS=up.address)
        assert "retention" in refused.stderr
        journal = json.loads(run_cli("status", "--json", RANKBAND_ADDRESS=up.address).stdout)["journal"]
        assert (journal["retention_s"], journal["entries"], journal["size_bytes"] > 0) == (1, len(positions()), True)
        assert run_cli("backup", tmp_path / "copy", "--data", up.data).returncode == 0

    restored = Up(tmp_path / "restored", *up.flags)
    assert run_cli("restore", tmp_path / "copy", "--data", restored.data).returncode == 0
    with restored as up, Client(up.address, token="") as client:
        assert [(entry.player, entry.score) for entry in client.entries("kills")] == [(ann, 140), ("idle", 1)]
        wait_for(lambda: positions() == [1])  # the empty entry that begins the new journal
        client.erase(ann)
        assert files_with(up.data, ann) == []


def test_a_deleted_boards_players_leave_the_store_with_the_retention(tmp_path, ann):
    def stored(text):
        with closing(sqlite3.connect(up.data / "store.db")) as store:
            query = "SELECT entry FROM entries UNION ALL SELECT block FROM blocks UNION ALL SELECT item FROM items"
            return any(text.encode() in value for (value,) in store.execute(query))

    with Up(tmp_path, "--shards", 1, "--journal-retention", "1s") as up, Client(up.address, token="") as client:
        for board in ("gone", "kept"):
            client.create_board(board)
            client.submit(board, "both", 1, metadata=f"on {board}")
        client.submit_many(submission("gone", f"{ann}-{number}", number) for number in range(10_000))
        client.submit("gone", ann * 7, 1)
        client.set_name("named", "Only a name")
        up.restart()
        client.delete_board("gone")
        wait_for(lambda: not (stored(ann) or stored("on gone")))
        assert run_cli("coordinator", "verify", RANKBAND_ADDRESS=up.address).returncode == 0
        client.submit("kept", f"{ann}-1", 2)
        up.restart(kill=True)
        assert [entry.player for entry in client.entries("kept")] == [f"{ann}-1", "both"]
        assert client.names(["named"]) == {"named": "Only a name"}
