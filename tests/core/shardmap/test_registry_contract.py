"""What every registry must do. To add a kind, add a parameter to `registry`."""

import asyncio

import pytest

from rankband_core.shardmap.embedded import EmbeddedRegistry
from rankband_core.shardmap.etcd import EtcdRegistry
from rankband_core.shardmap.memory import MemoryRegistry
from rankband_core.shardmap.registry import SWAP_KEYS_MAX, Item, Update
from tests.harness.map_copy import MapCopy


@pytest.fixture(params=["memory", "embedded", "etcd"])
async def registry(request, tmp_path):
    if request.param == "memory":
        opened = MemoryRegistry()
    elif request.param == "embedded":
        opened = await EmbeddedRegistry.open(tmp_path / "map.db")
    else:
        opened = await EtcdRegistry.open(request.getfixturevalue("etcd_settings"))
    yield opened
    await opened.close()


async def test_a_swap_is_all_or_nothing(registry):
    first = await registry.swap({"a": 0}, {"a": b"1", "星": b""})
    assert await registry.swap({"a": 0}, {"a": b"2"}) is None
    assert await registry.swap({"a": first, "b": first}, {"a": b"2", "b": b"2"}) is None
    assert [await registry.revision_of(key) for key in ("a", "星", "b")] == [first, first, 0]
    second = await registry.swap({"a": first, "b": 0}, {"a": None, "b": b"2", "absent": None})
    assert second > first
    async with MapCopy(registry) as copy:
        assert await copy.reach(second) == {"星": Item("星", b"", first), "b": Item("b", b"2", second)}


async def test_one_of_many_rivals_wins(registry):
    results = await asyncio.gather(*(registry.swap({"leader": 0}, {"leader": b"%d" % rival}) for rival in range(20)))
    assert [result for result in results if result] == [await registry.revision_of("leader")]


async def test_a_watch_gives_whole_transactions_in_order(registry):
    async with MapCopy(registry) as copy:
        assert copy.updates == [Update(copy.revision, [], whole=True)]
        keys = [f"k{number}" for number in range(SWAP_KEYS_MAX)]
        revisions = [await registry.swap(dict.fromkeys(keys, 0), dict.fromkeys(keys, b"0"))]
        for value in (b"1", b"2", None):
            revisions.append(await registry.swap({}, dict.fromkeys(keys, value)))
        assert await copy.reach(revisions[-1]) == {}
    changes = [item.revision for update in copy.updates for item in update.items]
    assert changes == [revision for revision in revisions for _ in keys]
    assert all(len(update.items) % len(keys) == 0 for update in copy.updates)


async def test_a_watcher_reaches_every_revision_that_anyone_was_given(registry):
    async with MapCopy(registry) as early:
        for change in ({}, {"absent": None}, {"a": b"1"}):
            await early.reach(await registry.swap({}, change))
        async with MapCopy(registry) as late:
            assert await early.reach(late.revision) == late.items


async def test_a_map_over_four_megabytes_arrives_whole_after_compaction(registry):
    for group in range(45):
        revision = await registry.swap({}, {f"{group}/{key}": bytes(1000) for key in range(SWAP_KEYS_MAX)})
    for _ in range(2):
        await registry.compact(revision)
    async with MapCopy(registry) as copy:
        assert [(len(update.items), update.whole) for update in copy.updates] == [(4500, True)]


async def test_keys_go_with_their_lease(registry):
    lease, other = await registry.grant(60), await registry.grant(60)
    await registry.swap({}, {"other": b""}, other)
    await registry.swap({}, {"leased": b"", "freed": b""}, lease)
    revision = await registry.swap({}, {"freed": b""})
    async with MapCopy(registry) as copy:
        assert await registry.renew(lease)
        for _ in range(2):
            await registry.revoke(lease)
        assert await registry.revision_of("leased") == 0
        await copy.until(lambda: set(copy.items) == {"other", "freed"})
    assert not await registry.renew(lease)
    assert await registry.swap({}, {"leased": b""}, lease) is None
    assert await registry.swap({}, {"freed": None}, lease) is None
    assert await registry.revision_of("freed") == revision


async def test_a_lease_ends_no_sooner_than_its_time_after_a_renewal(registry):
    now = asyncio.get_running_loop().time
    lease = await registry.grant(2)
    await registry.swap({}, {"life": b""}, lease)
    async with MapCopy(registry) as copy:
        await asyncio.sleep(0.3)
        renewed = now()
        assert await registry.renew(lease)
        await copy.until(lambda: not copy.items)
    assert now() - renewed >= 2
    assert not await registry.renew(lease)
