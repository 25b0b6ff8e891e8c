"""What `make overload` measures, with the service held still in place of a race against it."""

import asyncio
import contextlib
import sqlite3
from collections import Counter

import grpc
import pytest

from rankband import Client, submission
from rankband.v1 import admin_pb2
from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.server.services import Service
from rankband_core.server.serving import Listener
from tests.harness.up import Up, wait_for
from tests.overload import hogs

ADMIN = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
SIZE = 5_000
ROOM = limits.ITEMS_IN_FLIGHT_MAX // SIZE


def connected(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def is_refused(call):
    details = dict(call.trailing_metadata()).get("grpc-status-details-bin", b"")
    return call.code() is grpc.StatusCode.UNAVAILABLE and b"OVERLOADED" in details


@contextlib.contextmanager
def stalled(up):
    """No write can be committed meanwhile."""
    with contextlib.closing(sqlite3.connect(up.data / "store.db", 60, isolation_level=None)) as file:
        file.execute("BEGIN IMMEDIATE")
        yield


def test_the_excess_is_refused_and_changes_nothing_while_reads_go_on(tmp_path):
    points = [api.Submission(board="b", player=f"p{n}", score=1) for n in range(SIZE)]  # with no event ids
    batch = api.SubmitScoresRequest(submissions=points).SerializeToString()
    with (
        Up(tmp_path, "--shards", 1) as up,
        Client(up.address, token="") as client,
        connected(up.address) as channel,
    ):
        client.create_board("b", operator="add")
        client.submit_many(submission("b", f"p{n}", 0) for n in range(SIZE))
        send = channel.unary_unary("/rankband.v1.LeaderboardService/SubmitScores")
        with stalled(up):
            calls = [send.future(batch) for _ in range(3 * ROOM)]
            wait_for(lambda: sum(call.done() for call in calls) >= 2 * ROOM)
            assert len(client.ranks("b", ["p1", "p2"])) == 2
        assert 2 * ROOM <= sum(map(is_refused, calls)) < 3 * ROOM
        replies = [api.SubmitScoresResponse.FromString(call.result()) for call in calls if not is_refused(call)]
        points = Counter(n for reply in replies for n, result in enumerate(reply.results) if not result.error.reason)
        assert {entry.player: entry.score for entry in client.entries("b")} == {f"p{n}": points[n] for n in range(SIZE)}
        assert client.submit_many([submission("b", "p0", 1)])[0].score == points[0] + 1


async def test_calls_past_the_cap_are_refused_and_those_given_up_keep_no_room(monkeypatch):
    monkeypatch.setattr(limits, "CALLS_IN_FLIGHT_MAX", 100)
    listener, running, release = Listener("127.0.0.1", 0), set(), asyncio.Event()

    async def hold(_):
        running.add(call := object())
        try:
            await release.wait()
        finally:
            running.remove(call)
        return admin_pb2.ListBoardsResponse()

    async def until(condition):
        await asyncio.to_thread(wait_for, condition)

    async def flood(send):
        calls = [send.future(b"") for _ in range(300)]
        await until(lambda: sum(call.done() for call in calls) + len(running) == 300)
        assert 0 < len(running) <= 100 and all(is_refused(call) for call in calls if call.done())
        return [call for call in calls if not call.done()]

    async with listener.serving([Service(ADMIN, dict.fromkeys(ADMIN.methods_by_name, hold))], None):
        with connected(listener.address) as channel:
            send = channel.unary_unary(f"/{ADMIN.full_name}/ListBoards")
            for call in await flood(send):
                call.cancel()
            release.set()
            await until(lambda: not running)
            release.clear()
            calls = await flood(send)
            release.set()
            await until(lambda: all(call.done() for call in calls))
            assert {call.code() for call in calls} == {grpc.StatusCode.OK}


@pytest.mark.parametrize("name", hogs.HOGS)
def test_a_caller_who_asks_too_much_takes_little_memory_and_fails_no_other(tmp_path, name):
    with hogs.service(tmp_path) as (up, client):
        with hogs.watched(up, client) as (_, memory_mb):
            hogs.HOGS[name](up, client)
        assert max(memory_mb) - memory_mb[0] < hogs.GROWTH_MAX_MB
        assert not hogs.trouble(up)


def test_a_batch_is_acknowledged_in_a_cluster_whatever_the_size_of_its_records(tmp_path):
    with hogs.service(tmp_path, "--cluster") as (up, client):
        hogs.meet_large_records(up, client)
