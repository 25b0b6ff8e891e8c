import asyncio
import contextlib

import pytest

from rankband_core.errors import Denied, Misconfigured, Unreachable
from rankband_core.shardmap.etcd import EtcdRegistry, EtcdSettings
from tests.harness.etcd import PASSWORD, USER, Etcd
from tests.harness.map_copy import MapCopy
from tests.harness.ports import free_ports
from tests.harness.proxy import Proxy
from tests.harness.server_process import make_certificate


@contextlib.asynccontextmanager
async def opened(settings):
    registry = await patiently(lambda: EtcdRegistry.open(settings))
    try:
        yield registry
    finally:
        await registry.close()


async def patiently(call):
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(Unreachable):
                return await call()
            await asyncio.sleep(0.05)


async def put(registry, key):
    return await patiently(lambda: registry.swap({}, {key: b""}))


async def test_a_watch_and_a_lease_outlive_a_killed_leader_and_a_frozen_member(tmp_path):
    with Etcd(tmp_path, members=3) as etcd:
        leader, second, third = sorted(etcd.members, key=lambda member: not member.is_leader())
        settings = etcd.settings(endpoints=(leader.endpoint, second.endpoint, third.endpoint))
        async with opened(settings) as writer, opened(settings) as reader, MapCopy(reader) as copy:
            lease = await writer.grant(60)
            await copy.reach(await writer.swap({}, {"life": b""}, lease))
            leader.kill()
            await copy.reach(await put(writer, "after a kill"))
            leader.start()
            second.freeze()
            renewed, _ = await asyncio.gather(
                patiently(lambda: writer.renew(lease)),
                put(writer, "after a freeze"),
            )
            await copy.until(lambda: "after a freeze" in copy.items)
            assert renewed
            assert set(copy.items) == {"life", "after a kill", "after a freeze"}
            assert sum(update.whole for update in copy.updates) == 1


async def test_one_address_is_connected_to_again_when_its_member_goes_silent(etcd, etcd_settings):
    direct = etcd.endpoints[0]
    with Proxy(direct) as frozen, Proxy(frozen.address, frozen.address, direct) as service:
        behind = etcd.settings(prefix=etcd_settings.prefix, endpoints=(service.address,))
        async with opened(behind) as registry, opened(etcd_settings) as other, MapCopy(registry) as copy:
            lease = await registry.grant(60)
            await copy.reach(await put(other, "before"))
            frozen.hold()
            # One call, though its first new connection leads to the silent member too.
            assert await registry.renew(lease)
            assert set(await copy.reach(await put(other, "after"))) == {"before", "after"}


async def test_a_reader_that_has_fallen_behind_catches_up_in_a_few_messages(etcd_settings):
    async with opened(etcd_settings) as registry, MapCopy(registry) as copy:
        await copy.reach(await put(registry, "first"))
        for number in range(300):
            revision = await put(registry, f"key-{number}")
        assert len(await copy.reach(revision)) == 301
        assert len(copy.updates) < 10


async def test_a_watch_starts_over_after_a_compaction_and_after_a_wipe(tmp_path):
    with Etcd(tmp_path) as etcd:
        async with opened(etcd.settings()) as registry:
            await put(registry, "gone")
            async with MapCopy(registry) as copy:
                await registry.swap({}, {"gone": None})
                await put(registry, "a")
                await registry.compact(revision := await put(registry, "b"))
                assert set(await copy.reach(revision)) == {"a", "b"}
                assert copy.updates[-1].whole

                etcd.members[0].wipe()
                with pytest.raises(Unreachable):
                    await registry.swap({}, {"lost": b""})
                etcd.start()
                # Past the copy's revision, so that etcd itself would accept the old watch.
                while await put(registry, "new") < copy.revision + 2:
                    pass
                await copy.until(lambda: "new" in copy.items)
                assert set(copy.items) == {"new"}


async def test_a_neighbour_under_another_prefix_is_unseen_and_holds_up_no_watcher(etcd):
    async with (
        opened(etcd.settings(prefix="game")) as ours,
        opened(etcd.settings(prefix="game2")) as theirs,
        MapCopy(ours) as early,
    ):
        await put(theirs, "a")
        async with MapCopy(ours) as late:
            assert await early.reach(late.revision) == late.items == {}


async def test_mutual_tls_with_a_password_and_tokens_that_expire(tmp_path):
    with Etcd(tmp_path, tls=True, auth=True, flags=["--auth-token-ttl=1"]) as etcd:
        async with (
            opened(etcd.settings(user=f"{USER}\n")) as registry,
            MapCopy(registry) as copy,
        ):
            lease = await registry.grant(60)
            await asyncio.sleep(2.5)
            await copy.reach(await registry.swap({"a": 0}, {"a": b""}, lease))
            etcd.kill()  # which forgets every token
            etcd.start()
            assert await patiently(lambda: registry.renew(lease))
            assert set(await copy.reach(await put(registry, "b"))) == {"a", "b"}

        other = make_certificate(tmp_path, "other")
        for wrong, kind, message in (
            ({"password": "hunter2"}, Misconfigured, "invalid user ID or password"),
            ({"user": None, "password": None}, Misconfigured, "user and password"),
            ({"prefix": "/theirs/"}, Misconfigured, "permission denied"),
            ({"ca_file": tmp_path / "absent"}, Misconfigured, "cannot load"),
            ({"ca_file": other.cert}, Denied, "TLS"),
            ({"cert_file": None, "key_file": None}, Unreachable, "TLS"),
        ):
            with pytest.raises(kind, match=message) as refusal:
                await EtcdRegistry.open(etcd.settings(**wrong))
            assert "hunter2" not in str(refusal.value)
        assert PASSWORD not in repr(etcd.settings())


async def test_a_wrong_address_is_named_and_passed_over(etcd):
    dead = f"127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(Unreachable, match=dead):
        await EtcdRegistry.open(EtcdSettings((dead,)))
    registry = await EtcdRegistry.open(EtcdSettings((dead, f"http://{etcd.endpoints[0]}"), prefix="second"))
    assert await registry.swap({"a": 0}, {"a": b""})
    await registry.close()
