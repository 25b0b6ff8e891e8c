"""What every store must do. To add a kind, add a parameter to `connect`."""

import asyncio
import random

import pytest

from rankband_core.errors import Unreachable
from rankband_core.store import BLOCK_BYTES_MAX, BUCKET_ENTRIES, Header
from tests.harness.servers import uses_cassandra
from tests.simulation.real_time import simulated_store


@pytest.fixture(params=["sqlite", "simulated", pytest.param("cassandra", marks=uses_cassandra)])
def connect(request, tmp_path, opened):
    """Each call gives another client of the same store, which starts empty."""
    if request.param == "simulated":
        return simulated_store()
    url = f"sqlite://{tmp_path}/store.db" if request.param == "sqlite" else request.getfixturevalue("cassandra_url")
    return lambda: opened(url)


@pytest.fixture
async def store(connect):
    return await connect()


async def listed(rows):
    return [row async for row in rows]


async def fill(store, journal, positions):
    entries = [(position, b"%d" % position) for position in positions]
    for entry in entries:
        await store.append(journal, *entry)
    return entries


async def test_a_journal_reads_from_any_position_to_its_first_gap(store):
    assert await store.journals() == {}
    assert await listed(store.read_journal("a", 1)) == []
    entries = await fill(store, "a", range(1, 2 * BUCKET_ENTRIES + 1))
    await fill(store, "a", [5, 2 * BUCKET_ENTRIES + 2])
    await fill(store, "b", [1, 2, 4])
    for start in (1, 17, BUCKET_ENTRIES, BUCKET_ENTRIES + 1, 2 * BUCKET_ENTRIES + 1, 999):
        assert await listed(store.read_journal("a", start)) == entries[start - 1 :]
    assert await listed(store.read_journal("b", 1)) == [(1, b"1"), (2, b"2")]
    assert await store.journals() == {"a": 1, "b": 1}


async def test_only_whole_buckets_are_dropped(store):
    entries = await fill(store, "a", range(1, 131))
    await fill(store, "b", [1])
    for before, kept in ((64, 1), (65, 65), (128, 65), (1, 65), (130, 129)):
        await store.drop_journal("a", before)
        assert await store.journals() == {"a": kept, "b": 1}
        assert await listed(store.read_journal("a", kept)) == entries[kept - 1 :]
    assert await listed(store.read_journal("a", 1)) == []
    await store.drop_journal("a", 2**62)
    await store.drop_journal("never written", 100)
    assert await store.journals() == {"b": 1}

    # A journal goes on after all of it was dropped, and a restored one begins where its original was kept from.
    await fill(store, "b", range(2, 65))
    await store.drop_journal("b", 65)
    assert await store.journals() == {}
    await fill(store, "b", [65])
    await fill(store, "restored", range(129, 195))
    assert await store.journals() == {"b": 65, "restored": 129}


async def test_the_latest_snapshot_is_the_greatest_whenever_it_was_written(store):
    first, second, third = Header(1, 900, "z", 2), Header(2, 0, "b", 0), Header(2 << 40, 7, "a", 3)
    assert await store.latest_header(3) is None
    await store.write_snapshot(4, first, [b"other", b"slot"])
    await store.write_snapshot(3, first, [b"x", b""])
    assert await store.read_snapshot(3, first) == [b"x", b""]
    await store.write_snapshot(3, second, [])
    assert await store.latest_header(3) == second
    assert await store.read_snapshot(3, second) == []
    assert await store.read_snapshot(3, first) is None
    for _ in range(2):
        await store.write_snapshot(3, third, [b"1", b"2", b"3"])
    await store.affirm_header(3, third)

    # A home that has lost the slot may still write.
    await store.write_snapshot(3, first._replace(position=901), [b"late", b"late"])
    await store.affirm_header(3, second)
    assert await store.latest_header(3) == third
    assert await store.read_snapshot(3, first._replace(position=901)) is None
    assert await store.read_snapshot(3, third) == [b"1", b"2", b"3"]
    assert await store.read_snapshot(4, await store.latest_header(4)) == [b"other", b"slot"]


