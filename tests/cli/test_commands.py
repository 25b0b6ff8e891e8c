import json
import os
import pty
import subprocess
import sys

import pytest

from rankband import Board, Page
from rankband_cli.main import run
from rankband_cli.output.places import place_text, print_page
from tests.harness.up import RANKBAND


class Terminal:
    """Runs commands in this process, which saves a start-up for each."""

    def __init__(self, capsys):
        self._capsys = capsys

    def text(self, *args):
        status, (out, err) = run(list(args)), self._capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    def json(self, *args):
        return json.loads(self.text(*args, "--json"))

    def failure(self, *args):
        status, (out, err) = run(list(args)), self._capsys.readouterr()
        assert status != 0
        assert (out, err.count("\n")) == ("", 1)
        return err


@pytest.fixture
def terminal(address, capsys, monkeypatch):
    monkeypatch.setenv("RANKBAND_ADDRESS", address)
    return Terminal(capsys)


def players(page):
    return [entry["player"] for entry in page["entries"]]


def test_a_boards_life(terminal):
    options = "--operator SET --order asc --order desc --decimals 2 --ties shared --timezone Asia/Tokyo --grace 1h30m"
    created = terminal.json("board", "create", "cli-life", *options.split())
    assert created == {
        "name": "cli-life",
        "operator": "set",
        "columns": [{"order": "asc", "decimals": 2}, {"order": "desc", "decimals": 2}],
        "ties": "shared",
        "windows": ["all"],
        "timezone": "Asia/Tokyo",
        "grace_s": 5400,
        "public": False,
        "cache_s": 10,
        "description": "",
        "seasons": [],
        "season_days": 0,
        "retention_s": 0,
        "segments": [],
        "segments_max": 1000,
        "exclusive": [],
        "global": True,
    }
    assert created in terminal.json("board", "list")["boards"]
    assert "asc (0.00), desc (0.00)" in terminal.text("board", "list")
    assert "another name" in terminal.failure("board", "create", "cli-life")

    terminal.text("board", "update", "cli-life", "--description", "-[red]Laps", "--grace", "0")
    assert terminal.json("board", "show", "cli-life") == created | {"description": "-[red]Laps", "grace_s": 0}

    shared = terminal.json("board", "update", "cli-life", "--public", "--cache", "1s")
    assert (shared["public"], shared["cache_s"]) == (True, 1)
    assert terminal.json("board", "update", "cli-life", "--private") == shared | {"public": False}
    assert "3,600" in terminal.failure("board", "update", "cli-life", "--cache", "2h")

    assert "--yes" in terminal.failure("board", "delete", "cli-life")
    terminal.text("board", "delete", "cli-life", "--yes")
    assert "rankband board list" in terminal.failure("board", "show", "cli-life")


def test_submit_and_rank(terminal):
    terminal.text("board", "create", "cli-golf", *["--order", "asc"] * 2, "--decimals", "2", "--decimals", "0")
    terminal.text("submit", "cli-golf", "bob", "0")
    terminal.text("submit", "cli-golf", "ann", "1.15")
    words = ["submit", "cli-golf", "ann", "-3.5", "-9007199254740993", "--at", "1966-07-30T15:00Z", "--metadata", "m"]
    place = {
        "player": "ann",
        "score": "-3.50",
        "subscores": ["-9007199254740993"],
        "rank": 1,
        "total": 2,
        "exact": True,
        "top_percent": 50,
        "time": "1966-07-30T15:00:00Z",
        "metadata": "m",
    }
    assert terminal.json(*words, "--event-id", "e") == place | {"changed": True, "duplicate": False, "previous_rank": 2}
    assert terminal.json(*words, "--event-id", "e") == place | {"changed": False, "duplicate": True}
    assert terminal.json("rank", "cli-golf", "ann") == place
    assert terminal.json("rank", "cli-golf", "ann", "--approximate") == place | {"rank_min": 1, "rank_max": 1}
    assert terminal.text("submit", "cli-golf", "bob", "-4") == (
        "bob is #1 of 2 (top 50%) in cli-golf, with -4.00 / 0, up from #2.\n"
    )


def test_a_time_with_no_offset_is_in_the_boards_zone(terminal, new_board):
    board = new_board(timezone="America/New_York")
    assert terminal.json("submit", board, "ann", "1", "--at", "2025-06-10 18:30")["time"] == "2025-06-10T18:30:00-04:00"
    for skipped_or_repeated in ("2025-03-09T02:30", "2025-11-02T01:30"):
        assert "Add an offset" in terminal.failure("submit", board, "ann", "1", "--at", skipped_or_repeated)


