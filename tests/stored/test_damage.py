"""Damage and newer formats are refused by name, and never read as empty or as other data."""

import contextlib
import sqlite3
from types import SimpleNamespace

import pytest

from rankband import Client, RankbandError, submission
from rankband_core.clock import SystemClock
from rankband_core.cluster.backup import folder as backup_folder
from rankband_core.cluster.context import Settings
from rankband_core.errors import Damaged, Misconfigured
from rankband_core.model import formats
from rankband_core.model.keys import SLOTS, slot_of
from rankband_core.shardmap.entries import Ingest
from rankband_core.store.opening import open_store
from rankband_node.home.recovery import recover
from rankband_node.state.slot import Memory
from tests.harness.bands import status
from tests.harness.servers import uses_cassandra
from tests.harness.up import Up, run_cli, wait_for
from tests.stored import contents, kept

# This player's last three changes are in a journal's tail.
SLOT = slot_of(b"cy")
HARMS = {
    "flipped": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "truncated": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
    "missing": lambda data: None,
}


def newer(data):
    with pytest.MonkeyPatch.context() as patch:
        value = formats.decode(data, object)
        patch.setattr(formats, "VERSION", formats.VERSION + 1)
        return formats.encode(value)


class Rows:
    """Harms either kind of store, in statements that are both SQL and CQL."""

    def __init__(self, execute, url, entries="entries", tail=True):
        self.url = url
        self.execute = execute
        [(epoch, self.position, journal)] = execute(f"SELECT epoch, position, journal FROM headers WHERE slot = {SLOT}")
        snapshot = f"slot = {SLOT} AND epoch = {epoch} AND position = {self.position} AND journal = '{journal}'"
        self.header = ("headers", "blocks", snapshot)
        self.block = ("blocks", "block", f"{snapshot} AND number = 0")
        if not tail:
            return
        self._entries = entries, f"journal = '{journal}'" + " AND bucket = 0" * (entries != "entries")
        last = max(position for (position,) in execute("SELECT position FROM {} WHERE {}".format(*self._entries)))
        assert last - 1 > self.position, "the kept store has no tail"
        self.entry = (entries, "entry", f"{self._entries[1]} AND position = {last - 1}")

    def _first(self, shelf, ending=""):
        rows = self.execute("SELECT shelf, name FROM items")
        return min((one, name) for one, name in rows if one.startswith(shelf) and name.endswith(ending))

    def item(self, shelf, ending=""):
        """The first on a shelf that starts so, whose name ends so."""
        return "items", "item", "shelf = '{}' AND name = '{}'".format(*self._first(shelf, ending))

    def shelf(self, shelf):
        return "items", "item", f"shelf = '{self._first(shelf)[0]}'"

    def put_item(self, shelf, name, item):
        self.execute("INSERT INTO items (shelf, name, item) VALUES (?, ?, ?)", [shelf, name, item])

    def delete(self, where):
        self.execute(f"DELETE FROM {where[0]} WHERE {where[2]}")

    @contextlib.contextmanager
    def harmed(self, where, harm):
        table, column, condition = where
        rows = list(self.execute(f"SELECT * FROM {table} WHERE {condition}"))
        [(old,), *_] = self.execute(f"SELECT {column} FROM {table} WHERE {condition}")
        assert rows
        if (new := harm(old)) is None:
            self.delete(where)
        else:
            self.execute(f"UPDATE {table} SET {column} = ? WHERE {condition}", [new])
        yield
        for row in rows:
            self.put(table, row)

    def put(self, table, row):
        self.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


class CassandraRows(Rows):
    def __init__(self, session, url):
        super().__init__(lambda text, values=(): session.execute(session.prepare(text), values), url, "journal_entries")

    def put(self, table, row):
        names = self.execute(f"SELECT * FROM {table} LIMIT 1").column_names
        self.execute(f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(row))})", row)


@pytest.fixture
def sqlite(tmp_path):
    path = kept.place_sqlite(tmp_path / "data")
    with contextlib.closing(sqlite3.connect(path, 60, isolation_level=None)) as file:
        yield Rows(lambda *statement: file.execute(*statement).fetchall(), f"sqlite://{path}")


@pytest.fixture
def in_cassandra(cassandra_url):
    kept.place_cassandra(cassandra_url)
    with kept.session_of(cassandra_url) as session:
        yield CassandraRows(session, cassandra_url)


@pytest.fixture(params=["sqlite", pytest.param("in_cassandra", marks=uses_cassandra)])
def rows(request):
    return request.getfixturevalue(request.param)


