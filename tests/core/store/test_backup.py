"""Backups of a store alone, with the races of a live cluster staged at the worst moments."""

import stat
from itertools import combinations_with_replacement

import pytest
from msgspec.structs import replace

from rankband_core import catalog, formats
from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.finals import FINALS_SHELF
from rankband_core.formats import BOARDS_SHELF, CLAIM_SHELF, LADDERS_SHELF, BoardVersion
from rankband_core.keys import SLOTS
from rankband_core.names import BOARD_ID_LENGTH
from rankband_core.shardmap.entries import Edition, PeriodEntry
from rankband_core.store import BLOCK_BYTES_MAX, Header, backup, backup_folder
from tests.harness.servers import uses_cassandra


def ignore(_):
    pass


@pytest.fixture
async def source(tmp_path, opened):
    store = await opened(f"sqlite://{tmp_path}/source.db")
    await append(store, "a", range(1, 201))
    await store.write_snapshot(7, Header(1, 10, "a", 2), [bytes(BLOCK_BYTES_MAX), b"end"])
    await store.shelve("boards", {f"board {number}": b"x" for number in range(1500)})
    await catalog.claim(store, "old cluster")
    return store


@pytest.fixture(params=["sqlite", pytest.param("cassandra", marks=uses_cassandra)])
def target_url(request, tmp_path):
    return f"sqlite://{tmp_path}/target.db" if request.param == "sqlite" else request.getfixturevalue("cassandra_url")


async def append(store, journal, positions):
    for position in positions:
        await store.append(journal, position, b"%d" % position)


async def contents(store):
    headers = {slot: header for slot in range(SLOTS) if (header := await store.latest_header(slot))}
    return (
        {slot: (header, await store.read_snapshot(slot, header)) for slot, header in headers.items()},
        {name: [row async for row in store.read_journal(name, at)] for name, at in (await store.journals()).items()},
        {name: [row async for row in store.read_shelf(name)] for name in await store.shelves() if name != CLAIM_SHELF},
    )


async def back_up(store, folder):
    return await backup_folder.save(folder, backup_folder.chunks(store), ignore)


async def restore(folder, store, advance=ignore):
    await backup_folder.restore(folder, backup_folder.verify(folder), store, advance)


async def copy_during(source, target, trigger, race):
    """Runs `race` just after the first piece for which `trigger` holds."""
    pieces = []
    async for piece in backup.copy(source):
        pieces.append(piece)
        if race and trigger(piece):
            await race()
            race = None
    assert race is None
    await backup.load(target, "id", pieces)


async def test_a_store_goes_through_a_backup_and_back_unchanged_but_unclaimed(source, target_url, opened, tmp_path):
    await source.drop_journal("a", 70)
    await back_up(source, tmp_path / "first")
    assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "first").iterdir()} == {0o600}
    target = await opened(target_url)
    await restore(tmp_path / "first", target)
    assert await target.shelves() == ["boards"]
    await back_up(target, tmp_path / "second")
    back = await opened(f"sqlite://{tmp_path}/back.db")
    await restore(tmp_path / "second", back)
    assert await contents(back) == await contents(source)
    with pytest.raises(Misconfigured, match="not empty"):
        await restore(tmp_path / "first", target)


async def test_buckets_dropped_ahead_of_the_copy_leave_no_gap(source, target_url, opened):
    async def race():
        await append(source, "a", range(201, 401))
        await source.write_snapshot(7, Header(1, 390, "a", 1), [b"later"])
        await source.drop_journal("a", 390)

    target = await opened(target_url)
    await copy_during(source, target, lambda piece: isinstance(piece, backup.SlotSnapshot), race)
    assert await contents(target) == await contents(source)


async def test_a_slot_that_leaves_and_comes_back_keeps_the_other_homes_writes(source, opened, tmp_path):
    async def race():
        await source.write_snapshot(7, Header(2, 0, "b", 1), [b"at b"])
        await append(source, "b", [1, 2])
        await source.write_snapshot(7, Header(3, 200, "a", 1), [b"with b's writes"])
        await append(source, "a", [201])
        await source.shelve("ladders/new", {"ladder": b""})

    target = await opened(f"sqlite://{tmp_path}/target.db")
    await copy_during(source, target, lambda piece: isinstance(piece, backup.SlotSnapshot), race)
    assert await contents(target) == await contents(source)


