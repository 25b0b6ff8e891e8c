"""A fault costs its own share, and mends itself. Times are the simulation's, so they are the same in every run."""

import asyncio
import itertools
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from rankband.v1 import admin_pb2 as admin
from rankband.v1 import coordinator_pb2 as coordinator
from rankband.v1 import leaderboard_pb2 as api
from rankband_coordinator.fitness import at_fault, beyond_routers
from rankband_coordinator.retention import Retention
from rankband_core import limits
from rankband_core.cluster.context import Settings
from rankband_core.errors import Reason
from rankband_core.model.keys import END, slot_of
from rankband_core.peers.messages import TellReach
from rankband_core.peers.supervision import Checkup
from rankband_core.shardmap.view import ShardMap
from tests.simulation.cluster import COORDINATORS, LEASE_S, ROUTERS
from tests.simulation.moves import move_slots
from tests.simulation.outage_stories import FAILED_OVER_S, beside_the_holder, restart_with_damage
from tests.simulation.run import simulate
from tests.simulation.stage import story
from tests.simulation.tails import check_tails, set_top
from tests.simulation.workload import BOARD, PLAYERS


def play(tell):
    findings = simulate(0, story(tell)).findings
    assert not findings, "\n".join(findings.values())


@pytest.mark.parametrize("fault", ["crash", "pause"])
def test_writes_that_need_nothing_of_a_silent_node_go_on(fault):
    async def tell(stage):
        write_elsewhere, loop, took_s = await beside_the_holder(stage), stage.world.loop, []
        stage.cluster.crash(stage.holder) if fault == "crash" else stage.cluster.pause(stage.holder, 2 * LEASE_S)
        for _ in range(10):
            waiting = stage.try_write()
            await asyncio.sleep(0.05)
            began_s = loop.now
            assert await write_elsewhere()
            took_s.append(loop.now - began_s)
            assert not waiting.done()
        assert stage.holder in stage.view.incarnation_of
        assert max(took_s) < 0.2
        stage.cluster.start(stage.holder)

    play(tell)


def lose_calls(stage, lost):
    stage.cluster.network.extra_delay = lambda sender, address, call: 5 * lost(sender, address)


async def status(stage):
    return await stage.callers.call("GetStatus", coordinator.GetStatusRequest())


@pytest.mark.parametrize(
    ("lost", "reason"),
    [
        (lambda sender, address, node: address == node, "other nodes cannot reach it"),
        (lambda sender, address, node: sender == node, "it cannot reach other nodes"),
        (lambda sender, address, node: sender in ROUTERS and address == node, "the routers cannot reach it"),
    ],
)
def test_a_node_that_is_cut_off_one_way_is_failed_over_and_later_taken_back(lost, reason):
    async def tell(stage):
        await asyncio.sleep(FAILED_OVER_S)  # A router has a say only after some time.
        lose_calls(stage, lambda sender, address: lost(sender, address, stage.home))
        async with asyncio.timeout(FAILED_OVER_S + 3):
            await stage.write()
        await asyncio.sleep(2 * FAILED_OVER_S)
        assert not stage.view.has_work(stage.view.incarnation_of[stage.home].id)
        report = await status(stage)
        assert report.serving and f"{stage.home} was failed over, because {reason}" in report.warnings[0]
        lose_calls(stage, lambda *_: False)
        async with asyncio.timeout(FAILED_OVER_S):
            await stage.view.until(lambda: len(stage.view.willing_incarnations()) == 3)

    play(tell)


def test_lost_reports_of_a_router_do_not_keep_a_node_that_no_router_reaches():
    async def tell(stage):
        reports = itertools.count(1)

        def delay(sender, address, call):
            if isinstance(call, TellReach):
                return 2 * FAILED_OVER_S * (sender == ROUTERS[0] and next(reports) % 2)
            return 5 * (sender in ROUTERS and address == stage.home)

        await asyncio.sleep(FAILED_OVER_S)
        stage.cluster.network.extra_delay = delay
        async with asyncio.timeout(FAILED_OVER_S + 4):
            await stage.write()
        lose_calls(stage, lambda *_: False)

    play(tell)