def test_lists(terminal, nine):
    first = terminal.json("top", nine, "-n3")
    assert (first["entries"][0], first["total"], first["previous"]) == (
        {"player": "p1", "score": "99", "rank": 1},
        9,
        None,
    )
    second = terminal.json("top", nine, "-n", "3", "--page", first["next"])
    assert players(second) == ["p4", "p5", "p6"]
    assert players(terminal.json("top", nine, "-n", "3", "--page", second["previous"])) == players(first)
    assert players(terminal.json("top", nine, "--from-rank", "9")) == ["p9"]
    assert players(terminal.json("around", nine, "p1")) == ["p1", "p2", "p3", "p4", "p5"]
    friends = terminal.json("friends", nine, "p5", "p8", "nobody", "p2")["entries"]
    assert [(entry["friend_rank"], entry["rank"]) for entry in friends] == [(1, 2), (2, 5), (3, 8)]
    assert terminal.text("around", nine, "p2", "--above", "0", "--below", "1").splitlines() == [
        "   RANK  PLAYER  SCORE",
        ">     2  p2         98",
        "      3  p3         97",
        f"9 players in {nine}.",
    ]


def test_any_id_can_be_typed_and_stays_text(terminal, new_board):
    board = new_board()
    plain = ["007", "-5", "-x-", "-hero", "1e3", "星野", "👩\u200d🚀", "[red]x[/]", ":smile:", "Vale, Jo"]
    hostile = "a\x1b[2J\n\u202e\x9b\u2066"
    for player in [*plain, hostile]:
        assert terminal.json("submit", board, player, "-1", "--metadata", hostile)["player"] == player
    terminal.text("submit", board, "--", "--json", "-1")
    assert players(terminal.json("top", board, "-n", "20")) == [*plain, hostile, "--json"]

    table = terminal.text("top", board, "-n", "20", "--details")
    assert all(f"  {player}  " in table for player in [*plain, r"a\x1b[2J\n\u202e\x9b\u2066"])
    shown = table + terminal.text("rank", board, hostile) + terminal.text("top", board, "-n", "20", "--json")
    assert not set(shown + terminal.failure("rank", board, hostile * 2)) & set("\x1b\u202e\x9b\u2066")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("rank BOARD nobody", "not ranked"),
        ("around BOARD nobody", "not ranked"),
        ("top nowhere", "rankband board create"),
        ("top BOARD --page nonsense", "token"),
        ("top BOARD -n 0", "rankband top --help"),
        ("top BOARD --jsno", "--json"),
        ("top BOARD --address localhost", "host:port"),
        ("submit BOARD ann", "SCORE"),
        ("submit BOARD ann 1.5", "more decimals"),
        ("submit BOARD ann 1 2", "takes 1"),
        ("submit BOARD ann 9223372036854775808", "range"),
        ("submit BOARD ann 1 --at yesterday", "ISO 8601"),
        ("submit BOARD \udcff 1", "not valid"),
        (f"submit BOARD {'x' * 129} 1", "player"),
        ("delete BOARD ann", "--yes"),
        ("delete BOARD ann --yes --segment=", "empty"),
        ("board create other --grace soon", "duration"),
        ("board create other --decimals 1 --decimals 2", "one for each"),
        ("board create other --timezone Mars/Olympus", "zone"),
        ("board update BOARD", "nothing to change"),
        ("bord list", "board"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(terminal, new_board, command, cause):
    assert cause in terminal.failure(*command.replace("BOARD", new_board()).split())


def test_delete_asks_on_a_terminal(address, client, nine):
    for answer, status, total in ((b"\n", 1, 9), (b"y\n", 0, 8)):
        keyboard, stdin = pty.openpty()
        os.write(keyboard, answer)
        done = subprocess.run([*RANKBAND, "delete", nine, "p1", "--address", address], stdin=stdin, capture_output=True)
        os.close(keyboard)
        os.close(stdin)
        assert b"Really delete the score of 'p1'" in done.stderr
        assert (done.returncode, client.top(nine).total) == (status, total)


def test_a_service_that_is_not_running(cli, proxy):
    proxy.refuse()
    done = cli("top", "any", "--address", proxy.address)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert proxy.address in line
    assert "rankband up" in line


def test_help_imports_nothing_heavy():
    code = "import sys; from rankband_cli.main import run; run(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "submit" in done.stdout
    assert not {"grpc", "rich", "numpy", "rankband_router", "rankband_node"} & set(done.stderr.split())


def test_an_inexact_answer_is_marked(capsys):
    page = Page(entries=[{"player": "ann", "score": 1, "rank": 7}], total=9, exact=False)
    print_page(page, Board(name="laps", columns=[{}]), as_json=False)
    shown = capsys.readouterr().out
    assert "~7" in shown
    assert "NOT EXACT" in shown
    place = {"rank": 1, "total": 3_000_000, "top_percent": 100 / 3_000_000, "exact": False}
    assert place_text(place) == "about #1 of 3,000,000 (top 0.000033%)"
