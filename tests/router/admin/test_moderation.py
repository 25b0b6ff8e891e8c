"""Quarantine, signatures and hiding, against the real service."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from rankband import BatchError, Client, RankbandError, Submission, submission
from rankband.signing import signed_bytes
from rankband.v1 import moderation_pb2 as api
from rankband_cli.main import run
from tests.harness.up import Up, wait_for

HOSTILE = "x\x1b[2J\n\u202e"


@pytest.fixture
def ann(board_name):
    """Hiding covers all boards, so a player of the shared service must be a test's own."""
    return f"ann-{board_name}"


@pytest.fixture
def command(address, capsys):
    """Runs a command in this process, and returns its status and both streams."""

    def run_command(*args):
        status = run([*map(str, args), "--address", address])
        return status, "".join(capsys.readouterr())

    return run_command


def top(client, board, **choice):
    return [(entry.player, entry.score) for entry in client.top(board, **choice).entries]


def reason_of(call, *args, **kwargs):
    with pytest.raises(RankbandError) as raised:
        call(*args, **kwargs)
    return raised.value.reason


def close(client, board, season):
    client.close_season(board, season, skip_grace=True)
    wait_for(lambda: any(period.name == season and period.revision for period in client.periods(board)))


def test_a_held_score_is_off_the_board_until_approved_once_at_its_own_time(client, new_board):
    board = new_board(operator="add", max_gain=50)
    first = client.submit(board, "ann", 90, event_id="m1", metadata="replay", segments="mode:duo", with_rank=True)
    assert (first.held.rule, first.HasField("score"), first.changed, len(first.standings)) == ("max_gain", 0, 0, 0)
    again = client.submit(board, "ann", 90, event_id="m1")
    assert (again.duplicate, again.held) == (True, first.held)
    client.submit_many(submission(board, "bob", 45) for _ in range(2))
    assert top(client, board) == [("bob", 90)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: client.approve(board, "ann", first.held.id), range(4)))
    assert sorted(result.duplicate for result in results) == [False, True, True, True]
    assert top(client, board) == [("ann", 90), ("bob", 90)]
    assert client.rank(board, "ann", segment="mode:duo").entry.metadata == "replay"
    assert reason_of(client.reject, board, "ann", first.held.id) == "SCORE_NOT_HELD"
    late = client.submit(board, "ann", 90, event_id="m1")
    assert (late.duplicate, late.HasField("held"), late.score) == (True, False, 90)


def test_a_suspect_score_is_held_on_any_board_and_a_rejected_one_never_counts(client, new_board):
    board = new_board()
    held = client.submit(board, "ann", 5, suspect="aimbot", event_id="m1").held
    assert (held.rule, held.reason) == ("suspect", "aimbot")
    assert [client.reject(board, "ann", held.id).duplicate for _ in range(2)] == [False, True]
    assert reason_of(client.approve, board, "ann", held.id) == "SCORE_NOT_HELD"
    assert client.submit(board, "ann", 5, event_id="m1").duplicate
    assert (top(client, board), list(client.held_scores(board))) == ([], [])


def test_rules_are_checked_changed_and_switched_off(client, new_board):
    board = new_board(min_score=0, max_score=10, max_hourly_devices=1)
    for bad in ({"min_score": 11}, {"max_gain": -1}, {"max_hourly_devices": 33}, {"verify_keys": [b"short"]}):
        assert reason_of(client.update_board, board, **bad) == "INVALID_FIELD"
    client.update_board(board, max_score="off")
    results = [client.submit(board, "ann", score, device=device) for score, device in ((99, "a"), (-1, "a"), (1, "b"))]
    assert [result.held.rule for result in results] == ["", "min_score", "max_hourly_devices"]
    assert reason_of(client.submit, board, "ann", 1, suspect="x" * 1025) == "INVALID_FIELD"