def test_a_node_whose_store_is_silent_is_failed_over_before_its_append_times_out():
    async def tell(stage):
        held = [stage.hold_up(stage.home, verb)[1] for verb in ("append", "shelve")]
        async with asyncio.timeout(FAILED_OVER_S):
            await stage.write()
        for let_go in held:
            let_go.set()

    play(tell)


@pytest.mark.parametrize("alone", [False, True])
def test_one_router_fails_nobody_over_even_if_it_is_the_only_one_and_restarts(alone):
    async def tell(stage):
        before, (cut_off, other) = stage.view.incarnations, ROUTERS
        lose_calls(stage, lambda sender, address: sender == cut_off and address == stage.home)
        if alone:
            stage.cluster.crash(other)
        for life_s in (20, 5, 5, 5, 9, 9):
            await asyncio.sleep(life_s)
            stage.cluster.crash(cut_off)
            stage.cluster.start(cut_off)
        lose_calls(stage, lambda *_: False)
        stage.cluster.start(other)
        assert stage.view.incarnations == before

    play(tell)


@pytest.mark.parametrize(
    ("missed", "blamed"),
    [
        (["a"], ""),
        (["a", "a"], "a"),
        (["a", "b"], ""),
        (["a", "a", ""], "a"),
        (["a", "a", "", ""], ""),
        (["a", "ab"], ""),
        (["a", "a", "abc", "abc"], "a"),
    ],
)
def test_a_node_is_beyond_the_routers_if_most_of_the_sound_ones_say_so(missed, blamed):
    reports = [{node: node not in some for node in "abc"} for some in missed]
    assert "".join(beyond_routers("abc", reports, ())) == blamed


def test_a_coordinator_that_is_cut_off_fails_nobody_over():
    async def tell(stage):
        before = stage.view.incarnations
        for unreached in ([stage.home], list(stage.view.incarnation_of)):
            lose_calls(stage, lambda sender, address, to=unreached: sender in COORDINATORS and address in to)
            await asyncio.sleep(FAILED_OVER_S)
        lose_calls(stage, lambda *_: False)
        assert stage.view.incarnations == before

    play(tell)


@pytest.mark.parametrize(
    ("unreached", "known", "blamed"),
    [
        ({"a": "", "b": "", "c": ""}, "", ""),
        ({"a": "b", "b": "", "c": ""}, "", "b"),
        ({"a": "b", "b": "", "c": ""}, "a", "a"),
        ({"a": "bc", "b": "", "c": ""}, "", "a"),
        ({"a": "c", "b": "c"}, "", "c"),
        ({"a": "bc", "b": "ac", "c": "ab"}, "", None),
        ({"a": "", "b": ""}, "", None),
    ],
)
def test_the_fewest_nodes_are_blamed_and_never_most(unreached, known, blamed):
    faulty = at_fault("abc", {node: Checkup(True, list(others)) for node, others in unreached.items()}, list(known))
    assert (None if faulty is None else "".join(faulty)) == blamed


def test_slots_that_change_homes_as_planned_are_no_problem_until_that_takes_long():
    async def tell(stage):
        for node in (stage.home, stage.third):  # while one lets go, and then while the other loads
            await stage.write()
            reached, let_go = stage.hold_up(node, "write_snapshot")
            source = stage.home_of(stage.player)
            slots = [n for n, it in enumerate(stage.view.slots) if it.node == source]
            await move_slots(stage.cluster, slots, stage.holder if node == stage.home else stage.third)
            await reached.wait()
            report = await status(stage)
            assert report.serving and sum(one.slots_serving for one in report.nodes) < len(stage.view.slots)
            await asyncio.sleep(20)
            assert f"{node} refuses writes: it has been moving slots for" in " ".join((await status(stage)).problems)
            let_go.set()

    play(tell)


