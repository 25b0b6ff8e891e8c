import asyncio
import contextlib
import itertools
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankband import Client, RankbandError, submission
from rankband.v1.backup_pb2 import ReadBackupRequest, ReadBackupResponse
from rankband_core.cluster.backup import stream as backup
from rankband_core.store.opening import open_store
from tests.harness.servers import uses_cassandra
from tests.harness.up import Up, run_cli, wait_for

PLAYERS = 1000


def batch(number):
    return [
        submission("kills", f"p{(number * 53 + item) % PLAYERS}", item + 1, event_id=f"e{number}", metadata="x" * 200)
        for item in range(50)
    ]


def totals(batches):
    scores = Counter()
    for number in batches:
        scores.update({item.player: item.score for item in batch(number)})
    return scores


def standings(client):
    entries = list(client.entries("kills"))
    assert [entry.rank for entry in entries] == list(range(1, len(entries) + 1))
    assert [entry.score for entry in entries] == sorted((entry.score for entry in entries), reverse=True)
    return Counter({entry.player: entry.score for entry in entries})


def succeed(*args):
    result = run_cli(*args, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def refusal(*args):
    result = run_cli(*args)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    return result.stderr


@contextlib.contextmanager
def writing(client):
    """Gives the batches acknowledged so far."""
    acknowledged, stop = [], threading.Event()

    def write():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            client.submit_many(batch(number))
            acknowledged.append(number)
            stop.wait(0.05 * (number > 70))  # or a slow machine would have all the more to restore

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield acknowledged
        finally:
            stop.set()
        writer.result()


@uses_cassandra
def test_a_backup_under_writes_restores_into_cassandra_and_back(tmp_path, cassandra_url):
    with Up(tmp_path / "first") as up, Client(up.address, token="") as client:
        client.create_board("kills", operator="add")
        with writing(client) as acknowledged:
            wait_for(lambda: len(acknowledged) > 70)  # more than a bucket in each journal
            before = list(acknowledged)
            succeed("backup", tmp_path / "live", "--address", up.address)
        assert len(acknowledged) > len(before)
        assert "in use" in refusal("restore", tmp_path / "live", "--data", up.data)

    succeed("restore", tmp_path / "live", "--store", cassandra_url)
    with (
        Up(tmp_path / "second", "--cluster", "--shards", 1, "--store", cassandra_url) as up,
        Client(up.address, token="") as client,
    ):
        assert totals(before) <= standings(client) <= totals(acknowledged)
        # Scores and event ids agree, so sending everything again fills in just what the backup missed.
        client.submit_many(item for number in acknowledged for item in batch(number))
        assert standings(client) == totals(acknowledged)
        order = [entry.player for entry in client.entries("kills")]
    assert "not empty" in refusal("restore", tmp_path / "live", "--store", cassandra_url)

    saved = succeed("backup", tmp_path / "stopped", "--store", cassandra_url)
    third = Up(tmp_path / "third")
    assert succeed("restore", tmp_path / "stopped", "--data", third.data) == saved
    with third, Client(third.address, token="") as client:
        assert [entry.player for entry in client.entries("kills")] == order
        assert standings(client) == totals(acknowledged)


def test_a_backup_that_pauses_across_closes_and_an_erasure_has_each_wholly(tmp_path):
    erased, restored = "erased-player", Up(tmp_path / "restored", "--shards", 1)

    def play(client, season, *players):
        client.submit_many(submission("kills", player, 1) for player in ("ann", *players))
        client.close_season("kills", season, skip_grace=True)
        wait_for(lambda: any(one.name == season and one.revision for one in client.periods("kills", window="season")))

    def erase(client):
        play(client, "S2", erased, "back")
        client.erase(erased)
        client.erase("back")
        client.submit("kills", "back", 5)

    async def back_up(up, client):
        # The first snapshot comes after the journals and S1's standings, and the boards after every journal entry.
        pauses = {backup.SlotSnapshot: lambda: erase(client), "boards": lambda: play(client, "S3")}
        source = await open_store(f"sqlite://{up.data}/store.db")
        pieces = []
        async for piece in backup.copy(source):
            pieces.append(piece)
            if pause := pauses.pop(getattr(piece, "shelf", type(piece)), None):
                await asyncio.to_thread(pause)
        await source.close()
        assert not pauses
        restored.data.mkdir()
        target = await open_store(f"sqlite://{restored.data}/store.db")
        await backup.load(target, "id", pieces)
        await target.close()

    with Up(tmp_path / "first", "--shards", 1) as up, Client(up.address, token="") as client:
        client.create_board("kills", operator="add", windows=["all", "season"])
        play(client, "S1", erased, "back")
        asyncio.run(back_up(up, client))
    assert not any(erased.encode() in file.read_bytes() for file in restored.data.iterdir())
    with restored, Client(restored.address, token="") as client:
        scores = [{one.player: one.score for one in client.entries("kills", period=f"S{n}")} for n in (1, 2, 3)]
        assert scores == [{"ann": 1}, {"ann": 1}, {"back": 5}]
        assert standings(client) == {"ann": 2, "back": 5}


def test_a_router_serves_two_backups_at_once_and_forgets_those_abandoned(tmp_path):
    with Up(tmp_path) as up, Client(up.address, token="") as client:
        client.create_board("large")
        # More than the connection will buffer for a reader that has stopped.
        client.submit_many(submission("large", f"p{number}", 1, metadata="x" * 1000) for number in range(15_000))
        streams = [client.stream(ReadBackupRequest(), ReadBackupResponse) for _ in range(3)]
        assert [len(next(stream).chunk) for stream in streams[:2]] == [1 << 20] * 2
        with pytest.raises(RankbandError, match="2 backups are running"):
            next(streams[2])
        for stream in streams:
            stream.close()
        wait_for(lambda: run_cli("backup", tmp_path / "backup", "--address", up.address).returncode == 0)


def test_a_mistake_is_named_and_makes_no_store(tmp_path):
    data = tmp_path / "data"
    assert "either --data DIR or --store URL" in refusal("restore", tmp_path)
    assert "not a finished backup" in refusal("restore", tmp_path, "--data", data)
    assert "there is no store" in refusal("backup", tmp_path / "backup", "--data", data)
    assert not data.exists()
