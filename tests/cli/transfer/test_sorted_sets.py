import json
import shutil

import pytest
import redis

from rankband import ladder
from rankband_cli.transfer.problems import Problems
from rankband_cli.transfer.sorted_sets import read_sorted_sets
from rankband_cli.transfer.spool import Spool
from tests.harness.server_process import ServerProcess, free_ports


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    [port] = free_ports(1)
    folder = tmp_path_factory.mktemp("old-redis")
    program = shutil.which("redis-server") or "valkey-server"
    server = ServerProcess([program, "--bind", "127.0.0.1", "--port", str(port), "--dir", folder], folder / "log")
    server.launch()
    server.wait_until(lambda: "Ready to accept" in server.log.read_text())
    yield f"redis://127.0.0.1:{port}/2"
    server.kill()


@pytest.fixture
def old(url):
    with redis.Redis.from_url(url) as old:
        old.flushdb()
        yield old


@pytest.mark.parametrize("operator", ["best", "set", "add"])
def test_totals_are_set_so_it_can_be_repeated(command, new_board, standings, url, old, operator):
    board = new_board(operator=operator, decimals=2)
    old.zadd("lb", {"zed": 129.83, "mia": 129.83, "星野": -4})
    assert command("import", board, url, "--key", "lb").status == 0
    assert standings(board) == [("mia", 12983), ("zed", 12983), ("星野", -400)]

    old.zadd("lb", {"abe": 129.83, "星野": -9})
    assert json.loads(command("import", board, url, "--key", "lb", "--json").out)["changed"] == 2
    assert standings(board) == [("mia", 12983), ("zed", 12983), ("abe", 12983), ("星野", -900)]


def test_a_large_set_is_read_whole(command, client, new_board, url, old):
    board = new_board()
    old.zadd("lb", {f"p{number}": number for number in range(5_000)})
    command("import", board, url, "--key", "lb")
    assert client.top(board).total == 5_000


def test_what_is_not_exact_is_named(command, new_board, standings, url, old):
    board = new_board(decimals=2)
    old.zadd("lb", {"fine": 0.3, "drift": 0.1 + 0.2, "huge": 2**53 + 1, "endless": "inf", b"\xff": 1, "": 1})
    done = command("import", board, url, "--key", "lb")
    assert done.status == 1
    assert len(done.out.splitlines()) == 5
    assert "'drift' in 'lb': score '0.30000000000000004' has more decimals" in done.out
    assert "'huge' in 'lb': score 9007199254740992.0 has more digits than Redis keeps" in done.out
    assert standings(board) == []

    old.zrem("lb", "endless", b"\xff", "")
    assert command("import", board, url, "--key", "lb", "--round").status == 0
    assert standings(board) == [("huge", 2**53 * 100), ("drift", 30), ("fine", 30)]


@pytest.mark.parametrize(("segment", "prefix"), [("", ""), ("region:*", "region:")])
def test_a_pattern_maps_keys_to_segments(url, old, segment, prefix):
    old.zadd("lb[1]:eu:all", {"ann": 1})
    old.zadd("lb[1]:us:all", {"ann": 2})
    old.zadd("lb1:asia:all", {"ann": 3})
    old.set("lb[1]:note:all", "no sorted set")
    with Spool() as spool:
        assert read_sorted_sets(url, "lb[1]:*:all", segment, 0, False, spool, Problems()) == 2
        found = [(name, row[2:4]) for lane in spool.lanes() for name, rows in lane for row in rows]
    assert found == [(prefix + "eu", ("ann", 1)), (prefix + "us", ("ann", 2))]


def test_a_failure_names_the_cause_and_not_the_password(command, new_board, url, old):
    board = new_board()
    assert "no sorted set at 'lb'" in command("import", board, url, "--key", "lb").err
    assert "needs --key" in command("import", board, url).err
    done = command("import", board, url.replace("//", "//nobody:hunter2@"), "--key", "lb")
    assert "could not read Redis" in done.err
    assert "hunter2" not in done.err


@pytest.mark.parametrize("password", ["hunter2/x", "hunter2#x", "hunter2?x"])
def test_a_password_that_breaks_the_url_is_not_quoted(command, new_board, url, password):
    done = command("import", new_board(), url.replace("//", f"//:{password}@"), "--key", "lb")
    assert "RANKBAND_IMPORT_PASSWORD" in done.err
    assert "hunter2" not in done.err


def test_an_applications_url_may_ask_for_text(command, new_board, standings, url, old):
    board = new_board()
    old.zadd("lb", {"星野": 4})
    assert command("import", board, url + "?decode_responses=True", "--key", "lb").status == 0
    assert standings(board) == [("星野", 4)]


def test_each_key_of_a_pattern_fills_its_all_time_segment_alone(command, client, new_board, url, old):
    board = new_board(operator="add", windows=["weekly", "all"])
    old.zadd("lb:eu", {"ann": 5})
    old.zadd("lb:us", {"bob": 9})
    assert command("import", board, url, "--key", "lb:*", "--segment", "region:*").status == 0
    for player, segment in (("ann", "region:eu"), ("bob", "region:us")):
        [entry] = client.player_entries(player, board=board)
        assert entry.ladder == ladder(board, window="all", segment=segment)
