"""What the service reaches only with many players or at midnight, on a real store and map but no nodes."""

import asyncio
from types import SimpleNamespace

import pytest

from rankband import Board, Submission
from rankband.v1.leaderboard_pb2 import SubmitScoresRequest
from rankband.v1.types_pb2 import WINDOW_DAILY
from rankband_coordinator.periods.precreation import PeriodPrecreation
from rankband_core import limits
from rankband_core.cluster.context import Context, Settings
from rankband_core.cluster.final_standings import finals
from rankband_core.cluster.targets import Targets
from rankband_core.model import formats
from rankband_core.model.boards import completed
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import END, pack_time
from rankband_core.peers.positions import PositionQuery
from rankband_core.shardmap import entries
from rankband_core.shardmap.entries import Band, BoardEntry, Incarnation, Ladder, PeriodEntry, StandingsVersion
from rankband_core.shardmap.memory import MemoryRegistry
from rankband_core.shardmap.view import ShardMap
from rankband_core.store.sqlite.store import SqliteStore
from rankband_router.backends.closed import Finals
from rankband_router.write.fan_out import LadderQuota
from rankband_router.write.validate import Packer

ID = "0" * 12
DAY_US = 86_400 * 10**6
FIRST, SECOND = f"{ID}/1970-01-01/", f"{ID}/1970-01-02/"


@pytest.fixture
async def context(tmp_path):
    view, store = ShardMap(MemoryRegistry()), await SqliteStore.open(tmp_path / "store.db")
    following = asyncio.create_task(view.follow())
    definition = completed(Board(name="b", windows=[WINDOW_DAILY], grace_s=10**9), 0)
    await view.until(lambda: view.loaded)
    await view.swap({entries.CLUSTER: entries.Cluster("c", 1, founded=True)})
    await view.swap({entries.BOARDS + "b": BoardEntry(BoardVersion(ID, 1, 7, definition.SerializeToString()))})
    yield Context(SimpleNamespace(now_us=lambda: 0), store, view, None, Settings())
    following.cancel()
    await store.close()


async def test_standings_are_read_across_pages_of_fences_and_around_a_row_that_was_cut(context):
    board, edition, edge = context.view.boards["b"], StandingsVersion("e", 3, 1), finals.BLOCK_ROWS * finals.PAGE_FENCES
    count = edge + 300
    records = [board.columns.pack(-number) + pack_time(0) * 2 for number in range(count)]
    keys = [board.columns.key(record, b"%d" % number) for number, record in enumerate(records)]
    writer, shelves = finals.FinalsWriter(edition, board, FIRST, count), {}
    for shelf, name, data in [*writer.add(keys, records), *writer.indexes(), writer.manifest()]:
        shelves.setdefault(shelf, {})[name] = data
    shelf, name = finals.address(edition, FIRST, "rows", 0)
    rows = formats.decode(shelves[shelf][name], list)
    shelves[shelf][name] = formats.encode([rows[0], None, *rows[2:]])
    for shelf, items in shelves.items():
        await context.store.shelve(shelf, items)
    await context.view.swap({entries.PERIODS + FIRST[:-1]: PeriodEntry("closed", (edition,))})

    ladder, numbers = await Finals(context).open(FIRST), [0, 2, edge - 1, edge, count - 1]
    assert await ladder.records([(FIRST, b"%d" % n) for n in [1, *numbers]]) == [b"", *(records[n] for n in numbers)]
    assert (await ladder.positions([PositionQuery(FIRST, [keys[n] for n in numbers])]))[0].before == numbers
    assert [await ladder.key_at(n) for n in [*numbers, count]] == [*(keys[n] for n in numbers), END]
    [(down, stop)] = (await ladder.positions([PositionQuery(FIRST, [], [(keys[edge - 1], 5)])]))[0].runs
    (on, _), (back, _) = (await ladder.positions([PositionQuery(FIRST, [], [(stop, 2), (stop, -2)])]))[0].runs
    assert (down, on, back) == ([keys[edge - 1]], keys[edge : edge + 2], keys[edge - 1 : edge - 3 : -1])


async def test_the_next_period_gets_the_early_cuts_even_from_another_coordinator(context):
    view = context.view

    def cut_at(key):
        return Ladder((Band(b"", "a", "node-a"), Band(key, "b", "node-b")))

    await view.swap({entries.INCARNATIONS + f"node-{name}": Incarnation(name, f"node-{name}", "") for name in "ab"})
    await view.swap({entries.LADDERS + FIRST + "uncut": Ladder((Band(b"", "a", "node-a"),))})
    for key, now_us in ((b"dawn", DAY_US // 50), (b"early", DAY_US // 9), (b"late", DAY_US // 2)):
        await view.swap({entries.LADDERS + FIRST: cut_at(key)})
        await PeriodPrecreation(context).turn(now_us)
    assert SECOND not in view.ladders
    await PeriodPrecreation(context).turn(DAY_US - 10**6)
    assert {name: view.ladders[name] for name in view.ladders_of[SECOND[:-1]]} == {SECOND: cut_at(b"early")}


@pytest.mark.parametrize(("source", "taken"), [("", [True, True, False, True]), ("file", [True, True, False, False])])
async def test_a_full_cluster_takes_no_new_ladder_and_nothing_passes_it_in_a_source(
    context, monkeypatch, source, taken
):
    monkeypatch.setattr(limits, "LADDERS_MAX", 2)
    items = [
        Submission(board="b", player="ann", time_us=day * DAY_US, position=position if source else 0)
        for position, day in enumerate([0, 1, 2, 0], 1)
    ]
    request, view = SubmitScoresRequest(submissions=items, source=source), context.view
    packed = await Packer(view, Targets(context), LadderQuota(view), request, 9 * DAY_US).pack(["local"] * len(items))
    assert [n not in packed.failures for n in range(len(items))] == taken
    assert packed.unsent == packed.failures.keys()
