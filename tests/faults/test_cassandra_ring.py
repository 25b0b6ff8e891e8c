"""The store on three Cassandra nodes in one data centre and a fourth in another, with the default commit log."""

import asyncio
import contextlib
import os
from functools import partial

import pytest

from rankband_core.cluster.context import retry_forever
from rankband_core.errors import Misconfigured
from rankband_core.store import BLOCK_BYTES_MAX, Header
from rankband_core.store.cassandra.session import make_cluster
from rankband_core.store.cassandra.settings import parse_url
from rankband_core.store.opening import open_store
from tests.harness.cassandra_ring import Ring
from tests.harness.servers import uses_cassandra

pytestmark = uses_cassandra
_WRITE_TIMEOUT_S = 2  # Cassandra's, after which it drops a message that it could not send


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    # With no hints, a replica that missed a write gets it only from read repair.
    config = {"commitlog_sync": "periodic", "commitlog_sync_period": "10s", "hinted_handoff_enabled": False}
    # Tables are made sooner, and would be lost with a node that was killed.
    options = ["-Dcassandra.test.flush_local_schema_changes=false"]
    with Ring(tmp_path_factory.mktemp("ring"), ["east", "east", "east", "west"], options, **config) as ring:
        yield ring


@pytest.fixture(scope="module")
def admin(ring):
    with make_cluster(parse_url(ring.url(datacenter="east"), {})) as cluster:
        session = cluster.connect()
        session.execute(
            "CREATE KEYSPACE both WITH replication = {'class': 'NetworkTopologyStrategy', 'east': 3, 'west': 1}",
            timeout=60,
        )
        yield session


@contextlib.asynccontextmanager
async def opened(url, **options):
    store = await open_store(url, {}, **options)
    try:
        yield store
    finally:
        await store.close()


@pytest.fixture
async def store(ring, admin):
    async with opened(ring.url("both", datacenter="east")) as store:
        yield store


async def test_every_process_uses_the_recorded_datacenter(ring, admin):
    west = ring.nodes[3:]
    with pytest.raises(Misconfigured, match="has the datacenters east, west: name one"):
        await open_store(ring.url("unnamed"), {})
    async with opened(ring.url("both", datacenter="east")) as first:
        assert await first.shelves() == []
        with pytest.raises(Misconfigured, match="used from the datacenter east, and a process in west"):
            await open_store(ring.url("both", datacenter="west"), {})
        async with opened(ring.url("both", west)) as second:
            west[0].freeze()
            try:
                await second.append("recorded", 1, b"x")
                assert await first.read_entry("recorded", 1) == b"x"
            finally:
                west[0].thaw()


async def test_one_replica_with_a_periodic_commit_log_needs_the_operators_word(ring, admin):
    with pytest.raises(Misconfigured, match=r"commitlog_sync: periodic.*allow_periodic_sync=true"):
        await open_store(ring.url("single", replication=1, datacenter="west"), {})
    assert not admin.execute("SELECT * FROM system_schema.keyspaces WHERE keyspace_name = 'single'")
    async with opened(ring.url("single", replication=1, datacenter="west", allow_periodic_sync="true")) as store:
        await store.append("single", 1, b"x")
    # A backup only reads. Its first host is in the data centre that has no replica.
    async with opened(ring.url("single", ring.nodes[:1]), create=False) as store:
        assert await store.read_entry("single", 1) == b"x"


async def test_a_silent_replica_fails_no_append_and_no_read(ring, store):
    for node in ring.nodes[:3]:
        node.freeze()
        try:
            # Each journal has a first replica of its own, so some of them start at the silent one.
            for journal in (f"{node.name}-{number}" for number in range(20)):
                await store.append(journal, 1, b"old")
                assert await store.read_entry(journal, 1) == b"old"
            # Cassandra gives a transaction one second, which a busy machine can miss.
            await retry_forever(partial(store.swap_entry, journal, 1, b"old", b"new"), "swap")
            assert await store.read_entry(journal, 1) == b"new"
        finally:
            node.thaw()


async def test_large_rows_are_read_from_a_replica_that_missed_them(ring, store):
    stale, other = ring.nodes[:2]
    blocks = [os.urandom(BLOCK_BYTES_MAX) for _ in range(17)]
    items = {f"item-{number}": os.urandom(4 << 20) for number in range(5)}
    header = Header(1, 1, "large", len(blocks))
    with cut_off(ring, stale):
        await store.write_snapshot(0, header, blocks)
        await store.shelve("large", items)
        await asyncio.sleep(_WRITE_TIMEOUT_S + 0.5)
    ring.wait_whole()

    async def read():
        return await store.read_snapshot(0, header), {name: item async for name, item in store.read_shelf("large")}

    with cut_off(ring, other):
        async with asyncio.timeout(90):
            is_whole = await retry_forever(read, "read") == (blocks, items)
    assert is_whole


@contextlib.contextmanager
def cut_off(ring, node):
    links = [node.clients, *ring.links_of(node)]
    for link in links:
        link.refuse()
    try:
        yield
    finally:
        for link in links:
            link.restore()
