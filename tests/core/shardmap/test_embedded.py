import asyncio

import pytest

from rankband_core.errors import Misconfigured
from rankband_core.shardmap.embedded import EmbeddedRegistry
from rankband_core.shardmap.memory import BACKLOG_MAX, MemoryRegistry
from rankband_core.shardmap.registry import Item
from tests.harness.map_copy import MapCopy


async def contents(registry):
    async with MapCopy(registry) as copy:
        return copy.revision, copy.items


async def test_a_restart_keeps_what_has_no_lease_and_never_goes_back(tmp_path):
    registry = await EmbeddedRegistry.open(tmp_path / "map.db")
    with pytest.raises(Misconfigured, match="in use"):
        await EmbeddedRegistry.open(tmp_path / "map.db")
    kept = await registry.swap({}, {"kept": b"1", "incarnation-0": b"unleased at first"})
    leases = [await registry.grant(60) for _ in range(4)]
    for number, lease in enumerate(leases):
        await registry.swap({}, {f"incarnation-{number}": b""}, lease)
    for lease in leases[1:]:
        await registry.revoke(lease)
    before, _ = await contents(registry)
    await registry.close()

    registry = await EmbeddedRegistry.open(tmp_path / "map.db")
    after, items = await contents(registry)
    assert items == {"kept": Item("kept", b"1", kept)}
    assert after > before
    assert await registry.grant(60) not in leases
    assert not await registry.renew(leases[0])
    await registry.close()


async def test_a_cancelled_swap_leaves_memory_and_file_alike(tmp_path):
    registry = await EmbeddedRegistry.open(tmp_path / "map.db")
    for turns in range(1, 6):
        swap = asyncio.create_task(registry.swap({}, {f"key-{turns}": b""}))
        for _ in range(turns):
            await asyncio.sleep(0)
        swap.cancel()
    await registry.swap({}, {"last": b""})
    _, in_memory = await contents(registry)
    await registry.close()
    registry = await EmbeddedRegistry.open(tmp_path / "map.db")
    assert (await contents(registry))[1] == in_memory
    assert "key-1" in in_memory
    await registry.close()


async def test_a_lease_that_ends_during_its_swap_takes_the_key_with_it(tmp_path):
    registry = await EmbeddedRegistry.open(tmp_path / "map.db")
    await registry.swap({}, {"life": b""}, await registry.grant(0))
    async with MapCopy(registry) as copy:
        await copy.until(lambda: not copy.items)
    await registry.close()


async def test_a_watcher_that_falls_behind_gets_the_whole_map():
    registry = MemoryRegistry()
    async with MapCopy(registry) as copy:
        for number in range(BACKLOG_MAX + 5):
            revision = await registry.swap({}, {"a": b"%d" % number})
        assert await copy.reach(revision) == {"a": Item("a", b"%d" % number, revision)}
    assert [update.whole for update in copy.updates] == [True, True]
