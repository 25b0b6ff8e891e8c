"""Backups of a store alone, with the races of a live cluster staged at the worst moments."""

import asyncio
import stat
from collections import defaultdict

import pytest

from rankband_core.cluster import catalog
from rankband_core.cluster.backup import checks as backup_checks
from rankband_core.cluster.backup import folder as backup_folder
from rankband_core.cluster.backup import moment as backup_moment
from rankband_core.cluster.backup import stream as backup
from rankband_core.cluster.backup.checks import Inspection
from rankband_core.cluster.final_standings.finals import FINALS_SHELF
from rankband_core.errors import Misconfigured, Unreachable
from rankband_core.model import formats
from rankband_core.model.formats import (
    BOARDS_SHELF,
    CLAIM_SHELF,
    FLOORS_SHELF,
    LADDERS_SHELF,
    PERIODS_SHELF,
    BoardVersion,
    Entry,
    Erased,
    Erasure,
    Snapshot,
)
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.model.names import BOARD_ID_LENGTH, ERASING
from rankband_core.model.writes import Action, Change, Changes, Write
from rankband_core.shardmap.entries import Ladder, PeriodEntry, StandingsVersion
from rankband_core.store import BLOCK_BYTES_MAX, Header
from tests.harness.servers import uses_cassandra


def ignore(_):
    pass


def entry(position, player=None, effects=()):
    changes = [Change(Write(Action.ADD, player, "", (), b"", b"", True), list(effects), b"", b"")] if player else []
    return formats.encode(Entry(position, position - 1, Changes.of(changes)))


def snapshot(**fields):
    data = formats.encode(Snapshot(**fields))
    return [data[at : at + BLOCK_BYTES_MAX] for at in range(0, len(data), BLOCK_BYTES_MAX)]


@pytest.fixture
async def source(tmp_path, opened):
    store = await opened(f"sqlite://{tmp_path}/source.db")
    await append(store, "a", range(1, 201))
    await store.write_snapshot(7, Header(1, 10, "a", 2), snapshot(players=bytes(BLOCK_BYTES_MAX)))
    await store.shelve(
        "boards", {f"b/{n:04}": formats.encode(BoardVersion("b" * BOARD_ID_LENGTH, n, 0, b"")) for n in range(1500)}
    )
    await catalog.claim(store, "old cluster")
    return store


@pytest.fixture(params=["sqlite", pytest.param("cassandra", marks=uses_cassandra)])
def target_url(request, tmp_path):
    return f"sqlite://{tmp_path}/target.db" if request.param == "sqlite" else request.getfixturevalue("cassandra_url")


async def append(store, journal, positions):
    for position in positions:
        await store.append(journal, position, entry(position))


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
    await source.write_snapshot(7, Header(1, 70, "a", 2), snapshot(players=bytes(BLOCK_BYTES_MAX)))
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
        await source.write_snapshot(7, Header(1, 390, "a", 1), snapshot(seed=2))
        await source.drop_journal("a", 390)

    target = await opened(target_url)
    await copy_during(source, target, lambda piece: isinstance(piece, backup.SlotSnapshot), race)
    assert await contents(target) == await contents(source)


async def test_a_slot_that_leaves_and_comes_back_keeps_the_other_homes_writes(source, opened, tmp_path):
    async def race():
        await source.write_snapshot(7, Header(2, 0, "b", 1), snapshot(seed=2))
        await append(source, "b", [1, 2])
        await source.write_snapshot(7, Header(3, 200, "a", 1), snapshot(seed=3))
        await append(source, "a", [201])
        await source.shelve(f"ladders/{Season.BOARD}/", {"ladder": b""})

    target = await opened(f"sqlite://{tmp_path}/target.db")
    await copy_during(source, target, lambda piece: isinstance(piece, backup.SlotSnapshot), race)
    assert await contents(target) == await contents(source)


class Memory:
    """Enough of a store for thousands of copies a test."""

    def __init__(self):
        self._entries, self._snapshots, self._shelves = defaultdict(dict), {}, defaultdict(dict)

    async def append(self, journal, position, entry):
        self._entries[journal][position] = entry

    async def read_journal(self, journal, start):
        for row in list(self._entries.get(journal, {}).items())[start - 1 :]:
            yield row

    async def last_position(self, journal):
        return max(self._entries[journal])

    async def journals(self):
        return dict.fromkeys(self._entries, 1)

    async def write_snapshot(self, slot, header, blocks):
        self._snapshots[slot] = header, blocks

    async def latest_header(self, slot):
        return self._snapshots.get(slot, [None])[0]

    async def read_snapshot(self, slot, header):
        return self._snapshots[slot][1] if await self.latest_header(slot) == header else None

    async def shelve(self, shelf, items):
        self._shelves[shelf] |= items

    async def fetch(self, shelf, names):
        return {name: item async for name, item in self.read_shelf(shelf) if name in names}

    async def read_shelf(self, shelf):
        for row in sorted(self._shelves.get(shelf, {}).items()):
            yield row

    async def shelves(self):
        return sorted(self._shelves)

    async def drop_shelf(self, shelf):
        del self._shelves[shelf]


