"""Tops published to a folder. tests/deploy/test_edge.py has a real bucket."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from types import SimpleNamespace

import pytest

from rankband import Client, submission
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_cli.running.process import background
from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.shardmap.view import ShardMap
from rankband_router.edge import publisher
from rankband_router.edge.bucket import Bucket
from tests.harness.up import Up, wait_for


def players(folder, board):
    with suppress(FileNotFoundError):
        return [entry["player"] for entry in json.loads((folder / board / "top.json").read_bytes())["entries"]]


def test_only_a_player_who_must_go_cuts_short_the_wait_for_the_cache(tmp_path):
    folder, boards = tmp_path / "a site", ("slow", "quick", "doomed")
    flags = "--shards", 1, "--public-top", 10, "--publish-url", folder.as_uri()
    with Up(tmp_path, *flags) as up, Client(up.address) as client:
        crowd = [f"p{number}" for number in range(10)]
        for board in boards:
            client.create_board(board, cache=timedelta(seconds=1 if board == "quick" else 3600))
            client.submit_many(submission(board, player, -number) for number, player in enumerate(crowd))
            client.update_board(board, public=True)
        wait_for(lambda: all(players(folder, board) == crowd for board in boards))

        for board in boards:
            client.submit(board, "new", 1)
        wait_for(lambda: players(folder, "quick") == ["new", *crowd[:9]])
        assert players(folder, "slow") == crowd

        client.hide("p0")
        wait_for(lambda: players(folder, "slow") == ["new", *crowd[1:]])
        client.erase("p1")
        client.delete_board("doomed")
        wait_for(lambda: players(folder, "slow") == ["new", *crowd[2:]] and players(folder, "doomed") is None)

        client.create_board("tiered", live_top=3, public=True)
        client.submit_many(submission("tiered", f"t{number}", -number) for number in range(30))
        wait_for(lambda: players(folder, "tiered") == ["t0", "t1", "t2"])


class Source:
    """One public board, whose page and bucket a test controls."""

    def __init__(self, folder):
        self.bucket, self.writes, self.broken, self.reads = Bucket(folder.as_uri()), [], False, 0
        self.page = api.Page(entries=[{"player": "ann", "rank": 1}], total=1, exact=True)
        self.view = ShardMap(registry=None)
        self.view.boards["laps"] = SimpleNamespace(definition=pb.Board(name="laps", public=True, columns=[{}]))
        self.view.sync, self.view.require_founded = lambda: asyncio.sleep(0), lambda: None
        self.publisher = publisher.Publisher(self.view, {"ListEntries": self._list}, self, 10)
        self.read, self.remove = self.bucket.read, self.bucket.remove

    async def write(self, key, *rest):
        if self.broken:
            raise Unreachable("the bucket is away")
        await self.bucket.write(key, *rest)
        self.writes.append(key)

    async def _list(self, _):
        self.reads += 1
        return api.ListEntriesResponse(page=self.page)

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.002)

    async def looked_again(self):
        wanted = self.reads + 3
        await self.until(lambda: self.reads >= wanted)

    @asynccontextmanager
    async def running(self):
        async with asyncio.timeout(60), background(self.publisher.run()):
            yield


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "LOOK_EVERY_S", 0.002)
    return Source(tmp_path)


async def test_nothing_is_written_that_is_unchanged_or_not_exact(source, tmp_path):
    async with source.running():
        await source.looked_again()
        source.page.exact, source.page.total = False, 2
        await source.looked_again()
        assert source.writes == [publisher.INDEX, "laps/top.json"] and source.publisher.failing_s > 0
        source.page.exact, source.broken = True, True
        await source.looked_again()
        assert source.publisher.failing_s > 0
        source.broken = False
        await source.looked_again()
        assert json.loads((tmp_path / "laps/top.json").read_bytes())["total"] == 2
        assert source.publisher.failing_s == 0


async def test_a_shorter_cache_takes_effect_at_once(source, tmp_path):
    board = source.view.boards["laps"].definition
    board.cache_s = 3600
    async with source.running():
        await source.looked_again()
        board.cache_s, source.page.total = 0, 2
        await source.looked_again()
        assert json.loads((tmp_path / "laps/top.json").read_bytes())["total"] == 2


async def test_a_later_publisher_removes_what_was_published_and_nothing_else(source, tmp_path, monkeypatch):
    async with source.running():
        await source.looked_again()
    await source.bucket.write("theirs/top.json", b'{"entries": []}', "")
    source.view.boards.clear()
    async with source.running():
        await source.until(lambda: players(tmp_path, "laps") is None)
        await source.bucket.write("laps/top.json", b'{"entries": []}', "")  # a write that lands late
        monkeypatch.setattr(publisher, "SETTLE_S", 0)
        await source.until(lambda: (tmp_path / publisher.INDEX).read_bytes() == b"[]")
    assert (players(tmp_path, "laps"), players(tmp_path, "theirs")) == (None, [])


@pytest.mark.parametrize("url", ["/tmp/site", "file://site/tops", "https://127.0.0.1/b", "s3://", "s3://key:s3cret@b"])
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(
        Misconfigured, match=r"^--publish-url must be s3://BUCKET/PREFIX or file:///DIR, with no login in it$"
    ):
        Bucket(url)