def test_the_list_is_paged_across_nodes_by_board_and_player(client, new_board):
    boards = sorted(new_board(max_score=0) for _ in range(2))
    wanted = [(board, f"p{n:02}", score) for board in boards for n in range(12) for score in range(1, 2 + n % 5)]
    client.submit_many(submission(*item) for item in wanted)

    def listed(size, **choice):
        request, found = api.ListHeldScoresRequest(page_size=size, **choice), []
        while True:
            reply = client.call(request, api.ListHeldScoresResponse)
            assert len(reply.scores) <= size
            found += [(one.submission.board, one.submission.player, one.submission.score) for one in reply.scores]
            if not reply.next_page_token:
                return [item for item in found if item[0] in boards]
            request.page_token = reply.next_page_token

    assert listed(3) == listed(1000) == wanted
    assert listed(1, board=boards[1]) == wanted[len(wanted) // 2 :]
    assert listed(2, player="p04") == [item for item in wanted if item[1] == "p04"]
    client.delete_board(boards[0])
    assert listed(1000) == wanted[len(wanted) // 2 :]


def test_approval_follows_the_players_region_and_revises_the_periods_that_closed(client, new_board):
    board, seasonal = (
        new_board(operator="add", windows=["all", "season"], exclusive="region"),
        new_board(windows="season"),
    )
    held = [client.submit(name, "ann", 7, segments="region:eu", suspect="?").held.id for name in (board, seasonal)]
    client.submit(board, "ann", 1, segments="region:us")
    client.submit(seasonal, "bob", 1)
    close(client, board, "S1")
    close(client, seasonal, "S1")
    assert client.approve(board, "ann", held[0]).missed_periods == []
    assert (top(client, board, segment="region:us"), top(client, board, segment="region:eu")) == ([("ann", 8)], [])
    assert (top(client, board, period="S1"), top(client, board, period="S2")) == ([("ann", 8)], [])
    assert top(client, board, period="S1", segment="region:us") == [("ann", 8)]
    client.approve(seasonal, "ann", held[1])
    assert top(client, seasonal, period="S1") == [("ann", 7), ("bob", 1)]
    assert top(client, seasonal, period="S1", segment="region:eu") == [("ann", 7)]


def test_a_signature_covers_every_field_and_a_forgery_uses_nothing_up(client, new_board):
    old, key = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
    board, other = (new_board(verify_keys=[k.public_key().public_bytes_raw() for k in (old, key)]) for _ in range(2))
    good = submission(board, "ann", 5, segments="a", signing_key=key)
    edits = {"board": other, "player": "bob", "score": 6, "time_us": 1, "segments": ["b"], "event_id": "x"}
    edits |= {"metadata": "x", "suspect": "x", "device": "x", "address": "x", "signature": b"x"}
    forged = [
        Submission.FromString(good.SerializeToString() + Submission(**{k: v}).SerializeToString())
        for k, v in edits.items()
    ]
    forged += [submission(board, "ann", 5), submission(board, "ann", 5, signing_key=Ed25519PrivateKey.generate())]
    for items, options in ((forged, {}), ([good], {"replace": True})):
        with pytest.raises(BatchError) as raised:
            client.submit_many(items, **options)
        assert [error.reason for error in raised.value.errors.values()] == ["BAD_SIGNATURE"] * len(items)
    assert [result.duplicate for result in client.submit_many([good, good])] == [False, True]
    assert top(client, board) == [("ann", 5)]


def test_the_signed_bytes_are_those_in_the_docs():
    item = submission("laps", "ann", 90, event_id="m1", at=1749580200000000, segments="region:eu")
    assert (
        signed_bytes(item) == b"16:rankband-score-1,4:laps,3:ann,2:90,16:1749580200000000,2:m1,0:,0:,0:,0:,9:region:eu,"
    )


def test_a_hidden_player_scores_unseen_and_comes_back_with_their_ties(client, new_board, ann):
    laps, gone = new_board(), new_board()
    kills = new_board(operator="add", windows=["all", "season"], exclusive="region")
    client.submit_many(submission(b, p, 5, segments="region:eu") for b in (laps, gone, kills) for p in (ann, "bob"))
    assert client.hide(ann, reason="reported").ladders == 8
    assert not client.hide(ann).changed
    assert [one.reason for one in client.hidden_players() if one.player == ann] == ["reported"]

    for duplicate in (False, True):
        result = client.submit(kills, ann, 2, segments="region:us", event_id="m1", with_rank=True)
        assert (result.hidden, result.score, result.duplicate, len(result.standings)) == (True, 7, duplicate, 0)
    assert client.approve(kills, ann, client.submit(kills, ann, 1, suspect="?", segments="region:us").held.id).hidden
    assert client.delete_score(laps, ann, segment="region:eu").deleted == 1
    assert top(client, laps) == top(client, kills) == top(client, kills, segment="region:eu") == [("bob", 5)]
    assert not client.rank(laps, ann)
    assert not list(client.player_entries(ann))
    close(client, kills, "S1")
    client.delete_board(gone)

    assert client.unhide(ann).ladders == 5
    assert not client.unhide(ann).changed
    assert top(client, laps) == [(ann, 5), ("bob", 5)]
    assert top(client, kills, segment="region:us") == top(client, kills, period="S1", segment="region:us") == [(ann, 8)]
    for board, choice in (
        (laps, {"segment": "region:eu"}),
        (kills, {"segment": "region:eu"}),
        (kills, {"period": "S1", "segment": "region:eu"}),
    ):
        assert top(client, board, **choice) == [("bob", 5)]


def test_void_and_erasure_reach_what_is_held_or_hidden(client, new_board, ann):
    board = new_board(operator="add", max_gain=10, max_hourly_submissions=9)
    client.submit(board, ann, 1)
    client.approve(board, ann, client.submit(board, ann, 20, event_id="cheat").held.id)
    client.hide(ann)
    client.submit(board, ann, 2)
    client.submit(board, ann, 30)
    client.void(board, ann, event_id="cheat")
    assert top(client, board) == []
    client.unhide(ann)
    assert top(client, board) == [(ann, 3)]

    client.hide(ann)
    client.erase(ann)
    assert not list(client.held_scores(player=ann))
    assert not client.unhide(ann).changed
    assert client.submit(board, ann, 4).score == 4


def test_hidden_players_are_paged(client, ann):
    players = [f"{ann}-{n}" for n in range(7)]
    for player in players:
        client.hide(player)
    request, found = api.ListHiddenPlayersRequest(page_size=2), []
    while (reply := client.call(request, api.ListHiddenPlayersResponse)).next_page_token:
        found += reply.players
        request.page_token = reply.next_page_token
    assert [one.player for one in (*found, *reply.players) if one.player.startswith(ann)] == players


def test_the_commands_report_what_is_held_and_keep_hostile_text_as_text(command, client, board_name, ann):
    board, player = board_name, ann + HOSTILE
    assert command("board", "create", board, "--decimals", 1, "--min", "-2.5", "--max", 100, "--max-gain", 50)[0] == 0
    shown = json.loads(command("board", "update", board, "--max-gain", "off", "--max-hourly-devices", 1, "--json")[1])
    assert (shown["min_score"], shown["max_score"], "max_gain" in shown) == ("-2.5", "100.0", False)
    assert "more decimals" in command("board", "update", board, "--max", "1.25")[1]

    held = json.loads(command("submit", board, "bob", "100.1", "--json")[1])
    assert (held["rank"], held["changed"], held["held"]["rule"]) == (None, False, "max_score")
    for args in (
        ("submit", board, player, 5, "--suspect", HOSTILE, "--device", HOSTILE),
        ("quarantine", "list", "--board", board),
        ("hide", player, "--reason", HOSTILE),
        ("hidden",),
        ("unhide", player),
        ("quarantine", "reject", "--player", player, "--yes"),
    ):
        status, text = command(*args)
        assert (status, "x\\x1b[2J\\n\\u202e" in text, "\x1b" in text) == (0, True, False), text
    assert command("quarantine", "approve", "--board", "")[0] == 1
    assert command("quarantine", "approve", held["held"]["id"]) == (0, f"Approved 100.1 for bob in {board}.\n")
    assert command("quarantine", "approve", held["held"]["id"])[0] == 1
    assert (top(client, board), command("quarantine", "list", board)) == ([("bob", 1001)], (0, "No score is held.\n"))


def test_the_commands_sign(command, board_name, tmp_path):
    key, private, public, pem = (
        Ed25519PrivateKey.generate(),
        tmp_path / "key",
        tmp_path / "pub",
        serialization.Encoding.PEM,
    )
    private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    assert "not an Ed25519 public key" in command("board", "create", board_name, "--verify-key", private)[1]
    assert command("board", "create", board_name, "--verify-key", public)[0] == 0
    assert "has no signature" in command("submit", board_name, "ann", 1)[1]
    assert "#1 of 1" in command("submit", board_name, "ann", 1, "--signing-key", private)[1]
    assert command("board", "update", board_name, "--verify-key", "off")[0] == 0
    assert command("submit", board_name, "bob", 1)[0] == 0


def test_an_import_passes_the_rates_and_reports_its_held_rows_each_time(command, client, new_board, tmp_path):
    board, file = new_board(operator="add", max_gain=10, max_hourly_submissions=1), tmp_path / "scores.csv"
    file.write_text("player,score\nann,1\nann,99\nann,2\nann,3\n")
    for imported in (3, 0):
        status, text = command("import", board, file, "--json")
        counts = json.loads(text.splitlines()[0])
        assert (status, counts["imported"], counts["held"], counts["problems"][0]["line"]) == (1, imported, 1, 3)
    assert (top(client, board), len(list(client.held_scores(board)))) == ([("ann", 6)], 1)


def test_all_of_it_survives_a_kill(tmp_path):
    with Up(tmp_path, "--shards", "2") as up, Client(up.address, token="") as client:
        client.create_board("b", operator="add", max_gain=10, max_hourly_submissions=2, max_hourly_devices=5)
        at = time.time_ns() // 1000
        client.submit_many(submission("b", p, 5, at=at + n, device="secret-phone") for n, p in enumerate("zaa"))
        held = [client.submit("b", "cy", 50, event_id=event_id).held for event_id in "12"]
        client.approve("b", "cy", held[0].id)
        client.hide("z")
        client.submit("b", "z", 5, at=at)
        up.restart(kill=True)

        assert top(client, "b", precision="exact") == [("cy", 50), ("a", 10)]
        assert client.submit("b", "cy", 50, event_id="2").held == held[1]
        assert client.approve("b", "cy", held[0].id).duplicate
        assert client.submit("b", "a", 1).held.rule == "max_hourly_submissions"
        client.approve("b", "cy", held[1].id)
        client.unhide("z")
        assert top(client, "b") == [("cy", 100), ("z", 10), ("a", 10)]
        assert run(["coordinator", "verify", "--address", up.address]) == 0
        assert not any(b"secret-phone" in file.read_bytes() for file in up.data.rglob("*") if file.is_file())
