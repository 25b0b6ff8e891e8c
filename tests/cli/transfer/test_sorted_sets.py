import json
import shutil

import pytest
import redis

from rankband import ladder
from rankband_cli.transfer import sending
from rankband_cli.transfer.problems import Problems
from rankband_cli.transfer.sorted_sets import read_sorted_sets
from rankband_cli.transfer.spool import LANES, Spool
from tests.harness.ports import free_ports
from tests.harness.server_process import ServerProcess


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
        assert len(read_sorted_sets(url, "lb[1]:*:all", segment, 0, False, spool, Problems())) == 2
        found = [(row[7], row[2:4]) for lane in spool.lanes() for rows in lane for row in rows]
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


def test_many_small_sets_share_requests(command, client, new_board, url, old, monkeypatch):
    board, requests, deliver = new_board(order="asc", no_global=True), [], sending._deliver
    monkeypatch.setattr(sending, "_deliver", lambda *args: requests.append(1) or deliver(*args))
    for track in range(30):
        old.zadd(f"lb:{track}", {"ann": track, "bob": 10.0, f"only-{track}": 99})
    assert command("import", board, url, "--key", "lb:*", "--segment", "track:*").status == 0
    assert len(requests) <= LANES
    profile = {one.ladder.segment: one.rank for one in client.player_entries("ann", board=board)}
    assert {segment: (rank.entry.score, rank.entry.rank, rank.total) for segment, rank in profile.items()} == {
        f"track:{track}": (track, 1 if track <= 10 else 2, 3) for track in range(30)
    }


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_more_sets_than_the_board_has_room_for_are_refused_first(command, client, new_board, url, old, flags):
    board = new_board(segments_max=2)
    for track in range(3):
        old.zadd(f"lb:{track}", {"ann": 1})
    done = command("import", board, url, "--key", "lb:*", *flags)
    assert done.status == 1
    assert f"board update {board} --max-segments 3" in done.err
    assert client.player_entries("ann", board=board) == []


@pytest.mark.parametrize("flags", [[], ["--segment", "*"]])
def test_a_pattern_fills_a_chosen_window_of_a_board_of_listed_segments(command, client, new_board, url, old, flags):
    board = new_board(windows=["all", "weekly"], no_global=True, segments=["monza", "spa"])
    old.zadd("lb:monza", {"ann": 5})
    old.zadd("lb:spa", {"ann": 9})
    done = command("import", board, url, "--key", "lb:*", "--window", "weekly", *flags)
    assert done.status == 0, done.err
    entries = client.player_entries("ann", board=board)
    assert {(one.ladder.segment, one.rank.entry.score) for one in entries} == {("monza", 5), ("spa", 9)}
    assert [one.ladder.window for one in entries] == [ladder(board, window="weekly").window] * 2


def test_a_pattern_is_refused_a_window_that_the_board_lacks(command, client, new_board, url, old):
    board = new_board(no_global=True)
    old.zadd("lb:spa", {"ann": 9})
    done = command("import", board, url, "--key", "lb:*", "--window", "weekly")
    assert (done.status, "weekly" in done.err) == (1, True)
    assert client.player_entries("ann", board=board) == []
