import asyncio
import json
import os
import pty
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress

import grpc
import psutil
import pytest
import redis.asyncio

from rankband import AsyncClient, Client, RankbandError, ladder, season, submission
from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.server.serving import GRACE_S
from tests.harness.up import RANKBAND, Up, clean_environment
from tests.harness.web import fetch

WATCH = "/rankband.v1.LeaderboardService/WatchEntries"


def players(page):
    return [entry.player for entry in page.entries]


def until(pages, condition):
    return next(filter(condition, pages))


def test_the_top_comes_at_once_and_then_only_changes(client, nine):
    with closing(client.watch_top(nine, 2)) as pages:
        assert players(next(pages)) == ["p1", "p2"]
        client.submit(nine, "p9", 200)
        assert players(until(pages, lambda page: page.total == 9)) == ["p9", "p1"]
    request = api.WatchEntriesRequest(ladder=ladder(nine), page_size=2)
    replies = []
    with pytest.raises(RankbandError, match="DEADLINE_EXCEEDED"):
        for reply in client.stream(request, api.WatchEntriesResponse, timeout_s=1):
            replies.append(reply)
    assert len(replies) <= 1


def test_a_player_can_be_watched_before_they_are_ranked(client, nine):
    with closing(client.watch_around(nine, "late", above=1, below=1)) as pages:
        first = next(pages)
        assert (players(first), first.total, first.exact) == ([], 9, True)
        client.submit(nine, "late", 95)
        assert players(until(pages, players)) == ["p5", "late", "p6"]
        client.delete_score(nine, "late")
        assert until(pages, lambda page: not page.entries).exact


def test_a_slow_reader_gets_the_latest_and_no_queue(client, nine):
    with closing(client.watch_top(nine, 1)) as slow, closing(client.watch_top(nine, 1)) as quick:
        next(slow)
        for score in (101, 102, 103):
            client.submit(nine, "p1", score)
            until(quick, lambda page, score=score: page.entries[0].score == score)
        assert next(slow).entries[0].score == 103


def test_a_watch_moves_on_when_the_clock_ends_its_period(client, new_board):
    board = new_board(windows="season")
    client.submit(board, "old", 1)
    with closing(client.watch_top(board)) as current, closing(client.watch_top(board, period="S1")) as named:
        assert next(current).ladder.period == next(named).ladder.period == "S1"
        for lead_us in (200_000, 2_000_000, 20_000_000):
            end_us = time.time_ns() // 1000 + lead_us
            with suppress(RankbandError):  # On a loaded machine, that end may have passed already.
                client.update_board(board, seasons=[season("S1", end=end_us), season("S2", end_us)])
                break
        assert players(until(current, lambda page: page.ladder.period == "S2")) == []
        client.submit(board, "new", 1)
        assert players(until(current, players)) == ["new"]
        assert players(next(named)) == ["old"]


def test_a_deleted_board_ends_the_stream_though_its_name_is_taken_again(client, nine):
    request = api.WatchEntriesRequest(ladder=ladder(nine))
    with closing(client.stream(request, api.WatchEntriesResponse)) as replies:
        next(replies)
        client.delete_board(nine)
        client.create_board(nine)
        with pytest.raises(RankbandError, match="BOARD_NOT_FOUND"):
            list(replies)


def test_bad_requests_are_refused(client, nine):
    for fields in ({"page_size": 2001}, {"above": 1}, {"player": "p", "page_size": 1}, {"player": "p", "below": 501}):
        with pytest.raises(RankbandError, match="INVALID_FIELD"):
            next(client.stream(api.WatchEntriesRequest(ladder=ladder(nine), **fields), api.WatchEntriesResponse))


