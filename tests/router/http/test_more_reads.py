"""Ranks in a batch, final standings and watches."""

import asyncio

import pytest

from rankband import submission
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Failure
from rankband_router.http import queries, watching
from rankband_router.read.watches import SharedReply
from tests.harness.up import wait_for
from tests.harness.web import check_described, event_stream, fetch


def test_ranks_come_in_the_order_asked(service, nine):
    ranks = fetch(service.url, f"/v1/boards/{nine}/ranks", player=["p3", "nobody", "p1"]).json["ranks"]
    assert [rank and (rank["player"], rank["rank"]) for rank in ranks] == [("p3", 3), None, ("p1", 1)]
    for players in (["p1", ""], ["p1"] * 1_001):
        assert fetch(service.url, f"/v1/boards/{nine}/ranks", player=players).failure == (400, "INVALID_FIELD")


def test_final_standings_come_in_pages(service, client, new_board):
    board = new_board(windows="season")
    path = f"/v1/boards/{board}/standings"
    client.submit_many(submission(board, f"p{number}", number) for number in range(2_100))
    assert fetch(service.url, path, period="S1").failure == (409, "PERIOD_NOT_FINAL")
    client.close_season(board, "S1", skip_grace=True)
    wait_for(lambda: client.periods(board, window="season")[-1].revision)

    first = fetch(service.url, path, period="S1", names="true").json
    last = fetch(service.url, path, period="S1", page=first["next"]).json
    runs = list(client.standings(board, "S1"))
    assert [one["player"] for one in first["entries"] + last["entries"]] == [f"p{n}" for n in range(2_099, -1, -1)]
    assert (last["next"], last["total"], last["revision"], last["checksum"]) == (None, 2_100, 1, runs[0].checksum)
    check_described(service.url, last, "/v1/boards/{board}/standings", "get")


@pytest.mark.parametrize("port", ["url", "address"])
def test_a_watch_sends_each_change_and_says_why_it_ends(service, client, nine, port):
    url, path = getattr(service, port), f"/v1/boards/{nine}/watch"
    with (
        event_stream(url, f"{path}?n=2") as (reply, events),
        event_stream(url, f"{path}?player=p5&above=0&below=1") as (_, near),
    ):
        assert reply.headers["Content-Type"].startswith("text/event-stream")
        assert next(events) == ("message", fetch(url, f"/v1/boards/{nine}/top", n=2).json)
        assert [entry["player"] for entry in next(near)[1]["entries"]] == ["p5", "p6"]
        client.submit(nine, "new\n\ndata: x", 100)
        _, page = next(events)
        assert page["entries"][0]["player"] == "new\n\ndata: x"
        check_described(url, page, "/v1/boards/{board}/watch", "get")
        assert fetch(url, path, "HEAD").status == 200
        client.delete_board(nine)
        name, failure = list(events)[-1]
        assert (name, failure["error"]["reason"]) == ("failure", "BOARD_NOT_FOUND")
    assert fetch(url, path).failure == (404, "BOARD_NOT_FOUND")


def test_a_watch_that_any_page_may_read_ends_once_its_board_is_private(service, client, new_board):
    board = new_board(public=True)
    with event_stream(service.url, f"/v1/boards/{board}/watch") as (reply, events):
        assert reply.headers["Access-Control-Allow-Origin"] == "*" and next(events)[0] == "message"
        client.update_board(board, public=False)
        client.submit(board, "private", 1)
        assert next(events)[0] == "failure"


async def test_a_watch_keeps_its_connection_alive_and_frees_its_place_when_the_reader_goes(monkeypatch):
    monkeypatch.setattr(watching, "STREAMS_MAX", 1)
    monkeypatch.setattr(watching, "HEARTBEAT_S", 0.001)
    watches, board, ended, sent = watching.Watches(), pb.Board(columns=[{}]), asyncio.Event(), []

    async def call(_):
        try:
            yield SharedReply(api.WatchEntriesResponse(), b"")
            await asyncio.Future()
        finally:
            ended.set()

    async def send(event):
        sent.append(event.get("body"))
        if sent.count(b":\n\n") == 2:
            raise BrokenPipeError  # h2corn logs any error but the one that it raised

    stream = await watches.watch(call, board, queries.Watch())
    with pytest.raises(Failure, match="at most 1 watches"):
        await watches.watch(call, board, queries.Watch())
    with pytest.raises(BrokenPipeError):
        await stream({"type": "http", "method": "GET", "asgi": {"spec_version": "2.4"}}, None, send)
    await asyncio.wait_for(ended.wait(), 30)
    stream = await watches.watch(call, board, queries.Watch())
    await stream({"type": "http", "method": "HEAD"}, None, lambda _: asyncio.sleep(0))
