"""Faults that need a coincidence, made certain."""

import asyncio
from dataclasses import replace
from functools import partial

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import audit_pb2 as audit
from rankband.v1 import coordinator_pb2 as coordinator
from rankband_coordinator.retention import Retention
from rankband_core.cluster.context import Settings
from rankband_core.model.formats import BOARDS_SHELF, LADDERS_SHELF, PERIODS_SHELF
from rankband_core.shardmap.entries import LEADER
from rankband_core.store import seals
from tests.simulation.cluster import ROUTERS
from tests.simulation.run import simulate
from tests.simulation.stage import CURRENT, LAGGING, TAKEOVER_S, story
from tests.simulation.workload import BOARD, PLAYERS
from tests.simulation.world import CLOSES_FROM_S


def holds(tell):
    def test():
        assert simulate(0, story(tell)).findings == {}

    return test


async def _restore_what_one_replica_has(stage, shelf, begin, seen_first=True, wait_s=1):
    """A write failed. Of this restore and the last, one sees it and one does not."""
    replicas = stage.cluster.replicas
    replicas.unsure_share = int(seen_first)
    replicas.fate = lambda name, table: "partial" if str(table[1]).startswith(shelf) else None
    stage.run.start(begin)
    await asyncio.sleep(wait_s)
    replicas.fate = lambda name, table: None
    await stage.cluster.restore()
    await stage.run.workload.fill(BOARD)
    await asyncio.sleep(1)
    replicas.unsure_share = int(not seen_first)


@holds
async def test_board_on_one_replica(stage):
    await _restore_what_one_replica_has(stage, BOARDS_SHELF, stage.run.workload.create("laps"))


@holds
async def test_deletion_on_one_replica(stage):
    await stage.callers.call("CreateBoard", admin.CreateBoardRequest(board={"name": "spare"}))
    deleting = stage.callers.call("DeleteBoard", admin.DeleteBoardRequest(name="spare"))
    await _restore_what_one_replica_has(stage, BOARDS_SHELF, deleting)


@holds
async def test_board_seen_only_later(stage):
    await _restore_what_one_replica_has(stage, BOARDS_SHELF, stage.run.workload.create("laps"), seen_first=False)


@holds
async def test_deletion_seen_only_later(stage):
    deleting = stage.callers.call("DeleteBoard", admin.DeleteBoardRequest(name=BOARD))
    await _restore_what_one_replica_has(stage, BOARDS_SHELF, deleting, seen_first=False)


@holds
async def test_close_on_one_replica(stage):
    await stage.run.workload.create("laps", daily=True)
    await _restore_what_one_replica_has(stage, PERIODS_SHELF, stage.run.workload.fill("laps"), wait_s=CLOSES_FROM_S + 2)
    await asyncio.sleep(3)


@holds
async def test_deletion_that_is_swept_too_soon(stage):
    """The coordinator sees a deletion that no quorum has. The restore does not, and needs the board's standings."""
    await stage.run.workload.create("laps", daily=True)
    await stage.run.workload.fill("laps")
    await asyncio.sleep(CLOSES_FROM_S + 3)
    replicas = stage.cluster.replicas
    replicas.unsure_share, replicas.fate = 1, lambda name, table: "partial" if table[1] == BOARDS_SHELF else None
    stage.world.cut("watch", stage.view.leader.node, 8)
    await stage.callers.call("DeleteBoard", admin.DeleteBoardRequest(name="laps"))
    await asyncio.sleep(8)
    replicas.unsure_share, replicas.fate = 0, lambda name, table: None
    await stage.cluster.restore()


@holds
async def test_ladder_on_one_replica(stage):
    await stage.run.workload.create("laps")
    await _restore_what_one_replica_has(stage, LADDERS_SHELF, stage.run.workload.fill("laps"))


@holds
async def test_page_by_rank_of_a_new_ladder(stage):
    """A router has not heard of a ladder, and its first question to the registry gets no answer."""
    await stage.run.workload.create("laps")
    await asyncio.sleep(0.1)
    stage.world.cut("watch", LAGGING, 1)
    stage.callers.routers = [CURRENT]
    await stage.run.workload.fill("laps")
    stage.callers.routers = [LAGGING]
    stage.world.cut("registry", LAGGING, 0.01)
    await stage.callers.page("laps", 5, offset=2)