async def test_a_shelf_keeps_the_last_write_of_any_client(connect):
    one, other = await connect(), await connect()
    names = ["", "007", "Kit", "a'b", "kit", "星野", "\uffff", "🦊", *(f"n{number}" for number in range(1100))]
    await one.shelve("many", {name: name.encode() for name in names})
    assert await listed(other.read_shelf("many")) == [(name, name.encode()) for name in sorted(names)]
    assert await other.fetch("many", [*names, "absent", "Kit"]) == {name: name.encode() for name in names}
    assert await other.fetch("many", []) == {}
    await one.shelve("many", {})

    for turn, item in enumerate([b"z", b"a", None, b"back", b"", None]):
        await (one, other)[turn % 2].shelve("few", {"x": item})
        assert await one.fetch("few", ["x"]) == ({} if item is None else {"x": item})
    assert await one.shelves() == ["many"]
    await one.drop_shelf("many")
    assert await other.shelves() == []
    await other.shelve("many", {"Kit": b"again"})
    assert await listed(one.read_shelf("many")) == [("Kit", b"again")]


async def test_the_largest_values_written_at_once_outlive_their_client(connect):
    store = await connect()
    block = random.Random(1).randbytes(BLOCK_BYTES_MAX)
    header = Header(1, 1, "a", 18)
    blocks = [memoryview(block)[number:] for number in range(header.blocks)]
    items = {str(number): block * 4 for number in range(5)}
    await asyncio.gather(
        store.write_snapshot(0, header, blocks),
        store.shelve("large", items),
        *(store.append(f"j{number}", 1, block) for number in range(12)),
    )
    await store.close()
    with pytest.raises(Unreachable):
        await store.append("j0", 2, b"")

    store = await connect()
    assert await store.read_snapshot(0, header) == blocks
    assert dict(await listed(store.read_shelf("large"))) == items
    assert [await listed(store.read_journal(journal, 1)) for journal in await store.journals()] == [[(1, block)]] * 12


async def test_a_cancelled_write_harms_no_other(store):
    appends = [asyncio.create_task(store.append(f"j{number}", 1, b"x")) for number in range(200)]
    await asyncio.sleep(0)
    for append in appends[::2]:
        append.cancel()
    await asyncio.gather(*appends[1::2])
    for number in range(0, 200, 2):
        await store.append(f"j{number}", 1, b"x")
    assert await store.journals() == {f"j{number}": 1 for number in range(200)}


async def test_a_swap_changes_only_what_is_still_as_it_was_read(store):
    await fill(store, "a", range(1, BUCKET_ENTRIES + 2))
    await store.shelve("shelf", {"item": b"old"})
    for old, new in ((b"stale", b"lost"), (b"old", b"new"), (b"old", b"late")):
        await store.swap_item("shelf", "item", old, new)
        await store.swap_item("shelf", "absent", old, new)
    for old, new in ((b"stale", b"lost"), (b"2", b"cut"), (b"2", b"late")):
        await store.swap_entry("a", 2, old, new)
        await store.swap_entry("b", 2, old, new)
    await store.append("a", 2, b"2")
    assert await listed(store.read_shelf("shelf")) == [("item", b"new")]
    assert [await store.read_entry(*where) for where in (("a", 2), ("a", 3), ("b", 2))] == [b"cut", b"3", None]
    assert [await store.last_position(journal) for journal in "ab"] == [BUCKET_ENTRIES + 1, 0]


async def test_a_swap_for_no_entry_keeps_a_late_append_out(store):
    await fill(store, "a", range(1, BUCKET_ENTRIES + 1))
    positions = (BUCKET_ENTRIES, BUCKET_ENTRIES + 1)
    for position in positions:
        await store.swap_entry("a", position, None, b"seal")
    assert await store.last_position("a") == BUCKET_ENTRIES + 1
    await store.append("a", BUCKET_ENTRIES + 1, b"late")
    assert [await store.read_entry("a", position) for position in positions] == [b"%d" % BUCKET_ENTRIES, b"seal"]


async def test_a_shelf_is_read_by_prefix(store):
    await store.shelve("shelf", dict.fromkeys(["a", "b/", "b/1", "b/星🦊", "b0", "c"], b"x"))
    assert [name async for name, _ in store.read_shelf("shelf", "b/")] == ["b/", "b/1", "b/星🦊"]


async def test_snapshots_of_many_blocks_that_are_written_together_leave_only_the_latest(store):
    headers = [Header(1, position, "a", 5) for position in (1, 3, 4, 2)]
    blocks = {header: [b"%d %d" % (header.position, n) for n in range(5)] for header in headers}
    await store.write_snapshot(3, headers[0], blocks[headers[0]])
    await asyncio.gather(*(store.write_snapshot(3, header, blocks[header]) for header in headers[1:]))
    assert await store.latest_header(3) == headers[2]
    assert await store.read_snapshot(3, headers[2]) == blocks[headers[2]]
    assert await store.read_snapshot(3, headers[0]) is None