class Interrupted:
    """A store on which the steps of a story happen just before the calls with these numbers."""

    def __init__(self, store, story, moments):
        self.calls = 0
        self._lock = asyncio.Lock()
        self._store, self._story, self._moments = store, story, list(moments)

    async def _turn(self):
        async with self._lock:
            while self._moments and self._moments[0] <= self.calls:
                self._moments.pop(0)
                await anext(self._story)
            self.calls += 1

    def __getattr__(self, verb):
        async def call(*arguments):
            if verb != "latest_header":  # These come in crowds.
                await self._turn()
            return await getattr(self._store, verb)(*arguments)

        async def rows(*arguments):
            await self._turn()
            async for row in getattr(self._store, verb)(*arguments):
                yield row

        return rows if verb in ("read_shelf", "read_journal") else call


class Season:
    """Writes to a store what a cluster would, in its order. Each write adds 1 to ann's all-time and season scores."""

    BOARD = "b" * BOARD_ID_LENGTH
    PERIOD, ALL_TIME, LADDER = f"{BOARD}/S1", f"{BOARD}//", f"{BOARD}/S1/"
    FINALS = (f"{FINALS_SHELF}{PERIOD}/e/0", f"{FINALS_SHELF}{PERIOD}/e/1")
    PENDING = f"{BOARD}:pending"

    def __init__(self, store):
        self.store, self.position, self.tables = store, 0, {}

    async def define(self, number, deleted=False):
        version = BoardVersion(self.BOARD, number, 0, b"", deleted)
        await self.store.shelve(BOARDS_SHELF, {f"{self.BOARD}/{number}": formats.encode(version)})

    async def begin(self):
        await self.store.write_snapshot(0, Header(1, 0, "a", 1), snapshot())
        await self.define(1)
        await catalog.shelve_ladders(self.store, dict.fromkeys((self.ALL_TIME, self.LADDER), Ladder(())))
        await self.write()

    async def journal(self, values):
        self.position += 1
        effects = [(table, self.tables.get(table, b""), value) for table, value in values.items()]
        await self.store.append("a", self.position, entry(self.position, b"ann", effects))
        self.tables |= values

    async def write(self):
        await self.journal(dict.fromkeys((self.ALL_TIME, self.LADDER), self.tables.get(self.ALL_TIME, b"") + b"+"))

    async def close(self):
        await self.write()
        for shelf in self.FINALS:
            await self.store.shelve(shelf, {"rows": self.tables[self.LADDER]})
        await catalog.shelve_periods(self.store, {self.PERIOD: PeriodEntry("closed", (StandingsVersion("e", 2, 1),))})

    async def let_go(self):
        del self.tables[self.LADDER]
        tables = {table: {b"ann": value} for table, value in self.tables.items()}
        await self.store.write_snapshot(0, Header(1, self.position, "a", 1), snapshot(tables=tables))
        await self.store.drop_shelf(LADDERS_SHELF + self.PERIOD)

    async def closed(self):
        await self.begin()
        yield
        await self.close()
        yield
        await self.let_go()
        yield

    async def created(self):
        yield
        await self.begin()
        yield
        await self.close()
        await self.let_go()
        yield

    async def revised(self):
        await self.begin()
        await self.close()
        yield
        await self.journal({self.PENDING: b"pending"})
        await self.store.shelve(self.FINALS[0], {"revision": b"2"})
        yield
        await catalog.shelve_periods(
            self.store, {self.PERIOD: PeriodEntry("closed", (StandingsVersion("e", 2, 1),) * 2)}
        )
        await self.journal({self.PENDING: b"cleared"})
        yield

    async def expired(self, deleted=False):
        await self.begin()
        yield
        await self.close()
        await self.let_go()
        yield
        if deleted:
            await self.define(2, deleted=True)
            await self.journal({})
            await self.store.write_snapshot(0, Header(1, self.position, "a", 1), snapshot())
            await self.store.drop_shelf(PERIODS_SHELF + self.BOARD)
        else:
            await catalog.shelve_periods(self.store, {self.PERIOD: PeriodEntry("expired")})
        for shelf in self.FINALS:
            await self.store.drop_shelf(shelf)
        yield

    def deleted(self):
        return self.expired(deleted=True)

    async def check(self):
        """Returns the period's state, after a restore into this store."""
        store = self.store
        if not (boards := await catalog.stored_boards(store)) or not (header := await store.latest_header(0)):
            return "gone"
        [block] = await store.read_snapshot(0, header)
        values = {table: held[b"ann"] for table, held in formats.decode(block, Snapshot).tables.items()}
        async for _, data in store.read_journal("a", header.position + 1):
            values |= {table: after for table, _, after in next(iter(formats.decode(data, Entry).changes)).effects}
        period = (await catalog.stored_periods(store, boards)).get(self.PERIOD)
        if period is None:
            assert values.get(self.LADDER) == values.get(self.ALL_TIME)
            assert not values or self.LADDER in await catalog.stored_ladders(store)
            return "open"
        if period.state == "closed":
            for shelf in self.FINALS:
                assert await store.fetch(shelf, ["rows"]) == {"rows": values.get(self.ALL_TIME)}
            assert (len(period.editions) == 2) == (values.get(self.PENDING) == b"cleared")
            assert len(period.editions) == 1 or await store.fetch(self.FINALS[0], ["revision"])
        return f"{period.state} {len(period.editions)}"