@holds
async def test_reads_during_a_restore(stage):
    await stage.run.workload.create("laps")
    await stage.run.workload.fill("laps")
    await stage.cluster.restore()
    await stage.cluster.view.until(lambda: stage.cluster.view.boards)
    stage.cluster.pause(stage.cluster.view.leader.node, 1)
    await asyncio.sleep(0.3)
    for board in (BOARD, "laps"):
        await stage.callers.page(board, 5)


@holds
async def test_stopped_as_a_life_ends(stage):
    """The loop fails a run in which any task outlives its process."""
    for steps in range(1, 12):
        await asyncio.sleep(TAKEOVER_S)
        stage.cluster.redis[stage.home].hang_up()
        stage.cluster.processes[stage.home].after_steps(steps, partial(stage.cluster.crash, stage.home))
        await asyncio.sleep(1)
        stage.cluster.start(stage.home)


@holds
async def test_verify_cut_short(stage):
    stage.world.cut("network", stage.home, 2)
    checking = stage.run.start(stage.callers.call("Verify", coordinator.VerifyRequest(request_id="1")))
    await asyncio.sleep(0.3)
    for router in ROUTERS:
        stage.world.cut("watch", router, 1)
    await stage.cluster.registry.swap({}, {LEADER: None})
    await checking


async def _retry_what_the_store_took_unheard(stage, crash):
    replicas, submit = stage.cluster.replicas, partial(stage.callers.submit, BOARD, stage.player)
    first = partial(submit, stage.gain("r1", points=10))
    replicas.unsure_share = 1
    replicas.fate = lambda name, table: "partial" if table[0] == "journal" else None
    stage.run.start(first())
    await asyncio.sleep(1)
    if crash:
        await stage.replace(stage.home)
    replicas.fate = lambda name, table: None
    sends = (first, first, partial(submit, stage.gain("r2", points=10)))
    scores = []
    for send in sends:
        await stage.callers.insist(send)
        page = await stage.callers.insist(partial(stage.callers.page, BOARD, len(PLAYERS)))
        scores += [entry.score for entry in page.entries if entry.player == stage.player]
    assert [score - scores[0] for score in scores] == [0, 0, 10]


@holds
async def test_a_retry_counts_once_when_the_stores_reply_is_lost(stage):
    await _retry_what_the_store_took_unheard(stage, crash=False)


@holds
async def test_a_retry_counts_once_when_the_stores_reply_is_lost_with_the_home(stage):
    await _retry_what_the_store_took_unheard(stage, crash=True)


@holds
async def test_a_damaged_entry_ages_out_like_any_other(stage):
    leader, journal = stage.view.leader.node, stage.view.incarnation_of[stage.home].id
    context = replace(stage.cluster.contexts[leader], settings=Settings(journal_retention_s=1))
    await stage.write()
    entry = await context.store.read_entry(journal, 1)
    await context.store.swap_entry(journal, 1, entry, entry[:-1])
    retention = stage.cluster.processes[leader].spawn(Retention(context).run())
    await asyncio.sleep(4)
    retention.cancel()
    assert await context.store.read_entry(journal, 1) is None


async def _leave_the_last_entry_on_one_replica(stage):
    replicas = stage.cluster.replicas
    await stage.write()
    replicas.fate = lambda name, table: "partial" if (name, table[0]) == (stage.home, "journal") else None
    stage.try_write()
    await asyncio.sleep(0.3)
    replicas.unsure_share = 1


async def _history_is_whole(stage):
    stage.cluster.replicas.fate = lambda name, table: None
    await stage.write()
    stage.cluster.replicas.unsure_share = 0
    history = await stage.callers.call("ListHistory", audit.ListHistoryRequest(board=BOARD, player=stage.player))
    assert len(history.changes) >= 3 and not history.truncated


@holds
async def test_history_passes_through_an_entry_that_the_next_home_took_from_one_replica(stage):
    await _leave_the_last_entry_on_one_replica(stage)
    await stage.replace(stage.home)
    await _history_is_whole(stage)


@holds
async def test_an_erasure_seals_over_the_entry_that_the_next_home_has_just_read(stage):
    await _leave_the_last_entry_on_one_replica(stage)
    dead, sealed = stage.view.incarnation_of[stage.home].id, []

    def seal_first(store):
        append = store.append

        async def late_append(journal, position, entry):
            if journal == dead and not sealed:
                stage.cluster.replicas.unsure_share = 0
                sealed.append(position)
                await seals.seal(store, 0, dead)
            await append(journal, position, entry)

        store.append = late_append

    for next_home in (stage.holder, stage.third):
        seal_first(stage.cluster.contexts[next_home].store)
    await stage.replace(stage.home)
    await _history_is_whole(stage)
    assert sealed
