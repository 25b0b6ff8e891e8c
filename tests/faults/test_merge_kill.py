"""A merge whose process is killed between its steps."""

import sys

import pytest

from rankband import Client, RankbandError, submission
from tests.audit import dying
from tests.harness.up import Up, wait_for


def test_a_merge_is_finished_once_after_a_kill_at_each_step(tmp_path, monkeypatch):
    with Up(tmp_path, "--shards", 2) as up:
        with Client(up.address) as client:
            client.create_board("gold", operator="add")
            client.submit_many(submission("gold", *row) for row in [("guest", 5), ("ann", 100)])
        up.kill()
        # The second is the new home's own attempt to finish what the first began.
        for step in ("merge_out", "merge_in"):
            with monkeypatch.context() as patched:
                patched.setattr("tests.harness.up.RANKBAND", [sys.executable, dying.__file__])
                up.variables = {"DIE_AFTER": step}
                up.start() if step == "merge_out" else up.launch()
            if step == "merge_out":
                with Client(up.address, timeout_s=1) as client, pytest.raises(RankbandError):
                    client.merge("guest", "ann")
            assert up.wait() == -9
        up.start()
        with Client(up.address) as client:
            wait_for(lambda: "merging" not in str(client.holdings("guest")))
            assert [(entry.player, entry.score) for entry in client.entries("gold")] == [("ann", 105)]
