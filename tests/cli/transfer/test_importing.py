import itertools
import json
import os
import pty
import signal
import subprocess
from collections import Counter

import pytest

from rankband_cli.transfer import sending, spool
from rankband_core import limits
from tests.harness.relay import Relay
from tests.harness.up import RANKBAND, clean_environment, wait_for

GOALS = "player,score\nzed,1\nmia,1\nabe,2\nzed,1\nmia,1\n"


def test_repeated_rows_count_and_ties_follow_the_file(command, saved, new_board, standings):
    board = new_board(operator="add")
    done = command("import", board, saved(GOALS))
    assert (done.status, done.err) == (0, "")
    assert done.out.splitlines() == [
        "Read player from 'player', score from 'score'.",
        "No time column was used, so rows are dated at the import and ties follow the file's order.",
        f"Imported 5 rows into {board}.",
    ]
    assert standings(board) == [("abe", 2), ("zed", 2), ("mia", 2)]


def test_a_file_counts_once_for_each_label_and_board(command, saved, new_board, standings, client):
    board = new_board(operator="add")
    command("import", board, saved(GOALS))
    repeat = command("import", board, saved(GOALS), "--score", "SCORE")
    assert repeat.status == 0
    assert "Skipped 5 already imported" in repeat.out
    assert "--again" in repeat.out
    assert standings(board)[0] == ("abe", 2)

    for duplicates in (0, 5):
        report = json.loads(command("import", board, saved(GOALS), "--again", "june", "--json").out)
        assert (report["rows"], report["imported"], report["duplicates"]) == (5, 5 - duplicates, duplicates)
        assert standings(board)[0] == ("abe", 4)

    client.delete_board(board)
    client.create_board(board, operator="add")
    command("import", board, saved(GOALS))
    assert standings(board)[0] == ("abe", 2)


def test_a_bad_line_anywhere_means_that_nothing_is_written(command, saved, new_board, standings):
    board = new_board()
    done = command("import", board, saved("player,score\n" + "ann,1\n" * 30_000 + "bob,\x1b[2J\n" * 25))
    assert done.status == 1
    [line] = done.err.splitlines()
    assert "nothing was imported: line 30002: score '\\x1b[2J' is not a number" in line
    assert done.out.splitlines()[-2].startswith("line 30021:")
    assert done.out.endswith("and 5 more\n")
    assert command("import", board, saved(GOALS), "--dry-run").status == 0
    assert standings(board) == []


def test_a_row_that_overflows_is_named_and_the_rest_count(command, saved, new_board, standings):
    board = new_board(operator="add")
    done = command("import", board, saved(f"player,score\nann,{2**63 - 1}\n\nann,1\nann,-1\nbob,5\n"))
    assert done.status == 1
    assert "line 4: 'ann' was refused" in done.err
    assert standings(board) == [("ann", 2**63 - 2), ("bob", 5)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--encoding", "hex"], "--encoding hex is not known"),
        (["--delimiter", "::"], "one character"),
        (["--score", "a", "--score", "b"], "takes 1"),
        (["--key", "k"], "for Redis"),
        (["--window", "daily"], "window"),
        (["--segment", "region:*"], "ladder.segment"),
    ],
)
def test_bad_options_fail_in_one_line(command, saved, new_board, flags, message):
    done = command("import", new_board(), saved(GOALS), *flags)
    assert (done.status, done.out, len(done.err.splitlines())) == (1, "", 1)
    assert message in done.err


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_a_pipe_is_read(cli, new_board, standings, path):
    board = new_board()
    assert cli("import", board, path, stdin='{"player": "ann", "score": 9007199254740993}\n').returncode == 0
    assert standings(board) == [("ann", 9007199254740993)]


def test_a_terminal_gets_a_progress_bar(address, saved, new_board):
    screen, terminal = pty.openpty()
    environment = clean_environment(RANKBAND_ADDRESS=address, TERM="xterm")
    subprocess.run([*RANKBAND, "import", new_board(), saved(GOALS)], stderr=terminal, env=environment, check=True)
    shown = b""
    while b"Importing" not in shown:
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"Checking" in shown


def events(count):
    """A file with many ties, and the standings that it must give on an `add` board."""
    players = [f"p{number * 7919 % 701}" for number in range(count)]
    last = {player: index for index, player in enumerate(players)}
    expected = sorted(Counter(players).items(), key=lambda item: (-item[1], last[item[0]]))
    return "player,score\n" + "".join(f"{player},1\n" for player in players), expected


def test_rows_that_are_unavailable_are_sent_again(command, address, saved, new_board, standings, monkeypatch):
    monkeypatch.setattr(spool, "BATCH_ROWS", 200)
    board, (text, expected) = new_board(operator="add"), events(2_000)
    tries = Counter()

    def away(item):
        tries[item.position] += 1
        return spool.crc32(item.player.encode()) % 256 < 100 and tries[item.position] < 3

    with Relay(address) as relay:
        relay.away = away
        report = json.loads(command("import", board, saved(text), "--json", at=relay.address).out)
    assert set(tries.values()) == {1, 3}
    assert (report["imported"], report["duplicates"]) == (2_000, 0)
    assert standings(board) == expected


def test_an_outage_stops_the_import_and_a_second_run_finishes_it(
    command, address, saved, new_board, standings, monkeypatch
):
    board, (text, expected) = new_board(operator="add"), events(2_000)
    with Relay(address) as relay, monkeypatch.context() as patch:
        patch.setattr(sending, "PATIENCE_S", 1.0)
        relay.away = lambda item: item.position > 900
        done = command("import", board, saved(text), at=relay.address)
    assert done.status == 1
    assert "Run the same command to finish" in done.err
    assert command("import", board, saved(text)).status == 0
    assert standings(board) == expected


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_import_ends_as_an_unbroken_one(command, client, address, saved, new_board, standings, how):
    board, (text, expected) = new_board(operator="add"), events(9_000)
    path = saved(text)
    with Relay(address) as relay:
        relay.away = lambda item: item.position > 4_000
        process = subprocess.Popen(
            [*RANKBAND, "import", board, path, "--address", relay.address],
            env=clean_environment(),
            stderr=subprocess.PIPE,
            text=True,
        )
        try:
            wait_for(lambda: sum(score for _, score in standings(board)) == 4_000)
            process.send_signal(how)
            _, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode != 0
    assert ("Run the same command to finish" in err) == (how == signal.SIGINT)

    report = json.loads(command("import", board, path, "--json").out)
    assert (report["imported"], report["duplicates"]) == (5_000, 4_000)
    assert standings(board) == expected
    times = sorted(entry.time_us for entry in client.entries(board, details=True))
    assert {later - earlier for earlier, later in itertools.pairwise(times)} == {1}


def test_rows_with_full_metadata_fit_a_batch_on_the_widest_board(command, client, saved, new_board):
    board = new_board(windows=["all", "daily", "weekly", "monthly", "season"])
    one_lane = [name for n in range(20_000) if spool.crc32((name := f"p{n}").encode()) % spool.LANES == 0]
    rows = "".join(f"{player},1,{'m' * 1024}\n" for player in one_lane[: spool.BATCH_ROWS])
    with spool.Spool() as spooled:
        spooled.add((1, 1, player, 1, (), None, "m" * 1024, "region:eu") for player in one_lane)
        assert max(map(len, spooled.lanes()[0])) * 10 * 9 <= limits.BATCH_ENTRIES_MAX
    report = json.loads(command("import", board, saved("player,score,metadata\n" + rows), "--json").out)
    assert report["imported"] == spool.BATCH_ROWS
