import json
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from rankband_cli.main import run
from tests.harness.up import RANKBAND, clean_environment

SMALL = ["bench", "--players", "300", "--updates", "200", "--reads", "50"]


def scratch_boards(client):
    return [board.name for board in client.list_boards() if board.name.startswith("bench-")]


@contextmanager
def running(address, *flags):
    """Gives the process and its board, once that exists."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": clean_environment()}
    with subprocess.Popen([*RANKBAND, *SMALL, "--address", address, *flags], **options) as process:
        try:
            yield process, re.search(r"bench-\w+", process.stderr.readline())[0]
        finally:
            process.kill()


def test_it_measures_and_leaves_only_what_was_there(cli, client, nine):
    before = client.list_boards(), client.top(nine, details=True)
    done = cli(*SMALL, "--seconds", 1, "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    for kind, most in (("writes", 200), ("reads", 50)):
        found = report[kind]
        assert 0 < found["count"] <= most
        assert found["per_s"] == pytest.approx(found["count"] / report["seconds"], abs=1)
        assert 0 < found["p50_ms"] <= found["p99_ms"]
        assert found["failed"] == 0
    assert (client.list_boards(), client.top(nine, details=True)) == before


def test_single_writes_flat_out_as_a_table(cli):
    done = cli(*SMALL, "--seconds", 1, "--updates", "max", "--reads", 0, "--batch", 1, "--in-flight", 1)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^writes +[\d,]+ +[\d.,]+ +[\d.,]+ +0\nreads +0 +- +- +0$", done.stdout, re.MULTILINE)
    assert "the limit" in done.stdout.lower()


@pytest.mark.parametrize(("number", "players"), [(signal.SIGINT, 300), (signal.SIGTERM, 10_000_000)])
def test_a_signal_deletes_the_board(address, client, number, players):
    with running(address, "--seconds", "3600", "--players", str(players)) as (process, board):
        assert scratch_boards(client) == [board]
        if players == 300:
            assert "Measuring" in process.stderr.readline()
        process.send_signal(number)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    assert scratch_boards(client) == []


def test_failed_calls_are_counted_and_fail_the_command(address, client):
    with running(address, "--seconds", "3", "--json") as (process, board):
        assert "Measuring" in process.stderr.readline()
        client.delete_board(board)
        assert process.wait(60) == 1
        assert json.loads(process.stdout.read())["reads"]["failed"] > 0
        assert "BOARD_NOT_FOUND" in process.stderr.read()


@pytest.mark.parametrize(
    "flags",
    ["--players 10000001", "--seconds 0", "--batch 10001", "--updates nan", "--reads 1000001", "--updates 0 --reads 0"],
)
def test_what_is_out_of_range_is_a_usage_error(address, capsys, flags):
    assert run(["bench", "--address", address, *flags.split()]) == 2
    assert flags.split()[0] in capsys.readouterr().err