def test_any_flipped_bit_and_any_truncation_is_damage():
    data = formats.encode(formats.Hiding(1, "admin", "why"))
    flipped = [(int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))]
    for wrong in [*flipped, *(data[:size] for size in range(len(data))), data + b"\0", bytes(len(data))]:
        with pytest.raises(Damaged):
            formats.decode(wrong, formats.Hiding)


async def test_no_slot_is_loaded_from_damaged_or_newer_data(rows):
    async with contextlib.AsyncExitStack() as held:
        store = await open_store(rows.url, {})
        held.push_async_callback(store.close)
        view = SimpleNamespace(layout=lambda name: None, incarnations={})
        context = SimpleNamespace(store=store, clock=SystemClock(), settings=Settings(), view=view)

        async def load():
            loaded, damage = await recover(context, dict.fromkeys([SLOT, SLOT + 1], 1 << 60), Memory(1))
            assert SLOT not in [slot.number for slot, _ in loaded]
            raise damage[SLOT]

        for where, name in ((rows.block, f"snapshot of slot {SLOT}"), (rows.entry, r"entry \d+ of .* journal \w+")):
            for harm in HARMS.values():
                with rows.harmed(where, harm), pytest.raises(Damaged, match=f"{name} is damaged"):
                    await load()
            with rows.harmed(where, newer), pytest.raises(Misconfigured, match="run the release that wrote it"):
                await load()
        with rows.harmed(rows.header, HARMS["missing"]), pytest.raises(Damaged, match=f"slot {SLOT} is damaged"):
            await load()
        assert len((await recover(context, dict.fromkeys(range(SLOTS), 1 << 60), Memory(1)))[0]) == SLOTS


async def back_up(url):
    async with contextlib.AsyncExitStack() as held:
        store = await open_store(url, {})
        held.push_async_callback(store.close)
        return [chunk async for chunk in backup_folder.chunks(store)]


async def test_a_backup_fails_on_damage_that_would_keep_its_restore_from_starting(rows):
    some = [HARMS["flipped"], HARMS["missing"]]
    rows.put_item("ingests", "topic", formats.encode(Ingest("topic")))
    cases = [
        (rows.block, HARMS.values(), f"snapshot of slot {SLOT}"),
        (rows.header, some[1:], f"snapshot of slot {SLOT}"),
        (rows.entry, HARMS.values(), r"entry \d+ of .* journal \w+"),
        (rows.item("boards"), some[:1], "shelf boards"),
        (rows.item("ladders/", "//region:eu"), some, r"ladders?[ /]\S+"),
        (rows.item("periods/"), some[:1], r"shelf periods/\w+"),
        (rows.item("ingests"), some[:1], "shelf ingests"),
        (rows.shelf("boards"), some[1:], r"board \w+"),
        (rows.shelf("eras"), some[1:], "shelf eras"),
    ]
    for where, harms, name in cases:
        for harm in harms:
            with rows.harmed(where, harm), pytest.raises(Damaged, match=f"{name} is damaged"):
                await back_up(rows.url)
    for where in (rows.block, rows.entry, rows.item("boards")):
        with rows.harmed(where, newer), pytest.raises(Misconfigured, match="run the release that wrote it"):
            await back_up(rows.url)
    assert await back_up(rows.url)


async def test_a_backup_fails_if_a_closed_period_is_not_listed(sqlite):
    periods = sqlite.shelf("periods/")
    ladders = ("items", "item", f"shelf LIKE 'ladders/%/{contents.DAY}'")
    sqlite.delete(ladders)  # as the coordinator does, some minutes after the close
    with sqlite.harmed(periods, HARMS["missing"]), pytest.raises(Damaged, match=f"{contents.DAY} is damaged"):
        await back_up(sqlite.url)


def test_backup_names_damage_and_passes_that_which_costs_only_history(sqlite, tmp_path):
    folder = tmp_path / "backup"
    with Up(tmp_path, *contents.FLAGS) as up:
        rows = Rows(sqlite.execute, sqlite.url, tail=False)
        with rows.harmed(rows.block, HARMS["flipped"]):
            for source in (("--address", up.address), ("--data", up.data)):
                ended = run_cli("backup", folder, *source)
                assert ended.returncode == 1 and f"snapshot of slot {SLOT} is damaged" in ended.stderr, ended
                assert list(folder.iterdir()) == []
        # Every slot has had a snapshot since the start, so the earlier tail is history by now.
        standings = ("items", "item", "shelf LIKE 'finals/%' AND name = 'rows/1/'")
        with sqlite.harmed(sqlite.entry, HARMS["missing"]), sqlite.harmed(standings, HARMS["flipped"]):
            assert run_cli("backup", folder, "--address", up.address).returncode == 0
    restored = Up(tmp_path / "restored", *contents.FLAGS)
    assert run_cli("restore", folder, "--data", restored.data).returncode == 0
    with restored, Client(restored.address, token="") as client:
        assert client.submit("coins", "cy", 1).score == 4
        with pytest.raises(RankbandError, match="DATA_DAMAGED"):
            list(client.history("cy"))


