"""A conditional write counts only if the score is as its sender last saw it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from rankband import BatchError, Client, RankbandError, submission
from rankband.signing import signed_bytes
from tests.audit.looking import reason_of
from tests.harness.tokens import SECRET, token
from tests.harness.up import Up


def test_a_job_cannot_overwrite_a_newer_score(client, new_board):
    board = new_board(operator="set", exclusive=["region"])
    assert reason_of(client.submit, board, "ann", 5, if_score=0) == "CONDITION_FAILED"
    assert client.submit(board, "ann", 0, if_absent=True, segments="region:eu").score == 0
    assert reason_of(client.submit, board, "ann", 5, if_absent=True) == "CONDITION_FAILED"
    assert client.submit(board, "ann", 1500, if_score=0, event_id="decay").score == 1500
    assert client.submit(board, "ann", 1500, if_score=0, event_id="decay").duplicate
    assert reason_of(client.submit, board, "ann", 5, if_score=0, segments="region:us") == "CONDITION_FAILED"
    assert reason_of(client.submit, board, "ann", 5, if_score=1500, if_absent=True) == "INVALID_FIELD"
    assert client.rank(board, "ann", segment="region:eu").entry.score == 1500


def test_a_batch_is_judged_in_order_and_a_refusal_fails_alone(client, new_board):
    board = new_board(operator="add")
    conditions = [{"if_absent": True}, {"if_absent": True}, {}, {"if_score": 1}, {"if_score": 2}]
    with pytest.raises(BatchError) as failed:
        client.submit_many(submission(board, "ann", 1, **one) for one in conditions)
    assert {n: error.reason for n, error in failed.value.errors.items()} == dict.fromkeys((1, 3), "CONDITION_FAILED")
    assert client.rank(board, "ann").entry.score == 3


def test_one_of_many_racing_jobs_wins(client, new_board):
    board = new_board(operator="add")
    client.submit(board, "ann", 10)

    def decay(_):
        with suppress(RankbandError):
            return client.submit(board, "ann", -1, if_score=10)

    with ThreadPoolExecutor(8) as pool:
        assert len(list(filter(None, pool.map(decay, range(16))))) == 1
    assert client.rank(board, "ann").entry.score == 9


def test_a_void_undoes_the_job_that_relied_on_the_event(client, new_board, ann):
    board = new_board(operator="set")
    client.submit(board, ann, 1500)
    client.submit(board, ann, 1900, event_id="cheat")
    client.submit(board, ann, 1880, if_score=1900)
    client.void(board, ann, "cheat")
    assert client.rank(board, ann).entry.score == 1500


def test_only_an_admins_job_is_exempt_from_the_rules(tmp_path):
    with (
        Up(tmp_path, "--shards", 1, RANKBAND_AUTH_SECRET=SECRET) as up,
        Client(up.address, token=token("admin")) as admin,
        Client(up.address, token=token("server")) as server,
    ):
        admin.create_board("rating", operator="set", max_gain=50, max_attempts=3)
        assert admin.submit("rating", "ann", 1400).HasField("held")
        assert admin.submit("rating", "ann", 1400, if_absent=True).attempts_left == 2
        held = server.submit("rating", "ann", 1900, if_score=1400)
        assert (held.held.rule, held.attempts_left) == ("max_gain", 1)
        server.submit("rating", "ann", 1410)
        assert reason_of(admin.approve, "rating", "ann", held.held.id) == "CONDITION_FAILED"
        assert admin.rank("rating", "ann").entry.score == 1410


def test_a_signature_covers_the_condition():
    key, event = Ed25519PrivateKey.generate(), {"event_id": "e", "at": 5}
    conditions = ({}, {"if_absent": True}, {"if_score": 0}, {"if_score": 1})
    assert len({signed_bytes(submission("b", "ann", 1, signing_key=key, **event, **one)) for one in conditions}) == 4


def test_the_command(command, new_board):
    board = new_board(operator="set", decimals=1)
    assert command("submit", board, "ann", "1.5", "--if-absent", "--json")["score"] == "1.5"
    assert "the player has 1.5" in command("submit", board, "ann", 3, "--if-score", "-1.5", status=1)
    assert command("submit", board, "ann", 3, "--if-score", "1.5", "--json")["score"] == "3.0"
