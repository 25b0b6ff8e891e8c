import asyncio
import contextlib
import random
import sqlite3
import stat
import subprocess
import sys

import pytest

from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.shardmap.embedded import EmbeddedRegistry
from rankband_core.store import Header
from rankband_core.store.sqlite import file as sqlite_file
from rankband_core.store.sqlite.store import SqliteStore

WRITER = """
import asyncio, os, resource, sys
from rankband_core.errors import Unreachable
from rankband_core.store.sqlite.store import SqliteStore

async def main(path, journal, bytes_max):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(bytes_max),) * 2)
    store = await SqliteStore.open(path)
    for position in range(1, 51):
        try:
            await store.append(journal, position, bytes(100_000))
        except Unreachable:
            break
        print(position, flush=True)
    os._exit(0)

asyncio.run(main(*sys.argv[1:]))
"""


def start_writer(path, journal, bytes_max=1 << 30):
    return subprocess.Popen([sys.executable, "-c", WRITER, path, journal, str(bytes_max)], stdout=subprocess.PIPE)


async def positions(store, journal):
    return [position async for position, _ in store.read_journal(journal, 1)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data?#%41" / "store.db"


async def test_processes_share_a_new_file_and_need_not_close_it(path, opened):
    writers = [start_writer(path, journal) for journal in "abc"]
    assert [len(writer.communicate()[0].split()) for writer in writers] == [50] * 3
    store = await opened(f"sqlite://{path}")
    assert [await positions(store, journal) for journal in "abc"] == [list(range(1, 51))] * 3
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}


async def test_a_file_that_cannot_grow_is_unreachable_and_keeps_what_it_acknowledged(path, opened):
    writer = start_writer(path, "a", bytes_max=1 << 20)
    acknowledged = [int(line) for line in writer.communicate()[0].split()]
    assert writer.returncode == 0
    assert 0 < len(acknowledged) < 50
    assert await positions(await opened(f"sqlite://{path}"), "a") == acknowledged


async def test_a_locked_file_fails_writes_and_serves_reads(path, opened, monkeypatch):
    monkeypatch.setattr(sqlite_file, "LOCK_TIMEOUT_S", 0.2)
    store = await opened(f"sqlite://{path}")
    await store.append("a", 1, b"")
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unreachable, match="locked"):
            await store.append("a", 2, b"")
        assert await positions(store, "a") == [1]
    await store.append("a", 2, b"")
    assert await positions(store, "a") == [1, 2]


async def test_a_bad_value_fails_only_its_own_write(path, opened):
    store = await opened(f"sqlite://{path}")
    appends = [store.append("a", position, b"") for position in (1, 2, 2**64, 3)]
    results = await asyncio.gather(*appends, return_exceptions=True)
    assert [result is None for result in results] == [True, True, False, True]
    assert await positions(store, "a") == [1, 2, 3]


async def test_another_format_or_kind_of_file_is_refused(tmp_path):
    await (await SqliteStore.open(tmp_path / "newer")).close()
    with contextlib.closing(sqlite3.connect(tmp_path / "newer")) as connection:
        connection.execute("PRAGMA user_version=99")
    await (await EmbeddedRegistry.open(tmp_path / "map")).close()
    (tmp_path / "text").write_text("player,score\n" * 100)
    for name, message in (("newer", "format version 99"), ("map", "not a Rankband store"), ("text", "not a database")):
        with pytest.raises(Misconfigured, match=message):
            await SqliteStore.open(tmp_path / name)
    assert (tmp_path / "text").read_text() == "player,score\n" * 100


async def test_a_scrub_clears_the_log_and_what_moved_rows_left_in_their_pages(tmp_path, opened):
    store, chance = await opened(f"sqlite://{tmp_path}/store.db"), random.Random(1)
    for _ in range(30):
        items = {str(chance.randrange(400)): b"secret" * chance.randrange(1, 300) for _ in range(60)}
        await store.shelve("shelf", items | {f"kept{chance.randrange(400)}": b"k" * chance.randrange(2000)})
    await store.shelve("shelf", dict.fromkeys(map(str, range(400))))
    kept = [item async for item in store.read_shelf("shelf")]

    def holding():
        return [path.name for path in tmp_path.iterdir() if b"secret" in path.read_bytes()]

    await store.scrub(b"another")
    assert holding() == ["store.db"]
    await store.scrub(b"secret")
    assert (holding(), [item async for item in store.read_shelf("shelf")]) == ([], kept)


LARGE = [bytes([n]) * (1 << 16) for n in range(8)]


async def nearly_full(path, room_snapshots):
    """With a large snapshot of each of eight slots."""
    store = await SqliteStore.open(path)
    for slot in range(8):
        await store.write_snapshot(slot, Header(1, 1, "a", len(LARGE)), LARGE)
    [(pages,)] = await store._file.read("PRAGMA page_count")
    await store._file.write((f"PRAGMA max_page_count={int(pages * (1 + room_snapshots / 8))}", ()))
    return store


async def test_large_snapshots_need_room_for_only_one_more(tmp_path):
    store, header = await nearly_full(tmp_path / "store.db", 1.5), Header(2, 1, "b", len(LARGE))
    await asyncio.gather(*(store.write_snapshot(slot, header, LARGE) for slot in range(8)))
    assert await store._file.read("SELECT epoch, count(*) FROM blocks GROUP BY 1") == [(2, 8 * len(LARGE))]
    await store.close()


async def test_a_large_snapshot_that_does_not_fit_leaves_the_last_and_frees_its_room(tmp_path):
    store = await nearly_full(tmp_path / "store.db", 0.5)
    with pytest.raises(Unreachable):
        await store.write_snapshot(0, Header(2, 1, "b", len(LARGE)), LARGE)
    assert await store.read_snapshot(0, await store.latest_header(0)) == LARGE
    await store.append("b", 1, LARGE[0] * 2)
    await store.close()


async def test_an_append_does_not_wait_for_a_large_snapshot_and_closing_does(tmp_path):
    store, header = await SqliteStore.open(tmp_path / "store.db"), Header(1, 1, "a", len(LARGE))
    order = []
    store._file._writer.set_trace_callback(lambda sql: order.append(sql.split()[0]))
    with store._file._writing:
        writes = asyncio.gather(store.write_snapshot(0, header, LARGE), store.append("a", 1, b"entry"))
        await asyncio.sleep(0)
    await store.close()
    await writes
    assert order[: order.index("INSERT")].count("REPLACE") == 1
    store = await SqliteStore.open(tmp_path / "store.db")
    assert await store.read_snapshot(0, await store.latest_header(0)) == LARGE
    await store.close()
