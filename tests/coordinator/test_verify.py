import asyncio
import contextlib
import itertools
import json
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankband import Client, submission
from rankband.v1 import coordinator_pb2 as pb
from rankband_core.model import formats
from rankband_core.model.keys import Layout
from rankband_core.store import journals
from rankband_core.store.sqlite.store import SqliteStore
from tests.coordinator.boards import call, finish, redis_of, writing
from tests.harness.bands import split, wait_ready
from tests.harness.up import Up, run_cli

pytestmark = pytest.mark.xdist_group("verify")
LAYOUT = Layout([True])
PLAYERS = [f"p{score}" for score in range(199, -1, -1)]


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    """The board "b" has p0 to p199 on their numbers, with those over 99 on node-1 and the rest on node-2."""
    with Up(tmp_path_factory.mktemp("verify")) as up, Client(up.address, token="") as up.client:
        call(up.client, "Pause")
        up.client.create_board("b")
        up.client.submit_many(submission("b", f"p{score}", score) for score in range(200))
        split(up.client, "b", 99, "node-1")
        split(up.client, "b", -1000, "node-2")
        yield up


def verify(client, repair=False):
    return finish(client, "Verify", request_id=uuid.uuid4().hex, repair=repair)


def found(reply):
    return {
        (pb.FindingKind.Name(one.kind).removeprefix("FINDING_KIND_"), one.player, one.node) for one in reply.findings
    }


def plant(up, node, remove, add):
    """Swaps keys in a node's Redis, given by player, behind its back."""
    with redis_of(up, node) as redis:
        held = sorted((key, name) for name in redis.scan_iter() for key in redis.zrange(name, 0, -1))
        with redis.pipeline() as both:
            for player, score in add.items():
                new = LAYOUT.pack(score) + bytes(8) + player.encode()
                both.zadd(next((name for key, name in held if key > new), held[-1][1]), {new: 0})
            for key, name in held:
                if LAYOUT.player(key).decode() in remove:
                    both.zrem(name, key)
            both.execute()


def check_mended(up):
    wait_ready(up.client)
    assert not verify(up.client).findings
    assert [entry.player for entry in up.client.entries("b")] == PLAYERS


def test_it_finds_and_repairs_a_ghost_a_missing_entry_and_a_wrong_score(up):
    plant(up, 1, remove=["p150", "p160"], add={"ghost\x1b": 500, "p160": 170})
    expected = {("GHOST", "ghost\x1b", "node-1"), ("MISSING", "p150", "node-1"), ("WRONG_SCORE", "p160", "node-1")}
    assert found(verify(up.client)) == expected
    result = run_cli("coordinator", "verify", RANKBAND_ADDRESS=up.address)
    assert result.returncode == 1 and "--repair" in result.stderr and "ghost\\x1b" in result.stdout

    result = run_cli("coordinator", "verify", "--repair", "--json", RANKBAND_ADDRESS=up.address)
    report = json.loads(result.stdout)
    assert (result.returncode, report["bands_repaired"]) == (0, 1)
    assert [one["repaired"] for one in report["findings"]] == [True] * 3
    check_mended(up)


def test_a_change_of_size_ends_the_life_and_is_refilled(up):
    for attempt in range(5):
        plant(up, 2, remove=[], add={"ghost": 50})
        # The balancer's census may be first to touch the set.
        if findings := found(verify(up.client)):
            assert findings == {("LIFE_ENDED", "", "node-2")}
            break
        assert attempt < 4
        split(up.client, "b", -1000, "node-2")
    check_mended(up)


def test_it_raises_no_false_alarm_under_writes_and_moves(up):
    client = up.client
    client.create_board("busy", operator="set")
    client.submit_many(submission("busy", f"w{n}", n % 100) for n in range(3_000))

    def move(checks):
        for turn in itertools.takewhile(lambda _: not checks.done(), itertools.count()):
            split(client, "busy", 50, f"node-{1 + turn % 2}")
            call(client, "Undrain" if turn % 2 else "Drain", node="node-3")
            call(client, "Rebalance")

    with writing(client, "busy", 3_000), ThreadPoolExecutor(1) as pool:
        checks = pool.submit(lambda: [verify(client) for _ in range(3)])
        move(checks)
    assert [(found(reply), reply.slots_checked) for reply in checks.result()] == [(set(), 256)] * 3
    assert all(reply.keys_checked > 2_000 for reply in checks.result())


def test_it_walks_every_key_of_many_ladders_once(up):
    client, before = up.client, verify(up.client).keys_checked
    client.create_board("many", no_global=True)
    # More ladders than are walked at once, of sizes on both sides of a page.
    items = [submission("many", f"m{n}", n, segments=[f"size:{size}"]) for size in range(1, 71) for n in range(size)]
    client.submit_many(items)
    reply = verify(client)
    assert (found(reply), reply.keys_checked) == (set(), before + len(items))


def test_it_finds_a_damaged_snapshot_checks_the_rest_and_repairs_it(up):
    with contextlib.closing(sqlite3.connect(up.data / "store.db", timeout=60, isolation_level=None)) as file:
        rows = file.execute("SELECT block, epoch, position FROM blocks WHERE slot = 7 AND number = 0").fetchall()
        put = "UPDATE blocks SET block = ? WHERE slot = 7 AND number = 0 AND epoch = ? AND position = ?"
        file.executemany(put, [(block[:-1], *name) for block, *name in rows])
    reply = verify(up.client)
    [finding] = reply.findings
    assert (finding.kind, reply.slots_checked) == (pb.FINDING_KIND_STORE_DIFFERS, 256)
    assert "snapshot of slot 7 is damaged" in finding.message and not finding.repaired
    assert [finding.repaired for finding in verify(up.client, repair=True).findings] == [True]
    assert not verify(up.client).findings


def test_it_finds_a_record_that_the_store_does_not_give(up):
    up.client.submit("b", "lost", 7)

    async def spoil():
        store = await SqliteStore.open(up.data / "store.db")
        for journal, first in (await store.journals()).items():
            for position, data in [item async for item in store.read_journal(journal, first)]:
                entry = journals.read_entry(data)
                if any(change.write.player == b"lost" for change in entry.changes):
                    entry.changes = []
                    await store.swap_entry(journal, position, data, formats.encode(entry))
        await store.close()

    asyncio.run(spoil())
    [finding] = verify(up.client, repair=True).findings
    assert (finding.kind, finding.player, finding.repaired) == (pb.FINDING_KIND_STORE_DIFFERS, "lost", False)