@pytest.mark.parametrize(
    ("story", "states"),
    [
        ("closed", {"open", "closed 1"}),
        ("created", {"gone", "open", "closed 1"}),
        ("revised", {"closed 1", "closed 2"}),
        ("expired", {"open", "closed 1", "expired 0"}),
        ("deleted", {"open", "closed 1", "gone"}),
    ],
)
async def test_each_write_is_whole_or_absent_whenever_a_period_or_a_board_changes(monkeypatch, story, states):
    for module in (backup, backup_moment):
        monkeypatch.setattr(module, "SLOTS", 1)
    monkeypatch.setattr(backup_checks, "SLOTS", 0)
    seen = set()

    async def play(*moments):
        """Returns how many calls the copy made."""
        source, target = Season(Memory()), Season(Memory())
        await anext(steps := getattr(source, story)())
        store, inspection = Interrupted(source.store, steps, moments), Inspection()
        pieces = [piece async for piece in backup.copy(store)]
        for piece in pieces:
            inspection.add(piece)
        inspection.finish()
        await backup.load(target.store, "id", pieces)
        seen.add(await target.check())
        return store.calls

    for first in range(await play() + 1):
        for second in range(first, await play(first) + 1):
            await play(first, second)
    assert seen == states


@pytest.mark.parametrize("last", [backup.JournalEntry, backup.SlotSnapshot, backup.ShelfItems])
async def test_a_season_that_closes_while_the_reader_pauses_is_not_torn(target_url, opened, tmp_path, last):
    source, target = Season(await opened(target_url)), Season(await opened(f"sqlite://{tmp_path}/back.db"))

    async def race():
        await source.close()
        await source.let_go()

    await source.begin()
    await copy_during(source.store, target.store, lambda piece: isinstance(piece, last), race)
    assert await target.check() == ("open" if last is backup.ShelfItems else "closed 1")


async def test_a_copy_ends_though_a_season_is_revised_and_a_player_erased_after_every_piece(opened, tmp_path):
    source = Season(await opened(f"sqlite://{tmp_path}/source.db"))
    await source.begin()
    await source.close()
    store, number = source.store, 1
    async for _ in backup.copy(store):
        number += 1
        assert number < 500
        await catalog.shelve_periods(
            store, {source.PERIOD: PeriodEntry("closed", (StandingsVersion("e", 2, 1),) * number)}
        )
        await store.shelve(FLOORS_SHELF, {"0": b"%d" % number})
        await store.shelve(source.FINALS[0], {"rows": b"%d" % number})
        source.position += 1
        await store.append("a", source.position, formats.encode(Entry(0, 0, erasures=[Erasure(0, b"k", b"d", b"")])))


async def test_an_erasure_that_is_under_way_leaves_no_entry_that_a_restored_home_could_not_find(opened, tmp_path):
    source, target = [await opened(f"sqlite://{tmp_path}/{side}.db") for side in ("source", "target")]
    slot, blocks = slot_of(b"ann"), snapshot(tables={ERASING: {b"ann": b"time"}}, erased=Erased(b"key"))
    # The later link of the chain is cut already.
    for position, player in enumerate((b"ann", b"bob"), 1):
        await source.append("a", position, entry(position, player))
    await source.write_snapshot(slot, Header(1, 2, "a", 1), blocks)
    await backup.load(target, "id", [piece async for piece in backup.copy(source)])
    assert [data async for _, data in target.read_journal("a", 1)] == [entry(1), entry(2, b"bob")]


async def test_a_gap_in_old_history_costs_only_its_own_entries(target_url, opened, tmp_path):
    source, lost = await opened(f"sqlite://{tmp_path}/source.db"), {1, 30, *range(65, 130)}
    await append(source, "a", sorted(set(range(1, 141)) - lost))
    for slot in range(SLOTS):
        await source.write_snapshot(slot, Header(1, 135, "a", 1), snapshot())
    await back_up(source, tmp_path / "backup")
    await restore(tmp_path / "backup", target := await opened(target_url))
    assert (await target.journals(), await target.last_position("a")) == ({"a": 1}, 140)
    assert [data async for _, data in target.read_journal("a", 1)] == [
        b"" if position in lost else entry(position) for position in range(1, 141)
    ]


async def test_a_snapshot_replaced_as_it_is_read_is_read_again(source, opened, tmp_path, monkeypatch):
    async def replace_first(slot, header):
        monkeypatch.undo()
        await source.write_snapshot(slot, header._replace(position=150, blocks=1), snapshot(seed=2))
        return await source.read_snapshot(slot, header)

    monkeypatch.setattr(source, "read_snapshot", replace_first)
    await back_up(source, tmp_path / "backup")
    target = await opened(f"sqlite://{tmp_path}/target.db")
    await restore(tmp_path / "backup", target)
    assert await target.read_snapshot(7, await target.latest_header(7)) == snapshot(seed=2)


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
