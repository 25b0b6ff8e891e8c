"""A tiered board while slots change homes. In the simulation, where a move can be held at any stage."""

import asyncio

import pytest

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.model.keys import END, slot_of
from rankband_node.aside import Priority
from tests.simulation.moves import move_slots
from tests.simulation.run import simulate
from tests.simulation.stage import story
from tests.simulation.tails import set_top
from tests.simulation.workload import BOARD, PLAYERS


async def _ranks(stage, players):
    request = api.GetRanksRequest(ladder={"board": BOARD}, queries=[{"player": one} for one in players])
    return (await stage.callers.call("GetRanks", request)).ranks


def _check_during(move):
    """`move` gives the players who can be asked for, and what lets it end."""
    true, found = {}, []

    async def tell(stage):
        true.update((rank.entry.player, (rank.entry.rank, rank.total)) for rank in await _ranks(stage, PLAYERS))
        await set_top(stage.run, BOARD, 2)
        await stage.view.until(lambda: stage.view.ladders[stage.ladder].end < END)
        await asyncio.sleep(1)
        players, let_go = await move(stage)
        found.extend(await _ranks(stage, players))
        let_go.set()
        await set_top(stage.run, BOARD, 0)
        await stage.view.until(lambda: not stage.view.tiered)
        await asyncio.sleep(1)

    assert simulate(0, story(tell)).findings == {}
    assert {rank.exact for rank in found} == {True, False}
    for rank in found:
        best, worst = (rank.entry.rank,) * 2 if rank.exact else (rank.estimate.rank_min, rank.estimate.rank_max)
        true_rank, total = true[rank.entry.player]
        assert best <= true_rank <= worst <= rank.total == total >= rank.entry.rank


@pytest.mark.parametrize(("waiter", "verb"), [("home", "write_snapshot"), ("third", "read_snapshot")])
def test_other_players_have_their_ranks_and_the_total_while_a_slot_is_on_its_way(waiter, verb):
    async def move(stage):
        await stage.callers.submit(BOARD, stage.player, stage.gain(points=0))  # So that it is due a snapshot.
        reached, let_go = stage.hold_up(getattr(stage, waiter), verb)
        await move_slots(stage.cluster, [number := slot_of(stage.player.encode())], stage.third)
        await reached.wait()
        return [one for one in PLAYERS if slot_of(one.encode()) != number], let_go

    _check_during(move)


def test_ranks_do_not_wait_for_a_node_to_sort_the_slots_that_it_was_handed(monkeypatch):
    async def move(stage):
        let_go = asyncio.Event()

        async def aside(_self, _size, work):
            await let_go.wait()
            return work()

        monkeypatch.setattr(Priority, "aside", aside)
        await move_slots(stage.cluster, range(len(stage.view.slots)), stage.home)
        await asyncio.sleep(1)
        return PLAYERS, let_go

    _check_during(move)