async def test_views_past_the_limit_are_refused_until_others_end(address, nine):
    async with AsyncClient(address, token="", timeout_s=0.01) as client:
        size = limits.PAGE_SIZE_MAX
        views = [client.watch_top(nine, size - n) for n in range(limits.WATCHED_ENTRIES_MAX // size + 2)]
        await asyncio.gather(*map(anext, views))
        with pytest.raises(RankbandError, match="OVERLOADED"):
            await anext(client.watch_top(nine, size, details=True))
        views.append(client.watch_top(nine, size))
        assert (await anext(views[-1])).total == 9
        for view in views:
            await view.aclose()
    async with AsyncClient(address, token="") as client:
        view = client.watch_top(nine, size, details=True)
        assert (await anext(view)).total == 9
        await view.aclose()


def test_the_client_marks_a_lost_connection_and_resumes(client, nine, proxy, proxied):
    with closing(proxied.watch_top(nine, 1)) as pages:
        assert next(pages).exact
        proxy.refuse()
        marked = next(pages)
        assert (players(marked), marked.exact) == (["p1"], False)
        client.submit(nine, "meanwhile", 200)
        proxy.restore()
        assert until(pages, lambda page: players(page) == ["meanwhile"]).exact


@pytest.mark.parametrize("as_json", [True, False])
def test_top_watch_follows_until_ctrl_c(client, nine, address, as_json):
    near, far = os.pipe() if as_json else pty.openpty()
    command = [*RANKBAND, "top", nine, "-n1", "--watch", *["--json"] * as_json]
    environment = clean_environment(RANKBAND_ADDRESS=address, TERM="xterm")
    with subprocess.Popen(command, stdout=far, env=environment) as process, open(near) as output:
        os.close(far)
        try:
            until(output, lambda line: "p1" in line)
            client.submit(nine, "[red]\x1b", 200)
            line = until(output, lambda line: "[red]" in line)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert json.loads(line)["entries"][0]["player"] == "[red]\x1b" if as_json else "[red]\\x1b" in line


@pytest.mark.xdist_group("watches")
class TestOnItsOwnService:
    @pytest.fixture(scope="class")
    @classmethod
    def up(cls, tmp_path_factory):
        with Up(tmp_path_factory.mktemp("watches"), "--shards", 1) as up:
            yield up

    async def test_a_thousand_watchers_cost_redis_as_much_as_one(self, up):
        [pid] = up.redis_pids()
        socket = next(link.laddr for link in psutil.Process(pid).net_connections("unix") if link.laddr)
        async with AsyncClient(up.address, token="") as client, redis.asyncio.Redis(unix_socket_path=socket) as band:
            for board in ("lone", "crowded"):
                await client.create_board(board)
                await client.submit_many(submission(board, f"p{n}", n) for n in range(9))
            watches = [client.watch_around(board, "p4") for board in ["lone"] + ["crowded"] * 1000]
            await asyncio.gather(*map(anext, watches))
            scans = Counter()
            async with band.monitor() as monitor:
                while len(scans) < 2 or min(scans.values()) < 8:
                    command = (await monitor.next_command())["command"]
                    scans.update(re.findall(r"(?i)^zrange (\S+)", command))
            assert max(scans.values()) <= 16
            await client.submit("crowded", "p4", 100)
            assert {players(page)[0] for page in await asyncio.gather(*map(anext, watches[1:]))} == {"p4"}
            for watch in watches:
                await watch.aclose()

    def test_an_outage_is_marked_and_ridden_out(self, up):
        with Client(up.address, token="") as client:
            client.create_board("outage", public=True)
            client.submit("outage", "ann", 1)
            with closing(client.watch_top("outage")) as pages:
                assert next(pages).exact
                [pid] = up.redis_pids()
                os.kill(pid, signal.SIGSTOP)
                try:
                    marked, reply = next(pages), fetch(up.url, "/v1/boards/outage/top")
                finally:
                    os.kill(pid, signal.SIGCONT)
                assert (players(marked), marked.exact) == (["ann"], False)
                assert (reply.json["exact"], reply.headers["Cache-Control"]) == (False, "public, max-age=1")
                assert players(until(pages, lambda page: page.exact)) == ["ann"]

    def test_watchers_do_not_hold_up_a_stop_and_names_survive_it(self, up):
        with Client(up.address, token="") as client:
            client.create_board("stop")
            client.submit_many(submission("stop", f"p{n}", n, metadata="m" * 1000) for n in range(500))
            client.set_name("p499", "Before")
            request = api.WatchEntriesRequest(ladder=ladder("stop"), page_size=500, with_details=True)
            # This one never reads, and has too small a window for the first reply.
            with grpc.insecure_channel(up.address, [("grpc.http2.bdp_probe", 0)]) as channel:
                stuck = channel.unary_stream(WATCH)(request.SerializeToString())
                stuck.initial_metadata()
                with closing(client.watch_top("stop", 1, details=True)) as pages:
                    next(pages)
                    up.signal(signal.SIGINT)
                    assert up.wait(GRACE_S - 1) == 0
                    up.start()
                    client.update_metadata("stop", "p499", "edited")
                    page = until(pages, lambda page: page.entries[0].metadata == "edited")
                    assert page.entries[0].display_name == "Before"
            client.set_name("p0", "In the journal")
            up.restart(kill=True)
            assert client.names(["p0", "p499"]) == {"p0": "In the journal", "p499": "Before"}
            assert client.rank("stop", "p499").entry.metadata == "edited"
