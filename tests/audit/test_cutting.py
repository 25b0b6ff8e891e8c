"""Entries that no chain leads to, and a backup that an erasure overtakes."""

import pytest

from rankband_cli.running.contexts import following
from rankband_core.cluster.backup import stream as backup
from rankband_core.cluster.context import Settings
from rankband_core.model import formats
from rankband_core.model.formats import FLOORS_SHELF, Entry, Pass
from rankband_core.model.names import pointer
from rankband_core.model.writes import Action, Change, Changes, Write
from rankband_core.peers.client import DirectTransport
from rankband_core.shardmap.embedded import EmbeddedRegistry
from rankband_core.store import Header, journals
from rankband_core.store.sqlite.store import SqliteStore
from rankband_node.admin.journal_cutter import JournalCutter

A, B, C, D = (letter * 16 for letter in "abcd")


@pytest.fixture
async def context(tmp_path):
    store, registry = await SqliteStore.open(tmp_path / "store.db"), await EmbeddedRegistry.open(tmp_path / "map.db")
    async with following(registry, store, DirectTransport(), Settings()) as context:
        yield context
    await registry.close()
    await store.close()


def entry(time_us, *players, previous=b""):
    writes = [Write(Action.RENAME, player, "", (), b"", b"", True, metadata=b"ann") for player in players]
    return formats.encode(
        Entry(time_us, 0, Changes.of([Change(one, [], previous, b"") for one in writes]), [Pass(1, "s", 2)])
    )


async def test_stranded_and_uncounted_entries_are_cut_and_all_else_stays(context):
    async def still_home():
        pass

    store = context.store
    # The chain runs from C to B, which retention has dropped, to A. D's last append never counted.
    pasts = {A: [(1, b""), (2, b"")], C: [(20, pointer(B, 1)), (21, b"")], D: [(10**9, b""), (10**9, b"")]}
    own = {(A, 1), (C, 1), (D, 2)}
    for journal, past in pasts.items():
        for position, (time_us, previous) in enumerate(past, 1):
            players = [b"anna", *[b"ann"] * ((journal, position) in own), b"bob"]
            await store.append(journal, position, entry(time_us, *players, previous=previous))
    await journals.keep(store, journals.Kept(1, horizon_us=10))

    await JournalCutter(context, b"ann", still_home).cut(pointer(C, 1), b"digest")
    for journal, past in pasts.items():
        left = [entry(time_us, b"anna", b"bob", previous=previous) for time_us, previous in past]
        *entries, seal = [data async for _, data in store.read_journal(journal, 1)]
        assert entries == left
        assert formats.decode(seal, Entry) == Entry(past[-1][0], -1)
    assert await store.shelves() == ["retention"]


async def test_a_backup_takes_a_slot_again_if_its_tail_may_have_been_cut(context):
    store, later, copied = context.store, Header(1, 1, A, 1), []
    await store.write_snapshot(7, Header(1, 0, A, 1), [b"before"])
    await store.append(A, 1, b"entry")
    async for piece in backup.copy(store):
        if isinstance(piece, backup.SlotSnapshot):
            copied += piece.blocks
            await store.write_snapshot(7, later, [b"after"])
            await store.shelve(FLOORS_SHELF, {"7": formats.encode(later)})
    assert copied == [b"before", b"after"]
