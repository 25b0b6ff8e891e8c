import asyncio
import socket
import time
from types import SimpleNamespace

import pytest

from rankband_core.cluster.context import retry_forever
from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.store.cassandra import schema, session
from rankband_core.store.cassandra import store as cassandra_store
from rankband_core.store.cassandra.settings import parse_url
from rankband_core.store.opening import open_store
from tests.harness.cassandra import USER
from tests.harness.ports import free_ports
from tests.harness.proxy import Proxy
from tests.harness.server_process import make_certificate
from tests.harness.servers import uses_cassandra

pytestmark = uses_cassandra


async def test_clients_that_start_together_make_one_schema(cassandra_url, opened):
    stores = await asyncio.gather(*(opened(cassandra_url) for _ in range(3)))
    for position, store in enumerate(stores, 1):
        await store.append("a", position, b"")
    assert [position async for position, _ in stores[0].read_journal("a", 1)] == [1, 2, 3]


async def test_a_slow_clock_loses_no_write_to_a_shelf(cassandra, opened, monkeypatch):
    fast, slow = [await opened(cassandra.url("shared")) for _ in range(2)]
    await fast.shelve("boards", {"changed": b"z", "deleted": None, "kept": b"1", "doomed": b"1"})
    await fast.drop_shelf("dropped")
    behind = time.time_ns() - 3600 * 10**9
    monkeypatch.setattr(cassandra_store, "PROCESS_CLOCK", SimpleNamespace(now_us=lambda: behind // 1000))
    await slow.shelve("boards", {"changed": b"a", "deleted": b"back", "doomed": None})
    await slow.shelve("dropped", {"new": b"1"})
    assert {name: item async for name, item in fast.read_shelf("boards")} == {
        "changed": b"a",
        "deleted": b"back",
        "kept": b"1",
    }
    assert await fast.fetch("dropped", ["new"]) == {"new": b"1"}


async def test_tls_carries_large_entries_and_checks_the_server(cassandra, opened, tmp_path):
    trusted = cassandra.certificate.cert
    entry = bytes(range(256)) * 4096
    store = await opened(cassandra.url("shared", ca_file=trusted))
    await asyncio.gather(*(store.append("tls", position, entry) for position in range(1, 9)))
    named = await opened(cassandra.url("shared", ca_file=trusted, server_name="rankband.test"))
    assert [read async for _, read in named.read_journal("tls", 1)] == [entry] * 8
    for wrong in ({"ca_file": make_certificate(tmp_path, "other").cert}, {"ca_file": trusted, "server_name": "x.test"}):
        with pytest.raises(Misconfigured, match="not trusted"):
            await opened(cassandra.url("shared", **wrong))


async def test_a_wrong_setting_is_named(cassandra, opened, monkeypatch):
    anonymous = cassandra.url("shared", user=None, password_file=None)
    for login in ({}, {"RANKBAND_STORE_USER": USER, "RANKBAND_STORE_PASSWORD": "hunter2"}):
        with pytest.raises(Misconfigured, match="refused the login") as refusal:
            await open_store(anonymous, login)
        assert "hunter2" not in str(refusal.value)
    with pytest.raises(Unreachable, match=r"no answer from Cassandra at 127\.0\.0\.1"):
        await opened(f"cassandra://127.0.0.1:{free_ports(1)[0]}/game")
    with pytest.raises(Misconfigured, match=r"too few for 3 copies.*replication=1"):
        await opened(cassandra.url(replication=None))
    with pytest.raises(Misconfigured, match="has no Rankband store"):
        await opened(cassandra.url(), create=False)
    with pytest.raises(Misconfigured, match="only datacenter1"):
        await opened(cassandra.url("shared", datacenter="west"))
    await opened(cassandra.url("shared"))
    monkeypatch.setattr(schema, "FORMAT_VERSION", 2)
    with pytest.raises(Misconfigured, match="has format version 1"):
        await opened(cassandra.url("shared"))


async def test_a_silent_server_is_unreachable_until_it_is_back(cassandra, opened, monkeypatch):
    store = await opened(cassandra.url("shared"))
    cassandra.freeze()
    try:
        with monkeypatch.context() as patch, pytest.raises(Unreachable):
            patch.setattr(session, "REQUEST_TIMEOUT_S", 0.1)
            await store.append("silent", 1, b"x")
    finally:
        cassandra.thaw()
    await store.append("silent", 1, b"x")
    assert [entry async for entry in store.read_journal("silent", 1)] == [(1, b"x")]


async def test_a_name_is_resolved_again_when_its_node_has_moved(cassandra, opened, monkeypatch):
    monkeypatch.setattr(session, "RECONNECT_AFTER_S", 0.05)
    resolve, direct = socket.getaddrinfo, f"127.0.0.1:{cassandra.port}"
    with Proxy(direct) as before, Proxy(direct) as after:
        names = {"db.test": ("127.0.0.1", before.port)}
        monkeypatch.setattr(
            socket, "getaddrinfo", lambda host, port, *rest: resolve(*names.get(host, (host, port)), *rest)
        )
        store = await opened(cassandra.url("shared").replace("127.0.0.1", "db.test"))
        await store.append("moved", 1, b"before")
        names["db.test"] = ("127.0.0.1", after.port)
        before.refuse()
        async with asyncio.timeout(60):
            await retry_forever(lambda: store.append("moved", 2, b"after"), "append")
        assert [entry async for _, entry in store.read_journal("moved", 1)] == [b"before", b"after"]


async def test_an_older_keyspace_is_leveled_once_and_an_operators_choice_is_kept(cassandra, opened):
    url = cassandra.url("shared")
    await opened(url)
    with session.make_cluster(parse_url(url, {})) as cluster:
        admin, tiered = cluster.connect("shared"), "compaction = {'class': 'SizeTieredCompactionStrategy'}"
        admin.execute(f"ALTER TABLE journal_entries WITH {tiered} AND comment = ''")
        admin.execute(f"ALTER TABLE blocks WITH {tiered}")
        await opened(url)
        found = admin.execute("SELECT table_name, compaction FROM system_schema.tables WHERE keyspace_name = 'shared'")
        assert {table for table, chosen in found if "Leveled" in chosen["class"]} == {"journal_entries", "items"}