def test_old_entries_are_dropped_beside_a_damaged_slot_but_none_that_it_needs():
    async def tell(stage):
        await stage.write()
        mend, leader = await restart_with_damage(stage), stage.view.leader.node
        other = next(one for one in PLAYERS if slot_of(one.encode()) != slot_of(stage.player.encode()))
        for _ in range(3):
            await stage.write(other)
        context = replace(stage.cluster.contexts[leader], settings=Settings(journal_retention_s=1))
        retention = stage.cluster.processes[leader].spawn(Retention(context).run())
        await asyncio.sleep(5)
        retention.cancel()
        assert await context.store.read_entry(stage.view.incarnation_of[stage.home_of(other)].id, 1) is None
        mend()

    play(tell)


def test_a_tail_is_read_beside_a_damaged_slot_with_a_mark_and_no_bounds():
    async def tell(stage):
        await set_top(stage.run, BOARD, 2)
        await stage.view.until(lambda: stage.view.ladders[stage.ladder].end < END)
        stage.run.epilogues.append(partial(check_tails, stage.run))
        mend = await restart_with_damage(stage)
        await asyncio.sleep(1)
        others = {one for one in PLAYERS if slot_of(one.encode()) != slot_of(stage.player.encode())}
        call, ladder = stage.callers.call, {"board": BOARD}
        page = (await call("ListEntries", api.ListEntriesRequest(ladder=ladder, page_size=len(PLAYERS)))).page
        assert not page.exact and {entry.player for entry in page.entries} == others
        last = page.entries[-1]
        [rank] = (await call("GetRanks", api.GetRanksRequest(ladder=ladder, queries=[{"player": last.player}]))).ranks
        assert (rank.entry.rank, rank.exact, rank.HasField("estimate")) == (len(others), False, False)
        mend()

    play(tell)


def test_a_home_holds_the_cap_on_ladders_for_a_router_that_has_not_heard(monkeypatch):
    async def tell(stage):
        await stage.callers.call("CreateBoard", admin.CreateBoardRequest(board={"name": "clans"}))
        await asyncio.sleep(0.2)
        monkeypatch.setattr(limits, "LADDERS_MAX", len(stage.view.ladders) + 2)
        stage.world.cut("watch", ROUTERS[1], 1)
        messages = []
        for router in ROUTERS:
            items = [{"board": "clans", "player": stage.player, "segments": [f"clan:{router}"]}]
            reply = await stage.cluster.call(router, "SubmitScores", api.SubmitScoresRequest(submissions=items))
            messages.append(reply.results[0].error.message)
        assert messages == ["", f"ladder: a cluster holds at most {len(stage.view.ladders)} open ones"]

    play(tell)


def test_a_node_that_is_short_of_room_refuses_writes_and_serves_reads():
    async def tell(stage):
        stage.cluster.shortages[stage.home] = "it is short of memory"
        submission = {"board": BOARD, "player": stage.player}
        refused = await stage.callers.call("SubmitScore", api.SubmitScoreRequest(submission=submission))
        assert refused == Reason.NOT_READY
        assert await stage.callers.ranks(BOARD, [stage.player], exact=True)
        await asyncio.sleep(FAILED_OVER_S)
        assert (await status(stage)).problems == [f"{stage.home} refuses writes: it is short of memory"]
        stage.cluster.shortages.clear()

    play(tell)


def test_the_work_of_loading_grows_in_line_with_the_ladders(monkeypatch):
    looks, usual = Counter(), ShardMap.ladder_revision

    def load(ladders):
        def counting(view, name):
            looks[ladders] += 1
            return usual(view, name)

        async def tell(stage):
            await stage.callers.call("CreateBoard", admin.CreateBoardRequest(board={"name": "clans"}))
            for n in range(ladders):
                submission = {"board": "clans", "player": stage.player, "segments": [f"clan:{n}"]}
                await stage.callers.call("SubmitScore", api.SubmitScoreRequest(submission=submission))
            with monkeypatch.context() as patch:
                patch.setattr(ShardMap, "ladder_revision", counting)
                await stage.cluster.restore()
                await stage.view.until(lambda: len(stage.view.loading) > ladders // 2)
                await stage.view.until(lambda: not stage.view.loading)

        play(tell)

    load(20)
    load(80)
    assert 80 < looks[80] < 5 * looks[20]
