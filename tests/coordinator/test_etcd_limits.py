"""What etcd refuses: a large request, and a compaction by a user who is not root."""

import asyncio
import contextlib

import pytest
from aetcd import rpc

from rankband.v1 import types_pb2 as pb
from rankband_cli.running.contexts import clustered
from rankband_coordinator.bootstrap import bootstrap
from rankband_coordinator.janitor import Janitor
from rankband_core import limits
from rankband_core.cluster.context import Settings
from rankband_core.cluster.status import status_of
from rankband_core.model import formats
from rankband_core.model.boards import completed
from rankband_core.model.formats import BOARDS_SHELF, BoardVersion
from rankband_core.shardmap import etcd as etcd_registry
from rankband_core.shardmap.etcd import EtcdRegistry
from rankband_core.shardmap.registry import UNCOMPACTED
from rankband_core.store.opening import open_store
from tests.harness.etcd import Etcd


@pytest.fixture
async def store(tmp_path):
    store = await open_store(f"sqlite://{tmp_path}/store.db")
    yield store
    await store.close()


@contextlib.asynccontextmanager
async def founded(settings, store):
    async with asyncio.timeout(60), clustered(settings, store, Settings()) as context:
        await bootstrap(context, None)
        yield context


async def test_a_map_is_rebuilt_from_boards_that_no_one_request_could_hold(etcd_settings, store):
    segments = [f"clan:{number:0100}" for number in range(limits.DECLARED_SEGMENTS_MAX)]
    for number in range(30):
        board = completed(pb.Board(name=f"board-{number}", segments=segments), 0)
        version = BoardVersion(f"{number:016x}", 1, 0, board.SerializeToString())
        await store.shelve(BOARDS_SHELF, {f"{version.id}/{1:020}": formats.encode(version)})
    async with founded(etcd_settings, store) as context:
        assert [list(board.definition.segments) for board in context.view.boards.values()] == [segments] * 30


async def test_status_warns_while_history_grows_and_may_not_be_compacted(tmp_path, store, monkeypatch):
    monkeypatch.setattr(etcd_registry, "HISTORY_REVISIONS_MAX", 20)
    with Etcd(tmp_path, auth=True) as etcd:
        # Before 3.4.42 anyone may compact. A read outside the prefix gets the refusal that later versions give.
        class Refusing(rpc.KVStub):
            def __init__(self, channel):
                super().__init__(channel)
                self.Compact = lambda _, **options: self.Range(rpc.RangeRequest(key=b"/theirs"), **options)

        monkeypatch.setattr(rpc, "KVStub", Refusing)
        async with founded(etcd.settings(), store) as context:
            view, janitor = context.view, Janitor(context)

            async def warns_after(revisions):
                for _ in range(revisions):
                    await view.sync()
                await janitor.compact()
                await janitor.compact()
                return UNCOMPACTED in status_of(view, {}, {}).warnings

            assert not await warns_after(1)
            assert await warns_after(30)
            etcd.compact(view.revision)
            assert not await warns_after(1)


async def test_calls_that_wait_for_another_programs_revision_share_one_write(etcd, etcd_settings, store):
    neighbour = await EtcdRegistry.open(etcd.settings(prefix="neighbour"))
    async with clustered(etcd_settings, store, Settings()) as context:
        revision = await neighbour.swap({}, {"key": b""})
        await asyncio.gather(*(context.view.catch_up(revision) for _ in range(50)))
        assert await neighbour.swap({}, {"key": b""}) == revision + 2
    await neighbour.close()