def refusal(data):
    ended = run_cli("up", "--data", data, "--port", 0, "--shards", 1)
    assert ended.returncode == 1 and "serving" not in ended.stdout and "Traceback" not in ended.stderr, ended
    return ended.stderr


def test_up_says_what_is_damaged_and_starts_once_it_is_mended(sqlite, tmp_path):
    data = tmp_path / "data"
    with sqlite.harmed(sqlite.entry, newer):
        assert f"has format version {formats.VERSION + 1} and this Rankband reads" in refusal(data)
    with sqlite.harmed(("items", "item", "shelf = 'boards'"), HARMS["truncated"]):
        (data / "map.db").unlink()
        assert "is damaged" in refusal(data)
    with Up(tmp_path, *contents.FLAGS) as up, Client(up.address, token="") as client:
        contents.check(client)


@pytest.mark.parametrize(("share", "said"), [(0, "is missing or empty"), (0.5, "malformed")])
def test_a_truncated_file_is_refused(tmp_path, share, said):
    path = kept.place_sqlite(tmp_path / "data")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert said in refusal(path.parent)


def test_damaged_standings_or_history_fail_only_the_calls_that_need_them(sqlite, tmp_path):
    with Up(tmp_path, *contents.FLAGS) as up, Client(up.address, token="") as client:
        # The first start reads the standings to announce them, and its router would keep what it read.
        wait_for(lambda: any(event.type == "period.closed" for event in client.events()))
        up.restart()

        def rank():
            return client.rank("days", "p280", period=contents.DAY)

        # In the order in which they are read, since a router keeps what it has read whole.
        reads = [
            ("manifest/0", rank),
            ("players/0", rank),
            ("rows/1", rank),
            ("rows/0", lambda: contents.final(client)),
        ]
        cases = [(("items", "item", f"shelf LIKE 'finals/%' AND name = '{name}/'"), read) for name, read in reads]
        for where, read in [*cases, (sqlite.entry, lambda: list(client.history("cy")))]:
            for harm in HARMS.values():
                with sqlite.harmed(where, harm), pytest.raises(RankbandError, match=r"DATA_DAMAGED.*is damaged"):
                    read()
        assert client.submit("coins", "cy", 1).score == 4
        assert rank().entry.rank == 280


def test_a_damaged_slot_costs_only_itself_through_a_restart_and_returns_once_it_is_mended(tmp_path):
    players = [name for number in range(600) if slot_of((name := f"p{number}").encode()) != SLOT]
    with Up(tmp_path) as up, Client(up.address, token="") as client, contextlib.ExitStack() as held:
        client.create_board("wins", operator="add", max_attempts=9)
        client.submit_many(submission("wins", player, 1) for player in [*players, "cy", "cy", "cy"])
        up.stop()
        file = held.enter_context(contextlib.closing(sqlite3.connect(up.data / "store.db", 60, isolation_level=None)))
        rows = Rows(lambda *statement: file.execute(*statement).fetchall(), "", tail=False)
        with rows.harmed(rows.block, HARMS["flipped"]):
            up.start()
            damage = f"snapshot of slot {SLOT} is damaged: it fails its checksum. Repair the store"
            unserved, why = status(client).problems
            assert unserved == "1 of 256 slots are not served" and damage in why and damage in up.output()
            client.submit_many(submission("wins", player, 1) for player in players)
            top = client.top("wins")
            assert (top.exact, top.total, top.entries[0].score) == (False, len(players), 2)
            tournament = client.tournament("wins", players[0])
            assert (tournament.entrant.attempts_left, tournament.HasField("entrants")) == (7, False)
            with pytest.raises(RankbandError):
                client.top("wins", precision="exact", timeout_s=0.5)
            with pytest.raises(RankbandError, match="DATA_DAMAGED"):
                client.submit("wins", "cy", 1)
            ended = run_cli("coordinator", "verify", "--repair", "--address", up.address)
            assert ended.returncode == 1 and "not served" in ended.stdout
        wait_for(lambda: status(client).serving and client.top("wins").exact)
        assert client.rank("wins", "cy", precision="exact").entry.rank == 1