@pytest.mark.parametrize("ending", ["kept", "expired", "deleted"])
async def test_a_period_that_ends_at_any_point_of_a_copy_is_whole_or_gone(opened, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(backup, "SLOTS", 8)
    board, editions = "b" * BOARD_ID_LENGTH, (Edition("e", 2, 1),)
    period = f"{board}/season/S1"
    ladders, finals = LADDERS_SHELF + period, [f"{FINALS_SHELF}{period}/e/{number}" for number in range(2)]

    async def define(store, number, deleted=False):
        version = replace(BoardVersion(board, number, 0, b""), deleted=deleted)
        await store.shelve(BOARDS_SHELF, {f"{board}/{number}": formats.encode(version)})

    async def end(store):
        for shelf in finals:
            await store.shelve(shelf, {"rows": b"x"})
        await catalog.shelve_periods(store, {period: PeriodEntry("closed", editions)})
        await store.write_snapshot(7, Header(2, 0, "a", 1), [b"dropped"])
        await store.drop_shelf(ladders)
        yield
        if ending == "expired":
            await catalog.shelve_periods(store, {period: PeriodEntry("expired")})
        elif ending == "deleted":
            await define(store, 2, deleted=True)
        for shelf in finals * (ending != "kept"):
            await store.drop_shelf(shelf)
        yield

    for case, moments in enumerate(combinations_with_replacement(range(7), 2)):
        source, target = [await opened(f"sqlite://{tmp_path}/{side}{case}.db") for side in ("source", "target")]
        await define(source, 1)
        await source.shelve(ladders, {"ladder": b"x"})
        await source.write_snapshot(7, Header(1, 0, "a", 1), [b"scores"])
        pieces, steps, copying = [], end(source), backup.copy(source)
        for moment in moments:
            while len(pieces) < moment and (piece := await anext(copying, None)):
                pieces.append(piece)
            await anext(steps)
        await backup.load(target, "id", [*pieces, *[piece async for piece in copying]])

        boards, shelves = await catalog.stored_boards(target), await target.shelves()
        entry = (await catalog.stored_periods(target, boards)).get(period)
        if not boards or (entry and entry.state == "expired"):
            assert ending == ("expired" if boards else "deleted")
        elif entry:
            assert set(finals) <= set(shelves), moments
        else:
            assert ladders in shelves, moments
            assert await target.read_snapshot(7, await target.latest_header(7)) == [b"scores"], moments


async def test_a_snapshot_replaced_as_it_is_read_is_read_again(source, opened, tmp_path, monkeypatch):
    async def replace_first(slot, header):
        monkeypatch.undo()
        await source.write_snapshot(slot, header._replace(position=150, blocks=1), [b"later"])
        return await source.read_snapshot(slot, header)

    monkeypatch.setattr(source, "read_snapshot", replace_first)
    await back_up(source, tmp_path / "backup")
    target = await opened(f"sqlite://{tmp_path}/target.db")
    await restore(tmp_path / "backup", target)
    assert await target.read_snapshot(7, await target.latest_header(7)) == [b"later"]


async def test_a_copy_ends_though_the_journal_grows_as_fast_as_it_is_read(source):
    copied = []
    async for piece in backup.copy(source):
        if isinstance(piece, backup.JournalEntry):
            copied.append(piece.position)
            await append(source, "a", [piece.position + 200])
    assert len(copied) > 200
    assert copied == list(range(1, len(copied) + 1))


async def test_an_interrupted_or_damaged_backup_is_refused(source, tmp_path):
    async def broken():
        yield b"the start"
        with pytest.raises(Misconfigured, match="another backup"):
            await back_up(source, folder)
        with pytest.raises(Misconfigured, match="not a finished backup"):
            backup_folder.verify(folder)
        raise Unreachable

    folder = tmp_path / "backup"
    with pytest.raises(Unreachable):
        await backup_folder.save(folder, broken(), ignore)
    assert list(folder.iterdir()) == []

    manifest = await back_up(source, folder)
    with pytest.raises(Misconfigured, match="not empty"):
        await back_up(source, folder)
    assert backup_folder.verify(folder) == manifest
    content = (folder / backup_folder.CONTENT).read_bytes()
    for damaged in (content[:-1], content[:500] + b"?" + content[501:]):
        (folder / backup_folder.CONTENT).write_bytes(damaged)
        with pytest.raises(Misconfigured, match="damaged"):
            backup_folder.verify(folder)


async def test_an_interrupted_restore_cannot_be_used_until_it_is_run_again(source, opened, tmp_path):
    def fail_at_the_snapshot(size):
        if size > BLOCK_BYTES_MAX:
            raise Unreachable

    await back_up(source, tmp_path / "backup")
    url = f"sqlite://{tmp_path}/target.db"
    with pytest.raises(Unreachable):
        await restore(tmp_path / "backup", await opened(url), fail_at_the_snapshot)
    with pytest.raises(Misconfigured, match="did not finish"):
        await opened(url)
    target = await opened(url, restoring=True)
    with pytest.raises(Misconfigured, match="another backup"):
        await backup.load(target, "another id", [])
    await restore(tmp_path / "backup", target)
    assert await contents(await opened(url)) == await contents(source)
